// Refuses a policy in which someone's DDL has given, or could give, a name another meaning.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "protect.hpp"

namespace qod {

namespace {

constexpr auto TWIN_ALIAS = " twin";

// Whether a comparison or a call has two arguments that are the same, and no constants.
bool ComparesItself(const Expression &expression) {
	vector<const Expression *> arguments;
	auto found = false;
	ExpressionIterator::EnumerateChildren(expression, [&](const Expression &child) {
		arguments.push_back(&child);
		found |= ComparesItself(child);
	});
	return found || (arguments.size() == 2 && expression.return_type == LogicalType::BOOLEAN &&
	                 !ColumnsOf(expression, 0).empty() && arguments[0]->Equals(*arguments[1]));
}

} // namespace

Bindings ColumnsOf(const Expression &expression, idx_t depth) {
	Bindings columns;
	auto all = true;
	ExpressionIterator::VisitExpression<BoundColumnRefExpression>(expression, [&](auto &column) {
		all &= column.depth >= depth;
		columns.emplace(column.binding.table_index, column.binding.column_index);
	});
	return all ? columns : Bindings();
}

void EachColumnOf(LogicalOperator &plan, idx_t table_index,
                  const std::function<void(const BoundColumnRefExpression &)> &visit) {
	EachExpression(plan, [&](unique_ptr<Expression> &expression) {
		ExpressionIterator::VisitExpression<BoundColumnRefExpression>(*expression, [&](auto &column) {
			if (column.binding.table_index == table_index) {
				visit(column);
			}
		});
	});
	for (auto &child : plan.children) {
		EachColumnOf(*child, table_index, visit);
	}
}

// A policy finds a name with no schema beside the view that has it, beside its table, or else in `main`, and `x.f()` in
// a schema `x` before it takes `x` for a column. Whoever may create objects in only one of those places must not decide
// what it reads, not even while the one that is meant is being rebuilt.
void RefuseAmbiguity(Session &session, const Search &search, const EntryLookupInfo &lookup) {
	auto &scope = *session.policy;
	auto found = search.found;
	if (found->internal) {
		return;
	}
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	Scoped<Search> apart(session.search, {});
	auto name = NameOf(*found);
	auto has = [&](const Words &place) {
		auto schema = Catalog::GetSchema(session.context, place[0], place[1], OnEntryNotFound::RETURN_NULL);
		auto entry = schema ? schema->GetEntry(schema->catalog.GetCatalogTransaction(session.context),
		                                       lookup.GetCatalogType(), name[2])
		                    : nullptr;
		return entry && !entry->internal && entry != found;
	};
	auto had = [&](const Words &place) {
		auto &catalog = Catalog::GetCatalog(session.context, place[0]);
		return !FormerDefinitions(session, catalog, place[1], found->type, name[2]).empty();
	};
	auto is_macro = found->type == CatalogType::MACRO_ENTRY;
	// What is found in `main` may have been written with it.
	if ((is_macro || (search.WasAlongPath() && name[1] != DEFAULT_SCHEMA)) &&
	    std::any_of(scope.path.begin(), scope.path.end(), has)) {
		throw BinderException("Two schemas have a %s: %s", name[2],
		                      is_macro ? "rename one of them" : "write the one that is meant, or rename the other");
	}
	if (std::any_of(search.missed.begin(), search.missed.end(), had)) {
		throw BinderException("Two schemas have had a %s: write the one that is meant", name[2]);
	}
	if (is_macro) {
		RefuseCapturedParameters(scope, WeakParameters(*found));
	} else if (found->type == CatalogType::VIEW_ENTRY) {
		scope.path.push_back({name[0], name[1]});
		scope.path.push_back({name[0], DEFAULT_SCHEMA});
	}
}

void RefuseCapturedParameters(const PolicyScope &scope, const Words &parameters) {
	for (auto &name : parameters) {
		if (scope.columns.count(name)) {
			throw BinderException("A lambda's parameter %s has the name of a column: rename it", name);
		}
	}
}

// A bare word means an outer column only as long as no nearer table has one of that name. With this second table in
// scope, DuckDB takes none for a column of the first, in a macro or anywhere else. ReplaceQualifiers has tied those
// that are safe.
void RequireQualifiedColumns(Binder &binder) {
	auto &table = *binder.bind_context.GetBindingsList()[0];
	binder.bind_context.AddGenericBinding(binder.GenerateTableIndex(), TWIN_ALIAS, table.GetColumnNames(),
	                                      table.GetColumnTypes());
}

string ExplainPolicyError(const string &message) {
	if (!StringUtil::Contains(message, TWIN_ALIAS)) {
		return message;
	}
	return message.substr(0, message.find(" (use: ")) +
	       ". What its own query reads lacks it, but could have had it. If an outer one is meant, write table.column";
}

// When a table in a subquery loses a column, the name goes to the protected table's column of that name, and the policy
// compares that with itself.
void RefuseSelfComparison(LogicalOperator &subquery, const Bindings &tested) {
	EachExpression(subquery, [&](unique_ptr<Expression> &expression) {
		auto outer = ColumnsOf(*expression, 1);
		auto is_tested = subquery.type == LogicalOperatorType::LOGICAL_PROJECTION && !outer.empty() &&
		                 std::includes(tested.begin(), tested.end(), outer.begin(), outer.end());
		if (is_tested || ComparesItself(*expression)) {
			throw BinderException("A subquery compares %s with itself: its own table lacks that column",
			                      expression->GetName());
		}
	});
	for (auto &child : subquery.children) {
		RefuseSelfComparison(*child, tested);
	}
}

// Only a column that a policy names is kept from being renamed or dropped, and then replaced by another.
void RefuseUnnamedColumns(const ParsedExpression &policy) {
	for (auto kind : {ExpressionClass::STAR, ExpressionClass::POSITIONAL_REFERENCE}) {
		ParsedExpressionIterator::VisitExpressionClass(policy, kind, [](auto &columns) {
			throw BinderException("A policy names each column that it reads, so it cannot use %s", columns.ToString());
		});
	}
}

} // namespace qod
