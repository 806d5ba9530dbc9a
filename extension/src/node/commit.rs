//! Takes a write to its commit: authorizes it once more, and puts its audit records in the catalog's outbox.
//!
//! A DuckLake commit carries its records in its own Postgres transaction. Any other write has them stored before it
//! takes effect, as `unknown`, and again once it has.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use qod_policy::quote_literal;
use qod_protocol::audit::{Batch, Effect, OUTBOX};
use qod_protocol::{Failure, FailureKind};

use super::authorizations::WriteAuthorizations;
use super::session::Session;
use super::{audit, errors};
use crate::ffi::Context;
use crate::ffi::engine::Connection;
use crate::gates::Writes;
use crate::lake::commit::{self, Expectations, Finish};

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
    /// Comes between binding a write and running it.
    pub fn prepare_write(&mut self, writes: &Writes) -> Result<(), Failure> {
        if !writes.catalogs.is_empty() {
            let verdict = self.caller.in_use().map_or_else(|| self.caller.current(), Ok)?;
            for record in self.tally.pivot_steps.iter().cloned().chain([self.guard.record()]) {
                self.uncommitted.authorizations.add(record, &verdict);
            }
            self.uncommitted.elsewhere |= writes.catalogs.iter().any(|name| !name.is(&self.node.spec.database.name));
        }
        let mut ahead = if writes.file || writes.upkeep { self.trail.intent() } else { Batch::default() };
        ahead.statements.extend(self.trail.take_overflow());
        self.store(&ahead)
    }

    /// Runs `commit` while no other session of this node is committing, unless access has been revoked.
    pub fn in_turn<T>(&mut self, commit: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        let (node, records) = (self.node.clone(), self.trail.for_commit());
        // This may have to ask a manager, which others should not wait for.
        self.authorize_commit()?;
        if self.uncommitted.elsewhere {
            let mut intent = records.clone();
            audit::settle(&mut intent, Effect::Unknown, None);
            self.store(&intent)?;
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
        if let Err(failure) = self.store(&unstored) {
            eprintln!("cannot store an audit record: {failure}");
        }
    }

    fn store(&self, records: &Batch) -> Result<(), Failure> {
        let Some(insert) = insert(records)? else { return Ok(()) };
        let database = &self.node.spec.database;
        let (catalog, insert) = (quote_literal(&database.metadata_catalog()), quote_literal(&insert));
        let sql = format!("CALL system.main.postgres_execute({catalog}, {insert}, use_transaction = false)");
        Connection::open(&self.node.database).and_then(|mut connection| connection.run(&sql)).map_err(|error| {
            let cause = errors::for_client(error, database).kind;
            let kind = if cause == FailureKind::Exhausted { cause } else { FailureKind::Unavailable };
            Failure::new(kind, "the catalog's Postgres did not store the audit record of this write; try again")
        })
    }
}

/// In hex, users' text is safe from quoting, and from all that matches words in a commit's SQL or in its errors.
fn insert(records: &Batch) -> Result<Option<String>, Failure> {
    if records.statements.is_empty() && records.transactions.is_empty() {
        return Ok(None);
    }
    let json = serde_json::to_vec(records).map_err(|error| Failure::new(FailureKind::Internal, error.to_string()))?;
    let digits = json.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let hex: String = digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect();
    Ok(Some(format!("INSERT INTO {OUTBOX} (batch) VALUES (decode('{hex}', 'hex'));")))
}
