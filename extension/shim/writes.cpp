// Writes under a policy: what a statement does not assign keeps its stored value, and each new row is checked.
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/bound_case_expression.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/operator/logical_dummy_scan.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "duckdb/storage/table_storage_info.hpp"
#include "protect.hpp"

namespace qod {

namespace {

using Expressions = vector<unique_ptr<Expression>>;
// For each of the table's physical columns, where its new value lies in the write's input.
using Row = vector<idx_t>;

unique_ptr<Expression> Constant(bool value) {
	return make_uniq<BoundConstantExpression>(Value::BOOLEAN(value));
}

// Puts a projection with the same columns over `rows`, and returns what tells, in that, if a row is visible. `indexes`
// are the table index of `rows`, and the one that the projection is to have.
unique_ptr<Expression> PassesFilters(Session &session, Binder &binder, const Protection &protection, Plan &rows,
                                     pair<idx_t, idx_t> indexes, const vector<string> &names,
                                     const vector<LogicalType> &types) {
	auto describe = [&](BindContext &scope) {
		scope.AddGenericBinding(indexes.first, TABLE_ALIAS, protection.ColumnAliases(names), types);
	};
	auto over = BindPolicies(session, binder, protection, std::move(rows), describe, {}, Filters::AS_COLUMN).projection;
	auto passes = std::move(over->expressions[0]);
	over->expressions.clear();
	for (idx_t i = 0; i < types.size(); i++) {
		over->expressions.push_back(Refer(types[i], {indexes.first, i}));
	}
	over->table_index = indexes.second;
	rows = std::move(over);
	return passes;
}

// A write and its input, which is a projection. For UPDATE and MERGE, that ends in the ids of the rows to change.
class Write {
public:
	Write(Session &session, Binder &binder, const Protection &protection, TableCatalogEntry &table, LogicalOperator &op,
	      References &references)
	    : session(session), binder(binder), protection(protection), table(table), op(op), references(references) {
	}

	void Prepare(const vector<Plan *> &scans) {
		if (op.type != LogicalOperatorType::LOGICAL_INSERT && ErrorsQuoteCoveredColumns()) {
			session.Ask(QOD_QUOTING_WRITE, protection.table);
		}
		switch (op.type) {
		case LogicalOperatorType::LOGICAL_INSERT:
			RequireInserted(op.Cast<LogicalInsert>().column_index_map);
			return;
		case LogicalOperatorType::LOGICAL_DELETE:
			for (auto &row_id : op.expressions) {
				Carry(*row_id);
			}
			return;
		case LogicalOperatorType::LOGICAL_UPDATE: {
			FindTarget(scans);
			auto &update = op.Cast<LogicalUpdate>();
			rows.emplace_back(nullptr, UpdatedRow(update.columns, update.expressions, update.bound_defaults));
			return;
		}
		default:
			FindTarget(scans);
			return PrepareMerge(op.Cast<LogicalMergeInto>());
		}
	}

	void CheckNewRows() {
		if (protection.filters.empty()) {
			return;
		}
		if (op.type == LogicalOperatorType::LOGICAL_INSERT) {
			auto &insert = op.Cast<LogicalInsert>();
			auto leaves_defaults =
			    IsRemote(table.catalog) && !insert.column_index_map.empty() && !insert.expected_types.empty();
			rows.emplace_back(nullptr, leaves_defaults ? GivenColumns(insert) : SpellOut(insert));
		}
		for (auto &[action, row] : rows) {
			auto passes = Passes(row);
			if (!action) {
				auto &first = Input().expressions[0];
				first = Checked(std::move(first), std::move(passes), protection.table);
				continue;
			}
			// The check joins the action's condition, so that it falls only on the rows that take that action.
			auto check =
			    Checked(Constant(true), Refer(LogicalType::BOOLEAN, At(Add(std::move(passes)))), protection.table);
			auto condition = action->condition ? std::move(action->condition) : Constant(true);
			action->condition = make_uniq<BoundCaseExpression>(std::move(condition), std::move(check), Constant(false));
		}
		if (op.type == LogicalOperatorType::LOGICAL_UPDATE && table.catalog.GetCatalogType() == "sqlite") {
			KeepOnlyAssigned(op.Cast<LogicalUpdate>());
		}
	}

private:
	// SQLite's update takes each column of its input, but for the row id, as the next assigned value.
	void KeepOnlyAssigned(LogicalUpdate &update) {
		auto index = binder.GenerateTableIndex();
		Expressions columns;
		for (auto &value : update.expressions) {
			auto moved = Refer(value->return_type, {index, columns.size()});
			columns.push_back(std::exchange(value, std::move(moved)));
		}
		columns.push_back(Refer(Input().expressions.back()->return_type, At(Input().expressions.size() - 1)));
		Project(index, std::move(columns));
	}

