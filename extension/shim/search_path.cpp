// DuckDB looks up the names in a macro along its caller's search path, and so those in a view that are not beside it.
// Someone's view or macro on that path must not take the place of what is in the same schema, or else in `main`.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/qualified_name.hpp"
#include "duckdb/planner/operator/logical_set.hpp"
#include "references.hpp"

namespace qod {

namespace {

const case_insensitive_set_t TAKING_SQL {"query", "qod_explain_access", "qod_explain_verdict", "qod_preview"};
// These take a table's name as a value.
const case_insensitive_set_t NAMING_TABLES {"query_table", "histogram", "histogram_values", "pragma_show",
                                            "pragma_table_info"};

bool IsPlainTable(CatalogEntry &entry) {
	return entry.type == CatalogType::TABLE_ENTRY && !HasCode(entry);
}

// Views, scalar macros and table macros each have names of their own.
string Key(CatalogType type, const string &name) {
	auto is_view = type == CatalogType::TABLE_ENTRY || type == CatalogType::VIEW_ENTRY;
	auto is_scalar = type == CatalogType::SCALAR_FUNCTION_ENTRY || type == CatalogType::MACRO_ENTRY;
	return (is_view ? "view " : is_scalar ? "macro " : "table macro ") + name;
}

// `code`, and all that calls it at any depth, and so may have given it a name to look up.
reference_set_t<CatalogEntry> WithCallers(StoredCode &seen, reference_set_t<CatalogEntry> code) {
	vector<reference<CatalogEntry>> pending(code.begin(), code.end());
	while (!pending.empty()) {
		CatalogEntry &called = pending.back();
		pending.pop_back();
		for (auto &caller : seen.calls[Key(called.type, called.name)]) {
			if (code.insert(caller).second) {
				pending.push_back(caller);
			}
		}
	}
	return code;
}

// Whether a call that `found` takes, with one more argument, has between `least` and `most` of them.
bool TakesOneLess(CatalogEntry &found, idx_t least, idx_t most) {
	auto &overloads = found.Cast<ScalarMacroCatalogEntry>().macros;
	return std::any_of(overloads.begin(), overloads.end(), [&](auto &own) {
		return own->parameters.size() - own->default_parameters.size() + 1 <= most &&
		       least <= own->parameters.size() + 1;
	});
}

// Whether or not the user may see it.
optional_ptr<CatalogEntry> FindMacro(Session &session, Catalog &catalog, const string &schema, const string &name) {
	Scoped<bool> unrestricted(session.finds_everything, true);
	auto found = catalog.GetSchema(session.context, schema, OnEntryNotFound::RETURN_NULL);
	auto transaction = catalog.GetCatalogTransaction(session.context);
	return found ? found->GetEntry(transaction, CatalogType::MACRO_ENTRY, name) : nullptr;
}

// Whether a schema has, or had before a rebuild, another macro that would take what stands before `found`.
bool HasLongerNamesake(Session &session, CatalogEntry &found, const Words &place) {
	auto catalog = Catalog::GetCatalogEntry(session.context, place[0]);
	if (!catalog) {
		return false;
	}
	auto other = FindMacro(session, *catalog, place[1], found.name);
	if (!other) {
		auto former = FormerDefinitions(session, *catalog, place[1], found.type, found.name);
		return std::any_of(former.begin(), former.end(),
		                   [&](auto &each) { return TakesOneLess(found, 0, each.parameter_count); });
	}
	if (NameOf(*other) == NameOf(found) || other->type != CatalogType::MACRO_ENTRY || other->internal) {
		return false;
	}
	auto &overloads = other->Cast<ScalarMacroCatalogEntry>().macros;
	return std::any_of(overloads.begin(), overloads.end(), [&](auto &each) {
		return TakesOneLess(found, each->parameters.size() - each->default_parameters.size(), each->parameters.size());
	});
}

// DuckDB takes the `x` of `x.f()` for a schema if that has an `f`, and only otherwise for the first argument of
// another.
void RefuseAmbiguousCall(Session &session, CatalogEntry &found) {
	auto name = NameOf(found);
	std::set<Words> places {{name[0], DEFAULT_SCHEMA}};
	for (auto &place : ClientData::Get(session.context).catalog_search_path->Get()) {
		places.insert({place.catalog, place.schema});
	}
	auto &seen = session.stored_code;
	places.insert(seen.calling_views.begin(), seen.calling_views.end());
	for (auto &callers : {seen.dotted_calls[name[2]], WithCallers(seen, seen.naming_anything)}) {
		for (auto &code : callers) {
			places.insert({NameOf(code)[0], NameOf(code)[1]});
		}
	}
	for (auto &place : places) {
		if (HasLongerNamesake(session, found, place)) {
			session.Ask(QOD_AMBIGUOUS_CALL, name);
		}
	}
}

bool IsOnSessionPath(ClientContext &context, const string &catalog) {
	auto &path = ClientData::Get(context).catalog_search_path->GetSetPaths();
	return catalog == DatabaseManager::GetDefaultDatabase(context) ||
	       std::any_of(path.begin(), path.end(),
	                   [&](auto &place) { return StringUtil::CIEquals(place.catalog, catalog); });
}

// Whether the author of `code` would find `found` by its bare name.
bool IsMeant(Session &session, CatalogEntry &code, CatalogEntry &found) {
	auto own = NameOf(code), other = NameOf(found);
	if (own[0] != other[0] || (own[1] != other[1] && other[1] != DEFAULT_SCHEMA)) {
		return false;
	}
	// A table's author may have dropped a namesake beside it, so that a writer gets one that is hidden from the author.
	if (code.type == CatalogType::TABLE_ENTRY && IsTypeOrSequence(found) && session.asker == QOD_FOR_STORED_SQL) {
		return own[1] == other[1] || code.Cast<TableCatalogEntry>().dependencies.Contains(found);
	}
	Scoped<bool> unrestricted(session.finds_everything, true);
	// What was beside the code may be in the middle of a rebuild.
	auto transaction = code.ParentCatalog().GetCatalogTransaction(session.context);
	return own[1] == other[1] ||
	       (!code.ParentSchema().GetEntry(transaction, found.type, found.name) &&
	        FormerDefinitions(session, code.ParentCatalog(), own[1], found.type, found.name).empty());
}

string SqlOf(CatalogEntry &code) {
	if (code.type == CatalogType::VIEW_ENTRY) { // not every view has the text that made it
		return code.Cast<ViewCatalogEntry>().GetQuery().ToString();
	}
	if (code.type != CatalogType::TABLE_ENTRY) {
		return IsTypeOrSequence(code) ? "" : code.ToSQL();
	}
	string sql;
	for (auto &expression : ExpressionsOf(code.Cast<TableCatalogEntry>())) {
		sql += expression->ToString() + " ";
	}
	return sql;
}

// In a window call DuckDB takes the `x` of `x.f()` for a schema, without its usual check that no catalog has that name.
void RefuseSchemaWithCatalogsName(Session &session, CatalogEntry &macro) {
	auto &seen = session.stored_code;
	auto name = NameOf(macro);
	auto whole = StringUtil::Join(name, ".");
	auto has_in_string = [&](CatalogEntry &code) { return Spells(SqlOf(code), whole); };
	if (Catalog::GetCatalogEntry(session.context, name[1]) && !session.NamesInFull(macro) &&
	    !IsMeantByCode(session, macro) && !seen.three_part_names.count(whole) &&
	    std::none_of(seen.naming_anything.begin(), seen.naming_anything.end(), has_in_string)) {
		session.Ask(QOD_AMBIGUOUS_SCHEMA, {name[1]});
	}
}

// Whether code has the table's name with a part left out, other than as an alias.
bool HasPartialName(CatalogEntry &code, const Words &table) {
	auto sql = StringUtil::Replace(StringUtil::Lower(SqlOf(code)), " as " + StringUtil::Lower(table[2]), " as _");
	auto has = [&](const string &name) { return Spells(sql, name, Qualifier::NONE); };
	return has(table[2]) || has(table[0] + "." + table[2]) ||
	       (NameOf(code)[0] != table[0] && has(table[1] + "." + table[2]));
}

// Whether the table's schema is on the session's path, or on that of a view which does not read the table itself.
bool IsOnCallersPath(Session &session, const Words &table) {
	auto &seen = session.stored_code;
	auto path = ClientData::Get(session.context).catalog_search_path->Get();
	auto &readers = seen.bare_names[Key(CatalogType::TABLE_ENTRY, table[2])];
	auto is_its_schema = [&](auto &place) { return StringUtil::CIEquals(place.schema, table[1]); };
	auto is_view_beside = [&](CatalogEntry &code) {
		return code.type == CatalogType::VIEW_ENTRY && NameOf(code)[1] == table[1];
	};
	return std::any_of(path.begin(), path.end(), is_its_schema) ||
	       (seen.calling_views.count({table[0], table[1]}) &&
	        std::none_of(readers.begin(), readers.end(), is_view_beside));
}

// A plain table is no code, so the path may choose it for a name that means nothing else to the code's author.
bool DisplacesTable(Session &session, CatalogEntry &code, CatalogEntry &table) {
	auto name = NameOf(table);
	if (!IsOnCallersPath(session, name) || !HasPartialName(code, name)) {
		return false;
	}
	Scoped<bool> unrestricted(session.finds_everything, true);
	auto &catalog = code.ParentCatalog();
	for (auto &schema : Words {code.ParentSchema().name, DEFAULT_SCHEMA, name[1]}) {
		auto other = Catalog::GetEntry(session.context, catalog.GetName(), schema, {table.type, name[2]},
		                               OnEntryNotFound::RETURN_NULL);
		if (other ? NameOf(*other) != name
		          : !FormerDefinitions(session, catalog, schema, table.type, name[2]).empty()) {
			return true;
		}
	}
	return false;
}

// The code that may have `name` for `found`, going by `names`. That of a type or a sequence may be in a string.
reference_set_t<CatalogEntry> Naming(StoredCode &seen, StoredCode::Names &names, CatalogEntry &found,
                                     const string &name) {
	if (!IsTypeOrSequence(found)) {
		return names[Key(found.type, name)];
	}
	reference_set_t<CatalogEntry> spelling;
	for (CatalogEntry &code : seen.all) {
		if (Spells(SqlOf(code), name, Qualifier::NONE)) {
			spelling.insert(code);
		}
	}
	return spelling;
}

// The code that works out names of this kind as it binds.
const reference_set_t<CatalogEntry> &NamingAny(const StoredCode &seen, CatalogType type) {
	switch (type) {
	case CatalogType::VIEW_ENTRY:
	case CatalogType::TABLE_ENTRY:
		return seen.naming_any_view;
	case CatalogType::SEQUENCE_ENTRY:
		return seen.naming_any_sequence;
	case CatalogType::TYPE_ENTRY:
		return seen.naming_any_type;
	default:
		return seen.naming_anything;
	}
}

// Refuses `found` if a name in a view or a macro may have led to it, against its author's meaning. `searched` are the
// schemas that DuckDB looked in, or none if that tells nothing.
void RefuseCapture(Session &session, CatalogEntry &found, bool is_along_path, const vector<Words> &searched) {
	auto &seen = session.stored_code;
	auto name = NameOf(found);
	auto refuse = [&](CatalogEntry &code) {
		if (!IsPlainTable(found) || DisplacesTable(session, code, found)) {
			auto own = NameOf(code);
			session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], name[0], name[1], name[2]});
		}
	};
	// A view's path starts at its own schema. A macro's starts at the session's, unless a view calls it.
	auto &home = ClientData::Get(session.context).catalog_search_path->GetDefault();
	auto could_have_searched = [&](CatalogEntry &code) {
		Words place {NameOf(code)[0], NameOf(code)[1]};
		auto starts_there = code.type == CatalogType::VIEW_ENTRY ||
		                    (IsPlainTable(found) && seen.calling_views.count(place)) ||
		                    (code.type != CatalogType::TABLE_ENTRY && place == Words {home.catalog, home.schema} &&
		                     seen.calling_views.empty());
		return is_along_path && (!starts_there || searched.empty() || place[0] != name[0] ||
		                         std::count(searched.begin(), searched.end(), place));
	};
	auto lacks_catalog = [&](CatalogEntry &code) {
		return NameOf(code)[0] != name[0] && (IsOnSessionPath(session.context, name[0]) ||
		                                      std::any_of(seen.calling_views.begin(), seen.calling_views.end(),
		                                                  [&](auto &place) { return place[0] == name[0]; }));
	};
	for (auto &code : Naming(seen, seen.bare_names, found, name[2])) {
		auto is_called_by_schema = found.type == CatalogType::MACRO_ENTRY && NameOf(code)[0] == name[0] &&
		                           seen.two_part_names[Key(found.type, name[1] + "." + name[2])].count(code) &&
		                           !Spells(SqlOf(code), name[2], Qualifier::NONE);
		if (could_have_searched(code) && !is_called_by_schema && !IsMeant(session, code, found)) {
			refuse(code);
		}
	}
	// A catalog's name stands for those of its schemas that are on the path, and DuckDB may have put it in place
	// earlier.
	for (auto &code : Naming(seen, seen.two_part_names, found, name[0] + "." + name[2])) {
		if (!IsMeant(session, code, found) && (NameOf(code)[0] == name[0] || name[1] != DEFAULT_SCHEMA)) {
			refuse(code);
		}
	}
	for (auto &code : Naming(seen, seen.two_part_names, found, name[1] + "." + name[2])) {
		if (lacks_catalog(code)) {
			refuse(code);
		}
	}
	for (auto &code : WithCallers(seen, NamingAny(seen, found.type))) {
		auto lacks_schema = Spells(SqlOf(code), name[0] + ".." + name[2]);
		if ((could_have_searched(code) || lacks_catalog(code) || lacks_schema) && !IsMeant(session, code, found)) {
			refuse(code);
		}
	}
}

