//! Runs generated DDL on a model of a DuckLake's catalog, saves a policy halfway, and checks that no table which the policy
//! has to cover shows the hidden values, in any version. The model knows where each column's values came from.

use std::sync::Arc;
use std::time::Instant;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use qod_policy::*;

use super::FoundTable;
use crate::lake::history::{CatalogVersion, History};

const TABLES: &[&str] = &["t", "t", "t", "t", "t__tmp", "u", "u", "u__tmp", "old"];
const COLUMNS: &[&str] = &["a", "b", "c"];
type Word = &'static str;

#[derive(Clone, Copy, Debug)]
enum Change {
    Add(Word),
    Drop(Word),
    Rename(Word, Word),
    /// By way of a copy, as dbt does it.
    Retype(Word),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// `CREATE OR REPLACE TABLE`, from the last table to have the name of its original.
    Rebuild(Word, Option<Change>),
    Rename(Word, Word),
    /// The table takes the place of `t`, which takes the second name.
    Swap(Word, Word),
    Drop(Word),
    Alter(Word, Change),
}

#[derive(Clone, Copy, Debug)]
enum Policy {
    Deny(Word),
    DenyEverywhere(Word),
    Filter(Word),
}

#[derive(Clone, Debug, PartialEq)]
struct Field {
    id: u64,
    name: String,
    kind: String,
    /// Stands for its values. Before it come those that a rebuild has copied to it from columns of other names.
    values: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Version {
    since: u64,
    /// `None` once it is dropped.
    name: Option<Word>,
    fields: Vec<Field>,
    /// Those that it, or a table that it was rebuilt from, has had as `t`.
    former_fields: Vec<Field>,
}

impl Version {
    /// After a change that is made under this name.
    fn former_fields_after(&self, name: Option<Word>) -> Vec<Field> {
        [&self.former_fields[..], if name == Some("t") { &self.fields[..] } else { &[] }].concat()
    }
}

#[derive(Clone, Default)]
struct Lake {
    /// The versions of each table, the earliest first.
    tables: Vec<Vec<Version>>,
    snapshot: u64,
    last_id: u64,
    /// The last table to take the name `t`, or the last rebuild of that.
    current: usize,
    /// That of a loader who may do anything, once there is a policy.
    loader: Option<Arc<Verdict>>,
}

fn whole(name: &str) -> TableName {
    TableName::new("lake", "main", name)
}

/// Each run of versions in which `part` is the same, with its first snapshot and the one after its last.
fn periods<T: PartialEq>(versions: &[Version], part: impl Fn(&Version) -> Option<T>) -> Vec<(T, String, String)> {
    let runs: Vec<_> = versions.chunk_by(|a, b| part(a) == part(b)).map(|run| &run[0]).collect();
    let end = |at: usize| runs.get(at + 1).map_or("-1".to_owned(), |next| next.since.to_string());
    runs.iter().enumerate().filter_map(|(at, run)| Some((part(run)?, run.since.to_string(), end(at)))).collect()
}

impl Lake {
    fn history(&self) -> History {
        let mut rows = vec![["schema", "", "0", "", "", "main", "", "0", ""].map(str::to_owned)];
        for (id, versions) in self.tables.iter().enumerate() {
            let id = id.to_string();
            for (name, since, end) in periods(versions, |it| it.name) {
                rows.push(["table", "", &id, "0", &id, name, "", &since, &end].map(str::to_owned));
            }
            let mut fields: Vec<_> = versions.iter().flat_map(|it| &it.fields).map(|it| it.id).collect();
            fields.sort_unstable();
            fields.dedup();
            for field in fields {
                let find = |version: &Version| version.fields.iter().find(|it| it.id == field).cloned();
                for (Field { name, kind, .. }, since, end) in periods(versions, find) {
                    rows.push(
                        ["column", "", &id, &field.to_string(), "", &name, &kind, &since, &end].map(str::to_owned),
                    );
                }
            }
        }
        History::new(Instant::now(), &rows)
    }

    fn latest(&self, table: usize) -> &Version {
        self.tables[table].last().unwrap()
    }

    fn find(&self, name: &str) -> Option<usize> {
        (0..self.tables.len()).find(|table| self.latest(*table).name == Some(name))
    }

