//! Primary and foreign keys. DuckLake has none; temporary and federated tables may.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::sql::{
    CommandGetCrossReference, CommandGetExportedKeys, CommandGetImportedKeys, CommandGetPrimaryKeys, UpdateDeleteRules,
};
use qod_policy::quote_literal as literal;

use super::Result;
use crate::session::Session;

pub fn primary_schema() -> SchemaRef {
    let key = [Field::new("key_sequence", DataType::Int32, false), Field::new("key_name", DataType::Utf8, true)];
    Arc::new(Schema::new(column_fields("").into_iter().chain(key).collect::<Vec<_>>()))
}

pub fn foreign_schema() -> SchemaRef {
    let key = vec![
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    Arc::new(Schema::new([column_fields("pk_"), column_fields("fk_"), key].concat()))
}

fn column_fields(prefix: &str) -> Vec<Field> {
    let fields = [("catalog_name", true), ("db_schema_name", true), ("table_name", false), ("column_name", false)];
    fields.map(|(name, nullable)| Field::new(format!("{prefix}{name}"), DataType::Utf8, nullable)).into()
}

pub async fn primary(session: &Arc<Session>, command: CommandGetPrimaryKeys) -> Result<RecordBatch> {
    let filter = naming(command.catalog, command.db_schema, "table_name", command.table);
    let sql = format!(
        "SELECT database_name, schema_name, table_name, unnest(constraint_column_names),
                unnest(range(1, len(constraint_column_names) + 1))::INTEGER, constraint_name
         FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY'{filter} ORDER BY 1, 2, 3, 6, 5"
    );
    Ok(concat_batches(&primary_schema(), &session.query(sql).await?)?)
}

pub async fn imported(session: &Arc<Session>, command: CommandGetImportedKeys) -> Result<RecordBatch> {
    foreign(session, naming(command.catalog, command.db_schema, "table_name", command.table)).await
}

pub async fn exported(session: &Arc<Session>, command: CommandGetExportedKeys) -> Result<RecordBatch> {
    foreign(session, naming(command.catalog, command.db_schema, "referenced_table", command.table)).await
}

pub async fn between(session: &Arc<Session>, command: CommandGetCrossReference) -> Result<RecordBatch> {
    let referenced = naming(command.pk_catalog, command.pk_db_schema, "referenced_table", command.pk_table);
    let referring = naming(command.fk_catalog, command.fk_db_schema, "table_name", command.fk_table);
    foreign(session, referenced + &referring).await
}

/// In DuckDB a foreign key stays within its schema, and never cascades.
async fn foreign(session: &Arc<Session>, filter: String) -> Result<RecordBatch> {
    let rule = i32::from(UpdateDeleteRules::NoAction);
    let sql = format!(
        "SELECT database_name, schema_name, referenced_table, unnest(referenced_column_names),
                database_name, schema_name, table_name, unnest(constraint_column_names),
                unnest(range(1, len(constraint_column_names) + 1))::INTEGER, constraint_name, NULL::VARCHAR,
                {rule}::UTINYINT, {rule}::UTINYINT
         FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'{filter} ORDER BY 1, 2, 3, 7, 10, 9"
    );
    Ok(concat_batches(&foreign_schema(), &session.query(sql).await?)?)
}

fn naming(catalog: Option<String>, schema: Option<String>, table_column: &str, table: String) -> String {
    let names = [("database_name", catalog), ("schema_name", schema), (table_column, Some(table))];
    names.into_iter().filter_map(|(column, name)| Some(format!(" AND {column} = {}", literal(&name?)))).collect()
}
