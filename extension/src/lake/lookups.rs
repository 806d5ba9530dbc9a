//! Whether a policy's lookups have changed. It reads today's rows in time travel too, and one that has left a deny list
//! along with the row that it hid would show that row in each earlier version.

use qod_policy::{Name, TableName, metadata_catalog};

use super::conflicts::CHANGES;
use crate::ffi::Instance;

/// Whether, after `snapshot`, a table with one of these ids has been changed, or one of the names in `path` has been given
/// or given up. A snapshot that has expired may have held either.
pub fn have_changed(
    instance: Instance,
    catalog: &Name,
    tables: &[u64],
    path: &[TableName],
    snapshot: u64,
) -> Result<bool, String> {
    let query = |sql: &str| instance.query_metadata(&metadata_catalog(catalog.as_str()), sql);
    let ids = Vec::from_iter(tables.iter().map(u64::to_string)).join("|");
    let changed = format!(
        "SELECT (count(*) < coalesce(max(snapshot_id) - {snapshot}, 0)
        OR count(*) FILTER (regexp_matches(changes_made, '(^|,)({CHANGES}):({ids})(,|$)')) > 0)::VARCHAR
        FROM ducklake_snapshot_changes WHERE snapshot_id > {snapshot}"
    );
    let moved = ["table", "view", "macro"].map(|kind| {
        format!(
            "SELECT schema_name, {kind}_name FROM ducklake_{kind} own JOIN ducklake_schema USING (schema_id)
            WHERE greatest(own.begin_snapshot, own.end_snapshot) > {snapshot}"
        )
    });
    let is_on_path = |[schema, name]: &[String; 2]| path.contains(&TableName::new(catalog.as_str(), schema, name));
    Ok(path.iter().any(|it| it.catalog != *catalog)
        || query(&changed)? != ["false"]
        || query(&moved.join(" UNION "))?.as_chunks().0.iter().any(is_on_path))
}
