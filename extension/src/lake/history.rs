//! The names that a DuckLake's tables and columns have had. Its catalog keeps them for as long as a table exists, even
//! once the snapshots have expired, and whoever made the rename.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::iter::successors;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use qod_policy::{Name, Predecessors, Successor, TableName, copied_column, metadata_catalog, renames};

use crate::ffi::Instance;

/// Each row starts with its kind and with what tells one catalog's ids from another's. A join would cost more than the
/// three scans do. A field has its parent's id in place of a uuid.
const NAMES: &str =
    "SELECT kind, concat(current_database(), '.', current_schema(), '.') AS place, * EXCLUDE (kind) FROM (
    SELECT 'schema' AS kind, schema_id AS id, 0 AS part, '' AS uuid, schema_name AS name, 0 AS since, 0 AS ended
    FROM ducklake_schema
    UNION ALL SELECT 'table', table_id, schema_id, table_uuid::VARCHAR, table_name, begin_snapshot, 0
    FROM ducklake_table
    UNION ALL SELECT if(parent_column IS NULL, 'column', 'field'), table_id, column_id,
    coalesce(parent_column::VARCHAR, ''), column_name, begin_snapshot, coalesce(end_snapshot, -1) FROM ducklake_column)";
const LATEST_VERSION: &str = "SELECT max(schema_version) FROM ducklake_snapshot";
/// Transactions that are open at once may each see another version.
const CACHED_VERSIONS: u64 = 8;
const UNUSED_LIFETIME: Duration = Duration::from_secs(600);

static CACHE: LazyLock<Cache<(usize, CatalogVersion), Arc<History>>> = LazyLock::new(|| {
    let cache = Cache::builder().max_capacity(CACHED_VERSIONS).time_to_idle(UNUSED_LIFETIME);
    cache.eviction_policy(EvictionPolicy::lru()).build()
});

/// An attached DuckLake's definitions, as one transaction sees them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CatalogVersion {
    pub oid: u64,
    pub version: u64,
}

pub struct History {
    loaded: Instant,
    /// By uuid. Dropped tables stay until their snapshots expire.
    tables: HashMap<String, TableHistory>,
    /// For each schema and name, the uuids of the tables that have had it, the latest first.
    holders: HashMap<(Name, Name), Vec<String>>,
}

/// Names come latest first.
#[derive(Default)]
pub struct TableHistory {
    schema: Name,
    pub names: Vec<Name>,
    /// By field id.
    pub columns: BTreeMap<u64, Vec<Name>>,
    /// The ids of those that have not been dropped.
    live_columns: HashSet<u64>,
    /// Each name of a column, with the snapshot that ended it or else the highest number.
    ends: Vec<(Name, u64)>,
    /// The last of those.
    end: u64,
    /// Each name of each column that has been renamed or dropped, or has a field that has.
    reshaped: HashSet<Name>,
    /// Its columns in the end, each with the path of each of its fields.
    shape: HashMap<Name, HashSet<Vec<Name>>>,
}

/// A database that has just been opened may have the address of one that has been closed.
pub fn forget_all() {
    CACHE.invalidate_all();
    super::former_code::forget_all();
}

impl CatalogVersion {
    /// Whether no definition has been committed since.
    pub fn is_latest(self, instance: Instance, catalog: &Name) -> Result<bool, String> {
        Ok(instance.query_metadata(&metadata_catalog(catalog.as_str()), LATEST_VERSION)? == [self.version.to_string()])
    }
}

impl History {
    /// Reaches at least to `version`, and to the time `since`.
    pub fn get(
        instance: Instance,
        catalog: &Name,
        version: CatalogVersion,
        since: Option<Instant>,
    ) -> Result<Arc<Self>, String> {
        let key = (instance.address(), version);
        loop {
            let history = CACHE.try_get_with(key, || Self::load(instance, catalog)).map_err(Arc::unwrap_or_clone)?;
            if since.is_none_or(|since| history.loaded >= since) {
                return Ok(history);
            }
            CACHE.invalidate(&key);
        }
    }

