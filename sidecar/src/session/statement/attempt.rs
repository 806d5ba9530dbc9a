//! One try on one connection: brings it to the session's state, runs the statement, and takes back what has changed.

use std::sync::Arc;

use qod_protocol::link::{Class, Done, Encoding, Request};
use qod_protocol::{Failure, FailureKind};

use super::Statement;
use crate::router::{Hint, Lane, Node};
use crate::session::exchange::{CANCEL_PATIENCE, exchange};
use crate::session::transaction::Transaction;
use crate::session::{Pin, Work};

/// How an attempt ended that cost the connection.
pub enum Loss {
    /// The node would not take the session on.
    Refused(Failure),
    NotReached,
    /// The node stopped during a statement that changes nothing.
    Interrupted,
    MayHaveWritten,
}

impl Statement {
    /// `begin` opens the session's pending transaction first, and tells whether that is read-only.
    pub(super) async fn attempt(
        &mut self,
        hint: &Hint,
        node: &Arc<Node>,
        mut lane: Lane,
        begin: Option<bool>,
    ) -> Result<(Lane, Done), Loss> {
        *self.running.node.lock() = Some(node.id.clone());
        self.outlet.node = Some(node.clone());
        self.outlet.access.start_on(node);
        let (running, exit) = (self.running.clone(), node.next_exit());
        let abandoned = async {
            running.cancelled.cancelled().await;
            tokio::time::sleep(CANCEL_PATIENCE).await;
        };
        let prepared = tokio::select! {
            biased;
            prepared = self.prepare(hint, &mut lane, begin) => prepared,
            () = abandoned => Err(Loss::NotReached),
        };
        let outcome = match prepared {
            Ok(()) => self.send(hint, &mut lane).await,
            Err(loss) => Err(loss),
        };
        self.outlet.leave_node();
        if !matches!(outcome, Ok(_) | Err(Loss::Refused(_))) && !running.cancelled.is_cancelled() {
            node.distrust_lanes();
        }
        if matches!(outcome, Ok(Done { exiting: true, .. }) | Err(Loss::Interrupted | Loss::MayHaveWritten)) {
            self.note_exit(running.cancelled.run_until_cancelled(exit).await.flatten());
        }
        Ok((lane, outcome?))
    }

    async fn send(&mut self, hint: &Hint, lane: &mut Lane) -> Result<Done, Loss> {
        let request = self.request();
        // A node does not announce a write to a temporary table.
        self.outlet.must_finish = hint.class >= Class::Write || hint.acts_after_rows;
        let exchange =
            exchange(&mut lane.link, request, self.feed.as_mut(), &mut self.outlet, &mut self.recorder, &self.running)
                .await;
        exchange.done.map_err(|error| {
            tracing::warn!(statement = %self.running.id, %error, "lost the link to a node");
            let may_write = hint.may_write && !matches!(self.work, Work::Describe(_));
            match (exchange.sent, exchange.writing || may_write) {
                (false, _) => Loss::NotReached,
                (true, false) => Loss::Interrupted,
                (true, true) => Loss::MayHaveWritten,
            }
        })
    }

    async fn prepare(&mut self, hint: &Hint, lane: &mut Lane, begin: Option<bool>) -> Result<(), Loss> {
        let handle = self.session.handle().await.map_err(Loss::Refused)?;
        if lane.handle != handle {
            insist(lane, Request::Login { handle: handle.clone() }).await?;
            lane.handle = handle;
        }
        let mut settings = self.session.state.lock().settings.clone();
        if lane.settings != settings {
            // The schema may have been dropped, and this is how the session gets out of it.
            if hint.chooses_schema && self.restore_failed {
                Arc::make_mut(&mut settings).settings.remove("search_path");
            }
            insist(lane, Request::Restore((*settings).clone())).await.map_err(|loss| match loss {
                Loss::Refused(failure) if matches!(failure.kind, FailureKind::Invalid | FailureKind::Denied) => {
                    self.restore_failed = true;
                    let message = format!("the session's schema or settings no longer apply; run USE ({failure})");
                    Loss::Refused(Failure::new(failure.kind, message))
                }
                other => other,
            })?;
            lane.settings = settings;
        }
        if let Some(read_only) = begin {
            let sql = if read_only { "BEGIN READ ONLY" } else { "BEGIN" }.into();
            insist(lane, Request::Execute { sql, encoding: Encoding::Arrow, parameters: false, origin: None }).await?;
        }
        Ok(())
    }

    /// Takes over the session's new state, and either pins the connection or gives it back.
    pub(super) fn conclude(&mut self, node: Arc<Node>, mut lane: Lane, mut done: Done, began: bool) -> Done {
        self.recorder.follow_transaction(&done.progress);
        let mut state = self.session.state.lock();
        if let Some(settings) = done.state.take() {
            lane.settings = Arc::new(settings);
            state.settings = lane.settings.clone();
        }
        state.last_node = Some(node.clone());
        let holds_something = done.in_transaction || done.pinned;
        if let Some(turn) = &mut self.turn {
            if done.in_transaction {
                state.transaction = Transaction::Open;
            } else if began || matches!(state.transaction, Transaction::Open) {
                state.transaction = Transaction::None;
            }
            if holds_something {
                let hold = self.session.pool.meter.hold(&node.id);
                **turn =
                    Some(Pin { node, lane, has_objects: done.pinned, hold, writes: self.recorder.transaction.take() });
                return done;
            }
        }
        // Without the turn, it was a plain query or write, and nothing that it left is the session's.
        if !holds_something {
            node.keep(lane);
        }
        done
    }
}

async fn insist(lane: &mut Lane, request: Request) -> Result<(), Loss> {
    let done = lane.link.call(request).await.map_err(|_| Loss::NotReached)?;
    done.failure.map_or(Ok(()), |failure| Err(Loss::Refused(failure)))
}
