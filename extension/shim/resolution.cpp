// Gate 2: binds a statement once, reporting each name as it resolves, and hands the plan to gate 3.
#include "duckdb/main/attached_database.hpp"
#include "duckdb/parser/parsed_data/transaction_info.hpp"
#include "duckdb/parser/statement/delete_statement.hpp"
#include "duckdb/parser/statement/explain_statement.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/bound_parameter_map.hpp"
#include "duckdb/planner/operator/logical_dummy_scan.hpp"
#include "duckdb/planner/operator/logical_extension_operator.hpp"
#include "duckdb/planner/operator/logical_simple.hpp"
#include "duckdb/planner/operator_extension.hpp"
#include "duckdb/planner/planner_extension.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "ducklake/ducklake.hpp"

namespace qod {

namespace {

// The planner does this for an error that it sees itself: the statement is bound again once the values are known.
BoundStatement BindOrAwaitParameters(Binder &binder, const SQLStatement &statement,
                                     const std::function<BoundStatement()> &bind) {
	try {
		return bind();
	} catch (const std::exception &error) {
		if (ErrorData(error).Type() != ExceptionType::PARAMETER_NOT_RESOLVED) {
			throw;
		}
	}
	// With every value known there is nothing to wait for, and the host would go on to run a statement with no plan.
	if (statement.type != StatementType::PREPARE_STATEMENT &&
	    binder.GetParameters()->GetParameterData().size() >= statement.named_param_map.size()) {
		throw InvalidInputException("The type of a NULL or a parameter is not known: add a cast");
	}
	binder.GetParameters()->rebind = true;
	BoundStatement unknown;
	unknown.plan = make_uniq<LogicalDummyScan>(binder.GenerateTableIndex());
	unknown.names = {"unknown"};
	unknown.types = {LogicalTypeId::UNKNOWN};
	return unknown;
}

// PREPARE and EXECUTE plan their body while they bind, with this library's planner. That one is given a placeholder,
// and the body's plan takes its place afterwards, so that it is the host that flattens its subqueries.
struct DeferredPlan {
	ClientContext &context;
	unique_ptr<LogicalOperator> plan;
	const LogicalOperator *placeholder = nullptr;

	void Take(Binder &binder, unique_ptr<LogicalOperator> &body) {
		plan = std::exchange(body, make_uniq<LogicalDummyScan>(binder.GenerateTableIndex()));
		placeholder = body.get();
	}