    /// The last table to have had the name.
    fn last_holder(&self, name: &str) -> Option<usize> {
        let last =
            |table: usize| self.tables[table].iter().rfind(|it| it.name == Some(name)).map(|it| (it.since, table));
        self.find(name).or_else(|| Some((0..self.tables.len()).filter_map(last).max()?.1))
    }

    fn found(table: Option<usize>, name: &str, fields: &[Field]) -> FoundTable {
        FoundTable {
            name: whole(name),
            lake: Some(CatalogVersion { oid: 0, version: 0 }),
            uuid: table.map(|it| it.to_string()).unwrap_or_default(),
            columns: fields.iter().map(|it| (Column::new(it.name.as_str().into()), table.map(|_| it.id))).collect(),
        }
    }

    fn identify(&self, table: usize, version: &Version, history: &History) -> Table {
        Self::found(Some(table), version.name.unwrap(), &version.fields).with_history(history).unwrap()
    }

    /// `None` if the loader is refused.
    fn require(&self, request: impl Fn(&History) -> Request) -> Option<()> {
        self.loader.as_ref().is_none_or(|loader| loader.decide(&request(&self.history())).is_ok()).then_some(())
    }

    fn require_use(&self, table: usize, used: TableUse) -> Option<()> {
        self.require(|history| Request::Table(self.identify(table, self.latest(table), history).into(), used.clone()))
    }

    fn require_name(&self, table: Option<usize>, name: &str, fields: &[Field]) -> Option<()> {
        self.require(|history| {
            let found = Self::found(table, name, fields);
            let mut predecessors = found.predecessors(history);
            if let Some(replaced) = self.find(name) {
                predecessors.add_replaced(&self.identify(replaced, self.latest(replaced), history));
            }
            Request::Succeed(found.with_history(history).unwrap().into(), predecessors)
        })
    }

    /// Under a policy each statement commits by itself, since what qod knows of an open transaction is in the shim.
    fn commit(&mut self) {
        self.snapshot += u64::from(self.loader.is_some());
    }

    fn set(&mut self, table: usize, name: Option<Word>, fields: Vec<Field>) {
        let last = self.latest(table).clone();
        // A catalog keeps nothing that came and went in one transaction.
        let before = self.tables[table].iter().rfind(|it| it.since < self.snapshot);
        let is_recorded = before.is_some_and(|it| {
            (it.name == last.name || last.name == name) && (it.fields == last.fields || last.fields == fields)
        });
        self.snapshot += u64::from(!is_recorded);
        let since = self.snapshot;
        self.tables[table].retain(|it| it.since < since);
        let is_loaders_own = last.name != Some("t") && last.fields != fields;
        let former_fields = if is_loaders_own { Vec::new() } else { last.former_fields_after(last.name) };
        self.tables[table].push(Version { since, name, fields, former_fields });
    }

    fn new_field(&mut self, name: &str) -> Field {
        self.last_id += 1;
        Field { id: self.last_id, name: name.to_owned(), kind: "varchar".to_owned(), values: vec![self.last_id] }
    }

    fn changed(&mut self, mut fields: Vec<Field>, change: Change) -> Option<Vec<Field>> {
        let at = |name: &str| fields.iter().position(|it| it.name == name);
        match change {
            Change::Add(name) if at(name).is_none() => fields.push(self.new_field(name)),
            Change::Drop(name) => drop(fields.remove(at(name)?)),
            Change::Rename(from, to) if at(to).is_none() => {
                let at = at(from)?;
                to.clone_into(&mut fields[at].name);
            }
            _ => return None,
        }
        Some(fields)
    }

    fn alter(&mut self, table: usize, fields: Vec<Field>, uses: Vec<TableUse>) -> Option<()> {
        uses.into_iter().try_for_each(|used| self.require_use(table, used))?;
        self.commit();
        self.set(table, self.latest(table).name, fields);
        Some(())
    }

