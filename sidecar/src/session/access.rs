//! Decides whether a result that waits in the sidecar may still be read after its tenant's rules have changed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use qod_protocol::link::{Receipt, Request};
use qod_protocol::{Failure, FailureKind, Secret};
use uuid::Uuid;

use super::Session;
use crate::router::Node;

/// Longer than a node takes to get a verdict from a manager that answers.
const NODE_PATIENCE: Duration = Duration::from_secs(5);

pub struct ResultAccess {
    statement: Uuid,
    session: Arc<Session>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    node: Option<Arc<Node>>,
    receipts: Vec<Receipt>,
    /// The policy version at which all the receipts are known to hold.
    checked: Option<u64>,
}

impl ResultAccess {
    pub(super) fn new(statement: Uuid, session: Arc<Session>) -> Arc<Self> {
        Arc::new(Self { statement, session, state: Mutex::default() })
    }

    /// Forgets what an earlier attempt was allowed.
    pub(super) fn start_on(&self, node: &Arc<Node>) {
        *self.state.lock() = State { node: Some(node.clone()), ..State::default() };
    }

    pub(super) fn add(&self, receipt: Receipt) {
        let mut state = self.state.lock();
        let agrees = state.receipts.is_empty() || state.checked == Some(receipt.policy_version);
        state.checked = agrees.then_some(receipt.policy_version);
        state.receipts.push(receipt);
    }

    /// Asks nobody unless the rules have changed since the last check, or the handle has expired. A failure ends the statement too.
    pub async fn check(&self) -> Result<(), Failure> {
        let version = self.session.pool.spec().policy_version;
        // A token's expiry changes no version.
        let has_expired = self.session.has_expired_handle();
        let (node, receipts) = {
            let state = self.state.lock();
            // A deleted pool keeps its last version.
            let is_current = state.checked == Some(version) && !self.session.pool.is_retired() && !has_expired;
            if is_current || state.receipts.is_empty() {
                return Ok(());
            }
            (state.node.clone(), state.receipts.clone())
        };
        if let Err(failure) = self.recheck(node, &receipts, version).await {
            self.session.gateway.running.cancel(&failure, |running| running.id == self.statement);
            return Err(failure);
        }
        let mut state = self.state.lock();
        if state.receipts.len() == receipts.len() {
            state.checked = Some(version);
        }
        Ok(())
    }

    async fn recheck(&self, node: Option<Arc<Node>>, receipts: &[Receipt], version: u64) -> Result<(), Failure> {
        let handle = self.session.handle().await?;
        if let Some(node) = node.filter(|_| !self.session.pool.is_retired()) {
            let asked = tokio::time::timeout(NODE_PATIENCE, self.ask(&node, &handle, receipts, version)).await;
            match asked.ok().flatten() {
                Some(Err(failure)) if failure.kind == FailureKind::Unavailable => {}
                Some(answer) => return answer,
                None => {}
            }
        }
        // Only the node knew what the statement read. Without it, the user's whole verdict has to be the same.
        let digest = self.session.gateway.manager.verdict(&handle).await?.digest();
        if receipts.iter().all(|receipt| receipt.verdict == digest) {
            return Ok(());
        }
        let message = "access denied: access was changed after the statement ran, and its node can no longer tell \
                       whether that concerns this result";
        Err(Failure::new(FailureKind::Denied, message))
    }

    /// `None` if the node cannot be reached.
    async fn ask(
        &self,
        node: &Node,
        handle: &Secret,
        receipts: &[Receipt],
        policy_version: u64,
    ) -> Option<Result<(), Failure>> {
        let mut lane = node.lane(&self.session.principal, handle).await.ok()?;
        if lane.handle != *handle {
            let login = lane.link.call(Request::Login { handle: handle.clone() }).await;
            login.ok().filter(|done| done.failure.is_none())?;
            lane.handle = handle.clone();
        }
        let done = lane.link.call(Request::Recheck { receipts: receipts.to_vec(), policy_version }).await.ok()?;
        node.keep(lane);
        Some(done.failure.map_or(Ok(()), Err))
    }
}
