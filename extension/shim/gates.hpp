// What the parts of the shim share: a confined connection's session, and the way to ask Rust.
#pragma once

#include "duckdb.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_context_state.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/parser_extension.hpp"
#include "qod_shim.h"

#include <map>
#include <set>

struct qod_answer {
	std::vector<std::pair<qod_part, std::string>> parts;

	bool Has(qod_part part) const;
	duckdb::vector<std::string> All(qod_part part) const;
};

namespace duckdb {
class LogicalSet;
class BaseTableRef;
class Binder;
struct BoundCreateTableInfo;
class ColumnDefinition;
struct CreateMacroInfo;
struct QualifiedName;
class TableCatalogEntry;
struct ViewColumnInfo;
} // namespace duckdb

namespace qod {

using namespace duckdb;
using Answer = qod_answer;
using Words = vector<string>;

constexpr const char *PIVOT_TYPES = "__pivot_enum_";

extern qod_judge judge;

// Where a policy's names may be found.
struct PolicyScope {
	// Its table's schema, `main`, and the same two for each view that it has read.
	vector<Words> path;
	// What it calls its table's columns.
	case_insensitive_set_t columns;
	// The stored objects that it has named, through views and macros too.
	reference_set_t<CatalogEntry> found;
};

// How DuckDB has looked for a name, as the hooks in catalog_hooks.cpp have seen it.
struct Search {
	// What it looks for from the start of the search path, as it does for a name with no schema, or with `main`.
	string name;
	CatalogType type = CatalogType::INVALID;
	// It may be going along the path in another order: in time travel, or with a catalog's name in the schema's place.
	bool is_irregular = false;
	// It has gone past the end of the path, so what is found next may be another search's.
	bool has_failed = false;
	// The catalogs and stored schemas that lacked the name, in order.
	vector<Words> missed;
	optional_ptr<CatalogEntry> found;
	// Where the name is in its SQL, and each schema that was asked for it there, hidden ones too.
	optional_idx location;
	vector<Words> asked;
	// The same for a search that has failed there, as that for `x.f()` has before DuckDB tries `f(x)`.
	vector<Words> asked_in_vain;

	bool WasAlongPath() const {
		return is_irregular || StringUtil::CIEquals(name, found->name);
	}
};

// What a statement and the code that it has found call their tables and their CTEs.
struct TableNames {
	// Each as `qualifier.name`, where the qualifier has two parts, one or none.
	case_insensitive_set_t tables;
	// Those with no qualifier that are, or may be, in stored code, which has a search path of its own.
	case_insensitive_set_t bare_in_code;
	case_insensitive_set_t ctes_in_texts, ctes_in_code;
	struct Text {
		string sql;
		bool is_computed, may_be_stored;
	};
	// SQL that has not been needed so far.
	vector<Text> unread;
	bool may_have_ctes = false;
};

// What search_path.cpp knows of the views and macros that a statement has found so far.
struct StoredCode {
	using Names = case_insensitive_map_t<reference_set_t<CatalogEntry>>;
	// Each name that they write with no schema, with those that do.
	Names bare_names;
	// The same for each `schema.name` or `catalog.name`.
	Names two_part_names;
	reference_set_t<CatalogEntry> all;
	// Each function that they call, and each that they call with something before its name.
	Names calls, dotted_calls;
	// The catalog and schema of each view or default that may call a macro, on whose path it puts them.
	std::set<Words> calling_views;
	// Of the statement, and of the SQL that it gives to `query`.
	case_insensitive_set_t misread_words;
	TableNames table_names;
	// What the statement, and what some of that code, have been found to name with catalog and schema.
	reference_set_t<CatalogEntry> named_in_full;
	case_insensitive_set_t three_part_names;
	// In the step that finds a PIVOT's values: "named" for its own tables, and "lost" for the script's other CTEs.
	case_insensitive_map_t<string> pivot_names;
	// Those that work out names as they bind.
	reference_set_t<CatalogEntry> naming_any_view, naming_any_sequence, naming_any_type, naming_anything;
};

// The principal lives here, on the connection, where no SQL can change it.
class Session : public ClientContextState {
public:
	Session(ClientContext &context, const void *guard, bool standalone);
	~Session() override;
	static shared_ptr<Session> Of(ClientContext &context);
	static constexpr const char *KEY = "qod";

