// SQL functions whose bodies are in Rust, and what those bodies need of the engine.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/type_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/common/enum_util.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/parsed_data/bound_pragma_info.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "duckdb/parser/statement/pragma_statement.hpp"
#include "duckdb/parser/statement/set_statement.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/bound_parameter_map.hpp"
#include "protect.hpp"

using namespace qod;

namespace {

struct Procedure : TableFunctionInfo {
	explicit Procedure(const void *body) : body(body) {
	}
	~Procedure() override {
		judge.release_procedure(body);
	}

	Answer Call(ClientContext &context, const Words &arguments) const {
		Answer cells;
		auto lent = Lend(arguments);
		judge.call(body, reinterpret_cast<qod_context *>(&context), lent.data(), lent.size(), &cells);
		for (auto &error : cells.All(QOD_REFUSAL)) {
			throw InvalidInputException(error);
		}
		return cells;
	}

	const void *const body;
	Words columns;
	bool pure = false;
};

struct Call : TableFunctionData {
	explicit Call(const Procedure &procedure) : procedure(procedure) {
	}
	bool SupportStatementCache() const override {
		return false;
	}

	const Procedure &procedure;
	Words arguments;
	Answer cells;
};

struct Progress : GlobalTableFunctionState {
	unique_ptr<Answer> cells;
	idx_t next = 0;
};

unique_ptr<FunctionData> Bind(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                              vector<string> &names) {
	auto call = make_uniq<Call>(input.info->Cast<Procedure>());
	auto &columns = call->procedure.columns;
	for (idx_t i = 0; i < columns.size(); i += 2) {
		names.push_back(columns[i]);
		types.push_back(DBConfig::ParseLogicalType(columns[i + 1]));
	}
	for (auto &argument : input.inputs) {
		if (argument.IsNull()) {
			throw BinderException("%s takes no NULL", input.table_function.name);
		}
		call->arguments.push_back(StringValue::Get(argument));
	}
	if (call->procedure.pure) {
		call->cells = call->procedure.Call(context, call->arguments);
	}
	return std::move(call);
}

unique_ptr<GlobalTableFunctionState> Start(ClientContext &, TableFunctionInitInput &) {
	return make_uniq<Progress>();
}

void Emit(ClientContext &context, TableFunctionInput &input, DataChunk &rows) {
	auto &call = input.bind_data->Cast<Call>();
	auto &progress = input.global_state->Cast<Progress>();
	if (!progress.cells) {
		progress.cells =
		    make_uniq<Answer>(call.procedure.pure ? call.cells : call.procedure.Call(context, call.arguments));
	}
	idx_t row = 0;
	for (; row < STANDARD_VECTOR_SIZE && progress.next < progress.cells->parts.size(); row++) {
		for (idx_t column = 0; column < rows.ColumnCount(); column++) {
			auto &[part, text] = progress.cells->parts.at(progress.next++);
			rows.SetValue(column, row, part == QOD_NULL ? Value() : Value(text));
		}
	}
	rows.SetCardinality(row);
}

// Puts another session, or none, on a connection until the end of the scope.
class Impersonation {
public:
	Impersonation(ClientContext &context, shared_ptr<Session> session) : context(context), own(Session::Of(context)) {
		Become(std::move(session));
	}
	~Impersonation() {
		Become(own);
	}

private:
	void Become(shared_ptr<Session> session) {
		context.registered_state->Remove(Session::KEY);
		if (session) {
			context.registered_state->Insert(Session::KEY, std::move(session));
		}
	}

