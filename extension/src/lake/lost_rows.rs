//! Whether a policy's lookup has lost rows. It reads today's rows in time travel too, and one that has left a deny list
//! along with the row that it hid would show that row in each earlier version.

use std::collections::HashSet;

use qod_policy::{Name, TableName, metadata_catalog};

use crate::ffi::Instance;

/// Whether, after `snapshot`, the table with this id has had a DELETE or an UPDATE, or one of the tables, views and macros
/// in `path` has been replaced. A snapshot that has expired may have held either.
pub fn since(
    instance: Instance,
    catalog: &Name,
    table: u64,
    path: &HashSet<TableName>,
    snapshot: u64,
) -> Result<bool, String> {
    let query = |sql: &str| instance.query_metadata(&metadata_catalog(catalog.as_str()), sql);
    let deleted = format!(
        "SELECT (count(*) < coalesce(max(snapshot_id) - {snapshot}, 0)
        OR count(*) FILTER (regexp_matches(changes_made, '(^|,)(deleted_from_table|inlined_delete):{table}(,|$)')) > 0
        )::VARCHAR FROM ducklake_snapshot_changes WHERE snapshot_id > {snapshot}"
    );
    let ended = ["table", "view", "macro"].map(|kind| {
        format!(
            "SELECT schema_name, {kind}_name FROM ducklake_{kind} ended JOIN ducklake_schema USING (schema_id)
            WHERE ended.end_snapshot > {snapshot}"
        )
    });
    let is_on_path = |[schema, name]: &[String; 2]| path.contains(&TableName::new(catalog.as_str(), schema, name));
    Ok(query(&deleted)? != ["false"] || query(&ended.join(" UNION "))?.as_chunks().0.iter().any(is_on_path))
}
