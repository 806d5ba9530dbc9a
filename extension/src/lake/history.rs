//! The names that a DuckLake's tables and columns have had. Its catalog keeps them for as long as a table exists, even
//! once the snapshots have expired, and whoever made the rename.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::iter::successors;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use qod_policy::{
    Name, Predecessors, TableName, closure, copied_column, metadata_catalog, original_of, renames, with_originals,
};

use super::fields::{FieldVersion, Fields};
use crate::ffi::Instance;

/// Each row starts with its kind and with what tells one catalog's ids from another's. A join would cost more than the
/// four scans do. A field has its parent's id in place of a uuid.
const NAMES: &str =
    "SELECT kind, concat(current_database(), '.', current_schema(), '.') AS place, * EXCLUDE (kind) FROM (
    SELECT 'schema' AS kind, schema_id AS id, 0 AS part, '' AS uuid, schema_name AS name, '' AS type, 0 AS since,
    0 AS ended FROM ducklake_schema
    UNION ALL SELECT 'table', table_id, schema_id, table_uuid::VARCHAR, table_name, '', begin_snapshot,
    coalesce(end_snapshot, -1) FROM ducklake_table
    UNION ALL SELECT 'view', 0, schema_id, '', view_name, '', max(begin_snapshot), 0 FROM ducklake_view
    GROUP BY ALL
    UNION ALL SELECT 'column', table_id, column_id, coalesce(parent_column::VARCHAR, ''), column_name, column_type,
    begin_snapshot, coalesce(end_snapshot, -1) FROM ducklake_column)";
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
    /// The same for those that have had one of its staging names.
    copies: HashMap<(Name, Name), Vec<String>>,
    /// For each schema and name that a view has had, the last snapshot in which one got it.
    views: HashMap<(Name, Name), u64>,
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
    /// The ids of those that have had several names.
    renamed: Vec<u64>,
    /// Each of its names, with the snapshots in which it had that.
    periods: Vec<(Name, Range<u64>)>,
    pub fields: Fields,
}

/// A database that has just been opened may have the address of one that has been closed.
pub fn forget_all() {
    CACHE.invalidate_all();
    super::former_code::forget_all();
}

