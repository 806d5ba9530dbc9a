//! Takes a request's input apart: its path, query and body. Each refusal has the one shape.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::service::Service;

/// The parameters of the path, decoded after routing.
pub struct Names(pub(super) HashMap<String, String>);

impl Names {
    pub fn get(&self, parameter: &str) -> &str {
        self.0.get(parameter).map_or("", String::as_str)
    }

    pub fn id(&self) -> Result<uuid::Uuid> {
        self.get("id").parse().map_err(|_| Error::invalid("an id is a UUID"))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Names {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Path::from_request_parts(parts, state).await.map(|Path(names)| Self(names)).map_err(Error::invalid)
    }
}

pub struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|refusal| Error::Invalid(refusal.body_text()))
    }
}

pub struct Body<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequest<Arc<Service>> for Body<T> {
    type Rejection = Error;

    async fn from_request(mut request: Request, service: &Arc<Service>) -> Result<Self> {
        let caller = request.extensions_mut().remove::<Caller>();
        let read = Json::<T>::from_request(request, service).await;
        let Json(body) = read.map_err(|refusal| body_error(refusal.status(), refusal.body_text()))?;
        // The caller was checked when the headers came, and may have held the body back until after a revoke.
        if let Some(caller) = caller {
            caller.revalidate(&mut *service.store.quick.acquire().await?).await?;
        }
        Ok(Self(body))
    }
}

pub fn body_error(status: StatusCode, text: String) -> Error {
    if status == StatusCode::PAYLOAD_TOO_LARGE { Error::TooLarge } else { Error::Invalid(text) }
}
