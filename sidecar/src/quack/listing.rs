//! Reads the database's schemas, tables and columns as the user sees them now, and spells them for the client.

use std::collections::BTreeMap;
use std::sync::Arc;

use qod_policy::{quote_identifier as identifier, quote_literal as literal};
use qod_protocol::Failure;
use qod_protocol::sql::{Token, tokens};

use super::codec::Rows;
use crate::session::Session;

pub struct Column {
    pub name: String,
    pub data_type: String,
    pub default: String,
}

pub async fn schemas(session: &Arc<Session>) -> Result<Rows, Failure> {
    let database = literal(&session.home().0);
    let sql = format!(
        "SELECT database_name, schema_name FROM system.main.duckdb_schemas() WHERE database_name = {database} \
         UNION SELECT {database}, 'main' ORDER BY ALL"
    );
    // `main` is there even for a user who has nothing in it, since the client looks for query() in it.
    Ok(Rows::text(["catalog_name", "schema_name"], &session.query_text(sql).await?))
}

/// What the user may see of the database, by schema and name. A view has no columns here.
///
/// `duckdb_tables()` is avoided, as it makes DuckLake ask Postgres for the size of each table in turn.
pub async fn relations(
    session: &Arc<Session>,
    filter: &str,
) -> Result<BTreeMap<(String, String), Vec<Column>>, Failure> {
    let sql = format!(
        "WITH views AS (SELECT database_name, schema_name, view_name AS table_name FROM system.main.duckdb_views()) \
         SELECT schema_name, table_name, column_name, data_type, column_default FROM (\
           FROM system.main.duckdb_columns() ANTI JOIN views USING (database_name, schema_name, table_name) \
           UNION ALL BY NAME FROM views\
         ) WHERE database_name = {} AND {filter} ORDER BY column_index ASC",
        literal(&session.home().0)
    );
    let mut relations = BTreeMap::<_, Vec<_>>::new();
    for [schema, table, name, data_type, default] in session.query_text(sql).await? {
        let columns = relations.entry((schema, table)).or_default();
        columns.extend((!data_type.is_empty()).then_some(Column { name, data_type, default }));
    }
    Ok(relations)
}

pub async fn columns(session: &Arc<Session>, schema: &str, table: &str) -> Result<Option<Vec<Column>>, Failure> {
    let same = |column, name| format!("lower({column}) = lower({})", literal(name));
    let filter = format!("{} AND {}", same("schema_name", schema), same("table_name", table));
    let is_it = |found: &(String, String)| found.0.eq_ignore_ascii_case(schema) && found.1.eq_ignore_ascii_case(table);
    Ok(relations(session, &filter).await?.into_iter().find(|(found, _)| is_it(found)).map(|(_, columns)| columns))
}

/// Constraints are left to the server. Defaults are not: the client fills them in before it appends.
pub fn create_table(name: &str, columns: &[Column]) -> String {
    let column = |Column { name, data_type, default }: &Column| {
        let keyword = if default.is_empty() { "" } else { " DEFAULT " };
        format!("{} {data_type}{keyword}{default}", identifier(name))
    };
    format!("CREATE TABLE {}({})", identifier(name), columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

/// The client binds defaults before its catalog exists, and ATTACH fails on any that looks a function up there.
pub fn is_constant(default: &str) -> bool {
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    match tokens(default).collect::<Vec<_>>()[..] {
        [] | [Token::Literal] => true,
        [word] if word.is_any(&["null", "true", "false"]) => true,
        [cast, Token::Symbol('('), Token::Literal, r#as, Token::Word(_), Token::Symbol(')')] => {
            cast.is_any(&["cast"]) && r#as.is_any(&["as"])
        }
        _ => default.trim_start_matches('-').splitn(2, '.').all(is_number),
    }
}
