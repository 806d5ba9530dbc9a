//! What a name has stood for: the last SQL of a view or a macro that has lost it, which a DuckLake keeps until snapshots
//! expire, the tables and views that have been renamed from it, and the tables that were dropped with it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moka::sync::Cache;
use qod_policy::{Name, Pattern, STAGING_SUFFIXES, metadata_catalog, quote_identifier, quote_literal};

use super::history::CatalogVersion;
use crate::ffi::Instance;

/// What DuckLake stores in a view for its catalog's name.
const CATALOG_PLACEHOLDER: &str = "{DUCKLAKE_CATALOG}";
const VIEWS: &str =
    "SELECT schema_id, 'view' AS type, view_name AS name, begin_snapshot, sql, 0 AS parameters FROM ducklake_view";
const MACROS: &str =
    "SELECT schema_id, type, macro_name AS name, begin_snapshot, if(type = 'scalar', 'SELECT ' || sql, sql) AS sql,
     coalesce(parameters, 0) AS parameters FROM ducklake_macro JOIN ducklake_macro_impl USING (macro_id) LEFT JOIN
     (SELECT macro_id, impl_id, count(*) AS parameters FROM ducklake_macro_parameters GROUP BY ALL) USING (macro_id, impl_id)";
/// Names fold only these letters, and `lower` would fold more.
const FOLD: &str = "'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz'";
const CACHED_NAMES: u64 = 1024;
const UNUSED_LIFETIME: Duration = Duration::from_secs(600);

static CACHE: LazyLock<Cache<(usize, CodeName), Vec<String>>> =
    LazyLock::new(|| Cache::builder().max_capacity(CACHED_NAMES).time_to_idle(UNUSED_LIFETIME).build());

/// That of a macro, or else of a view or a table, in any schema.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CodeName {
    pub catalog: Name,
    pub version: CatalogVersion,
    pub name: Name,
    pub is_macro: bool,
    /// What could be swapped in counts too: earlier SQL, staging copies, and whatever has replaced a renamed holder.
    pub with_standbys: bool,
}

pub(super) fn forget_all() {
    CACHE.invalidate_all();
}

/// For each thing that has had the name: its schema, a query that reads it, how many parameters it took, and
/// the kind of view or macro, if the query is its own.
pub fn find(instance: Instance, wanted: &CodeName, schema: &Pattern) -> Result<Vec<String>, String> {
    let all = CACHE.try_get_with((instance.address(), wanted.clone()), || load(instance, wanted));
    let all = all.map_err(Arc::unwrap_or_clone)?;
    Ok(all.as_chunks().0.iter().filter(|[found, _, _, _]| schema.matches(found)).flatten().cloned().collect())
}

fn load(instance: Instance, wanted: &CodeName) -> Result<Vec<String>, String> {
    let CodeName { catalog, name, is_macro, with_standbys, .. } = wanted;
    let name = quote_literal(&name.as_str().to_ascii_lowercase());
    let own = quote_literal(&quote_identifier(catalog.as_str()));
    let is_wanted = |column: &str| {
        let suffixes = STAGING_SUFFIXES.iter().filter(|_| *with_standbys);
        let copies =
            suffixes.map(|suffix| format!(" OR starts_with(translate({column}, {FOLD}), {name} || '{suffix}')"));
        format!("(translate({column}, {FOLD}) = {name}{})", String::from_iter(copies))
    };
    let code_in = |versions: &str| {
        format!(
            "SELECT DISTINCT schema_name, replace(sql, '{CATALOG_PLACEHOLDER}', {own}), parameters, type FROM ({versions}) code
             JOIN ducklake_schema USING (schema_id) WHERE {} QUALIFY {with_standbys}
             OR code.begin_snapshot = max(code.begin_snapshot) OVER (PARTITION BY translate(schema_name, {FOLD}), type)",
            is_wanted("name")
        )
    };
    // A holder that was dropped under another name may have been rebuilt there.
    let renamed = |kind: &str| {
        format!(
            r#"SELECT DISTINCT schema_name, 'FROM "' || replace(schema_name, '"', '""') || '"."' || replace(last.{kind}_name, '"', '""') || '"', 0, ''
               FROM (FROM ducklake_{kind} WHERE {kind}_id IN (SELECT {kind}_id FROM ducklake_{kind} WHERE {})
                     QUALIFY begin_snapshot = max(begin_snapshot) OVER (PARTITION BY {kind}_id)) last
               JOIN ducklake_schema USING (schema_id)
               WHERE (last.end_snapshot IS NULL OR {with_standbys}) AND translate(last.{kind}_name, {FOLD}) <> {name}"#,
            is_wanted(&format!("{kind}_name"))
        )
    };
    let tables = format!(
        "SELECT DISTINCT schema_name, 'SELECT 1', 0, '' FROM ducklake_table JOIN ducklake_schema USING (schema_id)
         WHERE translate(table_name, {FOLD}) = {name}"
    );
    let select = if *is_macro {
        code_in(MACROS)
    } else {
        [code_in(VIEWS), renamed("table"), renamed("view"), tables].join(" UNION ALL ")
    };
    instance.query_metadata(&metadata_catalog(catalog.as_str()), &select)
}
