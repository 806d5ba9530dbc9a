//! An entry of the audit log.

use std::fmt::Display;

use chrono::{DateTime, Utc};
use qod_protocol::FailureKind;
use qod_protocol::audit::{Effect, FinishedStatement, Statement, Wire};
use qod_protocol::sql::{RECORDED_BYTES, Syntax, loggable, redact, redact_error};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::auth::{Caller, Origin, Permit};
use crate::error::Error;

const MAX_TEXT: usize = 16 << 10;
const MAX_NAME: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AuditKind)]
pub enum Kind {
    #[default]
    Statement,
    Login,
    Change,
    /// A request that the API refused.
    Refusal,
    /// An admin asked what a user would be allowed.
    Trial,
    Upkeep,
    /// Entries were lost; `rows` counts them.
    Dropped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AuditOutcome)]
pub enum Outcome {
    #[default]
    Ok,
    Denied,
    Failed,
    Cancelled,
    /// A write whose transaction is open, or was lost with its sidecar.
    Uncommitted,
    /// A write whose transaction ended without a commit.
    RolledBack,
    /// A write whose reply was lost. It turns to `ok` if its DuckLake commit went through.
    Unknown,
    /// The rest of a script, after a statement that failed.
    Skipped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// For a statement, the id that its client and the logs were given.
    pub id: Uuid,
    pub at: DateTime<Utc>,
    pub kind: Kind,
    pub outcome: Outcome,
    pub tenant: Option<String>,
    pub username: Option<String>,
    pub superuser: bool,
    pub wire: Option<Wire>,
    pub client: Option<String>,
    pub pool: Option<String>,
    pub node: Option<String>,
    /// A statement's SQL, a login's method, or what a change did.
    /// A list has only both ends of a text over 16,384 characters; a search by `id` has it whole.
    pub detail: String,
    pub objects: Vec<String>,
    pub error: Option<String>,
    pub rows: Option<u64>,
    pub micros: Option<u64>,
    /// The snapshot that a write committed, or that a read saw.
    pub snapshot: Option<u64>,
    /// Shared by the statements of a script: the id of its first.
    pub script: Option<Uuid>,
    /// Shared by the writes of a transaction and the statement that ended it.
    pub transaction: Option<Uuid>,
}

impl AuditEntry {
    pub fn new(kind: Kind, detail: impl Display) -> Self {
        Self { id: Uuid::now_v7(), at: Utc::now(), kind, detail: detail.to_string(), ..Self::default() }
    }

    /// An admin's order to something that is running, such as `drain node ID`.
    pub fn order(permit: &Permit, tenant: String, verb: &str, kind: &str, name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let entry = Self::new(Kind::Change, format_args!("{verb} {kind} {name}")).by(permit.caller());
        Self { tenant: Some(tenant), objects: vec![format!("{kind}:{name}")], ..entry }
    }

    pub fn via(self, origin: Origin) -> Self {
        Self { wire: Some(origin.wire), client: origin.client.map(|address| address.to_string()), ..self }
    }

    /// With no caller, it was the manager's own doing.
    pub fn by(self, caller: Option<&Caller>) -> Self {
        let Some(caller) = caller else { return self };
        let (tenant, username) = (caller.tenant.name().map(str::to_owned), Some(caller.name.clone()));
        Self { tenant, username, superuser: caller.is_superuser(), ..self.via(caller.origin) }
    }

    pub fn refused(self, error: &Error) -> Self {
        let (outcome, error) = match error {
            Error::Unauthenticated(_) | Error::Forbidden(_) | Error::Throttled => (Outcome::Denied, error.to_string()),
            Error::Internal(_) => (Outcome::Failed, "internal error".into()),
            _ => (Outcome::Failed, error.to_string()),
        };
        Self { outcome, error: Some(error), ..self }
    }

    /// One entry that Postgres refused would lose its whole batch.
    pub(super) fn make_storable(&mut self) {
        for name in [&mut self.tenant, &mut self.username, &mut self.pool].into_iter().flatten() {
            *name = name[..name.floor_char_boundary(MAX_NAME)].replace('\0', "?");
        }
        // A node has limited a statement's.
        if self.kind != Kind::Statement {
            self.objects.truncate(1000);
        }
        self.objects.iter_mut().chain(&mut self.error).for_each(storable);
        let most = match self.kind {
            Kind::Statement => RECORDED_BYTES,
            // Its request had a limit, and padding must not hide a grant.
            Kind::Change => usize::MAX,
            _ => MAX_TEXT,
        };
        storable_within(&mut self.detail, most);
        self.rows = self.rows.map(|rows| rows.min(i64::MAX.unsigned_abs()));
    }
}

impl From<Effect> for Outcome {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Uncommitted => Self::Uncommitted,
            Effect::Committed => Self::Ok,
            Effect::RolledBack => Self::RolledBack,
            Effect::Unknown => Self::Unknown,
            Effect::Skipped => Self::Skipped,
        }
    }
}

impl From<FinishedStatement> for AuditEntry {
    fn from(finished: FinishedStatement) -> Self {
        let FinishedStatement { statement, micros, rows, objects, failure, effect, snapshot, script, transaction } =
            finished;
        let Statement { id, started_at, tenant, pool, user, superuser, wire, node, sql } = statement;
        let outcome = match (effect, failure.as_ref().map(|failure| failure.kind)) {
            (Some(effect), _) => effect.into(),
            (None, None) => Outcome::Ok,
            (None, Some(FailureKind::Denied | FailureKind::Unauthenticated)) => Outcome::Denied,
            (None, Some(FailureKind::Cancelled)) => Outcome::Cancelled,
            (None, Some(_)) => Outcome::Failed,
        };
        // Nodes and sidecars redact. What touched nothing, as a statement that takes a credential does, is checked again.
        let syntax = if failure.is_none() { Syntax::Valid } else { Syntax::Unknown };
        let error = failure.map(|it| if objects.is_empty() { redact_error(&it.message, &sql) } else { it.message });
        let detail = if objects.is_empty() { redact(&sql, syntax) } else { sql };
        Self {
            id,
            at: started_at,
            kind: Kind::Statement,
            outcome,
            tenant: Some(tenant),
            username: Some(user),
            superuser,
            wire: Some(wire),
            client: None,
            pool: Some(pool),
            node,
            detail,
            objects,
            error,
            rows,
            micros: Some(micros),
            snapshot,
            script,
            transaction,
        }
    }
}

/// Bounds the text, and replaces the one character that Postgres cannot hold.
pub fn storable(text: &mut String) {
    storable_within(text, MAX_TEXT);
}

fn storable_within(text: &mut String, bytes: usize) {
    *text = text[..text.floor_char_boundary(bytes)].replace('\0', "?");
}

pub fn loggable_sql(sql: &str) -> String {
    loggable(sql, Syntax::Unknown, MAX_TEXT)
}
