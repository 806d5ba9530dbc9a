//! Joins what the shim reports of a table with the names that its ids have had.

use std::collections::HashSet;
use std::sync::Arc;

use qod_policy::{
    Column, Name, Predecessors, Table, TableName, closure, original_of, originals_under, staging_name, with_originals,
};

use crate::ffi::Instance;
use crate::lake::history::{CatalogVersion, History, with_later_names};

/// A table in the version that a statement has found.
#[derive(Clone)]
pub struct FoundTable {
    pub name: TableName,
    /// `None` outside a DuckLake.
    pub lake: Option<CatalogVersion>,
    /// Empty until the table has been committed.
    pub uuid: String,
    /// Each with its field id.
    pub columns: Vec<(Column, Option<u64>)>,
}

impl FoundTable {
    pub fn without_history(self) -> Table {
        let columns = self.columns.into_iter().map(|(column, _)| column).collect();
        Table { has_id: self.lake.is_some(), columns, ..Table::named(self.name, []) }
    }

    /// Its catalog's history, if a definition has changed there since the table was found.
    pub fn newer_history(&self, instance: Instance) -> Result<Option<Arc<History>>, String> {
        let Some(found) = self.lake else { return Ok(None) };
        let latest = found.latest(instance, &self.name.catalog)?;
        (latest != found).then(|| History::get(instance, &self.name.catalog, latest, None)).transpose()
    }

    /// The last name that it has in `history`.
    pub fn latest_name(&self, history: &History) -> TableName {
        let latest = history.table(&self.uuid).and_then(|own| own.names.first());
        self.name.sibling(latest.unwrap_or(&self.name.table).clone())
    }

    /// Of the name that it is to take. The last may have been protected as the copy of another.
    pub fn predecessors(&self, history: &History) -> Predecessors {
        let mut predecessors = history.predecessors(&self.name, &self.uuid);
        let copy = history.copy_that_had(&self.name, &self.uuid).filter(|_| original_of(&self.name.table).is_none());
        let copy = copy.and_then(|uuid| {
            let own = history.table(uuid)?;
            let columns = own.fields.last_columns().into_iter().map(|(id, name)| (Column::new(name.clone()), Some(id)));
            let found =
                Self { name: self.name.clone(), lake: self.lake, uuid: uuid.to_owned(), columns: columns.collect() };
            Some((found.with_history(history)?, own))
        });
        if let Some((mut copy, own)) = copy {
            predecessors.add_copied_columns(&copy);
            copy.other_names.retain(|name| !own.names.contains(name));
            predecessors.add_replaced(&copy);
        }
        predecessors
    }

    /// `None` if the history lacks a table that has been committed.
    pub fn with_history(mut self, history: &History) -> Option<Table> {
        let (mut other_names, mut absent_columns, mut is_name_recorded) = (Vec::new(), Vec::new(), false);
        let mut originals_under_this_name = Vec::new();
        if !self.uuid.is_empty() {
            let own = history.table(&self.uuid)?;
            is_name_recorded = own.names.contains(&self.name.table);
            other_names.extend(own.names.iter().filter(|name| **name != self.name.table).cloned());
            originals_under_this_name = originals_under(&self.name.table, &own.names);
            let mut former_fields = own.fields.former_fields();
            let with_added_zone = own.fields.with_added_zone();
            let present: HashSet<_> = self.columns.iter().filter_map(|(_, field)| *field).collect();
            let absent = own.columns.keys().filter(|field| !present.contains(field));
            absent_columns
                .extend(absent.flat_map(|field| [own.column_names(*field), own.names_in_its_place(*field)].concat()));
            for (column, field) in &mut self.columns {
                let names = field.map(|field| own.column_names(field));
                column.lost_names = field.iter().flat_map(|field| own.lost_names(*field)).collect();
                column.former_fields = field.and_then(|field| former_fields.remove(&field)).unwrap_or_default();
                column.depends_on_zone = field.is_some_and(|field| with_added_zone.contains(&field));
                column.inherited_names = own.inherited_names(*field, &column.name);
                column.is_name_recorded = names.as_ref().is_some_and(|names| names.contains(&column.name));
                column.history = names.filter(|names| *names != [column.name.clone()]).unwrap_or_default();
            }
        }
        let (uuid, fields): (_, Vec<_>) =
            (std::mem::take(&mut self.uuid), self.columns.iter().map(|it| it.1).collect());
        let mut table = Table {
            is_name_recorded,
            other_names,
            originals_under_this_name,
            absent_columns,
            ..self.without_history()
        };
        let is_superseded = |name: &&Name| history.is_last_held_by_another(&table.name.sibling((*name).clone()), &uuid);
        table.superseded_names = table.other_names.iter().filter(is_superseded).cloned().collect();
        inherit_from_original(&mut table, &uuid, history);
        let columns: Vec<_> = table.columns.iter().map(|column| &column.name).zip(fields).collect();
        let mut names = Vec::new();
        table.names().flat_map(with_originals).for_each(|name| add(&mut names, name));
        let successors = names.into_iter().filter_map(|it| history.successor(&table.name.sibling(it), &uuid, &columns));
        table.successors = successors.collect();
        Some(table)
    }
}

