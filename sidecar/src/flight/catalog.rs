//! Catalogs, schemas and tables. They are read as the user, so the node's gates leave out what is not granted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow_flight::sql::metadata::{GetDbSchemasBuilder, GetTablesBuilder};
use arrow_flight::sql::{CommandGetCatalogs, CommandGetDbSchemas, CommandGetTableTypes, CommandGetTables};
use qod_policy::quote_literal as literal;
use qod_protocol::FailureKind;
use qod_protocol::sql::{Token, tokens};
use tonic::metadata::MetadataMap;
use uuid::Uuid;

use super::Result;
use crate::session::Session;

const TABLE_TYPES: [&str; 3] = ["LOCAL TEMPORARY", "TABLE", "VIEW"];
const NO_FILTER: Option<String> = None;

pub async fn catalogs(session: &Arc<Session>, command: CommandGetCatalogs) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    for [name] in session.query_text("SELECT database_name FROM duckdb_databases() WHERE NOT internal").await? {
        builder.append(name);
    }
    Ok(builder.build()?)
}

pub async fn schemas(session: &Arc<Session>, command: CommandGetDbSchemas) -> Result<RecordBatch> {
    let filter = matching([("database_name", &command.catalog), ("schema_name", &command.db_schema_filter_pattern)]);
    let sql = format!(
        "SELECT database_name, schema_name FROM duckdb_schemas() WHERE database_name NOT IN ('system', 'temp'){filter}"
    );
    let mut builder = GetDbSchemasBuilder::new(NO_FILTER, NO_FILTER);
    for [catalog, schema] in session.query_text(sql).await? {
        builder.append(catalog, schema);
    }
    Ok(builder.build()?)
}

/// JDBC and ODBC tools look for `TABLE`, and SQLAlchemy's ADBC dialect for `table`.
#[derive(Clone, Copy)]
pub enum TypeCase {
    Upper,
    Lower,
}

impl TypeCase {
    pub fn asked_by(headers: &MetadataMap) -> Self {
        if headers.get("x-qod-table-types").is_some_and(|value| value == "lowercase") {
            Self::Lower
        } else {
            Self::Upper
        }
    }

    fn spell(self, table_type: &str) -> String {
        match self {
            Self::Upper => table_type.to_uppercase(),
            Self::Lower => table_type.to_lowercase(),
        }
    }
}

pub fn table_types(command: CommandGetTableTypes, case: TypeCase) -> Result<RecordBatch> {
    let mut builder = command.into_builder();
    TABLE_TYPES.iter().for_each(|name| builder.append(case.spell(name)));
    Ok(builder.build()?)
}

pub async fn tables(session: &Arc<Session>, command: CommandGetTables, case: TypeCase) -> Result<RecordBatch> {
    let matches = |table_column| {
        matching([
            ("database_name", &command.catalog),
            ("schema_name", &command.db_schema_filter_pattern),
            (table_column, &command.table_name_filter_pattern),
        ])
    };
    let (table_filter, view_filter) = (matches("table_name"), matches("view_name"));
    // For `duckdb_tables()`, DuckLake would ask Postgres for the size of each table, one by one.
    let sql = format!(
        "SELECT DISTINCT database_name, schema_name, table_name,
                CASE database_name WHEN 'temp' THEN 'LOCAL TEMPORARY' ELSE 'TABLE' END
         FROM duckdb_columns()
         ANTI JOIN (SELECT database_name, schema_name, view_name AS table_name FROM duckdb_views())
         USING (database_name, schema_name, table_name)
         WHERE NOT internal{table_filter}
         UNION ALL
         SELECT database_name, schema_name, view_name, 'VIEW' FROM duckdb_views() WHERE NOT internal{view_filter}"
    );
    let tables = session.query_text(sql).await?;
    let mut columns = if command.include_schema { columns(session, &table_filter).await? } else { HashMap::new() };

    // `BASE TABLE` is what information_schema calls a table.
    let types = command.table_types.iter().map(|name| case.spell(&name.to_uppercase().replace("BASE TABLE", "TABLE")));
    let mut builder = GetTablesBuilder::new(NO_FILTER, NO_FILTER, NO_FILTER, types, command.include_schema);
    for [catalog, schema, table, table_type] in tables {
        let name = [catalog, schema, table];
        let fields = columns.remove(&name).unwrap_or_default();
        builder.append(&name[0], &name[1], &name[2], case.spell(&table_type), &Schema::new(fields))?;
    }
    Ok(builder.build()?)
}

