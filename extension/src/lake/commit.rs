//! Checks that a DuckLake commit must pass before it becomes visible.
//!
//! DuckLake sends a commit to Postgres as one batch of SQL, which the shim shows to [`before_write`] first. A node makes
//! one commit at a time, so the batch belongs to the [`Expectations`] that [`checked`] is running under.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use qod_policy::{TableName, metadata_catalog, quote_literal};
use qod_protocol::node::bounds;
use qod_protocol::{Failure, FailureKind};

use super::conflicts::{self, Expectations};
use super::queries;
use crate::ffi::Context;
use crate::ffi::engine::{Connection, Database};

/// How a commit's batch starts, up to its snapshot id.
const FIRST_STATEMENT: &str = r#"INSERT INTO "public".ducklake_snapshot VALUES ("#;
/// Marks the end of the batch, which an error quotes whole before it gives the cause.
const END_OF_BATCH: &str = "/* end of commit */";
/// The catalog's tables that hold no definitions. A batch that names any other is tried first.
const DATA_TABLES: [&str; 7] =
    ["snapshot", "data_file", "delete_file", "file", "table_stats", "table_column_stats", "inlined"];
/// The first query of a DuckLake transaction.
const LATEST_SNAPSHOT: &str = "SELECT MAX(snapshot_id)";
/// What Postgres's error holds when another commit came first. Constraints keep their names in every language.
const LOST_RACE: [&str; 3] = ["_pkey", "pg_type_typname_nsp_index", "concurrent update"];
/// DuckLake tries a commit again if its error holds one of these.
const RETRY_WORDS: [&str; 4] = ["primary key", "unique", "conflict", "concurrent"];
/// What DuckLake is told when the cause is kept for the client.
const REFUSED: &str = "qod refused the commit";
const RETRY: &str = "Transaction conflict - another transaction committed first";

/// Called last before each batch is sent, with the snapshot id that it takes. It gives SQL to end the batch with, or
/// refuses the commit.
pub type Finish = Arc<dyn Fn(u64) -> Result<String, Failure> + Send + Sync>;

struct Commit {
    finish: Finish,
    /// That of the last batch that was sent.
    snapshot: Option<u64>,
    database: Database,
    catalog: String,
    /// The catalog's latest snapshot as the commit began.
    latest: Option<u64>,
    expected: Expectations,
    /// As the transaction saw them last.
    definitions: Vec<(TableName, String)>,
    /// The snapshot id that it tried first, which follows the one that the transaction read.
    first_attempt: Option<u64>,
    refusal: Option<Failure>,
    /// Postgres has been sent a batch, and has not refused it.
    may_have_written: bool,
}

static CURRENT: Mutex<Option<Commit>> = Mutex::new(None);