    fn load(instance: Instance, catalog: &Name) -> Result<Arc<Self>, String> {
        let loaded = Instant::now();
        let cells = instance.query_metadata(&metadata_catalog(catalog.as_str()), NAMES)?;
        Ok(Arc::new(Self::new(loaded, cells.as_chunks().0)))
    }

    fn new(loaded: Instant, rows: &[[String; 8]]) -> Self {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_cached_key(|[.., since, _]| Reverse(since.parse::<u64>().ok()));
        let of_kind = |wanted: &'static str| rows.iter().filter(move |[kind, ..]| kind == wanted);
        let add = |names: &mut Vec<Name>, name: &str| {
            // A name that comes back is listed again, so that each rename keeps its order.
            if !names.last().is_some_and(|later| later.is(name)) {
                names.push(name.into());
            }
        };
        let schemas: HashMap<_, _> =
            of_kind("schema").map(|[_, place, id, _, _, name, ..]| ((place, id), name)).collect();
        let uuids: HashMap<_, _> = of_kind("table").map(|[_, place, id, _, uuid, ..]| ((place, id), uuid)).collect();

        let mut history = Self { loaded, tables: HashMap::new(), holders: HashMap::new() };
        for [_, place, _, schema, uuid, name, ..] in of_kind("table") {
            let table = history.tables.entry(uuid.clone()).or_default();
            table.schema = schemas.get(&(place, schema)).map_or("", |name| name.as_str()).into();
            add(&mut table.names, name);
            history.holders.entry((table.schema.clone(), name.as_str().into())).or_default().push(uuid.clone());
        }
        for [_, place, id, field, _, name, _, ended] in of_kind("column") {
            let table = uuids.get(&(place, id)).and_then(|uuid| history.tables.get_mut(*uuid));
            if let (Some(table), Ok(field)) = (table, field.parse()) {
                add(table.columns.entry(field).or_default(), name);
                let ended = ended.parse().ok();
                table.live_columns.extend(ended.is_none().then_some(field));
                table.end = table.end.max(ended.unwrap_or(u64::MAX));
                table.ends.push((name.as_str().into(), ended.unwrap_or(u64::MAX)));
            }
        }
        let mut fields: HashMap<_, HashMap<_, Field<'_>>> = HashMap::new();
        for [_, place, id, field, parent, name, _, ended] in of_kind("column").chain(of_kind("field")) {
            let first = Field { parent, name, end: ended.parse().unwrap_or(u64::MAX), is_renamed: false };
            let latest = fields.entry((place, id)).or_default().entry(field.as_str()).or_insert(first);
            latest.is_renamed |= latest.name != name;
        }
        for (id, fields) in &fields {
            if let Some(table) = uuids.get(id).and_then(|uuid| history.tables.get_mut(*uuid)) {
                table.note_shape(fields);
            }
        }
        history
    }

    pub fn table(&self, uuid: &str) -> Option<&TableHistory> {
        self.tables.get(uuid)
    }

    /// The tables that have had a name, the latest first, but for the one with the uuid `other_than`.
    pub fn holders(&self, name: &TableName, other_than: &str) -> impl Iterator<Item = &TableHistory> {
        let uuids = self.holders.get(&(name.schema.clone(), name.table.clone())).into_iter().flatten();
        uuids.filter(move |uuid| *uuid != other_than).filter_map(|uuid| self.table(uuid))
    }

    /// The tables that took the name after the one with this uuid, if they have lost any of its columns.
    pub fn successors(&self, name: &TableName, uuid: &str) -> Vec<Successor> {
        let (Some(own), Some(uuids)) = (self.table(uuid), self.holders.get(&(name.schema.clone(), name.table.clone())))
        else {
            return Vec::new();
        };
        let later = uuids[..uuids.iter().position(|it| it == uuid).unwrap_or(0)].iter().filter_map(|it| self.table(it));
        let mut successors: Vec<_> = later.filter_map(|later| later.as_successor(own, &name.table)).collect();
        successors.dedup();
        successors
    }

