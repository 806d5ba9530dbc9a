//! Asks the DuckLake catalog for its latest snapshot, whoever committed it, and stops the node if the catalog has been
//! restored to an earlier state.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qod_policy::quote_literal;
use qod_protocol::node::DatabaseSpec;

use crate::ffi::engine::{self, Connection, Database, EngineError};
use crate::lake::restore;

const LATEST_ID: &str = "SELECT max(snapshot_id) FROM public.ducklake_snapshot";
const FOLLOW_EVERY: Duration = Duration::from_millis(250);
/// How long a statement waits behind another's question before it does without an answer.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct LatestSnapshot {
    /// The name of the metadata catalog, as a literal.
    catalog: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Not confined: it runs nothing but these queries.
    connection: Option<Connection>,
    /// When the last question was put, and its answer.
    last: Option<(Instant, Option<u64>)>,
}

impl LatestSnapshot {
    pub fn new(database: &DatabaseSpec) -> Self {
        Self { catalog: quote_literal(&database.metadata_catalog()), state: Mutex::default() }
    }

    /// Keeps up with the snapshots that statements see, for as long as the process lives. An idle node asks nothing.
    pub fn follow(&self, database: &Database) {
        loop {
            thread::sleep(FOLLOW_EVERY);
            if restore::take_in_use() {
                self.get(database);
            }
        }
    }

    /// No older than any commit that finished before this call. Callers that wait together share one question.
    pub fn get(&self, database: &Database) -> Option<u64> {
        let called = Instant::now();
        let mut state = self.state.try_lock_for(PATIENCE)?;
        if state.last.is_none_or(|(asked, _)| asked <= called) {
            // A failure is left for the statement to meet and report, as it now has to run.
            state.last = Some((Instant::now(), self.ask(database, &mut state.connection).ok()));
        }
        state.last?.1
    }

    /// Only its id, for a transaction that has already made sure that the catalog has not been restored.
    pub fn id(&self, database: &Database) -> Option<u64> {
        let values = self.query(database, &mut self.state.try_lock_for(PATIENCE)?.connection, LATEST_ID).ok()?;
        values.first().map(|id| id.cast_unsigned())
    }

    fn ask(&self, database: &Database, kept: &mut Option<Connection>) -> Result<u64, EngineError> {
        if let Some(snapshot) = restore::unchanged(&self.query(database, kept, &restore::quick_query())?) {
            return Ok(snapshot);
        }
        let values = self.query(database, kept, &restore::latest_query())?;
        let values = values.try_into().map_err(|_| EngineError("the catalog has no snapshot".into()))?;
        let Some(snapshot) = restore::note_latest(values) else {
            eprintln!("the catalog has been restored to an earlier state, so this node starts again with empty caches");
            engine::exit(1)
        };
        Ok(snapshot)
    }

    fn query(&self, database: &Database, kept: &mut Option<Connection>, sql: &str) -> Result<Vec<i64>, EngineError> {
        let mut connection = kept.take().map_or_else(|| Connection::open(database), Ok)?;
        let catalog = &self.catalog;
        connection.run(&format!("FROM system.main.postgres_query({catalog}, '{sql}', use_transaction = false)"))?;
        let values = connection.numbers()?;
        connection.end(false)?;
        connection.clear();
        *kept = Some(connection);
        Ok(values)
    }
}
