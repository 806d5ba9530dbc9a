// The names in the SQL of a view, a macro or a policy, found without binding it.
#pragma once

#include "gates.hpp"

namespace duckdb {
class LambdaExpression;
class MacroFunction;
class PivotRef;
} // namespace duckdb

namespace qod {

struct Reference {
	// As it is written, with empty parts for those left out.
	Words name;
	// What DuckDB looks it up as: a table, a scalar function or a table function.
	CatalogType type;
	// Of a table, in its SQL.
	optional_idx location = {};

	bool IsCall() const {
		return type != CatalogType::TABLE_ENTRY;
	}
};

bool NamesSequence(const FunctionExpression &call);
// Whether a call takes the name of a sequence, or of a type, from something other than a literal.
bool ComputesName(const FunctionExpression &call, CatalogType of);
// Copies of its defaults, generated columns and checks.
vector<unique_ptr<ParsedExpression>> ExpressionsOf(const TableCatalogEntry &table, const string &except_column = "");
// For those: such a name could be one thing for their author, and something hidden from them for a writer.
void RefuseComputedName(Session &session, const ParsedExpression &expression);

// DuckDB's own iterator knows nothing of a CTE's scope, and skips parts of a PIVOT and the version in time travel.
class ReferenceList {
public:
	void Add(ParsedExpression &expression, CatalogType called = CatalogType::SCALAR_FUNCTION_ENTRY);
	void Add(QueryNode &query);
	// A view, a macro, or a table's generated columns. Anything else adds nothing.
	void Add(CatalogEntry &entry);
	void Add(const vector<unique_ptr<MacroFunction>> &overloads);

	// Without those that mean a CTE.
	vector<Reference> all;
	vector<Words> window_calls;
	case_insensitive_set_t aliases, all_ctes;
	// What follows SHOW, if that is no table.
	case_insensitive_set_t shown;
	Words weak_parameters;
	// It gives a function a name that is not a literal.
	bool computes_sequence = false, computes_type = false;

private:
	void Add(TableRef &from);
	void Add(unique_ptr<ParsedExpression> &expression);
	void Add(vector<unique_ptr<ParsedExpression>> &expressions);
	void AddPivot(PivotRef &pivot);
	void AddParameters(const LambdaExpression &lambda);

	case_insensitive_set_t ctes;
};

} // namespace qod