/// A staging copy is one of its original under each of that table's names, and has its columns under each of theirs.
/// Renaming the copy or its columns changes neither. Until it takes its original's name, it also takes the names that the
/// original gets later, and so does a backup with a staging name.
fn inherit_from_original(copy: &mut Table, uuid: &str, history: &History) {
    let holders = |name: &Name| history.holders(&copy.name.sibling(name.clone()), uuid).collect::<Vec<_>>();
    let names: Vec<_> = copy.names().collect();
    let copied = (names.iter().enumerate())
        .flat_map(|(at, name)| with_originals(name).skip(1).map(move |original| (at, original)))
        .filter_map(|(at, original)| (!names[..at].contains(&&original)).then_some(original));
    // A later name may have gone on to a rebuilt table, and that to yet another name.
    let later = closure(copied.collect(), |name| {
        holders(name).iter().flat_map(|it| &it.names).flat_map(with_originals).collect()
    });
    let mut originals = Vec::from_iter(copy.originals());
    // An original may itself be a copy that has been renamed.
    let copied_in_turn = closure(originals.clone(), |name| {
        let sources = history.originals_of(uuid, &copy.name.sibling(name.clone()));
        sources.iter().flat_map(|it| originals_under(name, &it.names)).collect()
    });
    let sources = copied_in_turn.iter().flat_map(|it| history.originals_of(uuid, &copy.name.sibling(it.clone())));
    let original_columns = sources.flat_map(|it| it.columns.values().flatten().cloned()).collect();
    later.iter().for_each(|name| add(&mut originals, name.clone()));

    let (mut table_names, mut renamed, mut inherited) = (later.clone(), HashSet::new(), HashSet::new());
    for name in &originals {
        for original in holders(name) {
            let earlier = original.names.iter().skip_while(|had| *had != name).filter(|had| *had != name);
            earlier.flat_map(with_originals).for_each(|had| add(&mut table_names, had));
            renamed.extend(original.renamed_columns());
            inherited.extend(original.inherited_by_last_columns().into_iter().map(<[Name; 2]>::from));
        }
    }
    copy.original_columns = original_columns;
    let own = Vec::from_iter(with_originals(&copy.name.table));
    for name in table_names.iter().filter(|name| !own.contains(name)) {
        add(&mut copy.other_names, staging_name(name));
    }
    renamed.extend(inherited.iter().map(<[Name; 2]>::as_slice));
    if !renamed.is_empty() {
        let renamed = Vec::from_iter(renamed);
        copy.columns.iter_mut().for_each(|column| inherit_column_names(column, &renamed, !later.is_empty()));
    }
}

/// `renamed` has the names of each renamed column of the originals, the latest first.
fn inherit_column_names(column: &mut Column, renamed: &[&[Name]], takes_later_names: bool) {
    loop {
        let earlier = renamed.iter().flat_map(|names| names.iter().skip_while(|had| !column.has_had(had)));
        let new = Vec::from_iter(earlier.filter(|name| !column.inherited_names.contains(name)).cloned());
        if new.is_empty() {
            break;
        }
        new.into_iter().for_each(|name| add(&mut column.inherited_names, name));
    }
    let names = std::mem::take(&mut column.inherited_names);
    column.inherited_names = if takes_later_names { with_later_names(names, renamed) } else { names };
    column.inherited_names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
}

fn add(names: &mut Vec<Name>, name: Name) {
    if !names.contains(&name) {
        names.push(name);
    }
}
