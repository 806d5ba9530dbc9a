//! Changes of names and definitions that grants allow, but that would take a policy off its data or put one user's
//! code in another's way.

use std::collections::HashSet;

use super::{Basis, Decision, KEY_HASH_MASK, Refusal};
use crate::{
    Action, Column, Mention, Name, Object, ObjectKind, Place, Predecessors, Request, Table, TableName, TableUse,
    Verdict, copied_column, original_of, with_originals,
};

/// A schema with a built-in catalog's name would make `temp.t` ambiguous for everyone.
pub const RESERVED_SCHEMAS: [&str; 2] = ["information_schema", "pg_catalog"];
/// DuckDB reads a name that has one of these as a file, unless a view has that name.
const FILE_EXTENSIONS: [&str; 13] =
    ["avro", "csv", "db", "ddb", "duckdb", "gz", "json", "jsonl", "ndjson", "parquet", "tsv", "xlsx", "zst"];

impl Verdict {
    /// These bind superusers too.
    pub(super) fn check_for_everyone(&self, request: &Request) -> Result<(), Refusal> {
        // `query_table` splits a path at its dots, so a part of it can pass for a schema, and its extension for a name.
        let is_path = |object: &Object, name: &Name| {
            let whole = [&object.name.schema, name].map(|part| part.as_str().to_ascii_lowercase());
            matches!(object.kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Schema)
                && object.place == Place::Stored
                && whole.iter().any(|part| part.starts_with('/') || part.starts_with("file:") || part.contains("://"))
        };
        let is_file_name = |object: &Object, name: &Name| {
            let is_extension = |part: &str| FILE_EXTENSIONS.iter().any(|it| part.eq_ignore_ascii_case(it));
            (object.kind, object.place) == (ObjectKind::View, Place::Stored)
                && name.as_str().split(['.', '?']).any(is_extension)
        };
        match request {
            Request::Object(object, Action::Create | Action::Read) if is_path(object, &object.name.table) => {
                Err(Refusal::PathAsName)
            }
            Request::Rename { from, to } if is_path(from, to) => Err(Refusal::PathAsName),
            Request::Object(view, Action::Create) if is_file_name(view, &view.name.table) => Err(Refusal::PathAsName),
            Request::Rename { from, to } if is_file_name(from, to) => Err(Refusal::PathAsName),
            Request::Object(Object { kind: ObjectKind::Schema, name, .. }, Action::Create)
                if RESERVED_SCHEMAS.iter().any(|system| name.schema.is(system))
                    || Place::of_catalog(name.schema.as_str()) != Place::Stored =>
            {
                Err(Refusal::Shadow(name.clone(), "schema"))
            }
            // It would get the source's names whenever that is disabled.
            Request::Object(Object { kind: ObjectKind::Schema, name, .. }, Action::Create)
                if self.sources.contains(&name.schema) =>
            {
                Err(Refusal::SourceAlias(name.schema.clone()))
            }
            Request::Shadow(object) if object.place == Place::Stored => {
                let built_in = match object.kind {
                    ObjectKind::Macro => "function",
                    ObjectKind::Type => "type",
                    _ => "view",
                };
                Err(Refusal::Shadow(object.name.clone(), built_in))
            }
            Request::Succeed(table, predecessors) => self.check_succession(table, predecessors),
            Request::Table(table, used) if Place::of_catalog(table.name.catalog.as_str()) == Place::Stored => {
                // Postgres changes a column in each partition and child too.
                let others = table.overlapping.iter().filter(|_| !matches!(used, TableUse::Rename(_)));
                others.chain([&**table]).try_for_each(|table| self.check_policies_survive(table, used))
            }
            _ => Ok(()),
        }
    }