impl CatalogVersion {
    /// That of the same catalog, with every definition that has been committed.
    pub fn latest(self, instance: Instance, catalog: &Name) -> Result<Self, String> {
        let version = instance.query_metadata(&metadata_catalog(catalog.as_str()), LATEST_VERSION)?.concat();
        Ok(Self { version: version.parse().map_err(|_| "the catalog has no snapshot")?, ..self })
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

    pub fn new(loaded: Instant, rows: &[[String; 9]]) -> Self {
        let mut rows: Vec<_> = rows.iter().collect();
        let snapshots = |since: &str, ended: &str| since.parse().unwrap_or(0)..ended.parse().unwrap_or(u64::MAX);
        // What is changed in the transaction that creates its table leaves a row that ends in the snapshot in which it begins.
        rows.sort_by_cached_key(|[.., since, ended]| {
            let Range { start, end } = snapshots(since, ended);
            Reverse((start, end))
        });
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

        let views = of_kind("view").rev().filter_map(|[_, place, _, schema, _, name, _, since, _]| {
            Some(((schemas.get(&(place, schema))?.as_str().into(), name.as_str().into()), since.parse().ok()?))
        });
        let (tables, holders, copies) = Default::default();
        let mut history = Self { loaded, tables, holders, copies, views: views.collect() };
        for [_, place, _, schema, uuid, name, _, since, ended] in of_kind("table") {
            let table = history.tables.entry(uuid.clone()).or_default();
            table.schema = schemas.get(&(place, schema)).map_or("", |name| name.as_str()).into();
            add(&mut table.names, name);
            let name = Name::from(name.as_str());
            if table.periods_as(&name).next().is_none() {
                history.holders.entry((table.schema.clone(), name.clone())).or_default().push(uuid.clone());
                for original in with_originals(&name).skip(1) {
                    history.copies.entry((table.schema.clone(), original)).or_default().push(uuid.clone());
                }
            }
            table.periods.push((name, snapshots(since, ended)));
        }
        for [_, place, id, field, parent, name, kind, since, ended] in of_kind("column") {
            let table = uuids.get(&(place, id)).and_then(|uuid| history.tables.get_mut(*uuid));
            let (Some(table), Ok(id)) = (table, field.parse()) else { continue };
            let (parent, snapshots) = (parent.parse().ok(), snapshots(since, ended));
            if parent.is_none() {
                add(table.columns.entry(id).or_default(), name);
                table.live_columns.extend((snapshots.end == u64::MAX).then_some(id));
            }
            table.fields.push(FieldVersion { id, parent, name: name.as_str().into(), kind: kind.clone(), snapshots });
        }
        for table in history.tables.values_mut() {
            table.renamed = table.columns.iter().filter(|(_, names)| names.len() > 1).map(|(id, _)| *id).collect();
        }
        history
    }

    pub fn table(&self, uuid: &str) -> Option<&TableHistory> {
        self.tables.get(uuid)
    }

    /// The tables that have had a name, the latest first, but for the one with the uuid `other_than`.
    pub fn holders(&self, name: &TableName, other_than: &str) -> impl Iterator<Item = &TableHistory> {
        self.listed_in(&self.holders, name, other_than)
    }

    /// The same for those that have had one of its staging names.
    fn staging_copies(&self, name: &TableName, other_than: &str) -> impl Iterator<Item = &TableHistory> {
        self.listed_in(&self.copies, name, other_than)
    }

    fn listed_in<'a>(
        &'a self,
        index: &'a HashMap<(Name, Name), Vec<String>>,
        name: &TableName,
        other_than: &str,
    ) -> impl Iterator<Item = &'a TableHistory> {
        let uuids = index.get(&(name.schema.clone(), name.table.clone())).into_iter().flatten();
        uuids.filter(move |uuid| *uuid != other_than).filter_map(|uuid| self.table(uuid))
    }

    pub fn is_last_held_by_another(&self, name: &TableName, uuid: &str) -> bool {
        let name = (name.schema.clone(), name.table.clone());
        let last_given = self.table(uuid).and_then(|own| Some(own.periods_as(&name.1).next()?.start));
        self.views.get(&name).copied() > last_given || self.holders.get(&name).is_some_and(|uuids| uuids[0] != uuid)
    }

    /// The uuid of the last other table with the name, if that came to it as a staging copy of another.
    pub fn copy_that_had(&self, name: &TableName, other_than: &str) -> Option<&str> {
        let uuid = self.holders.get(&(name.schema.clone(), name.table.clone()))?.iter().find(|it| *it != other_than)?;
        let names = &self.table(uuid)?.names;
        let is_copy = |at: usize| original_of(&names[at]).is_some_and(|original| !names[..at].contains(&original));
        (names.iter().position(|had| *had == name.table)? + 1..names.len()).any(is_copy).then_some(uuid)
    }

    /// For the table with the uuid `taker`, which is to get `name`. An earlier name counts if a table gave it up on its
    /// way to this one.
    pub fn predecessors(&self, name: &TableName, taker: &str) -> Predecessors {
        let holders = || self.holders(name, taker);
        let earlier = holders().flat_map(|table| table.names.iter().skip_while(|had| **had != name.table).skip(1));
        let fields = || holders().flat_map(|table| table.columns.values());
        // The new table may be filled from a staging copy.
        let staged = self.staging_copies(name, taker).flat_map(|it| it.columns.values());
        let with_fields = self.sources_of_fields(name, taker);
        let inherited = holders().take(1).flat_map(TableHistory::inherited_by_last_columns);
        let last_columns = |table: &TableHistory| Vec::from_iter(table.fields.last_columns().into_values().cloned());
        Predecessors {
            table_names: distinct(earlier.cloned()),
            renamed_columns: distinct(fields().chain(staged).flat_map(|names| renames(names)).chain(inherited)),
            columns: holders().next().map(last_columns).unwrap_or_default(),
            column_sets: distinct(holders().map(last_columns)),
            all_columns: distinct(fields().flatten().cloned()),
            copied_columns: Vec::new(),
            former_fields: distinct(with_fields.flat_map(TableHistory::former_fields_of_last_columns)),
        }
    }

    /// The tables whose fields may reach the one that is to get `name`: the last to have it, and any other holder or
    /// staging copy whose fields live on. A dropped table's do so only in what was made before it went.
    fn sources_of_fields(&self, name: &TableName, taker: &str) -> impl Iterator<Item = &TableHistory> {
        let others = move || self.holders(name, taker).skip(1).chain(self.staging_copies(name, taker));
        let live = others().chain(self.table(taker)).filter(|it| it.dropped() == u64::MAX);
        let oldest = live.map(TableHistory::made).min();
        let lives_on = move |table: &&TableHistory| oldest.is_some_and(|made| made < table.dropped());
        self.holders(name, taker).take(1).chain(others().filter(lives_on))
    }
}

