//! DuckDB updates and deletes a source's rows by their row ids. Where those repeat it changes other rows too, hidden
//! ones included, so there it is refused.

use qod_policy::{Name, TableName, quote_literal};

use crate::ffi::Instance;

/// A table of a Postgres or SQLite source.
pub struct SourceTable<'a> {
    pub name: TableName,
    /// DuckDB's name for the type of its catalog.
    pub kind: &'a str,
    /// The type of its stored column `rowid`, or empty.
    pub rowid_type: &'a str,
    pub primary_key: Vec<Name>,
}

impl SourceTable<'_> {
    /// The error is the cause of the refusal.
    pub fn check_row_ids(&self, instance: Instance) -> Result<(), String> {
        let cause = match self.kind {
            // SQLite makes an integer key the row id, whatever it is called.
            "sqlite" if self.rowid_type.is_empty() => return Ok(()),
            "sqlite" if self.rowid_type == "BIGINT" && self.primary_key == ["rowid".into()] => return Ok(()),
            "sqlite" => "its column rowid hides the row id; rename that column",
            "postgres" if self.has_unique_ctids(instance)? => return Ok(()),
            "postgres" => {
                "the row id repeats in a view, a foreign table, or a table with partitions or children; change the \
                 table that stores the rows"
            }
            _ => "qod does not know this kind of catalog",
        };
        Err(format!("DuckDB would update or delete the wrong rows of {}: {cause}", self.name))
    }

    fn has_unique_ctids(&self, instance: Instance) -> Result<bool, String> {
        // What a backslash means in any other form of string depends on a setting.
        let text = |name: &Name| format!("E{}", quote_literal(&name.as_str().replace('\\', "\\\\")));
        let repeating = format!(
            "SELECT c.relname::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
             WHERE n.nspname = {} AND c.relname = {}
             AND (c.relkind <> 'r' OR EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = c.oid))",
            text(&self.name.schema),
            text(&self.name.table)
        );
        let catalog = quote_literal(self.name.catalog.as_str());
        let sql = format!("FROM system.main.postgres_query({catalog}, {})", quote_literal(&repeating));
        // A table that this connection cannot see is one that the open transaction has created.
        instance.query(&sql).map(|found| found.is_empty()).map_err(|error| {
            eprintln!("cannot read what kind of table {} is: {error}", self.name);
            format!("cannot ask Postgres what kind of table {} is", self.name)
        })
    }
}
