// Refuses a policy's lookups where they may be of another time than the table that they judge. Allow lists are exempt:
// one shows a row only if it has that row's key, so an entry that goes along with a row can show nothing in an earlier
// version.
#include "duckdb/planner/expression/bound_comparison_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "duckdb/planner/operator/logical_distinct.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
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

	// The subquery of an uncorrelated EXISTS that a filter asks for. DuckDB plans it as `count(*) = 1` over a LIMIT.
	optional_ptr<LogicalOperator> UncorrelatedExists(LogicalOperator &op) const {
		if (op.type != LogicalOperatorType::LOGICAL_CROSS_PRODUCT) {
			return nullptr;
		}
		auto &result = *op.children[1];
		auto is_exists = result.type == LogicalOperatorType::LOGICAL_PROJECTION &&
		                 required.count(result.GetRootIndex()) &&
		                 result.expressions[0]->GetExpressionType() == ExpressionType::COMPARE_EQUAL;
		return is_exists ? result.children[0]->children[0]->children[0].get() : nullptr;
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

void AddScans(const LogicalOperator &op, vector<Lookups::Scan> &scans) {
	auto table = op.type == LogicalOperatorType::LOGICAL_GET ? op.Cast<LogicalGet>().GetTable() : nullptr;
	if (table && IsDuckLake(table->catalog)) {
		auto &scan = static_cast<DuckLakeScan &>(*op.Cast<LogicalGet>().function.function_info);
		scans.push_back({&table->catalog, static_cast<DuckLakeTable &>(*table).table_id, scan.snapshot_id});
	} else if (table) {
		scans.push_back({&table->catalog, 0, optional_idx()});
	}
	for (auto &child : op.children) {
		AddScans(*child, scans);
	}
}

// The words that ask whether those of `scans` that are in `catalog`, or any of `names`, have changed since `snapshot`.
Words ChangesSince(const Words &table, const string &catalog, idx_t snapshot, const vector<Lookups::Scan> &scans,
                   const vector<Words> &names) {
	string ids;
	for (auto &scan : scans) {
		ids += scan.catalog->GetName() == catalog ? " " + to_string(scan.table_id) : "";
	}
	auto words = table;
	words.insert(words.end(), {catalog, to_string(snapshot), ids});
	for (auto &name : names) {
		words.insert(words.end(), name.begin(), name.end());
	}
	return words;
}

// A transaction takes its snapshot of each catalog when it first uses it. The tables are in step if those in every
// catalog but the last are still as they were, which only a DuckLake can tell.
void RequireOneSnapshot(Session &session, MetaTransaction &transaction, const Words &table, const Lookups &lookups) {
	auto scans = lookups.scans;
	scans.insert(scans.end(), lookups.judged.begin(), lookups.judged.end());
	std::map<Catalog *, optional_idx> snapshots;
	for (auto &scan : scans) {
		snapshots.emplace(scan.catalog, scan.snapshot);
	}
	for (auto database : transaction.OpenedTransactions()) {
		auto opened = snapshots.extract(&database.get().GetCatalog());
		if (opened.empty() || snapshots.empty()) {
			continue;
		}
		auto &catalog = database.get().GetName();
		vector<Words> names;
		std::copy_if(lookups.names.begin(), lookups.names.end(), std::back_inserter(names),
		             [&](auto &name) { return name[0] == catalog; });
		auto snapshot = opened.mapped();
		session.Ask(QOD_LOOKUPS_ELSEWHERE,
		            snapshot.IsValid() ? ChangesSince(table, catalog, snapshot.GetIndex(), scans, names) : table);
	}
}

} // namespace

unique_ptr<Lookups> FindLookups(const PolicyScope &scope, LogicalOperator &top, const LogicalOperator &source,
                                idx_t source_index) {
	AllowLists lists(source_index);
	auto lookups = make_uniq<Lookups>();
	// A macro may hold a list itself.
	auto has_others = std::any_of(scope.found.begin(), scope.found.end(), [](CatalogEntry &entry) {
		return entry.type == CatalogType::MACRO_ENTRY || entry.type == CatalogType::TABLE_MACRO_ENTRY;
	});
	for (auto op = &top; op != &source && !op->children.empty(); op = op->children[0].get()) {
		lists.NoteFilter(*op);
		if (op->children.size() != 2) {
			continue;
		}
		auto list = lists.IsRequired(*op) ? op->children[1].get() : lists.UncorrelatedExists(*op).get();
		if (!list || !lists.IsAllowList(*list)) {
			has_others = true;
			AddScans(*op->children[1], lookups->scans);
		}
	}
	if (!has_others) {
		return nullptr;
	}
	for (auto &entry : scope.found) {
		lookups->names.push_back(NameOf(entry));
	}
	AddScans(source, lookups->judged);
	return lookups;
}

void RequireLookupsInStep(Session &session, ClientContext &context, const Protection &protection,
                          const Lookups &lookups) {
	auto &table = protection.table;
	auto &transaction = MetaTransaction::Get(context);
	if (protection.snapshot.IsValid()) {
		if (session.follows_write) {
			throw InvalidInputException(
			    "Time travel under this policy depends on the write before it: ask about one at a time");
		}
		// What the transaction has changed is in no snapshot yet.
		session.Ask(QOD_FORMER_LOOKUPS,
		            transaction.ModifiedDatabase()
		                ? table
						: ChangesSince(table, table[0], protection.snapshot.GetIndex(), lookups.scans, lookups.names));
	} else if (!context.transaction.IsAutoCommit()) {
		RequireOneSnapshot(session, transaction, table, lookups);
	}
}

} // namespace qod
