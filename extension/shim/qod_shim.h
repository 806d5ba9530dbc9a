/* The border between the Rust extension and its C++ shim. bindgen reads this file.
 *
 * The shim reports what DuckDB resolved, as questions, and carries out the answers. It decides nothing.
 * No exception leaves a function declared here, and no panic leaves one of the judge's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "node.h"
#include "resources.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
	const char *data;
	size_t size;
} qod_text;

typedef struct qod_instance qod_instance; /* a duckdb::DatabaseInstance */
typedef struct qod_context qod_context;   /* a duckdb::ClientContext */
typedef struct qod_answer qod_answer;     /* a qod::Answer */

/* The comments give each question's words. A table is three words: catalog, schema and name. A handle is one, which
 * QOD_IDENTIFY has given. A lake is two, its oid and its catalog version, which are empty for any other catalog. */
typedef enum {
	QOD_BEGIN,        /* a statement is about to be bound: its transaction's id, and its text */
	QOD_OPENED,       /* each stored catalog that its transaction has used, and its lake */
	QOD_FINISH,       /* its plan has passed the gates */
	QOD_COMMIT,       /* a transaction is about to commit: its id */
	QOD_PIN,          /* the statement leaves state on the connection */
	QOD_ENGINE,       /* the name of a statement type, a plan operator or a built-in function */
	QOD_USER,         /* answered with the principal's name */
	QOD_SETTING,      /* its name; answered with QOD_RESTRICTED if a search path may name only visible schemas */
	QOD_OBJECT,       /* its catalog, schema and name; answered with five words for each policy that must not read it */
	QOD_POLICY_INPUT, /* the same, if one of them does */
	/* A DuckLake, its oid and version, a schema or "*", a name. Answered with four words for each thing that had the
	 * name: its schema, a query that reads it, how many parameters it took, and "view", "scalar" or "table" for code.
	 * With QOD_READ, also for all that could be put in its place. */
	QOD_FORMER_CODE,
	QOD_FORMER_COLUMNS,   /* table, lake; answered with each column that a table of that name is known to have had */
	QOD_CAPTURED_NAME,    /* a view or a macro, and another that the caller's search path finds for a name in it */
	QOD_FALL_THROUGH,     /* a view or a macro, and a schema that was searched before its own and has had its name */
	QOD_AMBIGUOUS_CALL,   /* a macro in a call `x.f()` that has one meaning if x is a schema, and another if a column */
	QOD_AMBIGUOUS_SCHEMA, /* a name in a new search path that both a catalog and a schema have */
	QOD_CODE_IN_INDEX,    /* a table with an index that names a stored macro or type */
	QOD_CODE_IN_SORT_KEY, /* a type that is not built in, a sequence, or a function that names one */
	QOD_COMPUTED_NAME,    /* a function that a table's definition gives a name that is not a literal */
	QOD_CODE_IN_GENERATED_COLUMN, /* one that names a stored macro or type, in a table that is being defined */
	QOD_SHADOW,                   /* a stored object that has, or is to get, a built-in's name */
	QOD_RENAME,                   /* table, new name */
	/* The handles of the tables that are replaced, in one word; then as QOD_IDENTIFY, with the new name. */
	QOD_NEW_NAME,
	/* table, lake, uuid, then for each column its name, its field id and whether it has a default; answered with a
	 * handle. QOD_READ is for its rows, QOD_DESCRIBE for its definition, and QOD_ALTER for a change of its names,
	 * for which each name that it has had, or has been a copy of, follows the handle. */
	QOD_IDENTIFY,
	QOD_COLUMN,        /* handle, column */
	QOD_REDEFINE,      /* handle */
	QOD_RENAME_TABLE,  /* handle, new name */
	QOD_RENAME_COLUMN, /* handle, column, new name */
	QOD_CHANGE_TYPE,   /* handle, a column that gets another type, other than one integer for another */
	QOD_CHANGE_FIELDS, /* handle, a column of which a field is renamed or dropped */
	/* A handle, and the name that a new or a renamed column gets. Answered with the column that it is a copy of, if
	   any. */
	QOD_ADD_COLUMN,
	QOD_ADD_DEFAULT,   /* handle, a new column that has a default */
	QOD_DROP_COLUMN,   /* handle, column */
	QOD_EXPLAIN,       /* handle */
	QOD_FORMER_NAME,   /* table */
	QOD_FORMER_FIELDS, /* table; a column that its filter reads had another type or other fields in the version that is
	                      read */
	/* A table that is read in time travel, and whose policy has a lookup other than an allow list. Then what must not
	 * have changed, or nothing if that cannot be known: a DuckLake, a snapshot, table ids in one word, and three words
	 * for each name. */
	QOD_FORMER_LOOKUPS,
	QOD_LOOKUPS_ELSEWHERE, /* the same, for a table that a transaction reads and such a lookup in another catalog */
	QOD_SNAPSHOT,          /* the id of the snapshot that a scan of a DuckLake table reads */
	QOD_QUOTING_WRITE,     /* table; an error from the write could quote a masked or withheld column */
	QOD_ORIGINALS,     /* a new name; the answer has those that it is a staging name of, if a policy could be on them */
	QOD_COPY,          /* handle; another table is to get one of its staging names */
	QOD_DROP_TABLE,    /* handle */
	QOD_ASSIGN,        /* handle, a column that an update assigns while another is withheld */
	QOD_TIED_COLUMN,   /* table, a column that an update assigns, and a hidden one that a policy ties to it */
	QOD_FILE,          /* a path, then the files that its wildcards match */
	QOD_FILE_TABLE,    /* a path; answered with the table that it is, as three QOD_TEXT, or with nothing */
	QOD_PROTECTION,    /* handle */
	QOD_BROKEN_POLICY, /* table, the binder's error */
	QOD_BAD_NEW_ROW,   /* table */
	QOD_LISTED_ROW,    /* the listing function, then the row's keys */
	QOD_LISTED_TABLE,  /* the listing function, handle */
	/* The statement has a source run SQL: that SQL, and a word unless it is to run outside the transaction. */
	QOD_PASS_THROUGH,
	QOD_CHANGE_STORAGE, /* handle, a column that gets a default, or by which rows are sorted or partitioned */
	/* A handle, then pairs: "insert", "update" or "key" with a column; "rowid" with the type of a stored column of that
	 * name; and "inserts" or "deletes" with nothing. */
	QOD_SOURCE_WRITE,
	/* Of a DuckLake. */
	QOD_STORED_TEXT,   /* texts that go into its catalog */
	QOD_COLUMN_TYPE,   /* the name of a type in a new column */
	QOD_MACRO_DEFAULT, /* the name of the type of a parameter's default */
	QOD_DROP_SCHEMA,   /* its name */
	QOD_TYPE_CHANGE,   /* the names of the old type, or USING for an expression, and of the new */
	QOD_READ_FOR_WRITE /* the ids of a table that a write relies on, or a policy reads, and of the snapshot */
} qod_topic;

