//! What DuckDB does not know of the tables in a Postgres or SQLite source: which of them share rows, and so whether a
//! row id finds one row.

use qod_policy::{Column, Name, Table, TableName, quote_literal};

use crate::ffi::Instance;

pub const POSTGRES: &str = "postgres";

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

/// Adds what Postgres knows of a table: the others whose rows it shows, and what its generated columns are made from.
pub fn complete(instance: Instance, table: &mut Table) -> Result<(), String> {
    let select = format!(
        "SELECT nspname::text, relname::text, relkind::text, coalesce(({COLUMNS}), '[]')::text AS columns
         FROM {RELATIONS} WHERE c.oid = ANY (ARRAY(SELECT oid FROM holding)) ORDER BY 1, 2"
    );
    for [schema, name, kind, columns] in ask_postgres(instance, &table.name, &select)?.as_chunks().0 {
        let columns: Vec<(Name, Vec<Name>)> = serde_json::from_str(columns).map_err(|error| error.to_string())?;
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

/// The other Postgres tables and views whose rows may change with this one's.
pub fn affected(instance: Instance, table: &TableName) -> Result<Vec<TableName>, String> {
    names(instance, table, "SELECT oid FROM showing EXCEPT SELECT oid FROM own")
}

/// The Postgres tables whose rows a foreign key changes with this one's. A key may lead back to the table itself.
pub fn cascading(instance: Instance, table: &TableName) -> Result<Vec<TableName>, String> {
    let referring = "SELECT conrelid FROM pg_catalog.pg_constraint WHERE confrelid IN (SELECT oid FROM cascading)
        AND (confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd'))";
    names(instance, table, referring)
}

fn names(instance: Instance, table: &TableName, oids: &str) -> Result<Vec<TableName>, String> {
    let select = format!("SELECT nspname::text, relname::text FROM {RELATIONS} WHERE c.oid = ANY (ARRAY({oids}))");
    let cells = ask_postgres(instance, table, &select)?;
    Ok(cells.as_chunks().0.iter().map(|[schema, name]| TableName::new(table.catalog.as_str(), schema, name)).collect())
}

/// A table that a statement updates or deletes from. DuckDB does that by row ids, and where those repeat it changes
/// other rows too, hidden ones included.
pub struct ChangedTable<'a> {
    pub name: TableName,
    /// The type of its stored column `rowid`, or empty.
    pub rowid_type: &'a str,
    pub primary_key: Vec<Name>,
}

impl ChangedTable<'_> {
    /// The error is the cause of the refusal.
    pub fn check_row_ids(&self, instance: Instance) -> Result<(), String> {
        let repeating = "SELECT relkind::text FROM own WHERE relkind <> 'r' OR (SELECT count(*) FROM beneath) > 1";
        let cause = match instance.catalog_type(&self.name.catalog)?.as_str() {
            "sqlite" if self.rowid_type.is_empty() => return Ok(()),
            // SQLite makes an integer key the row id, whatever it is called.
            "sqlite" if self.rowid_type == "BIGINT" && self.primary_key == ["rowid".into()] => return Ok(()),
            "sqlite" => "its column rowid hides the row id; rename that column",
            POSTGRES if ask_postgres(instance, &self.name, repeating)?.is_empty() => return Ok(()),
            POSTGRES => {
                "the row id repeats in a view, a foreign table, or a table with partitions or children; change the \
                 table that stores the rows"
            }
            _ => "qod does not know this kind of catalog",
        };
        Err(format!("DuckDB would update or delete the wrong rows of {}: {cause}", self.name))
    }
}

/// `select` may read `own` and the [`CLOSURES`]. They are empty for a table that the open transaction has created.
fn ask_postgres(instance: Instance, table: &TableName, select: &str) -> Result<Vec<String>, String> {
    // What a backslash means in any other form of string depends on a setting.
    let text = |name: &Name| format!("E{}", quote_literal(&name.as_str().replace('\\', "\\\\")));
    let sql = format!(
        "WITH RECURSIVE own AS (
             SELECT c.oid, relkind FROM {RELATIONS} WHERE nspname = {} AND relname = {}), {CLOSURES} {select}",
        text(&table.schema),
        text(&table.table)
    );
    let (catalog, sql) = (quote_literal(table.catalog.as_str()), quote_literal(&sql));
    instance.query(&format!("FROM system.main.postgres_query({catalog}, {sql})")).map_err(|error| {
        eprintln!("cannot read what kind of table {table} is: {error}");
        format!("cannot ask Postgres what kind of table {table} is; try again")
    })
}
