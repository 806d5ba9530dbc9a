//! Turns DuckDB's errors into failures that a client may read.

use qod_protocol::node::DatabaseSpec;
use qod_protocol::sql::redact_text;
use qod_protocol::{Failure, FailureKind};

use crate::ffi::engine::EngineError;
use crate::lake::commit::Outcome;

const COMMIT: &str = "TransactionContext Error: Failed to commit";
const CONFLICT: &str = "Transaction conflict";
/// Signs that another commit came first. Constraints keep their names in every language that Postgres speaks.
const RACES: [&str; 7] = [
    CONFLICT,
    "Exceeded the maximum retry",
    "_pkey",
    "qod_one_delete_file",
    "pg_type_typname_nsp_index",
    "deadlock",
    "value that is NULL",
];
/// libpq's words, and the extension's, for a Postgres that is not there.
const DISCONNECTS: [&str; 8] = [
    "Unable to connect to Postgres",
    "server closed the connection",
    "terminating connection",
    "no connection to the server",
    "could not receive data from server",
    "Connection pool timeout",
    "SSL SYSCALL error",
    "SSL connection has been closed",
];
/// On a connection that has died libpq may give no cause at all, and the error ends after the quoted statement.
const NO_CAUSE: &str = "\":";
/// Whatever the cause, Postgres may have committed.
const LAST_STEP: &str = r#"Failed to execute query "COMMIT""#;
/// After a commit's error DuckLake deletes the transaction's files, and an error in that replaces the first. httpfs
/// says this, and "No such file", of a file that is still there when the object store does not answer.
const CLEAN_UP: &str = "Could not remove file";
const STORAGE_FAILED: &str = "the storage failed during the commit, which may or may not have happened";
/// What comes before the cause when DuckLake gives up on a commit, and the signs that the cause lies in its catalog.
const UNSTORABLE: &str = "Failed to commit DuckLake transaction.\n";
const FROM_CATALOG: [&str; 3] = ["ducklake_", "Failed to flush changes", "Failed to execute query"];
const DISK_FULL: [&str; 2] = ["No space left on device", "Disk quota exceeded"];
const NO_ROOM: &str = "the server's disk is full; try again once its operator has made room";
/// httpfs's words for a request that got no answer, or the answer that the store is in trouble.
const STORE_AWAY: [&str; 4] = ["returned HTTP 5", " error for HTTP ", "(HTTP 5", "(HTTP code 5"];
const POSTGRES_ERRORS: [&str; 4] = ["IO Error", "Invalid Error", "Connection Error", "Binder Error: Failed to"];
/// DuckLake reads some results without a look at whether they failed, and DuckDB then puts this before the cause.
const UNCHECKED_RESULT: [&str; 3] = [
    "Invalid Input Error: Attempting to fetch from an unsuccessful query result\nError: ",
    "Invalid Input Error: Attempting to get collection from an unsuccessful query result\n: Error ",
    "Invalid Input Error: Attempting to execute an unsuccessful or closed pending query result\nError: ",
];
const CATALOG_QUERIES: [&str; 3] =
    ["postgres_query('__ducklake_metadata_", r#""public".ducklake_"#, r#""public"."ducklake_"#];
const LOGGED_CHARACTERS: usize = 500;

pub fn invalid(message: String) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

pub fn is_fatal(EngineError(message): &EngineError) -> bool {
    message.starts_with("FATAL Error")
}

pub fn for_client(EngineError(message): EngineError, database: &DatabaseSpec) -> Failure {
    let message = database.redact(&message);
    if let Some(failure) = super::memory::explain(&message) {
        return failure;
    }
    match internal_cause(&message) {
        Some((kind, told)) => {
            if kind != FailureKind::Conflict {
                let cause = message.split("Stack Trace").next().unwrap_or_default();
                eprintln!("{}", redact_text(cause).chars().take(LOGGED_CHARACTERS).collect::<String>());
            }
            Failure::new(kind, told)
        }
        None => {
            let (kind, message) = (kind_of(&message), without_location(without_detail(&message), database));
            if is_remote(&message) && STORE_AWAY.iter().any(|sign| message.contains(sign)) {
                return Failure::new(
                    FailureKind::Unavailable,
                    format!("the object store is away; try again ({message})"),
                );
            }
            let unexplained = kind == FailureKind::Denied && !message.contains("access denied");
            Failure::new(kind, if unexplained { format!("access denied: {message}") } else { message })
        }
    }
}

/// Adds what the checks of a commit know to the failure that DuckDB's error gave.
pub fn of_commit(failure: Failure, outcome: Outcome) -> Failure {
    match outcome.refusal {
        Some(refusal) => refusal,
        None if failure.message == STORAGE_FAILED && !outcome.may_have_written => {
            Failure::new(FailureKind::Conflict, "nothing was committed, and the storage failed too; try again")
        }
        None => failure,
    }
}

/// Postgres quotes the failing row, with columns that are denied and, through a foreign key, of a table that is not granted.
fn without_detail(message: &str) -> &str {
    let start = ["\nDETAIL:", "\nCONTEXT:"].iter().filter_map(|label| message.find(label)).min();
    &message[..start.unwrap_or(message.len())]
}

/// A partition's folder has a stored value in its name, which may be masked. It is escaped as in a URL.
fn without_partitions(message: &str) -> String {
    let hide = |part: &str| part.split_once('=').map_or(part.to_owned(), |(column, _)| format!("{column}=<value>"));
    let of_word = |word: &str| match word.split_once("<data>/") {
        Some((before, path)) => format!("{before}<data>/{}", Vec::from_iter(path.split('/').map(hide)).join("/")),
        None => word.to_owned(),
    };
    Vec::from_iter(message.split(' ').map(of_word)).join(" ")
}

/// An object store's errors give the data path as part of a URL.
fn without_location(message: &str, database: &DatabaseSpec) -> String {
    let message = without_partitions(&message.replace(&database.data_path, "<data>/"));
    let Some(path) = database.data_path.strip_prefix("s3://") else { return message };
    let bucket = path.split('/').next().unwrap_or(path);
    let hidden = |word| if str::contains(word, "://") && str::contains(word, bucket) { "<data>" } else { word };
    if is_remote(&message) { message.split('\'').map(hidden).collect::<Vec<_>>().join("'") } else { message }
}

fn is_remote(message: &str) -> bool {
    message.starts_with("HTTP Error") || message.starts_with("IO Error")
}

/// An error of the catalog or the engine. Its own text quotes addresses, stack traces and the statements that
/// DuckLake sends to Postgres, with other users' values in them, so the client gets other words.
fn internal_cause(message: &str) -> Option<(FailureKind, String)> {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let cause = UNCHECKED_RESULT.iter().find_map(|words| message.strip_prefix(words)).unwrap_or(message);
    let from_postgres = POSTGRES_ERRORS.iter().any(|kind| cause.starts_with(kind));
    let is_lost = has_any(&DISCONNECTS) || message.trim_end().ends_with(NO_CAUSE);
    let (kind, told) = if message.starts_with(COMMIT) {
        if has_any(&RACES) {
            let detail = message.find(CONFLICT).and_then(|start| message[start..].lines().next());
            (FailureKind::Conflict, detail.unwrap_or("Transaction conflict - another transaction committed first"))
        } else if is_lost || message.contains(LAST_STEP) {
            (FailureKind::OutcomeUnknown, "Postgres was lost during the commit, which may or may not have happened")
        } else if has_any(&DISK_FULL) {
            (FailureKind::Exhausted, NO_ROOM)
        } else if message.contains(CLEAN_UP) || has_any(&STORE_AWAY) {
            (FailureKind::OutcomeUnknown, STORAGE_FAILED)
        } else if let Some(cause) = message.split_once(UNSTORABLE).filter(|_| !has_any(&FROM_CATALOG)) {
            let cause = cause.1.lines().next().unwrap_or_default();
            return Some((
                FailureKind::Invalid,
                format!("nothing was committed, because DuckLake cannot store it: {cause}"),
            ));
        } else if message.contains("DuckLake") {
            (FailureKind::Internal, "the catalog refused the commit; the node's log has the cause")
        } else {
            return None;
        }
    } else if from_postgres && is_lost {
        (FailureKind::Unavailable, "the database's Postgres cannot be reached; try again")
    } else if from_postgres && has_any(&DISK_FULL) {
        (FailureKind::Exhausted, NO_ROOM)
    } else if from_postgres && has_any(&CATALOG_QUERIES) {
        (FailureKind::Internal, "the catalog could not be read; the node's log has the cause")
    } else if message.starts_with("INTERNAL Error") || message.starts_with("FATAL Error") {
        (FailureKind::Internal, "DuckDB failed with an internal error; the node's log has the cause")
    } else {
        return None;
    };
    Some((kind, told.to_owned()))
}

fn kind_of(message: &str) -> FailureKind {
    match message.split_once(" Error:").map(|(kind, _)| kind) {
        Some("INTERRUPT") => FailureKind::Cancelled,
        Some("Permission") => FailureKind::Denied,
        _ => FailureKind::Invalid,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_commit_race_is_a_conflict_in_any_language_and_quotes_no_values() {
        let message = format!(
            "{COMMIT}: Failed to commit DuckLake transaction.\nFailed to execute query \"INSERT … 'hidden'\": \
             FEHLER: doppelter Schlüsselwert verletzt »ducklake_snapshot_pkey«"
        );
        let (kind, told) = internal_cause(&message).unwrap();
        assert_eq!(kind, FailureKind::Conflict);
        assert!(!told.contains("hidden"));
    }

    #[test]
    fn a_postgres_that_is_lost_while_ducklake_binds_its_query_is_worth_another_try() {
        let message = "Binder Error: Failed to get data file list from DuckLake: Failed to describe prepared \
            statement: server closed the connection unexpectedly\nLINE 8: SELECT * FROM postgres_query(";
        let (kind, told) = internal_cause(message).unwrap();
        assert_eq!(kind, FailureKind::Unavailable);
        assert!(!told.contains("postgres_query"));
    }

    #[test]
    fn a_postgres_that_is_lost_behind_an_unchecked_result_is_worth_another_try() {
        let message = "Invalid Input Error: Attempting to fetch from an unsuccessful query result\nError: Invalid \
            Error: Failed to prepare COPY \"COPY (SELECT … FROM \"public\".\"ducklake_schema_versions\")\": ";
        let (kind, _) = internal_cause(&format!("{message}server closed the connection unexpectedly")).unwrap();
        assert_eq!(kind, FailureKind::Unavailable);
        let (_, told) = internal_cause(&format!("{message}permission denied")).unwrap();
        assert!(!told.contains("COPY"));
    }

    #[test]
    fn a_statement_that_postgres_fails_without_a_cause_has_lost_its_connection() {
        let kind = |message: String| internal_cause(&message).map(|(kind, _)| kind);
        for statement in ["ROLLBACK", "BEGIN TRANSACTION ISOLATION LEVEL REPEATABLE READ"] {
            let failed = format!("Failed to execute query \"{statement}\": ");
            assert_eq!(kind(format!("{COMMIT}: {failed}")), Some(FailureKind::OutcomeUnknown));
            assert_eq!(kind(format!("Invalid Error: {failed}")), Some(FailureKind::Unavailable));
            assert_eq!(kind(format!("Invalid Input Error: {failed}")), None);
        }
    }

    #[test]
    fn a_commit_whose_error_is_hidden_by_its_clean_up_has_an_unknown_outcome() {
        for cause in [
            "Could not remove file \"/lake/main/t/a.parquet\": No such file or directory",
            "Could not connect to server error for HTTP HEAD to 'http://store/lake/a.parquet'",
        ] {
            let (kind, told) = internal_cause(&format!("{COMMIT}: {cause}")).unwrap();
            assert_eq!(kind, FailureKind::OutcomeUnknown);
            assert!(!told.contains("a.parquet"));
        }
    }

    #[test]
    fn a_users_own_words_do_not_make_an_error_retryable() {
        assert!(internal_cause("Invalid Input Error: Transaction conflict, server closed the connection").is_none());
    }
}
