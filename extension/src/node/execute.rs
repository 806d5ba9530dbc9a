//! Runs a script, or one statement for each row of its parameters.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::Duration;

use qod_protocol::audit::Origin;
use qod_protocol::link::{Encoding, Reply};
use qod_protocol::{Failure, FailureKind};

use super::errors::invalid;
use super::outbox::Outbox;
use super::results::Ask;
use super::server::Inbox;
use super::session::Session;
use super::upload::{Purpose, UPLOAD, Upload};
use crate::ffi::engine::{Kind, Statement};

const CONFLICT_ATTEMPTS: u32 = 30;
const LONGEST_PAUSE_MS: u64 = 1000;
/// dbt's alias for a model that it refreshes with a DELETE and an INSERT in one script. It counts on a transaction, which
/// its adapter never commits. Without one, a policy that reads the model would miss those rows for a moment.
const DBT_REFRESH_MARK: &str = "DBT_INTERNAL_DEST";

/// The statement whose result a script returns: the last, not counting those that only end its transaction.
pub fn shown(statements: &[Statement]) -> Option<usize> {
    statements.iter().rposition(|statement| !controls_transaction(statement))
}

fn controls_transaction(statement: &Statement) -> bool {
    matches!(statement.kind, Kind::QOD_NODE_COMMIT | Kind::QOD_NODE_TRANSACTION)
}

impl Session {
    pub fn execute(
        &mut self,
        sql: &str,
        encoding: Encoding,
        parameters: Option<&Inbox>,
        origin: Option<Origin>,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        self.begin(false)?;
        let statements = self.engine(|connection| connection.parse(sql))?;
        let texts = self.texts(sql, &statements)?;
        let is_script = texts.len() > 1;
        let wanted = statements.iter().map(|statement| statement.parameters).max().unwrap_or(0);
        let rows = match parameters {
            Some(inbox) => self.read_parameters(inbox, wanted)?,
            None if wanted > 0 => {
                return Err(invalid(format!("the statement takes {wanted} parameters, and has none")));
            }
            None => 1,
        };
        if rows > 1 && statements.iter().any(controls_transaction) {
            return Err(invalid("a batch is one transaction, so it cannot hold BEGIN, COMMIT or ROLLBACK".into()));
        }
        let is_refresh = is_script && sql.contains(DBT_REFRESH_MARK) && !statements.iter().any(controls_transaction);
        let is_atomic = rows > 1 || is_refresh && !self.in_transaction();
        let shown = shown(&statements);
        self.start_recording(origin, if rows == 0 { vec![sql.to_owned()] } else { texts });
        let script = |session: &mut Self, outbox: &mut Outbox, row| {
            statements.iter().enumerate().try_for_each(|(index, statement)| {
                if is_script && !is_atomic {
                    session.report_progress(statement.position, outbox)?;
                }
                session.trail.enter(statement.position);
                let encoding = (Some(index) == shown).then_some(encoding);
                session.retrying(|session| session.run(*statement, row, encoding, outbox)).inspect_err(|_| {
                    if statement.continues_alter {
                        session.abort_transaction();
                    }
                })
            })
        };
        match (rows, shown) {
            (0, Some(index)) => {
                self.run_for_no_rows(statements[index], encoding, outbox)?;
                self.trail.skip();
            }
            (1, _) if !is_atomic => {
                return self.answer_once((sql, &statements), Ask::Rows(encoding), outbox, |session, outbox| {
                    script(session, outbox, 0)?;
                    session.announce(None, outbox)
                });
            }
            _ => {
                self.atomically(outbox, |session, outbox| (0..rows).try_for_each(|row| script(session, outbox, row)))?
            }
        }
        self.announce(None, outbox)
    }

    /// The text of each statement, as DuckDB has split the script. A lone statement's is all that the client sent.
    fn texts(&mut self, sql: &str, statements: &[Statement]) -> Result<Vec<String>, Failure> {
        let Some(last) = statements.last().filter(|last| last.position > 0) else { return Ok(vec![sql.to_owned()]) };
        let trimmed = |text: String| text.trim_matches(|c: char| c == ';' || c.is_ascii_whitespace()).to_owned();
        self.engine(|connection| (0..=last.position).map(|at| connection.text_at(at).map(trimmed)).collect())
    }

    pub fn start_recording(&mut self, origin: Option<Origin>, texts: Vec<String>) {
        let Some(origin) = origin else { return };
        let is_lone = texts.len() == 1;
        self.trail.begin(origin, self.caller.principal(), self.node.spec.id.clone(), texts);
        if is_lone {
            self.trail.enter(0);
        }
    }

    /// The sidecar hears of a statement before it runs, so that it can record it if this node is lost.
    fn report_progress(&mut self, position: usize, outbox: &mut Outbox) -> Result<(), Failure> {
        self.store_committed();
        let Some(progress) = self.trail.advance(position) else { return Ok(()) };
        outbox.notify(Reply::Progress(Box::new(progress)))?;
        outbox.flush()
    }

    fn read_parameters(&mut self, inbox: &Inbox, wanted: usize) -> Result<usize, Failure> {
        let upload = Upload::open(inbox, &self.control, Purpose::Parameters)?;
        if upload.columns() != wanted {
            return Err(invalid(format!("the statement takes {wanted} parameters, and has {}", upload.columns())));
        }
        self.with_upload(upload, |session| {
            session.run_own(&format!("FROM {UPLOAD}"))?;
            session.engine(|connection| connection.keep_parameters())
        })
    }

    /// An empty batch runs nothing, but is authorized and has the statement's columns all the same.
    fn run_for_no_rows(
        &mut self,
        statement: Statement,
        encoding: Encoding,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        let returns_rows = self.bind_only(statement)?.is_some_and(|bound| bound.returns_rows);
        self.announce(returns_rows.then_some(encoding), outbox)
    }

    /// Makes `work` all or nothing.
    fn atomically(
        &mut self,
        outbox: &mut Outbox,
        mut work: impl FnMut(&mut Self, &mut Outbox) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.in_transaction() {
            return work(self, outbox).inspect_err(|_| {
                if self.tally.said_writing {
                    self.abort_transaction();
                }
            });
        }
        let commit = self.parse_one("COMMIT")?;
        self.retrying(|session| {
            session.run_own("BEGIN")?;
            work(session, outbox).and_then(|()| session.commit(commit, outbox)).inspect_err(|_| session.roll_back())
        })
    }

    /// DuckDB has no savepoints, so the only way to undo the steps before a failure is to undo all.
    pub fn abort_transaction(&mut self) {
        self.end_statement(true);
        self.connection.abort_transaction();
    }

    /// Runs `work` again while it loses the race to commit, if it is its own transaction and has sent no result.
    fn retrying(&mut self, mut work: impl FnMut(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        let (rows, mut attempt) = (self.tally.rows, 1);
        let repeatable = !self.in_transaction();
        loop {
            match work(self) {
                Err(failure) if failure.kind == FailureKind::Conflict && repeatable && attempt < CONFLICT_ATTEMPTS => {
                    if self.tally.said_started {
                        return Err(failure);
                    }
                    self.end_statement(true);
                    self.tally.rows = rows;
                    self.trail.restart();
                    let ceiling = (10 << attempt).min(LONGEST_PAUSE_MS);
                    thread::sleep(Duration::from_millis(RandomState::new().hash_one(attempt) % ceiling));
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }
}
