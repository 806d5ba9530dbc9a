/* What a node needs of a connection and DuckDB's C API lacks. The host DuckDB plans and runs every statement, through
 * that API: this library's copy of DuckDB does not recognise the host's functions, and would plan a correlated `count`
 * wrongly. A call that returns false has failed, and has left DuckDB's message in qod_node_output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qod_node_connection qod_node_connection;

typedef struct {
	const char *data;
	size_t size;
} qod_node_bytes;

typedef enum {
	QOD_NODE_SELECT,
	/* Finds the columns of a PIVOT that follows it. */
	QOD_NODE_PIVOT_VALUES,
	QOD_NODE_COMMIT,
	/* BEGIN or ROLLBACK. */
	QOD_NODE_TRANSACTION,
	QOD_NODE_OTHER
} qod_node_kind;

typedef struct {
	qod_node_kind kind;
	size_t parameters;
	bool continues_alter; /* a later step of an ALTER that DuckDB runs in several */
	bool only_plans;      /* PREPARE, or EXPLAIN without ANALYZE */
	size_t position;      /* in its script; the steps that DuckDB expands a statement to share one */
} qod_node_statement;

typedef struct {
	bool returns_rows;
	/* False if the type of a parameter is open, and so the result's columns are not known. */
	bool resolved;
} qod_node_bound;

typedef enum { QOD_NODE_AUTOCOMMIT, QOD_NODE_OPEN, QOD_NODE_ABORTED } qod_node_transaction;
typedef enum { QOD_NODE_RESULT, QOD_NODE_PARAMETERS } qod_node_side;

/* Takes a duckdb_database that lives as long as the process. Returns an error's text, or nothing. */
typedef qod_node_bytes (*qod_node_serve)(void *database, qod_node_bytes configuration);
/* Adds the table functions qod_serve and qod_upload to a duckdb_database. */
bool qod_node_register(void *database, qod_node_serve serve);

/* Takes a duckdb_connection, which must outlive the result. NULL on failure. */
qod_node_connection *qod_node_attach(void *connection);
void qod_node_detach(qod_node_connection *connection);
/* Valid until the next call. */
qod_node_bytes qod_node_output(qod_node_connection *connection);
qod_node_transaction qod_node_transaction_state(qod_node_connection *connection);
/* Outputs a setting's value; nothing for NULL. */
bool qod_node_setting(qod_node_connection *connection, qod_node_bytes name);

/* Appends the statements of `sql`, wrapped for the gates, to the connection's, from index `first` on. */
bool qod_node_parse(qod_node_connection *connection, qod_node_bytes sql, size_t *first, size_t *count);
qod_node_statement qod_node_statement_at(qod_node_connection *connection, size_t index);
/* Outputs the text of the statement at this position of the script that was last parsed. */
bool qod_node_text(qod_node_connection *connection, size_t position);
/* Binds and no more. `with_nulls` binds again, with NULLs for the parameters that the last call found. */
bool qod_node_describe(qod_node_connection *connection, size_t index, bool with_nulls, qod_node_bound *bound);
/* Makes a duckdb_prepared_statement that the host binds only as it runs, and so once, in the transaction that runs it.
 * Its parameters are one row of a duckdb_data_chunk, which may be NULL if it takes none. */
bool qod_node_prepare(qod_node_connection *connection, size_t index, void *parameters, size_t row, void **prepared);
/* Takes the result's columns from a duckdb_pending_result that has no error. */
bool qod_node_note_columns(qod_node_connection *connection, void *pending, qod_node_bound *bound);
/* Ends the statement and leaves its transaction good, unless it `failed` inside one that DuckDB began for it. */
bool qod_node_end(qod_node_connection *connection, bool failed);
/* Keeps the transaction that DuckDB began for the statement under way open when that ends. */
void qod_node_hold_transaction(qod_node_connection *connection);
/* Commits a transaction that was held. */
bool qod_node_commit(qod_node_connection *connection);
/* Rolls back the open transaction, if there is one. */
bool qod_node_roll_back(qod_node_connection *connection);
/* Drops the temporary types in which PIVOTs have kept their values. */
bool qod_node_drop_pivot_types(qod_node_connection *connection);
/* Leaves the open transaction fit only to be rolled back. */
void qod_node_abort_transaction(qod_node_connection *connection);
/* Forgets the statements. */
void qod_node_clear(qod_node_connection *connection);

/* What qod_upload() reads: an ArrowArrayStream that the caller keeps, or NULL. */
bool qod_node_set_upload(qod_node_connection *connection, void *stream);

/* Waits until a duckdb_result has a chunk to fetch, and fails with the error of a worker thread if one has failed. */
bool qod_node_await_chunk(qod_node_connection *connection, void *result);
/* Fills an ArrowSchema. */
bool qod_node_arrow_schema(qod_node_connection *connection, qod_node_side side, void *schema);
/* Outputs a column's type as SQL. */
bool qod_node_type_name(qod_node_connection *connection, qod_node_side side, size_t column);
/* Adds a duckdb_data_chunk to the Arrow batch that is being built, which is to have about `rows` rows. */
bool qod_node_append_arrow(qod_node_connection *connection, void *chunk, size_t rows);
/* Fills an ArrowArray with that batch. */
bool qod_node_finish_arrow(qod_node_connection *connection, void *array);
/* Output the result's types and names, and a duckdb_data_chunk, in DuckDB's serialization. */
bool qod_node_columns(qod_node_connection *connection);
bool qod_node_serialize_chunk(qod_node_connection *connection, void *chunk);

#ifdef __cplusplus
}
#endif
