//! The audit records of statements. Nodes make them, and they reach the manager through the sidecar and, for a write,
//! also through the catalog's outbox. The manager merges the reports that share an id.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::handle::Principal;
use crate::sql;

/// The table in each catalog's Postgres database that takes a [`Batch`], as JSON, in the transaction of a commit.
pub const OUTBOX: &str = "public.qod_audit_outbox";

const OBJECT_BYTES: usize = 1 << 10;
/// What the names of one record's objects may take. A statement with more is refused, so that none can hide among them.
pub const ALL_OBJECTS_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    Flight,
    Quack,
    /// The manager's REST API.
    Api,
}

/// A statement that has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// Also in the logs, and in what the client is told.
    pub id: Uuid,
    pub started_at: DateTime<Utc>,
    pub tenant: String,
    pub pool: String,
    pub user: String,
    pub superuser: bool,
    pub wire: Wire,
    pub node: Option<String>,
    pub sql: String,
}

/// What a node needs to know of a client's request to make its records.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub id: Uuid,
    pub started_at: DateTime<Utc>,
    pub wire: Wire,
}

impl Origin {
    /// The request's statement number `index`, which started after `delay`. The first has the request's id, and a
    /// retry gives each the same id again.
    pub fn statement(&self, index: usize, delay: Duration, principal: &Principal, sql: String) -> Statement {
        Statement {
            id: Uuid::from_u128(self.id.as_u128().wrapping_add(index as u128)),
            started_at: self.started_at + delay,
            tenant: principal.tenant.clone(),
            pool: principal.pool.clone(),
            user: principal.user.clone(),
            superuser: principal.superuser,
            wire: self.wire,
            node: None,
            sql,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedStatement {
    pub statement: Statement,
    pub micros: u64,
    /// Rows returned or changed. A write that returns rows has not counted them yet when it commits.
    pub rows: Option<u64>,
    pub objects: Vec<String>,
    /// What the client was told.
    pub failure: Option<crate::Failure>,
    /// Without one, `failure` alone gives the outcome.
    pub effect: Option<Effect>,
    /// The snapshot that it committed, or that a read saw.
    pub snapshot: Option<u64>,
    /// The id of the request, if that had several statements.
    pub script: Option<Uuid>,
    /// Shared by the writes of a transaction and the statement that ends it.
    pub transaction: Option<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It wrote in a transaction that is still open.
    Uncommitted,
    Committed,
    RolledBack,
    /// It may have committed.
    Unknown,
    /// It did not run, since an earlier statement of its script failed.
    Skipped,
}

/// Settles the records of a transaction's writes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TransactionEnd {
    pub id: Uuid,
    pub effect: Effect,
    pub snapshot: Option<u64>,
}

/// Sending a batch twice is harmless: the manager stores each id once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub id: Uuid,
    pub statements: Vec<FinishedStatement>,
    /// Applied after `statements`.
    #[serde(default)]
    pub transactions: Vec<TransactionEnd>,
    /// Records lost to a full buffer since the last batch.
    pub dropped: u64,
}

/// How far a node has got with a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// What is new since the last report.
    pub finished: Batch,
    /// The statement that is about to run, or the one with which the request ended. The sidecar adds its failure.
    pub current: Option<FinishedStatement>,
    /// The open transaction, once it has written.
    pub transaction: Option<Uuid>,
}

/// The first of these objects, as far as a record has room for them.
pub fn recordable<'a>(names: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a String> {
    names.into_iter().scan(0, |bytes, name| {
        *bytes += name.len().min(OBJECT_BYTES);
        (*bytes <= ALL_OBJECTS_BYTES).then_some(name)
    })
}

impl FinishedStatement {
    pub fn new(statement: Statement) -> Self {
        Self {
            statement,
            micros: 0,
            rows: Some(0),
            objects: Vec::new(),
            failure: None,
            effect: None,
            snapshot: None,
            script: None,
            transaction: None,
        }
    }

    pub fn set_objects<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        self.objects = recordable(names).map(|name| sql::abridged(name, OBJECT_BYTES)).collect();
    }

    pub fn add_time(&mut self, time: Duration) {
        self.micros = self.micros.saturating_add(time.as_micros().try_into().unwrap_or(u64::MAX));
    }

    /// About what it takes, in memory or as JSON.
    pub fn weight(&self) -> usize {
        let objects: usize = self.objects.iter().map(String::len).sum();
        let failure = self.failure.as_ref().map_or(0, |failure| failure.message.len());
        500 + self.statement.sql.len() + objects + failure
    }
}
