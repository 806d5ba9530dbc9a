//! Entity tags and the preconditions of RFC 9110, which keep one admin's save from undoing another's.
//!
//! A tag is a keyed digest of what is stored, so it follows every way in which that can change, and reveals no secret.

use base64::prelude::*;
use qod_policy::manifest::{Database, Group, Pool, RoleEntry, Source, Tenant, User};
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};
use utoipa::{IntoParams, ToSchema};

use super::{Resource, Stored};
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::vault::Vault;

/// A strong entity tag, with its quotes.
#[derive(Serialize, ToSchema)]
pub struct ETag(pub String);

impl ETag {
    fn new(vault: &Vault, text: &str, bytes: &[u8]) -> Self {
        let digest = vault.fingerprint(&["etag", text, &BASE64_STANDARD.encode(bytes)]);
        Self(format!("\"{:032x}\"", u128::from_be_bytes(std::array::from_fn(|index| digest[index]))))
    }

    /// The tag of all the configuration that a permit covers.
    pub(super) async fn of_manifest(vault: &Vault, connection: &mut PgConnection, permit: &Permit) -> Result<Self> {
        fn rows<R: Resource>() -> String {
            format!(
                "SELECT e.id, sha256(convert_to(e.id::text || ({})::text, 'UTF8') || coalesce(e.secret, '')) AS digest
                 FROM {} e WHERE $1::uuid IS NULL OR e.tenant_id = $1",
                R::DOCUMENT,
                R::TABLE
            )
        }
        let storage = [rows::<Tenant>(), rows::<Database>(), rows::<Source>(), rows::<Pool>()];
        let access = [rows::<RoleEntry>(), rows::<Group>(), rows::<User>()];
        let entries = [&storage[..], &access].concat().join(" UNION ALL ");
        let digest = format!("SELECT sha256(coalesce(string_agg(digest, '' ORDER BY id), '')) FROM ({entries}) entry");
        let digest = sqlx::query_scalar::<_, Vec<u8>>(AssertSqlSafe(digest)).bind(permit.only_tenant());
        Ok(Self::new(vault, "manifest", &digest.fetch_one(connection).await?))
    }
}

pub struct Tagged<T> {
    pub value: T,
    pub etag: ETag,
}

impl<T> Tagged<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Tagged<U> {
        Tagged { value: convert(self.value), etag: self.etag }
    }
}

impl<R: Resource> Stored<R> {
    /// With the id, since an entry that was deleted and created again is another entry.
    pub(super) fn etag(&self, vault: &Vault) -> Result<ETag> {
        let text = serde_json::to_string(&(self.id, &self.entry)).map_err(Error::internal)?;
        Ok(ETag::new(vault, &text, self.secret.as_deref().unwrap_or_default()))
    }

    pub(super) fn tagged(self, vault: &Vault) -> Result<Tagged<R>> {
        Ok(Tagged { etag: self.etag(vault)?, value: self.entry })
    }
}

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Preconditions {
    /// Goes ahead only if the resource's ETag is one of these or, with `*`, if the resource exists.
    #[param(rename = "If-Match", nullable = false)]
    pub if_match: Option<String>,
    /// Goes ahead only if the resource's ETag is none of these or, with `*`, if the resource does not exist.
    #[param(rename = "If-None-Match", nullable = false)]
    pub if_none_match: Option<String>,
}

impl Preconditions {
    pub fn is_empty(&self) -> bool {
        self.if_match.is_none() && self.if_none_match.is_none()
    }

    /// For a write. `current` is none if the resource does not exist, and `subject` names it in a refusal.
    pub fn check(&self, subject: &str, current: Option<&ETag>) -> Result<()> {
        self.check_if_match(subject, current)?;
        if current.is_some_and(|current| self.is_cached(current)) {
            return Err(Error::PreconditionFailed(format!("{subject} already exists, and If-None-Match excludes it")));
        }
        Ok(())
    }

    pub fn check_if_match(&self, subject: &str, current: Option<&ETag>) -> Result<()> {
        let why = match (self.if_match.as_deref(), current) {
            (None, _) => return Ok(()),
            (Some(list), Some(current)) if list == "*" || members(list).any(|tag| tag == current.0) => return Ok(()),
            (Some(_), None) => format!("{subject} does not exist: someone else may have deleted it"),
            (Some(list), _) if !members(list).any(|tag| tag.starts_with('"')) => {
                "If-Match takes the ETag in its double quotes, and a weak one (W/) never matches".into()
            }
            _ => format!("someone else has changed {subject} since it was read: read it again, and repeat the change"),
        };
        Err(Error::PreconditionFailed(why))
    }

    /// Whether If-None-Match names this tag. Unlike If-Match, it compares weakly.
    pub fn is_cached(&self, current: &ETag) -> bool {
        let is_current = |tag: &str| tag.strip_prefix("W/").unwrap_or(tag) == current.0;
        self.if_none_match.as_deref().is_some_and(|list| list == "*" || members(list).any(is_current))
    }
}

/// A tag may hold a comma, but none of ours does, so splitting such a tag changes no outcome.
fn members(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