	// Throws a refusal.
	Answer Ask(qod_topic topic, qod_kind kind, qod_use use, const Words &words) const;
	Answer Ask(qod_topic topic, const Words &words = {}) const;
	void Require(qod_kind kind, const string &name) const;
	void Require(CatalogEntry &entry, qod_use use);
	void Require(qod_kind kind, qod_use use, const Words &object);
	// Asks on behalf of stored SQL that the statement does not name.
	void RequireForStoredSQL(qod_topic topic, qod_kind kind, const Words &name) const;
	// Whether the user's own statement has its catalog, schema and name.
	bool NamesInFull(CatalogEntry &entry);
	bool Sees(const Words &object, qod_kind kind = QOD_TABLE) const;
	void RequireFile(ClientContext &context, const string &path, qod_use use) const;
	// A table's sort keys and generated columns are bound after the statement that writes to it, and unwatched.
	bool BindsForWrite() const {
		return depth == 0 && writes;
	}
	// Reports each entry that the binder resolves from now on.
	void Watch(Binder &binder, qod_use use = QOD_READ);

	// A plan never outlives the verdict, or the moment, that it was made under.
	RebindQueryInfo OnExecutePrepared(ClientContext &, PreparedStatementCallbackInfo &, RebindQueryInfo) override;
	RebindQueryInfo OnRebindPreparedStatement(ClientContext &, BindPreparedStatementCallbackInfo &,
	                                          RebindQueryInfo) override;
	bool CanRequestRebind() override;
	RebindQueryInfo OnPlanningError(ClientContext &, SQLStatement &statement, ErrorData &) override;
	void QueryBegin(ClientContext &) override;
	void QueryEnd() override;

	ClientContext &context;
	const void *const guard;
	const bool standalone;
	const string home_schema;
	// Those that BindStoredIndexes has seen.
	unordered_set<idx_t> indexed_catalogs;

	// The rest is about the statement that is being bound.
	idx_t depth = 0;
	bool restricted = true;
	bool explaining = false;
	qod_asker asker = QOD_FOR_USER;
	// DuckDB moves a connection that drops its current schema to `main`, and leaves it there after a rollback too.
	unique_ptr<CatalogSearchPath> path_before_drop;
	bool has_barrier = false;
	bool writes = false;
	// It is an UPDATE or a MERGE, whose lookups do not tell its target from the tables that it reads.
	bool updates = false;
	// It puts an expression in a stored table's definition, which others will run.
	bool stores_expression = false;
	// It has a clause whose binder does not tell the statement's that `nextval` writes.
	bool draws_unwatched = false;
	// Only a DuckLake's tables have sort keys.
	bool writes_to_lake = false, defines_sort_key = false;
	// The function in such an expression whose literals are being bound, and may name no other types.
	string takes_built_in_types;
	string text;
	// It has looked up a table whose defaults the user may not see.
	bool hides_defaults = false;
	// For catalog_hooks.cpp: qod is looking for itself; the statement looks up schemas as it runs; the name that was
	// last missed where a grant covers it; and the stored schema that was last looked into, if the lookup ended there.
	bool finds_everything = false;
	bool sets_search_path = false;
	string missing_name;
	Words last_schema;
	// Where the call is in its SQL, if the last lookup was for a scalar function and has missed.
	optional_idx missed_call;
	Search search, last_search;
	StoredCode stored_code;
	// In a rehearsal, that of the statement which asked for it.
	StoredCode callers_code;
	// Set while a policy is being bound.
	optional_ptr<PolicyScope> policy;
	// In a rehearsal, stands for each ENUM that a PIVOT would make from the data.
	unique_ptr<CatalogEntry> pivot_type;
	// In a rehearsal, an earlier statement would have written.
	bool follows_write = false;
	// The one suggestion that an error may make.
	string suggestion;
	// Set while a listing of columns binds one.
	bool lists_stored_view = false;
	// The views that are granted but read what is not, once a listing of columns has looked.
	unique_ptr<std::set<Words>> unreadable_views;
	std::map<Words, shared_ptr<ViewColumnInfo>> view_columns;
	// The plan that has just passed gates 2 and 3.
	const LogicalOperator *passed = nullptr;
	// A statement that came unwrapped, to be bound again through the gates.
	unique_ptr<SQLStatement> retry;
};

// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
public:
	Scoped(T &variable, T value) : variable(variable), before(std::move(variable)) {
		variable = std::move(value);
	}
	~Scoped() {
		variable = std::move(before);
	}
	Scoped(const Scoped &) = delete;

private:
	T &variable;
	T before;
};

