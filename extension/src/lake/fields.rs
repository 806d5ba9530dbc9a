//! How a table's columns, and the fields in them, have changed from snapshot to snapshot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::successors;
use std::ops::Range;

use qod_policy::{Name, Successor, copied_column};

/// A row of `ducklake_column`. A change of name, type or default ends one and begins another with the same id.
pub struct FieldVersion {
    pub id: u64,
    /// `None` for a column.
    pub parent: Option<u64>,
    pub name: Name,
    /// Its type, as DuckLake spells it.
    pub kind: String,
    pub snapshots: Range<u64>,
}

#[derive(Default)]
pub struct Fields {
    /// By id, the latest first.
    versions: HashMap<u64, Vec<FieldVersion>>,
    /// The snapshot that dropped the table, or else the highest number.
    end: u64,
}

/// Each column with the path of each of its fields.
type Shape = HashMap<Name, HashSet<Vec<Name>>>;

/// By the name of a column, and the path of a field in it.
type Types<'a> = HashMap<(&'a Name, Vec<&'a Name>), &'a str>;

/// What a name's holder is compared with.
struct Baseline<'a> {
    shape: Shape,
    /// Those that the earlier table's columns have had since.
    names: HashSet<&'a Name>,
    renames: HashSet<(&'a Name, &'a Name)>,
    /// Empty for a copy of another table, which may have changed them on purpose.
    types: Types<'a>,
    /// Those in the shape that have gone to other columns, or whose fields' names may have.
    reused: Vec<&'a Name>,
}

impl Fields {
    /// Takes the latest first.
    pub fn push(&mut self, version: FieldVersion) {
        self.end = self.end.max(version.snapshots.end);
        self.versions.entry(version.id).or_default().push(version);
    }

    /// Those that it has, or had in the end.
    pub fn last_columns(&self) -> BTreeMap<u64, &Name> {
        self.columns().filter(|it| it.snapshots.end == self.end).map(|it| (it.id, &it.name)).collect()
    }

    /// The column that dbt copied a dropped one to, and that has since taken its name.
    pub fn copy_of(&self, dropped: u64) -> Option<u64> {
        let original = self.versions.get(&dropped)?.first()?;
        let is_copy = |it: &&FieldVersion| {
            copied_column(&it.name).is_some_and(|name| original.name.is(name))
                && (self.versions[&dropped].iter()).any(|then| then.snapshots.contains(&it.snapshots.start))
                && self.versions[&it.id].iter().any(|later| later.name == original.name)
        };
        self.columns().filter(|it| it.id > dropped).filter(is_copy).map(|it| it.id).min()
    }

    /// For each column, the names that its fields have given up, and that none of them has now.
    pub fn former_fields(&self) -> HashMap<u64, Vec<Name>> {
        let nested = || self.versions.values().filter(|versions| versions[0].parent.is_some());
        let live = nested().filter(|versions| versions[0].snapshots.end == self.end);
        let present: HashSet<_> = live.map(|versions| (self.column_of(versions[0].id), &versions[0].name)).collect();
        let mut former: HashMap<_, HashSet<_>> = HashMap::new();
        for earlier in nested().flat_map(|versions| versions.iter().filter(|it| it.name != versions[0].name)) {
            let column = self.column_of(earlier.id);
            if !present.contains(&(column, &earlier.name)) {
                former.entry(column).or_default().insert(&earlier.name);
            }
        }
        former.into_iter().map(|(column, names)| (column, sorted(names))).collect()
    }

