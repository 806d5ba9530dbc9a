//! The one service behind both listeners. Each module adds its own methods to it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use metrics_exporter_prometheus::PrometheusHandle;
use qod_protocol::Secret;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::Config;
use crate::audit::{Outboxes, Recorder};
use crate::auth::{Arrivals, Handles, Passwords, Providers};
use crate::election::Election;
use crate::error::Result;
use crate::fleet::Authority;
use crate::kubernetes::Kubernetes;
use crate::lake::{Engines, SuspectPools};
use crate::lanes::Lanes;
use crate::store::Store;
use crate::vault::Vault;

pub struct Service {
    pub store: Store,
    pub vault: Vault,
    pub election: Election,
    pub authority: Authority,
    pub handles: Handles,
    pub arrivals: Arrivals,
    pub passwords: Passwords,
    pub providers: Providers,
    pub engines: Engines,
    pub recorder: Recorder,
    pub outboxes: Outboxes,
    /// By tenant, so that one tenant's queued changes hold one connection between them.
    pub changes: Lanes<Uuid>,
    /// The same for searches and checks.
    pub searches: Lanes<Uuid>,
    /// And for upkeep.
    pub upkeeps: Lanes<Uuid>,
    /// And for manifests that are being read.
    pub uploads: Lanes<Uuid>,
    /// By database.
    pub health_checks: Lanes<Uuid>,
    pub suspect_pools: SuspectPools,
    pub data_dir: PathBuf,
    pub fleet_token: Secret,
    pub public_url: Option<url::Url>,
    pub audit_retention_days: u32,
    pub kubernetes: Option<Arc<Kubernetes>>,
    /// The tenant and name of each pool of the start-up manifest.
    pub required_pools: HashSet<(String, String)>,
    /// By the store's clock.
    pub started_at: DateTime<Utc>,
    pub metrics: PrometheusHandle,
    pub shutdown: CancellationToken,
}

impl Service {
    pub async fn open(config: &Config) -> Result<Self> {
        let store = Store::open(&config.postgres_url).await?;
        let vault = Vault::new(&config.master_key)?;
        let tenants = config.manifest.iter().flat_map(|manifest| &manifest.tenants);
        let pools =
            tenants.flat_map(|tenant| tenant.pools.iter().map(|pool| (tenant.name.to_string(), pool.name.to_string())));
        Ok(Self {
            handles: Handles::load(&store, &vault).await?,
            election: Election::default(),
            authority: Authority::new(&vault, config.host_certificate_lifetime)?,
            arrivals: Arrivals::default(),
            passwords: Passwords::default(),
            providers: Providers::new()?,
            engines: Engines::new(config.engine.clone()),
            recorder: Recorder::default(),
            outboxes: Outboxes::default(),
            changes: Lanes::default(),
            searches: Lanes::default(),
            upkeeps: Lanes::default(),
            uploads: Lanes::default(),
            health_checks: Lanes::default(),
            suspect_pools: SuspectPools::default(),
            data_dir: config.data_dir.clone(),
            fleet_token: config.fleet_token.clone(),
            public_url: config.public_url.clone(),
            audit_retention_days: config.audit_retention_days,
            kubernetes: config.kubernetes.clone(),
            required_pools: pools.collect(),
            started_at: sqlx::query_scalar("SELECT now()").fetch_one(&store.quick).await?,
            metrics: config.metrics.clone(),
            shutdown: config.shutdown.clone(),
            store,
            vault,
        })
    }
}
