//! The work that no request asks for. A job claims its rows in Postgres, or acts only on the elected replica.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::TaskTracker;

use crate::error::Result;
use crate::service::Service;

pub fn spawn(service: &Arc<Service>, tasks: &TaskTracker) {
    let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    repeat(service, tasks, "following changes", second, async |service: Arc<Service>| {
        service.store.follow_revision().await
    });
    repeat(service, tasks, "standing for election", second, async |service: Arc<Service>| {
        service.election.stand(&service.store).await
    });
    repeat(service, tasks, "placing nodes", second, async |service: Arc<Service>| service.keep_nodes_placed().await);
    repeat(service, tasks, "writing the audit log", second / 4, async |service: Arc<Service>| {
        service.flush_audit().await
    });
    repeat(service, tasks, "draining audit outboxes", 2 * second, async |service: Arc<Service>| {
        service.drain_outboxes().await
    });
    repeat(service, tasks, "preparing catalogs", minute / 2, async |service: Arc<Service>| {
        service.prepare_pending_catalogs().await
    });
    repeat(service, tasks, "shaping pools", second, async |service: Arc<Service>| service.shape_pools().await);
    repeat(service, tasks, "keeping pods", second, async |service: Arc<Service>| match &service.kubernetes {
        Some(kubernetes) => kubernetes.keep_pods(&service).await,
        None => std::future::pending().await,
    });
    repeat(service, tasks, "ending stalled commits", 2 * second, async |service: Arc<Service>| {
        service.end_stalled_commits().await
    });
    repeat(service, tasks, "checking suspect databases", second, async |service: Arc<Service>| {
        service.check_suspect_databases().await
    });
    repeat(service, tasks, "checking databases again", minute, async |service: Arc<Service>| {
        service.recheck_databases().await
    });
    repeat(service, tasks, "upkeep", 5 * second, async |service: Arc<Service>| service.run_due_upkeep().await);
    repeat(service, tasks, "expiring records", minute, async |service: Arc<Service>| service.expire_records().await);
}

fn repeat<R, F>(service: &Arc<Service>, tasks: &TaskTracker, job: &'static str, pause: Duration, run: R)
where
    R: Fn(Arc<Service>) -> F + Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let service = service.clone();
    tasks.spawn(service.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            if let Err(error) = run(service.clone()).await {
                tracing::warn!(%error, "{job} failed, and will be tried again");
            }
            tokio::time::sleep(pause).await;
        }
    }));
}

impl Service {
    async fn expire_records(&self) -> Result<()> {
        for expire in [
            "DELETE FROM qodstate_token WHERE expires_at < now()",
            "DELETE FROM qodstate_demand WHERE seen_at < now() - interval '1 hour'",
            "DELETE FROM qodstate_kill WHERE asked_at < now() - interval '1 minute'",
            "DELETE FROM qodstate_host WHERE seen_at < now() - interval '1 day'",
        ] {
            sqlx::query(expire).execute(&self.store.slow).await?;
        }
        self.expire_audit().await
    }
}
