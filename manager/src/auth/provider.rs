//! Verifies a JWT from a tenant's own identity provider, and finds or enrols the user that it names.

use chrono::{DateTime, Utc};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use qod_policy::manifest::{AuthConfig, AuthProvider, Findings, Label, User};
use qod_protocol::Secret;
use serde_json::Value;
use sqlx::types::Json;
use uuid::Uuid;

use super::{Proof, Realm, Verified, Vouched};
use crate::error::{Error, Result};
use crate::service::Service;

#[derive(sqlx::FromRow)]
struct ProviderUser {
    id: Uuid,
    provider_id: Option<Uuid>,
    revoked_at: Option<DateTime<Utc>>,
}

pub fn read_pem(pem: &str) -> Result<DecodingKey> {
    let key = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem]
        .into_iter()
        .filter(|_| !pem.contains("PRIVATE KEY"))
        .find_map(|read| read(pem.as_bytes()).ok());
    key.ok_or_else(|| Error::invalid("authConfig.publicKeyPem must be an RSA, EC or Ed25519 public key in PEM"))
}

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::Unauthenticated(format!("the token is refused: {why}"))
}

impl Service {
    /// With a `nonce`, this is the ID token that ends a browser's sign-in.
    pub(super) async fn verify_jwt(
        &self,
        realm: Option<&Realm>,
        token: &Secret,
        nonce: Option<&str>,
    ) -> Result<Verified> {
        let realm = realm.filter(|realm| realm.settings.auth_provider != AuthProvider::Db);
        let realm = realm.ok_or_else(|| refusal("it is not from qod, and the tenant has no identity provider"))?;
        let config = &realm.settings.auth_config;
        let audience = config.audience.as_ref().filter(|_| nonce.is_none()).or(config.client_id.as_ref());
        let claims =
            self.decode(realm, token.expose(), audience.ok_or_else(|| refusal("the tenant has no audience"))?).await?;

        let text = |name: &str| claim(&claims, name).and_then(Value::as_str);
        // Tenants may share a provider and a client. A token that says which of them it is for is held to that.
        if claims
            .get("tenant")
            .is_some_and(|named| !named.as_str().is_some_and(|named| named.eq_ignore_ascii_case(&realm.tenant.name)))
        {
            return Err(refusal("it is for another tenant"));
        }
        if config.hd.is_some() && text("hd") != config.hd.as_deref() || nonce.is_some() && text("nonce") != nonce {
            return Err(refusal("its domain or nonce is not the expected one"));
        }
        let name = username(realm.settings.auth_provider, config, &claims)?;
        let subject = text("sub").unwrap_or(name);
        let revoked_elsewhere = self.check_other_names(realm, name, subject).await?;
        let user = self.enrol(realm, name, subject).await?;
        let revoked_at = user.revoked_at.max(revoked_elsewhere);
        let time = |name: &str| DateTime::from_timestamp_micros((claims[name].as_f64()? * 1e6) as i64);
        match (time("iat").or(time("nbf")), revoked_at) {
            (None, Some(_)) => {
                return Err(refusal("it needs an `iat`, since the user or their tenant was once disabled"));
            }
            (Some(issued), Some(revoked)) if issued < revoked => {
                return Err(refusal("it was issued before the user or their tenant was disabled"));
            }
            _ => {}
        }

        let expires_at = claims["exp"].as_f64().and_then(|end| DateTime::from_timestamp(end as i64, 0));
        let proof = Proof { id: user.provider_id.unwrap_or(realm.provider_id), expires_at, is_stored_token: false };
        Ok(Verified { user_id: user.id, proof, vouched: vouched(realm.settings.auth_provider, config, &claims) })
    }

