//! Conditional requests: the headers that carry preconditions in, and the one that carries a tag out.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::config::{Preconditions, Tagged};
use crate::error::{Error, Result};

impl<S: Sync> FromRequestParts<S> for Preconditions {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // A value that cannot be read matches nothing. Dropping it would make the write unconditional.
        let list = |name: HeaderName| {
            let lines = parts.headers.get_all(name).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
            Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty()).map(|lines| lines.join(","))
        };
        Ok(Self { if_match: list(header::IF_MATCH), if_none_match: list(header::IF_NONE_MATCH) })
    }
}

impl<T: IntoResponse> IntoResponse for Tagged<T> {
    fn into_response(self) -> Response {
        ([(header::ETAG, self.etag.0)], self.value).into_response()
    }
}

/// The reply to a GET.
pub fn read_reply(preconditions: &Preconditions, found: Tagged<impl IntoResponse>) -> Result<Response> {
    preconditions.check_if_match("the resource", Some(&found.etag))?;
    if preconditions.is_cached(&found.etag) {
        return Ok(found.map(|_| StatusCode::NOT_MODIFIED).into_response());
    }
    Ok(found.into_response())
}