	// DuckDB prints the key that a row collides on, Postgres the whole row, and DuckLake has no keys.
	bool ErrorsQuoteCoveredColumns() {
		if (!table.IsDuckTable()) {
			return table.catalog.GetCatalogType() != "ducklake" &&
			       !(protection.masks.empty() && protection.withheld.empty());
		}
		for (auto &index : table.GetStorageInfo(binder.context).index_info) {
			// A key of one column that keeps its value collides with nothing, but another table may refer to it.
			auto quoted = index.is_foreign || (index.is_unique && (index.column_set.size() > 1 || HasForeignKeys()));
			for (auto column : index.column_set) {
				if (quoted && protection.Covers(table.GetColumns().GetColumn(PhysicalIndex(column)).Name())) {
					return true;
				}
			}
		}
		return false;
	}

	bool HasForeignKeys() {
		auto &all = table.GetConstraints();
		return std::any_of(all.begin(), all.end(),
		                   [](auto &each) { return each->type == ConstraintType::FOREIGN_KEY; });
	}

	LogicalProjection &Input() {
		return op.children[0]->Cast<LogicalProjection>();
	}

	ColumnBinding At(idx_t place) {
		return {Input().table_index, place};
	}

	static idx_t PlaceOf(Expression &reference) {
		return reference.Cast<BoundColumnRefExpression>().binding.column_index;
	}

	void Carry(Expression &reference) {
		references.carried.insert(&reference.Cast<BoundColumnRefExpression>());
	}

	// Adds a column to the input, before the row ids, which are found by their place at the end.
	idx_t Add(unique_ptr<Expression> expression) {
		auto &input = Input().expressions;
		auto place = input.size() - table.GetRowIdColumns().size();
		input.insert(input.begin() + NumericCast<int64_t>(place), std::move(expression));
		if (op.type == LogicalOperatorType::LOGICAL_MERGE_INTO) {
			op.Cast<LogicalMergeInto>().row_id_start++;
		}
		return place;
	}

	void FindTarget(const vector<Plan *> &scans) {
		auto &input = Input().expressions;
		for (auto i = input.size() - table.GetRowIdColumns().size(); i < input.size(); i++) {
			Carry(*input[i]);
		}
		auto index = input.back()->Cast<BoundColumnRefExpression>().binding.table_index;
		for (auto scan : scans) {
			if ((*scan)->Cast<LogicalGet>().table_index == index) {
				target = (*scan)->Cast<LogicalGet>();
			}
		}
	}

	void RequireAssigned(const ColumnDefinition &column) {
		session.Ask(QOD_COLUMN, QOD_STORED_COLUMN, QOD_WRITE, {protection.handle, column.Name()});
	}

	void RequireInserted(const physical_index_vector_t<idx_t> &places) {
		for (auto &column : table.GetColumns().Physical()) {
			if (places.empty() || places[column.Physical()] != DConstants::INVALID_INDEX) {
				RequireAssigned(column);
			}
		}
	}

	// DuckDB rewrites a whole row by adding `c = c` for each other column, with a reference that has no name.
	// The user's own `c = c` on a masked column is taken the same way, rather than storing the mask.
	bool KeepsStoredValue(const ColumnDefinition &column, Expression &value) {
		if (value.GetExpressionClass() != ExpressionClass::BOUND_COLUMN_REF) {
			return false;
		}
		auto &binding = value.Cast<BoundColumnRefExpression>().binding;
		return binding.table_index == target->table_index &&
		       target->GetColumnIds()[binding.column_index].GetPrimaryIndex() == column.Logical().index &&
		       (value.GetAlias().empty() || protection.masks.count(column.Name()));
	}

