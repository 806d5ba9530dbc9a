//! Runs one statement to its end, and streams its result.

use std::time::Duration;

use qod_protocol::Failure;
use qod_protocol::audit::Effect;
use qod_protocol::link::{Encoding, Frame, Reply};

use super::errors::invalid;
use super::outbox::{BATCH_BYTES, Outbox};
use super::session::{Seen, Session};
use crate::ffi::engine::{Bound, Kind, Side, Statement, Transaction};
use crate::gates::Writes;

/// A read that takes longer is announced before its first rows; a quicker one leaves in one write.
const ANNOUNCE_AFTER: Duration = Duration::from_millis(2);
const MOST_BATCH_ROWS: usize = 1 << 16;

impl Session {
    /// Runs one statement to its end. Its rows are sent if it has an `encoding`, and otherwise dropped.
    pub fn run(
        &mut self,
        statement: Statement,
        row: usize,
        encoding: Option<Encoding>,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        if statement.kind == Kind::QOD_NODE_COMMIT {
            return self.commit(statement, outbox);
        }
        self.start_and_finish(statement, row, encoding, outbox).inspect_err(|_| {
            // DuckDB can let the transaction commit the part of a write that is done.
            if std::mem::take(&mut self.tally.is_mid_write) {
                self.abort_transaction();
            }
        })
    }

    fn start(&mut self, statement: Statement, row: usize) -> Result<(Bound, Seen), Failure> {
        if !statement.only_plans {
            let before_write = self.before_write();
            self.caller.set_before_write(before_write);
        }
        let mut has_started = false;
        let started = self.bind(|connection| connection.start(statement, row).inspect(|_| has_started = true));
        started.inspect_err(|_| {
            // DuckDB's own errors come before its first task. A change of a temporary table does not count as a write.
            let may_change = self.tally.is_mid_write || statement.kind == Kind::QOD_NODE_OTHER;
            self.tally.is_mid_write = may_change && (has_started || self.control.check().is_err());
        })
    }

    fn start_and_finish(
        &mut self,
        statement: Statement,
        row: usize,
        encoding: Option<Encoding>,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        let (bound, seen) = self.start(statement, row)?;
        let (encoding, writes) = (encoding.filter(|_| bound.returns_rows), seen.writes.has_started);
        // The values of a PIVOT become the names of the columns that its last step returns or writes.
        let finds_columns = statement.kind == Kind::QOD_NODE_PIVOT_VALUES;
        if finds_columns {
            self.tally.pivot_steps.push(self.guard.record());
            (self.tally.scanned, self.has_pivot_types) = (Some(self.tally.objects.clone()), true);
        }
        if let Some(objects) = self.trail.report_objects() {
            outbox.notify(objects)?;
            // Otherwise it leaves with the first rows, or with the word that the request writes.
            if writes && self.tally.said_writing {
                outbox.flush()?;
            }
        }
        if encoding.is_some() || finds_columns {
            self.send_receipt(outbox)?;
        }
        let changed = if writes {
            self.say_writing(outbox)?;
            self.write(&seen.writes, bound.returns_rows).inspect(|_| self.tally.is_mid_write = false)?
        } else {
            if encoding.is_some() && !self.engine(|connection| connection.work(Some(ANNOUNCE_AFTER)))? {
                self.announce(encoding, outbox)?;
                outbox.flush()?;
            }
            self.open_result(bound.returns_rows)?
        };
        match encoding {
            Some(encoding) => self.stream(encoding, !writes, outbox)?,
            // A query is not over, nor known to succeed, until its last row.
            None if bound.returns_rows => {
                while let Some(rows) = self.engine(|connection| connection.skip_chunk())? {
                    self.trail.add_rows(if finds_columns { 0 } else { rows as u64 });
                }
            }
            None if !self.tally.said_started => self.tally.rows += changed,
            None => {}
        }
        if !finds_columns {
            self.tally.pivot_steps.clear();
        }
        self.end_statement(false);
        self.keep(&seen)
    }