    /// A new table has new ids, so a policy that reached the old one through an earlier name would not reach it.
    fn check_succession(&self, table: &Table, predecessors: &Predecessors) -> Result<(), Refusal> {
        let is_lost = |earlier: &Name| {
            let is_kept = table.names().cloned().chain(table.originals()).any(|name| name == *earlier);
            let earlier = table.name.sibling(earlier.clone());
            let mut named = self.mentions.iter().filter(|it| it.names(&earlier));
            !is_kept && named.any(|policy| !self.is_repeated(policy, &earlier, (&table.name, policy.column.as_ref())))
        };
        let mut earlier = (predecessors.table_names.iter()).flat_map(with_originals);
        if let Some(earlier) = earlier.find(is_lost) {
            return Err(Refusal::RenamedUnderPolicy(table.name.to_string(), earlier));
        }
        let has_gone = |column: &&Name| table.column(column).is_none();
        let has_come = |column: &&Name| !predecessors.columns.is_empty() && !predecessors.columns.contains(column);
        let mut changed = (predecessors.columns.iter().filter(has_gone))
            .chain(table.columns.iter().map(|column| &column.name).filter(has_come));
        let by_new_name = Table::named(table.name.clone(), []);
        if let Some(column) = changed.find(|column| self.is_looked_up(&by_new_name, column)) {
            return Err(Refusal::NamedByPolicy(format!("{}.{column}", table.name)));
        }
        let on_table: Vec<_> = self.mentions.iter().filter(|it| table.is_or_will_be_matched_by(it.tables())).collect();
        let is_lost = |(later, earlier): &&(Name, Name)| {
            let was = Column::new(earlier.clone());
            let needed = on_table.iter().filter(|policy| !self.is_repeated_on_column(policy, &table.name, later));
            let mut covered = needed.filter_map(|mention| mention.column.as_ref()).filter(|it| was.has_had(it));
            covered.any(|covered| {
                // It could be added again, and would then have lost its earlier names.
                let is_dropped =
                    later != covered && predecessors.columns.contains(later) && !table.has_had_column(covered);
                is_dropped || table.columns.iter().any(|column| column.has_had(later) && !column.has_had(covered))
            })
        };
        // A copy may have gone on from the name that its original's column had got.
        let with_earlier = |later: &Name| {
            let earlier = predecessors.earlier_column_names(later).split_off(1);
            Vec::from_iter(earlier.into_iter().map(|it| (later.clone(), it)))
        };
        let later: HashSet<_> = predecessors.renamed_columns.iter().map(|(later, _)| later).collect();
        let renamed = Vec::from_iter(later.into_iter().flat_map(with_earlier));
        // A staging name's holders are no versions of each other, and a copy is checked when it takes its original's name.
        let is_staging = original_of(&table.name.table).is_some();
        let in_force = Vec::from_iter(on_table.iter().filter(|policy| !is_staging || policy.names(&table.name)));
        let is_lost = |pair: &&(Name, Name)| {
            is_lost(pair) || in_force.iter().any(|it| loses_read_column(it, table, predecessors, pair))
        };
        if let Some((later, earlier)) = renamed.iter().find(is_lost) {
            return Err(Refusal::RenamedUnderPolicy(format!("{}.{later}", table.name), earlier.clone()));
        }
        let loses_hash = |(later, earlier): &(Name, Name)| {
            let is_bare = |it: &Column| it.has_had(later) && !it.has_had(earlier);
            *earlier == KEY_HASH_MASK.column
                && table.columns.iter().any(is_bare)
                && self.implies_key_hash_mask(table, later)
        };
        if renamed.iter().any(loses_hash) {
            return Err(Refusal::KeyHash(table.name.clone()));
        }
        let own_fields = table.columns.iter().flat_map(Column::with_former_fields);
        self.check_masked_fields(table, own_fields.chain(predecessors.former_fields.iter().cloned()))?;
        let mut covered = in_force.iter().filter_map(|mention| mention.column.as_ref());
        covered.try_for_each(|column| check_rename_stands(table, predecessors, column))?;
        self.check_copy_stays_closed(table, predecessors)?;
        if self.is_outdated_for_its_name(table) { Err(Refusal::OutdatedName(table.name.clone())) } else { Ok(()) }
    }

    /// A wildcard closes a renamed staging copy because of its original's columns, which a new table would not know of.
    fn check_copy_stays_closed(&self, table: &Table, predecessors: &Predecessors) -> Result<(), Refusal> {
        let is_opened = |(original, column): &&(Name, Name)| {
            let mut wildcards = self.mentions.iter().filter(|it| it.table.is_any() && it.tables().matches(&table.name));
            table.originals().all(|own| own != *original) && wildcards.any(|it| it.column.as_ref() == Some(column))
        };
        match predecessors.copied_columns.iter().find(is_opened) {
            Some((original, _)) => Err(Refusal::ReplacedCopy(table.name.clone(), original.clone())),
            None => Ok(()),
        }
    }

