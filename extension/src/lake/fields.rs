//! How a table's columns, and the fields in them, have changed from snapshot to snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::iter::successors;
use std::ops::Range;
use std::sync::OnceLock;

use qod_policy::{Name, copied_column};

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
    /// The columns whose type dbt has changed, each with its copy.
    retyped: OnceLock<HashMap<u64, u64>>,
}

/// The columns and fields in one snapshot, by their paths, which start with the column's name.
pub type Shape<'a> = HashMap<Vec<&'a Name>, Field<'a>>;

#[derive(Clone, Copy, PartialEq)]
pub struct Field<'a> {
    pub id: u64,
    /// The type that it has in the end. All integers count as one, since a policy's SQL treats them alike.
    pub kind: &'a str,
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

    /// The last column to have had a name.
    pub fn last_named(&self, name: &Name) -> Option<u64> {
        let named = self.columns().filter(|it| it.name == *name);
        named.max_by_key(|it| (it.snapshots.end, it.snapshots.start)).map(|it| it.id)
    }

    /// The snapshots that have begun a version of a column with this name.
    pub fn named_in(&self, field: u64, name: &Name) -> impl Iterator<Item = u64> {
        let versions = self.versions.get(&field).into_iter().flatten();
        versions.filter(move |it| it.name == *name).map(|it| it.snapshots.start)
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

    /// For each column, the names that its fields have given up, even if other fields have them now.
    pub fn former_fields(&self) -> HashMap<u64, Vec<Name>> {
        let mut former: HashMap<_, HashSet<_>> = HashMap::new();
        for earlier in self.before_field_renames() {
            former.entry(self.column_of(earlier.id)).or_default().insert(&earlier.name);
        }
        former.into_iter().map(|(column, names)| (column, sorted(names))).collect()
    }

    /// The columns whose type, or that of a field in them, has been changed to one with a time zone.
    pub fn with_added_zone(&self) -> HashSet<u64> {
        let has_added_zone = |all: &&Vec<FieldVersion>| {
            all[0].kind.ends_with("tz") && all.iter().any(|earlier| earlier.kind != all[0].kind)
        };
        self.versions.values().filter(has_added_zone).map(|all| self.column_of(all[0].id)).collect()
    }

    /// The columns in which a field has been renamed from this snapshot on, by their ids in [`Self::shape_at`]. No shape shows
    /// a rename in the transaction that created the field.
    pub fn with_renamed_fields(&self, since: u64) -> HashSet<u64> {
        self.before_field_renames().filter(|it| it.snapshots.end >= since).map(|it| self.column_of(it.id)).collect()
    }

    fn before_field_renames(&self) -> impl Iterator<Item = &FieldVersion> {
        let nested = self.versions.values().filter(|versions| versions[0].parent.is_some());
        nested.flat_map(|versions| versions.iter().filter(|it| it.name != versions[0].name))
    }

    /// A column whose type dbt has changed counts as one with its copy, and has that one's id.
    pub fn shape_at(&self, snapshot: u64) -> Shape<'_> {
        let snapshot = snapshot.min(self.end.saturating_sub(1));
        let at = |id: &u64| self.versions.get(id)?.iter().find(|it| it.snapshots.contains(&snapshot));
        let describe = |field| {
            let mut path: Vec<_> = successors(Some(field), |it: &&FieldVersion| at(&it.parent?)).collect();
            path.reverse();
            let id = self.last_id(field.id);
            let kind = self.versions[&id][0].kind.as_str();
            let bits = kind.trim_start_matches('u').strip_prefix("int");
            let kind = if bits.is_some_and(|bits| bits.parse::<u8>().is_ok()) { "int" } else { kind };
            (path.into_iter().map(|it| self.name_of(it)).collect(), Field { id, kind })
        };
        self.versions.keys().filter_map(at).map(describe).collect()
    }

    /// The names that each column had just before a snapshot and has had since, the latest first, by the id that it has in
    /// [`Self::shape_at`].
    pub fn column_names(&self, since: u64) -> HashMap<u64, Vec<&Name>> {
        let mut columns = Vec::from_iter(self.columns().filter(|it| it.snapshots.end >= since));
        columns.sort_by_key(|it| std::cmp::Reverse(it.snapshots.start));
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for column in columns {
            names.entry(self.last_id(column.id)).or_default().push(self.name_of(column));
        }
        names
    }

    /// The id that a column has in [`Self::shape_at`].
    pub fn last_id(&self, field: u64) -> u64 {
        successors(Some(field), |id| self.retyped().get(id).copied()).last().unwrap_or(field)
    }

    /// The snapshot that dropped a column, if one did.
    pub fn dropped_in(&self, field: u64) -> Option<u64> {
        Some(self.versions.get(&field)?[0].snapshots.end).filter(|end| *end < self.end)
    }

    /// The snapshots, from this one on, that have changed a column or a field.
    pub fn changed_in(&self, since: u64) -> BTreeSet<u64> {
        let versions = self.versions.values().flatten();
        let mut bounds: BTreeSet<_> = versions.flat_map(|it| [it.snapshots.start, it.snapshots.end]).collect();
        bounds.pop_first();
        bounds.pop_last();
        bounds.split_off(&since)
    }

    /// dbt's copy goes by its original's name from the start.
    fn name_of<'a>(&'a self, field: &'a FieldVersion) -> &'a Name {
        let original =
            copied_column(&field.name).and_then(|_| self.retyped().iter().find(|(_, copy)| **copy == field.id));
        original.map_or(&field.name, |(id, _)| &self.versions[id][0].name)
    }

    fn columns(&self) -> impl Iterator<Item = &FieldVersion> {
        self.versions.values().flatten().filter(|it| it.parent.is_none())
    }

    /// It leaves out a column with fields, which may have lost some on the way.
    fn retyped(&self) -> &HashMap<u64, u64> {
        self.retyped.get_or_init(|| {
            let parents: HashSet<_> = self.versions.values().filter_map(|versions| versions[0].parent).collect();
            let dropped = self.versions.keys().filter(|id| self.dropped_in(**id).is_some());
            let copies = dropped.filter_map(|id| Some((*id, self.copy_of(*id)?)));
            copies.filter(|(id, copy)| !parents.contains(id) && !parents.contains(copy)).collect()
        })
    }

    fn column_of(&self, field: u64) -> u64 {
        successors(Some(field), |id| self.versions.get(id)?[0].parent).last().unwrap_or(field)
    }
}

pub fn sorted(names: HashSet<&Name>) -> Vec<Name> {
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

    #[test]
    fn a_column_knows_the_names_that_its_fields_have_given_up() {
        let renamed = [(21, "phone", 8..NOW), (20, "tel", 7..NOW), (20, "phone", 0..7), (2, "contact", 0..NOW)];
        assert_eq!(fields(&renamed).former_fields(), HashMap::from([(2, vec!["phone".into()])]));
    }

    #[test]
    fn a_copy_is_of_the_column_that_had_the_name_when_it_was_made() {
        let fields = fields(&[(4, "a", 9..NOW), (4, "a__dbt_alter", 7..9), (3, "a", 5..8), (2, "a", 0..4)]);
        assert_eq!([2, 3].map(|dropped| fields.copy_of(dropped)), [None, Some(4)]);
    }
}
