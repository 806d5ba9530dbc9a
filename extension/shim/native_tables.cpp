// DuckDB binds a native table's indexes, and its checks for a listing, on the connection that happens to need them. A
// user's temporary macros and search path would then decide what they mean, and could quote them in an error.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/execution/index/art/art.hpp"
#include "duckdb/execution/index/unbound_index.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/constraints/check_constraint.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression_binder/index_binder.hpp"
#include "duckdb/storage/data_table.hpp"
#include "duckdb/storage/table/data_table_info.hpp"
#include "vtables.hpp"

namespace qod {

namespace {

thread_local bool skips_checks = false;

vector<reference<TableCatalogEntry>> NativeTables(ClientContext &context, Catalog &catalog) {
	vector<reference<TableCatalogEntry>> tables;
	if (!catalog.IsDuckCatalog() || catalog.IsSystemCatalog()) {
		return tables;
	}
	for (SchemaCatalogEntry &schema : catalog.GetSchemas(context)) {
		schema.Scan(context, CatalogType::TABLE_ENTRY, [&](CatalogEntry &entry) {
			if (entry.type == CatalogType::TABLE_ENTRY) {
				tables.push_back(entry.Cast<TableCatalogEntry>());
			}
		});
	}
	return tables;
}

vector<unique_ptr<ParsedExpression>> UnboundKeys(TableCatalogEntry &table) {
	vector<unique_ptr<ParsedExpression>> keys;
	for (auto &index : table.GetStorage().GetDataTableInfo()->GetIndexes().Indexes()) {
		if (!index.IsBound() && index.GetIndexType() == ART::TYPE_NAME) {
			for (auto &key : index.Cast<UnboundIndex>().GetParsedExpressions()) {
				keys.push_back(key->Copy());
			}
		}
	}
	return keys;
}

// Any part of a name may be the column, as in `t.c.field`.
void AddInputs(const ColumnList &columns, const ParsedExpression &expression, case_insensitive_set_t &inputs) {
	ParsedExpressionIterator::VisitExpression<ColumnRefExpression>(expression, [&](const ColumnRefExpression &name) {
		for (auto &part : name.column_names) {
			AddInput(columns, part, inputs);
		}
	});
}

// This is a trial, since an index that has failed to bind makes everyone who needs it wait for ever.
bool BindsWithBuiltIns(ClientContext &context, TableCatalogEntry &table, vector<unique_ptr<ParsedExpression>> keys) {
	auto binder = Binder::CreateBinder(context);
	binder->SetCatalogLookupCallback([](CatalogEntry &entry) {
		if (!entry.internal) {
			throw BinderException("%s is not built in", entry.name);
		}
	});
	vector<ColumnIndex> used;
	binder->bind_context.AddBaseTable(0, "", table.GetColumns().GetColumnNames(), TypesOf(table), used, table);
	try {
		for (auto &key : keys) {
			IndexBinder(*binder, context).Bind(key);
		}
		return true;
	} catch (const std::exception &) {
		return false;
	}
}

// An index is bound once for everyone, so that is done on a connection with nothing on its path.
void BindIndexes(DatabaseInstance &instance, const Words &name) {
	Connection own(instance);
	auto &context = *own.context;
	context.RunFunctionInTransaction([&] {
		ClientData::Get(context).catalog_search_path->Set(CatalogSearchEntry(SYSTEM_CATALOG, DEFAULT_SCHEMA),
		                                                  CatalogSetPathType::SET_DIRECTLY);
		auto table =
		    Catalog::GetEntry<TableCatalogEntry>(context, name[0], name[1], name[2], OnEntryNotFound::RETURN_NULL);
		if (table && BindsWithBuiltIns(context, *table, UnboundKeys(*table))) {
			table->GetStorage().GetDataTableInfo()->BindIndexes(context, ART::TYPE_NAME);
		}
	});
}

bool HasCheck(const TableCatalogEntry &table) {
	auto &all = table.GetConstraints();
	return std::any_of(all.begin(), all.end(), [](auto &each) { return each->type == ConstraintType::CHECK; });
}

} // namespace

// A checkpoint binds them too, whichever table its statement wrote to.
void BindStoredIndexes(Session &session) {
	for (auto &database : DatabaseManager::Get(session.context).GetDatabases(session.context)) {
		if (!session.indexed_catalogs.insert(database->oid).second) {
			continue;
		}
		for (TableCatalogEntry &table : NativeTables(session.context, database->GetCatalog())) {
			if (!UnboundKeys(table).empty()) {
				BindIndexes(*session.context.db, NameOf(table));
			}
		}
	}
}

void AddInput(const ColumnList &columns, const string &name, case_insensitive_set_t &inputs) {
	if (columns.ColumnExists(name) && inputs.insert(name).second && columns.GetColumn(name).Generated()) {
		AddInputs(columns, columns.GetColumn(name).GeneratedExpression(), inputs);
	}
}

vector<case_insensitive_set_t> InputsOfDefinitions(TableCatalogEntry &table) {
	vector<case_insensitive_set_t> all;
	if (!table.IsDuckTable()) {
		return all;
	}
	auto &columns = table.GetColumns();
	for (auto &constraint : table.GetConstraints()) {
		if (constraint->type == ConstraintType::CHECK) {
			AddInputs(columns, *constraint->Cast<CheckConstraint>().expression, all.emplace_back());
		}
	}
	for (auto &column : columns.Logical()) {
		if (column.Generated()) {
			AddInputs(columns, column.GeneratedExpression(), all.emplace_back());
		}
	}
	auto is_column = [](auto &key) { return key->GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF; };
	for (auto &index : table.GetStorage().GetDataTableInfo()->GetIndexes().Indexes()) {
		auto keys = index.IsBound() ? &index.Cast<BoundIndex>().unbound_expressions : nullptr;
		if (!keys || !std::all_of(keys->begin(), keys->end(), is_column)) {
			auto &inputs = all.emplace_back();
			for (auto column : index.GetColumnIds()) {
				inputs.insert(columns.GetColumn(PhysicalIndex(column)).Name());
			}
		}
	}
	return all;
}

void RequireBoundIndexes(Session &session, TableCatalogEntry &table) {
	if (table.IsDuckTable() && !UnboundKeys(table).empty()) {
		session.Ask(QOD_CODE_IN_INDEX, NameOf(table));
	}
}

// The listing makes no use of what it binds, and passes over a table that is not DuckDB's own.
void WithoutBindingChecks(ClientContext &context, const std::function<void()> &start) {
	for (auto &database : DatabaseManager::Get(context).GetDatabases(context)) {
		for (TableCatalogEntry &any : NativeTables(context, database->GetCatalog())) {
			InterceptVirtual(any, &TableCatalogEntry::IsDuckTable, [](auto is_own, const TableCatalogEntry *table) {
				return !(skips_checks && HasCheck(*table)) && is_own(table);
			});
		}
	}
	Scoped<bool> skipping(skips_checks, true);
	start();
}

} // namespace qod