    /// A mask that has a field's former name leaves its column withheld, but a copy of the column would not know of the rename.
    fn check_masked_fields(
        &self,
        table: &Table,
        mut former: impl Iterator<Item = (Name, Name)>,
    ) -> Result<(), Refusal> {
        let is_passed_over = |(column, field): &(Name, Name)| {
            let covers = |name: &Name| table.column(column).is_some_and(|column| column.has_had(name));
            let mut on_table = self.mentions.iter().filter(|it| table.is_or_will_be_matched_by(it.tables()));
            on_table.any(|mask| {
                let reads_column = mask.column.is_some() && mask.words.iter().any(covers);
                reads_column && (mask.may_call_stored_macro || mask.words.contains(field))
            })
        };
        match former.find(is_passed_over) {
            Some((column, field)) => Err(Refusal::NamedByPolicy(format!("{}.{column}.{field}", table.name))),
            None => Ok(()),
        }
    }

    /// Policies follow a table or a column that has an id. What their SQL reads is found by name, and anyone could add
    /// another column of that name.
    fn check_policies_survive(&self, table: &Table, used: &TableUse) -> Result<(), Refusal> {
        let (column, breaks) = match used {
            // A column that is dropped and added again, as dbt does by way of a copy, has lost its earlier names.
            TableUse::AddColumn(column) | TableUse::DropColumn(column)
                if let Some(earlier) = self.lost_name(table, column, used) =>
            {
                return Err(Refusal::RenamedUnderPolicy(format!("{}.{column}", table.name), earlier.clone()));
            }
            TableUse::Rename(to) if self.rename_escapes_policy(table, to) => {
                let (name, originals) = (table.name.clone(), Vec::from_iter(table.originals()));
                let mut names = originals.iter().chain([&name.table]);
                return Err(match originals.first() {
                    _ if !table.has_id || names.any(|it| self.is_named_or_read(&name.sibling(it.clone()))) => {
                        Refusal::NamedByPolicy(name.to_string())
                    }
                    Some(original) => Refusal::UncommittedCopy(name.clone(), original.clone()),
                    None => Refusal::UncommittedName(name.clone()),
                });
            }
            TableUse::RenameColumn(column, _)
                if *column == KEY_HASH_MASK.column && self.implies_key_hash_mask(table, column) =>
            {
                return Err(Refusal::KeyHash(table.name.clone()));
            }
            TableUse::RenameColumn(column, to) if let Some(covered) = self.unrecorded_cover(table, column, to) => {
                return Err(Refusal::UncommittedRename(format!("{}.{column}", table.name), covered.clone()));
            }
            TableUse::Copy => return self.check_names_are_recorded(table),
            TableUse::Drop => return self.check_column_names_are_recorded(table, true),
            TableUse::AddColumn(copy)
                if let Some(original) = copied_column(copy).and_then(|it| table.column(&it.into())) =>
            {
                self.check_masked_fields(table, original.with_former_fields())?;
                // dbt would go on to drop the original, and be left with both.
                self.check_policies_survive(table, &TableUse::DropColumn(original.name.clone()))?;
                (copy, self.new_column_changes_policy(table, copy))
            }
            TableUse::AddColumn(column) => (column, self.new_column_changes_policy(table, column)),
            TableUse::RenameColumn(column, _)
            | TableUse::ChangeFields(column)
            | TableUse::ChangeType(column)
            | TableUse::DropColumn(column) => (column, self.policy_needs_column(table, column, used)),
            _ => return Ok(()),
        };
        if breaks { Err(Refusal::NamedByPolicy(format!("{}.{column}", table.name))) } else { Ok(()) }
    }

    /// Whether a role has the hash masked only because it has a policy on another column. No rebuild could tell that a
    /// column of another `name` is under that mask.
    fn implies_key_hash_mask(&self, table: &Table, name: &Name) -> bool {
        let on_table = self.mentions.iter().filter(|it| table.is_or_will_be_matched_by(it.tables()));
        let covered = HashSet::<_>::from_iter(on_table.filter_map(|it| Some((it.role, it.column.as_ref()?))));
        covered.iter().any(|(role, _)| !covered.contains(&(*role, name)))
    }

