//! The conflicts between transactions that DuckLake misses, as SQL that fails the second commit in Postgres.

use std::collections::{BTreeSet, HashSet};

use qod_policy::{Name, Pattern, STAGING_SUFFIXES, TableName};

const ROWS_ADDED: &str = "qod_rows_added";
const POLICY_INPUT_CHANGED: &str = "qod_policy_input_changed";
/// What DuckLake calls the changes to a table, in `ducklake_snapshot_changes`.
const INSERTS: &str = "inserted_into_table|inlined_insert";
pub(super) const CHANGES: &str =
    "inserted_into_table|inlined_insert|deleted_from_table|inlined_delete|altered_table|dropped_table";
const HISTORY_EXPIRED: &str = "qod_history_expired";
const RENAMED: &str = "qod_renamed";
const COLUMNS_CHANGED: &str = "qod_columns_changed";

/// What a transaction has relied on or defined so far.
#[derive(Debug, Default)]
pub struct Expectations {
    /// Tables whose rows decided what it writes to them, as DuckLake's table id and the snapshot that was read.
    pub read_for_write: BTreeSet<(u64, u64)>,
    /// The same of those that the policies on its writes have read. A change to one may be a revoke.
    pub policy_inputs: BTreeSet<(u64, u64)>,
    /// The tables, views and macros that those policies have named.
    pub policy_names: HashSet<TableName>,
    /// The names that were followed to make sure that no policy reads what it changes, each with its schema.
    pub followed_names: HashSet<(Pattern, Name)>,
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

    /// Puts the checks around the batch of a transaction that has `read` one snapshot, and is to make the `new` one.
    pub(super) fn around(&self, batch: &str, read: u64, new: u64) -> String {
        // DuckLake sees no conflict between two inserts, so two MERGEs would each add the same new key.
        let mut sql = String::from_iter(self.read_for_write.iter().map(|it| fail_if_changed(*it, INSERTS, ROWS_ADDED)));
        sql.extend(self.policy_inputs.iter().map(|it| fail_if_changed(*it, CHANGES, POLICY_INPUT_CHANGED)));
        if new == read + 1 {
            return sql + batch;
        }
        sql += &history_is_whole(read, new);
        sql.extend(self.policy_names.iter().map(|name| fail_if_given_up(name, read)));
        sql.extend(self.followed_names.iter().map(|(schema, name)| fail_if_code_is_new(schema, name, read)));
        sql += batch;
        sql.extend(["table", "view"].map(|kind| fail_if_renamed(kind, read, new)));
        if !self.defined.is_empty() {
            let checks = [fail_if_copy_is_stale, fail_if_predecessor_is_stale, fail_if_drop_is_stale];
            sql.extend(checks.map(|check| check(read, new)));
        }
        sql
    }
}

/// Which check has failed, going by Postgres's error.
pub(super) fn explain(error: &str) -> Option<&'static str> {
    let causes = [
        (ROWS_ADDED, "another transaction added rows to a table that this one read and wrote"),
        (POLICY_INPUT_CHANGED, "something that a policy reads has changed"),
        (RENAMED, "another transaction renamed what this one changes"),
        (COLUMNS_CHANGED, "another transaction changed the columns of a table that this one drops, replaces or copies"),
        (HISTORY_EXPIRED, "snapshots expired while this transaction was open"),
    ];
    causes.into_iter().find_map(|(code, cause)| error.contains(code).then_some(cause))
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

/// Fails if a view or a macro has got this name since the snapshot that was `read`.
fn fail_if_code_is_new(schema: &Pattern, name: &Name, read: u64) -> String {
    let is = |column: &str, wanted: &str| {
        let wanted = hex::encode(wanted.to_ascii_lowercase());
        format!("convert_to(lower({column} COLLATE \"C\"), 'UTF8') = decode('{wanted}', 'hex')")
    };
    let in_schema = if schema.is_any() { "true".to_owned() } else { is("schema_name", schema.as_str()) };
    let begun = ["view", "macro"].map(|kind| {
        format!(
            "SELECT FROM public.ducklake_{kind} code JOIN public.ducklake_schema USING (schema_id) \
             WHERE code.begin_snapshot > {read} AND {in_schema} AND {}",
            is(&format!("{kind}_name"), name.as_str())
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

/// A staging copy was made from its original's columns as they were in the snapshot that was `read`.
fn fail_if_copy_is_stale(read: u64, new: u64) -> String {
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM public.ducklake_table made, \
         public.ducklake_table old JOIN public.ducklake_column c USING (table_id) \
         WHERE made.begin_snapshot = {new} AND c.end_snapshot > {read} AND c.end_snapshot < {new} \
         AND old.schema_id = made.schema_id AND coalesce(old.end_snapshot, {new}) > {read} \
         AND starts_with(lower(made.table_name), lower(old.table_name)) \
         AND substr(lower(made.table_name), length(old.table_name) + 1) ~ '^({})') \
         THEN RAISE '{COLUMNS_CHANGED}'; END IF; END$$;",
        STAGING_SUFFIXES.join("|")
    )
}

/// A table has got its name on the strength of the columns of those that have had it, or one of its staging names, or its
/// original's. To drop one of those changes nothing.
fn fail_if_predecessor_is_stale(read: u64, new: u64) -> String {
    let stem =
        |table: &str| format!("regexp_replace(lower({table}.table_name), '({}).*', '')", STAGING_SUFFIXES.join("|"));
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM public.ducklake_table made, public.ducklake_table old \
         JOIN public.ducklake_column c USING (table_id) JOIN public.ducklake_table altered USING (table_id) \
         WHERE made.begin_snapshot = {new} AND c.end_snapshot > {read} AND c.end_snapshot < {new} \
         AND altered.begin_snapshot < {new} AND coalesce(altered.end_snapshot, {new}) > c.end_snapshot \
         AND old.schema_id = made.schema_id AND {} = {}) \
         THEN RAISE '{COLUMNS_CHANGED}'; END IF; END$$;",
        stem("made"),
        stem("old")
    )
}

/// A change of a table's columns since the snapshot that was `read` may have put it under a policy of whoever drops it,
/// and is missing from what takes its place.
fn fail_if_drop_is_stale(read: u64, new: u64) -> String {
    format!(
        "DO $$BEGIN IF EXISTS (SELECT FROM public.ducklake_table dropped JOIN public.ducklake_column c USING (table_id) \
         WHERE dropped.end_snapshot = {new} AND (c.begin_snapshot BETWEEN {read} + 1 AND {new} - 1 \
         OR c.end_snapshot BETWEEN {read} + 1 AND {new} - 1)) \
         THEN RAISE '{COLUMNS_CHANGED}'; END IF; END$$;"
    )
}

/// DuckLake finds conflicts in the snapshots since the one that was `read`, and so misses those of any that have expired.
fn history_is_whole(read: u64, new: u64) -> String {
    format!(
        "DO $$BEGIN IF (SELECT count(*) FROM public.ducklake_snapshot WHERE snapshot_id > {read}) < {new} - {read} - 1 \
         THEN RAISE '{HISTORY_EXPIRED}'; END IF; END$$;"
    )
}
