//! Sign-in. A credential goes in and a [`Caller`] comes out, by the same path for both wires and the API.

mod arrivals;
mod browser;
mod handle;
mod hash;
mod password;
mod permit;
mod provider;
mod published;
mod revocation;
mod token;

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use qod_policy::manifest::{AuthConfig, AuthProvider};
use qod_protocol::audit::Wire;
use qod_protocol::control::Credential;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

pub use self::arrivals::Arrivals;
pub use self::handle::Handles;
pub use self::password::Passwords;
pub use self::permit::{Account, Permit, TenantKey};
pub use self::provider::read_pem;
pub use self::published::Providers;
pub use self::token::{ApiToken, IssuedToken, NewToken};
use crate::audit::{AuditEntry, Kind};
use crate::error::{Error, Result};
use crate::service::Service;

/// Where a request came from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub wire: Wire,
    pub client: Option<IpAddr>,
}

/// What a tenant's provider said of a user.
#[derive(Clone, Debug, Default)]
pub struct Vouched {
    pub groups: Vec<String>,
    pub roles: Vec<String>,
}

/// A user whose credential has been verified, and is still good.
#[derive(Clone, Debug)]
pub struct Caller {
    pub id: Uuid,
    pub name: String,
    pub tenant: TenantKey,
    pub vouched: Vouched,
    pub origin: Origin,
    is_admin: bool,
    proof: Proof,
}

/// Which credential was shown.
#[derive(Clone, Copy, Debug)]
struct Proof {
    id: Uuid,
    expires_at: Option<DateTime<Utc>>,
    is_stored_token: bool,
}

/// What one of the ways to sign in has established.
struct Verified {
    user_id: Uuid,
    proof: Proof,
    vouched: Vouched,
}

/// A tenant's, or the system's, way to sign in.
#[derive(sqlx::FromRow)]
struct Realm {
    #[sqlx(flatten)]
    tenant: TenantKey,
    provider_id: Uuid,
    settings: Json<SignIn>,
    secret: Option<Vec<u8>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SignIn {
    auth_provider: AuthProvider,
    auth_config: AuthConfig,
}

/// How a tenant's users can sign in to the console.
#[derive(Serialize, utoipa::ToSchema)]
pub struct SignInMethods {
    password: bool,
    oidc: bool,
}

impl Caller {
    pub fn is_superuser(&self) -> bool {
        self.tenant.is_system()
    }

    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// Refuses a request that is under way if its credential has been revoked, or its caller is no longer an admin.
    pub async fn revalidate(&self, connection: &mut PgConnection) -> Result<()> {
        let verified = Verified { user_id: self.id, proof: self.proof, vouched: Vouched::default() };
        if !recall(connection, verified, self.origin).await?.is_admin && self.is_admin {
            return Err(Error::Unauthenticated("the user is no longer an admin".into()));
        }
        Ok(())
    }
}

impl Realm {
    fn takes_passwords(&self) -> bool {
        self.settings.auth_provider == AuthProvider::Db || self.settings.auth_config.allow_passwords
    }
}

impl Service {
    /// Verifies a credential among a tenant's users or, with no tenant, among the superusers. A refusal is recorded.
    pub async fn authenticate(&self, tenant: Option<&str>, credential: &Credential, origin: Origin) -> Result<Caller> {
        let caller = self.identify(tenant, credential, origin).await;
        if caller.is_err() {
            self.record_login(origin, login_entry(tenant, Some(credential), origin, caller.as_ref()));
        }
        caller
    }

    async fn identify(&self, tenant: Option<&str>, credential: &Credential, origin: Origin) -> Result<Caller> {
        let realm = self.realm(tenant, origin).await?;
        let verified = match credential {
            Credential::Password { user, password } => {
                self.verify_password(tenant, realm, user, password, origin).await?
            }
            Credential::Token(token) if token::is_ours(token) => self.verify_token(token).await?,
            Credential::Token(token) => self.verify_jwt(realm.as_ref(), token, None).await?,
        };
        let caller = recall(&mut *self.store.quick.acquire().await?, verified, origin).await?;
        // Our own tokens name their user, so they need no tenant. One that is given has to be the right one.
        if tenant.is_some_and(|tenant| !caller.is_superuser() && !tenant.eq_ignore_ascii_case(&caller.tenant.name)) {
            return Err(Error::Unauthenticated("the token belongs to another tenant".into()));
        }
        Ok(caller)
    }