    /// A staging copy gets its original's earlier names from the catalog, which keeps no name that goes again before a commit.
    fn check_names_are_recorded(&self, original: &Table) -> Result<(), Refusal> {
        let name = &original.name;
        let is_named = |earlier: &Name| {
            let earlier = name.sibling(earlier.clone());
            earlier != *name && self.mentions.iter().any(|it| it.names(&earlier))
        };
        let mut earlier = original.other_names.iter().filter(|_| !original.is_name_recorded).flat_map(with_originals);
        if let Some(earlier) = earlier.find(is_named) {
            return Err(Refusal::UncommittedRename(name.to_string(), earlier));
        }
        let stem = |name: &Name| with_originals(name).last();
        let was_another =
            !original.is_name_recorded && original.other_names.iter().any(|it| stem(it) != stem(&name.table));
        // A wildcard closes a copy only if the catalog shows that its original has had the column.
        let is_new = |column: &Column| {
            !column.is_name_recorded && column.history.is_empty() && original_of(&name.table).is_none()
        };
        let is_unrecorded = |policy: &Mention| {
            let mut covered =
                original.columns.iter().filter(|it| policy.column.as_ref().is_some_and(|hidden| it.has_had(hidden)));
            original.is_matched_by(policy.tables())
                && covered.any(|it| was_another || policy.table.is_any() && is_new(it))
        };
        if self.mentions.iter().any(is_unrecorded) {
            return Err(Refusal::UncommittedOriginal(name.clone()));
        }
        self.check_column_names_are_recorded(original, false)
    }

    /// So does a table that takes the place of a dropped one. That loses nothing if the policy is repeated on the new name.
    fn check_column_names_are_recorded(&self, table: &Table, is_drop: bool) -> Result<(), Refusal> {
        let on_table = self.mentions.iter().filter(|it| table.is_or_will_be_matched_by(it.tables()));
        for (policy, covered) in on_table.filter_map(|it| Some((it, it.column.as_ref()?))) {
            let is_renamed = |it: &&Column| {
                let is_spared =
                    !it.history.contains(covered) || self.is_repeated_on_column(policy, &table.name, &it.name);
                is_covered_by_unrecorded_name(it, covered) && !(is_drop && is_spared)
            };
            if let Some(column) = table.columns.iter().find(is_renamed) {
                return Err(Refusal::UncommittedRename(format!("{}.{}", table.name, column.name), covered.clone()));
            }
        }
        Ok(())
    }

    /// A policy's name for a column that is to be renamed again before a commit. The catalog would then not know that the
    /// policy reached it, or what was copied from it meanwhile.
    fn unrecorded_cover(&self, table: &Table, name: &Name, to: &Name) -> Option<&Name> {
        let column = table.column(name).filter(|_| table.has_id && copied_column(name).is_none_or(|it| !to.is(it)))?;
        let on_table = self.mentions.iter().filter(|it| table.is_or_will_be_matched_by(it.tables()));
        on_table.filter_map(|it| it.column.as_ref()).find(|covered| is_covered_by_unrecorded_name(column, covered))
    }

    /// An earlier name, by which a policy covers the column that is to be dropped or copied.
    fn lost_name(&self, table: &Table, name: &Name, used: &TableUse) -> Option<&Name> {
        let (changed, is_drop) = (Column::new(name.clone()), matches!(used, TableUse::DropColumn(_)));
        let column = table.columns.iter().find(|it| changed.has_had(&it.name) && is_drop == (it.name == *name))?;
        let on_table = self.mentions.iter().filter(|it| table.has_id && table.is_or_will_be_matched_by(it.tables()));
        let needed = on_table.filter(|policy| !self.is_repeated_on_column(policy, &table.name, &column.name));
        let mut covered = needed.filter_map(|mention| mention.column.as_ref());
        // A column that has given its name to another is being retired.
        let is_retired = |earlier: &Name| is_drop && table.column(earlier).is_some();
        covered.find(|earlier| column.has_had(earlier) && !changed.has_had(earlier) && !is_retired(earlier))
    }

