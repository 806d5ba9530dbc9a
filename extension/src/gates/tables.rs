//! Joins what the shim reports of a table with the names that its ids have had.

use std::collections::HashSet;

use qod_policy::{Column, Table, TableName, staging_name, with_originals};

use crate::lake::history::{CatalogVersion, History, with_later_names};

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
        Table { has_id: self.lake.is_some(), columns, ..Table::named(self.name, []) }
    }

    /// `None` if the history lacks a table that has been committed.
    pub fn with_history(mut self, history: &History) -> Option<Table> {
        let (mut other_names, mut absent_columns, mut is_name_recorded) = (Vec::new(), Vec::new(), false);
        if !self.uuid.is_empty() {
            let own = history.table(self.uuid)?;
            is_name_recorded = own.names.contains(&self.name.table);
            other_names.extend(own.names.iter().filter(|name| **name != self.name.table).cloned());
            let present: HashSet<_> = self.columns.iter().filter_map(|(_, field)| *field).collect();
            let absent = own.columns.keys().filter(|field| !present.contains(field));
            absent_columns.extend(absent.flat_map(|field| own.column_names(*field)));
            let later_columns = history.columns_of_successors(self.uuid);
            for (column, field) in &mut self.columns {
                let names = field.map(|field| with_later_names(own.column_names(field), &later_columns));
                column.is_name_recorded = names.as_ref().is_some_and(|names| names.contains(&column.name));
                column.history = names.filter(|names| *names != [column.name.clone()]).unwrap_or_default();
            }
        }
        let mut table = Table { is_name_recorded, other_names, absent_columns, ..self.without_history() };
        inherit_from_original(&mut table, history);
        Some(table)
    }
}

/// A staging copy is one of its original under each of that table's names, and has its columns under each of theirs.
/// Renaming the copy or its columns changes neither.
fn inherit_from_original(copy: &mut Table, history: &History) {
    for name in Vec::from_iter(copy.originals()) {
        let originals: Vec<_> = history.holders(&copy.name.sibling(name.clone()), "").collect();
        for had in
            originals.iter().flat_map(|it| it.names.iter().skip_while(|had| **had != name)).filter(|had| **had != name)
        {
            for name in with_originals(had).map(|name| staging_name(&name)) {
                copy.other_names.extend(Some(name).filter(|name| !copy.other_names.contains(name)));
            }
        }
        let renamed = originals.iter().flat_map(|original| original.columns.values()).filter(|names| names.len() > 1);
        let renamed: Vec<_> = renamed.collect();
        for column in &mut copy.columns {
            let earlier = renamed.iter().flat_map(|names| names.iter().skip_while(|had| !column.has_had(had)));
            let earlier: Vec<_> = earlier.filter(|had| !column.has_had(had)).cloned().collect();
            if column.history.is_empty() && !earlier.is_empty() {
                column.history.push(column.name.clone());
            }
            column.history.extend(earlier);
        }
    }
}
