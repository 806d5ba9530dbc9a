//! A policy is written for the table that has its name. One that had the name before may hold the same values in other
//! columns.

use crate::{Column, Mention, Name, Successor, Table, TablePattern, Template, Verdict, with_originals};

impl Verdict {
    /// A name by which one of the user's policies reaches the table, but may no longer fit its columns.
    pub(super) fn outdated_name<'a>(&self, table: &'a Table) -> Option<&'a Name> {
        let is_outdated = |successor: &&Successor| {
            let name = table.name.sibling(successor.name.clone());
            let counts_wildcards = name == table.name || is_backup_of(table, &successor.name);
            if !counts_wildcards && !self.is_named_by_policy(&name) {
                return false;
            }
            let mut policies = Mention::all(&self.roles);
            let on_itself = policies.iter().filter(|policy| policy.names(&table.name));
            let hidden = Vec::from_iter(on_itself.filter_map(|policy| policy.column.clone()));
            policies.retain(|policy| policy.tables().matches(&name));
            let applies = |policy: &Mention| {
                !policy.table.is_any() || policy.column.as_ref().is_none_or(|column| table.has_had_column(column))
            };
            // With a policy under its present name, it is a table in its own right.
            let is_left_over = !self.is_named_by_policy(&table.name) && policies.iter().any(applies);
            is_left_over || misfits(table, successor, &policies, &hidden)
        };
        table.successors.iter().find(is_outdated).map(|successor| &successor.name)
    }

    /// A name by which a policy of the user's reaches a backup or a copy, and looks its rows up in tables that are kept in
    /// step with the table of that name.
    pub(super) fn name_with_newer_lookups(&self, table: &Table) -> Option<Name> {
        let filters = self.row_policies(table).map(|(_, it)| (it.tables(), None, Some(&it.predicate_sql)));
        let masks =
            self.column_policies(table).map(|(_, it)| (it.tables(), Some(&it.column), it.transform_sql.as_ref()));
        let policies = Vec::from_iter(filters.chain(masks));
        // One that has been written for the table under its present name stands beside it.
        let has_own = |column: &Option<&Name>| {
            policies.iter().any(|(on, own, _)| own == column && !on.table.is_any() && on.matches(&table.name))
        };
        let looks_up = |name: &Name| {
            let counts = |on: &TablePattern<'_>| {
                on.matches(&table.name.sibling(name.clone())) && (!on.table.is_any() || is_backup_of(table, name))
            };
            let mut all_sql =
                policies.iter().filter(|(on, column, _)| counts(on) && !has_own(column)).filter_map(|it| it.2);
            all_sql.any(|sql| Template::parse(sql).is_ok_and(|sql| sql.may_read_stored_objects()))
        };
        let originals = with_originals(&table.name.table).skip(1).chain(table.originals());
        table.superseded_names.iter().cloned().chain(originals).find(looks_up)
    }

    /// Whether a table that takes a name, or takes it back, would be under a policy that was written for newer columns.
    pub(super) fn is_outdated_for_its_name(&self, table: &Table) -> bool {
        // Each may be another role's, whose holders the others do nothing for.
        let mut policies = self.mentions.iter().filter(|it| it.tables().matches(&table.name));
        let successors = || table.successors.iter().filter(|it| it.name == table.name.table);
        policies.any(|policy| successors().any(|it| misfits(table, it, std::slice::from_ref(policy), &[])))
    }
}

/// Whether the table has had one of the staging names of `original` since it last had that name.
fn is_backup_of(table: &Table, original: &Name) -> bool {
    table.names().take_while(|name| *name != original).flat_map(with_originals).any(|name| name == *original)
}

/// Whether a policy reads a column that may mean something else in the table, or hides one whose values may be in a column
/// that none of them covers, and that is not `hidden` otherwise.
fn misfits(table: &Table, successor: &Successor, policies: &[Mention], hidden: &[Name]) -> bool {
    let Successor { changed_columns: changed, lost_columns: lost, .. } = successor;
    let covered = || policies.iter().filter_map(|policy| policy.column.as_ref());
    // The names that it has inherited from another table can go again with a rename.
    let is_covered =
        |column: &Column| covered().chain(hidden).any(|name| column.name == *name || column.history.contains(name));
    policies.iter().flat_map(|policy| &policy.words).any(|word| changed.contains(word))
        || covered().any(|name| changed.contains(name))
            && !lost.iter().filter_map(|it| table.column(it)).all(is_covered)
}