    fn rename_escapes_policy(&self, table: &Table, to: &Name) -> bool {
        let name = &table.name;
        if table.is_name_recorded || *to == name.table {
            return false;
        }
        let covers = |mention: &Mention| {
            !mention.table.is_any() || mention.column.as_ref().is_none_or(|column| table.has_had_column(column))
        };
        let covers_original =
            |it: &Mention| it.column.as_ref().is_some_and(|it| !table.has_id || table.original_columns.contains(it));
        let is_covered = |name: &TableName| {
            self.mentions.iter().any(|it| it.tables().matches(name) && (covers(it) || covers_original(it)))
        };
        let (new, original) = (name.sibling(to.clone()), original_of(&name.table).map(|it| name.sibling(it)));
        // A policy of the same kind on the new name, or on its original, could be more lenient than a wildcard's.
        let gives_way = |wildcard: &Mention| {
            let is_rival =
                |it: &&Mention| !it.table.is_any() && it.column == wildcard.column && it.rule != wildcard.rule;
            let mut rivals = self.mentions.iter().filter(is_rival);
            rivals.any(|rival| with_originals(to).any(|it| rival.tables().matches(&name.sibling(it))))
        };
        // A table that has been committed keeps what its earlier names bring.
        let is_new = table.other_names.is_empty() || table.originals().next().is_some();
        let is_loosened =
            is_new && self.mentions.iter().any(|it| it.tables().matches(name) && covers(it) && gives_way(it));
        let escapes = original.as_ref() != Some(&new)
            && ((original.is_some() && table.originals().any(|it| is_covered(&name.sibling(it)))) || is_loosened);
        escapes || self.is_named_or_read(name)
    }

    fn new_column_changes_policy(&self, table: &Table, column: &Name) -> bool {
        let mut on_table = self.mentions.iter().filter(|mention| table.is_or_will_be_matched_by(mention.tables()));
        match table.column(column) {
            // Policies know another column by that name, which has been renamed outside qod, or the table itself.
            None => {
                let is_taken = table.has_had_column(column) || table.names().any(|name| name == column);
                let reads =
                    |mention: &Mention| mention.words.contains(column) && mention.column.as_ref() != Some(column);
                is_taken && on_table.any(reads) || self.is_looked_up(table, column)
            }
            // Postgres lets two names differ only in case, and DuckDB then calls the later column something else.
            Some(other) => {
                let is_twin = !table.has_id && other.name.as_str() != column.as_str();
                is_twin && (on_table.next().is_some() || self.is_looked_up(table, column))
            }
        }
    }

    fn policy_needs_column(&self, table: &Table, column: &Name, used: &TableUse) -> bool {
        let is_recorded = table.column(column).map_or(table.has_id, |column| column.is_name_recorded);
        let needs = |mention: &Mention| {
            let is_read = table.names_for(column).any(|name| mention.words.contains(name));
            let will_be_read =
                is_read || table.column(column).is_some_and(|it| mention.words.iter().any(|word| it.has_had(word)));
            let is_covered = table.names_for(column).any(|name| mention.column.as_ref() == Some(name));
            let loses_cover = mention.column.as_ref() == Some(column) && !is_recorded;
            let breaks = match used {
                // A covered column may go, since its values go with it.
                TableUse::DropColumn(_) => is_read && !is_covered,
                TableUse::ChangeType(_) => will_be_read,
                TableUse::ChangeFields(_) => will_be_read || loses_cover,
                TableUse::RenameColumn(_, to) => {
                    let covers =
                        |name: &Name| mention.column.as_ref().is_some_and(|it| Column::new(name.clone()).has_had(it));
                    mention.words.contains(column) || loses_cover || !is_recorded && covers(column) && !covers(to)
                }
                _ => false,
            };
            breaks && table.is_or_will_be_matched_by(mention.tables())
        };
        self.mentions.iter().any(needs) || self.is_looked_up(table, column)
    }

    /// Whether a policy's subquery may read the table, and has the column's name. There a name means the column of the
    /// subquery's table if it has one, and else that of the protected table, so one that comes or goes changes the policy.
    /// A table can go back to an earlier name.
    fn is_looked_up(&self, table: &Table, column: &Name) -> bool {
        let queries = |mention: &Mention| table.names().any(|name| mention.queries(&table.name.sibling(name.clone())));
        self.mentions.iter().any(|mention| mention.words.contains(column) && queries(mention))
    }

