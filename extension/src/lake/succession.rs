//! Compares a table with the others that have had a name, since a policy on that name may have been written for any of them.
//!
//! Ids tell which column is which within a table. Between two tables there are only the names, so a name that has come,
//! gone or changed its meaning anywhere among them could stand for any column that they have lost.

use std::collections::{HashMap, HashSet};

use qod_policy::{Name, Successor, TableName, original_of};

use super::fields::{Field, Shape, sorted};
use super::history::{History, TableHistory};

impl History {
    /// How the holders of `name` differ from the table with this uuid, which has had the name, is a copy of a holder, or is
    /// to take the name. `columns` are those of the version in question. `None` if no holder has lost any of them.
    pub fn successor(&self, name: &TableName, uuid: &str, columns: &[(&Name, Option<u64>)]) -> Option<Successor> {
        let own = self.table(uuid)?;
        // The table may have got the name only because it had dropped what this version has.
        let dropped = columns.iter().filter_map(|(_, field)| own.fields.dropped_in((*field)?)).min();
        let held = own.periods_as(&name.table).filter(|it| dropped.is_none_or(|dropped| it.start < dropped));
        // A policy from before then was checked against this table, or against the one that it was copied from.
        let since = held.map(|it| it.end).max().unwrap_or(own.made());
        let holders = (since < u64::MAX).then(|| self.holders_since(name, uuid, since)).filter(|it| !it.is_empty())?;
        let sources = self.sources(name, uuid, &holders, since);
        let mut changes = Changes::new(own, &[&holders[..], &sources].concat());
        for holder in holders {
            changes.add_holder(own, holder, &name.table, since);
        }
        for source in sources {
            changes.add_source(own, source, since);
        }
        changes.into_successor(&name.table, own, columns)
    }

    /// The tables that the one with this uuid may be a copy of, having had a staging name of `name`.
    pub fn originals_of(&self, uuid: &str, name: &TableName) -> Vec<&TableHistory> {
        let own = self.table(uuid);
        let staging_names = own.iter().flat_map(|own| &own.names).filter(|it| original_of(it).is_some());
        let periods = staging_names.flat_map(|it| own.into_iter().flat_map(|own| own.periods_as(it)));
        let until = periods.map(|it| it.end).max().unwrap_or(u64::MAX);
        let mut holders = self.holders_since(name, uuid, own.map_or(u64::MAX, TableHistory::made));
        holders.retain(|it| it.periods_as(&name.table).any(|held| held.start < until));
        holders
    }

    /// The last table to have had the name before a snapshot, and those that have had it since, but for one.
    fn holders_since(&self, name: &TableName, other_than: &str, since: u64) -> Vec<&TableHistory> {
        let periods = self.holders(name, "").flat_map(|it| it.periods_as(&name.table));
        let first = periods.map(|it| it.start).filter(|start| *start < since).max().unwrap_or(0);
        let mut holders: Vec<_> = self.holders(name, other_than).collect();
        holders.retain(|it| it.periods_as(&name.table).any(|held| held.start >= first));
        holders
    }

    /// The other tables that `holders` may be rebuilds of, going by the names that they were made under.
    fn sources<'a>(
        &'a self,
        name: &TableName,
        uuid: &str,
        holders: &[&'a TableHistory],
        since: u64,
    ) -> Vec<&'a TableHistory> {
        let (mut tables, mut names, mut done) = (holders.to_vec(), vec![name.table.clone()], 0);
        while let Some(table) = tables.get(done).copied() {
            let first = table.names.last().map(|it| original_of(it).unwrap_or_else(|| it.clone()));
            if let Some(first) = first.filter(|first| table.made() >= since && !names.contains(first)) {
                let held = name.sibling(first.clone());
                let is_new = |it: &&TableHistory| tables.iter().all(|known| !std::ptr::eq(*known, *it));
                tables.extend(self.holders_since(&held, uuid, since).into_iter().filter(is_new).collect::<Vec<_>>());
                names.push(first);
            }
            done += 1;
        }
        tables.split_off(holders.len())
    }
}

