//! Whether a table has lost rows. A policy looks up today's rows in time travel too, and one that has left a deny list
//! along with the row that it hid would show that row in each earlier version.

use qod_policy::{Name, metadata_catalog};

use crate::ffi::Instance;

/// Whether the table with this id has had a DELETE or an UPDATE after `snapshot`, or has replaced another since. A snapshot
/// that has expired may have held either.
pub fn since(instance: Instance, catalog: &Name, table: u64, snapshot: u64) -> Result<bool, String> {
    let sql = format!(
        "SELECT (count(*) < coalesce(max(snapshot_id) - {snapshot}, 0)
        OR count(*) FILTER (regexp_matches(changes_made, '(^|,)(deleted_from_table|inlined_delete):{table}(,|$)')) > 0
        OR EXISTS (FROM ducklake_table own JOIN ducklake_table other USING (schema_id)
            WHERE own.table_id = {table} AND other.table_id <> {table} AND other.end_snapshot > {snapshot}
            AND lower(other.table_name) = lower(own.table_name)))::VARCHAR
        FROM ducklake_snapshot_changes WHERE snapshot_id > {snapshot}"
    );
    Ok(instance.query_metadata(&metadata_catalog(catalog.as_str()), &sql)? != ["false"])
}
