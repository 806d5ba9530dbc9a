//! `qod.duckdb_extension`: authorizes each statement inside stock DuckDB, and serves a node's link.

mod ffi;
mod functions;
mod gates;
mod lake;
mod node;

use duckdb::ffi::duckdb_database;

/// What `LOAD qod` does. No connection is confined by it.
fn load(database: duckdb_database) -> Result<(), String> {
    let instance = ffi::Instance::of(database);
    lake::history::forget_all();
    instance.install_gates()?;
    functions::register(instance)?;
    if node::register(database) { Ok(()) } else { Err("cannot add the node's functions".to_owned()) }
}
