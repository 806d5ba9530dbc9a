//! Checks that a DuckLake commit must pass before it becomes visible.
//!
//! DuckLake sends a commit to Postgres as one batch of SQL, which the shim shows to [`before_write`] first. A node makes
//! one commit at a time, so the batch belongs to the [`Expectations`] that [`checked`] is running under.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use qod_policy::{Name, TableName, metadata_catalog, quote_literal};
use qod_protocol::node::bounds;
use qod_protocol::{Failure, FailureKind};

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
const ROWS_ADDED: &str = "qod_rows_added";
const POLICY_INPUT_CHANGED: &str = "qod_policy_input_changed";
/// What DuckLake calls the changes to a table, in `ducklake_snapshot_changes`.
const INSERTS: &str = "inserted_into_table|inlined_insert";
const CHANGES: &str =
    "inserted_into_table|inlined_insert|deleted_from_table|inlined_delete|altered_table|dropped_table";
const HISTORY_EXPIRED: &str = "qod_history_expired";
const RENAMED: &str = "qod_renamed";

/// What a transaction has relied on or defined so far.
#[derive(Debug, Default)]
pub struct Expectations {
    /// Tables whose rows decided what it writes to them, as DuckLake's table id and the snapshot that was read.
    pub read_for_write: BTreeSet<(u64, u64)>,
    /// The same of those that the policies on its writes have read. A change to one may be a revoke.
    pub policy_inputs: BTreeSet<(u64, u64)>,
    /// The tables, views and macros that those policies have named.
    pub policy_names: HashSet<TableName>,
    /// The names that were followed to make sure that no policy reads what it changes.
    pub followed_names: HashSet<Name>,
    /// Tables, views and macros that it created, changed or dropped.
    pub defined: Vec<TableName>,
}

impl Expectations {
    pub fn extend(&mut self, more: Self) {
        self.read_for_write.extend(more.read_for_write);
        self.policy_inputs.extend(more.policy_inputs);
        self.policy_names.extend(more.policy_names);
        self.followed_names.extend(more.followed_names);
        self.defined.extend(more.defined);
    }
}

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
    /// SQL that fails if another commit has changed what this one relies on.
    checks: String,
    policy_names: Vec<TableName>,
    followed_names: HashSet<Name>,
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
    Expectations { read_for_write, policy_inputs, policy_names, followed_names, defined }: Expectations,
    finish: Finish,
    commit: impl FnOnce() -> T,
) -> (T, Outcome) {
    let own = defined.into_iter().filter(|name| name.catalog == catalog.into());
    let definitions = own.map(|name| (name.clone(), connection.definition(&name).unwrap_or_else(|error| error)));
    let policy_names = policy_names.into_iter().filter(|name| name.catalog == catalog.into()).collect();
    let (catalog, definitions) = (catalog.to_owned(), definitions.collect());
    // DuckLake sees no conflict between two inserts, so two MERGEs would each add the same new key.
    let checks = read_for_write.into_iter().map(|read| fail_if_changed(read, INSERTS, ROWS_ADDED));
    let checks =
        checks.chain(policy_inputs.into_iter().map(|read| fail_if_changed(read, CHANGES, POLICY_INPUT_CHANGED)));
    *CURRENT.lock() = Some(Commit {
        finish,
        snapshot: None,
        database,
        catalog,
        latest,
        checks: checks.collect(),
        policy_names,
        followed_names,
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
        let mut checks = commit.checks.clone();
        if snapshot > first {
            checks += &history_is_whole(first - 1, snapshot);
            checks.extend(commit.policy_names.iter().map(|name| fail_if_given_up(name, first - 1)));
            checks.extend(commit.followed_names.iter().map(|name| fail_if_code_is_new(name, first - 1)));
        }
        (checks, first, commit.latest, commit.database, commit.catalog.clone(), commit.definitions.clone())
    });
    let Some((checks, first, latest, database, catalog, definitions)) = current else {
        return Ok(Some(format!("{sql}{END_OF_BATCH}")));
    };
    // Postgres would say so too, unless that snapshot has expired since, which would put this one in the past.
    if latest.is_some_and(|latest| latest >= snapshot) {
        return Err(RETRY.into());
    }
    let mut batch = format!("{checks}{sql}");
    if snapshot > first {
        batch += &["table", "view"].map(|kind| fail_if_renamed(kind, first - 1, snapshot)).concat();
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

fn fail_if_changed((table, snapshot): (u64, u64), changes: &str, error: &str) -> String {
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM public.ducklake_snapshot_changes WHERE snapshot_id > {snapshot} \
         AND changes_made ~ '(^|,)({changes}):{table}(,|$)') \
         THEN RAISE '{error}'; END IF; END$$;"
    )
}

