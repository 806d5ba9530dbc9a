// DuckDB looks up the names in a macro along its caller's search path, and so those in a view that are not beside it.
// Someone's view or macro on that path must not take the place of what is in the same schema, or else in `main`.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "references.hpp"

namespace qod {

namespace {

// These take a table's name, or a query, as a value.
const case_insensitive_set_t DYNAMIC {"query", "query_table", "histogram", "histogram_values"};

// Whether the author of `code` would find `found` by its bare name, or else something that comes before any path.
bool IsMeant(ClientContext &context, CatalogEntry &code, CatalogEntry &found) {
	auto own = NameOf(code), other = NameOf(found);
	if (own[0] == other[0] && own[1] == other[1]) {
		return true;
	}
	if (code.ParentSchema().GetEntry(code.ParentCatalog().GetCatalogTransaction(context), found.type, found.name)) {
		return code.type == CatalogType::VIEW_ENTRY;
	}
	return own[0] == other[0] && StringUtil::CIEquals(other[1], DEFAULT_SCHEMA);
}

// Whether SQL has a name as a whole, in a string too.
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

// The view or macro in which a bare name may have led to `found`, against its author's meaning.
optional_ptr<CatalogEntry> FindCaptured(Session &session, CatalogEntry &found) {
	auto &seen = session.stored_code;
	auto name = NameOf(found);
	auto qualified = name[1] + "." + name[2];
	if (seen.qualified_names.count(qualified)) {
		return nullptr;
	}
	auto suspects = seen.bare_names[name[2]];
	auto &path = ClientData::Get(session.context).catalog_search_path->GetSetPaths();
	auto is_here = [&](auto &place) { return StringUtil::CIEquals(place.schema, name[1]); };
	if (StringUtil::CIEquals(name[1], DEFAULT_SCHEMA) || seen.view_schemas.count(name[1]) ||
	    std::any_of(path.begin(), path.end(), is_here)) {
		std::copy_if(seen.dynamic.begin(), seen.dynamic.end(), std::inserter(suspects, suspects.end()),
		             [&](CatalogEntry &code) { return !Spells(code.ToSQL(), qualified); });
	}
	for (auto &code : suspects) {
		if (!IsMeant(session.context, code, found) && !Spells(session.text, qualified)) {
			return code.get();
		}
	}
	return nullptr;
}

} // namespace

void RefuseCapturedName(Session &session, CatalogEntry &found) {
	auto name = NameOf(found);
	if (auto code = FindCaptured(session, found)) {
		auto own = NameOf(*code);
		session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], name[0], name[1], name[2]});
	}
	auto &seen = session.stored_code;
	if (found.type == CatalogType::VIEW_ENTRY) {
		seen.view_schemas.insert(name[1]);
	}
	ReferenceList references;
	references.Add(found);
	for (auto &[written, type] : references.all) {
		seen.qualified_names.insert((written[1].empty() ? name[1] : written[1]) + "." + written[2]);
		// The first of two parts may be a catalog's name, or a call's first argument.
		if (written[0].empty() && (written[1].empty() || type == CatalogType::SCALAR_FUNCTION_ENTRY ||
		                           DatabaseManager::Get(session.context).GetDatabase(written[1]))) {
			seen.bare_names[written[2]].insert(found);
		}
		if (type == CatalogType::TABLE_FUNCTION_ENTRY && DYNAMIC.count(written[2])) {
			seen.dynamic.insert(found);
		}
	}
}

} // namespace qod
