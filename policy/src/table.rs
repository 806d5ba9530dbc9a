//! A table as policies see it: under every name that it and its columns have had.

use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::successors;

use crate::{Name, TableName, TablePattern};

/// How loaders name the copy that they build beside a table, or keep of it. dbt may add an id or a time to the first.
pub const STAGING_SUFFIXES: [&str; 4] = ["__dbt_tmp", "__dbt_backup", "__tmp", "__backup"];
/// dbt changes a column's type by way of a copy with this name.
const COLUMN_COPY_SUFFIX: &str = "__dbt_alter";

#[derive(Clone, PartialEq, Eq)]
pub struct Table {
    pub name: TableName,
    /// Its catalog knows it and its columns by ids, and so keeps their earlier names. Only DuckLake does.
    pub has_id: bool,
    /// That catalog has committed this name, and so would remember it after a rename.
    pub is_name_recorded: bool,
    /// The tables that it has been a staging copy of while it had this name. Time travel can show what was staged.
    pub originals_under_this_name: Vec<Name>,
    /// The other names that its id has had. A table never leaves its schema.
    pub other_names: Vec<Name>,
    /// Those of them that have gone to another table since.
    pub superseded_names: Vec<Name>,
    /// For each of its names, and its originals', whose other holders have lost some of its columns.
    pub successors: Vec<Successor>,
    pub columns: Vec<Column>,
    /// The names of its columns in other versions. The paths of its files can still hold their values.
    pub absent_columns: Vec<Name>,
    /// For a staging copy, each name that a column has had in its original, or in a table that has replaced that.
    pub original_columns: HashSet<Name>,
    /// In Postgres, the others whose rows it shows: its partitions and parents, or what lies beneath a view.
    pub overlapping: Vec<Table>,
    /// Postgres runs its SQL, so no policy applies beneath it.
    pub is_source_view: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    /// In the version of the table that the statement reads.
    pub name: Name,
    /// Every name that its field id has had, the latest first. Empty if it has had only one.
    pub history: Vec<Name>,
    /// Those of the columns that it may be a copy of. They bring masks and denials, and nothing else:
    /// someone else may have given them.
    pub inherited_names: Vec<Name>,
    /// Those of its names that have gone to another column since.
    pub lost_names: Vec<Name>,
    /// The names that its fields have given up.
    pub former_fields: Vec<Name>,
    /// It or a field has been given a type with a time zone. DuckLake casts the older values in the reader's.
    pub depends_on_zone: bool,
    /// As for a table.
    pub is_name_recorded: bool,
    pub has_default: bool,
}

/// How the tables that have had a name differ from an earlier holder of it, or from a copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Successor {
    pub name: Name,
    /// The names that have not meant the same column, with the same type and fields, in all of them.
    pub changed_columns: Vec<Name>,
    /// The earlier table's columns that they have lacked, renamed or dropped, whole or in part. There is at least one.
    pub lost_columns: Vec<Name>,
}

/// What policies could know the earlier holders of a name by, and would not know a new table by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Predecessors {
    pub table_names: Vec<Name>,
    /// Each name of each renamed column, with each earlier or inherited one.
    pub renamed_columns: Vec<(Name, Name)>,
    /// Those that the last holder had in the end.
    pub columns: Vec<Name>,
    /// The same for each holder.
    pub column_sets: Vec<Vec<Name>>,
    /// Those that any has had.
    pub all_columns: Vec<Name>,
    /// If the last was a renamed staging copy, its original's name with each of that table's columns.
    pub copied_columns: Vec<(Name, Name)>,
    /// Each column of the last holder, with each name that its fields have given up.
    pub former_fields: Vec<(Name, Name)>,
}

impl Predecessors {
    /// `column`, and after it each name that renames have led there from.
    pub fn earlier_column_names(&self, column: &Name) -> Vec<Name> {
        closure(vec![column.clone()], |name| {
            self.renamed_columns.iter().filter(|(later, _)| later == name).map(|(_, earlier)| earlier.clone()).collect()
        })
    }

    /// Adds the table that the new one replaces.
    pub fn add_replaced(&mut self, table: &Table) {
        self.table_names.extend(table.other_names.iter().cloned());
        self.columns = table.columns.iter().map(|column| column.name.clone()).collect();
        self.add_copied_columns(table);
        self.add_columns_of(table);
    }

    pub fn add_copied_columns(&mut self, copy: &Table) {
        for original in copy.originals().filter(|it| with_originals(&copy.name.table).all(|own| own != *it)) {
            self.copied_columns.extend(copy.original_columns.iter().map(|it| (original.clone(), it.clone())));
        }
    }

    /// Adds a table that had the name before, as the open transaction has changed it.
    pub fn add_columns_of(&mut self, table: &Table) {
        self.all_columns.extend(table.columns.iter().map(|column| column.name.clone()));
        self.former_fields.extend(table.columns.iter().flat_map(Column::with_former_fields));
        for column in &table.columns {
            self.renamed_columns.extend(
                column
                    .history
                    .iter()
                    .chain(&column.inherited_names)
                    .map(|earlier| (column.name.clone(), earlier.clone())),
            );
            self.renamed_columns.extend(renames(&column.history));
        }
    }
}

impl Column {
    pub fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// A column's copy counts as having had its name.
    pub fn has_had(&self, name: &Name) -> bool {
        let mut names = [&self.name].into_iter().chain(&self.history).chain(&self.inherited_names);
        names.any(|had| had == name || copied_column(had).is_some_and(|copied| name.is(copied)))
    }

