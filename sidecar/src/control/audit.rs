//! Holds audit records until the manager has stored them. None is dropped for lack of room: statements wait instead.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use qod_protocol::audit::{Batch, FinishedStatement, TransactionEnd};
use qod_protocol::{Failure, FailureKind};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Manager;

const INTERVAL: Duration = Duration::from_millis(250);
const BUFFER_BYTES: usize = 32 << 20;
/// The second half of the buffer is for users who have less than this in it, so that a flood holds up its own user.
const USER_BYTES: usize = 1 << 20;
const BATCH_BYTES: usize = 512 << 10;
const END_BYTES: usize = 100;
const LAST_FLUSH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct AuditLog {
    buffer: Mutex<Buffer>,
    room: Notify,
}

#[derive(Default)]
struct Buffer {
    /// Each with its user.
    records: VecDeque<(Uuid, Record)>,
    bytes: usize,
    bytes_by_user: HashMap<Uuid, usize>,
    dropped: u64,
}

enum Record {
    Statement(Box<FinishedStatement>),
    End(TransactionEnd),
}

impl Record {
    fn weight(&self) -> usize {
        if let Self::Statement(finished) = self { finished.weight() } else { END_BYTES }
    }
}

impl AuditLog {
    pub fn record(&self, user: Uuid, finished: FinishedStatement) {
        self.push(user, Record::Statement(Box::new(finished)));
    }

    pub fn end_transaction(&self, user: Uuid, end: TransactionEnd) {
        self.push(user, Record::End(end));
    }

    fn push(&self, user: Uuid, record: Record) {
        let mut buffer = self.buffer.lock();
        buffer.bytes += record.weight();
        *buffer.bytes_by_user.entry(user).or_default() += record.weight();
        buffer.records.push_back((user, record));
    }

    fn has_room(&self, user: Uuid) -> bool {
        let buffer = self.buffer.lock();
        let is_light = || buffer.bytes_by_user.get(&user).is_none_or(|bytes| *bytes < USER_BYTES);
        buffer.bytes < BUFFER_BYTES / 2 || (buffer.bytes < BUFFER_BYTES && is_light())
    }

    pub async fn wait_for_room(&self, user: Uuid, until: Instant) -> Result<(), Failure> {
        loop {
            let room = self.room.notified();
            if self.has_room(user) {
                return Ok(());
            }
            let full = "the audit log is not keeping up, and no statement runs without a record; try again";
            timeout_at(until, room).await.map_err(|_| Failure::new(FailureKind::Unavailable, full))?;
        }
    }

    /// Counts what the log will have no record of.
    pub fn count_dropped(&self, records: u64) {
        self.buffer.lock().dropped += records;
        metrics::counter!("qod_audit_dropped_total").increment(records);
    }

    /// Sends batches until `stop`, and then what is left.
    pub async fn ship(&self, manager: &Manager, stop: CancellationToken) {
        // Exported from the start, so that the first loss shows as an increase.
        metrics::counter!("qod_audit_dropped_total").increment(0);
        let mut unsent = None;
        stop.run_until_cancelled(async {
            loop {
                tokio::time::sleep(INTERVAL).await;
                self.flush(manager, &mut unsent, BATCH_BYTES).await;
            }
        })
        .await;
        let _ = tokio::time::timeout(LAST_FLUSH, self.flush(manager, &mut unsent, 0)).await;
        if let Some(batch) = unsent {
            let lost = batch.statements.len() + self.buffer.lock().records.len();
            tracing::error!(lost, "stopping with audit records that the manager has not stored");
        }
    }

    /// Sends until at most `leave` bytes wait, so that a busy host sends few large batches.
    /// A batch stays in `unsent`, with its id, until the manager has acknowledged it.
    async fn flush(&self, manager: &Manager, unsent: &mut Option<Batch>, leave: usize) {
        loop {
            let first_try = unsent.is_none();
            *unsent = unsent.take().or_else(|| self.next_batch());
            let Some(batch) = unsent else { return };
            match manager.audit(batch).await {
                Ok(()) => {}
                // It would be refused for ever, and hold up all that follows.
                Err(failure) if failure.kind == FailureKind::Invalid => {
                    let lost = batch.statements.len() as u64;
                    tracing::error!(%failure, lost, "the manager refused audit records");
                    self.count_dropped(lost);
                    self.buffer.lock().dropped += batch.dropped;
                }
                Err(failure) if first_try => {
                    return tracing::warn!(%failure, "audit records are waiting for the manager");
                }
                Err(_) => return,
            }
            *unsent = None;
            if self.buffer.lock().bytes <= leave {
                return;
            }
        }
    }

