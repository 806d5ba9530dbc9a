// A node's connection: parsing, describing, and the state of its transaction.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/main/capi/capi_internal.hpp"
#include "duckdb/main/error_manager.hpp"
#include "duckdb/main/prepared_statement_data.hpp"
#include "duckdb/main/valid_checker.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parsed_data/drop_info.hpp"
#include "duckdb/parser/statement/create_statement.hpp"
#include "duckdb/parser/statement/explain_statement.hpp"
#include "duckdb/parser/statement/set_statement.hpp"
#include "duckdb/parser/statement/transaction_statement.hpp"
#include "duckdb/planner/planner.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "gates.hpp"
#include "node.hpp"

using namespace duckdb;

namespace {

qod_node_kind KindOf(SQLStatement &statement) {
	switch (statement.type) {
	case StatementType::SELECT_STATEMENT:
		return QOD_NODE_SELECT;
	case StatementType::TRANSACTION_STATEMENT:
		return statement.Cast<TransactionStatement>().info->type == TransactionType::COMMIT ? QOD_NODE_COMMIT
		                                                                                    : QOD_NODE_TRANSACTION;
	case StatementType::CREATE_STATEMENT: {
		auto &info = *statement.Cast<CreateStatement>().info;
		auto pivot = info.type == CatalogType::TYPE_ENTRY && info.temporary &&
		             StringUtil::StartsWith(info.Cast<CreateTypeInfo>().name, qod::PIVOT_TYPES);
		return pivot ? QOD_NODE_PIVOT_VALUES : QOD_NODE_OTHER;
	}
	default:
		return QOD_NODE_OTHER;
	}
}

bool OnlyPlans(SQLStatement &statement) {
	return statement.type == StatementType::PREPARE_STATEMENT ||
	       (statement.type == StatementType::EXPLAIN_STATEMENT &&
	        statement.Cast<ExplainStatement>().explain_type == ExplainType::EXPLAIN_STANDARD);
}

// Inside a transaction, DuckDB brackets a statement that it expands with two of these, which a locked engine refuses.
bool SetsInvalidationPolicy(SQLStatement &statement) {
	return statement.type == StatementType::SET_STATEMENT &&
	       statement.Cast<SetStatement>().name == "current_transaction_invalidation_policy";
}

// LogicalType::IsComplete would do, but it rejects every DECIMAL.
bool IsOpen(const LogicalType &type) {
	return !type.IsValid() || type.id() == LogicalTypeId::ANY;
}

// The names of a statement's parameters, by position. `$3` alone leaves two empty.
vector<string> ParameterNames(const SQLStatement &statement) {
	vector<string> names;
	for (auto &parameter : statement.named_param_map) {
		if (parameter.second > statement.named_param_map.size() + STANDARD_VECTOR_SIZE) {
			throw InvalidInputException("Parameter $%s is numbered far beyond the others", parameter.first);
		}
		names.resize(MaxValue<idx_t>(names.size(), parameter.second));
		names[parameter.second - 1] = parameter.first;
	}
	return names;
}

} // namespace

qod_node_connection *qod_node_attach(void *connection) {
	auto &context = *static_cast<Connection *>(connection)->context;
	// With DuckDB's one megabyte, scanning and encoding take turns. The buffer is outside the memory limit.
	auto &buffer = context.config.streaming_buffer_size;
	buffer = std::clamp<idx_t>(context.db->config.options.maximum_memory / 128, buffer, 32 << 20);
	return new (std::nothrow) qod_node_connection(context);
}

void qod_node_detach(qod_node_connection *node) {
	delete node;
}

qod_node_bytes qod_node_output(qod_node_connection *node) {
	return {node->output.data(), node->output.size()};
}

qod_node_transaction qod_node_transaction_state(qod_node_connection *node) {
	auto &transaction = node->context.transaction;
	if (transaction.IsAutoCommit() || !transaction.HasActiveTransaction()) {
		return QOD_NODE_AUTOCOMMIT;
	}
	// A node turns DuckDB's invalidation off, after which only the message shows it.
	auto aborted = !ValidChecker::Get(transaction.ActiveTransaction()).InvalidatedMessage().empty();
	return aborted ? QOD_NODE_ABORTED : QOD_NODE_OPEN;
}

bool qod_node_setting(qod_node_connection *node, qod_node_bytes name) {
	return node->Try([&] {
		Value value;
		node->context.TryGetCurrentSetting(string(name.data, name.size), value);
		node->output = value.IsNull() ? "" : value.ToString();
	});
}

bool qod_node_parse(qod_node_connection *node, qod_node_bytes sql, size_t *first, size_t *count) {
	return node->Try([&] {
		*first = node->statements.size();
		node->texts.clear();
		for (auto &parsed : qod::Parse(node->context, string(sql.data, sql.size))) {
			auto in_brackets = false, after_alter = false;
			for (auto &statement : parsed.steps) {
				if (SetsInvalidationPolicy(*statement)) {
					in_brackets = !in_brackets;
					continue;
				}
				auto kind = KindOf(*statement);
				auto continues_alter = after_alter, only_plans = OnlyPlans(*statement);
				after_alter = after_alter || (in_brackets && statement->type == StatementType::ALTER_STATEMENT);
				qod::Wrap(statement);
				node->statements.push_back(
				    {std::move(statement), kind, continues_alter, only_plans, node->texts.size()});
			}
			node->texts.push_back(std::move(parsed.text));
		}
		*count = node->statements.size() - *first;
	});
}

