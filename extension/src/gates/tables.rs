//! Joins what the shim reports of a table with the names that its ids have had.

use qod_policy::{Column, Table, TableName};

use crate::lake::history::{CatalogVersion, TableHistory};

/// A table in the version that a statement has found.
pub struct FoundTable<'a> {
    pub name: TableName,
    /// `None` outside a DuckLake.
    pub lake: Option<CatalogVersion>,
    /// Empty until the table has been committed.
    pub uuid: &'a str,
    /// Each with its field id.
    pub columns: Vec<(Column, Option<u64>)>,
}

impl FoundTable<'_> {
    pub fn with_history(self, history: &TableHistory) -> Table {
        let columns = self.columns.into_iter().map(|(column, field)| {
            let names = field.and_then(|field| history.columns.get(&field));
            Column { history: names.cloned().unwrap_or_default(), ..column }
        });
        let other_names = history.names.iter().filter(|name| **name != self.name.table).cloned().collect();
        Table { name: self.name, has_id: self.lake.is_some(), other_names, columns: columns.collect() }
    }
}
