//! A pool: the nodes that serve one database, and the limits that they and their sessions run under.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::entry::{Unsupported, drop_blanks, is_default, is_not_true};
use super::{Autoscale, Entry, Findings, Slug};
use crate::keyword::keyword;

pub(super) const MAX_NODES: u32 = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pool {
    pub name: Slug,
    /// The database that it serves.
    pub tenant_db: Slug,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    #[serde(default = "RoleDistribution::one_dual")]
    pub role_distribution: RoleDistribution,
    /// Refuses every login and stops the nodes. When absent, it stays as it is.
    #[serde(default, skip_serializing_if = "is_not_true")]
    pub disabled: Option<bool>,
    /// Takes the pool to zero now, and whenever it is idle. A statement wakes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// The pool goes to zero when it has been idle this long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_timeout_sec: Option<i32>,
    /// With `maxNodes`, the band within which readonly nodes are added and removed. At 0, an idle pool goes to zero.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_nodes: Option<u8>,
    /// The most nodes that it grows to, 128 at most. This is what counts toward the tenant's quota.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_nodes: Option<u8>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscale: Autoscale,
    /// `leastLoaded` pays no heed to what nodes have cached.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(default = "cacheAware")]
    pub routing: RoutingPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: PoolLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_limits: NodeLimits,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    max_concurrent_per_node: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    cohorts: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    init_sql: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    cpu: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    memory: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pod_template_yaml: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    lockdown: Unsupported,
}

/// Whether, on an object store, a node that has lately read a statement's tables is preferred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", try_from = "String")]
pub enum RoutingPolicy {
    #[default]
    CacheAware,
    LeastLoaded,
}
keyword!(RoutingPolicy, "routing", CacheAware => "cacheAware", LeastLoaded => "leastLoaded");

/// How many nodes of each role the pool runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoleDistribution {
    /// How many nodes serve every statement. A pool with no `roleDistribution` has one.
    pub dual: u8,
    /// How many serve reads.
    pub readonly: u8,
    /// How many serve writes, DDL and pinned sessions.
    pub writeonly: u8,
}

impl RoleDistribution {
    fn one_dual() -> Self {
        Self { dual: 1, ..Self::default() }
    }

    pub fn total(self) -> u32 {
        [self.dual, self.readonly, self.writeonly].into_iter().map(u32::from).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct PoolLimits {
    /// From a statement's arrival until its node has sent the last row.
    pub statement_timeout_seconds: u32,
    /// A session that is idle this long ends.
    pub idle_timeout_seconds: u32,
    /// A transaction that has had a statement and is idle this long is rolled back. Also the longest silence in an upload.
    pub idle_in_transaction_timeout_seconds: u32,
    /// On each sidecar. At the limit, a session whose client has disconnected makes way.
    pub sessions_per_user: u32,
    /// Statements that run before others queue.
    pub statements_per_node: u32,
    /// Statements of one user that may wait.
    pub queued_per_user: u32,
    /// How long a statement waits for a place, or for a node that is starting.
    pub queue_timeout_seconds: u32,
    /// One message, and all of a session's prepared statements with their parameters. An ingest may have many messages.
    pub message_bytes: u32,
    /// One statement or script.
    pub sql_bytes: u32,
    /// A user whose statements have crashed the pool's nodes this often in the last 10 minutes is blocked from it.
    pub crashes_per_user: u32,
}

impl Default for PoolLimits {
    fn default() -> Self {
        Self {
            statement_timeout_seconds: 6 * 3600,
            idle_timeout_seconds: 8 * 3600,
            idle_in_transaction_timeout_seconds: 3600,
            sessions_per_user: 2000,
            statements_per_node: 64,
            queued_per_user: 1000,
            queue_timeout_seconds: 60,
            message_bytes: 256 << 20,
            sql_bytes: 16 << 20,
            crashes_per_user: 3,
        }
    }
}

/// Where a limit is absent, the sidecar gives the node a share of its host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct NodeLimits {
    /// When absent, an equal share of 70% of the host's or container's memory, less what other nodes set; at least 256.
    pub memory_mib: Option<u32>,
    /// When absent, one for each core.
    pub threads: Option<u32>,
    /// When absent, half of the free disk divided by the host's nodes; at least 256.
    pub spill_mib: Option<u32>,
    /// The memory for results that can be served again: 64 if absent, and 0 turns the result cache off.
    pub result_cache_mib: Option<u32>,
}

impl Entry for Pool {
    const KIND: &'static str = "pool";

    fn name(&self) -> &str {
        &self.name
    }

    fn inherit_disabled(&mut self, stored: &Self) {
        self.disabled = self.disabled.or(stored.disabled);
    }

    fn review(&mut self, findings: &mut Findings) {
        drop_blanks([&mut self.description]);
        self.review_scaling(findings);
        let limits = &self.limits;
        let times =
            [limits.statement_timeout_seconds, limits.idle_timeout_seconds, limits.idle_in_transaction_timeout_seconds];
        let sizes = [limits.sessions_per_user, limits.statements_per_node, limits.message_bytes, limits.sql_bytes];
        findings.require(
            !times.contains(&0) && !sizes.contains(&0) && limits.crashes_per_user > 0,
            "each of limits, but for the queue's, must be at least 1",
        );
        let node = [self.node_limits.memory_mib, self.node_limits.threads];
        findings.require(!node.contains(&Some(0)), "nodeLimits.memoryMib and nodeLimits.threads must be at least 1");
        findings.ignore([
            ("maxConcurrentPerNode", &mut self.max_concurrent_per_node),
            ("cohorts", &mut self.cohorts),
            ("initSql", &mut self.init_sql),
            ("cpu", &mut self.cpu),
            ("memory", &mut self.memory),
            ("podTemplateYaml", &mut self.pod_template_yaml),
            ("lockdown", &mut self.lockdown),
        ]);
    }
}
