//! Moves the records of writes from each catalog's outbox into the log.
//!
//! A node puts them there in the transaction of their commit. Mostly the sidecar has reported them already; after a
//! crash, or a commit whose reply was lost, they are the only ones that are true.

use std::collections::HashSet;
use std::mem;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use qod_protocol::audit::{Batch, Effect, OUTBOX};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::{AuditEntry, end_transactions, insert};
use crate::error::{Error, Result};
use crate::lake::catalog_failed;
use crate::service::Service;

/// These find what a host left that died and never came back.
const AWAKE_EVERY: Duration = Duration::from_secs(60);
const ALL_EVERY: Duration = Duration::from_secs(3600);
const RETRY_EVERY: Duration = Duration::from_secs(15);
/// So that one catalog cannot hold up the others.
const PATIENCE: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 2;
const ROUND_BYTES: i64 = 4 << 20;
const UNDEFINED_TABLE: &str = "42P01";

/// Which outboxes are due.
#[derive(Default)]
pub struct Outboxes(Mutex<Due>);

#[derive(Default)]
struct Due {
    /// By tenant and name, those that have written.
    pools: HashSet<(String, String)>,
    /// The databases whose outboxes could not be drained.
    failed: Vec<Uuid>,
    retried_at: Option<Instant>,
    awake_at: Option<Instant>,
    all_at: Option<Instant>,
}

impl Outboxes {
    pub(super) fn note(&self, batch: &Batch) {
        let writes =
            batch.statements.iter().filter(|it| matches!(it.effect, Some(Effect::Committed | Effect::Unknown)));
        self.0.lock().pools.extend(writes.map(|it| (it.statement.tenant.clone(), it.statement.pool.clone())));
    }

    /// For when a sidecar has started, as it may have lost records with its last life.
    pub fn drain_all_soon(&self) {
        self.0.lock().all_at = None;
    }
}

fn is_due(last: &mut Option<Instant>, every: Duration) -> bool {
    let due = last.is_none_or(|last| last.elapsed() > every);
    if due {
        *last = Some(Instant::now());
    }
    due
}

impl Service {
    pub async fn drain_outboxes(&self) -> Result<()> {
        let (pools, failed, awake, all) = {
            let due = &mut *self.outboxes.0.lock();
            let awake = self.election.is_won() && is_due(&mut due.awake_at, AWAKE_EVERY);
            let retry = is_due(&mut due.retried_at, RETRY_EVERY);
            let failed = if retry { mem::take(&mut due.failed) } else { Vec::new() };
            (mem::take(&mut due.pools), failed, awake, is_due(&mut due.all_at, ALL_EVERY))
        };
        if pools.is_empty() && failed.is_empty() && !awake && !all {
            return Ok(());
        }
        let (tenants, pools): (Vec<_>, Vec<_>) = pools.into_iter().unzip();
        let chosen = sqlx::query_as(
            "SELECT d.id, t.id, t.name FROM qodstate_database d JOIN qodstate_tenant t ON t.id = d.tenant_id
             WHERE d.ready_schema IS NOT NULL AND ($4 OR d.id = ANY($5) OR EXISTS (
                 SELECT FROM qodstate_pool p WHERE p.database_id = d.id AND (
                     (t.name, p.name) IN (SELECT * FROM unnest($1::text[], $2::text[]))
                     OR $3 AND p.id IN (SELECT pool_id FROM qodstate_wanted_node))))",
        );
        let chosen =
            chosen.bind(tenants).bind(pools).bind(awake).bind(all).bind(failed).fetch_all(&self.store.slow).await;
        let chosen: Vec<(Uuid, Uuid, String)> = chosen.inspect_err(|_| self.outboxes.drain_all_soon())?;
        let drain = |(database, tenant_id, tenant): (Uuid, Uuid, String)| async move {
            let drained = tokio::time::timeout(PATIENCE, self.drain_outbox(database, tenant_id, &tenant)).await;
            if let Err(error) = drained.unwrap_or_else(|_| Err(Error::Dependency("it took too long".into()))) {
                tracing::warn!(%database, %error, "cannot move a catalog's audit records yet");
                self.outboxes.0.lock().failed.push(database);
            }
        };
        stream::iter(chosen).for_each_concurrent(AT_ONCE, drain).await;
        Ok(())
    }

    /// A row is deleted only once it is in the log, and storing it twice changes nothing.
    async fn drain_outbox(&self, database: Uuid, tenant_id: Uuid, tenant: &str) -> Result<()> {
        let mut catalog = self.connect_to_catalog(&self.lake_by_id(database).await?).await?;
        let oldest = format!(
            "SELECT id, batch FROM (
                 SELECT *, sum(length(batch)) OVER (ORDER BY id) - length(batch) AS earlier FROM {OUTBOX} ORDER BY id LIMIT 1000
             ) oldest WHERE earlier < {ROUND_BYTES} ORDER BY id"
        );
        loop {
            let rows: Vec<(i64, Vec<u8>)> =
                match sqlx::query_as(AssertSqlSafe(oldest.clone())).fetch_all(&mut catalog).await {
                    // No node has served this catalog yet.
                    Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => Vec::new(),
                    rows => rows.map_err(catalog_failed)?,
                };
            if rows.is_empty() {
                return Ok(());
            }
            let (mut entries, mut ends) = (Vec::new(), Vec::new());
            for (id, json) in &rows {
                let Ok(batch) = serde_json::from_slice::<Batch>(json) else {
                    tracing::error!(%database, id, "a row of a catalog's audit outbox cannot be read, and is dropped");
                    continue;
                };
                // A catalog's login speaks for its own tenant only.
                let own = |finished| AuditEntry { tenant: Some(tenant.to_owned()), ..AuditEntry::from(finished) };
                entries.extend(batch.statements.into_iter().map(own));
                ends.extend(batch.transactions);
            }
            let connection = &mut *self.store.slow.acquire().await?;
            insert(connection, entries).await?;
            end_transactions(connection, &ends, Some(tenant_id)).await?;
            let delete = sqlx::query(AssertSqlSafe(format!("DELETE FROM {OUTBOX} WHERE id = ANY($1)")));
            let ids: Vec<i64> = rows.iter().map(|(id, _)| *id).collect();
            delete.bind(ids).execute(&mut catalog).await.map_err(catalog_failed)?;
        }
    }
}
