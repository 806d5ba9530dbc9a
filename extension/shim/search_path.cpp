// DuckDB looks up the names in a macro along its caller's search path, and so those in a view that are not beside it.
// Someone's view or macro on that path must not take the place of what is in the same schema, or else in `main`.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/parser.hpp"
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

// Whether a call that `found` takes, with one more argument, has between `least` and `most` of them.
bool TakesOneLess(CatalogEntry &found, idx_t least, idx_t most) {
	auto &overloads = found.Cast<ScalarMacroCatalogEntry>().macros;
	return std::any_of(overloads.begin(), overloads.end(), [&](auto &own) {
		return own->parameters.size() - own->default_parameters.size() + 1 <= most &&
		       least <= own->parameters.size() + 1;
	});
}

// Whether a schema has, or had before a rebuild, another macro that would take what stands before `found`.
bool HasLongerNamesake(Session &session, CatalogEntry &found, const Words &place) {
	auto schema = Catalog::GetSchema(session.context, place[0], place[1], OnEntryNotFound::RETURN_NULL);
	if (!schema) {
		return false;
	}
	auto type = CatalogType::SCALAR_FUNCTION_ENTRY;
	auto other = schema->GetEntry(schema->catalog.GetCatalogTransaction(session.context), type, found.name);
	if (!other) {
		auto former = FormerDefinitions(session, schema->catalog, schema->name, type, found.name);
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
	for (auto &code : session.stored_code.all) {
		places.insert({NameOf(code)[0], NameOf(code)[1]});
	}
	for (auto &place : places) {
		if (HasLongerNamesake(session, found, place)) {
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
	       FormerDefinitions(session, code.ParentCatalog(), own[1], found.type, found.name).empty();
}

// Whether a statement's own query has the view or the macro, with its schema.
bool IsNamedBy(const string &sql, CatalogEntry &code) {
	Parser parser;
	parser.ParseQuery(sql);
	ReferenceList references;
	for (auto &statement : parser.statements) {
		references.Add(*statement);
	}
	auto name = NameOf(code);
	return std::any_of(references.all.begin(), references.all.end(), [&](auto &each) {
		return StringUtil::CIEquals(Key(each.type, each.name[2]), Key(code.type, name[2])) &&
		       StringUtil::CIEquals(each.name[1], name[1]) &&
		       (each.name[0].empty() || StringUtil::CIEquals(each.name[0], name[0]));
	});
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
	auto &naming = is_view ? seen.naming_any_view : seen.naming_anything;
	auto spells = [&](auto &code) { return Spells(code.get().ToSQL(), qualified); };
	if (!naming.empty() && std::none_of(seen.all.begin(), seen.all.end(), spells) &&
	    !(is_view && Spells(session.text, qualified))) {
		suspects.insert(naming.begin(), naming.end());
	}
	for (auto &code : suspects) {
		if (!IsMeant(session, code, found, searched)) {
			return IsNamedBy(session.text, found) ? nullptr : &code.get();
		}
	}
	return nullptr;
}

} // namespace

bool Spells(const string &sql, const string &name) {
	auto fold = [](const string &text) { return StringUtil::Lower(StringUtil::Replace(text, "\"", "")); };
	auto text = " " + fold(sql) + " ", word = fold(name);
	auto ends_word = [](char next) { return next > 0 && next != '_' && !StringUtil::CharacterIsAlphaNumeric(next); };
	for (auto at = text.find(word, 1); at != string::npos; at = text.find(word, at + 1)) {
		if (ends_word(text[at - 1]) && ends_word(text[at + word.size()])) {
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
	seen.all.insert(found);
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
