//! What DuckDB does not know of the tables in a Postgres or SQLite source: which of them share rows, and so whether a
//! row id finds one row.

use qod_policy::{Column, Name, SourceWrite, Table, TableName, quote_literal};
use qod_protocol::sql::{Token, tokens};
use qod_protocol::{Failure, FailureKind};

use crate::ffi::Instance;

const POSTGRES: &str = "postgres";
const SQLITE: &str = "sqlite";
/// Postgres cuts a longer name, so each of its tables has endless others.
const LONGEST_NAME: usize = 63;
/// How the names end of the tables in which SQLite's full-text and R-tree modules store a virtual table.
const SHADOW_SUFFIXES: [&str; 11] =
    ["content", "data", "idx", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid"];

/// From the relation `own`: `beneath` adds its partitions, children and whatever a view reads, `holding` the parents of
/// those, `cascading` the tables that their foreign keys change in turn, and `showing` the views over any of them.
const CLOSURES: &str = "
    beneath(oid) AS (SELECT oid FROM own UNION SELECT next FROM beneath b, LATERAL (
        SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = b.oid UNION ALL
        SELECT refobjid FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
        WHERE ev_class = b.oid AND ev_type = '1' AND classid = r.tableoid AND refclassid = 'pg_catalog.pg_class'::regclass
    ) step(next)),
    holding(oid) AS (SELECT oid FROM beneath UNION
        SELECT inhparent FROM holding h JOIN pg_catalog.pg_inherits ON inhrelid = h.oid),
    cascading(oid) AS (SELECT oid FROM holding UNION
        SELECT conrelid FROM cascading c JOIN pg_catalog.pg_constraint ON confrelid = c.oid
        WHERE confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')),
    showing(oid) AS (SELECT oid FROM cascading UNION
        SELECT ev_class FROM showing s JOIN pg_catalog.pg_depend d ON refobjid = s.oid
        JOIN pg_catalog.pg_rewrite r ON d.objid = r.oid AND classid = r.tableoid
        WHERE ev_type = '1' AND refclassid = 'pg_catalog.pg_class'::regclass)";

/// Each column of the relation `c`, with those that it is generated from. Postgres 15 moved that to `pg_attrdef`.
const COLUMNS: &str = "
    SELECT json_agg(json_build_array(a.attname, ARRAY(
        SELECT i.attname FROM pg_catalog.pg_attrdef f JOIN pg_catalog.pg_depend d
            ON (classid, objid, objsubid) IN ((f.tableoid, f.oid, 0), (c.tableoid, c.oid, a.attnum))
        JOIN pg_catalog.pg_attribute i ON (refclassid, refobjid, refobjsubid) = (c.tableoid, i.attrelid, i.attnum)
        WHERE a.attgenerated <> '' AND (adrelid, adnum) = (c.oid, a.attnum) AND i.attrelid = c.oid AND i.attnum <> a.attnum)))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0";
const RELATIONS: &str = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace";

/// Adds what its source knows of a table: the others whose rows it shows, and what its generated columns are made from.
pub fn complete(instance: Instance, table: &mut Table) -> Result<(), Failure> {
    match catalog_type(instance, &table.name)?.as_str() {
        POSTGRES => complete_from_postgres(instance, table),
        SQLITE => complete_from_sqlite(instance, table),
        _ => Ok(()),
    }
}

fn complete_from_sqlite(instance: Instance, table: &mut Table) -> Result<(), Failure> {
    let is_shadow = |(_, end): &(&str, &str)| SHADOW_SUFFIXES.iter().any(|suffix| end.eq_ignore_ascii_case(suffix));
    let Some((start, _)) = table.name.table.as_str().rsplit_once('_').filter(is_shadow) else { return Ok(()) };
    let select = format!(
        "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c
         WHERE t.name = {} COLLATE NOCASE AND t.sql LIKE 'CREATE VIRTUAL TABLE%'",
        quote_literal(start)
    );
    let columns = ask(instance, "sqlite_query", &table.name, &select)?;
    if !columns.is_empty() {
        table.overlapping.push(Table::named(table.name.sibling(start.into()), columns.into_iter().map(Name::from)));
        table.is_source_view = true;
    }
    Ok(())
}

fn complete_from_postgres(instance: Instance, table: &mut Table) -> Result<(), Failure> {
    if [&table.name.schema, &table.name.table].iter().any(|name| name.as_str().len() > LONGEST_NAME) {
        return Err(Failure::new(FailureKind::Invalid, format!("no name in Postgres has over {LONGEST_NAME} bytes")));
    }
    let select = format!(
        "SELECT nspname::text, relname::text, relkind::text, coalesce(({COLUMNS}), '[]')::text AS columns
         FROM {RELATIONS} WHERE c.oid = ANY (ARRAY(SELECT oid FROM holding)) ORDER BY 1, 2"
    );
    for [schema, name, kind, columns] in ask_postgres(instance, &table.name, &select)?.as_chunks().0 {
        let columns: Vec<(Name, Vec<Name>)> = from_json(&table.name, columns)?;
        if (schema.as_str(), name.as_str()) != (table.name.schema.as_str(), table.name.table.as_str()) {
            let name = TableName::new(table.name.catalog.as_str(), schema, name);
            table.overlapping.push(Table::named(name, columns.into_iter().map(|(column, _)| column)));
            continue;
        }
        table.is_source_view = kind == "v" || kind == "m";
        // A generated column is then under the policies of its inputs, as if it had had their names.
        for (generated, inputs) in columns.into_iter().filter(|(_, inputs)| !inputs.is_empty()) {
            if let Some(Column { name, history, .. }) = table.columns.iter_mut().find(|it| it.name == generated) {
                *history = [name.clone()].into_iter().chain(inputs).collect();
            }
        }
    }
    Ok(())
}

/// The tables and views whose rows may change with this one's.
pub fn affected(instance: Instance, table: &TableName) -> Result<Vec<TableName>, Failure> {
    if catalog_type(instance, table)? != POSTGRES {
        let mut stored = Table::named(table.clone(), []);
        complete(instance, &mut stored)?;
        return Ok(stored.overlapping.into_iter().map(|shown| shown.name).collect());
    }
    let select =
        format!("SELECT nspname::text, relname::text FROM {RELATIONS} WHERE c.oid = ANY (ARRAY(TABLE showing))");
    let cells = ask_postgres(instance, table, &select)?;
    Ok(cells.as_chunks().0.iter().map(|[schema, name]| TableName::new(table.catalog.as_str(), schema, name)).collect())
}

/// The Postgres tables that foreign keys carry a write on to, and their parents, each with the columns of its key.
pub fn cascading(instance: Instance, table: &TableName, write: &SourceWrite) -> Result<Vec<Table>, Failure> {
    if !write.deletes && write.updated.is_empty() || catalog_type(instance, table)? != POSTGRES {
        return Ok(Vec::new());
    }
    let updated = Vec::from_iter(write.updated.iter().map(postgres_text)).join(", ");
    let select = format!(
        ", keys(oid, key) AS (
             SELECT conrelid, conkey FROM pg_catalog.pg_constraint WHERE confrelid IN (TABLE holding)
             AND ({} AND confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd') AND EXISTS (
                 SELECT FROM pg_catalog.pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)
                 AND (attname = ANY (ARRAY[{updated}]::name[]) OR attgenerated <> '')))
             UNION SELECT conrelid, conkey FROM keys k JOIN pg_catalog.pg_constraint ON confrelid = k.oid
             WHERE confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')),
         reached(oid, columns) AS (
             SELECT oid, ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = k.oid AND attnum = ANY (key))
             FROM keys k UNION SELECT inhparent, columns FROM reached r JOIN pg_catalog.pg_inherits ON inhrelid = r.oid)
         SELECT nspname::text, relname::text, to_json(columns)::text FROM {RELATIONS} JOIN reached r ON r.oid = c.oid",
        write.deletes
    );
    let cells = ask_postgres(instance, table, &select)?;
    let reached = cells.as_chunks().0.iter().map(|[schema, name, columns]| {
        Ok(Table::named(TableName::new(table.catalog.as_str(), schema, name), from_json::<Vec<Name>>(table, columns)?))
    });
    reached.collect()
}

