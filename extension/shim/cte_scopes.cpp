// DuckDB loses sight of a CTE where it moves a subquery, or binds it again in an outer query: in a PIVOT's values, in
// the ORDER BY under ARRAY, and beside a lambda. It then takes any table or view of that name.
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/create_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "references.hpp"
#include "tokens.hpp"

namespace qod {

namespace {

// What stands before a recursive CTE's name for all of its rows so far.
const string RECURRING = "recurring";

// Follows a script token by token.
class Scopes {
public:
	bool HasCTE(const string &name) const {
		return std::any_of(levels.begin(), levels.end(), [&](auto &level) { return level.ctes.count(name); });
	}

	bool NamesCTENext() const {
		return before == "with" || before == "recursive" || (before == "," && levels.back().has_just_defined);
	}

	void Pass(const Token &token) {
		auto &word = token.word;
		auto &level = levels.back();
		auto names_cte = NamesCTENext() && word != "as" && word != "using";
		level.has_just_defined &= word == ",";
		if (word == "(") {
			auto is_cte_body = level.next_cte && (before == "as" || before == "materialized");
			levels.push_back({{}, nullptr, is_cte_body});
		} else if (word == ")" && levels.size() > 1) {
			if (level.is_cte_body) {
				Define(levels[levels.size() - 2]);
				levels[levels.size() - 2].has_just_defined = true;
			}
			levels.pop_back();
		} else if (word == ";") {
			levels = vector<Level>(1);
		} else if (names_cte) {
			level.next_cte = &token;
			level.is_recursive |= before == "recursive";
		} else if (word == "union") {
			for (idx_t i = 0; i + 1 < levels.size(); i++) {
				if (levels[i].is_recursive && levels[i + 1].is_cte_body) {
					Define(levels[i]);
				}
			}
		}
		before = word;
	}

	case_insensitive_set_t all_ctes;

private:
	// A parenthesis that is open, or the statement.
	struct Level {
		// Those that have been defined in it so far, and the one that is next.
		case_insensitive_set_t ctes;
		const Token *next_cte = nullptr;
		bool is_cte_body = false, has_just_defined = false, is_recursive = false;
	};

	void Define(Level &level) {
		if (auto token = std::exchange(level.next_cte, nullptr)) {
			all_ctes.insert(token->Name());
			level.ctes.insert(token->Name());
		}
	}

	vector<Level> levels = vector<Level>(1);
	string before;
};

// Follows a script token by token, to tell where a table's name stands. To miss one can only get a statement refused.
class TablePositions {
public:
	// Whether the next word is the last part of a table's name, given the one after it.
	bool IsTableNext(const string &word, const string &after) const {
		static const case_insensitive_set_t BEFORE_KEYWORDS {"desc", "show", "unpivot", "update", "using"};
		auto is_call = after == "(" && !IsTargetNext() && introducer != "copy";
		auto is_keyword = BEFORE_KEYWORDS.count(before) && Parser::IsKeyword(word) != KeywordCategory::KEYWORD_NONE &&
		                  (before != "unpivot" || after == "nulls");
		return !introducer.empty() && after != "." && after != ":" && !is_call && !is_keyword;
	}

	bool IsTargetNext() const {
		return introducer == "into";
	}

