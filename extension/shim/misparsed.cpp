// SQL that DuckDB's parser turns into a use of something that it does not name, and that anyone could have stored.
#include "duckdb/parser/parsed_data/create_macro_info.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/create_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "references.hpp"

namespace qod {

namespace {

// What stands before a recursive CTE's name for all of its rows so far.
const string RECURRING = "recurring";

struct Token {
	idx_t start;
	// In lower case, unless it is in quotes.
	string word;
	// Up to the next token.
	string text;

	// A string can be a name too, in any of its forms.
	string Name() const {
		if (!word.empty()) {
			return word;
		}
		try {
			return Parser::ParseExpressionList("1 AS " + text)[0]->GetAlias();
		} catch (const ParserException &) {
			return "";
		}
	}
};

vector<Token> TokensOf(const string &written) {
	string stripped;
	auto &sql = Parser::StripUnicodeSpaces(written, stripped) ? stripped : written;
	auto found = Parser::Tokenize(sql);
	vector<Token> tokens;
	for (idx_t i = 0; i < found.size(); i++) {
		auto start = found[i].start;
		auto text = sql.substr(start, i + 1 < found.size() ? found[i + 1].start - start : string::npos);
		auto is_quoted = text[0] == '"' || found[i].type == SimplifiedTokenType::SIMPLIFIED_TOKEN_STRING_CONSTANT;
		auto ends_word = [](char next) {
			return next > 0 && next != '_' && next != '$' && !StringUtil::CharacterIsAlphaNumeric(next);
		};
		auto end = std::max(text.begin() + 1, std::find_if(text.begin(), text.end(), ends_word));
		tokens.push_back({start, is_quoted ? "" : StringUtil::Lower(string(text.begin(), end)), text});
	}
	return tokens;
}

// The steps that find a PIVOT's values, and the tables that they name with no schema, by where those are in the script.
struct PivotSteps {
	explicit PivotSteps(const vector<unique_ptr<SQLStatement>> &statements) {
		for (auto &statement : statements) {
			if (statement->type == StatementType::MULTI_STATEMENT) {
				for (auto &step : statement->Cast<MultiStatement>().statements) {
					Add(*step, statement->query);
				}
			}
		}
	}

	void Add(SQLStatement &step, const string &written) {
		auto info = step.type == StatementType::CREATE_STATEMENT ? step.Cast<CreateStatement>().info.get() : nullptr;
		auto type = info && info->type == CatalogType::TYPE_ENTRY ? &info->Cast<CreateTypeInfo>() : nullptr;
		// DuckDB has put what it prints in the place of that.
		if (StringUtil::Contains(step.query, PIVOT_TYPES)) {
			step.query = written;
		}
		if (type && type->query) {
			ReferenceList references;
			references.Add(*type->query->Cast<SelectStatement>().node);
			all.push_back(*type);
			for (auto &table : references.all) {
				if (!table.IsCall() && table.name[1].empty() && table.location.IsValid()) {
					tables.emplace(table.location.GetIndex(), type);
					named[type].insert(table.name[2]);
				} else if (!table.IsCall()) {
					named[type].insert(table.name[1] + "." + table.name[2]);
				}
			}
		}
	}

