// Puts filters and masks over a source of a table's rows. The new projection takes over the source's table index,
// so every reference above it stays as it is.
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/operator/logical_delete.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "protect.hpp"

namespace qod {

namespace {

// How the references to one table index fall on its columns.
struct Uses {
	Uses(References &references, idx_t table_index) {
		for (auto &each : references.all) {
			auto &reference = each.get();
			if (reference.binding.table_index != table_index) {
				continue;
			}
			auto is_carried = references.carried.count(&reference);
			(is_carried ? carried_columns : users_columns).insert(reference.binding.column_index);
			if (is_carried) {
				carried.push_back(reference);
			}
		}
	}
	bool OnlyCarried(idx_t column) const {
		return carried_columns.count(column) && !users_columns.count(column);
	}

	unordered_set<idx_t> users_columns, carried_columns;
	vector<reference<BoundColumnRefExpression>> carried;
};

// The projection has each column as the user may see it, NULL if it is not `used`, and then each as it is stored
// if a write carries any.
void Cover(Session &session, Binder &binder, const Protection &protection, Plan &source, idx_t table_index,
           const vector<Column> &columns, const vector<bool> &used, Uses &uses, Filters filters,
           const std::function<void(BindContext &)> &describe) {
	auto is_masked = [&](idx_t i) {
		return used[i] && !columns[i].is_virtual && protection.masks.count(columns[i].name);
	};
	vector<Column> masked;
	for (idx_t i = 0; i < columns.size(); i++) {
		if (is_masked(i)) {
			masked.push_back(columns[i]);
		}
	}
	auto [projection, can_fail, lookups] =
	    BindPolicies(session, binder, protection, std::move(source), describe, masked, filters);
	if (lookups) {
		RequireLookupsInStep(session, binder.context, protection, *lookups);
	}
	auto masks = std::move(projection->expressions);
	auto next_mask = masks.begin();
	auto hides_rows = filters == Filters::DROP_ROWS && !protection.filters.empty();

	vector<unique_ptr<Expression>> output;
	for (idx_t i = 0; i < columns.size(); i++) {
		auto &column = columns[i];
		if (is_masked(i)) {
			output.push_back(Opaque(std::move(*next_mask++)));
		} else if (!used[i] || (!column.is_virtual && protection.withheld.count(column.name))) {
			output.push_back(make_uniq<BoundConstantExpression>(Value(column.type)));
		} else {
			auto stored = Refer(column.type, column.binding);
			// No condition crosses two barriers. One that did could ask which hidden row makes the policy fail.
			for (auto barriers = hides_rows ? 1 + can_fail : 0; barriers > 0; barriers--) {
				stored = Opaque(std::move(stored));
			}
			output.push_back(std::move(stored));
		}
	}
	for (idx_t i = 0; i < columns.size() && !uses.carried.empty(); i++) {
		output.push_back(Refer(columns[i].type, columns[i].binding));
	}
	for (auto &reference : uses.carried) {
		reference.get().binding.column_index += columns.size();
	}
	if (output.empty()) { // count(*) reads no column
		output.push_back(Opaque(make_uniq<BoundConstantExpression>(Value::BOOLEAN(true))));
	}
	projection->expressions = std::move(output);
	projection->table_index = table_index;
	source = hides_rows ? Fenced(std::move(projection)) : std::move(projection);
	session.has_barrier = true;
}

// A generated column is expanded as it is bound, so a rule for it would find nothing to act on.
void RefuseRulesForGeneratedColumns(Session &session, const Protection &protection, TableCatalogEntry &table) {
	for (auto &column : table.GetColumns().Logical()) {
		if (column.Generated() && protection.Covers(column.Name())) {
			auto why = "A generated column cannot be masked or denied; cover the columns that it is made from";
			session.Ask(QOD_BROKEN_POLICY, With(protection.table, why));
		}
	}
}

idx_t &OutputIndex(LogicalOperator &write) {
	switch (write.type) {
	case LogicalOperatorType::LOGICAL_INSERT:
		return write.Cast<LogicalInsert>().table_index;
	case LogicalOperatorType::LOGICAL_UPDATE:
		return write.Cast<LogicalUpdate>().table_index;
	case LogicalOperatorType::LOGICAL_DELETE:
		return write.Cast<LogicalDelete>().table_index;
	default:
		return write.Cast<LogicalMergeInto>().table_index;
	}
}

} // namespace

void ProtectScan(Session &session, Binder &binder, const Protection &protection, Plan &scan, References &references) {
	auto &get = scan->Cast<LogicalGet>();
	auto table = get.GetTable();
	if (table) {
		RefuseRulesForGeneratedColumns(session, protection, *table);
	}
	HideScanErrors(get);
	Uses uses(references, get.table_index);
	auto outer_index = std::exchange(get.table_index, binder.GenerateTableIndex());

	vector<Column> columns;
	vector<bool> used;
	for (auto &id : get.GetColumnIds()) {
		auto &name = get.GetColumnName(id);
		used.push_back(!uses.OnlyCarried(columns.size()));
		// DuckLake adds a second copy of each column that it carries, which nothing refers to.
		if (uses.carried.empty() || uses.users_columns.count(columns.size())) {
			auto kind = id.IsVirtualColumn() ? QOD_VIRTUAL_COLUMN : QOD_STORED_COLUMN;
			session.Ask(QOD_COLUMN, kind, QOD_READ, {protection.handle, name});
		}
		columns.push_back({name, get.GetColumnType(id), {get.table_index, columns.size()}, id.IsVirtualColumn()});
	}
	if (!protection.filters.empty()) {
		// From these the optimizer would prove a condition false, or not, by the values in hidden rows.
		get.function.statistics = nullptr;
		get.function.statistics_extended = nullptr;
		get.function.get_partition_stats = nullptr;
	}
	Cover(session, binder, protection, scan, outer_index, columns, used, uses, Filters::DROP_ROWS,
	      [&](BindContext &scope) {
		      auto &ids = get.GetMutableColumnIds();
		      auto names = protection.ColumnAliases(get.names);
		      if (table) {
			      // A virtual column would stand in for a missing one of its name.
			      scope.AddBaseTable(get.table_index, TABLE_ALIAS, names, get.returned_types, ids, *table,
				                     virtual_column_map_t());
		      } else {
			      scope.AddBaseTable(get.table_index, TABLE_ALIAS, names, get.returned_types, ids, protection.table[2]);
		      }
	      });
}

void ProtectReturning(Session &session, Binder &binder, const Protection &protection, TableCatalogEntry &table,
                      Plan &write, References &references) {
	RefuseRulesForGeneratedColumns(session, protection, table);
	auto &index = OutputIndex(*write);
	Uses uses(references, index);
	auto outer_index = std::exchange(index, binder.GenerateTableIndex());

	// The table's columns come first. After them is MERGE's action, or DELETE's row id.
	write->ResolveOperatorTypes();
	vector<string> names;
	vector<LogicalType> types;
	for (auto &column : table.GetColumns().Physical()) {
		names.push_back(column.Name());
		types.push_back(column.Type());
	}
	vector<Column> columns;
	vector<bool> used;
	for (idx_t i = 0; i < write->types.size(); i++) {
		auto is_virtual = i >= names.size();
		used.push_back(uses.users_columns.count(i));
		if (used.back() && !is_virtual) {
			session.Ask(QOD_COLUMN, QOD_STORED_COLUMN, QOD_READ, {protection.handle, names[i]});
		}
		columns.push_back({is_virtual ? "" : names[i], write->types[i], {index, i}, is_virtual});
	}
	Cover(session, binder, protection, write, outer_index, columns, used, uses, Filters::IGNORE,
	      [&](BindContext &scope) {
		      scope.AddGenericBinding(index, TABLE_ALIAS, protection.ColumnAliases(names), types);
	      });
}

} // namespace qod
