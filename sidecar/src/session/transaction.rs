//! A session's transaction. It begins on a node only with its first statement, so an idle one holds no connection.

use std::sync::Arc;
use std::time::Instant;

use qod_protocol::link::Encoding;
use qod_protocol::{Failure, FailureKind};
use uuid::Uuid;

use super::{Session, State, Work};
use crate::router::{Hint, TransactionVerb};

#[derive(Clone, Debug, Default)]
pub enum Transaction {
    #[default]
    None,
    /// The client has begun it; no node knows yet.
    Pending {
        read_only: bool,
    },
    Open,
    /// Rolled back behind the client's back. Until the client ends it too, nothing runs: it would be autocommitted.
    Lost(Failure),
}

impl Transaction {
    pub fn lost(why: &str, with_objects: bool) -> Self {
        Self::Lost(rolled_back(why, with_objects))
    }
}

pub fn rolled_back(why: &str, with_objects: bool) -> Failure {
    let objects = if with_objects { ", and the session's temporary objects are gone" } else { "" };
    let message = format!("the transaction was rolled back because {why}{objects}; roll back to go on");
    Failure::new(FailureKind::Conflict, message)
}

impl State {
    /// With autocommit off, the end of one transaction is the start of the next.
    pub fn transaction(&self) -> Transaction {
        match &self.transaction {
            Transaction::None if self.managed.is_some() => Transaction::Pending { read_only: false },
            other => other.clone(),
        }
    }

    /// Refuses a write that the end of its transaction has overtaken, or precedes in a script. It would be autocommitted,
    /// or join the next.
    pub fn check_order(&mut self, arrived: Instant, hint: &Hint) -> Result<(), Failure> {
        if hint.may_write && self.last_end.is_some_and(|end| arrived < end) {
            return Err(Failure::new(
                FailureKind::Cancelled,
                "the transaction ended before this statement could start",
            ));
        }
        if hint.writes_after_end && self.managed.is_some() {
            let message = "autocommit is off, but what follows the COMMIT or ROLLBACK in this script would be committed at \
                           once; put BEGIN before it, or send it by itself";
            return Err(Failure::new(FailureKind::Invalid, message));
        }
        if hint.ends_transaction && !matches!(self.transaction(), Transaction::None) {
            self.last_end = Some(arrived);
        }
        Ok(())
    }

    /// Deals with a statement that needs no node, and tells whether this was one.
    pub fn settle(&mut self, verb: Option<TransactionVerb>) -> Result<bool, Failure> {
        use TransactionVerb::{Begin, Commit, Rollback};
        let (next, outcome) = match (self.transaction(), verb) {
            (Transaction::Lost(_), Some(Rollback)) | (Transaction::Pending { .. }, Some(Commit | Rollback)) => {
                (Transaction::None, Ok(true))
            }
            // As when a node refuses a commit, the transaction is over.
            (Transaction::Lost(failure), Some(Commit)) => (Transaction::None, Err(failure)),
            (Transaction::Lost(failure), _) => return Err(failure),
            (Transaction::None, Some(Begin { read_only })) => (Transaction::Pending { read_only }, Ok(true)),
            // A driver began this transaction, not the user who now writes BEGIN.
            (Transaction::Pending { .. }, Some(Begin { read_only })) if self.managed.is_some() => {
                (Transaction::Pending { read_only }, Ok(true))
            }
            (Transaction::Open, Some(Begin { read_only: false })) if self.managed.is_some() => return Ok(true),
            _ => return Ok(false),
        };
        self.transaction = next;
        outcome
    }
}

impl Session {
    /// Turns autocommit off until [`Session::end`], and names the transaction.
    pub async fn begin(&self) -> Result<Uuid, Failure> {
        self.revalidate().await?;
        let _turn = self.take_turn().await;
        self.touch();
        let mut state = self.state.lock();
        if matches!(state.transaction(), Transaction::Pending { .. } | Transaction::Open) {
            return Err(Failure::new(FailureKind::Invalid, "this session has a transaction already; end it first"));
        }
        state.transaction = Transaction::None;
        Ok(*state.managed.insert(Uuid::new_v4()))
    }

    pub fn in_transaction(&self) -> bool {
        !matches!(self.state.lock().transaction(), Transaction::None)
    }

    pub fn transaction_id(&self) -> Option<Uuid> {
        self.state.lock().managed
    }

    pub async fn end(self: &Arc<Self>, id: Uuid, commit: bool) -> Result<(), Failure> {
        let sql = if commit { "COMMIT" } else { "ROLLBACK" };
        let outcome = self.run(id, Work::Execute(sql.into(), Encoding::Arrow), None).await;
        let mut state = self.state.lock();
        match &outcome {
            Ok(_) => state.managed = None,
            // Some drivers now believe that they are in a transaction, and some that they are not.
            Err(failure) if matches!(state.transaction, Transaction::None) => {
                let message = format!("the last transaction ended in an error; roll back to go on ({failure})");
                state.transaction = Transaction::Lost(Failure::new(FailureKind::Conflict, message));
            }
            Err(_) => {}
        }
        outcome.map(drop)
    }
}
