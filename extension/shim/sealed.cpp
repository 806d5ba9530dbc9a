// A policy's expressions, sealed inside a function that the optimizer cannot look into. Left in the open, they would be
// rewritten and bound again under the user's settings, and parts of them hoisted out of the TRY that hushes their
// errors.
#include "duckdb/common/serializer/serializer.hpp"
#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/planner/expression/bound_function_expression.hpp"
#include "duckdb/planner/expression/bound_operator_expression.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "protect.hpp"

namespace qod {

namespace {

struct Contents : FunctionData {
	Contents(shared_ptr<Expression> expression, Words table)
	    : expression(std::move(expression)), table(std::move(table)) {
	}
	unique_ptr<FunctionData> Copy() const override {
		return make_uniq<Contents>(expression, table);
	}
	bool Equals(const FunctionData &other) const override {
		return expression == other.Cast<Contents>().expression;
	}

	// Its references are to the function's arguments.
	shared_ptr<Expression> expression;
	Words table;
};

struct Evaluator : FunctionLocalState {
	Evaluator(ClientContext &context, Contents &contents)
	    : executor(context, *contents.expression), contents(contents) {
	}
	ExpressionExecutor executor;
	Contents &contents;
};

unique_ptr<FunctionLocalState> Start(ExpressionState &state, const BoundFunctionExpression &, FunctionData *contents) {
	return make_uniq<Evaluator>(state.GetContext(), contents->Cast<Contents>());
}

void Evaluate(DataChunk &arguments, ExpressionState &state, Vector &result) {
	auto &evaluator = ExecuteFunctionState::GetFunctionState(state)->Cast<Evaluator>();
	try {
		evaluator.executor.ExecuteExpression(arguments, result);
	} catch (const std::exception &thrown) {
		ErrorData error(thrown);
		if (Exception::IsExecutionError(error.Type())) { // it would quote a stored value
			Session::Of(state.GetContext())->Ask(QOD_BROKEN_POLICY, With(evaluator.contents.table, error.Message()));
		}
		throw;
	}
}

// DuckDB finds equal subplans by their serialized form. Nothing can read this back, so none is ever copied.
void Serialize(Serializer &serializer, const optional_ptr<FunctionData> contents, const ScalarFunction &) {
	serializer.WriteProperty<idx_t>(100, "identity", CastPointerToValue(contents->Cast<Contents>().expression.get()));
}

unique_ptr<FunctionData> Deserialize(Deserializer &, ScalarFunction &) {
	throw NotImplementedException("qod: a policy cannot be copied");
}

} // namespace

unique_ptr<Expression> Sealed(unique_ptr<Expression> expression, OnError on_error, const Words &table) {
	auto type = expression->return_type;
	vector<unique_ptr<Expression>> columns;
	vector<LogicalType> types;
	ExpressionIterator::VisitExpressionMutable<BoundColumnRefExpression>(
	    expression, [&](BoundColumnRefExpression &column, unique_ptr<Expression> &place) {
		    auto seen =
		        std::find_if(columns.begin(), columns.end(), [&](auto &other) { return other->Equals(column); });
		    auto index = NumericCast<idx_t>(seen - columns.begin());
		    if (index == columns.size()) {
			    columns.push_back(column.Copy());
			    types.push_back(column.return_type);
		    }
		    place = make_uniq<BoundReferenceExpression>(column.GetAlias(), types[index], index);
	    });

	ScalarFunction function("qod_policy", types, type, Evaluate);
	function.SetStability(expression->IsVolatile() ? FunctionStability::VOLATILE : FunctionStability::CONSISTENT);
	function.SetNullHandling(FunctionNullHandling::SPECIAL_HANDLING);
	function.SetInitStateCallback(Start);
	function.SetSerializeCallback(Serialize);
	function.SetDeserializeCallback(Deserialize);
	if (on_error == OnError::GIVE_NULL) {
		auto attempt = make_uniq<BoundOperatorExpression>(ExpressionType::OPERATOR_TRY, type);
		attempt->children.push_back(std::move(expression));
		expression = std::move(attempt);
	} else {
		function.SetFallible();
	}
	auto contents = make_uniq<Contents>(shared_ptr<Expression>(std::move(expression)), table);
	return make_uniq<BoundFunctionExpression>(type, function, std::move(columns), std::move(contents));
}

} // namespace qod
