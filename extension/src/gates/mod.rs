//! The Rust side of the three gates. The shim reports what a statement does, and a connection's [`Guard`] answers
//! from its principal's verdict and keeps the record.

mod guard;
mod links;
mod record;
mod report;
#[cfg(test)]
mod simulation;
mod sources;
mod tables;
mod transaction;

use std::sync::Arc;

use duckdb::ffi::duckdb_database;
use qod_policy::{
    Action, FileUse, Listing, Name, Pattern, Protection, Refusal, Request, Shown, SourceWrite, TableName, TableUse,
    Verdict,
};
use qod_protocol::link::Class;
use qod_protocol::node::NodeRole;
use qod_protocol::{Failure, FailureKind};

pub use guard::{Fixed, Guard, NESTED_REHEARSAL, Rehearsal};
pub use record::Record;
pub use report::{Report, Writes};
pub use sources::RowIds;
pub use tables::FoundTable;

use crate::ffi::Instance;
use crate::lake::former_code::CodeName;
use crate::lake::history::CatalogVersion;
use crate::lake::lookups::Lookups;

/// Where a connection's verdicts come from.
pub trait Authority: Send + Sync {
    /// Asked once for each statement.
    fn verdict(&self) -> Result<Arc<Verdict>, Failure>;

    /// Asked once a statement is bound and authorized, before it runs.
    fn admit(&self, _class: Class) -> Result<(), Failure> {
        Ok(())
    }

    /// Asked as a COMMIT is bound, with the verdicts that its transaction has written under. A node checks each write later.
    fn admit_commit(&self, _written_under: &[Arc<Verdict>]) -> Result<(), Failure> {
        self.verdict().map(drop)
    }

    /// Asked last, of a write. Any thread may then carry it out. Says whether it is to run, and not only to be described.
    fn start_write(&self, _report: &Report) -> Result<bool, Failure> {
        Ok(false)
    }
}

/// Whether a node of this role takes a statement of a session that is free to go elsewhere.
pub fn admit(role: NodeRole, class: Class) -> Result<(), Failure> {
    let refusal = match (role, class) {
        (NodeRole::Readonly, Class::Write | Class::Ddl) => "this node is readonly, and the statement writes",
        (NodeRole::Writeonly, Class::Read) => "this node is writeonly, and the statement only reads",
        _ => return Ok(()),
    };
    Err(Failure::new(FailureKind::WrongNode, refusal))
}

/// Puts gate 1 on every function.
pub fn arm(database: duckdb_database) -> Result<(), String> {
    Instance::of(database).arm()
}

/// The place of a table among those that the statement has identified.
type TableHandle = usize;

/// What the shim asks. qod_shim.h has the same list.
pub enum Question<'a> {
    Begin {
        transaction: u64,
        sql: &'a str,
    },
    /// The catalogs that the transaction has used before this statement. Only a DuckLake has a version.
    Opened(Vec<(Name, Option<CatalogVersion>)>),
    Finish,
    /// The tables that this is a staging name of.
    Originals(TableName),
    Commit {
        transaction: u64,
    },
    Pin,
    User,
    May(Request),
    /// Answered with a handle.
    Identify(FoundTable, Action),
    MayUse(TableHandle, TableUse),
    NewName {
        table: FoundTable,
        replaced: Vec<TableHandle>,
    },
    FormerCode(CodeName, Pattern),
    FormerColumns(FoundTable),
    RefuseIfChanged(Refusal, Lookups),
    Snapshot(u64),
    File {
        path: &'a str,
        used: FileUse,
        matches: Vec<&'a str>,
    },
    FileTable(&'a str),
    Protection(TableHandle),
    BrokenPolicy(TableName, &'a str),
    /// A policy that is in force does not allow what has happened.
    Refuse(Refusal),
    SourceWrite(TableHandle, SourceWrite, RowIds),
    /// SQL that a source is to run as it is.
    PassThrough {
        sql: &'a str,
        joins_transaction: bool,
    },
    ListedRow(&'static Listing, Vec<&'a str>),
    ListedTable(&'static Listing, TableHandle),
    StoredText(Vec<&'a str>),
    ColumnType(&'a str),
    MacroDefault(&'a str),
    DropSchema(&'a str),
    TypeChange(&'a str, &'a str),
    ReadForWrite {
        table: u64,
        snapshot: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    User,
    Policy,
    /// Stored SQL that the statement does not name.
    StoredSql,
    /// The statement does not do what is asked about, so nothing is recorded.
    Probe,
}

pub enum Answer {
    Yes,
    Restricted,
    /// Restricted, with access that has changed during the transaction.
    ChangedAccess,
    Texts(Vec<String>),
    Protection(Protection),
    /// With the oids that take the place of DuckDB's.
    Row(Shown, Vec<(&'static str, u64)>),
}
