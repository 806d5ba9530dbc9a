//! The desired state, which sidecars watch.

use std::collections::HashMap;
use std::time::Duration;

use qod_policy::manifest;
use qod_protocol::control::{DesiredState, Pool, PoolNode, Watch};
use qod_protocol::fleet::Peer;
use qod_protocol::node::{NodeRole, NodeSpec};
use sqlx::types::Json;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::service::Service;
use crate::{lake, store};

impl Service {
    pub async fn watch(&self, watch: Watch) -> Result<DesiredState> {
        if watch.revision.is_empty() {
            self.outboxes.drain_all_soon();
            // A sidecar that starts anew runs nothing, whatever it last reported.
            let arrive = "INSERT INTO qodstate_host (name) VALUES ($1) ON CONFLICT (name)
                DO UPDATE SET (seen_at, revision, nodes, running) = (DEFAULT, DEFAULT, DEFAULT, DEFAULT)";
            sqlx::query(arrive).bind(&watch.host).execute(&self.store.quick).await?;
        }
        let (mut announced, deadline) = (self.store.revision.subscribe(), Instant::now() + Duration::from_secs(20));
        while self.present_revision().await? == watch.revision && Instant::now() < deadline {
            let woken = self.shutdown.run_until_cancelled(timeout(Duration::from_secs(5), announced.changed())).await;
            if woken.is_none() {
                return Err(Error::Unavailable("the manager is stopping; try again".into()));
            }
        }
        self.desired_state(&watch.host).await
    }

    async fn present_revision(&self) -> Result<String> {
        Ok(store::revision(&mut *self.store.quick.acquire().await?).await?.to_string())
    }

    async fn desired_state(&self, host: &str) -> Result<DesiredState> {
        let connection = &mut *self.store.snapshot().await?;
        let mut state =
            DesiredState { revision: store::revision(connection).await?.to_string(), ..DesiredState::default() };
        state.kills = sqlx::query_scalar("SELECT statement_id FROM qodstate_kill").fetch_all(&mut *connection).await?;
        let peers = sqlx::query_scalar("SELECT listing FROM qodstate_host WHERE listing IS NOT NULL ORDER BY name");
        state.peers = peers.fetch_all(&mut *connection).await?.into_iter().map(|Json::<Peer>(peer)| peer).collect();
        let lakes: HashMap<_, _> =
            lake::load(self, connection, None, None).await?.into_iter().map(|lake| (lake.id, lake)).collect();

        let placed =
            "SELECT pool_id, id, to_jsonb(role), host FROM qodstate_wanted_node WHERE host IS NOT NULL ORDER BY id";
        let placed: Vec<(Uuid, String, Json<NodeRole>, String)> =
            sqlx::query_as(placed).fetch_all(&mut *connection).await?;
        let mut members: HashMap<Uuid, Vec<PoolNode>> = HashMap::new();
        for (pool, id, Json(role), host) in placed {
            members.entry(pool).or_default().push(PoolNode { id, role, host });
        }

        let pools = sqlx::query_as(
            "SELECT p.id, t.name, p.settings, p.database_id, v.version
             FROM qodstate_pool p JOIN qodstate_policy_version v USING (tenant_id)
             JOIN qodstate_tenant t ON t.id = p.tenant_id ORDER BY t.name, p.name",
        );
        let pools: Vec<(Uuid, String, Json<manifest::Pool>, Uuid, i64)> = pools.fetch_all(&mut *connection).await?;
        for (id, tenant, Json(pool), database, version) in pools {
            let Some(lake) = lakes.get(&database) else { continue };
            let refusal = lake.refusal();
            let nodes = members.remove(&id).filter(|_| lake.initialised && refusal.is_none()).unwrap_or_default();
            state.nodes.extend(nodes.iter().filter(|node| node.host == host).map(|node| NodeSpec {
                id: node.id.clone(),
                pool_id: id,
                role: node.role,
                generation: 0,
                database: lake.spec.clone(),
                limits: pool.node_limits.clone(),
                handle_key: self.handles.public_key.clone(),
            }));
            state.pools.push(Pool {
                id,
                tenant,
                name: pool.name.to_string(),
                database: lake.spec.name.clone(),
                default_schema: lake.spec.default_schema.clone(),
                on_object_store: lake.spec.object_store.is_some(),
                refusal,
                policy_version: version.unsigned_abs(),
                limits: pool.limits,
                routing: Default::default(),
                nodes,
            });
        }
        crate::scale::describe(connection, &mut state).await?;
        Ok(state)
    }

    /// Gives the sidecars a second to take up the present state, so that a change is in force when its reply arrives.
    pub async fn await_sidecars(&self) {
        const BEHIND: &str = "SELECT EXISTS (SELECT FROM qodstate_live_host WHERE seen_at > $2 AND revision < $1)";
        let caught_up = async {
            let revision = store::revision(&mut *self.store.quick.acquire().await?).await?;
            while sqlx::query_scalar(BEHIND).bind(revision).bind(self.started_at).fetch_one(&self.store.quick).await? {
                sleep(Duration::from_millis(10)).await;
            }
            Result::<()>::Ok(())
        };
        if !matches!(timeout(Duration::from_secs(1), caught_up).await, Ok(Ok(()))) {
            tracing::debug!("a sidecar has not yet taken up the last change");
        }
    }
}
