//! Chooses the node that serves a statement, among those that the manager has assigned and that are ready.

mod crashes;
mod hint;
mod meter;
mod node;
mod pool;
mod queue;
mod reach;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use qod_protocol::control::DesiredState;
use qod_protocol::demand::Demand;
use qod_protocol::{Failure, FailureKind};
use tokio::sync::watch;
use uuid::Uuid;

pub use self::hint::{Hint, TransactionVerb};
pub use self::meter::Hold;
pub use self::node::{Lane, Load, Node};
pub use self::pool::{Pool, Wish};
pub use self::queue::Place;
pub use self::reach::Reach;

/// How long a login waits for word of a pool that the manager has only just made.
const NEW_POOL_WAIT: Duration = Duration::from_secs(10);

pub struct Router {
    reach: Reach,
    pools: watch::Sender<HashMap<Uuid, Arc<Pool>>>,
}

impl Router {
    pub fn new(reach: Reach) -> Self {
        Self { reach, pools: watch::Sender::default() }
    }

    /// Takes on the pools of a new state. Sessions hold on to their `Pool`, so those that remain change in place.
    pub fn adopt(&self, state: &DesiredState) {
        self.pools.send_modify(|pools| {
            let mut former = std::mem::take(pools);
            for spec in &state.pools {
                let pool = former.remove(&spec.id).unwrap_or_else(|| Arc::new(Pool::new(spec)));
                pool.adopt(spec, &self.reach);
                pools.insert(spec.id, pool);
            }
            former.values().for_each(|pool| pool.retire());
        });
        self.observe();
    }

    /// Takes in the present state of every node, here and on other hosts.
    pub fn observe(&self) {
        let hosts = self.reach.reports();
        let reports = hosts.iter().flat_map(|(host, nodes)| nodes.iter().map(move |node| ((&**host, &*node.id), node)));
        let reports = reports.collect();
        self.pools.borrow().values().for_each(|pool| pool.observe(&reports));
    }

    pub async fn pool(&self, id: Uuid) -> Result<Arc<Pool>, Failure> {
        let mut pools = self.pools.subscribe();
        let _ = tokio::time::timeout(NEW_POOL_WAIT, pools.wait_for(|pools| pools.contains_key(&id))).await;
        let pool = pools.borrow().get(&id).cloned();
        pool.ok_or_else(|| {
            Failure::new(FailureKind::Unavailable, "the pool is not being served yet; try again shortly")
        })
    }

    pub fn policy_version(&self, id: Uuid) -> Option<u64> {
        self.pools.borrow().get(&id).map(|pool| pool.spec().policy_version)
    }

    pub fn demand(&self) -> Demand {
        let mut demand = Demand::default();
        self.pools.borrow().values().for_each(|pool| pool.add_to(&mut demand));
        demand
    }

    pub fn close_idle_lanes(&self) {
        self.pools.borrow().values().for_each(|pool| pool.close_idle_lanes());
    }
}
