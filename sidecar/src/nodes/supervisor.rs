//! The life of one node: start, serve, restart after a crash or a freeze, and drain when it changes or goes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use qod_protocol::control::NodeState;
use qod_protocol::link::Request;
use qod_protocol::node::{NodeLimits, NodeSpec};
use tokio::sync::{Mutex, watch};

use super::exit::MemoryHistory;
use super::process::{Ending, Process, Socket};
use super::{Host, limits};

const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LAST_BACK_OFF: Duration = Duration::from_secs(15);
/// A node that lasted this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(10);

pub(super) async fn supervise(
    host: Arc<Host>,
    id: String,
    mut desired: watch::Receiver<Option<NodeSpec>>,
    turns: Arc<Mutex<()>>,
) {
    let mut back_off = FIRST_BACK_OFF;
    let mut turn = None;
    let failures = metrics::counter!("qod_node_failures_total");
    loop {
        let Some(spec) = desired.borrow_and_update().clone() else {
            if host.vacate(&id) {
                return;
            }
            continue;
        };
        host.update(&id, |slot| (slot.report.state, slot.pool_id) = (NodeState::Starting, spec.pool_id));
        let mut host_limits = host.limits.subscribe();
        let neighbours = host_limits.borrow_and_update().clone();
        let started = tokio::select! {
            started = Process::start(&host.config, &spec, &neighbours) => started,
            _ = desired.changed() => continue,
        };
        let since = Instant::now();
        let (reason, exit) = match started {
            Err(reason) => {
                turn = None;
                (reason, None)
            }
            Ok(mut process) => {
                tracing::info!(node = id, pid = process.pid, "node is ready");
                host.update(&id, |slot| {
                    (slot.report.state, slot.report.pid) = (NodeState::Ready, process.pid);
                    (slot.socket, slot.generation) = (Some(process.socket.clone()), spec.generation);
                    slot.report.memory_mib = Some(process.share.memory_mib);
                });
                drop(turn.take());
                let my_turn = async {
                    let replaced =
                        desired.wait_for(|next| next.as_ref() != Some(&spec)).await.is_ok_and(|s| s.is_some());
                    if replaced { Some(turns.lock().await) } else { None }
                };
                let (socket, pid, mut memory) = (process.socket.clone(), process.pid, MemoryHistory::default());
                let ending = tokio::select! {
                    ending = process.exited() => ending,
                    reason = socket.lost() => Ending { reason, ..Ending::default() },
                    never = memory.record(pid) => match never {},
                    never = follow_share(&host, &spec, &socket, host_limits) => match never {},
                    taken = my_turn => {
                        turn = taken;
                        host.update(&id, |slot| slot.report.state = NodeState::Draining);
                        process.stop(host.config.drain_timeout).await;
                        host.update(&id, |slot| (slot.report.pid, slot.socket) = (None, None));
                        continue;
                    }
                };
                (ending.reason, Some(memory.explain(ending.notice, ending.signal)))
            }
        };
        if since.elapsed() > STABLE {
            back_off = FIRST_BACK_OFF;
        }
        tracing::warn!(node = id, reason, retry_in = ?back_off, "node is down");
        failures.increment(1);
        host.update(&id, |slot| {
            (slot.report.state, slot.report.pid, slot.socket) = (NodeState::Crashed, None, None);
            slot.report.restarts += 1;
            slot.report.reason = Some(reason);
            slot.report.last_exit = exit.or(slot.report.last_exit);
        });
        let _ = tokio::time::timeout(back_off, desired.wait_for(|next| next.as_ref() != Some(&spec))).await;
        back_off = (back_off * 2).min(LAST_BACK_OFF);
    }
}

/// Resizes a running node whenever the host's nodes change.
async fn follow_share(
    host: &Host,
    spec: &NodeSpec,
    socket: &Socket,
    mut host_limits: watch::Receiver<Vec<NodeLimits>>,
) -> Infallible {
    while host_limits.changed().await.is_ok() {
        let share = limits::share(&spec.limits, &host_limits.borrow_and_update(), &host.config.directory);
        let resized = async {
            let share = share?;
            socket.call(Request::Resize(share)).await.map(|_| share)
        };
        match resized.await {
            Ok(share) => host.update(&spec.id, |slot| slot.report.memory_mib = Some(share.memory_mib)),
            Err(error) => tracing::warn!(node = spec.id, %error, "cannot give a node its new share of the host"),
        }
    }
    std::future::pending().await
}
