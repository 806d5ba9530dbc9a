//! The statements under way: where they are found to be reported, cancelled or timed out.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use qod_protocol::audit::{Origin, Statement};
use qod_protocol::sql::{Syntax, loggable};
use qod_protocol::{Failure, FailureKind};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Session;

/// The manager takes messages of up to 32 MiB. This keeps a report of many statements well under that.
const REPORTED_BYTES: usize = 4 << 10;
/// The oldest are those that an admin is looking for.
const MOST_REPORTED: usize = 1000;

#[derive(Default)]
pub struct Registry(Mutex<HashMap<Uuid, Arc<Running>>>);

pub struct Running {
    pub id: Uuid,
    pub session: Arc<Session>,
    pub(super) node: Mutex<Option<String>>,
    pub(super) cancelled: CancellationToken,
    reason: OnceLock<Failure>,
    /// As the client sent it, secrets and all.
    pub(super) sql: Arc<str>,
    reported_sql: OnceLock<String>,
    pub(super) started: Instant,
    started_at: DateTime<Utc>,
}

impl Registry {
    pub(super) fn add(&self, id: Uuid, session: Arc<Session>, sql: Arc<str>) -> Arc<Running> {
        let running = Arc::new(Running {
            id,
            session,
            node: Mutex::default(),
            cancelled: CancellationToken::new(),
            reason: OnceLock::new(),
            sql,
            reported_sql: OnceLock::new(),
            started: Instant::now(),
            started_at: Utc::now(),
        });
        self.0.lock().insert(id, running.clone());
        running
    }

    pub(super) fn remove(&self, id: Uuid) {
        self.0.lock().remove(&id);
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn statements(&self) -> Vec<Statement> {
        let mut all: Vec<_> = self.0.lock().values().cloned().collect();
        all.sort_by_key(|running| running.started);
        all.iter().take(MOST_REPORTED).map(|running| running.report()).collect()
    }

    /// Tells whether any statement was chosen.
    pub fn cancel(&self, reason: &Failure, chosen: impl Fn(&Running) -> bool) -> bool {
        let all = self.0.lock();
        all.values().filter(|running| chosen(running)).map(|running| running.cancel(reason.clone())).count() > 0
    }

    pub(super) fn enforce_timeouts(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        for running in all {
            let limit = running.session.limits().statement_timeout_seconds;
            if running.started.elapsed() > Duration::from_secs(limit.into()) {
                let message = format!("statement timeout: it ran for more than {limit} s (statementTimeoutSeconds)");
                running.cancel(Failure::new(FailureKind::Exhausted, message));
            }
        }
    }
}

impl Running {
    pub(super) fn cancel(&self, reason: Failure) {
        self.reason.get_or_init(|| reason);
        self.cancelled.cancel();
    }

    /// Why it was cancelled. With no other reason, its client dropped it.
    pub(super) fn reason(&self) -> Failure {
        self.reason.get().cloned().unwrap_or_else(cancelled)
    }

    pub(super) fn origin(&self) -> Origin {
        Origin { id: self.id, started_at: self.started_at, wire: self.session.wire }
    }

    /// The whole request as one statement, with `sql` for its text.
    pub(super) fn statement(&self, sql: String) -> Statement {
        let statement = self.origin().statement(0, Duration::ZERO, &self.session.principal, sql);
        Statement { node: self.node.lock().clone(), ..statement }
    }

    fn report(&self) -> Statement {
        self.statement(self.reported_sql.get_or_init(|| loggable(&self.sql, Syntax::Unknown, REPORTED_BYTES)).clone())
    }
}

pub fn cancelled() -> Failure {
    Failure::new(FailureKind::Cancelled, "the statement was cancelled")
}
