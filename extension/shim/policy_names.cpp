// Refuses a policy in which someone's DDL has given, or could give, a name another meaning.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "protect.hpp"

namespace qod {

namespace {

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

void EachSubquery(ParsedExpression &expression, const std::function<void(SubqueryExpression &)> &visit) {
	if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
		visit(expression.Cast<SubqueryExpression>());
	}
	ParsedExpressionIterator::EnumerateChildren(expression,
	                                            [&](ParsedExpression &child) { EachSubquery(child, visit); });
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

// A policy finds a name with no schema beside its table or else in `main`, and `x.f()` in a schema `x` before it takes
// `x` for a column. Whoever may create objects in only one of those places must not decide what it reads.
void RefuseAmbiguity(Session &session, SchemaCatalogEntry &searched, optional_ptr<CatalogEntry> found,
                     const EntryLookupInfo &lookup) {
	auto &scope = *session.policy;
	auto &path = scope.path;
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	auto is_in = [&](const Words &name) {
		auto schema = Catalog::GetSchema(session.context, name[0], name[1], OnEntryNotFound::RETURN_NULL);
		auto entry = schema ? schema->GetEntry(schema->catalog.GetCatalogTransaction(session.context),
		                                       lookup.GetCatalogType(), lookup.GetEntryName())
		                    : nullptr;
		return entry && !entry->internal && entry != found;
	};
	if (searched.catalog.IsTemporaryCatalog() && !found) {
		scope.searched_name = lookup.GetEntryName();
	}
	if (!found) {
		return;
	}
	auto follows_catalog = std::exchange(scope.follows_catalog, false);
	auto lacks_schema = std::exchange(scope.searched_name, "") == lookup.GetEntryName() || follows_catalog;
	auto is_macro = !found->internal && found->type == CatalogType::MACRO_ENTRY;
	auto is_beside = Words {searched.catalog.GetName(), searched.name} == path[0];
	if ((lacks_schema && is_beside && is_in(path[1])) || (is_macro && std::any_of(path.begin(), path.end(), is_in))) {
		throw BinderException("Two schemas have a %s: %s", lookup.GetEntryName(),
		                      is_macro ? "rename one of them" : "write the one that is meant, or rename the other");
	}
	if (is_macro) {
		RefuseCapturedParameters(scope, WeakParameters(*found));
	} else if (found->type == CatalogType::VIEW_ENTRY) {
		path.push_back({searched.catalog.GetName(), searched.name});
		path.push_back({searched.catalog.GetName(), DEFAULT_SCHEMA});
	}
}

void RefuseCapturedParameters(const PolicyScope &scope, const Words &parameters) {
	for (auto &name : parameters) {
		if (scope.columns.count(name)) {
			throw BinderException("A lambda's parameter %s has the name of a column: rename it", name);
		}
	}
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

// A table that a policy queries cannot gain a column that the policy names. A view can, with no DDL of its own.
void RefuseBareOuterColumns(Session &session, const Protection &protection, LogicalOperator &plan, idx_t table_index) {
	std::set<Mention> outer;
	EachColumnOf(plan, table_index, [&](auto &column) {
		if (column.depth > 0) {
			outer.insert(MentionOf(column.GetName(), column.query_location));
		}
	});
	if (outer.empty()) {
		return;
	}
	auto check = [&](SubqueryExpression &expression) {
		for (auto &column : BareColumnsOverView(session, protection.table, *expression.subquery->node)) {
			if (outer.count(column)) {
				throw BinderException("A subquery reads a view, which could gain a column %s: put its table's name "
				                      "before it",
				                      column.first);
			}
		}
	};
	for (auto &group : protection.filters) {
		for (auto &filter : group.second) {
			EachSubquery(*ParsePolicy(filter.sql), check);
		}
	}
	for (auto &mask : protection.masks) {
		EachSubquery(*ParsePolicy(mask.second.sql), check);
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