// A name must not go to code further along the path just because it is missing from an earlier schema,
// as it is during a rebuild or in an earlier version.
void RefuseFallThrough(Session &session, CatalogEntry &code, const Search &search) {
	auto name = NameOf(code);
	for (auto &place : search.asked) {
		auto is_elsewhere = place[0] != name[0] || !StringUtil::CIEquals(place[1], name[1]);
		if (is_elsewhere &&
		    session.Sees(With(place, name[2]), code.type == CatalogType::VIEW_ENTRY ? QOD_TABLE : QOD_MACRO) &&
		    !FormerDefinitions(session, Catalog::GetCatalog(session.context, place[0]), place[1], code.type, name[2])
		         .empty()) {
			session.Ask(QOD_FALL_THROUGH, {name[0], name[1], name[2], place[1]});
		}
	}
}

bool FollowsCatalog(ClientContext &context, const Words &written) {
	return written[0].empty() && !written[1].empty() && DatabaseManager::Get(context).GetDatabase(written[1]);
}

// What stands before a call may be its first argument. The code may be bound on its own path or on the session's.
bool IsBare(ClientContext &context, CatalogEntry &code, const Words &written, CatalogType type) {
	auto is_missing = [&](const string &catalog) {
		return !Catalog::GetEntry(context, catalog, written[1], {type, written[2]}, OnEntryNotFound::RETURN_NULL);
	};
	return written[1].empty() || (type == CatalogType::SCALAR_FUNCTION_ENTRY &&
	                              (is_missing(written[0]) || (written[0].empty() && is_missing(NameOf(code)[0]))));
}