    /// An unknown tenant reads as one that takes passwords, so that nobody learns which tenants there are.
    pub async fn sign_in_methods(&self, tenant: &str, origin: Origin) -> Result<SignInMethods> {
        let realm = self.realm(Some(tenant), origin).await?;
        let oidc = realm.as_ref().is_some_and(|realm| realm.settings.auth_provider.is_oidc());
        Ok(SignInMethods { password: realm.as_ref().is_none_or(Realm::takes_passwords), oidc })
    }

    /// Every sign-in starts here, so this sets the pace of all that follows.
    async fn realm(&self, tenant: Option<&str>, origin: Origin) -> Result<Option<Realm>> {
        let name = match tenant {
            Some(name) if name.is_empty() || name.contains('\0') => None,
            name => Some(name.unwrap_or_default().to_ascii_lowercase()),
        };
        let find = "SELECT id, name, provider_id, settings, secret FROM qodstate_tenant WHERE name = $1";
        self.in_turn(origin, async { Ok(sqlx::query_as(find).bind(name).fetch_optional(&self.store.quick).await?) })
            .await
    }
}

/// Finds the user that a credential once proved, unless it has since been changed or revoked, or they disabled.
async fn recall(connection: &mut PgConnection, verified: Verified, origin: Origin) -> Result<Caller> {
    let Verified { user_id, proof, vouched } = verified;
    let found: Option<(String, Uuid, String, bool, bool, bool)> = sqlx::query_as(
        r#"SELECT u.name, t.id, t.name, u.settings @> '{"kind": "admin"}',
                  u.settings @> '{"enabled": true}' AND NOT t.settings @> '{"disabled": true}',
                  $2 = ANY(valid.ids) OR EXISTS (
                      SELECT FROM qodstate_token k
                      WHERE k.id = $2 AND k.user_id = u.id AND (k.opened_by IS NULL OR k.opened_by = ANY(valid.ids)))
           FROM qodstate_user u JOIN qodstate_tenant t ON t.id = u.tenant_id,
                LATERAL (SELECT ARRAY[u.password_id, coalesce(u.provider_id, t.provider_id)]) valid (ids)
           WHERE u.id = $1"#,
    )
    .bind(user_id)
    .bind(proof.id)
    .fetch_optional(connection)
    .await?;
    let refuse = |why: &str| Err(Error::Unauthenticated(why.into()));
    match found {
        _ if proof.expires_at.is_some_and(|end| end <= Utc::now()) => refuse("the token has expired"),
        Some((.., false, _)) => refuse("the user or their tenant is disabled"),
        None | Some((.., false)) => refuse("the password or token that signed in has been changed or revoked"),
        Some((name, id, tenant, is_admin, true, true)) => {
            Ok(Caller { id: user_id, name, tenant: TenantKey { id, name: tenant }, vouched, origin, is_admin, proof })
        }
    }
}

fn login_entry(
    tenant: Option<&str>,
    shown: Option<&Credential>,
    origin: Origin,
    outcome: Result<&Caller, &Error>,
) -> AuditEntry {
    let (method, claimed) = match shown {
        Some(Credential::Password { user, .. }) => ("password", Some(user.clone())),
        Some(Credential::Token(_)) => ("token", None),
        None => ("browser", None),
    };
    let entry = AuditEntry::new(Kind::Login, method).via(origin);
    let entry = match outcome {
        Ok(caller) => entry.by(Some(caller)),
        Err(error) => AuditEntry { username: claimed, ..entry.refused(error) },
    };
    AuditEntry { tenant: tenant.map(str::to_ascii_lowercase).or(entry.tenant.clone()), ..entry }
}
