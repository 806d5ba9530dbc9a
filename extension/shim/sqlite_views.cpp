// The SQLite scanner binds a view's SQL whenever it loads the view, unwatched, for whoever has looked it up or listed
// it. If that fails, it makes the view a call of `sqlite_query`. Here that bind gets nothing of the session's: only
// built-ins that need no guard, and the source's own tables. A statement that reads the view binds it through the
// gates.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "gates.hpp"
#include "vtables.hpp"

namespace qod {

thread_local const Catalog *loading_source = nullptr;

namespace {

// Set until the scanner's list of views has asked for one, and again once that is loaded.
thread_local bool lists_views = false;

} // namespace

bool IsSQLite(Catalog &catalog) {
	return catalog.GetCatalogType() == "sqlite";
}

optional_ptr<CatalogEntry> LoadSQLiteEntry(SchemaCatalogEntry &schema,
                                           const std::function<optional_ptr<CatalogEntry>()> &find) {
	auto is_listed = lists_views;
	Scoped<bool> beneath(lists_views, false);
	Scoped<const Catalog *> loading(loading_source, &schema.catalog);
	try {
		return find();
	} catch (const std::exception &) {
		if (!is_listed) {
			throw;
		}
		// A view that cannot be loaded must not fail every listing. The scanner takes no NULL for it.
		return &schema;
	}
}

void HookSQLiteListing(SchemaCatalogEntry &any) {
	using Callback = std::function<void(CatalogEntry &)>;
	void (SchemaCatalogEntry::*method)(ClientContext &, CatalogType, const Callback &) = &SchemaCatalogEntry::Scan;
	auto hook = [](auto scan, SchemaCatalogEntry *schema, ClientContext &context, CatalogType type,
	               const Callback &callback) {
		if (type != CatalogType::VIEW_ENTRY || !context.db->ExtensionIsLoaded("qod")) {
			return scan(schema, context, type, callback);
		}
		vector<reference<CatalogEntry>> found;
		{
			Scoped<bool> listing(lists_views, true);
			Scoped<const Catalog *> loading(loading_source, &schema->catalog);
			scan(schema, context, type, [&](CatalogEntry &entry) { found.push_back(entry); });
		}
		for (CatalogEntry &entry : found) {
			if (entry.type == CatalogType::VIEW_ENTRY) {
				callback(entry);
			}
		}
	};
	InterceptVirtual(any, method, hook);
}

void RefuseWhileLoading(const string &function, const string &first_argument) {
	if (loading_source && !(function == "sqlite_query" && first_argument == loading_source->GetName())) {
		throw BinderException("A view in a SQLite source cannot use DuckDB's %s", function);
	}
}

} // namespace qod
