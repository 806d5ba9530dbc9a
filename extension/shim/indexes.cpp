// DuckDB binds a stored index once for everyone, on the first connection that needs it. A user's temporary macros and
// search path would then decide what its expressions mean, so a connection with neither gets there first.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/storage/data_table.hpp"
#include "duckdb/storage/table/data_table_info.hpp"
#include "gates.hpp"

namespace qod {

namespace {

void BindIndexesIn(ClientContext &context, SchemaCatalogEntry &schema) {
	vector<shared_ptr<DataTableInfo>> tables;
	schema.Scan(context, CatalogType::TABLE_ENTRY, [&](CatalogEntry &entry) {
		if (entry.type == CatalogType::TABLE_ENTRY) {
			tables.push_back(entry.Cast<TableCatalogEntry>().GetStorage().GetDataTableInfo());
		}
	});
	ClientData::Get(context).catalog_search_path->Set({schema.catalog.GetName(), schema.name},
	                                                  CatalogSetPathType::SET_DIRECTLY);
	for (auto &table : tables) {
		table->BindIndexes(context, "ART");
	}
}

} // namespace

void BindStoredIndexes(Session &session) {
	for (auto &database : DatabaseManager::Get(session.context).GetDatabases(session.context)) {
		auto &catalog = database->GetCatalog();
		if (database->IsSystem() || database->IsTemporary() || !catalog.IsDuckCatalog() ||
		    !session.indexed_catalogs.insert(database->oid).second) {
			continue;
		}
		Connection own(*session.context.db);
		own.context->RunFunctionInTransaction([&] {
			for (auto &schema : catalog.GetSchemas(*own.context)) {
				BindIndexesIn(*own.context, schema);
			}
		});
	}
}

} // namespace qod
