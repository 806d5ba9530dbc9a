// The barrier over a row filter. A fence keeps the user's conditions above it, and a volatile function on each column
// keeps statistics, and what is left of hidden rows in a vector, beneath it. That would also stop all pruning, so the
// conditions that can leak nothing are carried across by hand.
#include "duckdb/common/vector_operations/vector_operations.hpp"
#include "duckdb/optimizer/cte_inlining.hpp"
#include "duckdb/optimizer/filter_pushdown.hpp"
#include "duckdb/optimizer/join_filter_pushdown_optimizer.hpp"
#include "duckdb/optimizer/optimizer.hpp"
#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/expression/bound_cast_expression.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression/bound_function_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/operator/logical_filter.hpp"
#include "duckdb/planner/operator/logical_limit.hpp"
#include "duckdb/planner/operator/logical_materialized_cte.hpp"
#include "protect.hpp"

namespace qod {

namespace {

constexpr auto BARRIER = "qod_barrier";

void CheckRows(DataChunk &arguments, ExpressionState &state, Vector &result) {
	UnifiedVectorFormat allowed;
	arguments.data[1].ToUnifiedFormat(arguments.size(), allowed);
	for (idx_t row = 0; row < arguments.size(); row++) {
		auto at = allowed.sel->get_index(row);
		if (!allowed.validity.RowIsValid(at) || !UnifiedVectorFormat::GetData<bool>(allowed)[at]) {
			auto part = [&](idx_t column) { return arguments.GetValue(column, row).ToString(); };
			Session::Of(state.GetContext())->Ask(QOD_BAD_NEW_ROW, {part(2), part(3), part(4)});
		}
	}
	result.Reference(arguments.data[0]);
}

// A volatile function that returns its first argument.
ScalarFunction Identity(const string &name, vector<LogicalType> arguments, scalar_function_t body) {
	auto type = arguments[0];
	ScalarFunction function(name, std::move(arguments), type, std::move(body));
	function.SetStability(FunctionStability::VOLATILE);
	function.SetNullHandling(FunctionNullHandling::SPECIAL_HANDLING);
	return function;
}

// A filter only selects from a vector. DuckDB would still run a function over the whole of its dictionary, and a
// nested vector keeps the elements of the rows that were dropped.
void KeepOnlyTheseRows(DataChunk &arguments, ExpressionState &, Vector &result) {
	auto &values = arguments.data[0];
	if (values.GetType().IsNested()) {
		VectorOperations::Copy(values, result, arguments.size(), 0, 0);
		return;
	}
	result.Reference(values);
	if (result.GetVectorType() == VectorType::DICTIONARY_VECTOR && DictionaryVector::DictionarySize(result).IsValid()) {
		result.Flatten(arguments.size());
	}
}

// A fence is a LIMIT of nothing: every pass knows that no condition can cross one.
bool IsFence(LogicalOperator &op) {
	return op.type == LogicalOperatorType::LOGICAL_LIMIT &&
	       op.Cast<LogicalLimit>().limit_val.Type() == LimitNodeType::UNSET &&
	       op.Cast<LogicalLimit>().offset_val.Type() == LimitNodeType::UNSET;
}

// What a barrier wraps; NULL for any other expression.
unique_ptr<Expression> *Behind(Expression &expression) {
	if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) {
		return nullptr;
	}
	auto &call = expression.Cast<BoundFunctionExpression>();
	return call.function.name == BARRIER ? &call.children[0] : nullptr;
}

template <class Visitor>
void EachOperator(Plan &plan, const Visitor &visit) {
	for (auto &child : plan->children) {
		EachOperator(child, visit);
	}
	visit(plan);
}

// The same condition on the stored columns; NULL if it is not leakproof, or if it names a masked column.
unique_ptr<Expression> Beneath(LogicalProjection &barrier, const Expression &condition) {
	auto stored = IsLeakproof(condition) ? condition.Copy() : nullptr;
	auto possible = stored != nullptr;
	if (possible) {
		ExpressionIterator::VisitExpressionMutable<BoundColumnRefExpression>(
		    stored, [&](BoundColumnRefExpression &column, unique_ptr<Expression> &) {
			    auto behind = Behind(*barrier.expressions[column.binding.column_index]);
			    if (behind && (*behind)->GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
				    column.binding = (*behind)->Cast<BoundColumnRefExpression>().binding;
			    } else {
				    possible = false;
			    }
		    });
	}
	return possible ? std::move(stored) : nullptr;
}

void SinkLeakproofConditions(Plan &plan) {
	if (plan->type != LogicalOperatorType::LOGICAL_FILTER || !IsFence(*plan->children[0]) ||
	    plan->children[0]->children[0]->type != LogicalOperatorType::LOGICAL_PROJECTION) {
		return;
	}
	auto &barrier = plan->children[0]->children[0]->Cast<LogicalProjection>();
	auto sunk = make_uniq<LogicalFilter>();
	vector<unique_ptr<Expression>> kept;
	for (auto &condition : plan->expressions) {
		if (auto stored = Beneath(barrier, *condition)) {
			sunk->expressions.push_back(std::move(stored));
		} else {
			kept.push_back(std::move(condition));
		}
	}
	plan->expressions = std::move(kept);
	if (!sunk->expressions.empty()) {
		sunk->AddChild(std::move(barrier.children[0]));
		barrier.children[0] = std::move(sunk);
	}
	if (plan->expressions.empty()) {
		plan = std::move(plan->children[0]);
	}
}

// DuckDB would copy a NOT MATERIALIZED CTE for each use by binding its functions again, a policy's too.
void KeepCTEsWhole(Plan &plan) {
	EachOperator(plan, [](Plan &op) {
		auto cte =
		    op->type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE ? &op->Cast<LogicalMaterializedCTE>() : nullptr;
		if (cte && cte->materialize == CTEMaterialize::CTE_MATERIALIZE_NEVER) {
			cte->materialize = CTEMaterialize::CTE_MATERIALIZE_DEFAULT;
		}
	});
}

// Brings the conditions down to the barriers with DuckDB's own first passes. A scan takes conditions only once, so
// none may take any yet.
void PushDownToScans(Optimizer &optimizer, Plan &plan) {
	optimizer.rewriter.VisitOperator(*plan);
	plan = CTEInlining(optimizer).Optimize(std::move(plan));

	std::map<const LogicalOperator *, pair<bool, table_function_pushdown_complex_filter_t>> abilities;
	auto swap_abilities = [&](Plan &op) {
		if (op->type == LogicalOperatorType::LOGICAL_GET) {
			auto &function = op->Cast<LogicalGet>().function;
			std::swap(function.filter_pushdown, abilities[op.get()].first);
			std::swap(function.pushdown_complex_filter, abilities[op.get()].second);
		}
	};
	EachOperator(plan, swap_abilities);
	plan = FilterPushdown(optimizer, false).Rewrite(std::move(plan));
	EachOperator(plan, swap_abilities);
}

bool HasBarrier(ClientContext &context) {
	auto session = Session::Of(context);
	return session && session->has_barrier;
}

// DuckDB pulls conditions up out of an EXCEPT or INTERSECT. In a correlated subquery, it then fails on a plan whose
// conditions had already been pushed down.
bool CanPushDownEarly(Plan &plan) {
	auto correlated = false, subtracts = false;
	EachOperator(plan, [&](Plan &op) {
		correlated |= op->type == LogicalOperatorType::LOGICAL_DELIM_JOIN;
		subtracts |=
		    op->type == LogicalOperatorType::LOGICAL_EXCEPT || op->type == LogicalOperatorType::LOGICAL_INTERSECT;
	});
	return !(correlated && subtracts);
}

void BeforeOptimizer(OptimizerExtensionInput &input, Plan &plan) {
	if (!HasBarrier(input.context)) {
		return;
	}
	KeepCTEsWhole(plan);
	if (CanPushDownEarly(plan)) {
		PushDownToScans(input.optimizer, plan);
		EachOperator(plan, SinkLeakproofConditions);
	}
}

// Takes the fences out, and the barrier off each column that a join's filter may safely reach. DuckDB would also pass
// one beneath a LIMIT, which changes the result.
void Dismantle(Plan &op, bool under_join, bool under_limit, vector<reference<unique_ptr<Expression>>> &bared) {
	while (IsFence(*op)) {
		op = std::move(op->children[0]);
	}
	for (auto &expression : op->expressions) {
		auto behind = Behind(*expression);
		if (behind && !under_limit) {
			expression = std::move(*behind);
			bared.push_back(expression);
		}
	}
	auto limits = op->type == LogicalOperatorType::LOGICAL_LIMIT || op->type == LogicalOperatorType::LOGICAL_TOP_N;
	for (auto &child : op->children) {
		Dismantle(child, under_join || op->children.size() > 1, under_limit || (limits && under_join), bared);
	}
}

// Nothing moves any more. What a join passes to a scan as it runs is comparisons with constants, which leak nothing, so
// the columns are bared while those are planned.
void AfterOptimizer(OptimizerExtensionInput &input, Plan &plan) {
	if (!HasBarrier(input.context)) {
		return;
	}
	vector<reference<unique_ptr<Expression>>> bared;
	Dismantle(plan, false, false, bared);
	JoinFilterPushdownOptimizer(input.optimizer).VisitOperator(*plan);
	for (auto &expression : bared) {
		expression.get() = Opaque(std::move(expression.get()));
	}
}

bool IsWidening(const BoundCastExpression &cast) {
	const LogicalType &from = cast.child->return_type, &to = cast.return_type;
	return from.IsIntegral() && to.IsIntegral() && to.IsSigned() &&
	       GetTypeIdSize(from.InternalType()) < GetTypeIdSize(to.InternalType());
}

bool IsPlainTextFunction(const BoundFunctionExpression &call) {
	static const unordered_set<string> names {"prefix", "suffix", "contains", "~~", "!~~", "lower", "upper"};
	return names.count(call.function.name) && call.children[0]->return_type == LogicalType::VARCHAR;
}

} // namespace

