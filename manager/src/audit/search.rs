//! Searching the audit log, newest first.

use chrono::{DateTime, Utc};
use qod_protocol::audit::Wire;
use serde::Deserialize;
use serde_json::json;
use sqlx::types::Json;
use utoipa::IntoParams;
use uuid::Uuid;

use super::{AuditEntry, Kind, Outcome};
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::page::{Page, Paging};
use crate::service::Service;

/// Which entries count, for a search and for usage alike.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Span {
    /// Inclusive.
    pub from: Option<DateTime<Utc>>,
    /// Exclusive.
    pub to: Option<DateTime<Utc>>,
    pub username: Option<String>,
    pub pool: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    id: Option<Uuid>,
    pub kind: Option<Kind>,
    outcome: Option<Outcome>,
    wire: Option<Wire>,
    /// One of the entry's `objects`, in full.
    object: Option<String>,
    /// The id that the client was told for a script.
    script: Option<Uuid>,
    transaction: Option<Uuid>,
}

impl Service {
    pub async fn search_audit(
        &self,
        permit: &Permit,
        span: Span,
        filter: AuditFilter,
        paging: &Paging,
    ) -> Result<Page<AuditEntry>> {
        let read_cursor = |cursor: &str| {
            let (micros, id) = cursor.split_once('_')?;
            Some((
                DateTime::from_timestamp_micros(micros.parse().ok()?).filter(|at| at.timestamp() >= 0)?,
                id.parse::<Uuid>().ok()?,
            ))
        };
        let cursor = paging
            .after
            .as_deref()
            .map(|cursor| read_cursor(cursor).ok_or_else(|| Error::invalid("`after` is not a page's `next`")));
        let (before, before_id) = cursor.transpose()?.unzip();
        let [kind, outcome, wire] = [json!(filter.kind), json!(filter.outcome), json!(filter.wire)];

        let search = sqlx::query_scalar(
            "SELECT to_jsonb(a) || jsonb_build_object('detail', CASE WHEN $6::uuid IS NULL AND length(detail) > 16384
                 THEN left(detail, 8190) || ' … ' || right(detail, 8190) ELSE detail END)
             FROM (SELECT * FROM qodstate_audit
             WHERE ($1::uuid IS NULL OR tenant_id = $1)
               AND ($2::timestamptz IS NULL OR at >= $2) AND ($3::timestamptz IS NULL OR at < $3)
               AND ($4::text IS NULL OR username = $4) AND ($5::text IS NULL OR pool = lower($5))
               AND ($6::uuid IS NULL OR id = $6) AND ($7::text IS NULL OR kind = $7)
               AND ($8::text IS NULL OR outcome = $8) AND ($9::text IS NULL OR wire = $9)
               AND ($10::text IS NULL OR $10 = ANY(objects))
               AND ($11::text IS NULL OR strpos(lower(detail), lower($11)) > 0)
               AND ($12::timestamptz IS NULL OR (at, id) < ($12, $13))
               AND ($15::uuid IS NULL OR script = $15) AND ($16::uuid IS NULL OR transaction = $16)
             ORDER BY at DESC, id DESC LIMIT $14) a ORDER BY at DESC, id DESC",
        )
        .bind(permit.only_tenant())
        .bind(span.from)
        .bind(span.to)
        .bind(span.username)
        .bind(span.pool)
        .bind(filter.id)
        .bind(kind.as_str())
        .bind(outcome.as_str())
        .bind(wire.as_str())
        .bind(filter.object)
        .bind(&paging.search)
        .bind(before)
        .bind(before_id)
        .bind(paging.fetch()?)
        .bind(filter.script)
        .bind(filter.transaction);
        let _turn = self.searches.enter(permit.tenant().id).await;
        let found: Vec<Json<AuditEntry>> = search.fetch_all(&self.store.slow).await?;
        let entries = found.into_iter().map(|Json(entry)| entry).collect();
        paging.page(entries, |entry: &AuditEntry| format!("{}_{}", entry.at.timestamp_micros(), entry.id))
    }
}