/// Whether `holder` is an older table that went on to the name from the one that `own` has, to make room for it.
fn is_previous_backup(holder: &TableHistory, own: &TableHistory, name: &Name) -> bool {
    let came_the_same_way = holder.names.windows(2).any(|pair| pair[0] == *name && pair[1] == own.names[0]);
    came_the_same_way && holder.made() < own.made() && !own.names.contains(name)
}

struct Changes<'a> {
    /// The names of each of the table's own renamed columns, with the latest. They are left out if any table has had them for
    /// two columns, so that a rename which all have made, sooner or later, loses nothing.
    synonyms: HashMap<&'a Name, &'a Name>,
    /// The names that have not meant the same column, with the same type and fields, in each table all along.
    changed: HashSet<&'a Name>,
    /// Those of them whose column, or a part of it, has gone. Each stands for its synonyms.
    lost: HashSet<&'a Name>,
    /// The names of each column of the other tables.
    other_columns: Vec<Vec<&'a Name>>,
}

impl<'a> Changes<'a> {
    fn new(own: &'a TableHistory, others: &[&'a TableHistory]) -> Self {
        let tables: Vec<_> = [own].iter().chain(others).map(|it| it.fields.column_names(0)).collect();
        let is_one_column = |names: &&Vec<&Name>| {
            let is_among = |column: &&Vec<&Name>| column.iter().any(|it| names.contains(it));
            tables.iter().all(|table| table.values().filter(is_among).count() <= 1)
        };
        let renamed = tables[0].values().filter(|names| names.len() > 1).filter(is_one_column);
        let synonyms = renamed.flat_map(|names| names.iter().map(|name| (*name, names[0]))).collect();
        let other_columns = tables.into_iter().skip(1).flat_map(HashMap::into_values).collect();
        Self { synonyms, changed: HashSet::new(), lost: HashSet::new(), other_columns }
    }

    fn add_holder(&mut self, own: &'a TableHistory, holder: &'a TableHistory, name: &Name, since: u64) {
        let (earlier, later): (Vec<_>, Vec<_>) = holder.periods_as(name).partition(|it| it.start < since);
        if later.is_empty() || is_previous_backup(holder, own, name) {
            return self.add_source(own, holder, since);
        }
        // A column that one has dropped and the other still has shows in their shapes, so two tables that take turns need
        // not answer for what they did before the last turn. A name that went to another column does not show there.
        let together = holder.made().max(own.made()).min(since);
        let apart = earlier.iter().map(|it| it.end.min(since)).max().unwrap_or(together);
        self.add_source(own, holder, apart);
        self.add_alterations(own, apart);
        for table in [own, holder] {
            self.add_renames(table, together);
        }
        let rebuilt = Some(holder.made()).filter(|made| *made >= own.made());
        for snapshot in later.iter().map(|it| it.start).chain(rebuilt) {
            let before = own.fields.shape_at(snapshot.saturating_sub(1).max(own.made()));
            let lost = self.differences(before, holder.fields.shape_at(snapshot), |a, b| a.kind == b.kind);
            self.lost.extend(lost);
        }
    }

    /// A copy may differ from its source on purpose, so only what the source has lost since counts as lost.
    fn add_source(&mut self, own: &'a TableHistory, source: &'a TableHistory, since: u64) {
        let then = since.max(source.made()).max(own.made());
        self.differences(own.fields.shape_at(then), source.fields.shape_at(then), |a, b| a.kind == b.kind);
        self.add_alterations(source, since);
    }

    fn add_alterations(&mut self, table: &'a TableHistory, since: u64) {
        for snapshot in table.fields.changed_in(since) {
            let lost =
                self.differences(table.fields.shape_at(snapshot - 1), table.fields.shape_at(snapshot), |a, b| a == b);
            self.lost.extend(lost);
        }
    }

    fn add_renames(&mut self, table: &'a TableHistory, since: u64) {
        let with_renamed_fields = table.fields.with_renamed_fields(since);
        for (id, names) in table.fields.column_names(since) {
            let synonyms: Vec<_> = names.iter().map(|it| self.synonym(it)).collect();
            if with_renamed_fields.contains(&id) {
                self.changed.extend(names);
                self.lost.extend(synonyms);
            } else if synonyms.iter().any(|it| *it != synonyms[0]) {
                self.changed.extend(names);
                self.lost.extend(&synonyms[1..]);
            }
        }
    }

    /// Notes the columns that differ as changed, and returns those that `before` has and `after` has not, or not whole.
    fn differences(&mut self, before: Shape<'a>, after: Shape<'a>, is_same: fn(Field, Field) -> bool) -> Vec<&'a Name> {
        let missing = |shape: &Shape<'a>, other: &Shape<'a>| {
            let fields = shape.iter().filter(|(path, field)| other.get(*path).is_none_or(|it| !is_same(**field, *it)));
            fields.map(|(path, _)| path[0]).collect::<Vec<_>>()
        };
        self.changed.extend([missing(&before, &after), missing(&after, &before)].concat());
        missing(&self.with_synonyms(before), &self.with_synonyms(after))
    }

    fn with_synonyms(&self, shape: Shape<'a>) -> Shape<'a> {
        shape.into_iter().map(|(path, field)| ([&[self.synonym(path[0])], &path[1..]].concat(), field)).collect()
    }

    fn synonym(&self, name: &'a Name) -> &'a Name {
        self.synonyms.get(name).copied().unwrap_or(name)
    }

    fn into_successor(
        self,
        name: &Name,
        own: &'a TableHistory,
        columns: &[(&'a Name, Option<u64>)],
    ) -> Option<Successor> {
        let names = own.fields.column_names(0);
        let is_lost = |(name, field): &&(&'a Name, Option<u64>)| {
            let had = field.and_then(|id| names.get(&own.fields.last_id(id))).map_or(&[][..], Vec::as_slice);
            let latest = self.synonym(had.first().filter(|_| had.contains(name)).unwrap_or(name));
            // A policy may call the column by an earlier name, or mean another column by that.
            self.lost.contains(latest) || had.iter().any(|it| self.synonym(it) != latest && self.changed.contains(it))
        };
        let lost_columns = sorted(columns.iter().filter(is_lost).map(|(name, _)| *name).collect());
        // However long ago it was renamed, a column may have the values of a lost one whose name it had.
        let renamed_from_lost =
            self.other_columns.iter().filter(|names| names.iter().any(|it| self.lost.contains(self.synonym(it))));
        let changed_columns = sorted(self.changed.iter().chain(renamed_from_lost.flatten()).copied().collect());
        (!lost_columns.is_empty()).then(|| Successor { name: name.clone(), changed_columns, lost_columns })
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::time::Instant;

    use super::*;

    const NOW: u64 = u64::MAX;
    /// An id, a name and its snapshots. A field's id is ten times its parent's, and its type may follow its name.
    type Row<'a> = (u64, &'a str, Range<u64>);

    /// The changed and the lost columns, for a name that changed hands in snapshot 5.
    fn differences(earlier: &[Row<'_>], later: &[Row<'_>]) -> Option<[String; 2]> {
        let made = later.iter().map(|it| it.2.start).fold(5, u64::min);
        let mut rows = vec![["schema", "", "0", "", "", "s", "", "0", ""].map(str::to_owned)];
        let names = [("1", "t", 0..5), ("1", "old", 5..NOW), ("2", "new", made..5), ("2", "t", 5..NOW)];
        for (table, name, held) in names.into_iter().filter(|it| !it.2.is_empty()) {
            let [since, end] = [held.start, held.end].map(|it| it.to_string());
            rows.push(["table", "", table, "0", table, name, "", &since, &end].map(str::to_owned));
        }
        for (table, made, fields) in [("1", 0, earlier), ("2", made, later)] {
            for (id, name, snapshots) in fields.iter().cloned().chain([(1, "id", made..NOW)]) {
                let (name, kind) = name.split_once(' ').unwrap_or((name, ""));
                let parent = if id < 10 { String::new() } else { (id / 10).to_string() };
                let [id, since, end] = [id, snapshots.start, snapshots.end].map(|it| it.to_string());
                rows.push(["column", "", table, &id, &parent, name, kind, &since, &end].map(str::to_owned));
            }
        }
        let history = History::new(Instant::now(), &rows);
        let all =
            history.table("1")?.columns.iter().filter(|(id, _)| earlier.iter().any(|it| it.0 == **id && it.2.end > 5));
        let columns: Vec<_> = all.map(|(id, names)| (&names[0], Some(*id))).collect();
        let found = history.successor(&TableName::new("c", "s", "t"), "1", &columns)?;
        let words = |names: Vec<Name>| names.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
        Some([found.changed_columns, found.lost_columns].map(words))
    }

    #[test]
    fn a_successor_differs_if_it_has_lacked_a_column_at_any_time() {
        let phone = [(2, "phone", 0..NOW)];
        assert_eq!(differences(&phone, &[(3, "added", 7..NOW), (2, "phone", 4..NOW)]), None);
        let drafted = [(2, "phone", 4..NOW), (2, "draft", 3..4)];
        assert_eq!(differences(&drafted, &drafted), None);
        assert_eq!(differences(&phone, &drafted).unwrap(), ["draft phone", "phone"]);
        let at_once = [(3, "phone", 5..NOW), (2, "tel", 5..NOW), (2, "phone", 4..5)];
        assert_eq!(differences(&phone, &at_once).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(2, "tel", 5..NOW)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(3, "phone", 7..NOW), (2, "tel", 5..NOW)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(2, "tel", 7..NOW), (2, "phone", 5..7)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(3, "phone", 8..NOW), (2, "phone", 5..7)]).unwrap(), ["phone", "phone"]);
    }

    #[test]
    fn a_backup_counts_as_it_was_when_it_gave_up_the_name() {
        assert_eq!(differences(&[(2, "phone", 0..7)], &[(2, "tel", 5..NOW)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&[(2, "phone", 0..4)], &[(2, "tel", 5..NOW)]), None);
        assert_eq!(differences(&[(3, "a", 8..NOW), (2, "a", 0..7)], &[(2, "a", 5..NOW)]).unwrap(), ["a", "a"]);
    }

    #[test]
    fn a_change_of_type_by_way_of_a_copy_changes_no_column() {
        let (plain, retyped) = ([(2, "a", 0..NOW)], [(3, "a", 9..NOW), (3, "a__dbt_alter", 7..9), (2, "a", 0..8)]);
        assert_eq!([differences(&plain, &retyped), differences(&retyped, &plain)], [None, None]);
        let renamed = [&[(3, "b", 10..NOW), (3, "a", 9..10)], &retyped[1..]].concat();
        assert_eq!(differences(&plain, &renamed).unwrap()[1], "a");
    }

    #[test]
    fn a_column_that_both_have_gained_counts_once_the_successor_gives_it_up() {
        let gained = [(2, "phone", 6..NOW)];
        assert_eq!([differences(&gained, &[]), differences(&gained, &[(2, "phone", 7..NOW)])], [None, None]);
        assert_eq!(differences(&gained, &[(2, "tel", 8..NOW), (2, "phone", 7..8)]).unwrap(), ["phone tel", "phone"]);
    }

    #[test]
    fn a_field_counts_for_its_column() {
        let renamed = [(20, "tel", 7..NOW), (20, "phone", 0..7), (2, "contact", 0..NOW)];
        assert_eq!(differences(&[(20, "phone", 0..NOW), (2, "contact", 0..NOW)], &renamed).unwrap(), ["contact"; 2]);
    }

    #[test]
    fn fields_of_one_name_each_have_their_own_type() {
        let typed = |base, bonus| {
            [(2, "pay"), (20, "base"), (200, base), (21, "bonus"), (210, bonus)].map(|(id, name)| (id, name, 0..NOW))
        };
        let differs =
            |base, bonus| differences(&typed("amount float64", "amount int32"), &typed(base, bonus)).is_some();
        assert!(!differs("amount float64", "amount uint64"));
        assert!(differs("amount int32", "amount int32") && differs("amount float64", "amount float64"));
    }
}