	// The columns that the mask on one reads, or with none the filters, through generated ones too.
	case_insensitive_set_t InputsOf(optional_ptr<const ColumnDefinition> masked) {
		auto names = table.GetColumns().GetColumnNames();
		auto index = binder.GenerateTableIndex();
		auto describe = [&](BindContext &scope) {
			scope.AddGenericBinding(index, TABLE_ALIAS, protection.ColumnAliases(names),
			                        table.GetColumns().GetColumnTypes());
		};
		vector<Column> masks;
		if (masked) {
			masks.push_back({masked->Name(), masked->Type(), {index, masked->Logical().index}, false});
		}
		auto bound = BindPolicies(session, binder, protection, make_uniq<LogicalDummyScan>(index), describe, masks,
		                          masked ? Filters::IGNORE : Filters::AS_COLUMN);
		case_insensitive_set_t inputs;
		EachColumnOf(*bound.projection, index,
		             [&](auto &input) { AddInput(table.GetColumns(), names[input.binding.column_index], inputs); });
		return inputs;
	}

	// Whoever keeps a hidden value, and sets a column that a mask, a filter or a check reads with it, can find it out.
	void RefuseTiedColumns(const case_insensitive_set_t &assigned) {
		for (auto &name : protection.withheld.empty() ? case_insensitive_set_t() : assigned) {
			session.Ask(QOD_ASSIGN, {protection.handle, name});
		}
		auto is_kept = [&](const string &name) { return protection.Covers(name) && !assigned.count(name); };
		auto names = table.GetColumns().GetColumnNames();
		if (std::none_of(names.begin(), names.end(), is_kept)) {
			return;
		}
		auto groups = InputsOfDefinitions(table);
		if (!protection.filters.empty()) {
			groups.push_back(InputsOf(nullptr));
		}
		for (auto &column : table.GetColumns().Physical()) {
			if (protection.masks.count(column.Name())) {
				groups.push_back(InputsOf(&column));
			}
		}
		for (auto &group : groups) {
			auto first = [&](auto &&is_wanted) {
				return std::find_if(names.begin(), names.end(),
				                    [&](auto &name) { return group.count(name) && is_wanted(name); });
			};
			auto kept = first(is_kept), set = first([&](auto &name) { return assigned.count(name); });
			if (kept != names.end() && set != names.end()) {
				session.Ask(QOD_TIED_COLUMN, With(With(protection.table, *set), *kept));
			}
		}
	}

	Row UpdatedRow(const vector<PhysicalIndex> &columns, Expressions &values, const Expressions &defaults) {
		Row row(table.GetColumns().PhysicalColumnCount(), DConstants::INVALID_INDEX);
		case_insensitive_set_t assigned;
		for (idx_t i = 0; i < columns.size(); i++) {
			auto &column = table.GetColumns().GetColumn(columns[i]);
			if (values[i]->GetExpressionClass() == ExpressionClass::BOUND_DEFAULT) {
				values[i] = Refer(column.Type(), At(Add(defaults[columns[i].index]->Copy())));
			}
			auto place = row[columns[i].index] = PlaceOf(*values[i]);
			if (KeepsStoredValue(column, *Input().expressions[place])) {
				Carry(*Input().expressions[place]);
			} else {
				RequireAssigned(column);
				assigned.insert(column.Name());
			}
		}
		RefuseTiedColumns(assigned);
		// An update in place leaves out the other columns, and the check needs them.
		for (auto &column : table.GetColumns().Physical()) {
			if (row[column.Physical().index] == DConstants::INVALID_INDEX && !protection.filters.empty()) {
				auto stored = Refer(column.Type(), {target->table_index, target->GetColumnIds().size()});
				target->AddColumnId(column.Logical().index);
				references.all.push_back(stored->Cast<BoundColumnRefExpression>());
				Carry(*stored);
				row[column.Physical().index] = Add(std::move(stored));
			}
		}
		return row;
	}

	// A default is worked out once, here, so that the value that is checked is the value that is stored.
	Row InsertedRow(BoundMergeIntoAction &action, const Expressions &defaults) {
		RequireInserted(action.column_index_map);
		Row row;
		for (auto &column : table.GetColumns().Physical()) {
			auto given = action.column_index_map.empty() ? row.size() : action.column_index_map[column.Physical()];
			if (given == DConstants::INVALID_INDEX) {
				given = action.column_index_map[column.Physical()] = action.expressions.size();
				action.expressions.push_back(Refer(column.Type(), At(Add(defaults[row.size()]->Copy()))));
			}
			row.push_back(PlaceOf(*action.expressions[given]));
		}
		return row;
	}

	void PrepareMerge(LogicalMergeInto &merge) {
		for (auto &group : merge.actions) {
			for (auto &action : group.second) {
				if (action->action_type == MergeActionType::MERGE_UPDATE) {
					rows.emplace_back(action.get(),
					                  UpdatedRow(action->columns, action->expressions, merge.bound_defaults));
				} else if (action->action_type == MergeActionType::MERGE_INSERT) {
					rows.emplace_back(action.get(), InsertedRow(*action, merge.bound_defaults));
				}
			}
		}
	}

