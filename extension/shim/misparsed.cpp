// SQL that DuckDB's parser turns into a call of something that it does not name, and that anyone could have stored.
#include "duckdb/parser/parsed_data/create_macro_info.hpp"
#include "references.hpp"
#include "tokens.hpp"

namespace qod {

namespace {

// It calls `x` for both `OPERATOR(x.+)` and `TREAT(1 AS x)`.
void NoteMisreadWords(Session &session, const string &sql) {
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

} // namespace

void NoteSQL(Session &session, const string &sql, bool is_computed) {
	auto lower = StringUtil::Lower(sql);
	if (StringUtil::Contains(lower, "operator") || StringUtil::Contains(lower, "treat")) {
		NoteMisreadWords(session, sql);
	}
	auto &names = session.stored_code.table_names;
	names.unread.push_back({sql, is_computed, is_computed && !session.stored_code.naming_any_view.empty()});
	names.may_have_ctes |= StringUtil::Contains(lower, "with");
}

void RefuseMisreadCall(Session &session, const string &function) {
	if (session.stored_code.misread_words.count(function)) {
		throw BinderException("DuckDB would call a macro %s here: write CAST for TREAT, and an operator with no schema",
		                      function);
	}
}

void RefuseMisreadBody(Session &session, CreateMacroInfo &macro) {
	ReferenceList references;
	references.Add(macro.macros);
	if (references.shown.count("timezone") || references.shown.count("transaction_isolation")) {
		throw BinderException("DuckDB would take that SHOW for one of a table: use current_setting");
	}
	for (auto &used : references.all) {
		if (!used.IsCall() && IsInPlaceOfCTE(session, used.name)) {
			ThrowUnseenCTE(used.name[2]);
		} else if (used.IsCall() && !FindBuiltIn(session.context, used.type, used.name[2])) {
			RefuseMisreadCall(session, used.name[2]);
		}
	}
}

} // namespace qod