typedef enum {
	QOD_NO_KIND,
	QOD_STATEMENT,
	QOD_OPERATOR,
	QOD_SCALAR,
	QOD_AGGREGATE,
	QOD_BUILT_IN_MACRO,
	QOD_TABLE_FUNCTION,
	QOD_PRAGMA,
	QOD_COPY_FORMAT,
	QOD_CATALOG,
	QOD_SCHEMA,
	QOD_TABLE,
	QOD_VIEW,
	QOD_MACRO,
	QOD_TYPE,
	QOD_SEQUENCE,
	QOD_STORED_COLUMN,
	QOD_VIRTUAL_COLUMN
} qod_kind;

typedef enum {
	QOD_DESCRIBE,
	QOD_READ,
	QOD_WRITE, /* of a setting: for the session */
	QOD_CREATE,
	QOD_ALTER, /* of a setting: for the whole database */
	QOD_PLAIN_SCAN
} qod_use;

typedef enum {
	QOD_FOR_USER,
	QOD_FOR_POLICY,
	/* Stored SQL that the statement does not name. */
	QOD_FOR_STORED_SQL,
	/* The shim wants to know what the user could do; the statement does not do it. */
	QOD_FOR_PROBE
} qod_asker;

typedef struct {
	qod_topic topic;
	qod_kind kind;
	qod_use use;
	qod_asker asker;
	const qod_text *words;
	size_t word_count;
} qod_question;