// For code that may call a macro. A generated column does so on the path of whichever view reads its table.
void NoteCallingViews(StoredCode &seen, CatalogEntry &code) {
	for (CatalogEntry &view : seen.all) {
		if (view.type == CatalogType::VIEW_ENTRY && (&view == &code || code.type == CatalogType::TABLE_ENTRY)) {
			seen.calling_views.insert({NameOf(view)[0], NameOf(view)[1]});
		}
	}
}

void NoteNames(Session &session, CatalogEntry &code) {
	auto &seen = session.stored_code;
	// Another view may have come to read the same table.
	if (IsPlainTable(code) || (!seen.all.insert(code).second && code.type != CatalogType::TABLE_ENTRY)) {
		return;
	}
	ReferenceList references;
	references.Add(code);
	NoteTableNames(session, references, true);
	for (auto &[written, type, location] : references.all) {
		if (IsBare(session.context, code, written, type)) {
			seen.bare_names[Key(type, written[2])].insert(code);
		}
		if (type != CatalogType::TABLE_ENTRY) {
			seen.calls[Key(type, written[2])].insert(code);
		}
		if (written[0].empty() && !written[1].empty()) {
			seen.two_part_names[Key(type, written[1] + "." + written[2])].insert(code);
		}
		if (!written[0].empty()) {
			seen.three_part_names.insert(StringUtil::Join(written, "."));
		}
		if (type == CatalogType::SCALAR_FUNCTION_ENTRY && !written[1].empty()) {
			seen.dotted_calls[written[2]].insert(code);
		}
		auto is_query = type == CatalogType::TABLE_FUNCTION_ENTRY && TAKING_SQL.count(written[2]);
		if (is_query) {
			seen.naming_anything.insert(code);
		}
		if (is_query || references.computes_sequence) {
			seen.naming_any_sequence.insert(code);
		}
		if (is_query || references.computes_type) {
			seen.naming_any_type.insert(code);
		}
		if (is_query || (type == CatalogType::TABLE_FUNCTION_ENTRY && NAMING_TABLES.count(written[2]))) {
			seen.naming_any_view.insert(code);
		}
		auto is_window = type == CatalogType::SCALAR_FUNCTION_ENTRY && IsWindowFunction(written[2]);
		if (type != CatalogType::TABLE_ENTRY &&
		    (is_query || !(FindBuiltIn(session.context, type, written[2]) || is_window))) {
			NoteCallingViews(seen, code);
		}
	}
}

} // namespace

