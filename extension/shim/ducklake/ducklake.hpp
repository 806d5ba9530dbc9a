// What the DuckLake workarounds share.
#pragma once

#include "../gates.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"

namespace qod {

// How DuckLake's description of a column, or of a field of one, begins. tests/access/test_definitions.py pins this.
struct DuckLakeField {
	idx_t id;
	Value initial_default;
	const void *default_value;
	string name;
	LogicalType type;
	vector<const DuckLakeField *> children;
};

// How DuckLake's table entry begins. It shows a table's identity in no other way; test-sql/history.test pins this.
struct DuckLakeTable : TableCatalogEntry {
	static constexpr idx_t FIRST_UNCOMMITTED_ID = idx_t(1) << 63;

	idx_t table_id;
	string table_uuid;
	string data_path;
	shared_ptr<vector<const DuckLakeField *>> fields;
};

// How the function that scans such a table begins. tests/node/test_result_cache.py pins this.
struct DuckLakeScan : TableFunctionInfo {
	TableCatalogEntry *table;
	weak_ptr<void> transaction;
	string table_name;
	vector<string> column_names;
	vector<LogicalType> column_types;
	idx_t snapshot_id;
	idx_t schema_version;
	idx_t next_catalog_id;

	// No real snapshot has this id, and a scan does not use it. MarkTimeTravel puts it here.
	bool IsTimeTravel() const {
		return next_catalog_id == 0;
	}
};

// The ids and names of all that is nested in a column.
using Fields = std::set<pair<idx_t, string>>;

inline Fields NestedFields(const DuckLakeField &parent) {
	Fields fields;
	for (auto child : parent.children) {
		fields.emplace(child->id, child->name);
		fields.merge(NestedFields(*child));
	}
	return fields;
}

inline const DuckLakeField &FieldOf(TableCatalogEntry &table, const ColumnDefinition &column) {
	return *static_cast<DuckLakeTable &>(table).fields->at(column.Logical().index);
}

inline bool IsDuckLake(Catalog &catalog) {
	return catalog.GetCatalogType() == "ducklake";
}

// Where the text has what could be one of the placeholders, such as {DATA_PATH}, that DuckLake replaces wherever they
// stand in its SQL; npos if nowhere.
inline idx_t FindPlaceholder(const string &text) {
	auto at = text.find('{');
	while (at != string::npos && !std::isupper(static_cast<unsigned char>(text[at + 1]))) {
		at = text.find('{', at + 1);
	}
	return at;
}

// Puts `hook` in a callback's place, and keeps what was there in `original`. Doing it again changes nothing.
template <class Callback, class Original>
void Hook(Callback &callback, Original &original, Callback hook) {
	if (callback && callback != hook) {
		original = std::exchange(callback, hook);
	}
}

template <class Entry>
optional_ptr<Entry> SystemEntry(DatabaseInstance &instance, const string &name) {
	auto transaction = CatalogTransaction::GetSystemTransaction(instance);
	auto &schema = Catalog::GetSystemCatalog(instance).GetSchema(transaction, DEFAULT_SCHEMA);
	auto entry = schema.GetEntry(transaction, Entry::Type, name);
	return entry ? &entry->template Cast<Entry>() : nullptr;
}

// commit_files.cpp
void KeepFilesInDoubt(DBConfig &config);

// scan.cpp
void HookScans(DatabaseInstance &instance);
// Takes any DuckLake table. Nothing else tells a scan AT the transaction's own snapshot from a plain one.
void MarkTimeTravel(TableCatalogEntry &any);

// delete.cpp
void DeduplicateDeletedRows(LogicalOperator &plan);

// list_distance.cpp
void HookListDistances(DatabaseInstance &instance);

// parquet.cpp
void HookParquetWriter(DatabaseInstance &instance);

// ddl.cpp
// Adapts a statement that defines something in a DuckLake to what DuckLake stores correctly, or refuses it.
void CheckDefinition(Session &session, Binder &binder, LogicalOperator &statement);
// Has the commit fail if another transaction has since added rows to the table, or changed one that a policy reads.
void ReportReadForWrite(Session &session, ClientContext &context, TableCatalogEntry &table);

// catalog.cpp
// DuckLake keeps the definitions that it has loaded alive until a statement ends, though its transaction goes on to use
// them. Its cache may free them at any time. Once a connection has loaded any, this makes all keep theirs to the end.
void PinDefinitionsForTransactions(ClientContext &context);
// Has the connection write every row and every delete to a file, however few they are.
void DisableInlining(ClientContext &context);

} // namespace qod