	ClientContext &context;
	shared_ptr<Session> own;
};

void Rehearse(Session &session, ClientContext &context, SQLStatement &statement);
void RehearseScript(Session &session, ClientContext &context, const string &sql);

// A PIVOT's last part needs the ENUMs that the others would create, so it gets one with a single label.
void RehearseParts(Session &session, ClientContext &context, MultiStatement &statement) {
	Vector labels(LogicalType::VARCHAR, 1);
	labels.SetValue(0, "?");
	CreateTypeInfo type(PIVOT_TYPES, LogicalType::ENUM(labels, 1));
	auto &schema = Catalog::GetSchema(context, TEMP_CATALOG, DEFAULT_SCHEMA);
	session.pivot_type = make_uniq<TypeCatalogEntry>(schema.catalog, schema, type);
	auto is_pivot = statement.statements.front()->type == StatementType::CREATE_STATEMENT;
	for (auto &part : statement.statements) {
		try {
			Rehearse(session, context, *part);
		} catch (const std::exception &thrown) {
			ErrorData error(thrown);
			if (!is_pivot || part != statement.statements.back() || error.Type() != ExceptionType::BINDER) {
				throw;
			}
			throw BinderException("%s\nA PIVOT's columns are not known until it runs: list its values with IN (...)",
			                      error.RawMessage());
		}
	}
}

// A search path is checked only as it is set, so this sets one that nothing uses.
void RehearseSearchPath(ClientContext &context, const SetVariableStatement &set) {
	auto is_path = StringUtil::CIEquals(set.name, "schema") || StringUtil::CIEquals(set.name, "search_path");
	if (is_path && set.scope != SetScope::VARIABLE && set.value->GetExpressionClass() == ExpressionClass::CONSTANT) {
		CatalogSearchPath(context, ClientData::Get(context).catalog_search_path->GetSetPaths())
		    .Set(CatalogSearchEntry::ParseList(set.value->Cast<ConstantExpression>().value.ToString()),
			     CatalogSetPathType::SET_SCHEMAS);
	}
}

void Rehearse(Session &session, ClientContext &context, SQLStatement &statement) {
	if (statement.type == StatementType::PRAGMA_STATEMENT && !HasComputedArguments(statement)) {
		auto info = statement.Cast<PragmaStatement>().info->Copy();
		auto pragma = Binder::CreateBinder(context)->BindPragma(*info, QueryErrorContext());
		if (auto expand = pragma->function.query) {
			return RehearseScript(session, context, expand(context, {pragma->parameters, pragma->named_parameters}));
		}
	}
	if (statement.type == StatementType::MULTI_STATEMENT) {
		return RehearseParts(session, context, statement.Cast<MultiStatement>());
	}
	case_insensitive_map_t<BoundParameterData> no_values;
	BoundParameterMap parameters(no_values);
	auto binder = Binder::CreateBinder(context);
	binder->SetParameters(parameters);
	WrapBody(statement);
	auto is_set =
	    statement.type == StatementType::SET_STATEMENT && statement.Cast<SetStatement>().set_type == SetType::SET;
	auto set = is_set ? statement.Copy() : nullptr;
	BindThroughGates(session, *binder, statement);
	if (set) {
		RehearseSearchPath(context, static_cast<SetVariableStatement &>(*set));
	}
}

void RehearseScript(Session &session, ClientContext &context, const string &sql) {
	Parser parser(context.GetParserOptions());
	parser.ParseQuery(sql);
	for (auto &statement : parser.statements) {
		Rehearse(session, context, *statement);
	}
}

template <class Enum>
void ListAll(qod_answer &out) {
	for (unsigned value = 0; value <= UINT8_MAX; value++) {
		try {
			out.parts.emplace_back(QOD_TEXT, NameOf(static_cast<Enum>(value)));
		} catch (const NotImplementedException &) { // a gap in the numbering
		}
	}
}

} // namespace

bool qod_add_procedure(qod_instance *instance, qod_text name, size_t arguments, const qod_text *columns, size_t count,
                       bool pure, const void *body, qod_answer *out) {
	return AtBorder(out, [&] {
		auto procedure = make_shared_ptr<Procedure>(body);
		procedure->pure = pure;
		std::transform(columns, columns + count, std::back_inserter(procedure->columns), Text);
		TableFunction function(Text(name), vector<LogicalType>(arguments, LogicalType::VARCHAR), Emit, Bind, Start);
		function.function_info = std::move(procedure);
		ExtensionLoader(Instance(instance), "qod").RegisterFunction(std::move(function));
	});
}

bool qod_rehearse(qod_context *context, const void *guard, qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] {
		auto session = make_shared_ptr<Session>(Context(context), guard, false);
		Impersonation impersonation(Context(context), session);
		Scoped<bool> no_wrapping(binding, true);
		RehearseScript(*session, Context(context), Text(sql));
	});
}

bool qod_parse_policy(qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] { ParsePolicy(Text(sql)); });
}

bool qod_list_tables(qod_context *context, qod_text catalog, qod_answer *out) {
	return AtBorder(out, [&] {
		for (auto &database : DatabaseManager::Get(Context(context)).GetDatabases(Context(context))) {
			auto wanted = Text(catalog) == "*" || StringUtil::CIEquals(Text(catalog), database->GetName());
			if (!wanted || database->IsSystem() || database->GetVisibility() == AttachVisibility::HIDDEN) {
				continue;
			}
			for (auto &schema : database->GetCatalog().GetSchemas(Context(context))) {
				schema.get().Scan(Context(context), CatalogType::TABLE_ENTRY, [&](CatalogEntry &entry) {
					for (auto &part : NameOf(entry)) {
						out->parts.emplace_back(QOD_TEXT, part);
					}
				});
			}
		}
	});
}

bool qod_list_engine(qod_kind kind, qod_answer *out) {
	return AtBorder(out,
	                [&] { kind == QOD_STATEMENT ? ListAll<StatementType>(*out) : ListAll<LogicalOperatorType>(*out); });
}