// Runs the body of a function that Rust calls.
bool AtBorder(qod_answer *out, const std::function<void()> &body);
vector<qod_text> Lend(const Words &words);
inline string Text(qod_text text) {
	return string(text.data, text.size);
}
inline ClientContext &Context(qod_context *context) {
	return *reinterpret_cast<ClientContext *>(context);
}
inline DatabaseInstance &Instance(qod_instance *instance) {
	return *reinterpret_cast<DatabaseInstance *>(instance);
}

Words NameOf(CatalogEntry &entry);
bool IsStoredCode(CatalogEntry &entry);
Words With(Words words, string last);
string NameOf(StatementType type);
string NameOf(LogicalOperatorType type);

// wrap.cpp
// A statement as its user wrote it, and those that DuckDB expands it to.
struct ParsedStatement {
	string text;
	vector<unique_ptr<SQLStatement>> steps;
};
// Parses and expands a confined connection's SQL. Each step still has to be wrapped.
vector<ParsedStatement> Parse(ClientContext &context, const string &sql);
// DuckDB evaluates a PRAGMA's arguments while it expands it, before any gate but the first.
bool HasComputedArguments(SQLStatement &statement);
// Makes a statement reach gate 2. One that does not is refused.
void Wrap(unique_ptr<SQLStatement> &statement);
// Takes the statement out of its wrapping; NULL if it has none.
unique_ptr<SQLStatement> Unwrap(SQLStatement &statement);
// The body of a PREPARE gets a planner of its own, so it needs a wrapping of its own.
void WrapBody(SQLStatement &statement);
bool IsWrapped(SQLStatement &statement);
// Has `parse` offered all SQL first, on every connection. An instance has one such function.
void OverrideParser(DatabaseInstance &instance, parser_override_function_t parse);
// While set, the parser wraps nothing: DuckDB parses as it binds, and then expects a bare SELECT.
extern thread_local bool binding;

// misparsed.cpp
// Notes the words that DuckDB takes for a function's name, though they are none, and keeps the text for
// IsInPlaceOfCTE. SQL is computed if it is a function's argument.
void NoteSQL(Session &session, const string &sql, bool is_computed = false);
void RefuseMisreadCall(Session &session, const string &function);
// DuckDB may store a macro without looking up its names, and then keeps only what it has made of the words.
void RefuseMisreadBody(Session &session, CreateMacroInfo &macro);

// cte_scopes.cpp
class ReferenceList;
void NoteTableNames(Session &session, const ReferenceList &code, bool is_stored);
// Whether what has been noted has the name of a table or a view only for a CTE.
bool IsInPlaceOfCTE(Session &session, const Words &table, optional_ptr<CatalogEntry> found = nullptr);
[[noreturn]] void ThrowUnseenCTE(const string &name);
// Has a PIVOT fail if DuckDB would take its values from a table or a view in place of a CTE.
void RefuseLostCTEs(const string &script, const vector<unique_ptr<SQLStatement>> &statements);
// For one that a PIVOT finds with no schema, by a name that no stored code has.
void RefuseViewInPlaceOfCTE(Session &session, CatalogEntry &view);

// resolution.cpp
BoundStatement BindThroughGates(Session &session, Binder &parent, SQLStatement &statement);

// catalog_hooks.cpp
optional_ptr<CatalogEntry> FindBuiltIn(ClientContext &context, CatalogType type, const string &name);
// For a scalar macro, that includes the functions of extensions that DuckDB would load on demand.
bool IsBuiltInName(ClientContext &context, CatalogType type, const string &name);
// DuckDB has these in no catalog.
bool IsWindowFunction(const string &name);
void PutBuiltInsFirst(DatabaseInstance &instance);
void HookAttachedCatalogs(ClientContext &context);

// current_user.cpp
void InstallCurrentUser(DatabaseInstance &instance);

