//! A link that has logged in: its confined connection, and the steps that every request takes on it.

use std::collections::{BTreeSet, HashSet};
use std::mem;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use qod_protocol::audit::{ALL_OBJECTS_BYTES, Effect, recordable};
use qod_protocol::link::{Class, Done, SessionState};
use qod_protocol::{Failure, FailureKind};

use super::audit::AuditTrail;
use super::caller::Caller;
use super::commit::Uncommitted;
use super::control::{Confined, Control};
use super::handles::Handle;
use super::{Node, errors, settings, workers};
use crate::ffi::engine::{Connection, EngineError, Statement, Transaction};
use crate::ffi::resources;
use crate::gates::{Guard, Record, Writes};
use crate::lake::restore;

pub struct Session {
    pub node: Arc<Node>,
    pub control: Arc<Control>,
    pub connection: Connection,
    pub caller: Arc<Caller>,
    pub guard: Arc<Guard>,
    pub state: SessionState,
    pinned: bool,
    pub has_pivot_types: bool,
    /// DuckDB has said that the process cannot go on.
    pub is_broken: bool,
    pub uncommitted: Uncommitted,
    pub trail: AuditTrail,
    pub tally: Tally,
}

/// What the current request has done so far.
#[derive(Default)]
pub struct Tally {
    pub class: Class,
    pub rows: u64,
    pub state_changed: bool,
    pub committed: bool,
    pub said_writing: bool,
    pub said_started: bool,
    /// A write has been set going, and has not succeeded yet.
    pub is_mid_write: bool,
    pub cached: bool,
    /// The objects whose rows have been read to find a statement's columns.
    pub scanned: Option<BTreeSet<String>>,
    /// That of the Arrow result, once it has been sent.
    pub schema: Option<SchemaRef>,
    /// Those that have been sent, by their statement's key.
    pub receipts: HashSet<u64>,
    /// The earlier steps of the statement under way.
    pub pivot_steps: Vec<Record>,
    snapshot: Option<u64>,
    is_describing: bool,
    began_in_transaction: bool,
    has_been_in_transaction: bool,
    turned_away: bool,
    pub objects: BTreeSet<String>,
}

/// What the gates saw of the statement that was just bound.
pub struct Seen {
    pub pins: bool,
    pub settings: Vec<String>,
    pub writes: Writes,
}

impl Session {
    pub fn open(node: Arc<Node>, control: Arc<Control>, handle: Handle) -> Result<Self, Failure> {
        let told = |error| errors::for_client(error, &node.spec.database);
        let mut connection = Connection::open(&node.database).map_err(told)?;
        settings::go_home(&mut connection, &node.spec.database).map_err(told)?;
        let caller = Arc::new(Caller::new(node.verdicts.clone(), node.spec.role, handle));
        let guard = Guard::confine(connection.handle(), caller.clone())
            .map_err(|error| Failure::new(FailureKind::Internal, error.to_string()))?;
        if !resources::hook_tasks(connection.handle(), workers::link_id(&control), workers::on_task) {
            return Err(Failure::new(FailureKind::Internal, "the node cannot set up a connection"));
        }
        let interrupter = connection.interrupter();
        control.confined.get_or_init(|| Confined { interrupter, caller: caller.clone(), guard: guard.clone() });
        let (state, uncommitted, trail, tally) = Default::default();
        Ok(Self {
            node,
            control,
            connection,
            caller,
            guard,
            state,
            pinned: false,
            has_pivot_types: false,
            is_broken: false,
            uncommitted,
            trail,
            tally,
        })
    }

    pub fn in_transaction(&mut self) -> bool {
        self.connection.transaction() != Transaction::QOD_NODE_AUTOCOMMIT
    }

    pub fn is_bound_here(&mut self) -> bool {
        self.pinned || self.tally.said_writing || self.in_transaction()
    }

    /// The first step of each request that runs statements.
    pub fn begin(&mut self, describing: bool) -> Result<(), Failure> {
        (self.tally.is_describing, self.tally.began_in_transaction) = (describing, self.in_transaction());
        let bound_here = self.is_bound_here();
        self.node.links.enter(&self.control, bound_here).inspect_err(|_| self.tally.turned_away = true)?;
        self.caller.begin_request(describing)
    }

