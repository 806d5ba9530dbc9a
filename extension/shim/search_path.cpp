// DuckDB looks up the names in a macro along its caller's search path, and so those in a view that are not beside it.
// Someone's view or macro on that path must not take the place of what is in the same schema, or else in `main`.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/planner/binder.hpp"
#include "references.hpp"

namespace qod {

namespace {

// These take a table's name, or a query, as a value.
const case_insensitive_set_t DYNAMIC {"query", "query_table", "histogram", "histogram_values"};

// Whether a place on a search path, where the catalog may be left out, is this schema.
bool Is(const CatalogSearchEntry &place, const string &catalog, const string &schema) {
	return (place.catalog.empty() || StringUtil::CIEquals(place.catalog, catalog)) &&
	       StringUtil::CIEquals(place.schema, schema);
}

// Whether the author of `code` would find `found` by its bare name, or something that comes before any path.
bool IsMeant(ClientContext &context, CatalogEntry &code, CatalogEntry &found) {
	auto transaction = code.ParentCatalog().GetCatalogTransaction(context);
	if (auto beside = code.ParentSchema().GetEntry(transaction, found.type, found.name)) {
		return code.type == CatalogType::VIEW_ENTRY || beside.get() == &found;
	}
	auto name = NameOf(found);
	return Is({name[0], name[1]}, code.ParentCatalog().GetName(), DEFAULT_SCHEMA);
}

// What the caller's path gives for a reference, unless that has a schema of its own.
optional_ptr<CatalogEntry> FindOnPath(ClientContext &context, Reference reference) {
	auto &name = reference.name;
	auto find = [&](const string &catalog, const string &schema) {
		return Catalog::GetEntry(context, catalog, schema, {reference.type, name[2]}, OnEntryNotFound::RETURN_NULL);
	};
	Binder::BindSchemaOrCatalog(context, name[0], name[1]);
	if (name[1].empty()) {
		return find(name[0], "");
	}
	// What stands before a call is its first argument, unless it leads to a function.
	return reference.type == CatalogType::SCALAR_FUNCTION_ENTRY && !find(name[0], name[1]) ? find("", "") : nullptr;
}

void Refuse(Session &session, CatalogEntry &code, CatalogEntry &found) {
	auto own = NameOf(code), other = NameOf(found);
	session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], other[0], other[1], other[2]});
}

// What dynamic SQL names shows only as it is found. The statement or other code may have named that instead.
void RefuseDynamicName(Session &session, CatalogEntry &found) {
	auto name = NameOf(found);
	auto &path = ClientData::Get(session.context).catalog_search_path->GetSetPaths();
	auto has = [](const string &sql, const string &part) {
		return StringUtil::Contains(StringUtil::Lower(StringUtil::Replace(sql, "\"", "")), StringUtil::Lower(part));
	};
	auto is_on_path = StringUtil::CIEquals(name[1], DEFAULT_SCHEMA) ||
	                  std::any_of(path.begin(), path.end(), [&](auto &place) { return Is(place, name[0], name[1]); });
	if (!is_on_path || session.names_in_code.count(name[2]) || has(session.text, name[2])) {
		return;
	}
	for (auto &code : session.dynamic_code) {
		if (!IsMeant(session.context, code, found) && !has(code.get().ToSQL(), name[1] + "." + name[2])) {
			Refuse(session, code, found);
		}
	}
}

} // namespace

void RefuseCapturedNames(Session &session, CatalogEntry &code) {
	auto &context = session.context;
	if (!session.dynamic_code.empty()) {
		RefuseDynamicName(session, code);
	}
	auto own = NameOf(code);
	auto is_main = [&](const CatalogSearchEntry &place) { return Is(place, own[0], DEFAULT_SCHEMA); };
	auto &path = ClientData::Get(context).catalog_search_path->GetSetPaths();
	if (session.dynamic_code.empty() && std::all_of(path.begin(), path.end(), is_main) &&
	    (code.type == CatalogType::VIEW_ENTRY || is_main({own[0], own[1]}))) {
		return;
	}
	ReferenceList references;
	references.Add(code);
	for (auto &each : references.all) {
		session.names_in_code.insert(each.name[2]);
		if (each.type == CatalogType::TABLE_FUNCTION_ENTRY && DYNAMIC.count(each.name[2])) {
			session.dynamic_code.insert(code);
		}
		auto found = FindBuiltIn(context, each.type, each.name[2]) ? nullptr : FindOnPath(context, each);
		if (found && IsStoredCode(*found) && !IsMeant(context, code, *found) &&
		    session.Sees(NameOf(*found), each.IsCall() ? QOD_MACRO : QOD_TABLE)) {
			Refuse(session, code, *found);
		}
	}
}

} // namespace qod