    /// Runs a write that has been started, and commits it unless the client has a transaction. Gives the rows changed.
    fn write(&mut self, writes: &Writes, returns_rows: bool) -> Result<u64, Failure> {
        self.prepare_write(writes)?;
        self.engine(|connection| connection.work(None))?;
        if writes.outlasts_rollback() {
            self.trail.took_effect(Effect::Committed);
        }
        if self.in_transaction() {
            return self.open_result(returns_rows).inspect(|_| self.trail.wrote());
        }
        self.trail.wrote();
        if returns_rows || writes.upkeep {
            self.trail.defer_rows();
            return self.in_turn(|session| session.open_result(returns_rows));
        }
        // DuckDB would commit before it tells the number of rows, which the commit's audit record is to have.
        self.connection.hold_transaction();
        let committed = self.open_result(false).and_then(|changed| {
            self.in_turn(|session| session.engine(|connection| connection.commit())).map(|()| changed)
        });
        committed.inspect_err(|_| self.roll_back())
    }

    /// Gives the rows changed, for a statement that returns none.
    fn open_result(&mut self, returns_rows: bool) -> Result<u64, Failure> {
        self.engine(|connection| connection.open_result())?;
        if returns_rows {
            return Ok(0);
        }
        self.engine(|connection| connection.number()).inspect(|changed| self.trail.add_rows(*changed))
    }

    pub fn commit(&mut self, statement: Statement, outbox: &mut Outbox) -> Result<(), Failure> {
        if self.connection.transaction() == Transaction::QOD_NODE_ABORTED {
            // DuckDB would roll back and call it a success.
            self.roll_back();
            return Err(invalid("the transaction was rolled back, because an earlier statement in it failed".into()));
        }
        self.say_writing(outbox)?;
        // Any thread may carry it out as soon as it has started, so from then on it is not given up.
        self.in_turn(|session| {
            session.engine(|connection| connection.start(statement, 0).and_then(|_| connection.open_result()))
        })
    }

    fn say_writing(&mut self, outbox: &mut Outbox) -> Result<(), Failure> {
        if std::mem::replace(&mut self.tally.said_writing, true) {
            return Ok(());
        }
        outbox.send(Reply::Writing)?;
        outbox.flush()
    }

    /// Sends `Started`, once, and with an `encoding` the columns of the statement that was last bound.
    pub fn announce(&mut self, encoding: Option<Encoding>, outbox: &mut Outbox) -> Result<(), Failure> {
        if self.tally.said_started {
            return Ok(());
        }
        let started = Reply::Started { class: self.tally.class, returns_rows: encoding.is_some() };
        match encoding {
            Some(Encoding::Arrow) => {
                let schema = self.engine(|connection| connection.schema(Side::QOD_NODE_RESULT))?;
                outbox.send(started)?;
                outbox.schema(&schema)?;
                self.tally.schema = Some(schema);
            }
            Some(Encoding::Chunks) => {
                let columns = self.engine(|connection| connection.columns())?;
                outbox.send(started)?;
                outbox.frame(Frame::Columns(columns.into()))?;
            }
            None => outbox.send(started)?,
        }
        self.tally.said_started = true;
        if encoding.is_some() {
            self.tally.rows = 0;
        }
        Ok(())
    }

    /// The rows that a write returns are not `stoppable`: it has committed, and must not be reported as cancelled.
    fn stream(&mut self, encoding: Encoding, stoppable: bool, outbox: &mut Outbox) -> Result<(), Failure> {
        self.announce(Some(encoding), outbox)?;
        if self.in_transaction() {
            self.control.prefer_gentle_stop();
        }
        let mut batch_rows = 1;
        loop {
            if stoppable {
                self.control.check()?;
            }
            let rows = if let Some(schema) = self.tally.schema.clone() {
                let Some(batch) = self.engine(|connection| connection.fetch_batch(&schema, batch_rows))? else { break };
                let bytes = outbox.batch(&batch)?;
                batch_rows = (batch.num_rows() * BATCH_BYTES / bytes.max(1)).clamp(1, MOST_BATCH_ROWS);
                batch.num_rows()
            } else {
                let Some((chunk, rows)) = self.engine(|connection| connection.fetch_chunk())? else { break };
                outbox.frame(Frame::Chunk(chunk.into()))?;
                rows
            };
            self.tally.rows += rows as u64;
            self.trail.add_rows(rows as u64);
        }
        Ok(())
    }
}
