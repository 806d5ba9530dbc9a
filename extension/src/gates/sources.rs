//! What DuckDB does not know of the tables in a Postgres or SQLite source: which of them share rows, and so whether a
//! row id finds one row.

use qod_policy::{Name, Table, TableName, quote_literal};

use crate::ffi::Instance;

pub const POSTGRES: &str = "postgres";

/// From the relation `own`: `beneath` adds its partitions, children and whatever a view reads, `holding` the parents of
/// those, and `showing` the views over any of them.
const CLOSURES: &str = "
    beneath(oid) AS (SELECT oid FROM own UNION SELECT next FROM beneath b, LATERAL (
        SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = b.oid UNION ALL
        SELECT refobjid FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
        WHERE ev_class = b.oid AND ev_type = '1' AND classid = r.tableoid AND refclassid = 'pg_catalog.pg_class'::regclass
    ) step(next)),
    holding(oid) AS (SELECT oid FROM beneath UNION
        SELECT inhparent FROM holding h JOIN pg_catalog.pg_inherits ON inhrelid = h.oid),
    showing(oid) AS (SELECT oid FROM holding UNION
        SELECT ev_class FROM showing s JOIN pg_catalog.pg_depend d ON refobjid = s.oid
        JOIN pg_catalog.pg_rewrite r ON d.objid = r.oid AND classid = r.tableoid
        WHERE ev_type = '1' AND refclassid = 'pg_catalog.pg_class'::regclass)";

/// The other Postgres tables whose rows this one shows, and whether it is a view.
pub fn overlapping(instance: Instance, table: &TableName) -> Result<(Vec<Table>, bool), String> {
    let select = "SELECT nspname::text, relname::text, (SELECT relkind IN ('v', 'm') FROM own)::text AS is_view,
            to_json(ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0))::text
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = ANY (ARRAY(SELECT oid FROM holding EXCEPT SELECT oid FROM own)) ORDER BY 1, 2";
    let cells = ask_postgres(instance, table, select)?;
    let rows = cells.as_chunks().0;
    let others = rows.iter().map(|[schema, name, _, columns]| {
        let columns: Vec<Name> = serde_json::from_str(columns).map_err(|error| error.to_string())?;
        Ok(Table::named(TableName::new(table.catalog.as_str(), schema, name), columns))
    });
    Ok((others.collect::<Result<_, String>>()?, rows.iter().any(|[_, _, is_view, _]| is_view == "true")))
}

/// The other Postgres tables and views whose rows may change with this one's.
pub fn affected(instance: Instance, table: &TableName) -> Result<Vec<TableName>, String> {
    let select = "SELECT nspname::text, relname::text
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = ANY (ARRAY(SELECT oid FROM showing EXCEPT SELECT oid FROM own))";
    let cells = ask_postgres(instance, table, select)?;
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
             SELECT c.oid, relkind FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
             WHERE nspname = {} AND relname = {}), {CLOSURES} {select}",
        text(&table.schema),
        text(&table.table)
    );
    let (catalog, sql) = (quote_literal(table.catalog.as_str()), quote_literal(&sql));
    instance.query(&format!("FROM system.main.postgres_query({catalog}, {sql})")).map_err(|error| {
        eprintln!("cannot read what kind of table {table} is: {error}");
        format!("cannot ask Postgres what kind of table {table} is; try again")
    })
}
