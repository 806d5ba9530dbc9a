//! The names that a DuckLake's tables and columns have had. Its catalog keeps them for as long as a table exists, even
//! once the snapshots have expired, and whoever made the rename.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use qod_policy::{Name, Predecessors, TableName, metadata_catalog, renames};

use crate::ffi::Instance;

/// Each row starts with its kind and with what tells one catalog's ids from another's. A join would cost more than the
/// three scans do.
const NAMES: &str =
    "SELECT kind, concat(current_database(), '.', current_schema(), '.') AS place, * EXCLUDE (kind) FROM (
    SELECT 'schema' AS kind, schema_id AS id, 0 AS part, '' AS uuid, schema_name AS name, 0 AS since, 0 AS ended
    FROM ducklake_schema
    UNION ALL SELECT 'table', table_id, schema_id, table_uuid::VARCHAR, table_name, begin_snapshot, 0
    FROM ducklake_table
    UNION ALL SELECT if(parent_column IS NULL, 'column', 'field'), table_id, column_id, '', column_name, begin_snapshot,
    coalesce(end_snapshot, -1) FROM ducklake_column)";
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
    /// A column or a field of one has been renamed or dropped.
    is_reshaped: bool,
    /// Those of its columns and fields, in the end.
    last_names: HashSet<Name>,
}

/// A database that has just been opened may have the address of one that has been closed.
pub fn forget_all() {
    CACHE.invalidate_all();
    super::former_code::forget_all();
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
        let mut latest = HashMap::new();
        for [_, place, id, field, _, name, _, ended] in of_kind("column").chain(of_kind("field")) {
            if let Some(table) = uuids.get(&(place, id)).and_then(|uuid| history.tables.get_mut(*uuid)) {
                let (latest_name, end) = *latest.entry((place, id, field)).or_insert((name, ended));
                let is_dropped = end.parse::<u64>().is_ok_and(|end| end < table.end);
                table.is_reshaped |= latest_name != name || is_dropped;
                table.last_names.extend((!is_dropped).then(|| latest_name.as_str().into()));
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

    /// Whether a table that took the name after the one with this uuid has renamed, dropped or left out a column or a
    /// field.
    pub fn is_outdated(&self, name: &TableName, uuid: &str) -> bool {
        let uuids = self.holders.get(&(name.schema.clone(), name.table.clone())).into_iter().flatten();
        let lacks_some =
            |later: &TableHistory| self.table(uuid).is_some_and(|own| !own.last_names.is_subset(&later.last_names));
        let mut later = uuids.take_while(|later| *later != uuid).filter_map(|later| self.table(later));
        later.any(|later| later.is_reshaped || lacks_some(later))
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

impl TableHistory {
    /// A column that has been dropped and replaced, as when dbt changes its type, has the later names of its successor too.
    pub fn column_names(&self, field: u64) -> Vec<Name> {
        let names = self.columns.get(&field).cloned().unwrap_or_default();
        if self.live_columns.contains(&field) { names } else { with_later_names(names, &self.renamed_columns()) }
    }

    /// The earlier names of a column, which another has now.
    pub fn lost_names(&self, field: u64) -> impl Iterator<Item = &Name> {
        let own = self.columns.get(&field);
        let is_taken = move |name: &&Name| {
            self.live_columns.iter().any(|other| *other != field && self.columns[other].first() == Some(*name))
        };
        own.into_iter().flat_map(|names| &names[1..]).filter(is_taken)
    }

    pub fn renamed_columns(&self) -> Vec<&[Name]> {
        self.columns.values().filter(|names| names.len() > 1).map(Vec::as_slice).collect()
    }

    fn last_columns(&self) -> Vec<Name> {
        self.ends.iter().filter(|(_, end)| *end == self.end).map(|(name, _)| name.clone()).collect()
    }
}

/// A column's names, and after them those to which other columns have gone on from one of them.
pub fn with_later_names(mut names: Vec<Name>, others: &[&[Name]]) -> Vec<Name> {
    let mut next = 0;
    while let Some(name) = names.get(next).cloned() {
        for later in others.iter().flat_map(|had| &had[..had.iter().rposition(|it| *it == name).unwrap_or(0)]) {
            if !names.contains(later) {
                names.push(later.clone());
            }
        }
        next += 1;
    }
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
}
