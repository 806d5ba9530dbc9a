//! The HTTP listener: the REST API and its OpenAPI document, the probes and the metrics.
//!
//! A handler only takes a request apart and calls the service. Who may call it shows in its first argument.

mod accounts;
mod callers;
mod conditional;
mod databases;
mod document;
mod extract;
mod holdings;
mod manifest;
mod oversight;
mod probes;
mod resources;
mod rules;
mod sessions;
mod supervision;
mod totals;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;

pub use self::callers::authorization;
use crate::error::Error;
use crate::service::Service;

type Api = State<Arc<Service>>;
type Routes = OpenApiRouter<Arc<Service>>;
type Created<T> = (StatusCode, Json<T>);

fn created<T>(resource: T) -> Created<T> {
    (StatusCode::CREATED, Json(resource))
}

/// The OpenAPI document, from which the `qod` command takes its arguments and help.
pub fn openapi() -> utoipa::openapi::OpenApi {
    document::finish(routes().into_openapi())
}

fn routes() -> Routes {
    let parts = [
        probes::routes(),
        sessions::routes().layer(DefaultBodyLimit::max(qod_listener::ANONYMOUS_MESSAGE_BYTES)),
        accounts::routes(),
        resources::routes(),
        rules::routes(),
        holdings::routes(),
        databases::routes(),
        oversight::routes(),
        supervision::routes(),
        manifest::routes().layer(DefaultBodyLimit::max(qod_policy::manifest::MAX_BYTES)),
    ];
    parts.into_iter().fold(document::start(), Routes::merge)
}

pub fn router(service: &Arc<Service>) -> Router {
    let (router, document) = routes().split_for_parts();
    let document = Bytes::from(serde_json::json!(document::finish(document)).to_string());
    router
        .route("/api/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(async || Error::NotFound("there is no such route".into()))
        .method_not_allowed_fallback(async || Error::MethodNotAllowed)
        .layer(middleware::from_fn(observe))
        .with_state(service.clone())
}

async fn observe(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let started = Instant::now();
    let mut response = next.run(request).await;
    let status = response.status().as_u16().to_string();
    metrics::histogram!("qod_api_request_seconds", "route" => route.clone()).record(started.elapsed());
    metrics::counter!("qod_api_requests_total", "route" => route, "status" => status).increment(1);
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