// dependencies.cpp
// Whether a policy, given as its catalog, schema and SQL, could read the object, through views and macros too. The
// object need not exist yet.
bool PolicyReads(Session &session, const Words &policy, const Words &object, bool is_macro);
struct FormerDefinition {
	string schema;
	// It reads what the name stood for.
	string query;
	// Of a macro.
	idx_t parameter_count;
	// A view or a macro.
	bool is_code;
};
// What a DuckLake is known to have had by this name, in one schema or in "*". For the type of a function, rather than
// of a macro, that is both kinds of macro. `with_standbys` adds what a swap or a rollback could put in its place.
vector<FormerDefinition> FormerDefinitions(Session &session, Catalog &catalog, const string &schema, CatalogType type,
                                           const string &name, bool with_standbys = false);
// Whether what a policy on the table reads has such a column, or may have had one. Any view may have.
bool CouldHaveColumn(Session &session, const Words &table, const BaseTableRef &source, const string &column);
bool NamesWhatIsHidden(Session &session, CatalogEntry &view);
// What the columns of something in a FROM clause are qualified with, if anything.
string AliasOf(const TableRef &from);
struct MacroCall {
	// Of all that is in the FROM clauses of the macro, and of those that it calls. Empty if it has no subquery.
	case_insensitive_set_t aliases;
	// What stands before its name is its first argument, as in `owner.lower()`.
	bool has_receiver;
};
// For any call in a policy on the table.
MacroCall DescribeCall(Session &session, const Words &table, const FunctionExpression &call);
// The parameters of lambdas that DuckDB takes for a table or a column if there is one: those that are used before a
// dot, or in another letter case.
Words WeakParameters(ParsedExpression &expression);
Words WeakParameters(CatalogEntry &macro);

// guards.cpp
// For each stored macro that is looked up to be called. A write or upkeep must not run one that only a table names.
void RefuseUnnamedMacro(ClientContext &context, const Session *session, CatalogEntry &macro);
// A sort key would find it with the rights and the search path of whoever writes to the table.
void RefuseUnnamedObject(ClientContext &context, const Session *session, CatalogEntry &type_or_sequence);

// identity.cpp
// Two words that tell which state of a DuckLake the transaction sees. They are empty for another catalog.
Words VersionOf(ClientContext &context, Catalog &catalog);
bool HasDefault(const ColumnDefinition &column);
// These return a handle, which is good until the next statement.
string Identify(const Session &session, TableCatalogEntry &table, qod_use use = QOD_READ);
string Identify(const Session &session, const Words &name, const vector<string> &columns);
// Keeps, for the rest of the transaction, what a table that may be about to lose its name was like.
void NoteHolder(const Session &session, CatalogEntry &entry);
void RequireDrop(const Session &session, CatalogEntry &entry);
// Reports the tables that a table or a view of this name would be a staging copy of. `taker` is one that is being
// renamed.
void RequireStagingName(const Session &session, const Words &copy, const CatalogEntry *taker = nullptr);
// Reports a table that takes a name, which others may have had.
void RequireNewName(const Session &session, const Words &name, TableCatalogEntry &renamed);
void RequireNewName(const Session &session, BoundCreateTableInfo &created);

// native_tables.cpp
void BindStoredIndexes(Session &session);
// Adds a column, and if it is generated, those that it is made from.
void AddInput(const ColumnList &columns, const string &name, case_insensitive_set_t &inputs);
// The columns that each check, generated column and index on an expression reads, if the table is a native one.
vector<case_insensitive_set_t> InputsOfDefinitions(TableCatalogEntry &table);
// Refuses a table with an index that BindStoredIndexes has passed over.
void RequireBoundIndexes(Session &session, TableCatalogEntry &table);
// Runs `start`, in which the listing of constraints would bind every table's checks, with that left out.
void WithoutBindingChecks(ClientContext &context, const std::function<void()> &start);

// policy_names.cpp
void RefuseAmbiguity(Session &session, const Search &search, const EntryLookupInfo &lookup);

// remote.cpp
bool IsRemote(Catalog &catalog);
void RequireRemoteWrite(const Session &session, TableCatalogEntry &table, const string &handle, LogicalOperator &write);

// remote_cache.cpp
void NoteRemoteDefinition(ClientContext &context, SchemaCatalogEntry &schema, const string &table);
void NoteRemoteRename(ClientContext &context, Catalog &catalog);
void RefuseAfterRemoteRename(ClientContext &context, Catalog &catalog);
// What `find` gives, unless that may be another transaction's definition.
optional_ptr<CatalogEntry> FindRemoteTable(ClientContext &context, SchemaCatalogEntry &schema, const string &table,
                                           const std::function<optional_ptr<CatalogEntry>()> &find);

