// Ties a policy's columns to their tables in its parse tree. DuckDB pastes a macro's arguments into its body, where a
// table of the macro's own would capture them.
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/expression/lambda_expression.hpp"
#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "duckdb/planner/expression_binder.hpp"
#include "protect.hpp"

namespace qod {

namespace {

// The ways to write a table before a column, in the order in which DuckDB tries them.
vector<Words> Spellings(const Words &table) {
	return {table, {table[0], table[2]}, {table[1], table[2]}, {table[2]}};
}

bool StartsWith(const Words &name, const Words &start) {
	auto same = [](auto &a, auto &b) { return StringUtil::CIEquals(a, b); };
	return name.size() >= start.size() && std::equal(start.begin(), start.end(), name.begin(), same);
}

// None if the body uses none, since JSON's `->` is parsed as a lambda too.
case_insensitive_set_t ParametersOf(const LambdaExpression &lambda) {
	case_insensitive_set_t names;
	string is_no_lambda;
	for (auto &parameter : lambda.ExtractColumnRefExpressions(is_no_lambda)) {
		names.insert(parameter.get().Cast<ColumnRefExpression>().GetColumnName());
	}
	auto is_used = false;
	ParsedExpressionIterator::VisitExpression<ColumnRefExpression>(
	    *lambda.expr, [&](auto &use) { is_used |= names.count(use.column_names[0]); });
	ParsedExpressionIterator::VisitExpression<FunctionExpression>(
	    *lambda.expr, [&](auto &call) { is_used |= names.count(call.catalog) || names.count(call.schema); });
	return is_used ? names : case_insensitive_set_t();
}

// Such as `current_user`, which is parsed as a column.
struct ValueFunctions : ExpressionBinder {
	using ExpressionBinder::ExpressionBinder;
	using ExpressionBinder::GetSQLValueFunction;
};

// What names mean at one place in a policy. A nested place gets a copy.
struct NameScope {
	void Visit(ParsedExpression &expression) const {
		if (!visited.insert(expression).second) {
			return;
		}
		auto inner = *this;
		if (expression.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
			Resolve(expression.Cast<ColumnRefExpression>().column_names);
		} else if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
			inner.Enter(expression.Cast<FunctionExpression>());
		} else if (expression.GetExpressionClass() == ExpressionClass::LAMBDA) {
			inner.Enter(expression.Cast<LambdaExpression>());
		} else if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
			Visit(*expression.Cast<SubqueryExpression>().subquery->node);
		}
		ParsedExpressionIterator::EnumerateChildren(expression, [&](ParsedExpression &child) { inner.Visit(child); });
	}

	// DuckDB's enumeration takes in the nested queries, so those are visited first, each in its own scope.
	void Visit(QueryNode &query) const {
		auto inner = *this;
		inner.is_in_subquery = true;
		for (auto &cte : query.cte_map.map) {
			inner.nearer_names.insert(cte.first);
			inner.Visit(*cte.second->query->node);
		}
		if (query.type == QueryNodeType::SELECT_NODE) {
			inner.Enter(*query.Cast<SelectNode>().from_table);
			for (auto &column : query.Cast<SelectNode>().select_list) {
				inner.nearer_names.insert(column->GetAlias());
			}
		} else if (query.type == QueryNodeType::SET_OPERATION_NODE) {
			for (auto &branch : query.Cast<SetOperationNode>().children) {
				inner.Visit(*branch);
			}
		} else if (query.type == QueryNodeType::RECURSIVE_CTE_NODE) {
			inner.Visit(*query.Cast<RecursiveCTENode>().left);
			inner.Visit(*query.Cast<RecursiveCTENode>().right);
		}
		inner.has_other_sources |= query.type != QueryNodeType::SELECT_NODE;
		ParsedExpressionIterator::EnumerateQueryNodeChildren(query, [&](auto &child) { inner.Visit(*child); });
	}

	void Enter(TableRef &from) {
		if (from.type == TableReferenceType::JOIN) {
			Enter(*from.Cast<JoinRef>().left);
			Enter(*from.Cast<JoinRef>().right);
		} else if (from.type == TableReferenceType::PIVOT) {
			Enter(*from.Cast<PivotRef>().source);
		} else if (from.type == TableReferenceType::SUBQUERY) {
			Visit(*from.Cast<SubqueryRef>().subquery->node);
		} else if (from.type == TableReferenceType::TABLE_FUNCTION) {
			Visit(*from.Cast<TableFunctionRef>().function);
		}
		nearer_names.insert(from.column_name_alias.begin(), from.column_name_alias.end());
		if (from.type == TableReferenceType::BASE_TABLE && !nearer_names.count(from.Cast<BaseTableRef>().table_name)) {
			tables.push_back(from.Cast<BaseTableRef>());
		} else if (from.type != TableReferenceType::EMPTY_FROM && from.type != TableReferenceType::JOIN) {
			has_other_sources = true;
		}
		aliases.insert(AliasOf(from));
		auto is_table = from.alias.empty() && from.type == TableReferenceType::BASE_TABLE;
		Shadow(is_table ? FullName(from.Cast<BaseTableRef>()) : Words {"", "", AliasOf(from)});
	}

