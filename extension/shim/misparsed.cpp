// SQL that DuckDB's parser turns into a use of something that it does not name, and that anyone could have stored.
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/create_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "references.hpp"

namespace qod {

namespace {

struct Token {
	idx_t start;
	// Its first word or character, in lower case and without quotes.
	string word;
};

vector<Token> TokensOf(const string &sql) {
	vector<Token> tokens;
	for (auto &token : Parser::Tokenize(sql)) {
		auto is_quoted = sql[token.start] == '"';
		auto start = sql.begin() + NumericCast<int64_t>(token.start) + is_quoted;
		auto end = std::find_if(start, sql.end(), [&](char next) {
			return is_quoted ? next == '"' : next > 0 && next != '_' && !StringUtil::CharacterIsAlphaNumeric(next);
		});
		tokens.push_back({token.start, StringUtil::Lower(string(start, end + (end == start && !is_quoted)))});
	}
	return tokens;
}

// A table or a table function in the query that finds a PIVOT's values.
struct PivotSource {
	CreateTypeInfo &step;
	string name, call;
	// Those that it sees there.
	case_insensitive_set_t ctes;
};

// By where they are in the script.
std::multimap<idx_t, PivotSource> PivotSources(const vector<unique_ptr<SQLStatement>> &statements) {
	std::multimap<idx_t, PivotSource> sources;
	for (auto &statement : statements) {
		if (statement->type != StatementType::MULTI_STATEMENT) {
			continue;
		}
		for (auto &step : statement->Cast<MultiStatement>().statements) {
			auto info =
			    step->type == StatementType::CREATE_STATEMENT ? step->Cast<CreateStatement>().info.get() : nullptr;
			auto type = info && info->type == CatalogType::TYPE_ENTRY ? &info->Cast<CreateTypeInfo>() : nullptr;
			if (!type || !type->query) {
				continue;
			}
			ReferenceList references;
			references.on_source = [&](TableRef &from, const case_insensitive_set_t &ctes) {
				auto is_table = from.type == TableReferenceType::BASE_TABLE;
				if (from.query_location.IsValid()) {
					sources.emplace(from.query_location.GetIndex(),
					                PivotSource {*type, is_table ? from.Cast<BaseTableRef>().table_name : "",
					                             is_table ? "" : from.ToString(), ctes});
				}
			};
			references.Add(*type->query->Cast<SelectStatement>().node);
		}
	}
	return sources;
}

// A parenthesis that is open, or the statement.
struct Level {
	// Those that have been defined in it so far, and the one that is next.
	Words ctes;
	string next_cte;
	bool is_cte_body = false;
};

void RefuseIfLost(PivotSource &source, const vector<Level> &levels) {
	for (auto &level : levels) {
		for (auto &cte : level.ctes) {
			if (!source.ctes.count(cte) &&
			    (StringUtil::CIEquals(source.name, cte) || Spells(source.call, cte, Qualifier::NONE))) {
				auto cause = "DuckDB looks for this PIVOT's values where it cannot see the CTE " + cte +
				             ": list them with IN (...), or define the CTE in a subquery there";
				Parser parser;
				parser.ParseQuery("SELECT error(" + Value(cause).ToSQLString() + ")::VARCHAR");
				source.step.query = std::move(parser.statements[0]);
			}
		}
	}
}

} // namespace

// It calls `x` for both `OPERATOR(x.+)` and `TREAT(1 AS x)`.
void NoteMisreadWords(Session &session, const string &sql) {
	auto lower = StringUtil::Lower(sql);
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
		} else if ((open.back() && (before == "as" || before == ".")) ||
		           (i > 1 && tokens[i - 2].word == "operator" && before == "(" && tokens[i + 1].word == ".")) {
			session.stored_code.misread_words.insert(word);
		}
	}
}

// It finds those values in a statement of their own, which gets some of the CTEs, in the wrong order, or none.
void RefuseLostCTEs(const string &script, const vector<unique_ptr<SQLStatement>> &statements) {
	auto sources = PivotSources(statements);
	if (sources.empty()) {
		return;
	}
	string parsed;
	auto tokens = TokensOf(Parser::StripUnicodeSpaces(script, parsed) ? parsed : script);
	vector<Level> levels(1);
	string before;
	for (auto &[start, word] : tokens) {
		for (auto [source, end] = sources.equal_range(start); source != end; source++) {
			RefuseIfLost(source->second, levels);
		}
		if (word == "(") {
			levels.push_back({{}, "", before == "as" || before == "materialized"});
		} else if (word == ")" && levels.size() > 1) {
			auto is_cte_body = levels.back().is_cte_body;
			levels.pop_back();
			if (is_cte_body && !levels.back().next_cte.empty()) {
				levels.back().ctes.push_back(std::exchange(levels.back().next_cte, ""));
			}
		} else if (word == ";") {
			levels = vector<Level>(1);
		} else if (before == "with" || before == "recursive" || before == ",") {
			levels.back().next_cte = word;
		}
		before = word;
	}
}

} // namespace qod
