//! Takes a write to its commit: authorizes it once more, and puts its audit records in the catalog's outbox.
//!
//! A DuckLake commit carries its records in its own Postgres transaction. Any other write has them stored before it
//! takes effect, as `unknown`, and again once it has.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use qod_policy::quote_literal;
use qod_protocol::audit::{Batch, Effect, OUTBOX};
use qod_protocol::{Failure, FailureKind};

use super::authorizations::WriteAuthorizations;
use super::caller::BeforeWrite;
use super::errors::invalid;
use super::session::Session;
use super::{Node, audit, errors};
use crate::ffi::Context;
use crate::ffi::engine::Connection;
use crate::gates::{Report, Writes};
use crate::lake::commit::{self, Finish};
use crate::lake::conflicts::Expectations;

const CANCEL_CHECK: Duration = Duration::from_millis(500);

/// What the open transaction, or the statement under way, has to answer for when it commits.
#[derive(Default)]
pub struct Uncommitted {
    pub expectations: Expectations,
    authorizations: WriteAuthorizations,
    /// It has written to a catalog other than the database's DuckLake.
    elsewhere: bool,
}

impl Session {
    /// DuckDB sets a statement going in the call that binds it, so what has to come first is done from within that.
    pub fn before_write(&mut self) -> BeforeWrite {
        let (node, in_transaction, mut intent) = (self.node.clone(), self.in_transaction(), self.trail.intent());
        Box::new(move |Report { writes, objects, snapshot, .. }| {
            if writes.is_final && in_transaction && !writes.catalogs.is_empty() {
                return Err(invalid(
                    "a rollback would undo only part of this statement; make its call by itself".into(),
                ));
            }
            if !(writes.file || writes.upkeep) {
                return Ok(());
            }
            for record in &mut intent.statements {
                record.set_objects(&BTreeSet::from_iter(record.objects.iter().chain(objects).cloned()));
                record.snapshot = record.snapshot.max(*snapshot);
            }
            store(&node, &intent)
        })
    }

    /// Keeps what the commit of a write that has started will need.
    pub fn prepare_write(&mut self, writes: &Writes) -> Result<(), Failure> {
        if !writes.catalogs.is_empty() {
            let verdict = self.caller.in_use().map_or_else(|| self.caller.current(), Ok)?;
            for record in self.tally.pivot_steps.iter().cloned().chain([self.guard.record()]) {
                self.uncommitted.authorizations.add(record, &verdict);
            }
            self.uncommitted.elsewhere |= writes.catalogs.iter().any(|name| !name.is(&self.node.spec.database.name));
        }
        store(&self.node, &Batch { statements: self.trail.take_overflow(), ..Batch::default() })
    }

    /// Runs `commit` while no other session of this node is committing, unless access has been revoked.
    pub fn in_turn<T>(&mut self, commit: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        let (node, records) = (self.node.clone(), self.trail.for_commit());
        // This may have to ask a manager, which others should not wait for.
        self.authorize_commit()?;
        if self.uncommitted.elsewhere {
            let mut intent = records.clone();
            audit::settle(&mut intent, Effect::Unknown, None);
            store(&node, &intent)?;
        }
        let _turn = loop {
            self.control.check()?;
            if let Some(turn) = node.commit_turn.try_lock_for(CANCEL_CHECK) {
                break turn;
            }
        };
        let lake = (node.database, node.spec.database.name.as_str(), node.latest.id(&node.database));
        self.authorize_commit()?;
        let (connection, expected) =
            (Context::of(self.connection.handle()), mem::take(&mut self.uncommitted.expectations));
        let (committed, outcome) = commit::checked(lake, connection, expected, self.finish(records), || commit(self));
        let (snapshot, may_have_written) = (outcome.snapshot, outcome.may_have_written);
        let committed = committed.map_err(|failure| errors::of_commit(failure, outcome));
        match committed.as_ref().map_err(|failure| failure.kind) {
            Ok(_) => {
                self.tally.committed = true;
                self.uncommitted = Uncommitted::default();
                self.trail.end_transaction(Effect::Committed, snapshot);
            }
            Err(kind) if kind == FailureKind::OutcomeUnknown || (may_have_written && kind != FailureKind::Conflict) => {
                self.trail.end_transaction(Effect::Unknown, None);
            }
            Err(_) => {}
        }
        committed
    }

    fn authorize_commit(&mut self) -> Result<(), Failure> {
        let checked = self.uncommitted.authorizations.check(|| self.caller.current());
        // With no manager to ask, the client can try its COMMIT again.
        if checked.as_ref().is_err_and(|failure| failure.kind != FailureKind::Unavailable) {
            self.roll_back();
        }
        checked
    }

    /// DuckLake can take seconds over a commit that keeps losing its race, so each try is authorized.
    fn finish(&self, records: Batch) -> Finish {
        let (authorizations, caller) = (self.uncommitted.authorizations.clone(), self.caller.clone());
        Arc::new(move |snapshot| {
            authorizations.check(|| caller.current())?;
            let mut records = records.clone();
            audit::settle(&mut records, Effect::Committed, Some(snapshot));
            Ok(insert(&records)?.unwrap_or_default())
        })
    }

    /// Stores the records of what has taken effect without a DuckLake commit. A failure must not make the client think
    /// that it has not, and whatever changed something has the record from before.
    pub fn store_committed(&mut self) {
        let unstored = self.trail.take_unstored();
        if let Err(failure) = store(&self.node, &unstored) {
            eprintln!("cannot store an audit record: {failure}");
        }
    }
}

fn store(node: &Node, records: &Batch) -> Result<(), Failure> {
    let Some(insert) = insert(records)? else { return Ok(()) };
    let database = &node.spec.database;
    let (catalog, insert) = (quote_literal(&database.metadata_catalog()), quote_literal(&insert));
    let sql = format!("CALL system.main.postgres_execute({catalog}, {insert}, use_transaction = false)");
    Connection::open(&node.database).and_then(|mut connection| connection.run(&sql)).map_err(|error| {
        let cause = errors::for_client(error, database).kind;
        let kind = if cause == FailureKind::Exhausted { cause } else { FailureKind::Unavailable };
        Failure::new(kind, "the catalog's Postgres did not store the audit record of this write; try again")
    })
}

/// In hex, users' text is safe from quoting, and from all that matches words in a commit's SQL or in its errors.
fn insert(records: &Batch) -> Result<Option<String>, Failure> {
    if records.statements.is_empty() && records.transactions.is_empty() {
        return Ok(None);
    }
    let json = serde_json::to_vec(records).map_err(|error| Failure::new(FailureKind::Internal, error.to_string()))?;
    let hex = hex::encode(json);
    Ok(Some(format!("INSERT INTO {OUTBOX} (batch) VALUES (decode('{hex}', 'hex'));")))
}