/// Whether a statement of a script ends the source's transaction, after which a rollback undoes nothing of it.
pub fn ends_transaction(sql: &str) -> bool {
    let previous = [Token::Symbol(';')].into_iter().chain(tokens(sql));
    let mut starts = previous.zip(tokens(sql)).filter(|(before, _)| *before == Token::Symbol(';'));
    starts.any(|(_, first)| first.ends_transaction())
}

/// Refuses a write to a SQLite table whose definition would have it change what a policy hides.
pub fn check_filtered_write(instance: Instance, table: &TableName) -> Result<(), Failure> {
    let select = format!(
        "SELECT 'it replaces a row on conflict' FROM sqlite_master WHERE name = {name} COLLATE NOCASE
         AND lower(sql) GLOB '*[^a-z0-9_]conflict[^a-z0-9_]*replace*'
         UNION ALL SELECT 'its generated column rowid hides the row id' FROM pragma_table_xinfo({name})
         WHERE hidden AND name LIKE 'rowid'",
        name = quote_literal(table.table.as_str())
    );
    if catalog_type(instance, table)? == SQLITE
        && let Some(cause) = ask(instance, "sqlite_query", table, &select)?.pop()
    {
        return Err(wrong_rows(table, &cause));
    }
    Ok(())
}

/// DuckDB updates and deletes by row ids, and where those repeat it changes other rows too, hidden ones included.
pub struct RowIds {
    /// The type of the table's stored column `rowid`.
    pub rowid_type: Option<Name>,
    pub primary_key: Vec<Name>,
}