// DuckDB's CanThrow() will not do: functions such as chr() fail without declaring it.
bool IsLeakproof(const Expression &expression) {
	auto leakproof = false;
	switch (expression.GetExpressionClass()) {
	case ExpressionClass::BOUND_COLUMN_REF:
	case ExpressionClass::BOUND_CONSTANT:
	case ExpressionClass::BOUND_COMPARISON:
	case ExpressionClass::BOUND_BETWEEN:
	case ExpressionClass::BOUND_CONJUNCTION:
		leakproof = true;
		break;
	case ExpressionClass::BOUND_OPERATOR:
		for (auto type : {ExpressionType::COMPARE_IN, ExpressionType::COMPARE_NOT_IN, ExpressionType::OPERATOR_NOT,
		                  ExpressionType::OPERATOR_IS_NULL, ExpressionType::OPERATOR_IS_NOT_NULL}) {
			leakproof |= expression.GetExpressionType() == type;
		}
		break;
	case ExpressionClass::BOUND_CAST:
		leakproof = IsWidening(expression.Cast<BoundCastExpression>());
		break;
	case ExpressionClass::BOUND_FUNCTION:
		leakproof = IsPlainTextFunction(expression.Cast<BoundFunctionExpression>());
		break;
	default:
		break;
	}
	ExpressionIterator::EnumerateChildren(expression,
	                                      [&](const Expression &child) { leakproof &= IsLeakproof(child); });
	return leakproof;
}

