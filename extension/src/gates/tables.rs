//! Joins what the shim reports of a table with the names that its ids have had.

use std::collections::HashSet;

use qod_policy::{Column, Name, Table, TableName, staging_name, with_originals};

use crate::lake::history::{CatalogVersion, History, TableHistory};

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
            for (column, field) in &mut self.columns {
                let names = field.map(|field| own.column_names(field));
                column.lost_names = field.iter().flat_map(|field| own.lost_names(*field)).cloned().collect();
                column.is_name_recorded = names.as_ref().is_some_and(|names| names.contains(&column.name));
                column.history = names.filter(|names| *names != [column.name.clone()]).unwrap_or_default();
            }
        }
        let uuid = self.uuid;
        let mut table = Table { is_name_recorded, other_names, absent_columns, ..self.without_history() };
        inherit_from_original(&mut table, uuid, history);
        Some(table)
    }
}

/// A staging copy is one of its original under each of that table's names, and has its columns under each of theirs.
/// Renaming the copy or its columns changes neither. While it has a staging name, as a backup does too, it also takes the
/// names that the original gets later.
fn inherit_from_original(copy: &mut Table, uuid: &str, history: &History) {
    let present: Vec<_> = with_originals(&copy.name.table).skip(1).collect();
    let mut originals = present.clone();
    copy.originals().for_each(|name| add(&mut originals, name));
    for name in originals {
        let takes_later = present.contains(&name);
        for original in history.holders(&copy.name.sibling(name.clone()), uuid) {
            let names = original.names.iter().skip_while(|had| !takes_later && **had != name);
            for had in names.flat_map(with_originals).filter(|had| *had != name) {
                add(&mut copy.other_names, staging_name(&had));
            }
            for column in &mut copy.columns {
                inherit_names(column, original, takes_later);
            }
        }
    }
}

fn inherit_names(column: &mut Column, original: &TableHistory, takes_later: bool) {
    for (field, names) in original.columns.iter().filter(|(_, names)| names.len() > 1) {
        let Some(at) = names.iter().position(|had| column.has_had(had)) else { continue };
        for name in &names[if takes_later { 0 } else { at }..] {
            add(&mut column.inherited_names, name.clone());
        }
        if takes_later && original.lost_names(*field).any(|name| *name == column.name) {
            add(&mut column.lost_names, column.name.clone());
        }
    }
}

fn add(names: &mut Vec<Name>, name: Name) {
    if !names.contains(&name) {
        names.push(name);
    }
}
