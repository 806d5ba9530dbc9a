//! The node link: length-prefixed frames between a sidecar and a node.
//!
//! One stream is one DuckDB connection and one principal. Closing it interrupts the statement and rolls back.
//! Each request but `Cancel` and `EndOfUpload` is answered by any number of frames and then exactly one
//! [`Reply::Done`]. Requests may be sent ahead. A failed `Login` or `Restore` ends the link, so that nothing behind it runs.

mod frame;

use qod_policy::quote_identifier;
use serde::{Deserialize, Serialize};

use crate::audit::{Origin, Progress};
use crate::{Failure, Secret};
pub use frame::{ArrowMessage, Frame, MAX_FRAME_BYTES};

/// From sidecar to node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The first request of a session's stream. Later ones renew the handle, and must name the same principal.
    Login { handle: Secret },
    /// Brings the connection's `USE` and settings to those that the session had elsewhere.
    Restore(SessionState),
    /// Binds without running. Answered by `Started`, the result's schema, and then the parameters' schema.
    Describe { sql: String },
    /// Runs each statement of `sql`, and sends the last one's result. With `parameters`, an upload follows, and the
    /// statement runs once for each of its rows, all or nothing. Only qod's own statements have no `origin`.
    Execute { sql: String, encoding: Encoding, parameters: bool, origin: Option<Origin> },
    /// An upload follows, and goes into one table in one statement.
    Ingest {
        #[serde(flatten)]
        ingest: Ingest,
        origin: Option<Origin>,
    },
    /// Fails as `Denied` unless the statements behind these receipts would be authorized in the same way at this
    /// version, and as `Unavailable` if the node cannot tell.
    Recheck { receipts: Vec<Receipt>, policy_version: u64 },
    /// Ends an upload: a schema frame and any number of batch frames. A request that fails is answered at once, and
    /// the rest of its upload is dropped.
    EndOfUpload,
    /// Interrupts the request under way, if there is one, and keeps the connection.
    Cancel,
    /// Voids verdicts older than this, and ends running statements that the new ones refuse. Needs no login.
    Invalidate { policy_version: u64 },
    /// Gives the node another share of its host. It shrinks once its statements allow. Needs no login.
    Resize(Share),
    /// Turns new work away as `Unavailable`, and is answered once no request or transaction is open. Needs no login.
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub memory_mib: u32,
    pub spill_mib: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Arrow,
    /// DuckDB's own serialization of types and chunks, as Quack carries it.
    Chunks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ingest {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub table: String,
    pub temporary: bool,
    pub mode: IngestMode,
}

impl Ingest {
    pub fn target(&self) -> String {
        let parts = [self.catalog.as_deref(), self.schema.as_deref(), Some(&self.table)];
        parts.into_iter().flatten().map(quote_identifier).collect::<Vec<_>>().join(".")
    }

    /// The SQL that it amounts to, by which it is routed and recorded.
    pub fn summary(&self) -> String {
        let (target, temporary) = (self.target(), if self.temporary { " TEMPORARY" } else { "" });
        match self.mode {
            IngestMode::Append => format!("INSERT INTO {target} BY NAME FROM <upload>"),
            IngestMode::Create => format!("CREATE{temporary} TABLE {target} AS FROM <upload>"),
            IngestMode::Replace => format!("CREATE OR REPLACE{temporary} TABLE {target} AS FROM <upload>"),
            IngestMode::CreateOrAppend => {
                format!("CREATE{temporary} TABLE IF NOT EXISTS {target}, then INSERT BY NAME FROM <upload>")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IngestMode {
    Create,
    /// Columns are matched by name.
    Append,
    CreateOrAppend,
    Replace,
}

/// From node to sidecar.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// Sent once, before the request can commit anything. Until then, losing the node has changed nothing.
    Writing,
    /// The last statement is bound and authorized; `class` is the highest so far. With `returns_rows`, a schema and
    /// data follow.
    Started {
        class: Class,
        returns_rows: bool,
    },
    /// Sent before the rows that it stands for, if the request has an origin.
    Authorized(Receipt),
    /// What the statement under way touches, for its record in case the node is lost. Sent before it has any effect.
    Bound {
        objects: Vec<String>,
        snapshot: Option<u64>,
    },
    /// Sent before each statement of a script, if the request has an origin.
    Progress(Box<Progress>),
    Done(Done),
}

/// How a result was authorized, so that rows which wait in the sidecar can be withheld after a revoke.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// The node's key for what the statement was allowed.
    pub statement: u64,
    /// The [digest](crate::verdict::VerdictReply::digest) of the verdict that allowed it.
    pub verdict: u64,
    pub policy_version: u64,
}

/// What a statement does, as its bound plan shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Touches only the session: `USE`, `SET`, `BEGIN`, or a query of no table. Any node serves it.
    #[default]
    Session,
    Read,
    Write,
    Ddl,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub failure: Option<Failure>,
    /// The highest class among the statements that were bound.
    pub class: Class,
    /// Rows returned or changed.
    pub rows: u64,
    /// The tables, views and files that the request touched.
    pub objects: Vec<String>,
    /// The session's state, if the request changed it.
    pub state: Option<SessionState>,
    /// The node is stopping, and ran no part of the request.
    pub turned_away: bool,
    /// The request has committed something, which its failure does not undo.
    pub committed: bool,
    pub in_transaction: bool,
    /// The connection holds a temporary object, a variable or a SQL `PREPARE`, which cannot follow the session.
    pub pinned: bool,
    /// A `Describe` has read rows, to find the columns of a PIVOT or of a file.
    #[serde(default)]
    pub scanned: bool,
    /// The newest snapshot that the request's statements scan.
    #[serde(default)]
    pub snapshot: Option<u64>,
    /// The answer came from the node's result cache.
    pub cached: bool,
    /// The request met a fatal error, and the node is about to exit.
    #[serde(default)]
    pub exiting: bool,
    #[serde(default)]
    pub progress: Box<Progress>,
}

/// What follows a session from node to node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionState {
    /// Settings by name, `search_path` among them. One that is absent has its default.
    pub settings: std::collections::BTreeMap<String, String>,
}
