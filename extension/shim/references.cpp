#include "references.hpp"

#include "duckdb/catalog/catalog_entry/macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/function/table_macro_function.hpp"
#include "duckdb/parser/constraints/check_constraint.hpp"
#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression_binder.hpp"

namespace qod {

namespace {

const case_insensitive_set_t NAMING_SEQUENCES {"nextval", "currval"};
// In their last argument.
const case_insensitive_set_t NAMING_TYPES {"from_json", "from_json_strict", "json_transform", "json_transform_strict"};
// In any argument or option.
const case_insensitive_set_t READERS {"read_csv",       "read_csv_auto", "read_json",
                                      "read_json_auto", "read_ndjson",   "read_ndjson_auto",
                                      "read_parquet",   "parquet_scan",  "sniff_csv"};

bool IsLiteral(const unique_ptr<ParsedExpression> &argument) {
	return argument->GetExpressionClass() == ExpressionClass::CONSTANT;
}

// DuckDB fills such a part in from the search path.
bool HasEmptyPart(const ParsedExpression &name) {
	return StringUtil::Contains("." + StringUtil::Replace(name.Cast<ConstantExpression>().value.ToString(), "\"", ""),
	                            "..");
}

// JSON can spell any letter in another way.
bool MayEscapeTypeName(const FunctionExpression &call) {
	return NAMING_TYPES.count(call.function_name) && !call.children.empty() &&
	       StringUtil::Contains(call.children.back()->ToString(), "\\");
}

// DuckDB looks for the types in such a call's literals unwatched, and along the path of whichever session binds it.
void RequireBuiltInTypes(Session &session, const FunctionExpression &call) {
	auto copy = call.Copy();
	auto &alone = copy->Cast<FunctionExpression>();
	if (NAMING_TYPES.count(call.function_name)) {
		alone.catalog = alone.schema = "";
		alone.children.erase(alone.children.begin(), alone.children.end() - 1);
		alone.children.insert(alone.children.begin(), make_uniq<ConstantExpression>(Value("null")));
	}
	Scoped<string> checking(session.takes_built_in_types, call.function_name);
	auto binder = Binder::CreateBinder(session.context);
	ExpressionBinder(*binder, session.context).Bind(copy);
}

} // namespace

bool NamesSequence(const FunctionExpression &call) {
	return NAMING_SEQUENCES.count(call.function_name);
}

bool ComputesName(const FunctionExpression &call, CatalogType of) {
	auto &name = call.function_name;
	auto ends_in_literal = !call.children.empty() && IsLiteral(call.children.back());
	if (of == CatalogType::SEQUENCE_ENTRY) {
		return NamesSequence(call) && (!ends_in_literal || HasEmptyPart(*call.children.back()));
	}
	auto has_only_literals = call.schema.empty() && std::all_of(call.children.begin(), call.children.end(), IsLiteral);
	return NAMING_TYPES.count(name)
	           ? !ends_in_literal
			   : (READERS.count(name) || StringUtil::CIEquals(name, "make_type")) && !has_only_literals;
}

vector<unique_ptr<ParsedExpression>> ExpressionsOf(const TableCatalogEntry &table, const string &except_column) {
	vector<unique_ptr<ParsedExpression>> all;
	for (auto &column : table.GetColumns().Logical()) {
		if ((column.Generated() || HasDefault(column)) && !StringUtil::CIEquals(column.Name(), except_column)) {
			all.push_back((column.Generated() ? column.GeneratedExpression() : column.DefaultValue()).Copy());
		}
	}
	for (auto &constraint : table.GetConstraints()) {
		if (constraint->type == ConstraintType::CHECK) {
			all.push_back(constraint->Cast<CheckConstraint>().expression->Copy());
		}
	}
	return all;
}

void RefuseComputedName(Session &session, const ParsedExpression &expression) {
	if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
		auto &call = expression.Cast<FunctionExpression>();
		if (ComputesName(call, CatalogType::SEQUENCE_ENTRY) || ComputesName(call, CatalogType::TYPE_ENTRY)) {
			session.Ask(QOD_COMPUTED_NAME, {call.function_name});
		} else if (NAMING_TYPES.count(call.function_name) || StringUtil::CIEquals(call.function_name, "make_type")) {
			RequireBuiltInTypes(session, call);
		}
	}
	ParsedExpressionIterator::EnumerateChildren(
	    expression, [&](const ParsedExpression &child) { RefuseComputedName(session, child); });
}

void ReferenceList::Add(ParsedExpression &expression, CatalogType called) {
	if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
		auto &call = expression.Cast<FunctionExpression>();
		all.push_back({{call.catalog, call.schema, call.function_name}, called});
		computes_sequence |= ComputesName(call, CatalogType::SEQUENCE_ENTRY);
		computes_type |= ComputesName(call, CatalogType::TYPE_ENTRY) || MayEscapeTypeName(call);
	} else if (expression.GetExpressionClass() == ExpressionClass::WINDOW) {
		auto &call = expression.Cast<WindowExpression>();
		all.push_back({{call.catalog, call.schema, call.function_name}, called});
		window_calls.push_back(all.back().name);
	} else if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
		Add(*expression.Cast<SubqueryExpression>().subquery->node);
	} else if (expression.GetExpressionClass() == ExpressionClass::LAMBDA) {
		AddParameters(expression.Cast<LambdaExpression>());
	}
	ParsedExpressionIterator::EnumerateChildren(expression, [&](ParsedExpression &child) { Add(child); });
}

