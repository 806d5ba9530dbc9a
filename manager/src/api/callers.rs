//! Finds who is calling, and what they may manage. A handler names what it needs as its first argument.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum_extra::extract::CookieJar;
use base64::prelude::*;
use qod_listener::Guest;
use qod_protocol::audit::Wire;
use qod_protocol::browser::{CSRF_HEADER, SESSION_COOKIE};
use qod_protocol::control::Credential;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Names, Params};
use crate::auth::{Account, Caller, Origin, Permit};
use crate::error::{Error, Result};
use crate::service::Service;

const TENANT_HEADER: &str = "x-qod-tenant";

/// The credentials of the `Authorization` header, if it has this scheme.
pub fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

fn credential(parts: &Parts) -> Result<Credential> {
    let refuse = |why: &str| Error::Unauthenticated(why.into());
    if let Some(token) = authorization(&parts.headers, "bearer") {
        return Ok(Credential::Token(token.into()));
    }
    if let Some(encoded) = authorization(&parts.headers, "basic") {
        let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let pair = decoded.as_deref().and_then(|text| text.split_once(':'));
        let (user, password) =
            pair.ok_or_else(|| refuse("Basic credentials are `user:password` in UTF-8 and base64"))?;
        return Ok(Credential::Password { user: user.into(), password: password.into() });
    }
    match CookieJar::from_headers(&parts.headers).get(SESSION_COOKIE) {
        None => Err(refuse("sign in first: send Basic credentials or a bearer token")),
        Some(_) if !parts.method.is_safe() && !parts.headers.contains_key(CSRF_HEADER) => {
            Err(refuse("with the session cookie, a change needs the header x-qod-csrf"))
        }
        Some(cookie) => Ok(Credential::Token(cookie.value().into())),
    }
}

impl<S: Sync> FromRequestParts<S> for Origin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let client = parts.extensions.get().map(Guest::address);
        Ok(Self { wire: Wire::Api, client })
    }
}

/// Anyone who has signed in.
impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let origin = Origin::from_request_parts(parts, service).await?;
        let tenant = parts.headers.get(TENANT_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes()));
        let tenant = tenant.as_deref().filter(|name| !name.is_empty());
        let caller = service.authenticate(tenant, &credential(parts)?, origin).await?;
        if let Some(guest) = parts.extensions.get::<Guest>() {
            guest.admit(&caller.tenant.name).map_err(|full| Error::Unavailable(full.message))?;
        }
        parts.extensions.insert(caller.clone());
        Ok(caller)
    }
}

async fn widest_permit(parts: &mut Parts, service: &Arc<Service>) -> Result<Permit> {
    let caller = Caller::from_request_parts(parts, service).await?;
    service.authorize(caller, format_args!("{} {}", parts.method, parts.uri.path()))
}

/// An admin of the tenant in the path or, where the path has none, a superuser.
impl FromRequestParts<Arc<Service>> for Permit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let (permit, names) = (widest_permit(parts, service).await?, Names::from_request_parts(parts, service).await?);
        let tenant = names.0.get("tenant").map(String::as_str);
        service.require_reach(&permit, tenant.map(str::to_ascii_lowercase).as_deref())?;
        service.narrow(permit, tenant).await
    }
}

/// Any admin, with a permit for all that they manage, or for the tenant that the query names.
pub struct Admin(pub Permit);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TenantFilter {
    /// When absent, every tenant that the caller manages.
    tenant: Option<String>,
}

impl FromRequestParts<Arc<Service>> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let permit = widest_permit(parts, service).await?;
        let Params(filter) = Params::<TenantFilter>::from_request_parts(parts, service).await?;
        service.narrow(permit, filter.tenant.as_deref()).await.map(Self)
    }
}

impl From<Admin> for Permit {
    fn from(Admin(permit): Admin) -> Self {
        permit
    }
}

/// The account of the user in the path, for one who manages it, or else the caller's own.
impl FromRequestParts<Arc<Service>> for Account {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        match Names::from_request_parts(parts, service).await.map(|mut names| names.0.remove("user"))? {
            Some(user) => service.account(&Permit::from_request_parts(parts, service).await?, &user).await,
            None => Caller::from_request_parts(parts, service).await.map(Self::from),
        }
    }
}