	// A source fills in the other columns with defaults of its own, so a filter that reads one does not bind.
	Row GivenColumns(LogicalInsert &insert) {
		auto given = insert.children[0]->GetColumnBindings();
		Expressions values;
		for (auto &type : insert.expected_types) {
			values.push_back(Refer(type, given[values.size()]));
		}
		Project(binder.GenerateTableIndex(), std::move(values));
		return Row(insert.column_index_map.begin(), insert.column_index_map.end());
	}

	void Project(idx_t index, Expressions columns) {
		auto input = make_uniq<LogicalProjection>(index, std::move(columns));
		input->AddChild(std::move(op.children[0]));
		op.children[0] = std::move(input);
	}

	// Makes an INSERT's input the whole row, defaults included.
	Row SpellOut(LogicalInsert &insert) {
		auto given = insert.children[0]->GetColumnBindings();
		Expressions values;
		Row row;
		insert.expected_types.clear();
		for (auto &column : table.GetColumns().Physical()) {
			auto place = insert.column_index_map.empty() ? row.size() : insert.column_index_map[column.Physical()];
			auto is_given = place != DConstants::INVALID_INDEX;
			values.push_back(is_given ? Refer(column.Type(), given[place]) : insert.bound_defaults[row.size()]->Copy());
			insert.expected_types.push_back(column.Type());
			row.push_back(row.size());
		}
		insert.column_index_map = physical_index_vector_t<idx_t>();
		Project(binder.GenerateTableIndex(), std::move(values));
		return row;
	}

	// Puts a new input with the same columns over the old, and returns what tells, in the new one, if `row` is visible.
	unique_ptr<Expression> Passes(const Row &row) {
		auto inner_index = binder.GenerateTableIndex();
		auto outer_index = std::exchange(Input().table_index, inner_index);
		vector<string> names;
		vector<LogicalType> types;
		for (auto &expression : Input().expressions) {
			names.push_back(" input " + to_string(names.size()));
			types.push_back(expression->return_type);
		}
		for (auto &column : table.GetColumns().Physical()) {
			if (auto place = row[column.Physical().index]; place != DConstants::INVALID_INDEX) {
				names[place] = column.Name();
				types[place] = column.Type(); // a value's collation is not stored
			}
		}
		return PassesFilters(session, binder, protection, op.children[0], {inner_index, outer_index}, names, types);
	}

	Session &session;
	Binder &binder;
	const Protection &protection;
	TableCatalogEntry &table;
	LogicalOperator &op;
	References &references;
	optional_ptr<LogicalGet> target;
	// The new rows, each with the MERGE action that makes it.
	vector<pair<BoundMergeIntoAction *, Row>> rows;
};

} // namespace

std::function<void()> PrepareWrite(Session &session, Binder &binder, const Protection &protection,
                                   TableCatalogEntry &table, LogicalOperator &op, const vector<Plan *> &scans,
                                   References &references) {
	auto write = make_shared_ptr<Write>(session, binder, protection, table, op, references);
	write->Prepare(scans);
	return [write] { write->CheckNewRows(); };
}

void CheckCreatedRows(Session &session, Binder &binder, LogicalCreateTable &create) {
	auto &table = create.info->Base();
	Words name {create.schema.catalog.GetName(), create.schema.name, table.table};
	auto names = table.columns.GetColumnNames();
	auto types = table.columns.GetColumnTypes();
	Protection protection(session, name, Identify(session, name, names));
	for (auto &column : protection.withheld) {
		session.Ask(QOD_COLUMN, QOD_STORED_COLUMN, QOD_WRITE, {protection.handle, column});
	}
	if (protection.filters.empty()) {
		return;
	}
	auto &rows = create.children[0];
	auto given = rows->GetColumnBindings();
	Expressions values;
	for (idx_t i = 0; i < types.size(); i++) {
		values.push_back(Refer(types[i], given[i]));
	}
	auto index = binder.GenerateTableIndex();
	Plan input = make_uniq<LogicalProjection>(index, std::move(values));
	input->AddChild(std::move(rows));
	rows = std::move(input);
	auto passes = PassesFilters(session, binder, protection, rows, {index, binder.GenerateTableIndex()}, names, types);
	rows->expressions[0] = Checked(std::move(rows->expressions[0]), std::move(passes), name);
}

} // namespace qod
