//! The one audit log. A change is written in its own transaction, statements come in batches from the sidecars and
//! the catalogs' outboxes, and the rest passes through a bounded buffer, so that no request waits on it.

mod entry;
mod outbox;
mod search;
mod usage;

use std::collections::VecDeque;

use parking_lot::Mutex;
use qod_protocol::audit::{Batch, TransactionEnd};
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

pub use self::entry::{AuditEntry, Kind, Outcome, loggable_sql, storable};
pub use self::outbox::Outboxes;
pub use self::search::{AuditFilter, Span};
pub use self::usage::{Usage, UsageBuckets};
use crate::error::Result;
use crate::service::Service;

const CAPACITY: usize = 20_000;
const BATCH: usize = 1000;

pub struct Recorder(Mutex<Buffer>);

impl Default for Recorder {
    fn default() -> Self {
        // Exported from the start, so that the first loss shows as an increase.
        metrics::counter!("qod_manager_audit_dropped_total").increment(0);
        Self(Mutex::default())
    }
}

#[derive(Default)]
struct Buffer {
    entries: VecDeque<AuditEntry>,
    dropped: u64,
}

impl Buffer {
    fn push(&mut self, entry: AuditEntry) {
        if self.entries.len() < CAPACITY {
            self.entries.push_back(entry);
        } else {
            self.dropped += 1;
            metrics::counter!("qod_manager_audit_dropped_total").increment(1);
        }
    }

    /// The oldest entries. They stay here until they are stored, so that a failed or cancelled write loses none.
    fn oldest(&mut self) -> Vec<AuditEntry> {
        if self.dropped > 0 && self.entries.len() < CAPACITY {
            self.entries.push_back(loss(Uuid::now_v7(), std::mem::take(&mut self.dropped), "the manager"));
        }
        self.entries.iter().take(BATCH).cloned().collect()
    }
}

fn loss(id: Uuid, count: u64, by: &str) -> AuditEntry {
    let entry = AuditEntry::new(Kind::Dropped, format_args!("{by} dropped entries that its buffer had no room for"));
    AuditEntry { id, rows: Some(count), outcome: Outcome::Failed, ..entry }
}

impl Service {
    pub fn record(&self, mut entry: AuditEntry) {
        entry.make_storable();
        self.recorder.0.lock().push(entry);
    }

    pub async fn flush_audit(&self) -> Result<()> {
        loop {
            let batch = self.recorder.0.lock().oldest();
            let Some(last) = batch.last().map(|entry| entry.id) else { return Ok(()) };
            insert(&mut *self.store.quick.acquire().await?, batch).await?;
            let mut buffer = self.recorder.0.lock();
            let stored = buffer.entries.iter().position(|entry| entry.id == last).map_or(0, |index| index + 1);
            buffer.entries.drain(..stored);
        }
    }

    pub async fn store_batch(&self, batch: Batch) -> Result<()> {
        self.suspect_pools.note(&batch.statements);
        self.outboxes.note(&batch);
        let connection = &mut *self.store.quick.acquire().await?;
        let mut entries: Vec<_> = batch.statements.into_iter().map(AuditEntry::from).collect();
        entries.extend((batch.dropped > 0).then(|| loss(batch.id, batch.dropped, "a sidecar")));
        insert(connection, entries).await?;
        end_transactions(connection, &batch.transactions, None).await
    }

    pub async fn expire_audit(&self) -> Result<()> {
        const EXPIRE: &str = "DELETE FROM qodstate_audit WHERE id IN (
            SELECT id FROM qodstate_audit WHERE at < now() - $1 * interval '1 day' LIMIT 10000 FOR UPDATE SKIP LOCKED)";
        let days = self.audit_retention_days.min(100_000).cast_signed();
        while days > 0 && sqlx::query(EXPIRE).bind(days).execute(&self.store.slow).await?.rows_affected() > 0 {}
        Ok(())
    }
}

/// Each id is stored once: of a statement's reports the most certain counts, and among equals the latest. The tenant's id
/// goes with it, so that a later tenant of the same name inherits nothing.
pub async fn insert(connection: &mut PgConnection, mut entries: Vec<AuditEntry>) -> Result<()> {
    entries.iter_mut().for_each(AuditEntry::make_storable);
    let insert = sqlx::query(
        "INSERT INTO qodstate_audit AS known (id, at, kind, outcome, tenant_id, tenant, username, superuser, wire, client,
             pool, node, detail, objects, error, rows, micros, snapshot, script, transaction)
         SELECT DISTINCT ON (e.id) e.id, at, kind, outcome, t.id, tenant, username, superuser, wire, client,
             pool, node, detail, objects, error, rows, micros, snapshot, script, transaction
         FROM jsonb_populate_recordset(NULL::qodstate_audit, $1) e LEFT JOIN qodstate_tenant t ON t.name = e.tenant
         ORDER BY e.id, qodstate_certainty(outcome) DESC, micros DESC
         ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, node = excluded.node, detail = excluded.detail,
             objects = excluded.objects, error = coalesce(excluded.error, known.error), rows = excluded.rows,
             micros = excluded.micros, snapshot = excluded.snapshot, script = excluded.script,
             transaction = excluded.transaction
         WHERE known.kind = 'statement' AND known.tenant = excluded.tenant
             AND (qodstate_certainty(excluded.outcome), excluded.micros) > (qodstate_certainty(known.outcome), known.micros)",
    );
    insert.bind(Json(entries)).execute(connection).await?;
    Ok(())
}

/// Gives the writes of these transactions their outcome. With a `tenant`, no other's records are touched.
async fn end_transactions(connection: &mut PgConnection, ends: &[TransactionEnd], tenant: Option<Uuid>) -> Result<()> {
    if ends.is_empty() {
        return Ok(());
    }
    let end =
        |end: &TransactionEnd| json!({"id": end.id, "outcome": Outcome::from(end.effect), "snapshot": end.snapshot});
    let update = sqlx::query(
        "UPDATE qodstate_audit a SET outcome = e.outcome, snapshot = e.snapshot
         FROM (SELECT DISTINCT ON (id) * FROM jsonb_to_recordset($1) AS (id uuid, outcome text, snapshot bigint)
               ORDER BY id, qodstate_certainty(outcome) DESC) e
         WHERE a.transaction = e.id AND ($2::uuid IS NULL OR a.tenant_id = $2) AND a.outcome <> e.outcome
             AND (a.outcome IN ('uncommitted', 'unknown') OR a.outcome = 'rolled_back' AND e.outcome = 'ok')",
    );
    update.bind(Json(ends.iter().map(end).collect::<Vec<_>>())).bind(tenant).execute(connection).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_buffer_counts_what_it_drops_and_says_so_when_it_has_room() {
        let mut buffer = Buffer::default();
        (0..CAPACITY + 3).for_each(|_| buffer.push(AuditEntry::new(Kind::Login, "password")));
        assert_eq!((buffer.oldest().len(), buffer.entries.len()), (BATCH, CAPACITY));
        buffer.entries.clear();
        let [loss] = &buffer.oldest()[..] else { panic!("expected one entry") };
        assert_eq!((loss.kind, loss.rows, buffer.dropped), (Kind::Dropped, Some(3), 0));
    }
}