    async fn decode(&self, realm: &Realm, token: &str, audience: &str) -> Result<Value> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refusal("it is not a signed JWT"))?;
        let config = &realm.settings.auth_config;
        let keys = match (realm.settings.auth_provider, &realm.secret, &config.public_key_pem) {
            (AuthProvider::Jwt, _, Some(pem)) => vec![read_pem(pem)?],
            (AuthProvider::Jwt, Some(sealed), _) if config.jwks_url.is_none() => {
                let secret = self.vault.open(realm.tenant.id, sealed)?;
                vec![DecodingKey::from_secret(secret.expose().as_bytes()).map_err(Error::internal)?]
            }
            _ => self.providers.keys(realm, header.kid.as_deref()).await?,
        };
        let mut fault = "no key of the tenant's provider signed it";
        for key in keys {
            // The key decides which algorithms count, never the token.
            let mut validation = Validation::new_for_family(key.family());
            validation.set_audience(&[audience]);
            validation.set_required_spec_claims(&["exp", "aud"]);
            validation.validate_nbf = true;
            if let Some(issuer) = &config.issuer {
                validation.set_issuer(&[issuer]);
                validation.required_spec_claims.insert("iss".into());
            }
            match jsonwebtoken::decode(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(ErrorKind::ExpiredSignature) => fault = "it has expired",
                Err(ErrorKind::ImmatureSignature) => fault = "it is not valid yet",
                Err(ErrorKind::InvalidAudience) => fault = "it is for another audience",
                Err(ErrorKind::InvalidIssuer) => fault = "it is from another issuer",
                Err(ErrorKind::MissingRequiredClaim(_)) => fault = "it lacks an expiry, an audience or an issuer",
                Err(_) => {}
            }
        }
        Err(refusal(fault))
    }

    /// People can often change their name at the provider, so a subject is disabled if any of its users is. Gives the
    /// time at which one of the others, or the tenant, last was.
    async fn check_other_names(&self, realm: &Realm, name: &str, subject: &str) -> Result<Option<DateTime<Utc>>> {
        let others = sqlx::query_as(
            r#"SELECT bool_and(settings @> '{"enabled": true}'),
                   greatest(max(revoked_at), (SELECT t.revoked_at FROM qodstate_tenant t WHERE t.id = $1))
               FROM qodstate_user WHERE tenant_id = $1 AND subject = $2 AND name <> $3"#,
        );
        match others.bind(realm.tenant.id).bind(subject).bind(name).fetch_one(&self.store.quick).await? {
            (Some(false), _) => Err(refusal("its subject is that of a disabled user")),
            (_, revoked_at) => Ok(revoked_at),
        }
    }

    /// A user whom the provider vouches for exists from their first sign-in, with nothing granted.
    async fn enrol(&self, realm: &Realm, name: &str, subject: &str) -> Result<ProviderUser> {
        let mut user = User::new(Label::try_from(name.to_owned()).map_err(refusal)?);
        user.tenant = realm.tenant.name.clone().try_into().ok();
        let mut findings = Findings::default();
        findings.review(None, &mut user);
        findings.into_warnings().map_err(refusal)?;
        user.tenant = None;

        let find =
            "SELECT id, provider_id, revoked_at FROM qodstate_user WHERE tenant_id = $1 AND name = $2 AND subject = $3";
        let find = sqlx::query_as(find).bind(realm.tenant.id).bind(name).bind(subject);
        if let Some(known) = find.fetch_optional(&self.store.quick).await? {
            return Ok(known);
        }
        let enrol = sqlx::query_as(
            "INSERT INTO qodstate_user AS u (id, tenant_id, name, subject, settings) VALUES (gen_random_uuid(), $1, $2, $3, $4)
             ON CONFLICT (tenant_id, name) DO UPDATE SET subject = $3 WHERE coalesce(u.subject, $3) = $3
             RETURNING id, provider_id, revoked_at",
        );
        let enrolled = enrol
            .bind(realm.tenant.id)
            .bind(name)
            .bind(subject)
            .bind(Json(user))
            .fetch_optional(&self.store.quick)
            .await?;
        enrolled.ok_or_else(|| refusal(format_args!("the user `{name}` belongs to another of the provider's subjects")))
    }
}

/// Anyone can give a provider another's address, so an email that the token calls unverified names nobody.
fn username<'a>(provider: AuthProvider, config: &AuthConfig, claims: &'a Value) -> Result<&'a str> {
    let (text, is_google) =
        (|name: &str| claim(claims, name).and_then(Value::as_str), provider == AuthProvider::Google);
    let source = match config.username_claim.as_deref() {
        Some(chosen) => chosen,
        None if is_google => "email",
        None if text("preferred_username").is_some() => "preferred_username",
        None => "sub",
    };
    let name = text(source).ok_or_else(|| refusal("it names no user"))?;
    if source.ends_with("email") {
        // A nested or namespaced claim has its flag beside it. Cognito writes the flag as text.
        let flag = claim(claims, &format!("{source}_verified")).or(claims.get("email_verified"));
        // Google always sends the flag.
        if flag.map_or(is_google, |flag| *flag != true && *flag != "true") {
            return Err(refusal("its email, which names the user, is not verified"));
        }
    }
    Ok(name)
}

fn vouched(provider: AuthProvider, config: &AuthConfig, claims: &Value) -> Vouched {
    let names = |chosen: &Option<String>, usual: &str| {
        let values = match claim(claims, chosen.as_deref().unwrap_or(usual)) {
            Some(Value::Array(values)) => values.iter().collect(),
            single => Vec::from_iter(single),
        };
        let mut names: Vec<String> = values.into_iter().filter_map(Value::as_str).map(str::to_owned).collect();
        names.sort();
        names
    };
    let groups = if provider == AuthProvider::Aws { "cognito:groups" } else { "groups" };
    let roles = if provider == AuthProvider::Keycloak { "realm_access.roles" } else { "roles" };
    Vouched { groups: names(&config.groups_claim, groups), roles: names(&config.roles_claim, roles) }
}

/// The whole name is tried first, since namespaced claims are URLs and hold dots.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, part| value.get(part)))
}
