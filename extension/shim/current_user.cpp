// Makes `current_user` and its synonyms the principal's name. In DuckDB they are macros for 'duckdb'.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "gates.hpp"

namespace qod {

void InstallCurrentUser(DatabaseInstance &instance) {
	ScalarFunction function("qod_current_user", {}, LogicalType::VARCHAR, nullptr);
	function.SetBindExpressionCallback([](FunctionBindExpressionInput &input) -> unique_ptr<Expression> {
		auto session = Session::Of(input.context);
		return make_uniq<BoundConstantExpression>(Value(session ? session->Ask(QOD_USER).All(QOD_TEXT)[0] : "duckdb"));
	});
	ExtensionLoader(instance, "qod").RegisterFunction(function);

	Connection connection(instance);
	connection.context->RunFunctionInTransaction([&] {
		for (auto name : {"current_user", "current_role", "session_user"}) {
			auto &macro =
			    FindBuiltIn(*connection.context, CatalogType::MACRO_ENTRY, name)->Cast<ScalarMacroCatalogEntry>();
			macro.macros[0]->Cast<ScalarMacroFunction>().expression = make_uniq<FunctionExpression>(
			    SYSTEM_CATALOG, DEFAULT_SCHEMA, function.name, vector<unique_ptr<ParsedExpression>>());
		}
	});
}

} // namespace qod