    /// The last step of every request.
    pub fn conclude(&mut self, outcome: Result<(), Failure>) -> Done {
        let failure = outcome.err();
        self.end_statement(failure.is_some());
        // The sidecar sends such a request again elsewhere, so a transaction that it began must not stay here.
        if failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::WrongNode)
            && !self.tally.began_in_transaction
        {
            self.roll_back();
        }
        // They hold values that were read, and the connection may go to the user's next session.
        if self.has_pivot_types && !self.in_transaction() {
            self.has_pivot_types = self.connection.drop_pivot_types().is_err();
            self.pinned |= self.has_pivot_types;
        }
        self.connection.clear();
        self.store_committed();
        let can_commit = self.connection.transaction() == Transaction::QOD_NODE_OPEN;
        let progress = Box::new(self.trail.finish(failure.is_some(), can_commit));
        let tally = mem::take(&mut self.tally);
        Done {
            failure,
            class: tally.class,
            rows: tally.rows,
            objects: tally.objects.into_iter().collect(),
            state: tally.state_changed.then(|| self.state.clone()),
            turned_away: tally.turned_away,
            committed: tally.committed,
            in_transaction: self.in_transaction(),
            pinned: self.pinned,
            scanned: tally.is_describing && tally.scanned.is_some(),
            snapshot: tally.snapshot,
            cached: tally.cached,
            exiting: false,
            progress,
        }
    }

    /// Calls the engine, and gives an error its truest cause: a stop, then a refusal, then what DuckDB said.
    pub fn engine<T>(&mut self, call: impl FnOnce(&mut Connection) -> Result<T, EngineError>) -> Result<T, Failure> {
        call(&mut self.connection).map_err(|error| {
            self.is_broken |= errors::is_fatal(&error);
            if error.0.contains(restore::NO_SNAPSHOT) {
                // If the catalog has been restored, the node stops here, and the statement goes to its successor.
                self.node.latest.get(&self.node.database);
            }
            let (_, refusal) = self.take_report();
            let told = errors::for_client(error, &self.node.spec.database);
            match self.control.check() {
                Err(stop) if told.kind != FailureKind::OutcomeUnknown => stop,
                _ => refusal.unwrap_or(told),
            }
        })
    }

    /// Takes a statement through the gates, by `describe` or `start`.
    pub fn bind<T>(
        &mut self,
        call: impl FnOnce(&mut Connection) -> Result<T, EngineError>,
    ) -> Result<(T, Seen), Failure> {
        self.control.check()?;
        self.tally.has_been_in_transaction |= self.in_transaction();
        let bound_here = self.is_bound_here() || self.tally.has_been_in_transaction;
        self.caller.set_bound_here(bound_here);
        let bound = self.engine(call)?;
        let (seen, _) = self.take_report();
        self.control.check()?;
        let objects = self.trail.objects().unwrap_or(&self.tally.objects);
        if recordable(objects).count() < objects.len() {
            let most = ALL_OBJECTS_BYTES >> 20;
            let message = format!("the names of this statement's tables and files take over {most} MiB; use fewer");
            return Err(errors::invalid(message));
        }
        Ok((bound, seen))
    }

    /// Authorizes a statement that was bound earlier, and says whether it would be bound the same way now.
    pub fn pass_again(&mut self, record: &Record) -> Result<bool, Failure> {
        self.caller.set_bound_here(false);
        let passed = self.guard.pass_again(record);
        self.take_report();
        passed
    }

    fn take_report(&mut self) -> (Seen, Option<Failure>) {
        let mut report = self.guard.take_report();
        // A statement that commits by itself is judged by the lookup tables as it found them, as in PostgreSQL.
        if report.class < Class::Write || !self.in_transaction() {
            report.expectations.policy_inputs.clear();
            report.expectations.policy_names.clear();
        }
        self.tally.class = self.tally.class.max(report.class);
        self.tally.snapshot = self.tally.snapshot.max(report.snapshot);
        self.trail.note(&report.objects, report.snapshot);
        self.tally.is_mid_write |= report.writes.has_started;
        if report.writes.has_started && report.writes.outlasts_rollback() {
            self.trail.took_effect(Effect::Unknown);
        }
        self.tally.objects.extend(report.objects);
        if report.samples_file {
            self.tally.scanned = Some(self.tally.objects.clone());
        }
        self.uncommitted.expectations.extend(report.expectations);
        (Seen { pins: report.pins, settings: report.settings, writes: report.writes }, report.refusal)
    }

    /// Notes what a statement that has succeeded leaves on the connection.
    pub fn keep(&mut self, seen: &Seen) -> Result<(), Failure> {
        self.pinned |= seen.pins;
        seen.settings.iter().try_for_each(|name| self.note_setting(name))
    }

    pub fn end_statement(&mut self, failed: bool) {
        self.caller.end_statement();
        // A listing binds each view as it runs, and goes on past those that are refused.
        self.guard.take_report();
        if let Err(EngineError(message)) = self.connection.end(failed) {
            eprintln!("cannot end a statement: {message}");
        }
        if !self.in_transaction() {
            self.forget_transaction();
        }
    }

    /// A commit has taken its own records by now, so what is left was rolled back.
    fn forget_transaction(&mut self) {
        self.uncommitted = Uncommitted::default();
        self.trail.end_transaction(Effect::RolledBack, None);
    }

    pub fn parse_one(&mut self, sql: &str) -> Result<Statement, Failure> {
        let statements = self.engine(|connection| connection.parse(sql))?;
        statements.first().copied().ok_or_else(|| Failure::new(FailureKind::Internal, "the statement is empty"))
    }

    /// Runs a statement that the node wrote, through the gates like any other. Its result stays open.
    pub fn run_own(&mut self, sql: &str) -> Result<Seen, Failure> {
        let statement = self.parse_one(sql)?;
        let (_, seen) = self.bind(|connection| connection.start(statement, 0))?;
        self.engine(|connection| connection.open_result())?;
        Ok(seen)
    }

    /// Needs no verdict and heeds no cancel, so that it always happens.
    pub fn roll_back(&mut self) {
        self.end_statement(true);
        if let Err(EngineError(message)) = self.connection.roll_back() {
            eprintln!("cannot roll back: {message}");
        }
        self.forget_transaction();
    }
}