    /// Compares a name's holders, each from the snapshot given with it and the earliest first, with `source` as that was in
    /// the snapshot `then`. This table is the source or may be a copy of it, and may since have gained columns with them.
    pub fn successors(&self, name: &Name, holders: &[(&Self, u64)], source: &Self, then: u64) -> Vec<Successor> {
        if holders.is_empty() {
            return Vec::new();
        }
        let then = then.min(source.end.saturating_sub(1));
        let is_changed_field = |versions: &[FieldVersion]| {
            let (latest, mut since) = (&versions[0], versions.iter().filter(|it| it.snapshots.end > then));
            latest.parent.is_some() && since.any(|it| it.name != latest.name || latest.snapshots.end < source.end)
        };
        let mut earlier = Baseline {
            shape: source.shape_at(then),
            names: self.columns().filter(|it| it.snapshots.end > then).map(|it| &it.name).collect(),
            renames: self.renames_after(then),
            types: if std::ptr::eq(self, source) { self.last_types(then) } else { Types::new() },
            reused: source.names_reused_after(then).chain(source.columns_where(then, is_changed_field)).collect(),
        };
        let mut successors = Vec::new();
        for (holder, since) in holders {
            successors.extend(holder.as_successor(name, *since, &earlier));
            for (column, fields) in holder.shape_at(holder.end.saturating_sub(1)) {
                if earlier.names.contains(&column) {
                    earlier.shape.entry(column).or_default().extend(fields);
                }
            }
        }
        successors.dedup();
        successors
    }

    /// A policy may have been written for this table in any snapshot from `since` on. `None` if it has always had all of the
    /// earlier table's columns.
    fn as_successor(&self, name: &Name, since: u64, earlier: &Baseline<'_>) -> Option<Successor> {
        let (own, other) = (self.shape_at(since), &earlier.shape);
        // What changed in the same transaction may have done so after the name changed hands, or the copy was made.
        let since = since - u64::from(self.columns().any(|it| it.snapshots.start < since));
        let retyped = self.retyped();
        let is_copy = |id: u64| retyped.values().any(|copy| *copy == id);
        let mut reshaped = self.columns_where(since, |versions| {
            let latest = &versions[0];
            let is_renamed =
                |it: &FieldVersion| it.name != latest.name && !(is_copy(it.id) && copied_column(&it.name).is_some());
            ((since + 1..self.end).contains(&latest.snapshots.end) && !retyped.contains_key(&latest.id))
                || versions.iter().any(|it| it.snapshots.end > since && is_renamed(it))
        });
        reshaped.extend(&earlier.reused);
        let is_lacking =
            |(column, fields): &(&Name, &HashSet<_>)| own.get(*column).is_none_or(|own| !fields.is_subset(own));
        let mut lost: HashSet<_> =
            other.keys().chain(earlier.names.iter().copied()).filter(|it| reshaped.contains(it)).collect();
        let renames = self.renames_after(since);
        let unlike: HashSet<_> =
            renames.symmetric_difference(&earlier.renames).flat_map(|(old, new)| [*old, *new]).collect();
        // Nothing is lost by a rename that the earlier table has made too.
        for name in renames.intersection(&earlier.renames).flat_map(|(old, new)| [*old, *new]) {
            if !unlike.contains(name) {
                lost.remove(name);
            }
        }
        lost.extend(other.iter().filter(is_lacking).map(|(column, _)| column));
        for (field, kind) in self.last_types(self.end.saturating_sub(1)) {
            if earlier.types.get(&field).is_some_and(|earlier| *earlier != kind) {
                lost.insert(field.0);
                reshaped.insert(field.0);
            }
        }
        let lost_columns = sorted(lost);
        let mut changed = self
            .columns_where(since, |versions| versions.iter().all(|it| it.snapshots.start > since && !is_copy(it.id)));
        changed.extend(own.iter().filter(|(column, fields)| other.get(*column) != Some(*fields)).map(|(it, _)| it));
        changed.extend(reshaped);
        (!lost_columns.is_empty()).then(|| Successor {
            name: name.clone(),
            changed_columns: sorted(changed),
            lost_columns,
        })
    }

