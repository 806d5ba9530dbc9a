//! What a Postgres or SQLite source does by itself, where no policy can follow: views, partitions, keys and defaults.

use super::{Basis, Decision, Refusal};
use crate::{Action, Column, Name, SourceWrite, Table, TableName, Template, Verdict};

impl Verdict {
    /// Whether it shows rows past a policy on another table. A grant that names it says that this is meant.
    pub(super) fn shares_protected_rows(&self, table: &Table, action: Action) -> bool {
        let misses = |tables| table.is_source_view || !table.is_matched_by(tables);
        let is_bypassed = |other: &Table| {
            self.row_policies(other).any(|(_, policy)| misses(policy.tables()))
                || self.column_policies(other).any(|(_, policy)| misses(policy.tables()))
                || self.protected_original(other).is_some()
        };
        table.overlapping.iter().any(is_bypassed) && !self.is_granted_by_name(&table.name, action)
    }

    pub(super) fn decide_source_write(&self, table: &Table, write: &SourceWrite) -> Decision<'_> {
        if self.shares_protected_rows(table, Action::Write) {
            return Err(Refusal::SharesRows(table.name.clone()));
        }
        let filters = self.row_policies(table).filter_map(|(_, policy)| Template::parse(&policy.predicate_sql).ok());
        // A word in a subquery may be another table's. If it is a column that an INSERT omits, the filter does not bind.
        let filters = filters.filter(|filter| write.inserted.is_none() || !filter.may_read_stored_objects());
        let words: Vec<Name> = filters.flat_map(|filter| Vec::from_iter(filter.uncalled_names())).collect();
        // A generated column's history holds its inputs.
        let is_worked_out = |column: &&Column| {
            write.inserted.as_ref().is_some_and(|given| !given.contains(&column.name))
                || column.history.iter().any(|input| write.updated.contains(input))
        };
        match table.columns.iter().filter(is_worked_out).find(|column| words.contains(&column.name)) {
            Some(column) => Err(Refusal::UncheckedColumn(table.name.clone(), column.name.clone())),
            None => Ok(Basis::Open),
        }
    }

    /// `to` has only the columns of the foreign key.
    pub(super) fn decide_cascade(&self, from: &TableName, to: &Table) -> Decision<'_> {
        if self.holds_policy_on(to) && !self.is_granted_by_name(from, Action::Write) {
            return Err(Refusal::Cascade(from.clone()));
        }
        Ok(Basis::Open)
    }
}