qod_node_statement qod_node_statement_at(qod_node_connection *node, size_t index) {
	qod_node_statement found {QOD_NODE_OTHER, 0, false, false, 0};
	node->Try([&] {
		auto &statement = node->statements[index];
		found.kind = statement.kind;
		found.position = statement.position;
		found.continues_alter = statement.continues_alter;
		found.only_plans = statement.only_plans;
		for (auto &parameter : statement.wrapped->named_param_map) {
			found.parameters = MaxValue<size_t>(found.parameters, parameter.second);
		}
	});
	return found;
}

bool qod_node_text(qod_node_connection *node, size_t position) {
	return node->Try([&] { node->output = node->texts[position]; });
}

bool qod_node_describe(qod_node_connection *node, size_t index, bool with_nulls, qod_node_bound *bound) {
	return node->Try([&] {
		auto &statement = *node->statements[index].wrapped;
		auto &parameters = node->columns[QOD_NODE_PARAMETERS];
		if (!with_nulls) {
			parameters.names = ParameterNames(statement);
			parameters.types.assign(parameters.names.size(), LogicalType::SQLNULL);
		}
		auto plan = [&] {
			Planner planner(node->context);
			for (idx_t i = 0; with_nulls && i < parameters.names.size(); i++) {
				auto open = parameters.types[i].id() == LogicalTypeId::SQLNULL;
				Value null(open ? LogicalType::VARCHAR : parameters.types[i]);
				planner.parameter_data.emplace(parameters.names[i], BoundParameterData(null));
			}
			planner.CreatePlan(statement.Copy());
			for (idx_t i = 0; !with_nulls && i < parameters.names.size(); i++) {
				auto found = planner.value_map.find(parameters.names[i]);
				if (found != planner.value_map.end() && !TypeVisitor::Contains(found->second->return_type, IsOpen)) {
					parameters.types[i] = found->second->return_type;
				}
			}
			node->columns[QOD_NODE_RESULT] = {planner.types, planner.names};
			auto &properties = planner.properties;
			*bound = {properties.return_type == StatementReturnType::QUERY_RESULT, properties.bound_all_parameters};
		};
		node->context.RunFunctionInTransaction(plan, false);
	});
}

bool qod_node_prepare(qod_node_connection *node, size_t index, void *parameters, size_t row, void **prepared) {
	return node->Try([&] {
		auto &statement = *node->statements[index].wrapped;
		if (statement.type != StatementType::TRANSACTION_STATEMENT &&
		    qod_node_transaction_state(node) == QOD_NODE_ABORTED) {
			throw ErrorManager::InvalidatedTransaction(node->context);
		}
		auto unbound = make_shared_ptr<PreparedStatementData>(statement.type);
		unbound->unbound_statement = statement.Copy();
		unbound->properties.always_require_rebind = true;
		unbound->properties.parameter_count = statement.named_param_map.size();
		// The host takes these two from the statement once it has bound it.
		unbound->properties.requires_valid_transaction = false;
		unbound->properties.output_type = QueryResultOutputType::ALLOW_STREAMING;

		auto handle = make_uniq<PreparedStatementWrapper>();
		handle->statement = make_uniq<PreparedStatement>(node->context.shared_from_this(), std::move(unbound),
		                                                 statement.query, statement.named_param_map);
		for (auto &parameter : statement.named_param_map) {
			if (auto chunk = static_cast<DataChunk *>(parameters)) {
				handle->values.emplace(parameter.first, node->Parameter(*chunk, parameter.second - 1, row));
			}
		}
		*prepared = handle.release();
	});
}

bool qod_node_note_columns(qod_node_connection *node, void *pending, qod_node_bound *bound) {
	return node->Try([&] {
		auto &statement = *static_cast<PendingStatementWrapper *>(pending)->statement;
		node->columns[QOD_NODE_RESULT] = {statement.types, statement.names};
		*bound = {statement.properties.return_type == StatementReturnType::QUERY_RESULT, true};
	});
}

bool qod_node_end(qod_node_connection *node, bool failed) {
	return node->Try([&] {
		// Despite its name, this closes only the open result and clears an interrupt.
		node->context.CancelTransaction();
		node->batch.reset();
		auto &transaction = node->context.transaction;
		if (failed && transaction.HasActiveTransaction() && transaction.GetAutoRollback()) {
			transaction.Rollback(nullptr);
		}
	});
}

void qod_node_hold_transaction(qod_node_connection *node) {
	node->Try([&] { node->context.transaction.SetAutoCommit(false); });
}

bool qod_node_commit(qod_node_connection *node) {
	return node->Try([&] { node->context.transaction.Commit(); });
}

bool qod_node_roll_back(qod_node_connection *node) {
	return node->Try([&] {
		if (qod_node_transaction_state(node) != QOD_NODE_AUTOCOMMIT) {
			node->context.transaction.Rollback(nullptr);
		}
	});
}

bool qod_node_drop_pivot_types(qod_node_connection *node) {
	auto &context = node->context;
	auto drop = [&] {
		auto &schema = Catalog::GetSchema(context, TEMP_CATALOG, DEFAULT_SCHEMA);
		vector<string> names;
		schema.Scan(CatalogType::TYPE_ENTRY, [&](CatalogEntry &type) { names.push_back(type.name); });
		DropInfo info;
		info.type = CatalogType::TYPE_ENTRY;
		for (auto &name : names) {
			if (StringUtil::StartsWith(name, qod::PIVOT_TYPES)) {
				info.name = name;
				schema.DropEntry(context, info);
			}
		}
	};
	return node->Try([&] { context.RunFunctionInTransaction(drop); });
}

void qod_node_abort_transaction(qod_node_connection *node) {
	if (qod_node_transaction_state(node) == QOD_NODE_OPEN) {
		ValidChecker::Invalidate(node->context.transaction.ActiveTransaction(), "A batch failed");
	}
}

void qod_node_clear(qod_node_connection *node) {
	node->statements.clear();
	node->texts.clear();
	node->output = string();
}
