//! The SQL that a view or a macro had last, which a DuckLake keeps after a drop or a rename until snapshots expire.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moka::sync::Cache;
use qod_policy::{Name, metadata_catalog, quote_identifier, quote_literal};

use super::history::CatalogVersion;
use crate::ffi::Instance;

/// What DuckLake stores in a view for its catalog's name.
const CATALOG_PLACEHOLDER: &str = "{DUCKLAKE_CATALOG}";
const CACHED_NAMES: u64 = 1024;
const UNUSED_LIFETIME: Duration = Duration::from_secs(600);

static CACHE: LazyLock<Cache<(usize, CodeName), Vec<String>>> =
    LazyLock::new(|| Cache::builder().max_capacity(CACHED_NAMES).time_to_idle(UNUSED_LIFETIME).build());

/// That of a view or a macro, in any schema.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CodeName {
    pub catalog: Name,
    pub version: CatalogVersion,
    pub name: Name,
    pub is_macro: bool,
}

pub(super) fn forget_all() {
    CACHE.invalidate_all();
}

/// Each schema that has had the name, followed by a query.
pub fn find(instance: Instance, wanted: &CodeName) -> Result<Vec<String>, String> {
    CACHE.try_get_with((instance.address(), wanted.clone()), || load(instance, wanted)).map_err(Arc::unwrap_or_clone)
}

fn load(instance: Instance, CodeName { catalog, name, is_macro, .. }: &CodeName) -> Result<Vec<String>, String> {
    let versions = if *is_macro {
        "SELECT schema_id, type, macro_name AS name, begin_snapshot, if(type = 'scalar', 'SELECT ' || sql, sql) AS sql
         FROM ducklake_macro JOIN ducklake_macro_impl USING (macro_id)"
    } else {
        "SELECT schema_id, '' AS type, view_name AS name, begin_snapshot, sql FROM ducklake_view"
    };
    let select = format!(
        "SELECT schema_name, replace(sql, '{CATALOG_PLACEHOLDER}', {}) FROM ({versions}) code
         JOIN ducklake_schema USING (schema_id) WHERE lower(name) = lower({})
         QUALIFY code.begin_snapshot = max(code.begin_snapshot) OVER (PARTITION BY lower(schema_name), type)",
        quote_literal(&quote_identifier(catalog.as_str())),
        quote_literal(name.as_str())
    );
    instance.query_metadata(&metadata_catalog(catalog.as_str()), &select)
}