thread_local! {
    /// What the next DuckLake transaction on this thread is to run before its first query.
    static TRIAL: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// What the checks saw of a commit.
pub struct Outcome {
    /// The cause, if a check failed.
    pub refusal: Option<Failure>,
    pub may_have_written: bool,
    /// The snapshot id that it took, if it succeeded. A commit that changes nothing in the catalog has none.
    pub snapshot: Option<u64>,
}

/// Runs `commit`, which commits the transaction of `connection` to `catalog`. No two calls may overlap.
pub fn checked<T>(
    (database, catalog, latest): (Database, &str, Option<u64>),
    connection: Context<'_>,
    mut expected: Expectations,
    finish: Finish,
    commit: impl FnOnce() -> T,
) -> (T, Outcome) {
    expected.policy_names.retain(|name| name.catalog == catalog.into());
    expected.defined.retain(|name| name.catalog == catalog.into());
    let define = |name: &TableName| (name.clone(), connection.definition(name).unwrap_or_else(|error| error));
    let definitions = expected.defined.iter().map(define);
    let (catalog, definitions) = (catalog.to_owned(), definitions.collect());
    *CURRENT.lock() = Some(Commit {
        finish,
        snapshot: None,
        database,
        catalog,
        latest,
        expected,
        definitions,
        first_attempt: None,
        refusal: None,
        may_have_written: false,
    });
    let committed = commit();
    let (refusal, may_have_written, snapshot) =
        CURRENT.lock().take().map_or((None, true, None), |c| (c.refusal, c.may_have_written, c.snapshot));
    (committed, Outcome { refusal, may_have_written, snapshot })
}

fn update(change: impl FnOnce(&mut Commit)) {
    CURRENT.lock().as_mut().map(change);
}

/// The SQL to send in place of `sql`, if that is a commit. An error is for DuckLake.
pub fn before_write(sql: &str) -> Result<Option<String>, String> {
    let Some(snapshot) = sql.strip_prefix(FIRST_STATEMENT).and_then(|rest| rest.split(',').next()?.parse().ok()) else {
        return Ok(None);
    };
    let sql = &queries::keep_bounds_unknown(sql);
    let current = CURRENT.lock().as_mut().map(|commit| {
        commit.may_have_written = false;
        let first = *commit.first_attempt.get_or_insert(snapshot);
        let batch = commit.expected.around(sql, first - 1, snapshot);
        (batch, commit.latest, commit.database, commit.catalog.clone(), commit.definitions.clone())
    });
    let Some((mut batch, latest, database, catalog, definitions)) = current else {
        return Ok(Some(format!("{sql}{END_OF_BATCH}")));
    };
    // Postgres would say so too, unless that snapshot has expired since, which would put this one in the past.
    if latest.is_some_and(|latest| latest >= snapshot) {
        return Err(RETRY.into());
    }
    if changes_definitions(sql) {
        try_out(database, &catalog, (&batch, snapshot), &definitions)?;
        batch += &bounds::drop_wrong_of_commit();
    }
    let finish = CURRENT.lock().as_ref().map(|commit| commit.finish.clone());
    if let Some(finish) = finish {
        batch += &finish(snapshot).map_err(|failure| refuse(failure.kind, failure.message))?;
    }
    update(|commit| (commit.may_have_written, commit.snapshot) = (true, Some(snapshot)));
    Ok(Some(batch + END_OF_BATCH))
}

fn changes_definitions(sql: &str) -> bool {
    sql.split(".ducklake_").skip(1).any(|table| !DATA_TABLES.iter().any(|name| table.starts_with(name)))
}

/// Has a second DuckLake transaction run the batch, load the catalog that results, and roll back.
fn try_out(
    database: Database,
    catalog: &str,
    (batch, snapshot): (&str, u64),
    definitions: &[(TableName, String)],
) -> Result<(), String> {
    // DuckLake caches what it loads by schema version, so this one must never be a real one.
    let version = 1 << 62 | uuid::Uuid::new_v4().as_u64_pair().0 >> 2;
    let batch = format!(
        "/* trial */ {batch} UPDATE public.ducklake_snapshot SET schema_version = {version} \
         WHERE snapshot_id = {snapshot};{END_OF_BATCH}"
    );
    let (metadata, batch) = (quote_literal(&metadata_catalog(catalog)), quote_literal(&batch));
    let mut connection = Connection::open(&database).map_err(|error| error.0)?;
    connection.run("BEGIN").map_err(|error| error.0)?;
    let loader = Context::of(connection.handle());

    TRIAL.set(Some(format!("SET VARIABLE trial = (SELECT count(*) FROM postgres_execute({metadata}, {batch}));")));
    let loaded = loader.definition(&TableName::new(catalog, "main", ""));
    if TRIAL.take().is_some() {
        return Err(refuse(FailureKind::Internal, "the new definitions could not be checked".into()));
    }
    let cause = match loaded {
        // That is Postgres's answer to the batch, or its absence, and DuckLake deals with it as with any.
        Err(error) if error.contains("most recent snapshot") || error.contains("Postgres") => return Err(error),
        Err(error) => format!("the database could not be loaded afterwards ({})", first_line(&error)),
        Ok(_) => match definitions.iter().find_map(|(name, wanted)| difference(wanted, loader.definition(name))) {
            Some(cause) => cause,
            None => return Ok(()),
        },
    };
    Err(refuse(
        FailureKind::Invalid,
        format!(
            "nothing was committed, because DuckLake would store these changes wrongly: {cause}. Write them in \
             another way, such as each ALTER in a transaction of its own"
        ),
    ))
}

fn difference(wanted: &str, stored: Result<String, String>) -> Option<String> {
    let shown = |definition: &str| if definition.is_empty() { "nothing".to_owned() } else { definition.to_owned() };
    match stored {
        Ok(stored) => (stored != wanted).then(|| format!("{} would become {}", shown(wanted), shown(&stored))),
        Err(error) => Some(format!("a definition could not be read back ({})", first_line(&error))),
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

/// Keeps the cause for the client, and returns an error that DuckLake does not retry.
fn refuse(kind: FailureKind, message: String) -> String {
    update(|commit| commit.refusal = Some(Failure::new(kind, message)));
    REFUSED.to_owned()
}

/// Puts the batch that is being tried before the first query of its transaction.
pub fn before_query(sql: &str) -> Option<String> {
    TRIAL.with_borrow_mut(|trial| trial.take_if(|_| sql.contains(LATEST_SNAPSHOT))).map(|trial| trial + sql)
}

/// The error for DuckLake to see in place of a failed batch's. That quotes users' names and values, and DuckLake decides
/// whether to retry by the words in it.
pub fn after_error(message: &str) -> Option<String> {
    let cause = first_line(message.rsplit_once(&format!("{END_OF_BATCH}\": "))?.1);
    update(|commit| commit.may_have_written = false);
    Some(if let Some(conflict) = conflicts::explain(cause) {
        refuse(FailureKind::Conflict, format!("Transaction conflict - {conflict}"))
    } else if LOST_RACE.iter().any(|sign| cause.contains(sign)) {
        RETRY.into()
    } else if RETRY_WORDS.iter().any(|word| cause.to_lowercase().contains(word)) || cause.contains("syntax error") {
        // What Postgres quotes may be the data path.
        let unquoted = cause.split('"').step_by(2).collect::<Vec<_>>().join("…");
        refuse(FailureKind::Invalid, format!("nothing was committed, because the catalog refused it: {unquoted}"))
    } else {
        format!("Failed to execute query \"…\": {cause}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen_by_ducklake(batch: &str, cause: &str) -> String {
        after_error(&format!("Failed to execute query \"{batch}{END_OF_BATCH}\": {cause}")).unwrap()
    }

    fn is_retried(error: &str) -> bool {
        RETRY_WORDS.iter().any(|word| error.to_lowercase().contains(word))
    }

    #[test]
    fn only_a_lost_race_is_retried() {
        assert!(is_retried(&seen_by_ducklake(
            "…",
            "FEHLER: doppelter Schlüsselwert verletzt »ducklake_snapshot_pkey«"
        )));
        assert!(!is_retried(&seen_by_ducklake("VALUES ('a unique conflict_pkey')", "ERROR: permission denied")));
        assert!(!is_retried(&seen_by_ducklake(
            "…",
            r#"ERROR: column name "xmin" conflicts with a system column name"#
        )));
    }

    #[test]
    fn a_batch_is_tried_first_unless_it_only_changes_rows() {
        let names =
            |tables: &[&str]| tables.iter().map(|name| format!("\"public\".ducklake_{name} ")).collect::<String>();
        assert!(!changes_definitions(&names(&["snapshot", "data_file", "file_column_stats", "table_column_stats"])));
        for table in ["table", "column", "view", "macro_impl", "schema", "tag", "sort_info", "something_new"] {
            assert!(changes_definitions(&names(&["snapshot", table])), "{table}");
        }
    }
}