    /// Whether a policy of any role could apply, or read a table, in the schema of this name. A table that has or takes the
    /// name then has to be judged with its history when it is defined.
    pub fn checks_definition(&self, name: &TableName) -> bool {
        let is_near = |mention: &Mention| mention.tables().matches_schema(name) || mention.queries_in(name);
        self.holds_policy_in(name) || self.mentions.iter().any(is_near)
    }

    /// Whether each role has the same policies on another table or column as on one that `policy` is on.
    fn is_repeated(&self, policy: &Mention, on: &TableName, other: (&TableName, Option<&Name>)) -> bool {
        let rules = |(table, column): (&TableName, Option<&Name>)| {
            let there = self.mentions.iter().filter(|it| it.tables().matches(table) && it.column.as_ref() == column);
            there.map(|it| (it.rule, it.tables().precision())).collect::<HashSet<_>>()
        };
        policy.tables().matches(on) && rules((on, policy.column.as_ref())) == rules(other)
    }

    /// A staging copy is under its original's policies.
    fn is_repeated_on_column(&self, policy: &Mention, table: &TableName, column: &Name) -> bool {
        let mut names = with_originals(&table.table).map(|it| table.sibling(it));
        names
            .find(|it| policy.tables().matches(it))
            .is_some_and(|on| self.is_repeated(policy, &on, (&on, Some(column))))
    }

    fn is_named_or_read(&self, table: &TableName) -> bool {
        self.mentions.iter().any(|it| it.names(table) || it.queries(table))
    }

    /// A change that could alter what a policy shows is only for those who may read all of the table, and could copy it
    /// anyway. Without ids, that is any change of a name.
    pub(super) fn decide_change(&self, table: &Table, used: &TableUse) -> Decision<'_> {
        let is_called = |new: &Name, word: &Name| {
            Column::new(new.clone()).has_had(word) || table.names_for(new).any(|had| had == word)
        };
        let names_column = |mention: &Mention| {
            let mut named = mention.column.iter().chain(&mention.words);
            match used {
                TableUse::ChangeStorage(name) => table.column(name).is_none_or(|it| named.any(|word| it.has_had(word))),
                TableUse::AddColumn(name) | TableUse::AddDefault(name) => named.any(|word| is_called(name, word)),
                _ => false,
            }
        };
        let is_on_table = |mention: &&Mention| table.is_or_will_be_matched_by(mention.tables());
        // The table may still lack the column that would make the user a holder.
        let shapes_it = |own: &Mention| match used {
            TableUse::AddColumn(name) => own.column.as_ref().is_some_and(|hidden| is_called(name, hidden)),
            _ => names_column(own),
        };
        if matches!(used, TableUse::AddColumn(_) | TableUse::AddDefault(_) | TableUse::ChangeStorage(_))
            && Mention::all(&self.roles).iter().filter(is_on_table).any(shapes_it)
        {
            return Err(Refusal::PolicyHolder(table.name.clone()));
        }
        let changes_names = matches!(used, TableUse::AddColumn(_) | TableUse::ChangeType(_) | TableUse::Rename(_));
        let is_affected = |mention: &Mention| names_column(mention) || changes_names && !table.has_id;
        // A loader that copies `*` would put the values under another name, or into the next column, of a protected table.
        if matches!(used, TableUse::RenameColumn(..) | TableUse::ChangeFields(_) | TableUse::DropColumn(_))
            || self.mentions.iter().filter(is_on_table).any(is_affected)
        {
            self.decide_object(&Object::stored(ObjectKind::Table, table.name.clone()), Action::Read)?;
        }
        if let TableUse::Rename(to) = used { self.decide_new_name(table, to) } else { Ok(Basis::Open) }
    }

    /// A copy's own name is judged as any new one is, which misses a policy on its original's earlier name.
    pub(super) fn decide_copy(&self, original: &Table) -> Decision<'_> {
        if self.mentions.iter().any(|it| original.is_matched_by(it.tables()) && !it.tables().matches(&original.name)) {
            return self.decide_object(&Object::stored(ObjectKind::Table, original.name.clone()), Action::Read);
        }
        Ok(Basis::Open)
    }

    /// A loader may go on to fill the new table, whose columns, types and defaults then decide what a policy shows.
    pub(super) fn decide_succession(&self, table: &Table, predecessors: &Predecessors) -> Decision<'_> {
        let by_new_name = Table::named(table.name.clone(), []);
        let is_staging = original_of(&table.name.table).is_some();
        let is_protected = |mention: &&Mention| {
            // As for `ADD COLUMN`, if the table is another's, or stands in for it.
            let shapes_it = |column: &Column| {
                let mut named = mention.column.iter().chain(mention.words.iter().filter(|_| column.has_default));
                named.any(|it| column.has_had(it))
            };
            let brings_column = (is_staging || !predecessors.columns.is_empty()) && table.columns.iter().any(shapes_it);
            let is_for_column =
                |column| !mention.table.is_any() || predecessors.all_columns.contains(column) || brings_column;
            by_new_name.is_or_will_be_matched_by(mention.tables()) && mention.column.as_ref().is_none_or(is_for_column)
        };
        let is_barred = |own: &Mention| {
            is_staging
                || !predecessors.columns.is_empty()
                || own.column.as_ref().is_some_and(|column| !table.has_had_column(column))
        };
        if Mention::all(&self.roles).iter().filter(is_protected).any(is_barred) {
            return Err(Refusal::PolicyHolder(table.name.clone()));
        }
        if self.mentions.iter().any(|mention| is_protected(&mention)) {
            return self.decide_object(&Object::stored(ObjectKind::Table, table.name.clone()), Action::Read);
        }
        Ok(Basis::Open)
    }

    /// Rows that come into a protected table by a rename have not been checked as new rows are.
    fn decide_new_name(&self, table: &Table, to: &Name) -> Decision<'_> {
        let renamed = Table { name: table.name.sibling(to.clone()), ..table.clone() };
        if self.holds_policy_on(&renamed) { Err(Refusal::PolicyHolder(renamed.name)) } else { Ok(Basis::Open) }
    }
}