/* An answer is a list of these, each with a text. */
typedef enum {
	QOD_REFUSAL,
	QOD_TEXT,
	QOD_NULL,
	/* To QOD_BEGIN: the principal is no superuser. */
	QOD_RESTRICTED,
	/* To QOD_BEGIN: their access has changed during the transaction, so QOD_OPENED is wanted. */
	QOD_CHANGED_ACCESS,
	/* To QOD_PROTECTION. The n-th of each filter's field go together, as do those of a mask. The n-th value is that
	 * of $qod_n. */
	QOD_FILTER,
	QOD_FILTER_QUALIFIER,
	QOD_FILTER_GROUP,
	QOD_MASKED_COLUMN,
	QOD_MASK,
	QOD_MASK_QUALIFIER,
	QOD_WITHHELD_COLUMN,
	QOD_VALUE,
	/* What the SQL calls a column, where that is not its name. */
	QOD_ALIASED_COLUMN,
	QOD_COLUMN_ALIAS,
	/* To QOD_LISTED_ROW and QOD_LISTED_TABLE. */
	QOD_HIDE,
	QOD_PRIVATE_COLUMN,
	QOD_ASK_OF_TABLE,
	/* A column that is private if the view names something hidden. */
	QOD_IF_VIEW_READS_HIDDEN,
	/* The n-th column gets the n-th oid. */
	QOD_OID_COLUMN,
	QOD_OID,
	/* To `classify`: what a function's guard has to report besides the call. */
	QOD_NO_GUARD,
	QOD_OPENS_FILES,
	QOD_NAMES_TABLE,
	QOD_NAMES_CATALOG,
	QOD_NAMES_SETTING,
	QOD_UPKEEP,
	QOD_LISTING,
	QOD_KEY_COLUMN
} qod_part;

void qod_answer_add(qod_answer *answer, qod_part part, qod_text text);
size_t qod_answer_size(const qod_answer *answer);
qod_text qod_answer_text(const qod_answer *answer, size_t index);
qod_answer *qod_answer_new(void);
void qod_answer_free(qod_answer *answer);

/* Rust's side. A guard and a procedure are Rust's objects, which the shim holds until it releases them. */
typedef struct {
	void (*ask)(const void *guard, const qod_question *question, qod_answer *answer);
	void (*release_guard)(const void *guard);
	void (*classify)(qod_kind kind, qod_text name, qod_answer *answer);
	/* Answers with the cells of its rows, or with a refusal. */
	void (*call)(const void *procedure, qod_context *context, const qod_text *arguments, size_t count,
	             qod_answer *rows);
	void (*release_procedure)(const void *procedure);
} qod_judge;

/* A function below that returns false has failed, and has left the reason in `out`. */

/* Take a duckdb_database and a duckdb_connection. */
qod_instance *qod_instance_of(void *database);
qod_context *qod_context_of(void *connection);
qod_instance *qod_instance_of_context(qod_context *context);

/* Hooks gates 2 and 3 into the planner. They do nothing on a connection that is not confined. */
bool qod_install(qod_instance *instance, const qod_judge *judge, qod_answer *out);
/* Puts gate 1 on every function in the catalog, and on those of extensions that are loaded later. */
bool qod_arm(qod_instance *instance, qod_answer *out);
/* Has the parser wrap statements for gate 2, where no node server is there to do it. */
bool qod_wrap_in_parser(qod_context *context, qod_answer *out);
/* As USE, but the schema need not exist. */
bool qod_use_schema(qod_context *context, qod_text catalog, qod_text schema, qod_answer *out);

/* Takes the guard, even when it fails. `standalone` allows for statements that were parsed before the login. */
bool qod_confine(qod_context *context, const void *guard, bool standalone, qod_answer *out);
/* NULL if the connection is trusted. */
const void *qod_guard_of(qod_context *context);

/* Adds a table function that takes `arguments` strings, and takes the procedure. `columns` alternates names and types.
 * One that is `pure` is called while its statement binds, and may use the functions below. */
bool qod_add_procedure(qod_instance *instance, qod_text name, size_t arguments, const qod_text *columns, size_t count,
                       bool pure, const void *procedure, qod_answer *out);

/* Puts `sql` through the gates under another guard, which it takes, and runs none of it. */
bool qod_rehearse(qod_context *context, const void *guard, qod_text sql, qod_answer *out);
/* Asks a guard, which it takes, whether the object of this catalog, schema and name may be changed as things now are.
 */
bool qod_require_change(qod_instance *instance, const void *guard, qod_kind kind, qod_use use, const qod_text *name,
                        qod_answer *out);
/* Parses a policy's SQL. */
bool qod_parse_policy(qod_text sql, qod_answer *out);
/* Outputs the catalog, schema, name and kind of each table and view in `catalog`, or in all for "*". */
bool qod_list_tables(qod_context *context, qod_text catalog, qod_answer *out);
/* Outputs the names of all the statement types or plan operators that the engine has. */
bool qod_list_engine(qod_kind kind, qod_answer *out);

#include "ducklake/ducklake.h"

#ifdef __cplusplus
}
#endif