impl TableHistory {
    /// The snapshot that created it.
    pub fn made(&self) -> u64 {
        self.periods.last().map_or(0, |(_, first)| first.start)
    }

    /// The snapshot that dropped it, or else the highest number.
    fn dropped(&self) -> u64 {
        self.periods.first().map_or(0, |(_, last)| last.end)
    }

    pub fn periods_as<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Range<u64>> {
        self.periods.iter().filter(move |(had, _)| had == name).map(|(_, snapshots)| snapshots)
    }

    /// The names of other columns whose values a column may hold: of one that dbt has copied to it, of those
    /// whose name it has taken, with what they have inherited, and of those that took its own. `name` may be one that has
    /// not been committed.
    pub fn inherited_names(&self, field: Option<u64>, name: &Name) -> Vec<Name> {
        let own = Vec::from_iter(field.and_then(|id| self.columns.get(&id)).into_iter().flatten().chain([name]));
        let mut names = Vec::new();
        for copied in own.iter().filter_map(|had| copied_column(had)) {
            names.extend(with_later_names(vec![copied.into()], &self.renamed_columns()).split_off(1));
        }
        let (mut heirs, mut followed) = (vec![(field, own.clone())], HashSet::<u64>::from_iter(field));
        while let Some((heir, heirs_names)) = heirs.pop() {
            for other in self.renamed.iter().filter(|id| Some(**id) != heir) {
                let had = &self.columns[other];
                let Some(taken) =
                    had.iter().position(|it| heirs_names.contains(&it) && self.has_taken(heir, *other, it))
                else {
                    continue;
                };
                names.extend(had[taken + 1..].iter().cloned());
                if followed.insert(*other) {
                    heirs.push((Some(*other), had[taken..].iter().collect()));
                }
            }
        }
        names.extend(field.iter().flat_map(|field| self.names_in_its_place(*field)));
        names.retain(|inherited| !own.contains(&inherited));
        names
    }

    /// Whether a column got a name after an `other` had it, even if that has it again. `heir` may not be committed yet.
    fn has_taken(&self, heir: Option<u64>, other: u64, name: &Name) -> bool {
        let was_dropped_as = *name == self.columns[&other][0] && !self.live_columns.contains(&other);
        let got = heir.and_then(|id| self.fields.named_in(id, name).max()).unwrap_or(u64::MAX);
        was_dropped_as || self.fields.named_in(other, name).any(|had| had < got)
    }