/// Fails if a table, view or macro has been dropped, replaced or renamed since the snapshot that was `read`.
fn fail_if_given_up(name: &TableName, read: u64) -> String {
    // In hex, a name cannot end the block.
    let [schema, name] = [&name.schema, &name.table].map(|part| hex::encode(part.as_str()));
    let ended = ["table", "view", "macro"].map(|kind| {
        format!("SELECT schema_id, {kind}_name AS name FROM public.ducklake_{kind} WHERE end_snapshot > {read}")
    });
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM ({}) ended JOIN public.ducklake_schema USING (schema_id) \
         WHERE convert_to(name, 'UTF8') = decode('{name}', 'hex') AND convert_to(schema_name, 'UTF8') = decode('{schema}', 'hex')) \
         THEN RAISE '{POLICY_INPUT_CHANGED}'; END IF; END$$;",
        ended.join(" UNION ALL ")
    )
}

/// Fails if a view or a macro in any schema has got this name since the snapshot that was `read`.
fn fail_if_code_is_new(name: &Name, read: u64) -> String {
    let name = hex::encode(name.as_str().to_ascii_lowercase());
    let begun = ["view", "macro"].map(|kind| {
        format!(
            "SELECT FROM public.ducklake_{kind} WHERE begin_snapshot > {read} \
             AND convert_to(lower({kind}_name COLLATE \"C\"), 'UTF8') = decode('{name}', 'hex')"
        )
    });
    format!("DO $$BEGIN IF EXISTS ({}) THEN RAISE '{POLICY_INPUT_CHANGED}'; END IF; END$$;", begun.join(" UNION ALL "))
}

/// DuckLake goes by ids, so it would change a table or view that has had another name, with other grants and policies,
/// since the snapshot that was `read`. This looks at what the `new` snapshot has written.
fn fail_if_renamed(kind: &str, read: u64, new: u64) -> String {
    let changes = if kind == "view" { "altered_view" } else { CHANGES };
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM public.ducklake_{kind}, public.ducklake_snapshot_changes \
         WHERE snapshot_id = {new} AND begin_snapshot > {read} AND begin_snapshot < {new} \
         AND (end_snapshot = {new} OR changes_made ~ ('(^|,)({changes}):' || {kind}_id || '(,|$)'))) \
         THEN RAISE '{RENAMED}'; END IF; END$$;"
    )
}

/// DuckLake finds conflicts in the snapshots since the one that was `read`, and so misses those of any that have expired.
fn history_is_whole(read: u64, new: u64) -> String {
    format!(
        "DO $$BEGIN IF (SELECT count(*) FROM public.ducklake_snapshot WHERE snapshot_id > {read}) < {new} - {read} - 1 \
         THEN RAISE '{HISTORY_EXPIRED}'; END IF; END$$;"
    )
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
    Some(if cause.contains(ROWS_ADDED) {
        let cause = "Transaction conflict - another transaction added rows to a table that this one read and wrote";
        refuse(FailureKind::Conflict, cause.into())
    } else if cause.contains(POLICY_INPUT_CHANGED) {
        refuse(FailureKind::Conflict, "Transaction conflict - something that a policy reads has changed".into())
    } else if cause.contains(RENAMED) {
        refuse(FailureKind::Conflict, "Transaction conflict - another transaction renamed what this one changes".into())
    } else if cause.contains(HISTORY_EXPIRED) {
        refuse(FailureKind::Conflict, "Transaction conflict - snapshots expired while this transaction was open".into())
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
