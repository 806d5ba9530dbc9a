//! The names in a database and its sources, for an admin who writes grants. It tells nothing of their rows.

use qod_policy::{Grant, Name, Pattern, Role, Table, TableName, Verb, quote_literal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Job, Lake, json_value, metadata};
use crate::access::surroundings;
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::service::Service;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    name: String,
    is_source: bool,
    schemas: Vec<CatalogSchema>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct CatalogSchema {
    name: String,
    tables: Vec<CatalogTable>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CatalogTable {
    name: String,
    is_view: bool,
    columns: Vec<CatalogColumn>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct CatalogColumn {
    name: String,
    r#type: String,
}

#[derive(Deserialize)]
struct Row {
    catalog: String,
}

impl Service {
    pub async fn catalogs(&self, permit: &Permit, database: &str) -> Result<Vec<Catalog>> {
        self.catalogs_of(&self.lake(permit, database).await?).await
    }

    /// The tables of a database itself, with every name that they and their columns have had. Time travel shows
    /// dropped columns, so those count.
    pub async fn lake_tables(&self, lake: &Lake) -> Result<Vec<Table>> {
        let tables = sqlx::query_as(
            "SELECT schema_name::text, table_name::text, names, columns FROM ducklake_table t
             JOIN ducklake_schema USING (schema_id)
             JOIN (SELECT table_id, array_agg(DISTINCT table_name::text) FROM ducklake_table GROUP BY 1) n (table_id, names)
                 USING (table_id)
             JOIN (SELECT table_id, array_agg(DISTINCT column_name::text) FROM ducklake_column
                   WHERE parent_column IS NULL GROUP BY 1) c (table_id, columns) USING (table_id)
             WHERE t.end_snapshot IS NULL",
        );
        let mut catalog = self.connect_to_catalog(lake).await?;
        let tables: Vec<(String, String, Vec<String>, Vec<String>)> =
            tables.fetch_all(&mut catalog).await.map_err(metadata::failed)?;
        let table = |(schema, name, names, columns): (String, String, Vec<String>, Vec<String>)| Table {
            other_names: names.into_iter().map(Name::from).collect(),
            ..Table::named(TableName::new(&lake.spec.name, &schema, &name), columns.into_iter().map(Name::from))
        };
        Ok(tables.into_iter().map(table).collect())
    }

    pub async fn source_tables(&self, lake: &Lake) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for source in self.catalogs_of(lake).await?.into_iter().filter(|catalog| catalog.is_source) {
            for CatalogSchema { name: schema, tables: listed } in source.schemas {
                tables.extend(listed.into_iter().map(|table| {
                    let columns = table.columns.into_iter().map(|column| column.name.into());
                    Table::named(TableName::new(&source.name, &schema, &table.name), columns)
                }));
            }
        }
        Ok(tables)
    }

    async fn catalogs_of(&self, lake: &Lake) -> Result<Vec<Catalog>> {
        let own = quote_literal(&lake.spec.name);
        let aliases: String =
            lake.spec.sources.iter().map(|source| format!(", {}", quote_literal(&source.alias))).collect();
        // Listing a view's columns binds a tenant's SQL, so it is done through the gates, as one who can read nothing.
        let mut verdict = surroundings(&mut *self.store.quick.acquire().await?, lake.id).await?;
        let permissions = verdict.databases.iter().chain(&verdict.sources).map(|catalog| Grant {
            catalog: catalog.as_str().into(),
            schema: Pattern::any(),
            table: Pattern::any(),
            verb: Verb::Ddl,
        });
        verdict.roles = vec![Role { permissions: permissions.collect(), ..Role::default() }];
        let verdict = json_value(&verdict)?;
        let sql = format!(
            "USE memory.main;
            SET VARIABLE confined = (FROM qod_assume({verdict}));
            WITH tables AS (
                SELECT database_name, schema_name, {{
                    name: table_name,
                    isView: bool_or(is_view IS NOT NULL),
                    columns: coalesce(
                        list({{name: column_name, type: data_type}} ORDER BY column_index) FILTER (is_view IS NULL), [])
                }} AS entry
                FROM (
                    FROM duckdb_columns() UNION ALL BY NAME
                    SELECT database_name, schema_name, view_name AS table_name, true AS is_view FROM duckdb_views()
                ) WHERE database_name IN ({own}{aliases})
                GROUP BY database_name, schema_name, table_name
            ), schemas AS (
                SELECT database_name, {{
                    name: schema_name,
                    tables: coalesce(list(entry ORDER BY entry.name) FILTER (entry IS NOT NULL), [])
                }} AS entry
                FROM duckdb_schemas() LEFT JOIN tables USING (database_name, schema_name)
                WHERE database_name IN ({own}{aliases}) AND schema_name NOT IN ('information_schema', 'pg_catalog')
                GROUP BY database_name, schema_name
            )
            SELECT to_json({{
                name: database_name, isSource: database_name <> {own}, schemas: list(entry ORDER BY entry.name)
            }}) || '' AS catalog
            FROM schemas GROUP BY database_name ORDER BY database_name <> {own}, database_name"
        );
        let rows: Vec<Row> = self.engines.run(Job::Inspect(lake), &sql).await?;
        rows.iter().map(|row| serde_json::from_str(&row.catalog).map_err(Error::internal)).collect()
    }
}
