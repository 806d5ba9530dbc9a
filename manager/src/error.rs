//! What can go wrong, and how each cause is told on each listener.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use qod_policy::manifest::ManifestError;
use qod_protocol::{Failure, FailureKind};
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every message but that of `Internal` is written for the caller.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("access denied: {0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("this path does not take that method")]
    MethodNotAllowed,
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    PreconditionFailed(String),
    #[error("the request is too large")]
    TooLarge,
    /// Something that an admin configured does not work: a bucket, a source, an identity provider.
    #[error("{0}")]
    Dependency(String),
    #[error("too many wrong passwords: wait a minute")]
    Throttled,
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Internal(String),
}

/// The body of every error of the API.
#[derive(Serialize, ToSchema)]
pub struct ApiError {
    #[schema(example = "not_found")]
    code: &'static str,
    message: String,
}

/// Why the manager cannot do what the process that runs it asked.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(#[from] Error);

impl Error {
    pub fn internal(cause: impl Display) -> Self {
        Self::Internal(cause.to_string())
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub fn missing(kind: &str, name: impl Display) -> Self {
        Self::NotFound(format!("there is no {kind} `{name}`"))
    }

    pub fn into_failure(self) -> (StatusCode, Failure) {
        let (status, _, kind) = self.classify();
        (status, Failure::new(kind, self.into_message()))
    }

    fn classify(&self) -> (StatusCode, &'static str, FailureKind) {
        use {FailureKind as Kind, StatusCode as Status};
        match self {
            Self::Invalid(_) => (Status::BAD_REQUEST, "invalid", Kind::Invalid),
            Self::Unauthenticated(_) => (Status::UNAUTHORIZED, "unauthenticated", Kind::Unauthenticated),
            Self::Forbidden(_) => (Status::FORBIDDEN, "forbidden", Kind::Denied),
            Self::NotFound(_) => (Status::NOT_FOUND, "not_found", Kind::Invalid),
            Self::MethodNotAllowed => (Status::METHOD_NOT_ALLOWED, "method_not_allowed", Kind::Invalid),
            Self::Conflict(_) => (Status::CONFLICT, "conflict", Kind::Conflict),
            Self::PreconditionFailed(_) => (Status::PRECONDITION_FAILED, "precondition_failed", Kind::Conflict),
            Self::TooLarge => (Status::PAYLOAD_TOO_LARGE, "too_large", Kind::Exhausted),
            Self::Dependency(_) => (Status::FAILED_DEPENDENCY, "dependency_failed", Kind::Unavailable),
            Self::Throttled => (Status::TOO_MANY_REQUESTS, "throttled", Kind::Exhausted),
            Self::Unavailable(_) => (Status::SERVICE_UNAVAILABLE, "unavailable", Kind::Unavailable),
            Self::Internal(_) => (Status::INTERNAL_SERVER_ERROR, "internal", Kind::Internal),
        }
    }

    fn into_message(self) -> String {
        let Self::Internal(cause) = self else { return self.to_string() };
        let id = uuid::Uuid::new_v4();
        tracing::error!(%id, cause, "internal error");
        format!("internal error; the manager's log has it under {id}")
    }
}

/// An error and each of its sources, since an HTTP client's own message leaves out why.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code, _) = self.classify();
        (status, Json(ApiError { code, message: self.into_message() })).into_response()
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const DISK_FULL: &str = "53100";
        const LOCK_TIMED_OUT: &str = "55P03";
        const WENT_SILENT: &str = "25P03";
        let state = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        let unreachable = matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed);
        match (state.get(..2), error.as_database_error()) {
            (Some("22"), Some(refusal)) => Self::Invalid(format!("a value cannot be stored: {}", refusal.message())),
            (Some("23" | "40"), _) => Self::Conflict("another change came first: try again".into()),
            _ if state == DISK_FULL => {
                Self::Unavailable("the control store's disk is full: make room, and qod goes on by itself".into())
            }
            _ if state == LOCK_TIMED_OUT => Self::Unavailable("another change is still under way: try again".into()),
            (class, _) if unreachable || state == WENT_SILENT || matches!(class, Some("08" | "53" | "57")) => {
                tracing::warn!(%error, "the control store did not answer");
                Self::Unavailable("the control store did not answer".into())
            }
            _ => Self::internal(error),
        }
    }
}

impl From<ManifestError> for Error {
    fn from(error: ManifestError) -> Self {
        Self::invalid(error)
    }
}
