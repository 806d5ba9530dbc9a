//! A node's connection: parsing, binding and running.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use duckdb::ffi::{self as api, duckdb_connection};

use super::super::shim::*;
use super::handles::{Chunk, Pending, Prepared, Progress, QueryResult};
use super::{Bound, Database, EngineError, Kind, Transaction, borrow, lend};

/// A thread with no task yields for this long before it starts to sleep.
const SPIN: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

pub(super) struct Owned {
    host: duckdb_connection,
    pub(super) shim: *mut qod_node_connection,
}

// SAFETY: a connection may move between threads. Only `Interrupter` shares it, and interrupting is thread-safe.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: both pointers came from `Connection::open`, and this is their last use.
        unsafe {
            if !self.shim.is_null() {
                qod_node_end(self.shim, false);
                qod_node_detach(self.shim);
            }
            api::duckdb_disconnect(&mut self.host);
        }
    }
}

/// Dropping it rolls back. Calls that are out of order are errors, and no worse.
pub struct Connection {
    pending: Option<Pending>,
    /// `None` once it has been read to its end.
    pub(super) result: Option<QueryResult>,
    /// Rows of parameters, each chunk with the number of its first row.
    pub(super) parameters: Vec<(usize, Chunk)>,
    /// The last upload's fields, as text. A chunk does not tell an untyped NULL from an integer one.
    pub(super) upload_fields: String,
    pub(super) owned: Arc<Owned>,
}

pub struct Interrupter(Weak<Owned>);

/// A parsed statement, good until [`Connection::clear`].
#[derive(Clone, Copy)]
pub struct Statement {
    index: usize,
    pub kind: Kind,
    pub parameters: usize,
    /// It is a later step of an `ALTER` that DuckDB runs in several, within the client's transaction.
    pub continues_alter: bool,
    /// It is a `PREPARE` or a plain `EXPLAIN`, and so writes nothing whatever it binds.
    pub only_plans: bool,
    /// In its script. The steps that DuckDB expands a statement to share one.
    pub position: usize,
}

impl Interrupter {
    pub fn interrupt(&self) {
        if let Some(owned) = self.0.upgrade() {
            // SAFETY: the connection is alive, and this call may come from any thread.
            unsafe { api::duckdb_interrupt(owned.host) }
        }
    }
}

impl Connection {
    pub fn open(database: &Database) -> Result<Self, EngineError> {
        let mut owned = Owned { host: ptr::null_mut(), shim: ptr::null_mut() };
        // SAFETY: the database lives as long as the process, and `Owned` detaches before it disconnects.
        unsafe {
            if api::duckdb_connect(database.raw(), &mut owned.host) == api::DuckDBSuccess {
                owned.shim = qod_node_attach(owned.host.cast());
            }
        }
        if owned.shim.is_null() {
            return Err(EngineError("INTERNAL Error: cannot open a connection".into()));
        }
        Ok(Self {
            pending: None,
            result: None,
            parameters: Vec::new(),
            upload_fields: String::new(),
            owned: Arc::new(owned),
        })
    }

    pub(super) fn raw(&mut self) -> *mut qod_node_connection {
        self.owned.shim
    }

    pub(super) fn output(&mut self) -> &[u8] {
        // SAFETY: the bytes last until the next call, which the borrow of `self` holds off.
        unsafe { borrow(qod_node_output(self.raw())) }
    }

    pub(super) fn text(&mut self) -> String {
        String::from_utf8_lossy(self.output()).into_owned()
    }

    /// Makes one of the shim's fallible calls on the live connection.
    pub(super) fn call(&mut self, call: impl FnOnce(*mut qod_node_connection) -> bool) -> Result<(), EngineError> {
        if call(self.raw()) { Ok(()) } else { Err(EngineError(self.text())) }
    }

    pub fn handle(&mut self) -> duckdb_connection {
        self.owned.host
    }

    pub fn interrupter(&self) -> Interrupter {
        Interrupter(Arc::downgrade(&self.owned))
    }

    pub fn transaction(&mut self) -> Transaction {
        // SAFETY: the connection is alive.
        unsafe { qod_node_transaction_state(self.raw()) }
    }

    pub fn setting(&mut self, name: &str) -> Result<String, EngineError> {
        // SAFETY: `name` outlives the call.
        self.call(|raw| unsafe { qod_node_setting(raw, lend(name)) })?;
        Ok(self.text())
    }

    pub fn parse(&mut self, sql: &str) -> Result<Vec<Statement>, EngineError> {
        // DuckDB's parser would stop there without a word, and run a DELETE without its WHERE.
        if sql.contains('\0') {
            return Err(EngineError("Parser Error: a statement cannot hold a NUL character".into()));
        }
        let (mut first, mut count) = (0, 0);
        // SAFETY: `sql` and the counts outlive the call.
        self.call(|raw| unsafe { qod_node_parse(raw, lend(sql), &mut first, &mut count) })?;
        let statements = (first..first + count).map(|index| {
            // SAFETY: the connection is alive.
            let qod_node_statement { kind, parameters, continues_alter, only_plans, position } =
                unsafe { qod_node_statement_at(self.raw(), index) };
            Statement { index, kind, parameters, continues_alter, only_plans, position }
        });
        Ok(statements.collect())
    }

