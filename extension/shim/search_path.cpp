// DuckDB looks up the names in a macro along its caller's search path, and so those in a view that are not beside it.
// Someone's view or macro on that path must not take the place of what is in the same schema, or else in `main`.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "references.hpp"

namespace qod {

namespace {

// These take a table's name as a value, and `query` any SQL.
const case_insensitive_set_t NAMING_TABLES {"query_table", "histogram", "histogram_values", "pragma_show",
                                            "pragma_table_info"};

// Views, scalar macros and table macros each have names of their own.
string Key(CatalogType type, const string &name) {
	auto is_view = type == CatalogType::TABLE_ENTRY || type == CatalogType::VIEW_ENTRY;
	auto is_scalar = type == CatalogType::SCALAR_FUNCTION_ENTRY || type == CatalogType::MACRO_ENTRY;
	return (is_view ? "view " : is_scalar ? "macro " : "table macro ") + name;
}

// Whether `found` takes a call that `other` would take with one more argument.
bool TakesOneLess(CatalogEntry &found, CatalogEntry &other) {
	for (auto &own : found.Cast<ScalarMacroCatalogEntry>().macros) {
		for (auto &theirs : other.Cast<ScalarMacroCatalogEntry>().macros) {
			auto least = [](auto &macro) { return macro->parameters.size() - macro->default_parameters.size(); };
			if (least(own) + 1 <= theirs->parameters.size() && least(theirs) <= own->parameters.size() + 1) {
				return true;
			}
		}
	}
	return false;
}

// DuckDB takes the `x` of `x.f()` for a schema if that has an `f`, and only otherwise for the first argument of
// another.
void RefuseAmbiguousCall(Session &session, CatalogEntry &found) {
	auto name = NameOf(found);
	auto places = session.stored_code.schemas;
	places.insert({{"", ""}, {name[0], DEFAULT_SCHEMA}});
	for (auto &place : places) {
		auto other = Catalog::GetEntry(session.context, place[0], place[1],
		                               {CatalogType::SCALAR_FUNCTION_ENTRY, found.name}, OnEntryNotFound::RETURN_NULL);
		if (other && other.get() != &found && other->type == CatalogType::MACRO_ENTRY && !other->internal &&
		    TakesOneLess(found, *other)) {
			session.Ask(QOD_AMBIGUOUS_CALL, name);
		}
	}
}

bool IsOnSessionPath(ClientContext &context, const string &schema) {
	auto &path = ClientData::Get(context).catalog_search_path->GetSetPaths();
	return StringUtil::CIEquals(schema, DEFAULT_SCHEMA) || std::any_of(path.begin(), path.end(), [&](auto &place) {
		       return StringUtil::CIEquals(place.schema, schema);
	       });
}

// Whether the author of `code` would find `found` by its bare name, or else something that comes before any path.
bool IsMeant(Session &session, CatalogEntry &code, CatalogEntry &found, SearchPath path) {
	auto own = NameOf(code), other = NameOf(found);
	if (own[0] == other[0] && own[1] == other[1]) {
		return true;
	}
	if (code.ParentSchema().GetEntry(code.ParentCatalog().GetCatalogTransaction(session.context), found.type,
	                                 found.name)) {
		return code.type == CatalogType::VIEW_ENTRY && path == SearchPath::OF_BINDER;
	}
	// What was beside the code may be in the middle of a rebuild.
	return own[0] == other[0] && StringUtil::CIEquals(other[1], DEFAULT_SCHEMA) &&
	       !HadNamesake(session, code.ParentSchema(), found);
}

// The view or macro in which a bare name may have led to `found`, against its author's meaning.
optional_ptr<CatalogEntry> FindCaptured(Session &session, CatalogEntry &found, SearchPath searched) {
	auto &seen = session.stored_code;
	auto name = NameOf(found);
	auto qualified = name[1] + "." + name[2];
	auto is_on_path = IsOnSessionPath(session.context, name[1]) || seen.view_schemas.count(name[1]);
	if (!is_on_path || seen.qualified_names.count(Key(found.type, qualified))) {
		return nullptr;
	}
	auto suspects = seen.bare_names[Key(found.type, name[2])];
	// A table can have a macro's name, so the statement's text tells only of a view.
	auto is_view = found.type == CatalogType::VIEW_ENTRY;
	for (auto &code : is_view ? seen.naming_any_view : seen.naming_anything) {
		if (!Spells(code.get().ToSQL(), qualified) && !(is_view && Spells(session.text, qualified))) {
			suspects.insert(code);
		}
	}
	for (auto &code : suspects) {
		if (!IsMeant(session, code, found, searched)) {
			return code.get();
		}
	}
	return nullptr;
}

} // namespace

bool Spells(const string &sql, const string &name) {
	auto text = " " + StringUtil::Lower(StringUtil::Replace(sql, "\"", "")) + " ";
	auto ends_word = [](char next) { return next > 0 && next != '_' && !StringUtil::CharacterIsAlphaNumeric(next); };
	for (auto at = text.find(StringUtil::Lower(name)); at != string::npos;
	     at = text.find(StringUtil::Lower(name), at + 1)) {
		if (ends_word(text[at - 1]) && ends_word(text[at + name.size()])) {
			return true;
		}
	}
	return false;
}

void RefuseCapturedName(Session &session, CatalogEntry &found, SearchPath searched) {
	auto name = NameOf(found);
	if (auto code = FindCaptured(session, found, searched)) {
		auto own = NameOf(*code);
		session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], name[0], name[1], name[2]});
	}
	auto &seen = session.stored_code;
	if (found.type == CatalogType::MACRO_ENTRY) {
		RefuseAmbiguousCall(session, found);
	}
	seen.schemas.insert({name[0], name[1]});
	if (found.type == CatalogType::VIEW_ENTRY) {
		seen.view_schemas.insert(name[1]);
	}
	ReferenceList references;
	references.Add(found);
	for (auto &[written, type] : references.all) {
		seen.qualified_names.insert(Key(type, (written[1].empty() ? name[1] : written[1]) + "." + written[2]));
		// What stands before a call may be its first argument, and before a table a catalog's name.
		if (written[1].empty() || type == CatalogType::SCALAR_FUNCTION_ENTRY ||
		    (written[0].empty() && DatabaseManager::Get(session.context).GetDatabase(written[1]))) {
			seen.bare_names[Key(type, written[2])].insert(found);
		}
		if (type == CatalogType::TABLE_FUNCTION_ENTRY && StringUtil::CIEquals(written[2], "query")) {
			seen.naming_anything.insert(found);
			seen.naming_any_view.insert(found);
		} else if (type == CatalogType::TABLE_FUNCTION_ENTRY && NAMING_TABLES.count(written[2])) {
			seen.naming_any_view.insert(found);
		}
	}
}

} // namespace qod
