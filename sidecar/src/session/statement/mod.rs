//! Takes one statement from its session to a node, to another if that is safe, and into the audit log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use qod_protocol::link::{Class, Done, Encoding, Request};
use qod_protocol::node::NodeExit;
use qod_protocol::{Failure, FailureKind};
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use super::outlet::Outlet;
use super::recorder::Recorder;
use super::running::Running;
use super::transaction::{Transaction, rolled_back};
use super::upload::Feed;
use super::{Cursor, Pin, Session, Work};
use crate::router::{Hint, Node, TransactionVerb, Wish};

mod attempt;
mod crash;

use self::attempt::Loss;

/// The pause before going back to a node that could not be reached.
const BACK_OFF: Duration = Duration::from_millis(25);

pub struct Statement {
    session: Arc<Session>,
    running: Arc<Running>,
    arrived: Instant,
    work: Work,
    /// An error for SQL that is too long to look at, or that its wire has refused.
    hint: Result<Hint, Failure>,
    feed: Option<Feed>,
    outlet: Outlet,
    recorder: Recorder,
    turn: Option<OwnedMutexGuard<Option<Pin>>>,
    /// A node could not be brought to the session's settings.
    restore_failed: bool,
    /// The exit of its node, if it may have caused that.
    suspected_of: Option<NodeExit>,
}

impl Statement {
    pub fn new(
        session: &Arc<Session>,
        arrived: Instant,
        id: Uuid,
        work: Work,
        feed: Option<Feed>,
        caller: oneshot::Sender<Result<Cursor, Failure>>,
    ) -> Self {
        let sql = match &work {
            Work::Describe(sql) | Work::Execute(sql, _) | Work::Inspect(sql) => sql.clone(),
            Work::Ingest(ingest) => ingest.summary().into(),
        };
        let hint = session.check_size(&sql).map(|()| Hint::of(&sql));
        let running = session.gateway.running.add(id, session.clone(), sql);
        let outlet = Outlet::new(running.clone(), caller);
        Self {
            session: session.clone(),
            recorder: Recorder::new(running.clone(), feed.is_some() && matches!(work, Work::Execute(..))),
            running,
            arrived,
            work,
            hint,
            feed,
            outlet,
            turn: None,
            restore_failed: false,
            suspected_of: None,
        }
    }

    /// Makes it fail, and be recorded, without reaching a node.
    pub fn refused(self, failure: Failure) -> Self {
        Self { hint: Err(failure), ..self }
    }

    pub fn cancel_on_drop(&self) -> DropGuard {
        self.running.cancelled.clone().drop_guard()
    }

    pub async fn drive(mut self) {
        // A request that has been cancelled already is recorded like any other, if there is room.
        let room = tokio::select! {
            biased;
            room = self.session.audit_room() => room,
            () = self.running.cancelled.cancelled() => Err(self.running.reason()),
        };
        let outcome = match room {
            Ok(()) => self.run_and_record().await,
            Err(failure) => {
                self.session.gateway.audit.count_dropped(1);
                Err(failure)
            }
        };
        self.session.gateway.running.remove(self.running.id);
        self.outlet.finish(outcome).await;
    }