impl RowIds {
    pub fn check(&self, instance: Instance, table: &TableName) -> Result<(), Failure> {
        let repeating = "SELECT relkind::text FROM own WHERE relkind <> 'r' OR (SELECT count(*) FROM beneath) > 1";
        let cause = match (catalog_type(instance, table)?.as_str(), &self.rowid_type) {
            (SQLITE, None) => return Ok(()),
            // SQLite makes an integer key the row id, whatever it is called.
            (SQLITE, Some(kind)) if kind.is("BIGINT") && self.primary_key == ["rowid".into()] => return Ok(()),
            (SQLITE, _) => "its column rowid hides the row id; rename that column",
            (POSTGRES, _) if ask_postgres(instance, table, repeating)?.is_empty() => return Ok(()),
            (POSTGRES, _) => {
                "the row id repeats in a view, a foreign table, or a table with partitions or children; change the \
                 table that stores the rows"
            }
            _ => "qod does not know this kind of catalog",
        };
        Err(wrong_rows(table, cause))
    }
}

fn wrong_rows(table: &TableName, cause: &str) -> Failure {
    Failure::new(FailureKind::Invalid, format!("this would update or delete the wrong rows of {table}: {cause}"))
}

/// What a backslash means in any other form of string depends on a setting.
fn postgres_text(name: &Name) -> String {
    format!("E{}", quote_literal(&name.as_str().replace('\\', "\\\\")))
}

/// `select` may read `own` and the [`CLOSURES`]. They are empty for a table that the open transaction has created.
fn ask_postgres(instance: Instance, table: &TableName, select: &str) -> Result<Vec<String>, Failure> {
    let (schema, name) = (postgres_text(&table.schema), postgres_text(&table.table));
    let own = format!("own AS (SELECT c.oid, relkind FROM {RELATIONS} WHERE nspname = {schema} AND relname = {name})");
    ask(instance, "postgres_query", table, &format!("WITH RECURSIVE {own}, {CLOSURES} {select}"))
}

fn ask(instance: Instance, function: &str, table: &TableName, sql: &str) -> Result<Vec<String>, Failure> {
    let (catalog, sql) = (quote_literal(table.catalog.as_str()), quote_literal(sql));
    instance.query(&format!("FROM system.main.{function}({catalog}, {sql})")).map_err(|error| unknown(table, error))
}

fn catalog_type(instance: Instance, table: &TableName) -> Result<String, Failure> {
    instance.catalog_type(&table.catalog).map_err(|error| unknown(table, error))
}

fn from_json<T: serde::de::DeserializeOwned>(table: &TableName, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| unknown(table, error))
}

fn unknown(table: &TableName, error: impl std::fmt::Display) -> Failure {
    eprintln!("cannot read what kind of table {table} is: {error}");
    Failure::new(FailureKind::Unavailable, format!("cannot ask its source what kind of table {table} is; try again"))
}
