// Binds a script through the gates as another user, and runs none of it. What binding cannot tell is an error.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/type_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/parser/parsed_data/bound_pragma_info.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parsed_data/transaction_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/alter_statement.hpp"
#include "duckdb/parser/statement/explain_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "duckdb/parser/statement/pragma_statement.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/bound_parameter_map.hpp"
#include "duckdb/planner/operator/logical_set.hpp"
#include "duckdb/planner/operator/logical_simple.hpp"
#include "references.hpp"

using namespace qod;

namespace {

// Puts another session, or none, on a connection until the end of the scope.
class Impersonation {
public:
	Impersonation(ClientContext &context, shared_ptr<Session> session) : context(context), own(Session::Of(context)) {
		Become(std::move(session));
	}
	~Impersonation() {
		Become(own);
	}

private:
	void Become(shared_ptr<Session> session) {
		context.registered_state->Remove(Session::KEY);
		if (session) {
			context.registered_state->Insert(Session::KEY, std::move(session));
		}
	}

	ClientContext &context;
	shared_ptr<Session> own;
};

class Rehearsal {
public:
	explicit Rehearsal(Session &session)
	    : session(session), context(session.context), path(ClientData::Get(context).catalog_search_path),
	      own_path(path, make_uniq<CatalogSearchPath>(context, path->GetSetPaths())) {
	}

	void Script(const string &sql) {
		Parser parser(context.GetParserOptions());
		parser.ParseQuery(sql);
		RefuseLostCTEs(sql, parser.statements);
		for (auto &statement : parser.statements) {
			if (has_changed_state) {
				throw InvalidInputException("What follows DDL, PREPARE or SET depends on it: ask about one at a time");
			}
			Statement(*statement);
		}
	}

private:
	void Statement(SQLStatement &statement) {
		if (statement.type == StatementType::PRAGMA_STATEMENT && !HasComputedArguments(statement)) {
			auto info = statement.Cast<PragmaStatement>().info->Copy();
			auto pragma = Binder::CreateBinder(context)->BindPragma(*info, QueryErrorContext());
			if (auto expand = pragma->function.query) {
				return Script(expand(context, {pragma->parameters, pragma->named_parameters}));
			}
		}
		if (statement.type != StatementType::MULTI_STATEMENT) {
			return Bind(statement);
		}
		auto &steps = statement.Cast<MultiStatement>().statements;
		if (steps[0]->type != StatementType::ALTER_STATEMENT) {
			return Pivot(steps);
		}
		AddColumn(steps.front()->Cast<AlterStatement>(), steps.back()->Cast<AlterStatement>());
	}

	// The later steps fill a new column with its default, and cannot bind without that column.
	void AddColumn(AlterStatement &add, AlterStatement &set_default) {
		auto name = add.info->GetAlterEntryData();
		Bind(add);
		auto table = Resolve(session, context, CatalogType::TABLE_ENTRY, {name.catalog, name.schema, name.name},
		                     QOD_WRITE, name.if_not_found);
		if (!table || table->temporary) {
			return;
		}
		auto &value = *set_default.info->Cast<SetDefaultInfo>().expression;
		ReferenceList calls;
		calls.Add(value);
		for (auto &call : calls.all) {
			if (!FindBuiltIn(context, call.type, call.name[2])) {
				session.RequireForStoredSQL(QOD_OBJECT, QOD_MACRO, Complete(context, call.name));
			}
		}
		Scoped<idx_t> depth(session.depth, 1);
		auto binder = Binder::CreateBinder(context);
		session.Watch(*binder, QOD_DESCRIBE);
		Scoped<bool> stored(session.stores_expression, session.restricted);
		try {
			BindDefault(*binder, NameOf(*table), value);
		} catch (const std::exception &error) {
			RethrowCleaned(session, context, ErrorData(error));
		}
	}

	// The last step needs the ENUMs that the others would create, so it gets one with a single label.
	void Pivot(vector<unique_ptr<SQLStatement>> &steps) {
		Vector labels(LogicalType::VARCHAR, 1);
		labels.SetValue(0, "?");
		CreateTypeInfo type(PIVOT_TYPES, LogicalType::ENUM(labels, 1));
		auto &schema = Catalog::GetSchema(context, TEMP_CATALOG, DEFAULT_SCHEMA);
		session.pivot_type = make_uniq<TypeCatalogEntry>(schema.catalog, schema, type);
		for (auto &step : steps) {
			try {
				Statement(*step);
			} catch (const std::exception &thrown) {
				ErrorData error(thrown);
				if (step != steps.back() || error.Type() != ExceptionType::BINDER) {
					throw;
				}
				throw BinderException(
				    "%s\nA PIVOT's columns are not known until it runs: list its values with IN (...)",
				    error.RawMessage());
			}
		}
	}