bool Spells(const string &sql, const string &name, Qualifier qualifier) {
	auto fold = [](const string &written) {
		auto text = StringUtil::Lower(StringUtil::Replace(written, "\"", ""));
		// Each string that a name is in has doubled its apostrophes.
		text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == '\'' && b == '\''; }),
		           text.end());
		return text;
	};
	auto text = " " + fold(sql) + " ", word = fold(name);
	auto ends_word = [](char next) { return next > 0 && next != '_' && !StringUtil::CharacterIsAlphaNumeric(next); };
	for (auto at = text.find(word, 1); at != string::npos; at = text.find(word, at + 1)) {
		auto is_qualified = text[at - 1] == '.' && !ends_word(text[at - 2]);
		if (ends_word(text[at - 1]) && ends_word(text[at + word.size()]) &&
		    !(is_qualified && qualifier == Qualifier::NONE)) {
			return true;
		}
	}
	return false;
}

bool HasCode(CatalogEntry &entry) {
	return entry.type == CatalogType::VIEW_ENTRY || entry.type == CatalogType::MACRO_ENTRY ||
	       entry.type == CatalogType::TABLE_MACRO_ENTRY ||
	       (entry.type == CatalogType::TABLE_ENTRY && entry.Cast<TableCatalogEntry>().HasGeneratedColumns());
}