	vector<reference<CreateTypeInfo>> all;
	std::multimap<idx_t, CreateTypeInfo *> tables;
	std::map<CreateTypeInfo *, case_insensitive_set_t> named;
};

// A parenthesis that is open, or the statement.
struct Level {
	// Those that have been defined in it so far, and the one that is next.
	case_insensitive_set_t ctes;
	const Token *next_cte = nullptr;
	bool is_cte_body = false, is_recursive = false;
};

string LostCTE(const string &name) {
	return "DuckDB looks for this PIVOT's values where it cannot see the CTE " + name +
	       ": list them with IN (...), or define the CTE in a subquery there";
}

bool HasArgumentAfterLambda(const vector<Token> &tokens) {
	// For each open bracket, whether a lambda's body has begun in it.
	vector<bool> open {false}, is_after_comma {false};
	auto in_parameters = false;
	string before;
	for (auto &token : tokens) {
		auto &word = token.word;
		if (word == "(" || word == "[" || word == "{") {
			open.push_back(false);
			// A lambda may be in parentheses of its own.
			is_after_comma.push_back(before == "," || before == "(");
		} else if ((word == ")" || word == "]" || word == "}") && open.size() > 1) {
			auto is_lambda = open.back() && is_after_comma.back();
			open.pop_back();
			is_after_comma.pop_back();
			open.back() = open.back() || is_lambda;
		} else if (word == "lambda" || (word == ":" && in_parameters)) {
			in_parameters = word == "lambda";
			open.back() = !in_parameters;
		} else if (word == "," && open.back()) {
			return true;
		}
		before = word;
	}
	return false;
}

bool MayDefineCTE(const vector<Token> &tokens, const string &name) {
	for (idx_t i = 1; i + 1 < tokens.size(); i++) {
		auto &before = tokens[i - 1].word, &after = tokens[i + 1].word;
		if ((before == "with" || before == "recursive" || before == ",") &&
		    (after == "as" || after == "(" || after == "using") && StringUtil::CIEquals(tokens[i].Name(), name)) {
			return true;
		}
	}
	return false;
}

} // namespace

// It calls `x` for both `OPERATOR(x.+)` and `TREAT(1 AS x)`.
void NoteMisreadWords(Session &session, const string &sql) {
	auto lower = StringUtil::Lower(sql);
	if (StringUtil::Contains(lower, "with") || StringUtil::Contains(lower, "lambda")) {
		session.stored_code.texts.push_back(sql);
	}
	if (!StringUtil::Contains(lower, "operator") && !StringUtil::Contains(lower, "treat")) {
		return;
	}
	auto tokens = TokensOf(sql);
	// Whether each open parenthesis is TREAT's.
	vector<bool> open {false};
	for (idx_t i = 1; i + 1 < tokens.size(); i++) {
		auto &word = tokens[i].word, &before = tokens[i - 1].word;
		if (word == "(") {
			open.push_back(before == "treat");
		} else if (word == ")" && open.size() > 1) {
			open.pop_back();
		} else if ((open.back() && (before == "as" || before == "setof" || before == ".")) ||
		           (i > 1 && tokens[i - 2].word == "operator" && before == "(" && tokens[i + 1].word == ".")) {
			session.stored_code.misread_words.insert(tokens[i].Name());
		}
	}
}

void RefuseMisreadCall(Session &session, const string &function) {
	if (session.stored_code.misread_words.count(function)) {
		throw BinderException("DuckDB would call a macro %s here: write CAST for TREAT, and an operator with no schema",
		                      function);
	}
}

void RefuseMisreadCalls(Session &session, CreateMacroInfo &macro) {
	ReferenceList references;
	references.Add(macro.macros);
	for (auto &call : references.all) {
		if (call.IsCall() && !FindBuiltIn(session.context, call.type, call.name[2])) {
			RefuseMisreadCall(session, call.name[2]);
		}
	}
}

// If the list is an outer query's, DuckDB binds the initial value there too, without the CTEs of its own query.
void RefuseInPlaceOfInnerCTE(Session &session, CatalogEntry &found, const Search &search) {
	static const case_insensitive_set_t REDUCING {"array_reduce", "list_reduce", "reduce"};
	auto &seen = session.stored_code;
	seen.reduces |= found.type == CatalogType::SCALAR_FUNCTION_ENTRY && REDUCING.count(found.name);
	if (found.temporary && !found.internal && HasCode(found)) {
		seen.temporary.insert(found);
	}
	if (!seen.reduces || (found.type != CatalogType::TABLE_ENTRY && found.type != CatalogType::VIEW_ENTRY) ||
	    (search.found.get() == &found && !search.WasAlongPath())) {
		return;
	}
	auto texts = seen.texts;
	for (auto code : {&seen.all, &seen.temporary}) {
		std::transform(code->begin(), code->end(), std::back_inserter(texts), SqlOf);
	}
	auto has_argument = false, has_cte = false;
	for (auto &text : texts) {
		auto tokens = TokensOf(text);
		has_argument |= HasArgumentAfterLambda(tokens);
		has_cte |= MayDefineCTE(tokens, found.name);
	}
	if (has_argument && has_cte) {
		throw BinderException(
		    "DuckDB can take a table for the CTE %s in the initial value of list_reduce: give the CTE "
		    "another name, and read it outside that call",
		    found.name);
	}
}

// It finds those values in a statement of their own, which gets some of the CTEs, in the wrong order, or none.
void RefuseLostCTEs(const string &script, const vector<unique_ptr<SQLStatement>> &statements) {
	PivotSteps steps(statements);
	if (steps.all.empty()) {
		return;
	}
	string before;
	vector<Level> levels(1);
	case_insensitive_set_t all_ctes;
	auto define = [&](Level &level) {
		if (auto token = std::exchange(level.next_cte, nullptr)) {
			all_ctes.insert(token->Name());
			level.ctes.insert(token->Name());
		}
	};
	for (auto &token : TokensOf(script)) {
		auto has_cte = [&](const Level &level) { return level.ctes.count(token.Name()); };
		for (auto [table, end] = steps.tables.equal_range(token.start); table != end; table++) {
			if (std::any_of(levels.begin(), levels.end(), has_cte)) {
				Parser parser;
				parser.ParseQuery("SELECT error(" + Value(LostCTE(token.Name())).ToSQLString() + ")::VARCHAR");
				table->second->query = std::move(parser.statements[0]);
			}
		}
		if (token.word == "(") {
			auto is_cte_body = before == "as" || before == "materialized";
			if (is_cte_body && levels.back().is_recursive) {
				define(levels.back());
			}
			levels.push_back({{}, nullptr, is_cte_body});
		} else if (token.word == ")" && levels.size() > 1) {
			if (levels.back().is_cte_body) {
				define(levels[levels.size() - 2]);
			}
			levels.pop_back();
		} else if (token.word == ";") {
			levels = vector<Level>(1);
		} else if (before == "with" || before == "," ||
		           (before == "recursive" && token.word != "as" && token.word != "using")) {
			levels.back().next_cte = &token;
			levels.back().is_recursive |= before == "recursive";
		}
		before = token.word;
	}
	// A macro or `query_table` may bring the others.
	for (CreateTypeInfo &step : steps.all) {
		for (auto &cte : all_ctes) {
			step.tags[cte] = "lost";
		}
		for (auto &name : steps.named[&step]) {
			step.tags[name] = "named";
		}
		for (auto &cte : all_ctes) {
			step.tags[RECURRING + "." + cte] = "lost";
		}
	}
}

void RefuseViewInPlaceOfCTE(Session &session, CatalogEntry &view) {
	auto name = NameOf(view);
	auto &names = session.stored_code.pivot_names;
	auto is_named = names.count(name[1] + "." + name[2]) || names.count(name[0] + "." + name[2]);
	if (!is_named && names.count(name[2]) && names[name[2]] == "lost") {
		throw BinderException(LostCTE(name[2]));
	}
}

void RefuseInPlaceOfRecurringTable(Session &session, CatalogEntry &found) {
	auto &names = session.stored_code.pivot_names;
	auto tag = names.find(RECURRING + "." + found.name);
	if (tag == names.end() || tag->second != "lost") {
		return;
	}
	auto name = NameOf(found);
	if ((StringUtil::CIEquals(name[0], RECURRING) || StringUtil::CIEquals(name[1], RECURRING)) &&
	    !session.NamesInFull(found)) {
		throw BinderException(LostCTE(name[2]));
	}
}

bool HasWholeName(const string &sql, const Words &name) {
	auto tokens = TokensOf(sql);
	auto is = [&](idx_t at, const string &word) { return StringUtil::CIEquals(tokens[at].Name(), word); };
	for (idx_t i = 2; i < tokens.size(); i++) {
		if ((i >= 4 && tokens[i - 3].word == "." && tokens[i - 1].word == "." && is(i, name[2]) && is(i - 2, name[1]) &&
		     is(i - 4, name[0])) ||
		    (tokens[i - 2].word == "query" && tokens[i - 1].word == "(" && tokens[i].word.empty() &&
		     HasWholeName(tokens[i].Name(), name))) {
			return true;
		}
	}
	return false;
}

} // namespace qod