    fn retype(&mut self, table: usize, name: Word) -> Option<()> {
        let (mut fields, copy) = (self.latest(table).fields.clone(), format!("{name}__dbt_alter"));
        let at = fields.iter().position(|it| it.name == name).filter(|_| fields.iter().all(|it| it.name != copy))?;
        fields.push(Field { values: fields[at].values.clone(), ..self.new_field(&copy) });
        self.alter(table, fields.clone(), vec![TableUse::AddColumn(copy.as_str().into())])?;
        self.snapshot += 1;
        fields.remove(at);
        self.alter(table, fields.clone(), vec![TableUse::DropColumn(name.into())])?;
        name.clone_into(&mut fields.last_mut()?.name);
        self.alter(
            table,
            fields,
            vec![TableUse::AddColumn(name.into()), TableUse::RenameColumn(copy.into(), name.into())],
        )
    }

    fn rebuild(&mut self, name: Word, change: Option<Change>) -> Option<()> {
        let original = original_of(&name.into()).unwrap_or(name.into());
        let source = self.last_holder(original.as_str()).or(self.find("t"))?;
        let last = self.tables[source].iter().rfind(|it| it.name.is_some())?.clone();
        // What a loader makes of a table that has been replaced, or altered under another name, is a copy like any other.
        let as_t = self.tables[source].iter().rfind(|it| it.name == Some("t")).unwrap_or(&self.tables[source][0]);
        let is_rebuild = source == self.current && as_t.fields == last.fields;
        let former_fields = if is_rebuild { last.former_fields_after(Some(name)) } else { Vec::new() };
        let mut fields = change.map_or(Some(last.fields.clone()), |change| self.changed(last.fields, change))?;
        for field in &mut fields {
            field.id = self.new_field("").id;
            if !is_rebuild {
                field.values = vec![field.id];
            } else if matches!(change, Some(Change::Rename(_, to)) if to == field.name) {
                field.values.push(field.id);
            }
        }
        self.require_name(None, name, &fields)?;
        self.commit();
        if let Some(replaced) = self.find(name) {
            self.set(replaced, None, Vec::new());
        }
        if name == "t" || self.latest(self.current).name.is_none() && source == self.current {
            self.current = self.tables.len();
        }
        self.tables.push(vec![Version { since: self.snapshot, name: Some(name), fields, former_fields }]);
        Some(())
    }

    fn run(&mut self, step: Step) -> Option<()> {
        match step {
            Step::Rebuild(name, change) => self.rebuild(name, change),
            Step::Rename(from, to) => {
                let table = self.find(from).filter(|_| self.find(to).is_none())?;
                let fields = self.latest(table).fields.clone();
                self.require_use(table, TableUse::Rename(to.into()))?;
                self.require_name(Some(table), to, &fields)?;
                self.commit();
                self.set(table, Some(to), fields);
                self.current = if to == "t" { table } else { self.current };
                Some(())
            }
            Step::Swap(copy, backup) => {
                self.find(copy).filter(|_| copy != "t")?;
                self.run(Step::Rename("t", backup))?;
                self.run(Step::Rename(copy, "t"))
            }
            Step::Drop(name) => {
                let table = self.find(name)?;
                self.commit();
                self.set(table, None, Vec::new());
                Some(())
            }
            Step::Alter(name, change) => {
                let table = self.find(name)?;
                let uses = match change {
                    Change::Add(name) => vec![TableUse::AddColumn(name.into())],
                    Change::Drop(name) => vec![TableUse::DropColumn(name.into())],
                    Change::Rename(from, to) => {
                        vec![TableUse::AddColumn(to.into()), TableUse::RenameColumn(from.into(), to.into())]
                    }
                    Change::Retype(name) => return self.retype(table, name),
                };
                let fields = self.changed(self.latest(table).fields.clone(), change)?;
                self.alter(table, fields, uses)
            }
        }
    }

    /// The versions that a reader can name today, of the tables that a policy on `t` has to cover.
    fn covered_versions(&self, policy: Policy) -> Vec<(usize, &Version)> {
        let is_covered = |versions: &[Version]| {
            let mut names = versions.iter().filter_map(|it| it.name);
            match policy {
                Policy::DenyEverywhere(_) => names.next_back().is_some_and(|it| it.starts_with('t')),
                _ => names.any(|it| it.starts_with('t')),
            }
        };
        let tables = self.tables.iter().enumerate().filter(|(_, versions)| is_covered(versions));
        let versions = tables.flat_map(|(table, versions)| versions.iter().map(move |it| (table, it)));
        versions.filter(|(table, it)| it.name.is_some() && it.name == self.latest(*table).name).collect()
    }
}

impl Policy {
    fn column(self) -> Word {
        let (Self::Deny(column) | Self::DenyEverywhere(column) | Self::Filter(column)) = self;
        column
    }