    fn next_batch(&self) -> Option<Batch> {
        let mut buffer = self.buffer.lock();
        let mut batch = Batch { id: Uuid::now_v7(), dropped: std::mem::take(&mut buffer.dropped), ..Batch::default() };
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some((user, record)) = buffer.records.pop_front()
        {
            bytes += record.weight();
            buffer.bytes_by_user.entry(user).and_modify(|bytes| *bytes -= record.weight());
            match record {
                Record::Statement(finished) => batch.statements.push(*finished),
                Record::End(end) => batch.transactions.push(end),
            }
        }
        buffer.bytes -= bytes;
        buffer.bytes_by_user.retain(|_, bytes| *bytes > 0);
        self.room.notify_waiters();
        (bytes > 0 || batch.dropped > 0).then_some(batch)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Json;
    use axum::routing::post;
    use http::StatusCode;
    use qod_protocol::audit::{Statement, Wire};
    use qod_protocol::control::AUDIT;
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    fn finished(rows: u64) -> FinishedStatement {
        let statement = Statement {
            id: Uuid::now_v7(),
            started_at: chrono::Utc::now(),
            tenant: "acme".into(),
            pool: "bi".into(),
            user: "alice".into(),
            superuser: false,
            wire: Wire::Flight,
            node: None,
            sql: "x".repeat(10_000),
        };
        FinishedStatement { rows: Some(rows), ..FinishedStatement::new(statement) }
    }

    #[tokio::test]
    async fn a_batch_is_kept_with_its_id_until_some_replica_stores_it() {
        let received = Arc::new(Mutex::new(Vec::new()));
        let seen = received.clone();
        let store = move |Json(batch): Json<Batch>| async move {
            seen.lock().push((batch.id, batch.statements.len()));
            let busy = (StatusCode::SERVICE_UNAVAILABLE, Json(Failure::new(FailureKind::Unavailable, "no Postgres")));
            if seen.lock().len() == 1 { Err(busy) } else { Ok(Json(())) }
        };
        let (live, silent) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpSocket::new_v4().unwrap());
        silent.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let replicas = [silent.local_addr(), live.local_addr()].map(|address| format!("http://{}", address.unwrap()));
        tokio::spawn(axum::serve(live, axum::Router::new().route(AUDIT, post(store))).into_future());
        #[expect(deprecated, reason = "ring is the provider that the program installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (manager, log, mut unsent) =
            (Manager::new(replicas.into(), "t".into()).unwrap(), AuditLog::default(), None);

        log.record(Uuid::nil(), finished(1));
        log.flush(&manager, &mut unsent, 0).await;
        let id = unsent.as_ref().unwrap().id;
        (0..2).for_each(|rows| log.record(Uuid::nil(), finished(rows)));
        log.flush(&manager, &mut unsent, 0).await;
        assert!(unsent.is_none());
        assert!(matches!(received.lock()[..], [(a, 1), (b, 1), (c, 2)] if a == id && b == id && c != id));
    }

    #[tokio::test]
    async fn a_flood_waits_for_room_alone_and_loses_nothing() {
        let (log, flooder, other) = (AuditLog::default(), Uuid::from_u128(1), Uuid::from_u128(2));
        let mut recorded = 0;
        while log.wait_for_room(flooder, Instant::now()).await.is_ok() {
            log.record(flooder, finished(recorded));
            recorded += 1;
        }
        assert!(log.has_room(other));

        let send =
            async { std::iter::from_fn(|| log.next_batch()).flat_map(|batch| batch.statements).collect::<Vec<_>>() };
        let (room, sent) = tokio::join!(log.wait_for_room(flooder, Instant::now() + Duration::from_secs(60)), send);
        assert!(room.is_ok() && recorded > 1000);
        assert!(sent.iter().filter_map(|finished| finished.rows).eq(0..recorded));
    }
}
