//! The part of a session that follows it from node to node: its search path and settings.

use qod_policy::{quote_identifier, quote_literal};
use qod_protocol::Failure;
use qod_protocol::link::SessionState;
use qod_protocol::node::DatabaseSpec;

use super::session::Session;
use crate::ffi::Context;
use crate::ffi::engine::{Connection, EngineError};

pub const SEARCH_PATH: &str = "search_path";

/// Puts a connection in the database's default schema. That need not exist, since someone has to be able to log in and
/// create it again. To start in `main` meanwhile would give its names to whatever is there.
pub fn go_home(connection: &mut Connection, database: &DatabaseSpec) -> Result<(), EngineError> {
    Context::of(connection.handle()).use_schema(&database.name, &database.default_schema).map_err(EngineError)
}

impl Session {
    pub fn restore(&mut self, state: SessionState) -> Result<(), Failure> {
        if self.state.settings.contains_key(SEARCH_PATH) && !state.settings.contains_key(SEARCH_PATH) {
            self.reset_search_path()?;
        }
        let dropped = self.state.settings.keys().filter(|it| *it != SEARCH_PATH && !state.settings.contains_key(*it));
        let mut statements = Vec::from_iter(dropped.map(|name| format!("RESET SESSION {}", quote_identifier(name))));
        let changed = state.settings.iter().filter(|(name, value)| self.state.settings.get(*name) != Some(value));
        statements.extend(changed.map(|(name, value)| set(name, value)));
        self.guard.set_restoring(true);
        let restored = statements.iter().try_for_each(|sql| self.run_own(sql).map(drop));
        self.guard.set_restoring(false);
        restored?;
        self.state = state;
        Ok(())
    }

    /// Records the value of a setting that a statement has just set or reset.
    pub fn note_setting(&mut self, name: &str) -> Result<(), Failure> {
        let name = name.to_ascii_lowercase();
        let name = match name.as_str() {
            "schema" => SEARCH_PATH,
            "null_order" => "default_null_order",
            name => name,
        };
        let value = self.engine(|connection| connection.setting(name))?;
        // With no search path, DuckDB falls back to its in-memory catalog rather than to the database.
        if name == SEARCH_PATH && value.is_empty() {
            self.reset_search_path()?;
        }
        if value.is_empty() {
            self.state.settings.remove(name);
        } else {
            self.state.settings.insert(name.to_owned(), value);
        }
        self.tally.state_changed = true;
        Ok(())
    }

    fn reset_search_path(&mut self) -> Result<(), Failure> {
        let node = self.node.clone();
        self.engine(|connection| go_home(connection, &node.spec.database))
    }
}

fn set(name: &str, value: &str) -> String {
    format!("SET SESSION {} = {}", quote_identifier(name), quote_literal(value))
}
