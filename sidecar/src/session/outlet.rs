//! Takes a result from its node to its cursor, in bounded memory.
//!
//! The start of a result is held back. So a small statement has finished, and freed its connection, by the time its
//! client hears of it; and until then a failed statement can move to another node unseen.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use qod_protocol::Failure;
use tokio::sync::{mpsc, oneshot};

use super::ResultAccess;
use super::activity::Working;
use super::cursor::{Cursor, Data, Ending, Later};
use super::running::Running;
use super::spool::Spool;
use super::unread::OpenResult;
use crate::router::{Node, Place};

const HELD_BYTES: usize = 256 << 10;

pub struct Outlet {
    running: Arc<Running>,
    pub access: Arc<ResultAccess>,
    stage: Stage,
    schema: Option<Data>,
    held: VecDeque<Data>,
    held_bytes: usize,
    spool: Option<Spool>,
    working: Option<Working>,
    /// Where the statement is running.
    pub node: Option<Arc<Node>>,
    /// Set while the node holds a result that goes at its reader's pace.
    open: Option<OpenResult>,
    /// The statement's place in the pool. One that goes at its reader's pace gives it up.
    pub place: Option<Place>,
    /// A write must finish whether or not its rows are read.
    pub must_finish: bool,
    /// The statement keeps the session's others waiting.
    pub has_turn: bool,
}

enum Stage {
    Holding(oneshot::Sender<Result<Cursor, Failure>>),
    Streaming(mpsc::Sender<Later>),
}

impl Outlet {
    pub fn new(running: Arc<Running>, caller: oneshot::Sender<Result<Cursor, Failure>>) -> Self {
        Self {
            working: Some(running.session.working()),
            access: ResultAccess::new(running.id, running.session.clone()),
            running,
            stage: Stage::Holding(caller),
            schema: None,
            held: VecDeque::new(),
            held_bytes: 0,
            spool: None,
            node: None,
            open: None,
            place: None,
            must_finish: false,
            has_turn: false,
        }
    }

    /// Forgets what an attempt has produced, and tells whether the client has seen none of it.
    pub fn rewind(&mut self) -> bool {
        let unseen = matches!(self.stage, Stage::Holding(_));
        if unseen {
            (self.schema, self.spool, self.held_bytes) = (None, None, 0);
            self.held.clear();
        }
        unseen
    }

    pub async fn push(&mut self, data: Data) -> Result<(), Failure> {
        if let Some(spool) = self.spool.take() {
            self.spool = Some(spool.push(data).await?);
            return Ok(());
        }
        let session = &self.running.session;
        let user = session.principal.user_id;
        match &self.stage {
            Stage::Holding(_) if self.schema.is_none() => self.schema = Some(data),
            Stage::Holding(_) => {
                self.held_bytes += data.weight();
                self.held.push_back(data);
                if self.held_bytes > HELD_BYTES && self.must_finish {
                    self.spool = Some(session.gateway.spools.create(user)?);
                } else if self.held_bytes > HELD_BYTES {
                    if let Some(node) = &self.node {
                        let open = session.gateway.open_results.open(user, node);
                        self.open = self.running.cancelled.run_until_cancelled(open).await;
                    }
                    self.start_streaming();
                }
            }
            Stage::Streaming(reader) => {
                let mut waiting = session.waiting.subscribe();
                let progress = self.open.as_ref().map(|open| open.progress.clone()).unwrap_or_default();
                *progress.stalled_since.lock() = Some(Instant::now());
                self.working = None;
                let room = tokio::select! {
                    biased;
                    room = reader.reserve() => Some(room.map_err(|_| self.running.reason())?),
                    () = self.running.cancelled.cancelled() => return Err(self.running.reason()),
                    _ = waiting.wait_for(|statements| *statements > 0), if self.has_turn => None,
                    () = progress.evicted.cancelled() => None,
                };
                *progress.stalled_since.lock() = None;
                self.working = Some(session.working());
                match room {
                    Some(room) => room.send(Later::Data(data)),
                    None => self.spool = Some(session.gateway.spools.create(user)?.push(data).await?),
                }
            }
        }
        Ok(())
    }

    pub fn leave_node(&mut self) {
        (self.node, self.open) = (None, None);
    }

    fn start_streaming(&mut self) {
        let (reader, later) = mpsc::channel(1);
        let cursor = Cursor { later: Some(later), ..self.cursor() };
        if let Stage::Holding(caller) = std::mem::replace(&mut self.stage, Stage::Streaming(reader)) {
            let _ = caller.send(Ok(cursor));
        }
        self.place = None;
    }

    /// Waits, if it has to, until the reader has room for the outcome.
    pub async fn finish(mut self, rows: Result<u64, Failure>) {
        (self.place, self.working) = (None, None);
        let ending = match self.spool.take().filter(|_| rows.is_ok()).map(Spool::replay).transpose() {
            Ok(spooled) => Ending { spooled, rows },
            Err(failure) => Ending { spooled: None, rows: Err(failure) },
        };
        let cursor = self.cursor();
        match self.stage {
            Stage::Holding(caller) => {
                let rows = ending.rows.clone();
                let _ = caller.send(rows.map(|rows| Cursor { rows: Some(rows), ending: Some(ending), ..cursor }));
            }
            Stage::Streaming(reader) => drop(reader.send(Later::End(ending)).await),
        }
    }

    fn cursor(&mut self) -> Cursor {
        Cursor {
            id: self.running.id,
            schema: self.schema.take(),
            rows: None,
            access: self.access.clone(),
            session: self.running.session.clone(),
            held: std::mem::take(&mut self.held),
            later: None,
            ending: None,
            _cancel: None,
            reading: None,
        }
    }
}