    /// A loader who gives a column the name that a filter reads means it to be read.
    fn is_given_a_column_by(self, step: Step) -> bool {
        let (Step::Alter(_, change) | Step::Rebuild(_, Some(change))) = step else { return false };
        matches!((self, change), (Self::Filter(read), Change::Rename(_, to)) if to == read)
    }

    fn role(self) -> Role {
        let (catalog, schema) = (Pattern::any(), Pattern::any());
        let table = if matches!(self, Self::DenyEverywhere(_)) { Pattern::any() } else { "t".into() };
        let mut role = Role::default();
        if let Self::Filter(column) = self {
            role.row_policies.push(RowPolicy { catalog, schema, table, predicate_sql: column.to_owned() });
        } else {
            let (column, action) = (self.column().into(), ColumnAction::Deny);
            role.column_policies.push(ColumnPolicy { catalog, schema, table, column, action, transform_sql: None });
        }
        role
    }
}

/// The first version of a table in which the policy misses, or reads another column than the one that it was written for.
fn find_leak(lake: &Lake, reader: &Verdict, policy: Policy, written_for: &Version) -> Option<String> {
    let (history, name) = (lake.history(), Name::from(policy.column()));
    let meant = written_for.fields.iter().find(|it| name.is(&it.name))?;
    let is_meant = |field: &Field| meant.values.contains(field.values.last().unwrap());
    for (table, version) in lake.covered_versions(policy) {
        let Ok(applied) = reader.protection(&lake.identify(table, version, &history)) else { continue };
        let Protection { filters, columns, column_aliases, .. } = applied.unwrap_or_default();
        let leaks = if let Policy::Filter(_) = policy {
            let alias = |field: &Field| column_aliases.iter().find(|(column, _)| column.is(&field.name));
            let read = version.fields.iter().find(|it| alias(it).map_or(name.is(&it.name), |(_, it)| *it == name));
            // The shim refuses a filter on a column that has been dropped since.
            let today = &lake.latest(table).fields;
            let read = read.filter(|read| today.iter().any(|it| it.id == read.id || name.is(&it.name)));
            // Any other column with that name was given it by a loader, who means it to be read.
            let is_other =
                |read: &Field| written_for.former_fields.iter().any(|it| name.is(&it.name) && it.values == read.values);
            filters.is_empty() || read.is_some_and(|read| !is_meant(read) && is_other(read))
        } else {
            version.fields.iter().any(|it| is_meant(it) && !columns.iter().any(|(column, _)| column.is(&it.name)))
        };
        if leaks {
            return Some(format!("{version:?}"));
        }
    }
    None
}

/// Each step of `before` comes with whether it starts a new transaction.
fn simulate(before: &[(Step, bool)], policy: Policy, after: &[Step]) -> Result<(), String> {
    let mut lake = Lake::default();
    let fields = ["id", "a", "b"].map(|name| lake.new_field(name)).into();
    lake.tables.push(vec![Version { since: 0, name: Some("t"), fields, former_fields: Vec::new() }]);
    lake.snapshot = 1;
    // The policy is saved at the last moment at which `t` has its column.
    let fitting = |lake: &Lake| {
        let version = lake.latest(lake.find("t")?);
        version.fields.iter().any(|it| it.name == policy.column()).then(|| (lake.clone(), version.clone()))
    };
    let mut last_fitting = fitting(&lake);
    for (step, begins) in before {
        lake.snapshot += u64::from(*begins);
        last_fitting = lake.run(*step).and_then(|()| fitting(&lake)).or(last_fitting);
    }
    let Some((mut lake, written_for)) = last_fitting else { return Ok(()) };
    let reader = Verdict { roles: vec![policy.role()], ..Verdict::default() };
    let identity = Identity { superuser: true, ..Identity::default() };
    lake.loader = Some(Verdict { identity, mentions: Mention::all(&reader.roles), ..Verdict::default() }.into());
    let check = |lake: &Lake| find_leak(lake, &reader, policy, &written_for).map_or(Ok(()), Err);
    check(&lake)?;
    after.iter().filter(|step| !policy.is_given_a_column_by(**step)).try_for_each(|step| {
        let snapshot = lake.snapshot;
        lake.run(*step);
        if lake.snapshot == snapshot { Ok(()) } else { check(&lake) }
    })
}

fn any_step() -> impl Strategy<Value = Step> {
    let (table, column) = (|| select(TABLES), || select(COLUMNS));
    let change = || {
        prop_oneof![
            2 => column().prop_map(Change::Add),
            2 => column().prop_map(Change::Drop),
            6 => (column(), column()).prop_map(|(from, to)| Change::Rename(from, to)),
            1 => column().prop_map(Change::Retype),
        ]
    };
    prop_oneof![
        3 => (table(), prop::option::of(change())).prop_map(|(name, change)| Step::Rebuild(name, change)),
        3 => (table(), table()).prop_map(|(from, to)| Step::Rename(from, to)),
        4 => (table(), table()).prop_map(|(copy, backup)| Step::Swap(copy, backup)),
        1 => table().prop_map(Step::Drop),
        8 => (table(), change()).prop_map(|(name, change)| Step::Alter(name, change)),
    ]
}

fn any_policy() -> impl Strategy<Value = Policy> {
    let kinds: [fn(Word) -> Policy; 3] = [Policy::Deny, Policy::DenyEverywhere, Policy::Filter];
    (select(kinds.to_vec()), select(COLUMNS)).prop_map(|(kind, column)| kind(column))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_ddl_before_or_after_a_policy_gets_round_it(
        before in vec((any_step(), prop::bool::weighted(0.8)), 0..40),
        policy in any_policy(),
        after in vec(any_step(), 0..40),
    ) {
        prop_assert_eq!(simulate(&before, policy, &after), Ok(()));
    }
}

/// Each of these turns up less than once in 10,000 cases.
#[test]
fn no_rare_sequence_gets_round_a_policy() {
    use Step::*;
    let rename = |table, from, to| Alter(table, Change::Rename(from, to));
    let reuse = Rebuild("t", Some(Change::Rename("a", "b")));
    let cases: [(&[Step], _, &[Step]); 7] = [
        (
            &[Rename("t", "u"), Rebuild("t", Some(Change::Drop("b"))), Rebuild("t", Some(Change::Rename("a", "c")))],
            Policy::Deny("c"),
            &[rename("u", "b", "c"), Swap("u", "old")],
        ),
        (
            &[
                Rebuild("u", None),
                rename("t", "b", "c"),
                Swap("u", "old"),
                Rebuild("t", Some(Change::Add("c"))),
                Swap("old", "u"),
            ],
            Policy::Deny("c"),
            &[],
        ),
        (
            &[Rebuild("t__tmp", None), rename("t", "b", "c"), reuse],
            Policy::DenyEverywhere("b"),
            &[Alter("t__tmp", Change::Drop("b"))],
        ),
        (&[Rebuild("u", None), Alter("t", Change::Drop("b")), reuse], Policy::Deny("b"), &[Swap("u", "u__tmp")]),
        (&[rename("t", "a", "c"), Rename("t", "u"), Rebuild("t", Some(Change::Add("a")))], Policy::Filter("a"), &[]),
        (
            &[Rebuild("u", None), rename("u", "b", "c"), rename("u", "a", "b"), Swap("u", "u__tmp")],
            Policy::Deny("b"),
            &[],
        ),
        (
            &[
                Rebuild("u", None),
                rename("t", "b", "c"),
                Alter("t", Change::Add("b")),
                Swap("u", "u__tmp"),
                Swap("u__tmp", "u"),
            ],
            Policy::Deny("c"),
            &[],
        ),
    ];
    for (before, policy, after) in cases {
        let steps: Vec<_> = before.iter().map(|step| (*step, true)).collect();
        assert_eq!(simulate(&steps, policy, after), Ok(()), "{before:?}");
    }
    let retyped = [(Alter("t", Change::Retype("a")), true), (rename("t", "a", "c"), false)];
    assert_eq!(simulate(&retyped, Policy::Deny("c"), &[]), Ok(()));
}
