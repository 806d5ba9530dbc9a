// Reads and writes of Postgres and SQLite sources.
#include "duckdb/parser/constraints/unique_constraint.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"
#include "trampolines.hpp"

#include <mutex>

namespace qod {

bool IsRemote(Catalog &catalog) {
	return !catalog.IsDuckCatalog() && !IsDuckLake(catalog);
}

void RequireRemoteWrite(const Session &session, TableCatalogEntry &table, const string &handle,
                        LogicalOperator &write) {
	if (write.type != LogicalOperatorType::LOGICAL_INSERT) {
		RefuseAfterRemoteRename(session.context, table.catalog);
	}
	Words words {handle};
	auto add = [&](const string &kind, const string &word = "") { words.insert(words.end(), {kind, word}); };
	auto add_updated = [&](const vector<PhysicalIndex> &columns) {
		for (auto column : columns) {
			add("update", table.GetColumns().GetColumn(column).Name());
		}
	};
	switch (write.type) {
	case LogicalOperatorType::LOGICAL_INSERT:
		add("inserts");
		for (auto &column : table.GetColumns().Physical()) {
			auto &places = write.Cast<LogicalInsert>().column_index_map;
			if (places.empty() || places[column.Physical()] != DConstants::INVALID_INDEX) {
				add("insert", column.Name());
			}
		}
		break;
	case LogicalOperatorType::LOGICAL_UPDATE:
		add_updated(write.Cast<LogicalUpdate>().columns);
		break;
	case LogicalOperatorType::LOGICAL_MERGE_INTO: // its inserts send every column
		for (auto &group : write.Cast<LogicalMergeInto>().actions) {
			for (auto &action : group.second) {
				add_updated(action->columns);
				if (action->action_type == MergeActionType::MERGE_DELETE) {
					add("deletes");
				}
			}
		}
		break;
	default:
		add("deletes");
	}
	if (table.ColumnExists("rowid")) {
		add("rowid", table.GetColumn("rowid").Type().ToString());
	}
	if (auto key = table.GetPrimaryKey()) {
		for (auto column : key->Cast<UniqueConstraint>().GetLogicalIndexes(table.GetColumns())) {
			add("key", table.GetColumn(column).Name());
		}
	}
	session.Ask(QOD_SOURCE_WRITE, words);
}

// SQLite keeps values that do not fit their column's type, and a Postgres view can fail on a row. Both quote the value.
void HideScanErrors(LogicalGet &get) {
	auto table = get.GetTable();
	if (!table || !IsRemote(table->catalog)) {
		return;
	}
	static std::mutex intercepting;
	std::lock_guard guard(intercepting);
	auto hide = [](auto scan, auto &&...arguments) {
		try {
			return scan(arguments...);
		} catch (const std::exception &error) {
			auto type = ErrorData(error).Type();
			if (type == ExceptionType::INTERRUPT || type == ExceptionType::OUT_OF_MEMORY) {
				throw;
			}
			throw InvalidInputException("a source could not read a table that is under a policy, or that one reads; "
			                            "the cause could quote a hidden value, so only a read with no policy shows it");
		}
	};
	// A scan that shares its connection reads all its rows as it starts.
	Intercept(get.function.init_global, "protected", hide);
	Intercept(get.function.init_local, "protected", hide);
	Intercept(get.function.function, "protected", hide);
}

} // namespace qod
