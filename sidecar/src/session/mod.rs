//! The one pipeline behind both wires. A wire logs in at the [`Gateway`], and runs statements on a [`Session`].
//!
//! Authentication, routing, retry, limits, cancellation and audit all happen behind [`Session::run`].

mod access;
mod activity;
mod calls;
mod cursor;
mod exchange;
mod gateway;
mod lease;
mod logins;
mod outlet;
mod recorder;
mod running;
mod spool;
mod statement;
mod transaction;
mod unread;
mod upload;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use qod_protocol::audit::Wire;
use qod_protocol::control::PoolLimits;
use qod_protocol::handle::Principal;
use qod_protocol::link::SessionState;
use qod_protocol::{Failure, FailureKind};
use tokio::sync::watch;
use uuid::Uuid;

pub use self::access::ResultAccess;
use self::activity::Activity;
pub use self::activity::Presence;
pub use self::calls::{Description, Work};
pub use self::cursor::{Cursor, Data};
pub use self::gateway::Gateway;
pub(crate) use self::gateway::owner_lost;
use self::lease::Lease;
use self::recorder::OpenTransaction;
use self::transaction::Transaction;
pub use self::upload::{Upload, weight};
use crate::router::{Hold, Lane, Node, Pool};

pub struct Session {
    gateway: Arc<Gateway>,
    pool: Arc<Pool>,
    principal: Arc<Principal>,
    wire: Wire,
    token: String,
    lease: tokio::sync::Mutex<Lease>,
    state: Mutex<State>,
    activity: Mutex<Activity>,
    /// Held by a statement that needs the pinned connection, or that may change the session.
    turn: Arc<tokio::sync::Mutex<Option<Pin>>>,
    /// How many statements wait for the turn. One that has it and is only waiting for its reader makes way.
    waiting: watch::Sender<usize>,
    /// Why the session ended.
    ended: OnceLock<Failure>,
    wire_states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct State {
    settings: Arc<SessionState>,
    transaction: Transaction,
    /// Set while a wire's own transaction calls are in charge, and autocommit is off.
    managed: Option<Uuid>,
    /// When the request arrived that ended the last transaction.
    last_end: Option<Instant>,
    last_node: Option<Arc<Node>>,
}

/// The connection that holds a session's open transaction or its temporary objects.
struct Pin {
    node: Arc<Node>,
    lane: Lane,
    has_objects: bool,
    hold: Hold,
    writes: Option<OpenTransaction>,
}

impl Session {
    /// The secret by which its client finds it again.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn limits(&self) -> PoolLimits {
        self.pool.spec().limits.clone()
    }

    /// The catalog and the schema in which it started.
    pub fn home(&self) -> (String, String) {
        let pool = self.pool.spec();
        (pool.database.clone(), pool.default_schema.clone())
    }

    /// The settings that it has changed.
    pub fn settings(&self) -> BTreeMap<String, String> {
        self.state.lock().settings.settings.clone()
    }

    /// What a wire keeps for this session: one value of each type, which lives as long as the session does.
    pub fn wire_state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = self.wire_states.lock();
        states.iter().find_map(|state| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// A statement, or its unread result, holds the connection that the next one may need.
    pub fn is_occupied(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    pub fn ensure_open(&self) -> Result<(), Failure> {
        self.ended.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// Ends its statements and rolls back its transaction.
    pub fn close(&self) {
        let closed = Failure::new(FailureKind::Unauthenticated, "this session has been closed; log in again");
        // Nothing was refused to the statements that it had begun.
        self.terminate_with(closed, &running::cancelled());
    }

    /// Ends a statement of this session's user, and tells whether it was running.
    pub fn cancel(&self, id: Uuid) -> bool {
        let own = |session: &Session| session.principal == self.principal;
        self.gateway.running.cancel(&running::cancelled(), |statement| statement.id == id && own(&statement.session))
    }

    fn terminate(&self, reason: Failure) {
        self.terminate_with(reason.clone(), &reason);
    }

    fn terminate_with(&self, for_later_calls: Failure, for_statements: &Failure) {
        if self.ended.set(for_later_calls).is_err() {
            return;
        }
        self.gateway.forget(self);
        self.cancel_all(for_statements);
        drop(std::mem::take(&mut *self.wire_states.lock()));
        let turn = self.turn.clone();
        tokio::spawn(async move { drop(turn.lock().await.take()) });
    }

    fn cancel_all(&self, reason: &Failure) {
        self.gateway.running.cancel(reason, |statement| std::ptr::eq(&*statement.session, self));
    }
}

/// Logs a fault of qod's own, and gives the client only the id under which it was logged.
pub fn internal(error: impl std::fmt::Display) -> Failure {
    let id = Uuid::now_v7();
    tracing::error!(%id, %error, "internal error");
    Failure::new(FailureKind::Internal, format!("internal error; the sidecar's log has it under {id}"))
}