    async fn run_and_record(&mut self) -> Result<u64, Failure> {
        let mut done = self.run().await.unwrap_or_else(|failure| Done { failure: Some(failure), ..Done::default() });
        if let Some(failure) = &mut done.failure {
            self.explain_exit(failure);
            if matches!(failure.kind, FailureKind::Internal | FailureKind::OutcomeUnknown) {
                failure.message += &format!(" (statement {})", self.running.id);
            }
        }
        if done.failure.is_some() || done.scanned || !matches!(self.work, Work::Describe(_)) {
            self.recorder.finish(&done);
        }
        // Not before now: the end of a transaction has to follow its records.
        self.turn = None;
        if done.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Unauthenticated) {
            self.session.doubt_handle().await;
        }
        done.failure.map_or(Ok(done.rows), Err)
    }

    async fn run(&mut self) -> Result<Done, Failure> {
        let hint = self.hint.clone()?;
        let (session, running) = (self.session.clone(), self.running.clone());
        let mut turn = unless_cancelled(&running, async {
            session.revalidate().await?;
            Ok(session.take_turn().await)
        })
        .await?;
        let settled = match self.work {
            Work::Describe(_) if hint.verb.is_some() => true,
            _ => {
                let mut state = session.state.lock();
                state.check_order(self.arrived, &hint)?;
                state.settle(hint.verb)?
            }
        };
        if settled {
            return Ok(Done::default());
        }

        if hint.verb != Some(TransactionVerb::Rollback) {
            session.pool.ensure_not_blocked(session.principal.user_id)?;
        }
        let pin = turn.take();
        let transaction = session.state.lock().transaction();
        let begins = matches!(self.work, Work::Execute(..) | Work::Ingest(_)) && !hint.only_sets();
        let begin =
            if let Transaction::Pending { read_only } = transaction { begins.then_some(read_only) } else { None };
        // Any other statement leaves the session as it found it, so it runs beside the session's others.
        self.turn = (pin.is_some() || begin.is_some() || hint.stateful).then_some(turn);
        self.outlet.has_turn = self.turn.is_some();
        match pin {
            Some(pin) => self.run_pinned(&hint, pin, begin).await,
            None => self.run_anywhere(&hint, begin).await,
        }
    }

    /// Nothing is retried: what the connection held cannot be had elsewhere.
    async fn run_pinned(&mut self, hint: &Hint, pin: Pin, begin: Option<bool>) -> Result<Done, Failure> {
        let Pin { node, lane, has_objects, hold: _hold, writes } = pin;
        self.recorder.transaction = writes;
        let _load = node.load();
        let loss = match self.attempt(hint, &node, lane, begin).await {
            Ok((lane, done)) => return Ok(self.conclude(node, lane, done, begin.is_some())),
            Err(loss) => loss,
        };
        let why = match &loss {
            Loss::Refused(failure) => format!("its node refused the session ({failure})"),
            _ if self.running.cancelled.is_cancelled() => {
                format!("its connection was closed ({})", self.running.reason())
            }
            _ => "its node stopped".to_owned(),
        };
        let mut state = self.session.state.lock();
        let in_transaction = matches!(state.transaction, Transaction::Open) || begin.is_some();
        let ends_it = matches!(hint.verb, Some(TransactionVerb::Commit | TransactionVerb::Rollback));
        if in_transaction {
            state.transaction = if ends_it { Transaction::None } else { Transaction::lost(&why, has_objects) };
        }
        let rolls_back = hint.verb == Some(TransactionVerb::Rollback);
        match loss {
            Loss::MayHaveWritten if !rolls_back && (hint.commits || !in_transaction) => Err(outcome_unknown()),
            _ if in_transaction && !rolls_back => Err(rolled_back(&why, has_objects)),
            _ if !has_objects => Ok(Done::default()),
            _ => Err(Failure::new(
                FailureKind::Conflict,
                format!("the session's temporary objects, variables and PREPAREd statements are gone because {why}"),
            )),
        }
    }

    async fn run_anywhere(&mut self, hint: &Hint, begin: Option<bool>) -> Result<Done, Failure> {
        let (session, running) = (self.session.clone(), self.running.clone());
        session.gateway.ensure_serving()?;
        let (pool, until) = (&session.pool, session.pool.patience());
        let _asking = pool.meter.ask(hint.class == Class::Read && begin != Some(false));
        if pool.spec().routing.asleep {
            session.gateway.wake.notify_one();
        }
        self.outlet.place = Some(unless_cancelled(&running, pool.enter(session.principal.user_id, until)).await?);
        // What pins the session decides where its later statements run, and those may write.
        let class = match begin {
            Some(true) => Class::Read,
            Some(false) => Class::Write,
            None if hint.stateful && hint.may_write => Class::Write,
            None => hint.class,
        };
        let last = session.state.lock().last_node.clone();
        let (mut refused_by, mut failed_on, mut retried) = (Vec::new(), Vec::<Arc<Node>>::new(), false);
        loop {
            // One that the last attempt began has gone with its connection.
            self.recorder.transaction = None;
            let wish = Wish {
                class,
                tables: &hint.tables,
                refused_by: &refused_by,
                failed_on: &failed_on,
                last: last.as_ref(),
            };
            let load = unless_cancelled(&running, pool.choose(&wish, pool.patience())).await?;
            // The user may have been blocked while this waited.
            pool.ensure_not_blocked(session.principal.user_id)?;
            let node = load.0.clone();
            let _hold = pool.meter.hold(&node.id);
            let attempt = match node.lane(&session.principal, &session.handle().await?).await {
                Ok(lane) => self.attempt(hint, &node, lane, begin).await,
                Err(_) => Err(Loss::NotReached),
            };
            drop(load);
            let failure = match attempt {
                Ok((lane, done)) => match done.failure.clone() {
                    Some(failure) if failure.kind == FailureKind::WrongNode => {
                        refused_by.push(node.role);
                        if !pool.has_role_besides(&refused_by) || !self.rewind() {
                            return Err(failure);
                        }
                        continue;
                    }
                    Some(failure) if done.turned_away => failure,
                    Some(failure) if failure.kind == FailureKind::Unavailable && hint.statements <= 1 => failure,
                    _ => return Ok(self.conclude(node, lane, done, begin.is_some())),
                },
                Err(Loss::Refused(failure)) if failure.kind == FailureKind::Unavailable => failure,
                Err(Loss::Refused(failure)) if self.restore_failed && hint.chooses_schema => failure,
                Err(Loss::Refused(failure)) => return Err(failure),
                // A transaction that had only just begun went with its node.
                Err(Loss::MayHaveWritten) if begin.is_none() || hint.commits => return Err(outcome_unknown()),
                Err(Loss::NotReached) => {
                    if failed_on.iter().any(|failed| Arc::ptr_eq(failed, &node)) {
                        tokio::time::sleep(BACK_OFF).await;
                    } else {
                        failed_on.push(node);
                    }
                    if tokio::time::Instant::now() > until {
                        return Err(pool.no_node());
                    }
                    continue;
                }
                Err(_) if running.cancelled.is_cancelled() => return Err(running.reason()),
                Err(_) => Failure::new(FailureKind::Unavailable, "the statement's node stopped; it changed nothing"),
            };
            // Only once, since a host that is lost does not say why.
            if self.suspected_of.is_some() || std::mem::replace(&mut retried, true) || !self.rewind() {
                return Err(failure);
            }
            metrics::counter!("qod_statement_retries_total", &session.labels()).increment(1);
            failed_on.push(node);
        }
    }

    fn rewind(&mut self) -> bool {
        self.outlet.rewind() && self.feed.as_mut().is_none_or(Feed::rewind)
    }

    fn request(&self) -> Request {
        let (parameters, origin) = (self.feed.is_some(), Some(self.running.origin()));
        match &self.work {
            Work::Describe(sql) => Request::Describe { sql: sql.to_string() },
            Work::Execute(sql, encoding) => {
                Request::Execute { sql: sql.to_string(), encoding: *encoding, parameters, origin }
            }
            Work::Inspect(sql) => {
                Request::Execute { sql: sql.to_string(), encoding: Encoding::Arrow, parameters, origin }
            }
            Work::Ingest(ingest) => Request::Ingest { ingest: ingest.clone(), origin },
        }
    }
}

async fn unless_cancelled<T>(running: &Running, wait: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    running.cancelled.run_until_cancelled(wait).await.ok_or_else(|| running.reason())?
}

fn outcome_unknown() -> Failure {
    let message = "outcome unknown: the node stopped before it answered, so the write may or may not have been \
                   committed; check before you send it again";
    Failure::new(FailureKind::OutcomeUnknown, message)
}