/// The columns of every table that passes the filter, in two statements however many tables there are.
async fn columns(session: &Arc<Session>, filter: &str) -> Result<HashMap<[String; 3], Vec<Field>>> {
    let sql = format!(
        "SELECT database_name, schema_name, table_name, column_name, data_type, is_nullable, comment
         FROM duckdb_columns() WHERE NOT internal{filter} ORDER BY column_index"
    );
    let rows: Vec<[String; 7]> = session.query_text(sql).await?;
    let types = arrow_types(session, rows.iter().map(|row| row[4].clone()).collect()).await?;

    let mut tables: HashMap<_, Vec<_>> = HashMap::new();
    for [catalog, schema, table, column, type_name, nullable, comment] in rows {
        let data_type = types.get(&type_name).cloned().unwrap_or(DataType::Null);
        let (precision, scale) = precision_and_scale(&data_type).unzip();
        let (precision, scale) = (precision.map(|digits| digits.to_string()), scale.map(|digits| digits.to_string()));
        let (nullable, comment) = (nullable == "true", Some(comment).filter(|comment| !comment.is_empty()));
        let metadata = [
            ("CATALOG_NAME", Some(catalog.clone())),
            // The specification has the first name, and Arrow's libraries the second.
            ("DB_SCHEMA_NAME", Some(schema.clone())),
            ("SCHEMA_NAME", Some(schema.clone())),
            ("TABLE_NAME", Some(table.clone())),
            ("TYPE_NAME", Some(type_name)),
            ("PRECISION", precision),
            ("SCALE", scale),
            ("IS_AUTO_INCREMENT", Some("0".into())),
            ("REMARKS", comment),
        ];
        let metadata =
            metadata.into_iter().filter_map(|(key, value)| Some((format!("ARROW:FLIGHT:SQL:{key}"), value?)));
        let field = Field::new(column, data_type, nullable).with_metadata(metadata.collect());
        tables.entry([catalog, schema, table]).or_default().push(field);
    }
    Ok(tables)
}

/// Asks the node, so that a column is listed with the very type in which a query returns it.
async fn arrow_types(session: &Arc<Session>, names: BTreeSet<String>) -> Result<HashMap<String, DataType>> {
    let (mut types, mut pending) =
        (HashMap::new(), vec![Vec::from_iter(names.into_iter().filter(|name| is_type_name(name)))]);
    while let Some(mut names) = pending.pop().filter(|names| !names.is_empty()) {
        let casts: Vec<_> =
            names.iter().enumerate().map(|(index, name)| format!("CAST(NULL AS {name}) AS c{index}")).collect();
        match session.describe(Uuid::now_v7(), format!("SELECT {}", casts.join(", ")).into()).await {
            Ok(described) => {
                types.extend(names.into_iter().zip(described.columns.fields().iter().map(|it| it.data_type().clone())));
            }
            // A view's column can have a type that SQL cannot spell, such as a struct with no names. That is left out.
            Err(failure) if failure.kind == FailureKind::Invalid && names.len() == 1 => {}
            Err(failure) if failure.kind == FailureKind::Invalid => {
                pending.extend([names.split_off(names.len() / 2), names]);
            }
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(types)
}

/// Whether the text, inside a cast, can be nothing but a type. DuckDB quotes fields and labels, but not a stored type's name.
fn is_type_name(name: &str) -> bool {
    let cast = format!("({name})");
    // For each open parenthesis, whether it holds types rather than constants.
    let (mut open, mut before) = (Vec::new(), None);
    for token in tokens(&cast) {
        let follows = |words| before.is_some_and(|it: Token| it.is_any(words));
        let holds_types = open.last() == Some(&true);
        match token {
            Token::Symbol('(') if before.is_none() => open.push(true),
            _ if open.is_empty() => return false,
            Token::Symbol('(') if follows(&["struct", "map", "union"]) => open.push(true),
            Token::Symbol('(') if follows(&["decimal", "enum", "geometry"]) => open.push(false),
            Token::Symbol(')') => drop(open.pop()),
            Token::Symbol(',' | '[' | ']') | Token::Literal => {}
            Token::Word(word) if holds_types || word.parse::<u8>().is_ok() => {}
            Token::Quoted(_) if holds_types => {}
            _ => return false,
        }
        before = Some(token);
    }
    open.is_empty()
}

fn precision_and_scale(data_type: &DataType) -> Option<(u8, i8)> {
    Some(match data_type {
        DataType::Decimal128(precision, scale) => (*precision, *scale),
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::UInt64 => (20, 0),
        _ => return None,
    })
}

/// Catalogs are matched as patterns too, since Power BI sends `%` for one.
fn matching<const N: usize>(patterns: [(&str, &Option<String>); N]) -> String {
    let conditions = patterns.into_iter().filter_map(|(column, pattern)| {
        Some(format!(" AND {column} LIKE {} ESCAPE '\\'", literal(pattern.as_deref()?)))
    });
    conditions.collect()
}

#[cfg(test)]
mod tests {
    use super::is_type_name;

    #[test]
    fn a_type_name_holds_no_other_sql() {
        for name in [
            "TIMESTAMP WITH TIME ZONE",
            "DECIMAL(38,10)[300][]",
            r#"STRUCT("a) --" MAP(VARCHAR, ENUM('x''y', ')')), größe UNION(n INTEGER))"#,
        ] {
            assert!(is_type_name(name), "{name}");
        }
        for name in
            ["INT) FROM (v", "INT--", "INT /*", "'", "INT FROM (PIVOT v ON a)", "DECIMAL(m(), 2)", "DECIMAL(enum(1))"]
        {
            assert!(!is_type_name(name), "{name}");
        }
    }
}
