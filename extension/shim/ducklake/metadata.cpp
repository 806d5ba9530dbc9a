// Queries a catalog's own tables, on a connection of its own and so outside the caller's transaction. This
// library's planner binds them, which does not know the host's `count`: in a correlated subquery, that gives NULL for
// 0.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "ducklake.hpp"

using namespace qod;

namespace {

// DuckLake does not tell where its tables are if ATTACH has named a place, so then every such place is read.
vector<CatalogSearchEntry> MetadataSchemas(ClientContext &context, const string &usual_catalog) {
	auto &databases = DatabaseManager::Get(context);
	auto usual = databases.GetDatabase(usual_catalog);
	vector<CatalogSearchEntry> found;
	for (auto &database : usual ? vector<shared_ptr<AttachedDatabase>> {usual} : databases.GetDatabases(context)) {
		auto &catalog = database->GetCatalog();
		if (IsDuckLake(catalog) || database->IsTemporary()) {
			continue;
		}
		for (auto &schema : catalog.GetSchemas(context)) {
			if (schema.get().GetEntry(catalog.GetCatalogTransaction(context), CatalogType::TABLE_ENTRY,
			                          "ducklake_table")) {
				found.emplace_back(catalog.GetName(), schema.get().name);
			}
		}
	}
	return found;
}

void AddCells(Connection &connection, qod_text sql, qod_answer &out) {
	auto result = connection.Query(Text(sql));
	if (result->HasError()) {
		result->ThrowError();
	}
	for (auto &chunk : result->Collection().Chunks()) {
		for (idx_t row = 0; row < chunk.size(); row++) {
			for (idx_t column = 0; column < chunk.ColumnCount(); column++) {
				out.parts.emplace_back(QOD_TEXT, chunk.GetValue(column, row).ToString());
			}
		}
	}
}

} // namespace

bool qod_catalog_type(qod_instance *instance, qod_text catalog, qod_answer *out) {
	return AtBorder(out, [&] {
		if (auto database = DatabaseManager::Get(Instance(instance)).GetDatabase(Text(catalog))) {
			out->parts.emplace_back(QOD_TEXT, database->GetCatalog().GetCatalogType());
		}
	});
}

bool qod_query(qod_instance *instance, qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] {
		Connection connection(Instance(instance));
		AddCells(connection, sql, *out);
	});
}

bool qod_query_metadata(qod_instance *instance, qod_text usual_catalog, qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] {
		Connection connection(Instance(instance));
		auto &context = *connection.context;
		context.transaction.SetAutoCommit(false);
		for (auto &schema : MetadataSchemas(context, Text(usual_catalog))) {
			ClientData::Get(context).catalog_search_path->Set(schema, CatalogSetPathType::SET_DIRECTLY);
			AddCells(connection, sql, *out);
		}
	});
}
