//! Passes a request's audit records from its node to the log, and makes those that the node could not.

use std::collections::BTreeSet;
use std::sync::Arc;

use qod_protocol::audit::{Batch, Effect, FinishedStatement, Progress, TransactionEnd};
use qod_protocol::link::Done;
use qod_protocol::sql::{RECORDED_BYTES, Syntax, abridged, loggable, redact_error};
use qod_protocol::{Failure, FailureKind};
use uuid::Uuid;

use super::running::Running;
use super::{Gateway, Session};

const ERROR_BYTES: usize = 16 << 10;

pub struct Recorder {
    running: Arc<Running>,
    has_parameters: bool,
    /// The statement of a script that the node said it was about to run.
    started: Option<FinishedStatement>,
    /// The objects and the snapshot of the statement under way, once the node has bound it.
    bound: Option<(Vec<String>, Option<u64>)>,
    /// That of the connection which the request is using.
    pub transaction: Option<OpenTransaction>,
}

/// A transaction that has written. It goes with its connection, and records its end if the node has not.
pub struct OpenTransaction {
    id: Uuid,
    user: Uuid,
    gateway: Arc<Gateway>,
    /// What losing it now would mean.
    ending: Option<Effect>,
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        if let Some(effect) = self.ending {
            self.gateway.audit.end_transaction(self.user, TransactionEnd { id: self.id, effect, snapshot: None });
        }
    }
}

impl Recorder {
    pub fn new(running: Arc<Running>, has_parameters: bool) -> Self {
        Self { running, has_parameters, started: None, bound: None, transaction: None }
    }

    /// Takes a report from the middle of a script.
    pub fn advance(&mut self, progress: Progress) {
        self.record_all(&progress.finished);
        self.follow_transaction(&progress);
        (self.started, self.bound) = (progress.current, None);
    }

    pub fn note_bound(&mut self, objects: Vec<String>, snapshot: Option<u64>) {
        let (known, newest) = self.bound.get_or_insert_default();
        known.extend(objects);
        *newest = snapshot.max(*newest);
    }

    pub fn follow_transaction(&mut self, progress: &Progress) {
        if let Some(mut former) = self.transaction.take_if(|known| Some(known.id) != progress.transaction) {
            former.ending.take_if(|_| progress.finished.transactions.iter().any(|end| end.id == former.id));
        }
        let session = &self.running.session;
        if let Some(id) = progress.transaction {
            self.transaction.get_or_insert_with(|| OpenTransaction {
                id,
                user: session.principal.user_id,
                gateway: session.gateway.clone(),
                ending: Some(Effect::RolledBack),
            });
        }
    }

    /// Leaves the request's last audit records, its metrics and its log line.
    pub fn finish(&mut self, done: &Done) {
        let (running, elapsed) = (self.running.clone(), self.running.started.elapsed());
        let mut last = done.progress.current.clone().unwrap_or_else(|| self.unreported(done));
        if last.script.is_none() {
            last.micros = last.micros.max(elapsed.as_micros().try_into().unwrap_or(u64::MAX));
        }
        let told = |failure: &Failure| match failure.message.split_once(" Error: ") {
            // The engine's errors quote values.
            Some((kind, _)) if self.has_parameters && failure.kind != FailureKind::Denied => format!("{kind} Error"),
            _ => abridged(&redact_error(&failure.message, &running.sql), ERROR_BYTES),
        };
        last.failure = done.failure.as_ref().map(|failure| Failure::new(failure.kind, told(failure)));

        let labels = running.session.labels();
        metrics::counter!("qod_result_cache_hits_total", &labels).increment(done.cached.into());
        let (id, outcome, principal, node) =
            (running.id, outcome(&last), &running.session.principal, &last.statement.node);
        let (tenant, pool, user) = (&principal.tenant, &principal.pool, &principal.user);
        if matches!(outcome, "internal" | "outcome_unknown" | "unavailable") {
            tracing::warn!(statement = %id, tenant, pool, user, node, outcome, ?elapsed, "statement failed");
        } else {
            tracing::debug!(statement = %id, tenant, pool, user, node, outcome, ?elapsed, done.rows, "statement ended");
        }
        record(&running.session, last);
        self.record_all(&done.progress.finished);
        self.transaction = None;
    }

    /// The record of a request that did not parse, that reached no node, that only described, or whose node was lost.
    fn unreported(&mut self, done: &Done) -> FinishedStatement {
        let mut record = self.started.take().unwrap_or_else(|| {
            FinishedStatement::new(self.running.statement(loggable(&self.running.sql, Syntax::Unknown, RECORDED_BYTES)))
        });
        let mut objects = BTreeSet::from_iter(done.objects.iter().cloned());
        if let Some((bound, snapshot)) = self.bound.take() {
            objects.extend(bound);
            // Nobody has counted the rows that went to the client.
            (record.snapshot, record.rows) = (snapshot, None);
        }
        record.set_objects(&objects);
        if done.scanned && done.failure.is_none() {
            record.statement.sql.insert_str(0, "DESCRIBE ");
            record.snapshot = done.snapshot;
        }
        if done.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::OutcomeUnknown) {
            (record.effect, record.snapshot) = (Some(Effect::Unknown), None);
            self.transaction.iter_mut().for_each(|transaction| transaction.ending = Some(Effect::Unknown));
        }
        record
    }

    fn record_all(&self, batch: &Batch) {
        let session = &self.running.session;
        batch.statements.iter().for_each(|finished| record(session, finished.clone()));
        batch
            .transactions
            .iter()
            .for_each(|end| session.gateway.audit.end_transaction(session.principal.user_id, *end));
    }
}

fn record(session: &Session, finished: FinishedStatement) {
    if finished.effect != Some(Effect::Skipped) {
        let mut labels = session.labels();
        metrics::histogram!("qod_statement_seconds", &labels).record(std::time::Duration::from_micros(finished.micros));
        metrics::counter!("qod_statement_rows_total", &labels).increment(finished.rows.unwrap_or(0));
        labels.push(("outcome", outcome(&finished).into()));
        metrics::counter!("qod_statements_total", &labels).increment(1);
    }
    session.gateway.audit.record(session.principal.user_id, finished);
}

fn outcome(finished: &FinishedStatement) -> &'static str {
    let Some(failure) = &finished.failure else { return "ok" };
    match failure.kind {
        FailureKind::Unauthenticated => "unauthenticated",
        FailureKind::Denied => "denied",
        FailureKind::Invalid => "invalid",
        FailureKind::Unavailable => "unavailable",
        FailureKind::Conflict => "conflict",
        FailureKind::WrongNode => "wrong_node",
        FailureKind::Cancelled => "cancelled",
        FailureKind::Exhausted => "exhausted",
        FailureKind::OutcomeUnknown => "outcome_unknown",
        FailureKind::Internal => "internal",
    }
}