    /// Each name that a column has given up since a snapshot, with the one that it has in the end. That leaves out those
    /// that have been dropped, and those with fields, which may have changed in other ways too.
    fn renames_after(&self, snapshot: u64) -> HashSet<(&Name, &Name)> {
        let (parents, last) = (self.parents(), self.last_columns());
        let plain = self.columns().filter(|it| it.snapshots.end > snapshot && !parents.contains(&it.id));
        plain.filter_map(|it| Some((&it.name, *last.get(&it.id)?))).filter(|(old, new)| old != new).collect()
    }

    /// The type of each in the end, under each name that its column has had from a snapshot on. All integers count as one,
    /// since a policy's SQL treats them alike.
    fn last_types(&self, snapshot: u64) -> Types<'_> {
        let mut types = Types::new();
        for field in self.versions.values().map(|versions| &versions[0]).filter(|it| it.snapshots.end == self.end) {
            let bits = field.kind.trim_start_matches('u').strip_prefix("int");
            let kind = if bits.is_some_and(|bits| bits.parse::<u8>().is_ok()) { "int" } else { field.kind.as_str() };
            let ancestors = successors(Some(field), |it| self.versions.get(&it.parent?)?.first());
            let path: Vec<_> = ancestors.filter(|it| it.parent.is_some()).map(|it| &it.name).collect();
            let columns = self.versions.get(&self.column_of(field.id)).into_iter().flatten();
            for column in columns.filter(|it| it.snapshots.end > snapshot) {
                types.insert((&column.name, path.clone()), kind);
            }
        }
        types
    }

    fn parents(&self) -> HashSet<u64> {
        self.versions.values().filter_map(|versions| versions[0].parent).collect()
    }

    fn columns(&self) -> impl Iterator<Item = &FieldVersion> {
        self.versions.values().flatten().filter(|it| it.parent.is_none())
    }

    /// The columns whose type dbt has changed, each with its copy. One with fields may have lost some on the way.
    fn retyped(&self) -> HashMap<u64, u64> {
        let parents = self.parents();
        let dropped = self.versions.values().map(|versions| &versions[0]).filter(|it| it.snapshots.end < self.end);
        let copies = dropped.filter_map(|it| Some((it.id, self.copy_of(it.id)?)));
        copies.filter(|(id, copy)| !parents.contains(id) && !parents.contains(copy)).collect()
    }

    fn column_of(&self, field: u64) -> u64 {
        successors(Some(field), |id| self.versions.get(id)?[0].parent).last().unwrap_or(field)
    }

    fn shape_at(&self, snapshot: u64) -> Shape {
        let at = |id: &u64| self.versions.get(id)?.iter().find(|it| it.snapshots.contains(&snapshot));
        let mut shape = Shape::new();
        for field in self.versions.keys().filter_map(at) {
            let mut path: Vec<_> = successors(Some(field), |it| at(&it.parent?)).map(|it| it.name.clone()).collect();
            if let Some(column) = path.pop() {
                shape.entry(column).or_default().insert(path);
            }
        }
        shape
    }

    /// The names, from `since` on, of each column that passes the test or has a field that does.
    fn columns_where(&self, since: u64, test: impl Fn(&[FieldVersion]) -> bool) -> HashSet<&Name> {
        let passing = self.versions.iter().filter(|(_, versions)| test(versions));
        let columns = passing.filter_map(|(id, _)| self.versions.get(&self.column_of(*id)));
        columns.flatten().filter(|it| it.snapshots.end > since).map(|it| &it.name).collect()
    }

    /// The names that a column had in a snapshot, and that have gone to another since.
    fn names_reused_after(&self, snapshot: u64) -> impl Iterator<Item = &Name> {
        let then = self.columns().filter(|it| it.snapshots.contains(&snapshot));
        let ids: HashMap<_, _> = then.map(|it| (&it.name, it.id)).collect();
        let later = self.columns().filter(move |it| it.snapshots.start > snapshot);
        let retyped = self.retyped();
        let is_other =
            move |first: u64, id: u64| successors(Some(first), |it| retyped.get(it).copied()).all(|it| it != id);
        later.filter(move |it| ids.get(&it.name).is_some_and(|first| is_other(*first, it.id))).map(|it| &it.name)
    }
}

