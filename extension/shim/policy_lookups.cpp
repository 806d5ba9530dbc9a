// Tells a policy's allow lists from its other lookups. An allow list shows a row only if it has that row's key, so an
// entry that goes along with a row can show nothing in an earlier version.
#include "duckdb/planner/expression/bound_comparison_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "duckdb/planner/operator/logical_distinct.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"

namespace qod {

namespace {

class AllowLists {
public:
	explicit AllowLists(idx_t source) : source(source) {
	}

	// Visits the conditions that have only AND and OR above them.
	static void EachCondition(const Expression &filter, const std::function<void(const Expression &)> &visit) {
		if (filter.GetExpressionClass() == ExpressionClass::BOUND_CONJUNCTION) {
			ExpressionIterator::EnumerateChildren(filter,
			                                      [&](const Expression &child) { EachCondition(child, visit); });
		} else {
			visit(filter);
		}
	}

	void NoteFilter(const LogicalOperator &op) {
		for (idx_t i = 0; i < op.expressions.size() && op.type == LogicalOperatorType::LOGICAL_FILTER; i++) {
			EachCondition(*op.expressions[i], [&](const Expression &condition) {
				if (condition.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
					required.insert(condition.Cast<BoundColumnRefExpression>().binding.table_index);
				}
			});
		}
	}

	// Whether a join is an IN or an EXISTS that a filter above it asks for.
	bool IsRequired(LogicalOperator &op) const {
		auto join = dynamic_cast<LogicalJoin *>(&op);
		if (!join || join->join_type != JoinType::MARK || !required.count(join->mark_index)) {
			return false;
		}
		if (op.type == LogicalOperatorType::LOGICAL_DEPENDENT_JOIN) {
			auto &correlated = op.Cast<LogicalDependentJoin>();
			return correlated.subquery_type == SubqueryType::EXISTS ||
			       correlated.comparison_type == ExpressionType::COMPARE_EQUAL;
		}
		auto &conditions = op.Cast<LogicalComparisonJoin>().conditions;
		return std::all_of(conditions.begin(), conditions.end(),
		                   [](auto &each) { return each.comparison == ExpressionType::COMPARE_EQUAL; });
	}

	// Such a subquery is true or false for all rows alike.
	bool IsUncorrelatedCondition(LogicalOperator &op) const {
		return op.type == LogicalOperatorType::LOGICAL_CROSS_PRODUCT && required.count(op.children[1]->GetRootIndex());
	}

	// Whether fewer rows in a subquery's tables can only give it fewer, and it meets the row only through `=`.
	bool IsAllowList(LogicalOperator &op) {
		NoteFilter(op);
		auto is_plain = op.children.empty() || IsMonotonic(op);
		EachExpression(op, [&](unique_ptr<Expression> &expression) {
			if (op.type != LogicalOperatorType::LOGICAL_FILTER) {
				is_plain &= !Reads(*expression, Side::ROW);
				return;
			}
			EachCondition(*expression, [&](const Expression &condition) {
				auto equality = condition.GetExpressionType() == ExpressionType::COMPARE_EQUAL
				                    ? &condition.Cast<BoundComparisonExpression>()
				                    : nullptr;
				is_plain &=
				    equality ? !ReadsBoth(*equality->left) && !ReadsBoth(*equality->right) : !ReadsBoth(condition);
			});
		});
		return is_plain &&
		       std::all_of(op.children.begin(), op.children.end(), [&](auto &child) { return IsAllowList(*child); });
	}

private:
	enum class Side { LIST, ROW };

	bool Reads(const Expression &expression, Side side) const {
		auto found = false;
		ExpressionIterator::VisitExpression<BoundColumnRefExpression>(
		    expression, [&](auto &column) { found |= (column.binding.table_index == source) == (side == Side::ROW); });
		return found;
	}

	bool ReadsBoth(const Expression &expression) const {
		return Reads(expression, Side::LIST) && Reads(expression, Side::ROW);
	}

	bool IsMonotonic(LogicalOperator &op) const {
		switch (op.type) {
		case LogicalOperatorType::LOGICAL_PROJECTION:
		case LogicalOperatorType::LOGICAL_FILTER:
		case LogicalOperatorType::LOGICAL_CROSS_PRODUCT:
		case LogicalOperatorType::LOGICAL_UNION:
		case LogicalOperatorType::LOGICAL_UNNEST:
		case LogicalOperatorType::LOGICAL_EXPRESSION_GET:
			return true;
		case LogicalOperatorType::LOGICAL_DISTINCT:
			return op.Cast<LogicalDistinct>().distinct_type == DistinctType::DISTINCT;
		case LogicalOperatorType::LOGICAL_COMPARISON_JOIN:
			return op.Cast<LogicalJoin>().join_type == JoinType::INNER || IsRequired(op);
		default:
			return IsRequired(op);
		}
	}

	// The table index of the protected table.
	idx_t source;
	// The table indexes of the columns that a filter has as conditions.
	unordered_set<idx_t> required;
};

void AddTableIds(LogicalOperator &op, string &ids) {
	auto table = op.type == LogicalOperatorType::LOGICAL_GET ? op.Cast<LogicalGet>().GetTable() : nullptr;
	if (table && IsDuckLake(table->catalog)) {
		ids += " " + to_string(static_cast<DuckLakeTable &>(*table).table_id);
	}
	for (auto &child : op.children) {
		AddTableIds(*child, ids);
	}
}

} // namespace

Words DescribeLookups(const PolicyScope &scope, LogicalOperator &top, const LogicalOperator &source) {
	AllowLists lists(source.GetTableIndex()[0]);
	Words words {""};
	// A macro may hold a list itself.
	auto has_others = std::any_of(scope.found.begin(), scope.found.end(), [](CatalogEntry &entry) {
		return entry.type == CatalogType::MACRO_ENTRY || entry.type == CatalogType::TABLE_MACRO_ENTRY;
	});
	for (auto op = &top; op != &source && !op->children.empty(); op = op->children[0].get()) {
		lists.NoteFilter(*op);
		if (op->children.size() == 2 && !lists.IsUncorrelatedCondition(*op) &&
		    !(lists.IsRequired(*op) && lists.IsAllowList(*op->children[1]))) {
			has_others = true;
			AddTableIds(*op->children[1], words[0]);
		}
	}
	for (auto &entry : scope.found) {
		auto name = NameOf(entry);
		words.insert(words.end(), name.begin(), name.end());
	}
	return has_others ? words : Words();
}

} // namespace qod
