//! Applying and exporting whole manifests.

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::header;
use axum::response::Response;
use qod_policy::manifest::Manifest;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::callers::{Admin, TenantFilter};
use super::conditional::read_reply;
use super::extract::{Params, body_error};
use super::{Api, Routes};
use crate::config::{Preconditions, Report, Tagged};
use crate::error::{Error, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export_manifest, apply_manifest))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Applying {
    /// Checks all and reports the difference, but changes nothing.
    dry_run: Option<bool>,
}

/// Applies a manifest in one transaction
#[utoipa::path(post, path = "/api/manifest", tag = "manifest", params(TenantFilter, Applying, Preconditions),
    request_body(content = String, content_type = "application/yaml"),
    responses((status = OK, body = Report, headers(("ETag" = String)))))]
async fn apply_manifest(
    Admin(permit): Admin,
    State(api): Api,
    Params(how): Params<Applying>,
    only_if: Preconditions,
    request: Request,
) -> Result<Tagged<Json<Report>>> {
    // A manifest is large, and takes a core to parse. The turn goes with that work, which outlasts a dropped request.
    let turn = api.uploads.enter(permit.tenant().id).await;
    let text = String::from_request(request, &())
        .await
        .map_err(|refusal| body_error(refusal.status(), refusal.body_text()))?;
    let (manifest, _) =
        tokio::task::spawn_blocking(move || (Manifest::parse(&text), turn)).await.map_err(Error::internal)?;
    Ok(api.apply(&permit, manifest?, &only_if, how.dry_run.unwrap_or(false)).await?.map(Json))
}

/// A manifest that applies back with no change, and holds no secret
#[utoipa::path(get, path = "/api/manifest", tag = "manifest", params(TenantFilter, Preconditions),
    responses((status = OK, content_type = "application/yaml", headers(("ETag" = String))), (status = NOT_MODIFIED)))]
async fn export_manifest(Admin(permit): Admin, State(api): Api, only_if: Preconditions) -> Result<Response> {
    read_reply(&only_if, api.export(&permit).await?.map(|yaml| ([(header::CONTENT_TYPE, "application/yaml")], yaml)))
}