void ReferenceList::Add(unique_ptr<ParsedExpression> &expression) {
	if (expression) {
		Add(*expression);
	}
}

void ReferenceList::Add(vector<unique_ptr<ParsedExpression>> &expressions) {
	for (auto &expression : expressions) {
		Add(expression);
	}
}

void ReferenceList::Add(QueryNode &query) {
	Scoped<case_insensitive_set_t> scope(ctes, ctes);
	for (auto &cte : query.cte_map.map) {
		Add(*cte.second->query->node);
		Add(cte.second->key_targets);
		ctes.insert(cte.first);
		all_ctes.insert(cte.first);
	}
	ParsedExpressionIterator::EnumerateQueryNodeModifiers(query, [&](auto &expression) { Add(expression); });
	if (query.type == QueryNodeType::SET_OPERATION_NODE) {
		for (auto &child : query.Cast<SetOperationNode>().children) {
			Add(*child);
		}
	} else if (query.type == QueryNodeType::RECURSIVE_CTE_NODE) {
		auto &recursive = query.Cast<RecursiveCTENode>();
		Add(*recursive.left);
		Add(recursive.key_targets);
		ctes.insert(recursive.ctename);
		Add(*recursive.right);
	} else {
		auto &select = query.Cast<SelectNode>();
		Add(select.select_list);
		Add(select.groups.group_expressions);
		Add(select.where_clause);
		Add(select.having);
		Add(select.qualify);
		Add(*select.from_table);
	}
}

void ReferenceList::Add(TableRef &from) {
	aliases.insert(AliasOf(from));
	if (from.type == TableReferenceType::BASE_TABLE) {
		auto &table = from.Cast<BaseTableRef>();
		if (!table.schema_name.empty() || !ctes.count(table.table_name)) {
			all.push_back({{table.catalog_name, table.schema_name, table.table_name},
			               CatalogType::TABLE_ENTRY,
			               table.query_location});
		}
		if (table.at_clause) {
			Add(table.at_clause->ExpressionMutable());
		}
	} else if (from.type == TableReferenceType::JOIN) {
		auto &join = from.Cast<JoinRef>();
		Add(*join.left);
		Add(*join.right);
		Add(join.condition);
	} else if (from.type == TableReferenceType::SUBQUERY) {
		Add(*from.Cast<SubqueryRef>().subquery->node);
	} else if (from.type == TableReferenceType::TABLE_FUNCTION) {
		Add(*from.Cast<TableFunctionRef>().function, CatalogType::TABLE_FUNCTION_ENTRY);
	} else if (from.type == TableReferenceType::PIVOT) {
		AddPivot(from.Cast<PivotRef>());
	} else if (from.type == TableReferenceType::SHOW_REF && from.Cast<ShowRef>().query) {
		Add(*from.Cast<ShowRef>().query);
	} else if (from.type == TableReferenceType::SHOW_REF) {
		shown.insert(from.Cast<ShowRef>().table_name);
	} else {
		ParsedExpressionIterator::EnumerateTableRefChildren(from, [&](auto &expression) { Add(expression); });
	}
}

void ReferenceList::AddPivot(PivotRef &pivot) {
	Add(*pivot.source);
	Add(pivot.aggregates);
	for (auto &column : pivot.pivots) {
		Add(column.pivot_expressions);
		for (auto &entry : column.entries) {
			Add(entry.expr);
		}
		if (column.subquery) {
			Add(*column.subquery);
		}
	}
}

// DuckDB's iterators take what they may change, so they get copies of what other connections share.
void ReferenceList::Add(CatalogEntry &entry) {
	if (entry.type == CatalogType::VIEW_ENTRY) {
		Add(*entry.Cast<ViewCatalogEntry>().GetQuery().node->Copy());
	} else if (entry.type == CatalogType::TABLE_ENTRY) {
		for (auto &column : entry.Cast<TableCatalogEntry>().GetColumns().Logical()) {
			if (column.Generated()) {
				Add(*column.GeneratedExpression().Copy());
			}
		}
	} else if (entry.type == CatalogType::MACRO_ENTRY || entry.type == CatalogType::TABLE_MACRO_ENTRY) {
		Add(static_cast<MacroCatalogEntry &>(entry).macros);
	}
}

void ReferenceList::Add(const vector<unique_ptr<MacroFunction>> &overloads) {
	for (auto &macro : overloads) {
		for (auto &parameter : macro->default_parameters) {
			Add(*parameter.second->Copy());
		}
		macro->type == MacroType::SCALAR_MACRO ? Add(*macro->Cast<ScalarMacroFunction>().expression->Copy())
		                                       : Add(*macro->Cast<TableMacroFunction>().query_node->Copy());
	}
}

void ReferenceList::AddParameters(const LambdaExpression &lambda) {
	string is_no_lambda;
	for (auto &parameter : lambda.ExtractColumnRefExpressions(is_no_lambda)) {
		auto &name = parameter.get().Cast<ColumnRefExpression>().GetColumnName();
		ParsedExpressionIterator::VisitExpression<ColumnRefExpression>(*lambda.expr, [&](auto &use) {
			if (StringUtil::CIEquals(use.column_names[0], name) && use.column_names != Words {name}) {
				weak_parameters.push_back(name);
			}
		});
	}
}

} // namespace qod