    /// Its name, with each that its fields have given up.
    pub fn with_former_fields(&self) -> impl Iterator<Item = (Name, Name)> {
        self.former_fields.iter().map(|field| (self.name.clone(), field.clone()))
    }

    /// A name that the history lacks was given in the open transaction.
    pub fn latest_name(&self) -> &Name {
        self.history.first().filter(|_| self.history.contains(&self.name)).unwrap_or(&self.name)
    }
}

impl Table {
    /// One that has no id, or none yet.
    pub fn named(name: TableName, columns: impl IntoIterator<Item = Name>) -> Self {
        let columns = columns.into_iter().map(Column::new).collect();
        Self {
            name,
            has_id: false,
            is_name_recorded: false,
            other_names: Vec::new(),
            originals_under_this_name: Vec::new(),
            superseded_names: Vec::new(),
            successors: Vec::new(),
            columns,
            absent_columns: Vec::new(),
            original_columns: HashSet::new(),
            overlapping: Vec::new(),
            is_source_view: false,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name.table].into_iter().chain(&self.other_names)
    }

    pub fn is_matched_by(&self, pattern: TablePattern<'_>) -> bool {
        pattern.matches_schema(&self.name) && self.names().any(|name| pattern.table.matches(name.as_str()))
    }

    /// A staging copy is about to take its original's name.
    pub fn is_or_will_be_matched_by(&self, pattern: TablePattern<'_>) -> bool {
        self.is_matched_by(pattern)
            || pattern.matches_schema(&self.name) && self.originals().any(|name| pattern.table.matches(name.as_str()))
    }

    pub fn column(&self, name: &Name) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }

    /// What policies may call a column: its name, and the earlier ones that no other column has taken.
    pub fn names_for<'a>(&'a self, column: &'a Name) -> impl Iterator<Item = &'a Name> {
        let earlier = self.column(column).into_iter().flat_map(|column| &column.history);
        earlier.filter(|name| self.column(name).is_none()).chain([column])
    }

    pub fn has_had_column(&self, name: &Name) -> bool {
        self.columns.iter().any(|column| column.has_had(name))
    }

    /// The tables that this one is a staging copy of, going by its names. Taking an original's name ends that, until it
    /// has a staging name again that is not just a backup's.
    pub fn originals(&self) -> impl Iterator<Item = Name> {
        self.names().flat_map(|name| with_originals(name).skip(1)).filter(move |original| {
            let mut since = self.names().take_while(|name| *name != original).flat_map(with_originals);
            self.names().all(|name| name != original)
                || self.originals_under_this_name.contains(original)
                || since.any(|name| !is_backup_name(&name) && original_of(&name).as_ref() == Some(original))
        })
    }
}

/// What a table with these `names`, the latest first, has been a staging copy of while it had `name`.
pub fn originals_under(name: &Name, names: &[Name]) -> Vec<Name> {
    let (mut copied, mut found) = (Vec::new(), Vec::new());
    for (at, given) in names.iter().enumerate().rev() {
        let is_backup_of = |original: &Name| is_backup_name(given) && names[at..].contains(original);
        copied.retain(|original| original != given);
        copied.extend(with_originals(given).skip(1).filter(|original| !is_backup_of(original)));
        if given == name {
            found.extend(copied.iter().cloned());
        }
    }
    found
}

fn is_backup_name(name: &Name) -> bool {
    name.as_str().to_ascii_lowercase().ends_with("_backup")
}

/// Each of a column's names, given the latest first, with each earlier one.
pub fn renames(names: &[Name]) -> impl Iterator<Item = (Name, Name)> {
    (names.iter().enumerate())
        .flat_map(|(at, later)| names[at + 1..].iter().map(|earlier| (later.clone(), earlier.clone())))
}

/// The transitive closure: `names`, and after them each other name that `next` leads to.
pub fn closure(mut names: Vec<Name>, next: impl Fn(&Name) -> Vec<Name>) -> Vec<Name> {
    let mut done = 0;
    while let Some(name) = names.get(done) {
        for found in next(name) {
            if !names.contains(&found) {
                names.push(found);
            }
        }
        done += 1;
    }
    names
}

/// The column that dbt has copied to one of this name.
pub fn copied_column(name: &Name) -> Option<&str> {
    let (start, end) = name.as_str().split_at_checked(name.as_str().len().checked_sub(COLUMN_COPY_SUFFIX.len())?)?;
    end.eq_ignore_ascii_case(COLUMN_COPY_SUFFIX).then_some(start)
}

/// A name that a staging copy of this table could have.
pub fn staging_name(original: &Name) -> Name {
    format!("{original}{}", STAGING_SUFFIXES[0]).into()
}

/// The name of the table that a staging copy of this name belongs to.
pub fn original_of(name: &Name) -> Option<Name> {
    let lower = name.as_str().to_ascii_lowercase();
    let batch = lower.rfind(STAGING_SUFFIXES[0]);
    let end = STAGING_SUFFIXES.iter().find_map(|suffix| lower.strip_suffix(suffix)).map(str::len).or(batch)?;
    Some(name.as_str()[..end].into())
}

/// A name, then that of the table which it is a staging copy of, and so on.
pub fn with_originals(name: &Name) -> impl Iterator<Item = Name> + use<> {
    successors(Some(name.clone()), original_of)
}

// A statement's requests share one table, so neither of these may take time for each column.
impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
