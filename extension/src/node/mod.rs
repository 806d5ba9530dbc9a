//! The node server: `qod_serve` turns a locked DuckDB into a node, which runs a sidecar's requests under the gates.

mod audit;
mod authorizations;
mod caller;
mod commit;
mod control;
mod describe;
mod errors;
mod execute;
mod handles;
mod ingest;
mod links;
mod memory;
mod outbox;
mod results;
mod server;
mod session;
mod settings;
mod snapshot;
mod statement;
mod sweep;
mod upload;
mod verdicts;
mod workers;

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use qod_protocol::link::Share;
use qod_protocol::node::{NodeSpec, SERVING, Serve};

use crate::ffi::Instance;
use crate::ffi::crash;
pub use crate::ffi::engine::register;
use crate::ffi::engine::{self, Database};
use crate::gates;

/// What all of a node's links share.
struct Node {
    database: Database,
    spec: NodeSpec,
    handles: handles::Handles,
    verdicts: Arc<verdicts::Verdicts>,
    results: Option<results::Results>,
    receipts: authorizations::Receipts,
    latest: snapshot::LatestSnapshot,
    links: links::Links,
    memory: &'static memory::Memory,
    /// A share of the host that is not in force yet, and when it came.
    new_share: Mutex<Option<(Share, Instant)>>,
    /// Commits to a catalog race for one snapshot id, and each loser starts over. A node's own take turns instead.
    commit_turn: Mutex<()>,
}

/// Starts serving on background threads. The process then lasts until the console's input closes.
pub fn serve(database: Database, configuration: &[u8]) -> Result<(), String> {
    // serde's own message would quote the text, which holds secrets.
    let Serve { spec, socket, verdict_urls, timeouts } =
        serde_json::from_slice(configuration).map_err(|_| "qod_serve takes a node's configuration as JSON")?;
    let handles = handles::Handles::new(&spec)?;
    gates::arm(database.raw()).map_err(|error| error.to_string())?;
    Instance::of(database.raw()).hook_catalog()?;
    let listener =
        UnixListener::bind(&socket).map_err(|error| format!("cannot listen on {}: {error}", socket.display()))?;

    let verdicts = Arc::new(verdicts::Verdicts::new(verdict_urls, timeouts.verdict_lifetime(), &spec.database.sources));
    let memory = memory::Memory::install(&database, &spec.limits).map_err(|error| error.to_string())?;
    crash::install_handler().map_err(|error| error.to_string())?;
    let (receipts, links, new_share, commit_turn) = Default::default();
    let (results, latest) = (results::Results::new(&spec), snapshot::LatestSnapshot::new(&spec.database));
    let node = Arc::new(Node {
        database,
        spec,
        handles,
        verdicts,
        results,
        receipts,
        latest,
        links,
        memory,
        new_share,
        commit_turn,
    });
    let watched = node.clone();
    spawn("qod-revoke", move || watched.links.watch_verdicts()).map_err(|error| error.to_string())?;
    let swept = node.clone();
    spawn("qod-sweep", move || sweep::for_ever(&swept)).map_err(|error| error.to_string())?;
    let followed = node.clone();
    spawn("qod-snapshot", move || followed.latest.follow(&followed.database)).map_err(|error| error.to_string())?;
    spawn("qod-memory", || memory::watchdog::run(memory)).map_err(|error| error.to_string())?;
    spawn("qod-accept", move || server::accept(&node, &listener)).map_err(|error| error.to_string())?;
    engine::exit_with_the_console();
    println!("{SERVING}");
    Ok(())
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // DuckDB's parser and binder recurse as deep as a statement nests, and count on a main thread's stack.
    thread::Builder::new().name(name.into()).stack_size(16 << 20).spawn(work).map(drop)
}