bool IsTypeOrSequence(const CatalogEntry &entry) {
	return entry.type == CatalogType::TYPE_ENTRY || entry.type == CatalogType::SEQUENCE_ENTRY;
}

bool IsMeantByCode(Session &session, CatalogEntry &found, bool or_computes) {
	Scoped<Search> apart(session.search, {});
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	auto &seen = session.stored_code;
	auto naming = or_computes ? WithCallers(seen, NamingAny(seen, found.type)) : reference_set_t<CatalogEntry>();
	auto &bare = seen.bare_names[Key(found.type, found.name)];
	naming.insert(bare.begin(), bare.end());
	return std::any_of(naming.begin(), naming.end(), [&](auto &code) { return IsMeant(session, code, found); });
}

void RefuseCapturedName(Session &session, CatalogEntry &found, const Search &search) {
	Scoped<Search> apart(session.search, {});
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	auto is_known = search.found.get() == &found;
	auto name = NameOf(found);
	auto searched = search.missed;
	searched.push_back({name[0], name[1]});
	// Some types in a view are looked up along the session's path, and so is all that it asks to have explained.
	auto tells_start = is_known && !IsTypeOrSequence(found) && session.callers_code.all.empty();
	RefuseCapture(session, found, !is_known || search.WasAlongPath(), tells_start ? searched : vector<Words>());
	if (found.type == CatalogType::MACRO_ENTRY || found.type == CatalogType::TABLE_MACRO_ENTRY) {
		RefuseMisreadCall(session, found.name);
	}
	// A search for a name with a schema begins there, unless that is `main`.
	auto is_bare = is_known && search.WasAlongPath() && !search.is_irregular && !search.has_failed &&
	               name[1] != DEFAULT_SCHEMA && session.stored_code.dotted_calls[name[2]].empty();
	if (found.type == CatalogType::MACRO_ENTRY && !is_bare) {
		RefuseAmbiguousCall(session, found);
	}
	// RefuseAmbiguity has judged a policy's own names.
	if (session.asker == QOD_FOR_POLICY) {
		return NoteNames(session, found);
	}
	if (found.type == CatalogType::MACRO_ENTRY && is_known && !StringUtil::CIEquals(search.name, found.name)) {
		RefuseSchemaWithCatalogsName(session, found);
	}
	auto &seen = session.stored_code;
	if (HasCode(found) && is_known && search.WasAlongPath() && search.type == CatalogType::TABLE_ENTRY &&
	    !IsMeantByCode(session, found) && seen.two_part_names[Key(found.type, name[1] + "." + name[2])].empty()) {
		RefuseViewInPlaceOfCTE(session, found);
	}
	if (is_known && IsStoredCode(found)) {
		RefuseFallThrough(session, found, search);
	}
	NoteNames(session, found);
}

