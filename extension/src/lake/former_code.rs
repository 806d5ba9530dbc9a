//! The SQL that a view or a macro had last, which a DuckLake keeps after a drop or a rename until snapshots expire.

use qod_policy::{Name, metadata_catalog, quote_identifier, quote_literal};

use crate::ffi::Instance;

/// What DuckLake stores in a view for its catalog's name.
const CATALOG_PLACEHOLDER: &str = "{DUCKLAKE_CATALOG}";

/// A query for each schema that has had a view of this name, or with `is_call` a macro.
pub fn queries(instance: Instance, catalog: &Name, name: &str, is_call: bool) -> Result<Vec<String>, String> {
    let versions = if is_call {
        "SELECT schema_id, type, macro_name AS name, begin_snapshot, if(type = 'scalar', 'SELECT ' || sql, sql) AS sql
         FROM ducklake_macro JOIN ducklake_macro_impl USING (macro_id)"
    } else {
        "SELECT schema_id, '' AS type, view_name AS name, begin_snapshot, sql FROM ducklake_view"
    };
    let select = format!(
        "SELECT sql FROM ({versions}) WHERE lower(name) = lower({})
         QUALIFY begin_snapshot = max(begin_snapshot) OVER (PARTITION BY schema_id, type)",
        quote_literal(name)
    );
    let stored = instance.query_metadata(&metadata_catalog(catalog.as_str()), &select)?;
    Ok(stored.iter().map(|sql| sql.replace(CATALOG_PLACEHOLDER, &quote_identifier(catalog.as_str()))).collect())
}