unique_ptr<Expression> Opaque(unique_ptr<Expression> expression) {
	auto type = expression->return_type;
	vector<unique_ptr<Expression>> arguments;
	arguments.push_back(std::move(expression));
	return make_uniq<BoundFunctionExpression>(type, Identity(BARRIER, {type}, KeepOnlyTheseRows), std::move(arguments),
	                                          nullptr);
}

Plan Fenced(Plan rows) {
	auto fence = make_uniq<LogicalLimit>(BoundLimitNode(), BoundLimitNode());
	fence->AddChild(std::move(rows));
	return std::move(fence);
}

unique_ptr<Expression> Checked(unique_ptr<Expression> value, unique_ptr<Expression> allowed, const Words &table) {
	vector<unique_ptr<Expression>> arguments;
	arguments.push_back(std::move(value));
	arguments.push_back(std::move(allowed));
	for (auto &part : table) {
		arguments.push_back(make_uniq<BoundConstantExpression>(Value(part)));
	}
	vector<LogicalType> types;
	for (auto &argument : arguments) {
		types.push_back(argument->return_type);
	}
	auto check = Identity("qod_check", types, CheckRows);
	check.SetFallible();
	return make_uniq<BoundFunctionExpression>(types[0], check, std::move(arguments), nullptr);
}

void InstallBarrier(DBConfig &config) {
	OptimizerExtension optimizer;
	optimizer.pre_optimize_function = BeforeOptimizer;
	optimizer.optimize_function = AfterOptimizer;
	OptimizerExtension::Register(config, optimizer);
}

} // namespace qod