	void Pass(const string &word) {
		static const case_insensitive_set_t BEFORE_TABLE {"copy",      "desc",    "describe",     "join",
		                                                  "pivot",     "show",    "pivot_longer", "pivot_wider",
		                                                  "summarize", "unpivot", "update",       "using"};
		static const case_insensitive_set_t BEFORE_INTO {"ignore", "insert", "merge", "replace"};
		static const case_insensitive_set_t BEFORE_NEW_TABLE {"create", "replace", "temp", "temporary", "unlogged"};
		static const case_insensitive_set_t BEFORE_JOINED_TABLES {"from", "join", ",", "("};
		static const case_insensitive_set_t AFTER_FROM {"by",  "having", "qualify", "returning", "select",
		                                                "set", "values", "where",   "window"};
		static const case_insensitive_set_t CALLS_WITH_FROM {"extract", "overlay", "substring", "trim"};
		auto &level = levels.back();
		auto keyword = before == "." ? "" : word;
		auto starts_from = keyword == "from" && !CALLS_WITH_FROM.count(level.opened_after) && !is_comparing;
		auto introduces = starts_from || BEFORE_TABLE.count(keyword) || (word == "," && level.is_in_from) ||
		                  (keyword == "into" && BEFORE_INTO.count(before)) ||
		                  (keyword == "table" && !BEFORE_NEW_TABLE.count(before)) ||
		                  (word == "(" && BEFORE_JOINED_TABLES.count(introducer));
		auto next = introduces ? word : word == "." || word == ":" ? last_introducer : "";
		last_introducer = std::exchange(introducer, next);
		level.is_in_from = starts_from || (level.is_in_from && !AFTER_FROM.count(keyword));
		is_comparing = word == "distinct" && (before == "is" || before == "not");
		if (word == "(" || word == "[" || word == "{") {
			levels.push_back({before});
		} else if ((word == ")" || word == "]" || word == "}") && levels.size() > 1) {
			levels.pop_back();
		}
		before = word;
	}

private:
	// A bracket that is open, or the script.
	struct Level {
		string opened_after;
		bool is_in_from = false;
	};

	vector<Level> levels = vector<Level>(1);
	// The word that makes a table of the next token, if one does, and the same for the last token.
	string introducer, last_introducer;
	string before;
	// In IS DISTINCT FROM.
	bool is_comparing = false;
};

// All that is written before an object's own name.
string QualifierOf(const Words &name) {
	return name[0].empty() ? name[1] : name[0] + "." + name[1];
}

// Whether `is_named` holds for a qualifier that could lead to the object.
bool IsNamedWithQualifier(const Words &name, const std::function<bool(const string &)> &is_named) {
	return is_named(name[0]) || is_named(name[1]) || is_named(QualifierOf(name));
}

// A view has a macro's names looked up in its own schema first, where the statement's would not be.
bool IsOnlyOnViewsPath(Session &session, CatalogEntry &found) {
	auto &seen = session.stored_code;
	if (session.policy || seen.calling_views.empty() || !seen.table_names.ctes_in_code.count(found.name)) {
		return false;
	}
	Scoped<Search> apart(session.search, {}), last(session.last_search, {});
	auto own = Catalog::GetEntry(session.context, "", "", {CatalogType::TABLE_ENTRY, found.name},
	                             OnEntryNotFound::RETURN_NULL);
	return !own || NameOf(*own) != NameOf(found);
}

void AddTable(TableNames &names, const string &qualifier, const string &name, bool is_in_code) {
	if (is_in_code && qualifier.empty()) {
		names.bare_in_code.insert(name);
	} else {
		names.tables.insert(qualifier + "." + name);
	}
}

// Notes its CTEs, and each name that stands for a table rather than for one of those.
void Read(TableNames &names, const TableNames::Text &text) {
	auto tokens = TokensOf(text.sql);
	auto word_before = [&](idx_t at, idx_t by) { return at >= by ? tokens[at - by].word : ""; };
	Scopes scopes;
	TablePositions positions;
	for (idx_t i = 0; i < tokens.size(); positions.Pass(tokens[i].word), scopes.Pass(tokens[i++])) {
		if (!positions.IsTableNext(tokens[i].word, i + 1 < tokens.size() ? tokens[i + 1].word : "") ||
		    scopes.NamesCTENext()) {
			continue;
		}
		auto before = word_before(i, 1);
		auto name = tokens[i].Name();
		auto qualifier = before == "." && i >= 2 ? tokens[i - 2].Name() : "";
		if (!qualifier.empty() && i >= 4 && word_before(i, 3) == ".") {
			qualifier = tokens[i - 4].Name() + "." + qualifier;
		}
		auto may_be_cte = qualifier.empty() || StringUtil::CIEquals(qualifier, RECURRING);
		// Computed SQL sees the CTEs round its call.
		auto is_cte = scopes.HasCTE(name) || (text.is_computed && names.ctes_in_texts.count(name));
		if (positions.IsTargetNext() || !may_be_cte || !is_cte) {
			AddTable(names, qualifier, name, text.may_be_stored);
		}
	}
	names.ctes_in_texts.insert(scopes.all_ctes.begin(), scopes.all_ctes.end());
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
					named[type].insert(QualifierOf(table.name) + "." + table.name[2]);
				}
			}
		}
	}

	vector<reference<CreateTypeInfo>> all;
	std::multimap<idx_t, CreateTypeInfo *> tables;
	std::map<CreateTypeInfo *, case_insensitive_set_t> named;
};