    /// For the table with the uuid `taker`, which is to get `name`. An earlier name counts if a table gave it up on its
    /// way to this one.
    pub fn predecessors(&self, name: &TableName, taker: &str) -> Predecessors {
        let holders = || self.holders(name, taker);
        let earlier = holders().flat_map(|table| table.names.iter().skip_while(|had| **had != name.table).skip(1));
        let fields = || holders().flat_map(|table| table.columns.values());
        Predecessors {
            table_names: distinct(earlier.cloned()),
            renamed_columns: distinct(fields().flat_map(|names| renames(names))),
            columns: holders().next().map(TableHistory::last_columns).unwrap_or_default(),
            all_columns: distinct(fields().flatten().cloned()),
        }
    }
}

/// The latest version of a column, or of a field of one.
struct Field<'a> {
    parent: &'a str,
    name: &'a str,
    end: u64,
    is_renamed: bool,
}

impl TableHistory {
    /// `fields` are by id.
    fn note_shape(&mut self, fields: &HashMap<&str, Field<'_>>) {
        for (id, field) in fields {
            let mut ancestors: Vec<_> =
                successors(Some((*id, field)), |(_, it)| Some((it.parent, fields.get(it.parent)?))).collect();
            let Some((column_id, column)) = ancestors.pop() else { continue };
            let is_dropped = field.end < self.end;
            if field.is_renamed || is_dropped {
                let names = column_id.parse().ok().and_then(|id| self.columns.get(&id));
                self.reshaped.extend(names.into_iter().flatten().cloned());
            }
            if !is_dropped {
                let path = ancestors.iter().map(|(_, it)| it.name.into()).collect();
                self.shape.entry(column.name.into()).or_default().insert(path);
            }
        }
    }

    fn as_successor(&self, earlier: &Self, name: &Name) -> Option<Successor> {
        let is_lost = |(column, fields): &(&Name, &HashSet<_>)| {
            self.reshaped.contains(*column) || self.shape.get(*column).is_none_or(|now| !fields.is_subset(now))
        };
        let lost_columns = sorted(earlier.shape.iter().filter(is_lost).map(|(column, _)| column));
        let changed = self.shape.iter().filter(|(column, fields)| earlier.shape.get(*column) != Some(*fields));
        (!lost_columns.is_empty()).then(|| Successor {
            name: name.clone(),
            changed_columns: sorted(changed.map(|(column, _)| column).chain(&self.reshaped)),
            lost_columns,
        })
    }

    /// The earlier names of the dropped columns whose last name a column has taken.
    pub fn names_of_replaced(&self, field: Option<u64>, name: &Name) -> Vec<Name> {
        if !self.reshaped.contains(name) {
            return Vec::new();
        }
        let dropped = self.columns.iter().filter(|(id, _)| Some(**id) != field && !self.live_columns.contains(id));
        dropped.filter(|(_, names)| names[0] == *name).flat_map(|(_, names)| &names[1..]).cloned().collect()
    }

    /// A column that has been dropped and replaced, as when dbt changes its type, has the later names of its successor too.
    pub fn column_names(&self, field: u64) -> Vec<Name> {
        let names = self.columns.get(&field).cloned().unwrap_or_default();
        if self.live_columns.contains(&field) { names } else { with_later_names(names, &self.renamed_columns()) }
    }

    /// The names of a column that another has now. dbt's copy of a column is that column.
    pub fn lost_names(&self, field: u64) -> impl Iterator<Item = &Name> {
        let own = self.columns.get(&field).map_or(&[][..], Vec::as_slice);
        let is_dropped = !self.live_columns.contains(&field);
        let is_taken = move |(at, name): &(usize, &Name)| {
            let is_copy = |names: &[Name]| *at == 0 && names.iter().filter_map(copied_column).any(|it| name.is(it));
            let mut others = self.live_columns.iter().filter(|other| **other != field).map(|it| &self.columns[it]);
            others.any(|names| names[0] == **name && !is_copy(names))
        };
        own.iter().enumerate().skip(usize::from(!is_dropped)).filter(is_taken).map(|(_, name)| name)
    }

