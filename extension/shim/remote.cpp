// Postgres runs the SQL in a source's definitions itself, with the source's login and no policy.
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "ducklake/ducklake.hpp"

namespace qod {

bool IsRemote(Catalog &catalog) {
	return !catalog.IsDuckCatalog() && !IsDuckLake(catalog) && catalog.GetCatalogType() != "sqlite";
}

bool CallsNothingRemote(ClientContext &context, const ParsedExpression &expression) {
	switch (expression.GetExpressionClass()) {
	case ExpressionClass::BETWEEN:
	case ExpressionClass::CASE:
	case ExpressionClass::CAST:
	case ExpressionClass::COMPARISON:
	case ExpressionClass::CONJUNCTION:
	case ExpressionClass::CONSTANT:
		return true;
	// Postgres reads `x.f` as `f(x)`.
	case ExpressionClass::COLUMN_REF:
		return !expression.Cast<ColumnRefExpression>().IsQualified();
	case ExpressionClass::OPERATOR:
		return std::set {ExpressionType::OPERATOR_NOT,         ExpressionType::OPERATOR_IS_NULL,
		                 ExpressionType::OPERATOR_IS_NOT_NULL, ExpressionType::OPERATOR_COALESCE,
		                 ExpressionType::COMPARE_IN,           ExpressionType::COMPARE_NOT_IN}
		    .count(expression.GetExpressionType());
	case ExpressionClass::FUNCTION: { // an operator, or a call such as now()
		auto &call = expression.Cast<FunctionExpression>();
		return call.schema.empty() && (call.is_operator || call.children.empty()) &&
		       FindBuiltIn(context, CatalogType::SCALAR_FUNCTION_ENTRY, call.function_name);
	}
	default:
		return false;
	}
}

} // namespace qod