string LostCTE(const string &name) {
	return "DuckDB looks for this PIVOT's values where it cannot see the CTE " + name +
	       ": list them with IN (...), or define the CTE in a subquery there";
}

} // namespace

void NoteTableNames(Session &session, const ReferenceList &code, bool is_stored) {
	auto &names = session.stored_code.table_names;
	names.ctes_in_code.insert(code.all_ctes.begin(), code.all_ctes.end());
	for (auto &[written, type, location] : code.all) {
		auto is_cte =
		    written[0].empty() && StringUtil::CIEquals(written[1], RECURRING) && code.all_ctes.count(written[2]);
		if (type == CatalogType::TABLE_ENTRY && !is_cte) {
			AddTable(names, QualifierOf(written), written[2], is_stored);
		}
	}
}

bool IsInPlaceOfCTE(Session &session, const Words &table, optional_ptr<CatalogEntry> found) {
	auto &names = session.stored_code.table_names;
	auto &name = table[2];
	if (!names.may_have_ctes && !names.ctes_in_code.count(name)) {
		return false;
	}
	for (auto &text : std::exchange(names.unread, {})) {
		Read(names, text);
	}
	auto is_named = [&](const string &qualifier) { return names.tables.count(qualifier + "." + name); };
	// The search path may choose a plain table for a name in stored code.
	auto is_named_by_code = [&] {
		return names.bare_in_code.count(name) && found && (!HasCode(*found) || IsMeantByCode(session, *found, true));
	};
	auto is_named_bare = [&] {
		return is_named("") && !(found && HasCode(*found) && IsOnlyOnViewsPath(session, *found));
	};
	return (names.ctes_in_texts.count(name) || names.ctes_in_code.count(name)) &&
	       !IsNamedWithQualifier(table, is_named) && !is_named_bare() && !is_named_by_code();
}

void ThrowUnseenCTE(const string &name) {
	throw BinderException("DuckDB cannot see the CTE %s everywhere in this statement, and would read a table or a view "
	                      "of that name. If that is meant, write its schema or rename the CTE",
	                      name);
}

// It finds those values in a statement of their own, which gets some of the CTEs, in the wrong order, or none.
void RefuseLostCTEs(const string &script, const vector<unique_ptr<SQLStatement>> &statements) {
	PivotSteps steps(statements);
	if (steps.all.empty()) {
		return;
	}
	Scopes scopes;
	for (auto &token : TokensOf(script)) {
		for (auto [table, end] = steps.tables.equal_range(token.start); table != end; table++) {
			if (scopes.HasCTE(token.Name())) {
				Parser parser;
				parser.ParseQuery("SELECT error(" + Value(LostCTE(token.Name())).ToSQLString() + ")::VARCHAR");
				table->second->query = std::move(parser.statements[0]);
			}
		}
		scopes.Pass(token);
	}
	// A macro or `query_table` may bring the others.
	for (CreateTypeInfo &step : steps.all) {
		for (auto &cte : scopes.all_ctes) {
			step.tags[cte] = "lost";
		}
		for (auto &name : steps.named[&step]) {
			step.tags[name] = "named";
		}
	}
}

void RefuseViewInPlaceOfCTE(Session &session, CatalogEntry &view) {
	auto name = NameOf(view);
	auto &names = session.stored_code.pivot_names;
	auto is_named = IsNamedWithQualifier(name, [&](auto &qualifier) { return names.count(qualifier + "." + name[2]); });
	if (!is_named && names.count(name[2]) && names[name[2]] == "lost") {
		throw BinderException(LostCTE(name[2]));
	}
}

} // namespace qod
