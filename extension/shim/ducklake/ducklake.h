/* The hooks that work around DuckLake's faults. qod_shim.h includes this, and declares the types that it uses. */
#pragma once

typedef enum {
	/* SQL that DuckLake is about to run on its catalog. Answered with other SQL as QOD_TEXT, or with nothing. */
	QOD_CATALOG_QUERY,
	/* SQL that DuckLake is about to send to Postgres to change the catalog. Answered likewise, or with a refusal. */
	QOD_CATALOG_WRITE,
	/* The error that such SQL ended in. Answered with the error for DuckLake to see, or with nothing. */
	QOD_CATALOG_ERROR
} qod_catalog_event;

typedef void (*qod_catalog_hook)(qod_catalog_event event, qod_text text, qod_answer *answer);

/* Passes those events to `hook`, for the life of the process. */
bool qod_hook_catalog(qod_instance *instance, qod_catalog_hook hook, qod_answer *out);

/* Outputs the definition of a table or view as the connection's open transaction sees it, or nothing if there is none.
 * `name` is three texts. It fails if the catalog cannot be loaded. */
bool qod_definition(qod_context *context, const qod_text *name, qod_answer *out);

/* Outputs DuckDB's name for the type of an attached catalog, or nothing. */
bool qod_catalog_type(qod_instance *instance, qod_text catalog, qod_answer *out);
/* Outputs the cells of a query. */
bool qod_query(qod_instance *instance, qod_text sql, qod_answer *out);
/* The same for one on the tables that hold a DuckLake's catalog, which it names unqualified. */
bool qod_query_metadata(qod_instance *instance, qod_text usual_catalog, qod_text sql, qod_answer *out);
