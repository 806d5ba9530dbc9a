//! The nodes of this host: keeps them running as the manager assigns them, and opens links to them.

mod exit;
mod limits;
mod process;
mod rollout;
mod supervisor;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use qod_protocol::control::{NodeReport, NodeState};
use qod_protocol::node::{Engine, NodeLimits, NodeSpec};
use qod_protocol::{Failure, FailureKind};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::link::Link;
pub(crate) use limits::free_memory_mib;
use process::Socket;

const INVALIDATE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct NodesConfig {
    pub engine: Engine,
    /// Each node gets a folder in it, for its socket and for what it spills.
    pub directory: PathBuf,
    /// The verdict listener of each manager, as `http://host:port`.
    pub verdict_urls: Vec<String>,
    /// How long a node that is to stop may take over its statements and transactions.
    pub drain_timeout: Duration,
}

/// A cheap handle; its clones share the nodes.
#[derive(Clone)]
pub struct Nodes(Arc<Host>);

struct Host {
    config: NodesConfig,
    slots: Mutex<BTreeMap<String, Slot>>,
    reports: watch::Sender<Vec<NodeReport>>,
    /// The limits of each node that is to run here, which decide the others' shares.
    limits: watch::Sender<Vec<NodeLimits>>,
    supervisors: TaskTracker,
}

/// One node's place on the host. It outlives the node's processes.
struct Slot {
    /// `None` once the node is to go.
    desired: watch::Sender<Option<NodeSpec>>,
    pool_id: Uuid,
    /// Shared by a pool's nodes, which take turns to restart so that the pool keeps serving.
    turn: Arc<tokio::sync::Mutex<()>>,
    report: NodeReport,
    /// That of the last process to become ready.
    generation: u32,
    /// It is kept at a spec that has since changed.
    outdated: bool,
    socket: Option<Arc<Socket>>,
    in_flight: Arc<AtomicU32>,
}

impl Nodes {
    pub fn new(config: NodesConfig) -> Self {
        let (slots, reports, limits) = Default::default();
        Self(Arc::new(Host { config, slots, reports, limits, supervisors: TaskTracker::new() }))
    }

    /// Starts what is new, restarts what has changed and drains what is gone. It does not wait for any of that.
    pub fn reconcile(&self, specs: &[NodeSpec]) {
        let mut slots = self.0.slots.lock();
        let specs = if self.0.supervisors.is_closed() { &[] } else { specs };
        let limits: Vec<_> = specs.iter().map(|spec| spec.limits.clone()).collect();
        if *self.0.limits.borrow() != limits {
            self.0.limits.send_replace(limits);
        }
        for (id, slot) in slots.iter() {
            let spec = specs.iter().find(|spec| spec.id == *id);
            if slot.desired.borrow().as_ref() != spec {
                slot.desired.send_replace(spec.cloned());
            }
        }
        for spec in specs {
            if !slots.contains_key(&spec.id) {
                let sibling = slots.values().find(|slot| slot.pool_id == spec.pool_id);
                let slot = Slot::new(spec, sibling.map(|slot| slot.turn.clone()).unwrap_or_default());
                let (desired, turn) = (slot.desired.subscribe(), slot.turn.clone());
                self.0.supervisors.spawn(supervisor::supervise(self.0.clone(), spec.id.clone(), desired, turn));
                slots.insert(spec.id.clone(), slot);
            }
        }
        self.0.publish(&slots);
    }

    pub fn reports(&self) -> Vec<NodeReport> {
        self.0.slots.lock().values().map(Slot::report).collect()
    }

    /// The reports as of each change of a node's state.
    pub fn watch(&self) -> watch::Receiver<Vec<NodeReport>> {
        self.0.reports.subscribe()
    }

    /// A new link to a node that is ready. It has no principal until it logs in.
    pub async fn open(&self, id: &str) -> Result<Link, Failure> {
        let (stream, in_flight) = self.reach(id).await?;
        Ok(Link::counted(stream, in_flight))
    }

    /// The bare stream of a new link, to relay for another host.
    pub async fn connect(&self, id: &str) -> Result<UnixStream, Failure> {
        Ok(self.reach(id).await?.0)
    }

    async fn reach(&self, id: &str) -> Result<(UnixStream, Arc<AtomicU32>), Failure> {
        let unavailable = |why: &str| Failure::new(FailureKind::Unavailable, format!("node {id} {why}"));
        let ready =
            self.0.slots.lock().get(id).filter(|slot| slot.report.state == NodeState::Ready).and_then(Slot::door);
        let (socket, in_flight) = ready.ok_or_else(|| unavailable("is not ready"))?;
        let stream = socket.connect().await.map_err(|error| unavailable(&format!("is unreachable: {error}")))?;
        Ok((stream, in_flight))
    }

    /// Returns once the pool's nodes have voided their verdicts older than `policy_version`. One that is slow to do so is
    /// left to it, and is told again until it has.
    pub async fn invalidate(&self, pool_id: Uuid, policy_version: u64) {
        let doors: Vec<_> =
            self.0.slots.lock().values().filter(|slot| slot.pool_id == pool_id).filter_map(Slot::door).collect();
        let calls = doors.iter().map(|(socket, _)| async move {
            let confirmed = tokio::spawn(socket.clone().invalidate(policy_version));
            if tokio::time::timeout(INVALIDATE_TIMEOUT, confirmed).await.is_err() {
                tracing::warn!(%pool_id, policy_version, "a node has not yet confirmed a change of policy");
            }
        });
        futures::future::join_all(calls).await;
    }

    /// Drains and stops every node, for good.
    pub async fn shutdown(&self) {
        self.0.supervisors.close();
        self.reconcile(&[]);
        self.0.supervisors.wait().await;
    }
}

impl Host {
    fn update(&self, id: &str, change: impl FnOnce(&mut Slot)) {
        let mut slots = self.slots.lock();
        slots.get_mut(id).map(change);
        self.publish(&slots);
    }

    /// Gives up a node's slot, unless the node is wanted again.
    fn vacate(&self, id: &str) -> bool {
        let mut slots = self.slots.lock();
        let unwanted = slots.get(id).is_none_or(|slot| slot.desired.borrow().is_none());
        if unwanted {
            slots.remove(id);
            self.publish(&slots);
        }
        unwanted
    }

    fn publish(&self, slots: &BTreeMap<String, Slot>) {
        self.reports.send_replace(slots.values().map(Slot::report).collect());
    }
}

impl Slot {
    fn new(spec: &NodeSpec, turn: Arc<tokio::sync::Mutex<()>>) -> Self {
        Self {
            desired: watch::Sender::new(Some(spec.clone())),
            pool_id: spec.pool_id,
            turn,
            report: NodeReport { id: spec.id.clone(), ..NodeReport::default() },
            generation: spec.generation,
            outdated: false,
            socket: None,
            in_flight: Arc::default(),
        }
    }

    fn report(&self) -> NodeReport {
        NodeReport { in_flight: self.in_flight.load(Ordering::Relaxed), ..self.report.clone() }
    }

    fn door(&self) -> Option<(Arc<Socket>, Arc<AtomicU32>)> {
        Some((self.socket.clone()?, self.in_flight.clone()))
    }
}
