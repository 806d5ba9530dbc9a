//! The result cache: a query that has been answered is answered again from memory, while its snapshot is the latest.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use qod_policy::surface::SESSION_SETTINGS;
use qod_policy::{Name, Verdict};
use qod_protocol::Failure;
use qod_protocol::handle::Principal;
use qod_protocol::link::{Encoding, SessionState};
use qod_protocol::node::NodeSpec;

use super::outbox::{Outbox, Recording};
use super::session::Session;
use super::settings::SEARCH_PATH;
use crate::ffi::engine::{Kind, Statement};
use crate::gates::Record;
use crate::lake::restore;

/// One result may take this share of the cache, so that it displaces few others.
const LARGEST_SHARE: u64 = 16;
/// What an entry counts for beside what it holds.
const OVERHEAD_BYTES: usize = 4 << 10;
/// Rows that have been deleted since do not linger in memory for longer.
const LIFETIME: Duration = Duration::from_secs(600);

pub struct Results {
    cache: Cache<Key, Arc<Entry>>,
    hasher: RandomState,
    largest_bytes: usize,
    catalog: Name,
    /// What a name in the search path would lead out of the snapshot's reach, in lower case.
    other_catalogs: Vec<String>,
}

/// What is asked of a statement.
#[derive(PartialEq, Eq, Hash)]
pub enum Ask {
    Description,
    Rows(Encoding),
}

/// No two users share an entry, so none can tell by the clock what another has asked.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    principal: Principal,
    /// As the connection has them, which is also what a `SET GLOBAL` has made them.
    settings: Vec<String>,
    sql: String,
    parameters: Vec<u8>,
    ask: Ask,
}

impl Key {
    fn bytes(&self) -> usize {
        format!("{:?}", (&self.principal, &self.settings)).len() + self.sql.len() + self.parameters.len()
    }
}

struct Entry {
    snapshot: u64,
    /// A hash of the grants that it was bound under. A new one can put another schema on the search path.
    grants: u64,
    /// What the verdict allowed and which policies it applied, with their values.
    record: Record,
    reply: Recording,
    rows: u64,
    /// With its key's.
    bytes: usize,
}

impl Results {
    /// `None` if the pool has turned the cache off.
    pub fn new(spec: &NodeSpec) -> Option<Self> {
        let bytes = qod_protocol::node::result_cache_bytes(&spec.limits);
        let weigh = |_: &Key, entry: &Arc<Entry>| u32::try_from(entry.bytes).unwrap_or(u32::MAX);
        let sources = spec.database.sources.iter().map(|source| source.alias.to_ascii_lowercase());
        (bytes > 0).then(|| Self {
            cache: Cache::builder().max_capacity(bytes).weigher(weigh).time_to_live(LIFETIME).build(),
            hasher: RandomState::new(),
            largest_bytes: (bytes / LARGEST_SHARE) as usize,
            catalog: spec.database.name.as_str().into(),
            other_catalogs: sources.chain(["memory".into()]).collect(),
        })
    }

    /// Frees what has expired. The cache itself does so only while it is in use.
    pub fn sweep(&self) {
        self.cache.run_pending_tasks();
    }

    fn hash_grants(&self, verdict: &Verdict) -> u64 {
        self.hasher.hash_one(Vec::from_iter(verdict.roles.iter().map(|role| &role.permissions)))
    }

    /// A table that is created in another catalog could come to hide one that a query has read.
    fn searches_elsewhere(&self, state: &SessionState) -> bool {
        let path = state.settings.get(SEARCH_PATH).map(|path| path.to_ascii_lowercase());
        path.is_some_and(|path| self.other_catalogs.iter().any(|catalog| path.contains(catalog)))
    }
}

impl Session {
    /// Sends what `answer` sent for the same request, if that still holds. Otherwise runs it, and keeps what it sends.
    pub fn answer_once(
        &mut self,
        (sql, statements): (&str, &[Statement]),
        ask: Ask,
        outbox: &mut Outbox,
        answer: impl FnOnce(&mut Self, &mut Outbox) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let node = self.node.clone();
        // A transaction or a temporary object makes the session see what no snapshot holds.
        let is_plain = matches!(statements, [only] if only.kind == Kind::QOD_NODE_SELECT) && !self.is_bound_here();
        let Some(results) =
            node.results.as_ref().filter(|results| is_plain && !results.searches_elsewhere(&self.state))
        else {
            return answer(self, outbox);
        };
        let settings =
            self.engine(|connection| SESSION_SETTINGS.iter().map(|name| connection.setting(name)).collect())?;
        let parameters = self.engine(|connection| connection.parameters())?;
        let key = Key { principal: self.caller.principal(), settings, sql: sql.to_owned(), parameters, ask };
        if let Some(entry) = results.cache.get(&key) {
            if node.latest.get(&node.database) == Some(entry.snapshot)
                && results.hash_grants(&self.caller.current()?.verdict) == entry.grants
                && self.pass_again(&entry.record)?
            {
                (self.tally.rows, self.tally.cached) = (entry.rows, true);
                self.trail.note(&Default::default(), Some(entry.snapshot));
                self.trail.add_rows(entry.rows);
                self.trail.report_objects().map_or(Ok(()), |objects| outbox.notify(objects))?;
                self.send_receipt(outbox)?;
                return outbox.replay(&entry.reply, || self.control.check());
            }
            results.cache.invalidate(&key);
        }
        let (outcome, reply) = outbox.recording(results.largest_bytes, |outbox| answer(self, outbox));
        if let (Ok(()), Some(reply)) = (&outcome, reply)
            && let Some((record, snapshot)) = self.guard.repeatable(&results.catalog)
        {
            let grants = results.hash_grants(&*self.guard.verdict()?);
            let bytes = OVERHEAD_BYTES + key.bytes() + record.bytes() + reply.bytes;
            // A restore is noticed only if it undoes a snapshot that the node has seen.
            let is_followed = || restore::has_seen(snapshot) || node.latest.get(&node.database).is_some();
            if bytes <= results.largest_bytes && is_followed() {
                results
                    .cache
                    .insert(key, Arc::new(Entry { snapshot, grants, record, reply, rows: self.tally.rows, bytes }));
            }
        }
        outcome
    }
}