    /// The text of a statement of the script that was last parsed.
    pub fn text_at(&mut self, position: usize) -> Result<String, EngineError> {
        // SAFETY: the connection is alive, and the shim checks the position.
        self.call(|raw| unsafe { qod_node_text(raw, position) })?;
        Ok(self.text())
    }

    /// Binds and no more. `with_nulls` binds again, with NULLs for the parameters that the last call found.
    pub fn describe(&mut self, statement: Statement, with_nulls: bool) -> Result<Bound, EngineError> {
        let mut bound = Bound { returns_rows: false, resolved: false };
        // SAFETY: `bound` outlives the call.
        self.call(|raw| unsafe { qod_node_describe(raw, statement.index, with_nulls, &mut bound) })?;
        Ok(bound)
    }

    /// Has the host plan a statement with one row of the kept parameters, and set it going. Only `open_result` commits it.
    pub fn start(&mut self, statement: Statement, row: usize) -> Result<Bound, EngineError> {
        (self.pending, self.result) = (None, None);
        let chunks_so_far = self.parameters.partition_point(|(first, _)| *first <= row);
        let values = self.parameters[..chunks_so_far].last().filter(|(first, chunk)| row - first < chunk.rows());
        let (chunk, row) = values.map_or((ptr::null_mut(), 0), |(first, chunk)| (chunk.raw(), row - first));
        let mut prepared = ptr::null_mut();
        // SAFETY: the chunk is null or has that row, and `prepared` outlives the call.
        self.call(|raw| unsafe { qod_node_prepare(raw, statement.index, chunk, row, &mut prepared) })?;
        // SAFETY: the shim has made it, and gives it up.
        let pending = unsafe { Prepared::own(prepared.cast()) }.start()?;
        let mut bound = Bound { returns_rows: false, resolved: false };
        // SAFETY: `pending` has no error, and `bound` outlives the call.
        self.call(|raw| unsafe { qod_node_note_columns(raw, pending.raw(), &mut bound) })?;
        self.pending = Some(pending);
        Ok(bound)
    }

    /// Works until the result is ready or `timeout` has passed, and says whether it is ready.
    pub fn work(&mut self, timeout: Option<Duration>) -> Result<bool, EngineError> {
        let pending = self.pending.as_mut().ok_or_else(not_started)?;
        let began = Instant::now();
        let mut worked = began;
        loop {
            let (progress, now) = (pending.run_task()?, Instant::now());
            match progress {
                Progress::Ready => return Ok(true),
                _ if timeout.is_some_and(|timeout| now - began > timeout) => return Ok(false),
                Progress::Working => worked = now,
                Progress::Idle if now - worked < SPIN => thread::yield_now(),
                // DuckDB's own loop spins while other threads have the tasks, which would cost a core per session.
                Progress::Idle => thread::sleep(((now - worked) / 8).min(LONGEST_SLEEP)),
            }
        }
    }

    /// Outside a transaction, this is where a write commits.
    pub fn open_result(&mut self) -> Result<(), EngineError> {
        self.work(None)?;
        self.result = Some(self.pending.take().ok_or_else(not_started)?.finish()?);
        Ok(())
    }

    /// Runs SQL that the node wrote, on a connection that is not confined. The last statement's result stays open.
    pub fn run(&mut self, sql: &str) -> Result<(), EngineError> {
        self.parse(sql)?.into_iter().try_for_each(|statement| {
            self.start(statement, 0)?;
            self.open_result()
        })
    }

    /// Ends the statement, wherever it has got to. No thread works on it afterwards.
    pub fn end(&mut self, failed: bool) -> Result<(), EngineError> {
        // SAFETY: the connection is alive.
        let ended = self.call(|raw| unsafe { qod_node_end(raw, failed) });
        (self.pending, self.result) = (None, None);
        ended
    }

    /// Has the statement under way leave its own transaction open, for [`Connection::commit`].
    pub fn hold_transaction(&mut self) {
        // SAFETY: the connection is alive.
        unsafe { qod_node_hold_transaction(self.raw()) }
    }

    pub fn commit(&mut self) -> Result<(), EngineError> {
        // SAFETY: the connection is alive.
        self.call(|raw| unsafe { qod_node_commit(raw) })
    }

    pub fn roll_back(&mut self) -> Result<(), EngineError> {
        // SAFETY: the connection is alive.
        self.call(|raw| unsafe { qod_node_roll_back(raw) })
    }

    pub fn drop_pivot_types(&mut self) -> Result<(), EngineError> {
        // SAFETY: the connection is alive.
        self.call(|raw| unsafe { qod_node_drop_pivot_types(raw) })
    }

    /// Leaves the open transaction fit only to be rolled back.
    pub fn abort_transaction(&mut self) {
        // SAFETY: the connection is alive.
        unsafe { qod_node_abort_transaction(self.raw()) }
    }

    /// Forgets the statements and the kept parameters.
    pub fn clear(&mut self) {
        (self.parameters, self.upload_fields) = Default::default();
        // SAFETY: the connection is alive.
        unsafe { qod_node_clear(self.raw()) }
    }
}

fn not_started() -> EngineError {
    EngineError("INTERNAL Error: no statement has been started".into())
}
