//! Each tenant's usage over time, summed from the statements in the audit log.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Span;
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::service::Service;

const MAX_BUCKETS: i64 = 2000;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct UsageBuckets {
    /// The width of a bucket; 3600 when absent. Buckets are aligned to the Unix epoch.
    #[param(minimum = 1)]
    bucket_seconds: Option<u32>,
}

/// One tenant's statements in one bucket of time. A bucket with none is left out.
#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    at: DateTime<Utc>,
    tenant: String,
    statements: i64,
    denied: i64,
    failed: i64,
    users: i64,
    rows: i64,
    micros: i64,
    p50_micros: i64,
    p95_micros: i64,
}

impl Service {
    /// The last day, unless the span says otherwise.
    pub async fn usage(&self, permit: &Permit, span: Span, buckets: UsageBuckets) -> Result<Vec<Usage>> {
        let to = span.to.unwrap_or_else(Utc::now);
        let from = span.from.or(to.checked_sub_signed(TimeDelta::days(1))).unwrap_or(to);
        let width = i64::from(buckets.bucket_seconds.unwrap_or(3600));
        if width == 0 || (to - from).num_seconds() / width > MAX_BUCKETS {
            return Err(Error::invalid(format_args!(
                "the span may hold at most {MAX_BUCKETS} buckets: raise bucketSeconds"
            )));
        }
        let usage = sqlx::query_as(
            "SELECT date_bin($4 * interval '1 second', at, 'epoch') AS at, tenant, count(*) AS statements,
                    count(*) FILTER (WHERE outcome = 'denied') AS denied,
                    count(*) FILTER (WHERE outcome IN ('failed', 'unknown')) AS failed,
                    count(DISTINCT username) AS users, coalesce(sum(rows), 0)::bigint AS rows,
                    sum(micros)::bigint AS micros,
                    percentile_disc(0.5) WITHIN GROUP (ORDER BY micros) AS p50_micros,
                    percentile_disc(0.95) WITHIN GROUP (ORDER BY micros) AS p95_micros
             FROM qodstate_audit
             WHERE kind = 'statement' AND outcome <> 'skipped'
               AND ($1::uuid IS NULL OR tenant_id = $1) AND at >= $2 AND at < $3
               AND ($5::text IS NULL OR username = $5) AND ($6::text IS NULL OR pool = lower($6))
             GROUP BY 1, 2 ORDER BY 1, 2",
        );
        let usage =
            usage.bind(permit.only_tenant()).bind(from).bind(to).bind(width).bind(span.username).bind(span.pool);
        let _turn = self.searches.enter(permit.tenant().id).await;
        Ok(usage.fetch_all(&self.store.slow).await?)
    }
}