void RefuseStandIn(Session &session, CatalogEntry &temporary) {
	auto &seen = session.stored_code;
	auto naming = NamingAny(seen, temporary.type);
	auto add = [&](auto &code) { naming.insert(code.begin(), code.end()); };
	add(seen.bare_names[Key(temporary.type, temporary.name)]);
	for (string qualifier : {TEMP_CATALOG, DEFAULT_SCHEMA}) {
		add(seen.two_part_names[Key(temporary.type, qualifier + "." + temporary.name)]);
	}
	// Other built-ins, and the grammar, may call it.
	if (FindBuiltIn(session.context, temporary.type, temporary.name)) {
		add(seen.all);
	}
	for (CatalogEntry &code : naming) {
		if (code.type == CatalogType::VIEW_ENTRY || !seen.calling_views.empty()) {
			auto own = NameOf(code);
			session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], TEMP_CATALOG, DEFAULT_SCHEMA, temporary.name});
		}
	}
}

void RefuseAmbiguousPath(Session &session, const LogicalSet &set) {
	auto is_path = StringUtil::CIEquals(set.name, "schema") || StringUtil::CIEquals(set.name, "search_path");
	if (!is_path || set.scope == SetScope::VARIABLE) {
		return;
	}
	for (auto &place : CatalogSearchEntry::ParseList(set.value.ToString())) {
		if (StringUtil::CIEquals(place.catalog.empty() ? place.schema : place.catalog, TEMP_CATALOG)) {
			throw BinderException("Leave temp out of the search path: it is always searched first");
		}
		if (StringUtil::CIEquals(place.schema, "information_schema") &&
		    (place.catalog.empty() || StringUtil::CIEquals(place.catalog, SYSTEM_CATALOG))) {
			throw BinderException("Leave information_schema out of the search path: write it before a view's name");
		}
		if (place.catalog.empty() && Catalog::GetCatalogEntry(session.context, place.schema) &&
		    Catalog::GetSchema(session.context, "", place.schema, OnEntryNotFound::RETURN_NULL)) {
			session.Ask(QOD_AMBIGUOUS_SCHEMA, {place.schema});
		}
	}
}

void RefuseCallOnColumn(Session &session, const Search &search) {
	Scoped<Search> apart(session.search, {});
	auto found = search.found;
	std::set<Words> places;
	for (auto &place : search.asked_in_vain) {
		places.insert(place);
		// DuckDB rewrites a macro's calls on the session's path, which may lack the macro's catalog.
		for (auto &code : session.stored_code.dotted_calls[found->name]) {
			places.insert({NameOf(code)[0], place[1]});
		}
	}
	for (auto &place : places) {
		auto &catalog = Catalog::GetCatalog(session.context, place[0]);
		auto other = FindMacro(session, catalog, place[1], found->name);
		if (other ? other != found : !FormerDefinitions(session, catalog, place[1], found->type, found->name).empty()) {
			session.Ask(QOD_AMBIGUOUS_CALL, NameOf(*found));
		}
	}
}

void RefuseCapturedName(Session &session, CatalogEntry &found, const QualifiedName &written) {
	Scoped<Search> apart(session.search, {});
	auto search = session.last_search;
	RefuseCapture(session, found,
	              written.schema.empty() || FollowsCatalog(session.context, {written.catalog, written.schema}), {});
	if (IsStoredCode(found) && search.found.get() == &found) {
		RefuseFallThrough(session, found, search);
	}
	NoteNames(session, found);
}

} // namespace qod