	void Restore(LogicalOperator &outer) {
		auto holds_body =
		    outer.type == LogicalOperatorType::LOGICAL_PREPARE || outer.type == LogicalOperatorType::LOGICAL_EXECUTE;
		for (auto &child : outer.children) {
			if (holds_body && child.get() == placeholder) {
				child = std::move(plan);
			} else if (plan) {
				Restore(*child);
			}
		}
	}
};

// Set while a statement is being bound.
thread_local DeferredPlan *deferred = nullptr;

BoundStatement BindWrapped(ClientContext &context, Binder &binder, OperatorExtensionInfo *, SQLStatement &offered) {
	auto session = Session::Of(context);
	auto statement = Unwrap(offered);
	// PREPARE's and EXECUTE's own planners fail first, and are not the ones to take the retry.
	if (!statement && session && session->retry && offered.type == session->retry->type) {
		statement = std::move(session->retry);
		WrapBody(*statement);
		binder.GetStatementProperties() = StatementProperties();
	}
	if (!statement) {
		return {};
	}
	Scoped<bool> no_wrapping(binding, true);
	DeferredPlan body {context, nullptr};
	auto outer = deferred;
	Scoped<DeferredPlan *> deferring(deferred, &body);
	auto bound = session ? BindThroughGates(*session, binder, *statement)
	                     : BindOrAwaitParameters(binder, *statement, [&] { return binder.Bind(*statement); });
	PinDefinitionsForTransactions(context);
	body.Restore(*bound.plan);
	if (outer && &outer->context == &context) {
		outer->Take(binder, bound.plan);
	}
	if (session) {
		session->passed = bound.plan.get();
	}
	return bound;
}

void RefuseWhatMissedTheGates(PlannerExtensionInput &input, BoundStatement &statement) {
	auto session = Session::Of(input.context);
	if (!session) {
		return;
	}
	auto has_passed = std::exchange(session->passed, nullptr) == statement.plan.get();
	if (statement.plan->type != LogicalOperatorType::LOGICAL_TRANSACTION) {
		if (!has_passed) {
			throw PermissionException("access denied: this statement did not come through qod's parser");
		}
	} else if (statement.plan->Cast<LogicalSimple>().info->Cast<TransactionInfo>().type == TransactionType::COMMIT) {
		// Also when it comes back through the gates, as one that was refused does.
		session->Ask(QOD_COMMIT, {to_string(MetaTransaction::Get(input.context).global_transaction_id)});
	}
}

void ReportOpenedCatalogs(Session &session) {
	auto opened = MetaTransaction::Get(session.context).OpenedTransactions();
	Words words;
	for (AttachedDatabase &database : opened) {
		if (!database.IsSystem() && !database.IsTemporary()) {
			auto version = VersionOf(session.context, database.GetCatalog());
			words.insert(words.end(), {database.GetName(), version[0], version[1]});
		}
	}
	session.Ask(QOD_OPENED, words);
}

struct Resolution : OperatorExtension {
	Resolution() {
		Bind = BindWrapped;
	}
	string GetName() override {
		return "qod";
	}
	unique_ptr<LogicalExtensionOperator> Deserialize(Deserializer &) override {
		return nullptr;
	}
};

} // namespace

BoundStatement BindThroughGates(Session &session, Binder &parent, SQLStatement &statement) {
	// EXECUTE and PREPARE plan a statement within a statement.
	auto outermost = session.depth == 0;
	if (outermost) {
		auto transaction = to_string(MetaTransaction::Get(parent.context).global_transaction_id);
		auto begun = session.Ask(QOD_BEGIN, {transaction, statement.query});
		session.restricted = begun.Has(QOD_RESTRICTED);
		if (begun.Has(QOD_CHANGED_ACCESS)) {
			ReportOpenedCatalogs(session);
		}
		session.has_barrier = session.writes = session.updates = session.stores_expression = false;
		session.unreadable_views.reset();
		session.view_columns.clear();
		session.stored_code = session.callers_code;
		session.search = session.last_search = {};
		session.hides_defaults = session.sets_search_path = session.draws_unwatched = session.writes_to_lake = false;
		session.missing_name.clear();
		session.last_schema.clear();
		HookAttachedCatalogs(parent.context);
		BindStoredIndexes(session);
		DisableInlining(parent.context);
	}
	Scoped<idx_t> depth(session.depth, session.depth + 1);
	Scoped<string> text(session.text, statement.query);
	NoteSQL(session, statement.query);
	auto subject = &statement;
	while (subject->type == StatementType::EXPLAIN_STATEMENT) {
		session.Require(QOD_STATEMENT, NameOf(subject->type));
		subject = subject->Cast<ExplainStatement>().stmt.get();
	}
	// EXPLAIN ANALYZE would carry it out unseen, and a commit has checks and audit records of its own.
	if (subject != &statement && subject->type == StatementType::TRANSACTION_STATEMENT) {
		throw BinderException("BEGIN, COMMIT and ROLLBACK cannot be explained");
	}
	Scoped<bool> explaining(session.explaining, session.explaining || subject != &statement);
	session.Require(QOD_STATEMENT, NameOf(subject->type));

	// A binder of its own, as the planner's may have been through a bind that was thrown away.
	auto binder = Binder::CreateBinder(parent.context, &parent, BinderType::VIEW_BINDER);
	binder->macro_binding = nullptr;
	session.Watch(*binder, subject->type == StatementType::ALTER_STATEMENT ? QOD_DESCRIBE : QOD_READ);
	BoundStatement bound;
	try {
		bound = BindOrAwaitParameters(*binder, *subject, [&] {
			RequireTargets(session, *binder, *subject);
			return binder->Bind(statement);
		});
		GovernPlan(session, *binder, bound.plan);
		CheckDefinition(session, *binder, *bound.plan);
		if (subject->type == StatementType::DELETE_STATEMENT &&
		    !subject->Cast<DeleteStatement>().using_clauses.empty()) {
			DeduplicateDeletedRows(*bound.plan);
		}
	} catch (const std::exception &error) {
		if (!session.restricted) {
			throw;
		}
		RethrowCleaned(session, parent.context, ErrorData(error));
	}
	if (outermost) {
		session.Ask(QOD_FINISH);
	}
	return bound;
}

} // namespace qod

bool qod_install(qod_instance *instance, const qod_judge *given, qod_answer *out) {
	using namespace qod;
	return AtBorder(out, [&] {
		static std::once_flag once;
		std::call_once(once, [&] { judge = *given; });

		auto &config = Instance(instance).config;
		OperatorExtension::Register(config, make_shared_ptr<Resolution>());
		PlannerExtension planner;
		planner.post_bind_function = RefuseWhatMissedTheGates;
		PlannerExtension::Register(config, planner);
		InstallBarrier(config);
		PutBuiltInsFirst(Instance(instance));
		InstallCurrentUser(Instance(instance));
		KeepFilesInDoubt(config);
		HookScans(Instance(instance));
		HookListDistances(Instance(instance));
		HookParquetWriter(Instance(instance));
	});
}
