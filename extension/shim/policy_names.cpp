// Refuses a policy in which someone's DDL has given, or could give, a name another meaning.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "protect.hpp"

namespace qod {

namespace {

constexpr auto TWIN_ALIAS = " twin";
constexpr auto BARE_COLUMN_ADVICE = "No table in its own subquery has it. If an outer one is meant, write table.column";

void EachColumn(LogicalOperator &plan, const std::function<void(const BoundColumnRefExpression &)> &visit) {
	EachExpression(plan, [&](unique_ptr<Expression> &expression) {
		ExpressionIterator::VisitExpression<BoundColumnRefExpression>(*expression, visit);
	});
	for (auto &child : plan.children) {
		EachColumn(*child, visit);
	}
}

} // namespace

void EachColumnOf(LogicalOperator &plan, idx_t table_index,
                  const std::function<void(const BoundColumnRefExpression &)> &visit) {
	EachColumn(plan, [&](auto &column) {
		if (column.binding.table_index == table_index) {
			visit(column);
		}
	});
}

// A policy finds a name with no schema beside the view that has it, beside its table, or else in `main`, and `x.f()` in
// a schema `x` before it takes `x` for a column. Whoever may create objects in only one of those places must not decide
// what it reads, not even while the one that is meant is being rebuilt.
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
	auto had = [&](SchemaCatalogEntry &schema) {
		return !FormerDefinitions(session, schema.catalog, schema.name, found->type, found->name).empty();
	};
	if (searched.catalog.IsTemporaryCatalog() && !found) {
		scope.searched_name = lookup.GetEntryName();
		scope.missed.clear();
	}
	if (!found) {
		scope.missed.push_back(searched);
		return;
	}
	auto missed = std::exchange(scope.missed, {});
	auto follows_catalog = std::exchange(scope.follows_catalog, false);
	auto lacks_schema = std::exchange(scope.searched_name, "") == lookup.GetEntryName() || follows_catalog;
	auto is_macro = !found->internal && found->type == CatalogType::MACRO_ENTRY;
	// DuckDB looks for `main.x` along the path too, so what is found in `main` may have been written with it.
	auto could_be_other = is_macro || (lacks_schema && !found->internal && searched.name != DEFAULT_SCHEMA);
	if (could_be_other && std::any_of(path.begin(), path.end(), is_in)) {
		throw BinderException("Two schemas have a %s: %s", lookup.GetEntryName(),
		                      is_macro ? "rename one of them" : "write the one that is meant, or rename the other");
	}
	if (lacks_schema && !found->internal && std::any_of(missed.begin(), missed.end(), had)) {
		throw BinderException("Two schemas have had a %s: write the one that is meant", lookup.GetEntryName());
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

// A bare word in a subquery means an outer column only as long as no nearer table has one of that name. So a column
// that such a table gains or loses would change what the policy means, and often have it compare a value with itself.
// With this second table in scope, DuckDB takes no bare word for a column of the first, in a macro or anywhere else.
void RequireQualifiedColumns(Binder &binder) {
	auto &table = *binder.bind_context.GetBindingsList()[0];
	binder.bind_context.AddGenericBinding(binder.GenerateTableIndex(), TWIN_ALIAS, table.GetColumnNames(),
	                                      table.GetColumnTypes());
}

string ExplainPolicyError(const string &message) {
	if (!StringUtil::Contains(message, TWIN_ALIAS)) {
		return message;
	}
	return message.substr(0, message.find(" (use: ")) + ". " + BARE_COLUMN_ADVICE;
}

// The same for the table of one subquery, as seen from another.
void RefuseBareOuterColumns(LogicalOperator &plan) {
	EachColumn(plan, [](auto &column) {
		if (column.depth > 0 && column.query_location == optional_idx(BARE_COLUMN)) {
			throw BinderException("Ambiguous reference to column name \"%s\". %s", column.GetName(),
			                      BARE_COLUMN_ADVICE);
		}
	});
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