    /// Each column that it has or had in the end, with each of its inherited names.
    pub fn inherited_by_last_columns(&self) -> Vec<(Name, Name)> {
        let last = self.fields.last_columns().into_iter();
        let pairs =
            last.flat_map(|(id, name)| self.inherited_names(Some(id), name).into_iter().map(|it| (name.clone(), it)));
        pairs.collect()
    }

    fn former_fields_of_last_columns(&self) -> Vec<(Name, Name)> {
        let mut former = self.fields.former_fields();
        let last = self.fields.last_columns().into_iter();
        last.flat_map(|(id, name)| former.remove(&id).into_iter().flatten().map(|it| (name.clone(), it))).collect()
    }

    /// The columns that a dropped one has lived on in, as dbt has changed its type.
    fn copies(&self, field: u64) -> Vec<u64> {
        let is_dropped = |id: &u64| !self.live_columns.contains(id);
        successors(Some(field), |id| is_dropped(id).then(|| self.fields.copy_of(*id))?).skip(1).collect()
    }

    /// Its own, and the later ones of its copies.
    pub fn column_names(&self, field: u64) -> Vec<Name> {
        let copies: Vec<_> = self.copies(field).iter().map(|id| self.columns[id].as_slice()).collect();
        with_later_names(self.columns.get(&field).cloned().unwrap_or_default(), &copies)
    }

    /// For a dropped column, its names and the later ones of any column that took its place, which may hold its values.
    pub fn names_in_its_place(&self, field: u64) -> Vec<Name> {
        let names = self.columns.get(&field).filter(|_| !self.live_columns.contains(&field));
        names.map(|names| with_later_names(names.clone(), &self.renamed_columns())).unwrap_or_default()
    }

    /// The names of a column that another has had after it, even one that has been dropped: an open transaction may still see
    /// that. dbt's copy of a column is that column.
    pub fn lost_names(&self, field: u64) -> Vec<Name> {
        let mut names = self.column_names(field);
        if names.len() == 1 && self.live_columns.contains(&field) {
            return Vec::new();
        }
        let copies = self.copies(field);
        names.retain(|name| self.fields.last_named(name).is_some_and(|last| last != field && !copies.contains(&last)));
        names
    }

    pub fn renamed_columns(&self) -> Vec<&[Name]> {
        self.renamed.iter().map(|id| self.columns[id].as_slice()).collect()
    }
}

/// A column's names, and after them those to which other columns have gone on from one of them.
pub fn with_later_names(names: Vec<Name>, others: &[&[Name]]) -> Vec<Name> {
    closure(names, |name| {
        let is_name = |it: &Name| it == name || copied_column(it).is_some_and(|copied| name.is(copied));
        others.iter().flat_map(|had| &had[..had.iter().rposition(is_name).unwrap_or(0)]).cloned().collect()
    })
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
            let table = ["table", "", uuid, schema, uuid, name, "", &since.to_string(), ""].map(str::to_owned);
            [["schema", "", schema, "", "", schema, "", "0", ""].map(str::to_owned), table]
        });
        let columns = columns.iter().map(|[table, field, name, ended]| {
            ["column", "", table, field, "", name, "", "0", ended].map(str::to_owned)
        });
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
    fn a_name_that_never_saw_a_commit_is_the_earlier_one() {
        let (first, last) = (["1", "1", "first", "0"], ["1", "1", "last", "-1"]);
        for rows in [[first, last], [last, first]] {
            assert_eq!(of_tables("1 s t", &rows).table("1").unwrap().columns[&1], ["last".into(), "first".into()]);
        }
    }

    #[test]
    fn a_name_stays_lost_when_the_column_that_took_it_is_dropped() {
        for end in ["9", "-1"] {
            let history = of_tables("1 s t", &[["1", "1", "owner", "3"], ["1", "2", "owner", end]]);
            assert_eq!(
                [1, 2].map(|field| history.table("1").unwrap().lost_names(field)),
                [vec!["owner".into()], vec![]]
            );
        }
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