fn sorted(names: HashSet<&Name>) -> Vec<Name> {
    let mut names: Vec<_> = names.into_iter().cloned().collect();
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = u64::MAX;

    /// An id, a name and its snapshots, the latest first. A field's id is ten times its parent's.
    fn fields(rows: &[(u64, &str, Range<u64>)]) -> Fields {
        let mut fields = Fields::default();
        for (id, name, snapshots) in rows.iter().cloned().chain([(1, "id", 0..NOW)]) {
            fields.push(FieldVersion {
                id,
                parent: (id >= 10).then_some(id / 10),
                name: name.into(),
                kind: String::new(),
                snapshots,
            });
        }
        fields
    }

    /// The changed and the lost columns, for a name that changed hands in snapshot 5.
    fn differences(earlier: &[(u64, &str, Range<u64>)], later: &[(u64, &str, Range<u64>)]) -> Option<[String; 2]> {
        let earlier = fields(earlier);
        let found = earlier.successors(&"t".into(), &[(&fields(later), 5)], &earlier, 5).pop()?;
        let words = |names: Vec<Name>| names.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
        Some([found.changed_columns, found.lost_columns].map(words))
    }

    #[test]
    fn a_successor_differs_if_it_has_lacked_a_column_at_any_time_since_it_took_the_name() {
        let phone = [(2, "phone", 0..NOW)];
        assert_eq!(differences(&phone, &[(3, "added", 7..NOW), (2, "phone", 4..NOW)]), None);
        assert_eq!(differences(&phone, &[(2, "phone", 4..NOW), (2, "draft", 3..4)]), None);
        let at_once = [(3, "phone", 5..NOW), (2, "tel", 5..NOW), (2, "phone", 4..5)];
        assert_eq!(differences(&phone, &at_once).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(2, "tel", 5..NOW)]).unwrap(), ["tel", "phone"]);
        assert_eq!(differences(&phone, &[(3, "phone", 7..NOW), (2, "tel", 5..NOW)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(2, "tel", 7..NOW), (2, "phone", 5..7)]).unwrap(), ["phone tel", "phone"]);
        assert_eq!(differences(&phone, &[(3, "phone", 8..NOW), (2, "phone", 5..7)]).unwrap(), ["phone", "phone"]);
    }

    #[test]
    fn a_backup_counts_as_it_was_when_it_gave_up_the_name() {
        assert_eq!(differences(&[(2, "phone", 0..7)], &[(2, "tel", 5..NOW)]).unwrap(), ["tel", "phone"]);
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
        assert_eq!(fields(&renamed).former_fields(), HashMap::from([(2, vec!["phone".into()])]));
    }

    #[test]
    fn fields_of_one_name_each_have_their_own_type() {
        let rows = [(2, "pay"), (20, "base"), (200, "amount"), (21, "bonus"), (210, "amount")];
        let typed = |base: &str, bonus: &str| {
            let mut table = fields(&rows.map(|(id, name)| (id, name, 0..NOW)));
            for (id, kind) in [(200, base), (210, bonus)] {
                table.versions.get_mut(&id).unwrap()[0].kind = kind.to_owned();
            }
            table
        };
        let earlier = typed("float64", "int32");
        let differs = |later: Fields| !earlier.successors(&"t".into(), &[(&later, 5)], &earlier, 5).is_empty();
        assert!(!differs(typed("float64", "uint64")));
        assert!(differs(typed("int32", "int32")) && differs(typed("float64", "float64")));
    }

    #[test]
    fn a_copy_is_of_the_column_that_had_the_name_when_it_was_made() {
        let fields = fields(&[(4, "a", 9..NOW), (4, "a__dbt_alter", 7..9), (3, "a", 5..8), (2, "a", 0..4)]);
        assert_eq!([2, 3].map(|dropped| fields.copy_of(dropped)), [None, Some(4)]);
    }
}
