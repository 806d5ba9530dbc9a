// How a statement reaches gate 2. DuckDB 1.5 has no hook before binding, but it offers a statement that failed to
// bind to operator extensions. So each statement is wrapped in one that fails.
#include "duckdb/main/extension_callback_manager.hpp"
#include "duckdb/main/settings.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/explain_statement.hpp"
#include "duckdb/parser/statement/extension_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "duckdb/parser/statement/pragma_statement.hpp"
#include "duckdb/parser/statement/prepare_statement.hpp"
#include "duckdb/parser/statement/select_statement.hpp"
#include "gates.hpp"

namespace qod {

thread_local bool binding = false;

namespace {

struct Wrapped : ExtensionStatement {
	unique_ptr<SQLStatement> inner;

	explicit Wrapped(unique_ptr<SQLStatement> statement)
	    : ExtensionStatement(Unbindable(), nullptr), inner(std::move(statement)) {
		TakePlaceOf(*inner);
	}
	void TakePlaceOf(const SQLStatement &other) {
		query = other.query;
		stmt_location = other.stmt_location;
		stmt_length = other.stmt_length;
		named_param_map = other.named_param_map;
	}
	static ParserExtension Unbindable() {
		ParserExtension extension;
		extension.plan_function = [](ParserExtensionInfo *, ClientContext &,
		                             unique_ptr<ParserExtensionParseData>) -> ParserExtensionPlanResult {
			throw BinderException("qod: this statement can only be bound by the planner");
		};
		return extension;
	}
	unique_ptr<SQLStatement> Copy() const override {
		auto copy = make_uniq<Wrapped>(inner->Copy());
		copy->TakePlaceOf(*this);
		return std::move(copy);
	}
	string ToString() const override {
		return inner->ToString();
	}
};

ParserOverrideResult ParseAndWrap(ParserExtensionInfo *, const string &sql, ParserOptions &options) {
	if (binding) {
		return ParserOverrideResult();
	}
	auto plain = options;
	plain.extensions = nullptr;
	Parser parser(plain);
	try {
		parser.ParseQuery(sql);
	} catch (const ParserException &) {
		return ParserOverrideResult(); // DuckDB's own parse reports it
	}
	RefuseLostCTEs(sql, parser.statements);
	// DuckDB would not see that a wrapped PIVOT ends in a query, and would put a COMMIT after it.
	vector<unique_ptr<SQLStatement>> statements;
	for (auto &statement : parser.statements) {
		auto parts =
		    statement->type == StatementType::MULTI_STATEMENT ? &statement->Cast<MultiStatement>().statements : nullptr;
		if (parts && parts->back()->type == StatementType::SELECT_STATEMENT) {
			std::move(parts->begin(), parts->end(), std::back_inserter(statements));
		} else {
			statements.push_back(std::move(statement));
		}
	}
	for (auto &statement : statements) {
		// Any other PRAGMA expands to SQL that comes through here again.
		if (statement->type != StatementType::PRAGMA_STATEMENT || HasComputedArguments(*statement)) {
			Wrap(statement);
		}
	}
	return ParserOverrideResult(std::move(statements));
}

} // namespace

bool HasComputedArguments(SQLStatement &statement) {
	if (statement.type != StatementType::PRAGMA_STATEMENT) {
		return false;
	}
	auto &info = *statement.Cast<PragmaStatement>().info;
	auto computed = [](auto &argument) { return argument->GetExpressionClass() != ExpressionClass::CONSTANT; };
	return std::any_of(info.parameters.begin(), info.parameters.end(), computed) ||
	       std::any_of(info.named_parameters.begin(), info.named_parameters.end(),
	                   [&](auto &named) { return computed(named.second); });
}

vector<ParsedStatement> Parse(ClientContext &context, const string &sql) {
	// With extensions, DuckDB parses a faulty script again piece by piece, and gives its statements the wrong texts.
	auto options = context.GetParserOptions();
	options.extensions = nullptr;
	Parser parser(options);
	try {
		parser.ParseQuery(sql);
	} catch (const std::exception &thrown) {
		ErrorData error(thrown);
		context.ProcessError(error, sql);
		error.Throw();
	}
	RefuseLostCTEs(sql, parser.statements);
	// An empty SELECT before each statement comes through the expansion as it is, and marks where its steps begin.
	vector<unique_ptr<SQLStatement>> steps;
	for (auto &statement : parser.statements) {
		steps.push_back(make_uniq<SelectStatement>());
		steps.back()->query = statement->query;
		if (HasComputedArguments(*statement)) {
			Wrap(statement);
		}
		steps.push_back(std::move(statement));
	}
	context.PreprocessStatements(steps);
	vector<ParsedStatement> parsed;
	for (auto &step : steps) {
		if (step->type == StatementType::SELECT_STATEMENT && !step->Cast<SelectStatement>().node) {
			parsed.push_back({std::move(step->query), {}});
		} else {
			parsed.back().steps.push_back(std::move(step));
		}
	}
	return parsed;
}

void Wrap(unique_ptr<SQLStatement> &statement) {
	if (IsWrapped(*statement)) {
		return;
	}
	switch (statement->type) {
	case StatementType::TRANSACTION_STATEMENT: // names nothing, and ROLLBACK must work whatever else is down
		return;
	case StatementType::MULTI_STATEMENT:
		for (auto &part : statement->Cast<MultiStatement>().statements) {
			Wrap(part);
		}
		return;
	case StatementType::EXPLAIN_STATEMENT: { // the profiler looks for this type, so the wrapping goes inside
		auto &explained = statement->Cast<ExplainStatement>().stmt;
		explained = make_uniq<Wrapped>(std::move(explained));
		return;
	}
	default:
		statement = make_uniq<Wrapped>(std::move(statement));
	}
}

bool IsWrapped(SQLStatement &statement) {
	if (statement.type == StatementType::EXPLAIN_STATEMENT) {
		return IsWrapped(*statement.Cast<ExplainStatement>().stmt);
	}
	return dynamic_cast<Wrapped *>(&statement);
}

unique_ptr<SQLStatement> Unwrap(SQLStatement &statement) {
	if (!IsWrapped(statement)) {
		return nullptr;
	}
	if (statement.type == StatementType::EXPLAIN_STATEMENT) {
		auto &explain = statement.Cast<ExplainStatement>();
		auto plain = make_uniq<ExplainStatement>(Unwrap(*explain.stmt), explain.explain_type, explain.explain_format);
		plain->query = explain.query;
		return std::move(plain);
	}
	auto inner = std::move(static_cast<Wrapped &>(statement).inner);
	WrapBody(*inner);
	return inner;
}

void WrapBody(SQLStatement &statement) {
	if (statement.type == StatementType::EXPLAIN_STATEMENT) {
		WrapBody(*statement.Cast<ExplainStatement>().stmt);
	} else if (statement.type == StatementType::PREPARE_STATEMENT) {
		auto &body = statement.Cast<PrepareStatement>().statement;
		body->query = statement.query;
		Wrap(body);
	}
}

void OverrideParser(DatabaseInstance &instance, parser_override_function_t parse) {
	auto installed = false;
	for (auto &other : ExtensionCallbackManager::Get(instance).ParserExtensions()) {
		if (other.parser_override == parse) {
			installed = true;
		} else { // the CLI's autocomplete extension has one, which would answer first
			const_cast<ParserExtension &>(other).parser_override = nullptr;
		}
	}
	if (!installed) {
		ParserExtension parser;
		parser.parser_override = parse;
		ParserExtension::Register(instance.config, parser);
	}
	instance.config.SetOptionByName(AllowParserOverrideExtensionSetting::Name, Value("fallback"));
}

} // namespace qod

bool qod_wrap_in_parser(qod_context *context, qod_answer *out) {
	using namespace qod;
	return AtBorder(out, [&] { OverrideParser(*Context(context).db, ParseAndWrap); });
}
