//! Whether a policy's lookups have changed. It reads today's rows in time travel too, and one that has left a deny list
//! along with the row that it hid would show that row in each earlier version.

use qod_policy::{Name, TableName, metadata_catalog};

use super::conflicts::CHANGES;
use crate::ffi::Instance;

/// Tables and names as they were in one snapshot of a DuckLake.
pub struct Lookups {
    pub catalog: Name,
    pub snapshot: u64,
    pub table_ids: Vec<u64>,
    pub names: Vec<TableName>,
}

impl Lookups {
    /// Whether one of the tables has been changed since, or one of the names given or given up. A snapshot that has expired
    /// may have held either, and so may another catalog.
    pub fn have_changed(&self, instance: Instance) -> Result<bool, String> {
        let Self { catalog, snapshot, table_ids, names } = self;
        let query = |sql: &str| instance.query_metadata(&metadata_catalog(catalog.as_str()), sql);
        let ids = Vec::from_iter(table_ids.iter().map(u64::to_string)).join("|");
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
        let is_named = |[schema, name]: &[String; 2]| names.contains(&TableName::new(catalog.as_str(), schema, name));
        Ok(names.iter().any(|it| it.catalog != *catalog)
            || query(&changed)? != ["false"]
            || query(&moved.join(" UNION "))?.as_chunks().0.iter().any(is_named))
    }
}
