//! What a statement has asked for, where the answer depends on the verdict. A later verdict is checked against it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use qod_policy::{
    Action, Identity, Inputs, Name, Object, ObjectKind, Place, PolicySql, Protection, Request, Table, TableName,
    Verdict,
};

use super::Guard;
use super::tables::FoundTable;
use crate::ffi::Instance;

#[derive(Clone, Default)]
pub struct Record {
    instance: Option<Instance>,
    pub(super) inputs: Inputs,
    pub(super) requests: Vec<Request>,
    seen: HashSet<Request>,
    pub(super) protections: Vec<(Arc<Table>, Option<Protection>)>,
    /// The tables with ids that it has used, which may have been renamed or replaced by the time of a later verdict.
    pub(super) lake_tables: Vec<FoundTable>,
    /// The catalogs that its policies read.
    pub(super) policy_catalogs: HashSet<Name>,
    /// Its user, if one of its policies calls `qod_whoami`.
    pub(super) policy_identity: Option<Identity>,
    /// For each thing that it changes, the policies that were found not to read that.
    pub(super) checked_policies: HashMap<(Object, Action), Vec<PolicySql>>,
    /// The tables that it defines without a look at their history, since no policy was near.
    pub(super) unprotected_names: Vec<TableName>,
    /// The verdict that filters its rows, if it lists the catalog.
    pub(super) listed_under: Option<Arc<Verdict>>,
    /// It previews what another user would see, as only an admin may.
    pub(super) is_preview: bool,
    pub(super) broken_policy: Option<(TableName, String)>,
}

impl Record {
    pub(super) fn new(instance: Instance) -> Self {
        Self { instance: Some(instance), ..Self::default() }
    }

    pub(super) fn add(&mut self, request: Request) {
        if self.seen.insert(request.clone()) {
            self.requests.push(request);
        }
    }

    /// Whether it changes something stored.
    pub(super) fn writes(&self) -> bool {
        self.requests.iter().any(|request| {
            matches!(request, Request::Object(object, Action::Write | Action::Create | Action::Alter) if object.place == Place::Stored)
        })
    }

    pub(super) fn uses_stored_code(&self) -> bool {
        self.requests.iter().any(|request| {
            matches!(
                request,
                Request::Object(Object { kind: ObjectKind::View | ObjectKind::Macro, place: Place::Stored, .. }, _)
            )
        })
    }

    /// A copy to keep, to which nothing more is added.
    pub(super) fn finished(&self) -> Self {
        Self { seen: HashSet::new(), ..self.clone() }
    }

    /// About how much memory it takes, most of which is names and the text of policies.
    pub fn bytes(&self) -> usize {
        size_of_val(self.requests.as_slice()) + self.summary().len()
    }

    /// Records with the same summary hold under the same verdicts.
    pub fn summary(&self) -> String {
        let used =
            self.requests.iter().filter_map(|it| if let Request::Table(table, _) = it { Some(table) } else { None });
        let tables = used.chain(self.protections.iter().map(|(table, _)| table));
        // A table prints only its name, so the rest is added, once for each.
        let mut shown = HashSet::new();
        let tables = tables.filter(|table| shown.insert(Arc::as_ptr(table)));
        let tables: Vec<_> = tables
            .map(|table| {
                (
                    table.has_id,
                    &table.other_names,
                    &table.successors,
                    &table.columns,
                    &table.absent_columns,
                    &table.overlapping,
                )
            })
            .collect();
        let listed = self.listed_under.as_ref().map(|verdict| (verdict.identity.superuser, &verdict.roles));
        let catalogs: BTreeSet<_> = self.policy_catalogs.iter().map(Name::as_str).collect();
        let checked: BTreeSet<_> = self.checked_policies.iter().map(|checked| format!("{checked:?}")).collect();
        let fields = |table: &FoundTable| table.columns.iter().map(|(_, field)| *field).collect::<Vec<_>>();
        let ids: Vec<_> = self.lake_tables.iter().map(|table| (&table.uuid, fields(table))).collect();
        let Self { requests, protections, unprotected_names, is_preview, policy_identity, .. } = self;
        let policies = (protections, catalogs, checked, policy_identity);
        format!("{:?}", (requests, policies, tables, ids, listed, unprotected_names, is_preview))
    }

    /// Whether a verdict allows the statement, with the same filters, masks and values in them.
    pub fn holds_under(&self, verdict: &Verdict) -> bool {
        self.holds_as_bound(verdict)
            && self.lake_tables.iter().all(|table| self.holds_under_later_names(table, verdict) == Some(true))
    }

    /// Whether a table is granted under today's name, and the names that it and its columns have got since bring no other
    /// policies. `None` if that is unknown.
    fn holds_under_later_names(&self, found: &FoundTable, verdict: &Verdict) -> Option<bool> {
        let Some(history) = found.newer_history(self.instance?).ok()? else { return Some(true) };
        if !verdict.may_read(&found.latest_name(&history)) {
            return Some(false);
        }
        let today = found.clone().with_history(&history)?;
        let protection = verdict.protection(&today);
        let is_same = |table: &Table| {
            table.name == found.name
                && table.columns.iter().map(|it| &it.name).eq(today.columns.iter().map(|it| &it.name))
        };
        Some(self.protections.iter().all(|(table, applied)| !is_same(table) || protection.as_ref() == Ok(applied)))
    }

    /// The same as [`Self::holds_under`], if no definition has changed.
    pub(super) fn holds_as_bound(&self, verdict: &Verdict) -> bool {
        self.requests
            .iter()
            .all(|request| verdict.decide(request).is_ok() && self.changes_no_policy_input(request, verdict))
            && (verdict.is_admin || !self.is_preview)
            && !self.unprotected_names.iter().any(|name| verdict.checks_definition(name))
            && self.protections.iter().all(|(table, applied)| verdict.protection(table).as_ref() == Ok(applied))
            && self.policy_identity.as_ref().is_none_or(|identity| *identity == verdict.identity)
            && self.policy_catalogs.iter().all(|catalog| verdict.knows_catalog(catalog))
            && self.listed_under.as_ref().is_none_or(|earlier| verdict.lists_as_much_as(earlier))
    }

    /// Only the catalog can tell what a policy reads, so that is asked about one that is new to the statement.
    fn changes_no_policy_input(&self, request: &Request, verdict: &Verdict) -> bool {
        let Request::Object(object, action) = request else { return true };
        let checked = || self.checked_policies.get(&(object.clone(), *action));
        let policies = verdict.policies_that_must_not_read(object, *action);
        policies.iter().all(|policy| checked().is_some_and(|checked| checked.contains(policy)))
            || self.instance.is_some_and(|instance| Guard::allows_change(instance, verdict, object, *action))
    }
}
