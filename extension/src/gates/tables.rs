//! Joins what the shim reports of a table with the names that its ids have had.

use qod_policy::{Column, Table, TableName, original_of, staging_name};

use crate::lake::history::{CatalogVersion, History};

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
    pub fn without_history(self) -> Table {
        let columns = self.columns.into_iter().map(|(column, _)| column).collect();
        Table { name: self.name, has_id: self.lake.is_some(), other_names: Vec::new(), columns }
    }

    /// `None` if the history lacks a table that has been committed.
    pub fn with_history(mut self, history: &History) -> Option<Table> {
        let mut other_names = Vec::new();
        if !self.uuid.is_empty() {
            let own = history.table(self.uuid)?;
            other_names.extend(own.names.iter().filter(|name| **name != self.name.table).cloned());
            for (column, field) in &mut self.columns {
                let names = field.and_then(|field| own.columns.get(&field));
                column.history = names.filter(|names| **names != [column.name.clone()]).cloned().unwrap_or_default();
            }
        }
        let mut table = Table { other_names, ..self.without_history() };
        inherit_from_original(&mut table, history);
        Some(table)
    }
}

/// A staging copy is one of its original under each of that table's names, and has its columns under each of theirs.
fn inherit_from_original(copy: &mut Table, history: &History) {
    let Some(table) = original_of(&copy.name.table).filter(|name| !copy.other_names.contains(name)) else { return };
    let name = copy.name.sibling(table);
    let Some(original) = history.holders(&name, "").next() else { return };
    copy.other_names.extend(original.names.iter().filter(|had| **had != name.table).map(staging_name));
    for column in copy.columns.iter_mut().filter(|column| column.history.is_empty()) {
        let renamed = original.columns.values().find(|names| names.len() > 1 && names.first() == Some(&column.name));
        column.history = renamed.cloned().unwrap_or_default();
    }
}