    pub fn renamed_columns(&self) -> Vec<&[Name]> {
        self.columns.values().filter(|names| names.len() > 1).map(Vec::as_slice).collect()
    }

    fn last_columns(&self) -> Vec<Name> {
        self.ends.iter().filter(|(_, end)| *end == self.end).map(|(name, _)| name.clone()).collect()
    }
}

/// A column's names, and after them those to which other columns have gone on from one of them.
pub fn with_later_names(names: Vec<Name>, others: &[&[Name]]) -> Vec<Name> {
    closure(names, |name| {
        others.iter().flat_map(|had| &had[..had.iter().rposition(|it| it == name).unwrap_or(0)]).cloned().collect()
    })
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

fn sorted<'a>(names: impl Iterator<Item = &'a Name>) -> Vec<Name> {
    let mut names = distinct(names.cloned());
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names
}

/// A table that is rebuilt every hour has many predecessors, which are all alike.
fn distinct<T: Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<HashSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a table's uuid, schema and name. The latest come first.
    fn of_tables(rows: &str, columns: &[[&str; 4]]) -> History {
        let cells: Vec<_> = rows.split_whitespace().collect();
        let rows = cells.as_chunks().0.iter().rev().enumerate().flat_map(|(since, [uuid, schema, name])| {
            let table = ["table", "", uuid, schema, uuid, name, &since.to_string(), ""].map(str::to_owned);
            [["schema", "", schema, "", "", schema, "0", ""].map(str::to_owned), table]
        });
        let columns = columns
            .iter()
            .map(|[table, field, name, ended]| ["column", "", table, field, "", name, "0", ended].map(str::to_owned));
        History::new(Instant::now(), &rows.chain(columns).collect::<Vec<_>>())
    }

    #[test]
    fn a_name_that_was_given_up_on_the_way_counts_whoever_has_it_now() {
        let earlier =
            |rows: &str, taker| of_tables(rows, &[]).predecessors(&TableName::new("c", "s", "new"), taker).table_names;
        let renamed = "1 s NEW  1 s old";
        assert_eq!(earlier(renamed, ""), ["old".into()]);
        assert_eq!(earlier(&format!("2 s old  {renamed}"), ""), ["old".into()]);
        assert_eq!(earlier(renamed, "1"), []);
        assert_eq!(earlier("1 s later  1 s new  2 elsewhere new  2 elsewhere old", ""), []);
    }

    #[test]
    fn the_last_columns_are_those_of_the_last_holder_in_the_end() {
        for end in ["9", "-1"] {
            let columns = [["2", "1", "kept", end], ["2", "2", "dropped", "5"], ["1", "1", "older", "3"]];
            let found = of_tables("2 s t  1 s t", &columns).predecessors(&TableName::new("c", "s", "t"), "");
            assert_eq!((found.columns, found.all_columns.len()), (vec!["kept".into()], 3));
        }
    }

    #[test]
    fn a_successor_counts_once_it_lacks_a_column_or_has_changed_one() {
        let backup = [["1", "1", "id", "-1"], ["1", "2", "phone", "-1"]];
        let differences = |later: &[[&str; 4]], uuid| {
            let history =
                of_tables("2 s t  1 s t_old  1 s t", &[&backup, &[["2", "1", "id", "-1"]][..], later].concat());
            let successors = history.successors(&TableName::new("c", "s", "t"), uuid);
            Vec::from_iter(successors.into_iter().map(|it| (it.changed_columns, it.lost_columns)))
        };
        let [phone, mobile] = ["phone", "mobile"].map(Name::from);
        assert_eq!(differences(&[["2", "2", "phone", "-1"], ["2", "3", "added", "-1"]], "1"), []);
        assert_eq!(differences(&[["2", "2", "mobile", "-1"]], "1"), [(vec![mobile], vec![phone.clone()])]);
        let replaced = [["2", "2", "phone", "5"], ["2", "3", "phone", "-1"]];
        assert_eq!(differences(&replaced, "1"), [(vec![phone.clone()], vec![phone])]);
        assert_eq!(differences(&[["2", "2", "mobile", "-1"]], "2"), []);
    }
}
