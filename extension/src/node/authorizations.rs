//! Keeps what statements were allowed after they have ended, so that a revoke reaches their commit and their unread rows.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use qod_protocol::link::{Receipt, Reply};
use qod_protocol::{Failure, FailureKind};

use super::outbox::Outbox;
use super::session::Session;
use super::verdicts::Versioned;
use crate::gates::Record;

const TRANSACTION_BYTES: usize = 1 << 20;
const RECEIPT_BYTES: u64 = 8 << 20;
const RECEIPT_IDLE: Duration = Duration::from_secs(3600);
/// What a record counts for beside what it holds.
const OVERHEAD_BYTES: usize = 256;

/// Statements that differ only in their values share a key. It is keyed, so nobody can make two others share one.
fn key(record: &Record) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(record.summary())
}

/// What the writes of an open transaction were allowed.
#[derive(Clone, Default)]
pub struct WriteAuthorizations {
    /// Each with the digest of the verdict that allowed it.
    records: HashMap<u64, (Arc<Record>, u64)>,
    bytes: usize,
    /// The digests of the verdicts that allowed the writes for whose records there was no room.
    overflow: Vec<u64>,
}

impl WriteAuthorizations {
    pub fn add(&mut self, record: Record, allowed_by: &Versioned) {
        let key = key(&record);
        if self.records.contains_key(&key) {
            return;
        }
        if self.bytes < TRANSACTION_BYTES {
            self.bytes += OVERHEAD_BYTES + record.bytes();
            self.records.insert(key, (Arc::new(record), allowed_by.digest));
        } else if !self.overflow.contains(&allowed_by.digest) {
            self.overflow.push(allowed_by.digest);
        }
    }

    /// `current` is asked only if the transaction has written.
    pub fn check(&self, current: impl FnOnce() -> Result<Versioned, Failure>) -> Result<(), Failure> {
        if self.records.is_empty() {
            return Ok(());
        }
        let Versioned { verdict, digest, .. } = current()?;
        if self.records.values().all(|(record, allowed_by)| *allowed_by == digest || record.holds_under(&verdict))
            && self.overflow.iter().all(|allowed_by| *allowed_by == digest)
        {
            return Ok(());
        }
        let message = "access denied: access was changed after this transaction wrote, so it was rolled back";
        Err(Failure::new(FailureKind::Denied, message))
    }
}

/// The records behind the results that this node has sent lately.
pub struct Receipts(Cache<u64, Arc<Record>>);

impl Default for Receipts {
    fn default() -> Self {
        let weigh = |_: &u64, record: &Arc<Record>| u32::try_from(OVERHEAD_BYTES + record.bytes()).unwrap_or(u32::MAX);
        let cache = Cache::builder().max_capacity(RECEIPT_BYTES).weigher(weigh).time_to_idle(RECEIPT_IDLE);
        Self(cache.eviction_policy(EvictionPolicy::lru()).build())
    }
}

impl Session {
    /// Tells the sidecar how the statement that was last bound is authorized, before any of its rows.
    pub fn send_receipt(&mut self, outbox: &mut Outbox) -> Result<(), Failure> {
        let Some(used) = self.caller.in_use().filter(|_| self.trail.is_recording()) else { return Ok(()) };
        let record = self.guard.record();
        let statement = key(&record);
        if !self.tally.receipts.insert(statement) {
            return Ok(());
        }
        self.node.receipts.0.get_with(statement, || Arc::new(record));
        outbox.notify(Reply::Authorized(Receipt { statement, verdict: used.digest, policy_version: used.version }))
    }

    pub fn recheck(&self, receipts: &[Receipt], policy_version: u64) -> Result<(), Failure> {
        let Versioned { verdict, digest, .. } = self.caller.current_as_of(policy_version)?;
        let mut outdated = receipts.iter().filter(|receipt| receipt.verdict != digest);
        outdated.try_for_each(|receipt| match self.node.receipts.0.get(&receipt.statement) {
            Some(record) if record.holds_under(&verdict) => Ok(()),
            Some(_) => {
                Err(Failure::new(FailureKind::Denied, "access denied: access was changed after the statement ran"))
            }
            None => Err(Failure::new(FailureKind::Unavailable, "the node has forgotten the statement")),
        })
    }
}
