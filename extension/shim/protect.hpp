// The rewriting of plans under row and column policies.
#pragma once

#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/planner/bind_context.hpp"
#include "duckdb/planner/expression/bound_columnref_expression.hpp"
#include "duckdb/planner/expression/bound_function_expression.hpp"
#include "duckdb/planner/operator/logical_create_table.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "duckdb/planner/operator/logical_projection.hpp"
#include "gates.hpp"

namespace qod {

using Plan = unique_ptr<LogicalOperator>;

// Policies are bound over a table of this name, so that no table in a macro's subquery can be taken for it.
constexpr const char *TABLE_ALIAS = " qod";

// A filter or a mask.
struct PolicyExpression {
	string sql;
	// What it may write for its table, in `table.column`.
	string qualifier;
};

// One table's policies, as Rust has resolved them for the principal.
struct Protection {
	Protection(Session &session, Words table, string handle);

	bool IsEmpty() const;
	// Masked or withheld.
	bool Covers(const string &column) const;
	// What the policies' SQL calls these columns.
	vector<string> ColumnAliases(vector<string> names) const;

	Words table;
	string handle;
	case_insensitive_map_t<string> column_aliases;
	// A row must pass one of each group.
	std::map<string, vector<PolicyExpression>> filters;
	case_insensitive_map_t<PolicyExpression> masks;
	case_insensitive_set_t withheld;
	vector<string> values;
	// The one that time travel reads.
	optional_idx snapshot;
};

// A column of a plan's output, with the name that policies know it by. A virtual one has no name to them.
struct Column {
	string name;
	LogicalType type;
	ColumnBinding binding;
	bool is_virtual;
};

// policy_lookups.cpp
// What policies look up, other than through allow lists.
struct Lookups {
	// Only a DuckLake has ids and snapshots.
	struct Scan {
		Catalog *catalog;
		idx_t table_id;
		optional_idx snapshot;
	};
	vector<Scan> scans;
	// That of the protected table, unless it is a file.
	vector<Scan> judged;
	// Each stored object that the policies name.
	vector<Words> names;
};
// For the policies that `top` puts over `source`. NULL if they look nothing up but allow lists.
unique_ptr<Lookups> FindLookups(const PolicyScope &scope, LogicalOperator &top, const LogicalOperator &source,
                                idx_t source_index);
void RequireLookupsInStep(Session &session, ClientContext &context, const Protection &protection,
                          const Lookups &lookups);

// policy_binder.cpp
enum class Filters { IGNORE, DROP_ROWS, AS_COLUMN };
unique_ptr<ParsedExpression> ParsePolicy(const string &sql);
struct BoundPolicies {
	// It has an expression for each of `masked`, and with AS_COLUMN one more: whether the row passes.
	unique_ptr<LogicalProjection> projection;
	// A subquery in it may fail on some row, which refuses the statement.
	bool can_fail;
	unique_ptr<Lookups> lookups;
};
// Binds a protection's SQL over `source`, whose columns `describe` puts in scope. Nothing in the session bears on it.
BoundPolicies BindPolicies(Session &session, Binder &binder, const Protection &protection, Plan source,
                           const std::function<void(BindContext &)> &describe, const vector<Column> &masked,
                           Filters filters);

// policy_names.cpp
// From now on, a column of the binder's one table is found only with the table's name before it.
void RequireQualifiedColumns(Binder &binder);
// Words an error that comes of that for the policy's author.
string ExplainPolicyError(const string &message);
using Bindings = std::set<pair<idx_t, idx_t>>;
// The columns in an expression, if each lies at least `depth` queries out.
Bindings ColumnsOf(const Expression &expression, idx_t depth);
// `tested` are the columns that are compared with the subquery's result.
void RefuseSelfComparison(LogicalOperator &subquery, const Bindings &tested);
void EachColumnOf(LogicalOperator &plan, idx_t table_index,
                  const std::function<void(const BoundColumnRefExpression &)> &visit);
void RefuseCapturedParameters(const PolicyScope &scope, const Words &parameters);
void RefuseUnnamedColumns(const ParsedExpression &policy);

// policy_qualifiers.cpp
// Puts TABLE_ALIAS in the place of the policy's own name for `table`, and refuses a column that a macro could capture.
void ReplaceQualifiers(Session &session, Binder &binder, ParsedExpression &policy, const Words &table);

// remote.cpp
void HideScanErrors(LogicalGet &get);

// sealed.cpp
enum class OnError { GIVE_NULL, REFUSE };
unique_ptr<Expression> Sealed(unique_ptr<Expression> expression, OnError on_error, const Words &table);

// plan.cpp
// Reports the table that a scan reads, and returns its policies; NULL if it reads no table.
unique_ptr<Protection> RequireScan(Session &session, LogicalGet &get);
void EachExpression(LogicalOperator &op, const std::function<void(unique_ptr<Expression> &)> &visit);

// barrier.cpp
// The same values, with no statistics, and with nothing of other rows left in their vectors.
unique_ptr<Expression> Opaque(unique_ptr<Expression> expression);
// The same rows, with no way down for a condition.
Plan Fenced(Plan rows);
// `value`, or an error for a row that is not `allowed` in the table.
unique_ptr<Expression> Checked(unique_ptr<Expression> value, unique_ptr<Expression> allowed, const Words &table);
// Whether the expression can neither fail nor have an effect, whatever the values of its columns.
bool IsLeakproof(const Expression &expression);

// What gate 3 knows of the references in a plan.
struct References {
	vector<reference<BoundColumnRefExpression>> all;
	// Those by which a write finds its rows, or keeps what it does not assign. They see stored values.
	unordered_set<const BoundColumnRefExpression *> carried;
};

// reads.cpp
// Puts the filters and masks between a scan and its readers.
void ProtectScan(Session &session, Binder &binder, const Protection &protection, Plan &scan, References &references);
// Puts the masks between a write and its RETURNING list.
void ProtectReturning(Session &session, Binder &binder, const Protection &protection, TableCatalogEntry &table,
                      Plan &write, References &references);

// writes.cpp
// Gets a write ready for its target's scan to be protected, and returns the step to take after that.
std::function<void()> PrepareWrite(Session &session, Binder &binder, const Protection &protection,
                                   TableCatalogEntry &table, LogicalOperator &write, const vector<Plan *> &scans,
                                   References &references);

// Checks the rows of a CREATE TABLE AS like those of an INSERT.
void CheckCreatedRows(Session &session, Binder &binder, LogicalCreateTable &create);

inline unique_ptr<Expression> Refer(const LogicalType &type, ColumnBinding binding) {
	return make_uniq<BoundColumnRefExpression>(type, binding);
}

} // namespace qod
