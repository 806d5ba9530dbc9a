// Resolves a policy's `table.column` in its parse tree, before a macro can carry it among tables of its own.
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "protect.hpp"

namespace qod {

namespace {

// The ways to write a table before a column, in the order in which DuckDB tries them.
vector<Words> Spellings(const Words &table) {
	return {table, {table[0], table[2]}, {table[1], table[2]}, {table[2]}};
}

bool StartsWith(const Words &name, const Words &start) {
	return name.size() >= start.size() && std::equal(start.begin(), start.end(), name.begin(),
	                                                 [](auto &a, auto &b) { return StringUtil::CIEquals(a, b); });
}

struct QualifierRewriter {
	void Rewrite(ParsedExpression &expression) const {
		auto inner = *this;
		if (expression.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
			Rewrite(expression.Cast<ColumnRefExpression>().column_names);
		} else if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) { // as in `table.column.lower()`
			auto &call = expression.Cast<FunctionExpression>();
			Words receiver {call.catalog, call.schema};
			if (!call.catalog.empty() && columns.count(call.schema)) {
				Rewrite(receiver);
				call.catalog = receiver[0];
			}
		} else if (expression.GetExpressionClass() == ExpressionClass::LAMBDA) {
			for (auto &parameter : WeakParameters(expression)) {
				inner.Hide({"", "", parameter});
			}
		} else if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
			Rewrite(*expression.Cast<SubqueryExpression>().subquery->node);
		}
		ParsedExpressionIterator::EnumerateChildren(expression, [&](ParsedExpression &child) { inner.Rewrite(child); });
	}

	void Rewrite(QueryNode &subquery) const {
		auto inner = *this;
		inner.is_in_subquery = true;
		ParsedExpressionIterator::EnumerateQueryNodeChildren(
		    subquery, [](auto &) {}, [&](TableRef &from) { inner.Hide(NameOf(from)); });
		ParsedExpressionIterator::EnumerateQueryNodeChildren(subquery, [&](auto &child) { inner.Rewrite(*child); });
	}

	void Rewrite(Words &name) const {
		for (auto &spelling : spellings) {
			if (!StartsWith(name, spelling)) {
				continue;
			}
			if (name.size() > spelling.size() && columns.count(name[spelling.size()])) {
				name.erase(name.begin() + 1, name.begin() + NumericCast<int64_t>(spelling.size()));
				name[0] = TABLE_ALIAS;
				return;
			}
			if (name.size() == spelling.size() && !columns.count(name[0]) && !is_in_subquery) {
				throw BinderException("A policy names each column that it reads, so it cannot use the whole row");
			}
		}
	}

	// The parts that a table leaves out are taken to be the protected table's, which hides more rather than less.
	Words NameOf(TableRef &from) const {
		if (from.alias.empty() && from.type == TableReferenceType::TABLE_FUNCTION) {
			return {"", "", from.Cast<TableFunctionRef>().function->Cast<FunctionExpression>().function_name};
		}
		if (!from.alias.empty() || from.type != TableReferenceType::BASE_TABLE) {
			return {"", "", from.alias};
		}
		auto &base = from.Cast<BaseTableRef>();
		if (base.schema_name.empty()) {
			return {table[0], table[1], base.table_name};
		}
		if (base.catalog_name.empty() && Catalog::GetCatalogEntry(context, base.schema_name)) {
			return {base.schema_name, table[1], base.table_name};
		}
		return {base.catalog_name.empty() ? table[0] : base.catalog_name, base.schema_name, base.table_name};
	}

	void Hide(const Words &nearer) {
		for (auto &taken : Spellings(nearer)) {
			auto is_taken = [&](const Words &each) { return each.size() == taken.size() && StartsWith(each, taken); };
			spellings.erase(std::remove_if(spellings.begin(), spellings.end(), is_taken), spellings.end());
		}
	}

	ClientContext &context;
	const Words &table;
	const case_insensitive_set_t &columns;
	// Those of the protected table that no nearer table or parameter has.
	vector<Words> spellings;
	bool is_in_subquery;
};

} // namespace

void ReplaceQualifiers(ClientContext &context, ParsedExpression &policy, const Words &table,
                       const case_insensitive_set_t &columns) {
	QualifierRewriter {context, table, columns, Spellings(table), false}.Rewrite(policy);
}

} // namespace qod