	void Bind(SQLStatement &statement) {
		case_insensitive_map_t<BoundParameterData> no_values;
		BoundParameterMap parameters(no_values);
		auto binder = Binder::CreateBinder(context);
		binder->SetParameters(parameters);
		WrapBody(statement);
		auto explain =
		    statement.type == StatementType::EXPLAIN_STATEMENT ? &statement.Cast<ExplainStatement>() : nullptr;
		auto type =
		    explain && explain->explain_type == ExplainType::EXPLAIN_ANALYZE ? explain->stmt->type : statement.type;
		auto plan = BindThroughGates(session, *binder, statement).plan;
		if (plan->type == LogicalOperatorType::LOGICAL_DUMMY_SCAN && parameters.rebind) {
			throw InvalidInputException(
			    "What this statement reads depends on its parameters: put values in their place");
		}
		if (type == StatementType::TRANSACTION_STATEMENT) {
			session.Ask(QOD_PIN, {});
			auto &info = plan->Cast<LogicalSimple>().info->Cast<TransactionInfo>();
			in_transaction = info.type == TransactionType::BEGIN_TRANSACTION;
			is_read_only = info.modifier == TransactionModifierType::TRANSACTION_READ_ONLY;
			written_catalog.clear();
		}
		for (auto &[catalog, _] : binder->GetStatementProperties().modified_databases) {
			Write(Catalog::GetCatalog(context, catalog).GetAttached());
		}
		session.follows_write |= session.writes;
		has_changed_state = !LeavesNoState(type) && !SetSearchPath(*plan);
	}

	// DuckDB checks these as it runs a statement.
	void Write(AttachedDatabase &database) {
		auto &name = database.GetName();
		if (is_read_only) {
			throw TransactionException("A read-only transaction cannot write to %s", name);
		}
		if (in_transaction && !database.IsSystem() && !database.IsTemporary()) {
			if (!written_catalog.empty() && written_catalog != name) {
				throw TransactionException("One transaction cannot write to both %s and %s", written_catalog, name);
			}
			written_catalog = name;
		}
	}

	static bool LeavesNoState(StatementType type) {
		return std::set {StatementType::SELECT_STATEMENT,      StatementType::INSERT_STATEMENT,
		                 StatementType::UPDATE_STATEMENT,      StatementType::DELETE_STATEMENT,
		                 StatementType::MERGE_INTO_STATEMENT,  StatementType::COPY_STATEMENT,
		                 StatementType::TRANSACTION_STATEMENT, StatementType::EXPLAIN_STATEMENT}
		    .count(type);
	}

	// A search path is checked only as it is set.
	bool SetSearchPath(LogicalOperator &plan) {
		auto set = plan.type == LogicalOperatorType::LOGICAL_SET ? &plan.Cast<LogicalSet>() : nullptr;
		if (!set || set->scope == SetScope::VARIABLE) {
			return false;
		}
		if (StringUtil::CIEquals(set->name, "schema")) {
			path->Set(CatalogSearchEntry::Parse(set->value.ToString()), CatalogSetPathType::SET_SCHEMA);
		} else if (StringUtil::CIEquals(set->name, "search_path")) {
			path->Set(CatalogSearchEntry::ParseList(set->value.ToString()), CatalogSetPathType::SET_SCHEMAS);
		} else {
			return false;
		}
		return true;
	}

	Session &session;
	ClientContext &context;
	unique_ptr<CatalogSearchPath> &path;
	Scoped<unique_ptr<CatalogSearchPath>> own_path;
	bool has_changed_state = false;
	// Of a transaction that the script has begun.
	bool in_transaction = false, is_read_only = false;
	string written_catalog;
};

} // namespace

bool qod_rehearse(qod_context *context, const void *guard, qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] {
		auto session = make_shared_ptr<Session>(Context(context), guard, false);
		if (auto caller = Session::Of(Context(context))) {
			session->callers_code = caller->stored_code;
		}
		Impersonation impersonation(Context(context), session);
		Scoped<bool> no_wrapping(binding, true);
		Rehearsal(*session).Script(Text(sql));
	});
}