/// Whether a policy on `covered` reaches a column that has got another name in the open transaction.
fn is_covered_by_unrecorded_name(column: &Column, covered: &Name) -> bool {
    !column.is_name_recorded && column.has_had(covered) && !Column::new(column.name.clone()).has_had(covered)
}

/// Whether a policy's SQL reads a column of the replaced table by an `earlier` name, which the new table's has never had.
/// That name would be free for any other column.
fn loses_read_column(
    policy: &Mention,
    table: &Table,
    predecessors: &Predecessors,
    (later, earlier): &(Name, Name),
) -> bool {
    let is_renamed = predecessors.columns.contains(later) && !predecessors.columns.contains(earlier);
    let lacks_name = |it: &Column| it.has_had(later) && it.name != *earlier && !it.history.contains(earlier);
    is_renamed
        && policy.reads(&table.name, earlier)
        && !policy.words.contains(later)
        && policy.column.as_ref().is_none_or(|masked| table.has_had_column(masked))
        && table.columns.iter().any(lacks_name)
}

/// A new table must not have a column under an earlier name of the one that a policy covers as `covered`. If it lacks that
/// one, any name that has gone and never stood beside it may be such a name, since a rebuild renames without a trace.
fn check_rename_stands(table: &Table, predecessors: &Predecessors, covered: &Name) -> Result<(), Refusal> {
    let Predecessors { columns, column_sets, all_columns, .. } = predecessors;
    let earlier = predecessors.earlier_column_names(covered);
    let lacks_it = !table.has_had_column(covered);
    let is_dropped = !columns.contains(covered);
    let is_back = |column: &&Column| {
        let has_gone = all_columns.contains(&column.name) && !columns.contains(&column.name);
        let is_earlier = earlier.contains(&column.name);
        let stood_beside = || column_sets.iter().any(|set| set.contains(covered) && set.contains(&column.name));
        let may_be_it = lacks_it && !is_dropped && (is_earlier || has_gone && !stood_beside());
        !column.has_had(covered) && (may_be_it || has_gone && is_earlier)
    };
    match table.columns.iter().filter(is_back).min_by_key(|column| !earlier.contains(&column.name)) {
        Some(column) => Err(Refusal::UndoneRename(format!("{}.{}", table.name, column.name), covered.clone())),
        None => Ok(()),
    }
}
