//! The tokens that the manager issues: named API tokens, and the sessions of the console and the command line.

use chrono::{DateTime, TimeDelta, Utc};
use qod_policy::manifest::Label;
use qod_protocol::Secret;
use qod_protocol::control::Credential;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Account, Caller, Origin, Proof, Verified, Vouched, login_entry};
use crate::config::{Action, Change};
use crate::error::{Error, Result};
use crate::page::{Page, Paging};
use crate::service::Service;
use crate::vault::random_secret;

const PREFIX: &str = "qod_";
const SESSION: TimeDelta = TimeDelta::hours(12);
const DAY: u32 = 24 * 3600;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    name: Label,
    /// 90 days when absent.
    #[schema(minimum = 1, maximum = 315360000)]
    expires_in_seconds: Option<u32>,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct ApiToken {
    id: Uuid,
    name: String,
    created_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedToken {
    pub id: Uuid,
    /// Shown this once. Absent when it went into a cookie.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
    pub expires_at: DateTime<Utc>,
}

enum Purpose<'a> {
    Api(&'a str),
    Session(&'a Caller),
}

pub(super) fn is_ours(token: &Secret) -> bool {
    token.expose().starts_with(PREFIX)
}

impl Service {
    pub(super) async fn verify_token(&self, token: &Secret) -> Result<Verified> {
        let find = "SELECT id, user_id, expires_at, groups, roles FROM qodstate_token WHERE digest = $1";
        let digest = self.vault.fingerprint(&[token.expose()]);
        let found = sqlx::query_as(find).bind(digest).fetch_optional(&self.store.quick).await?;
        let unknown = || Error::Unauthenticated("the token is unknown, expired or revoked".into());
        let (id, user_id, expires_at, groups, roles) = found.ok_or_else(unknown)?;
        let proof = Proof { id, expires_at: Some(expires_at), is_stored_token: true };
        Ok(Verified { user_id, proof, vouched: Vouched { groups, roles } })
    }

    pub async fn sign_in(&self, tenant: Option<&str>, credential: &Credential, origin: Origin) -> Result<IssuedToken> {
        if matches!(credential, Credential::Token(token) if is_ours(token)) {
            return Err(Error::invalid("a token from qod needs no session: send it as a bearer token"));
        }
        let caller = self.identify(tenant, credential, origin).await;
        self.record_login(origin, login_entry(tenant, Some(credential), origin, caller.as_ref()));
        self.open_session(&caller?).await
    }

    pub(super) async fn open_session(&self, caller: &Caller) -> Result<IssuedToken> {
        let longest = Utc::now() + SESSION;
        let expires_at = caller.proof.expires_at.map_or(longest, |end| end.min(longest));
        self.issue(&mut *self.store.quick.acquire().await?, caller.id, Purpose::Session(caller), expires_at).await
    }

    /// Ends the caller's session, if that is how they came. An API token is left alone.
    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        let mut change = Change::begin_for(self, Some(caller), &caller.tenant).await?;
        let end = sqlx::query("DELETE FROM qodstate_token WHERE id = $1 AND name IS NULL").bind(caller.proof.id);
        if end.execute(change.connection()).await?.rows_affected() > 0 {
            change.note(&caller.tenant, Action::Delete, "session", &caller.name, Vec::new());
        }
        change.commit().await.map(drop)
    }

    pub async fn create_token(&self, account: &Account, wanted: NewToken) -> Result<IssuedToken> {
        let seconds =
            Some(wanted.expires_in_seconds.unwrap_or(90 * DAY)).filter(|seconds| (1..=3650 * DAY).contains(seconds));
        let seconds = seconds.ok_or_else(|| Error::invalid("a token lasts from 1 second to 3650 days"))?;
        // A token holds no claims, and a role that a claim gives may carry a mask or a filter.
        if !account.vouched.groups.is_empty() || !account.vouched.roles.is_empty() {
            let why =
                "your identity provider gives you groups or roles that a token would not hold: ask an admin for one";
            return Err(self.refuse(account.permit_holder.as_ref(), why));
        }
        let mut change = Change::begin_for(self, account.permit_holder.as_ref(), &account.tenant).await?;
        if let Some(caller) = account.permit_holder.as_ref().filter(|caller| caller.proof.is_stored_token) {
            // Otherwise a leaked token could outlive its own expiry and revocation.
            let is_api_token = sqlx::query_scalar("SELECT name IS NOT NULL FROM qodstate_token WHERE id = $1");
            if is_api_token.bind(caller.proof.id).fetch_optional(change.connection()).await?.unwrap_or(true) {
                return Err(self.refuse(Some(caller), "an API token cannot create another"));
            }
        }
        let expires_at = Utc::now() + TimeDelta::seconds(seconds.into());
        let issued = self.issue(change.connection(), account.user_id, Purpose::Api(&wanted.name), expires_at).await?;
        change.note(
            &account.tenant,
            Action::Create,
            "token",
            &wanted.name,
            vec![format!("+ user: {}", account.username)],
        );
        change.commit().await.map(|_| issued)
    }

    pub async fn list_tokens(&self, account: &Account, paging: &Paging) -> Result<Page<ApiToken>> {
        let list = "SELECT * FROM qodstate_token WHERE user_id = $1 AND name IS NOT NULL AND expires_at > now()";
        let tokens: Vec<ApiToken> = sqlx::query_as(list).bind(account.user_id).fetch_all(&self.store.quick).await?;
        paging.cut(tokens, |token| token.id.to_string(), |token| &token.name)
    }

    pub async fn revoke_token(&self, account: &Account, id: Uuid) -> Result<()> {
        let mut change = Change::begin_for(self, account.permit_holder.as_ref(), &account.tenant).await?;
        let revoke = "DELETE FROM qodstate_token WHERE id = $1 AND user_id = $2 AND name IS NOT NULL RETURNING name";
        let name =
            sqlx::query_scalar(revoke).bind(id).bind(account.user_id).fetch_optional(change.connection()).await?;
        let name: String = name.ok_or_else(|| Error::missing("token", id))?;
        change.note_revoked_token(&account.tenant, &account.username, &name);
        change.commit().await.map(drop)
    }

    async fn issue(
        &self,
        connection: &mut PgConnection,
        user: Uuid,
        purpose: Purpose<'_>,
        expires_at: DateTime<Utc>,
    ) -> Result<IssuedToken> {
        let (name, opened_by, vouched) = match purpose {
            Purpose::Api(name) => (Some(name), None, Vouched::default()),
            Purpose::Session(caller) => (None, Some(caller.proof.id), caller.vouched.clone()),
        };
        let (id, token) = (Uuid::now_v7(), format!("{PREFIX}{}", random_secret().expose()));
        sqlx::query(
            "INSERT INTO qodstate_token (id, user_id, name, digest, expires_at, opened_by, groups, roles)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        )
        .bind(id)
        .bind(user)
        .bind(name)
        .bind(self.vault.fingerprint(&[&token]))
        .bind(expires_at)
        .bind(opened_by)
        .bind(vouched.groups)
        .bind(vouched.roles)
        .execute(connection)
        .await?;
        Ok(IssuedToken { id, token: Some(token.into()), expires_at })
    }
}