	void Enter(FunctionExpression &call) {
		auto described = is_in_subquery || call.HasSubquery() ? DescribeCall(session, table, call) : MacroCall {};
		macro_aliases.insert(described.aliases.begin(), described.aliases.end());
		if (!call.catalog.empty() && (described.has_receiver || IsColumn(call.schema))) {
			Words receiver {call.catalog, call.schema};
			Resolve(receiver);
			call.catalog = receiver[0];
		} else if (described.has_receiver) {
			RefuseCapture({call.schema});
		}
	}

	void Enter(LambdaExpression &lambda) {
		auto names = ParametersOf(lambda);
		for (auto &name : names) {
			parameters.insert(name);
			Shadow({"", "", name});
		}
		// DuckDB qualifies the other columns outside subqueries, but takes this one for a parameter.
		if (names.empty() && !is_in_subquery && lambda.lhs->GetExpressionClass() == ExpressionClass::COLUMN_REF) {
			Visit(*lambda.lhs);
			auto &name = lambda.lhs->Cast<ColumnRefExpression>().column_names;
			if (IsColumn(name[0]) && !parameters.count(name[0])) {
				name.insert(name.begin(), TABLE_ALIAS);
			}
		}
	}

	void Resolve(Words &name) const {
		for (auto &spelling : spellings) {
			if (StartsWith(name, spelling) && name.size() > spelling.size() && IsColumn(name[spelling.size()])) {
				name.erase(name.begin() + 1, name.begin() + NumericCast<int64_t>(spelling.size()));
				name[0] = TABLE_ALIAS;
				return;
			}
			if (StartsWith(name, spelling) && name.size() == spelling.size() && !IsColumn(name[0]) && !is_in_subquery) {
				throw BinderException("A policy names each column that it reads, so it cannot use the whole row");
			}
		}
		if (is_in_subquery && IsColumn(name[0]) && !CouldBeNearer(name[0])) {
			name.insert(name.begin(), TABLE_ALIAS);
		} else {
			RefuseCapture(name);
		}
	}

	// Whether the word could mean, or could have meant, something of a subquery's own.
	bool CouldBeNearer(const string &word) const {
		auto could_be = has_other_sources || parameters.count(word) || aliases.count(word) || nearer_names.count(word);
		for (auto &each : tables) {
			could_be |= CouldHaveColumn(session, table, each, word);
		}
		return could_be;
	}

	void RefuseCapture(const Words &name) const {
		auto is_safe = [&](const string &alias) { return aliases.count(alias) && !macro_aliases.count(alias); };
		if (macro_aliases.empty() || !is_in_subquery || parameters.count(name[0]) ||
		    std::any_of(name.begin(), name.end() - 1, is_safe) ||
		    ValueFunctions(binder, binder.context).GetSQLValueFunction(StringUtil::Join(name, "."))) {
			return;
		}
		throw BinderException("A macro could take its argument %s for a column of its own: write it as table.column, "
		                      "with a table's name or an alias that the macro does not use",
		                      StringUtil::Join(name, "."));
	}

	// The parts that it leaves out are taken to be the protected table's, which shadows more rather than less.
	Words FullName(const BaseTableRef &base) const {
		if (base.schema_name.empty()) {
			return {table[0], table[1], base.table_name};
		}
		if (base.catalog_name.empty() && Catalog::GetCatalogEntry(binder.context, base.schema_name)) {
			return {base.schema_name, table[1], base.table_name};
		}
		return {base.catalog_name.empty() ? table[0] : base.catalog_name, base.schema_name, base.table_name};
	}

	void Shadow(const Words &nearer) {
		for (auto &taken : Spellings(nearer)) {
			auto is_taken = [&](const Words &each) { return each.size() == taken.size() && StartsWith(each, taken); };
			spellings.erase(std::remove_if(spellings.begin(), spellings.end(), is_taken), spellings.end());
		}
	}

	bool IsColumn(const string &name) const {
		return session.policy->columns.count(name);
	}

	Session &session;
	Binder &binder;
	const Words &table;
	reference_set_t<ParsedExpression> &visited;
	// Those of the protected table that no nearer table or parameter has.
	vector<Words> spellings = Spellings(table);
	// Of the tables in the policy's subqueries, and in the macros whose argument this is.
	case_insensitive_set_t aliases = {}, macro_aliases = {};
	case_insensitive_set_t parameters = {};
	bool is_in_subquery = false;
	// What those subqueries read: tables and views, and anything else.
	vector<const_reference<BaseTableRef>> tables = {};
	bool has_other_sources = false;
	// What they call their CTEs and columns.
	case_insensitive_set_t nearer_names = {};
};

} // namespace

void ReplaceQualifiers(Session &session, Binder &binder, ParsedExpression &policy, const Words &table) {
	reference_set_t<ParsedExpression> visited;
	NameScope {session, binder, table, visited}.Visit(policy);
}

} // namespace qod
