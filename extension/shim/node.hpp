// The state behind a qod_node_connection.
#pragma once

#include "duckdb.hpp"
#include "duckdb/common/arrow/arrow_appender.hpp"
#include "node.h"

struct qod_node_connection {
	struct Columns {
		duckdb::vector<duckdb::LogicalType> types;
		duckdb::vector<duckdb::string> names;
	};
	struct Statement {
		duckdb::unique_ptr<duckdb::SQLStatement> wrapped;
		qod_node_kind kind;
		bool continues_alter;
		bool only_plans;
		size_t position;
	};

	explicit qod_node_connection(duckdb::ClientContext &context) : context(context) {
	}

	duckdb::ClientContext &context;
	duckdb::vector<Statement> statements;
	// Those of the last parse, by position.
	duckdb::vector<duckdb::string> texts;
	// By qod_node_side.
	Columns columns[2];
	// Those of the last Arrow schema. Rows are cast to them, as each row of parameters may give other types.
	duckdb::vector<duckdb::LogicalType> sent_types;
	duckdb::unique_ptr<duckdb::ArrowAppender> batch;
	duckdb::string output;

	// A value of the last upload, in the type that it was sent in.
	duckdb::Value Parameter(duckdb::DataChunk &chunk, duckdb::idx_t column, duckdb::idx_t row);

	// No exception may reach Rust.
	template <class F>
	bool Try(F &&work) noexcept {
		try {
			work();
			return true;
		} catch (const std::exception &exception) {
			output = duckdb::ErrorData(exception).Message();
		} catch (...) {
			output = "INTERNAL Error: unknown exception";
		}
		return false;
	}
};