// search_path.cpp
// What may stand before a name, with a dot.
enum class Qualifier { ANY, NONE };
// Whether SQL has a name as a whole, in a string too.
bool Spells(const string &sql, const string &name, Qualifier qualifier = Qualifier::ANY);
// A view, a macro, or a table with generated columns.
bool HasCode(CatalogEntry &entry);
bool IsTypeOrSequence(const CatalogEntry &entry);
// Whether stored code that the statement has found has this object's bare name, and means this one by it. `or_computes`
// counts the code that works out names as having it.
bool IsMeantByCode(Session &session, CatalogEntry &found, bool or_computes = false);
// For each stored view, macro, type, sequence and table that a statement finds.
void RefuseCapturedName(Session &session, CatalogEntry &found, const Search &search);
// `x.f()` must not become a call of a stored macro on a column because the schema is hidden, or has lost its `f`.
void RefuseCallOnColumn(Session &session, const Search &search);
// Temporary code that a view has led to would be bound on that view's path, and take names from beside it.
void RefuseStandIn(Session &session, CatalogEntry &temporary);
// DuckDB takes a bare name in a search path for a schema's first, so whoever made one would get a catalog's users.
// And the hooks know the start of a search by the temporary schema, so that must not come again. DuckDB would look for
// `information_schema` in the wrong catalog, and go on to whatever is stored under the name of one of its views.
void RefuseAmbiguousPath(Session &session, const LogicalSet &set);
// For a view or a table that a function has found along the session's path, even if it was called in another view.
void RefuseCapturedName(Session &session, CatalogEntry &found, const QualifiedName &written);

// sqlite_views.cpp
// Set while the scanner loads a table or a view of this source. The connection has no session meanwhile.
extern thread_local const Catalog *loading_source;
bool IsSQLite(Catalog &catalog);
optional_ptr<CatalogEntry> LoadSQLiteEntry(SchemaCatalogEntry &schema,
                                           const std::function<optional_ptr<CatalogEntry>()> &find);
void HookSQLiteListing(SchemaCatalogEntry &any);
// For each guarded function that is bound.
void RefuseWhileLoading(const string &function, const string &first_argument = "");

// targets.cpp
void RequireTargets(Session &session, Binder &binder, SQLStatement &statement);

// targets_expressions.cpp
// A DELETE binds only the checks.
void RequireStoredExpressions(Session &session, Binder &parent, TableCatalogEntry &table, bool only_deletes);
// For a scalar macro that is found as a statement runs, when nothing would watch its subquery being bound.
void RefuseSubqueryIn(CatalogEntry &macro);
// Along the path that DuckDB gives a default of that table, and watched as `parent` is.
void BindDefault(Binder &parent, const Words &table, const ParsedExpression &value);
// Along the session's path, with the table's columns in scope, as DuckDB binds it unwatched while a statement runs.
void BindOnColumns(Binder &parent, TableCatalogEntry &table, const ParsedExpression &expression);
// Of its generated columns too.
vector<LogicalType> TypesOf(const TableCatalogEntry &table);

// lookup.cpp
// Finds an entry as DuckDB would, and reports it. Whether it exists shows only if a grant covers its name.
optional_ptr<CatalogEntry> Resolve(Session &session, ClientContext &context, CatalogType type, Words name, qod_use use,
                                   OnEntryNotFound if_missing = OnEntryNotFound::THROW_EXCEPTION);
// Where an object of this name would be created.
Words Complete(ClientContext &context, Words name);
void InstallMissingTables(DatabaseInstance &instance);
[[noreturn]] void RethrowCleaned(Session &session, ClientContext &context, const ErrorData &error);

// views.cpp
// Binds a view as its reader would, and keeps its columns. DuckDB's own descriptions of a view bind it unwatched.
void BindView(Session &session, ClientContext &context, CatalogEntry &view);
void BindListedViews(Session &session, ClientContext &context);
// While set, a view has the columns that one of those two has found for this session.
extern thread_local const Session *describing_for;

// plan.cpp
// Refuses a table or a view that time travel has found under what is now another's name.
void RequireTodaysName(Session &session, CatalogEntry &entry);
void GovernPlan(Session &session, Binder &binder, unique_ptr<LogicalOperator> &plan);

// barrier.cpp
void InstallBarrier(DBConfig &config);

} // namespace qod
