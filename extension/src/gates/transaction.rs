//! What a guard remembers of its connection's open transaction.
//!
//! Grants and policies are written for today's objects, but a transaction sees each catalog as it was at its first use.

use std::collections::HashMap;
use std::sync::Arc;

use qod_policy::{Action, Listing, Name, Object, ObjectKind, Request, Verdict};

use super::Asker;
use crate::lake::history::CatalogVersion;

#[derive(Clone)]
pub struct Transaction {
    pub id: u64,
    /// The verdict of each statement since the catalogs in use were last noted.
    latest: Arc<Verdict>,
    /// The verdict in force when it first used each catalog. It is empty until that changes.
    opened_under: HashMap<Name, Arc<Verdict>>,
    /// The catalogs whose definitions may have changed since, as the verdict has. Each with whether it is a DuckLake.
    stale: HashMap<Name, bool>,
    /// The verdicts of its writes.
    pub written_under: Vec<Arc<Verdict>>,
}

impl Transaction {
    pub fn new(id: u64, verdict: Arc<Verdict>) -> Self {
        Self { id, latest: verdict, opened_under: HashMap::new(), stale: HashMap::new(), written_under: Vec::new() }
    }

    /// Whether it has run a statement under another verdict.
    pub fn has_outlived(&self, verdict: &Arc<Verdict>) -> bool {
        !self.opened_under.is_empty() || !Arc::ptr_eq(&self.latest, verdict) && self.latest != *verdict
    }

    /// Takes the catalogs that it has used before a statement under `verdict`. Only a DuckLake has a version, so any
    /// other counts as changed. So does one whose version cannot be read.
    pub fn note_opened(
        &mut self,
        verdict: Arc<Verdict>,
        catalogs: Vec<(Name, Option<CatalogVersion>)>,
        is_latest: impl Fn(&Name, CatalogVersion) -> bool,
    ) {
        self.stale.clear();
        for (catalog, version) in catalogs {
            let earlier = self.opened_under.entry(catalog.clone()).or_insert_with(|| self.latest.clone());
            if *earlier != verdict && !version.is_some_and(|version| is_latest(&catalog, version)) {
                self.stale.insert(catalog, version.is_some());
            }
        }
        self.latest = verdict;
    }

    /// The verdict under which it first used a catalog, if that is stale.
    pub fn verdict_of_stale(&self, catalog: &Name) -> Option<&Arc<Verdict>> {
        self.opened_under.get(catalog).filter(|_| self.stale.contains_key(catalog))
    }

    /// The catalog in which a request could reach an object that `verdict` was not written for.
    pub fn stale_catalog(&self, verdict: &Verdict, request: &Request, asker: Asker) -> Option<&Name> {
        let is_stale = |(catalog, is_lake): &(&Name, &bool)| {
            let earlier = &self.opened_under[*catalog];
            let (name, kind) = match request {
                Request::Engine(_, function) if Listing::of(function).is_some() => {
                    let lists_the_same = verdict.lists_as_much_as(earlier) && earlier.lists_as_much_as(verdict);
                    return verdict.has_grant_in(catalog) && !lists_the_same;
                }
                // To hide a schema would give its names to the next one on the path.
                Request::Object(Object { kind: ObjectKind::Schema, .. }, Action::Describe) => return false,
                Request::Object(object, _) | Request::Rename { from: object, .. } => (&object.name, object.kind),
                Request::Table(table, _) | Request::Succeed(table, _) => (&table.name, ObjectKind::Table),
                _ => return false,
            };
            if name.catalog != **catalog {
                return false;
            }
            if asker == Asker::Policy {
                return !verdict.has_same_policies(earlier);
            }
            // A revoke may have been of a later name, which only a DuckLake's table can be followed to.
            let may_be_renamed = kind == ObjectKind::View || kind == ObjectKind::Table && !**is_lake;
            let has_policy =
                kind != ObjectKind::Catalog && [verdict, earlier].iter().any(|it| it.holds_policy_in(name));
            let has_changed = earlier.decide(request).is_err()
                || has_policy && !verdict.has_same_policies(earlier)
                || may_be_renamed && verdict.has_lost_grant_in(name, earlier);
            has_changed && verdict.decide(request).is_ok()
        };
        self.stale.iter().filter(is_stale).map(|(catalog, _)| catalog).min_by_key(|catalog| catalog.as_str())
    }
}
