//! Session handles: minted at a login on either wire, and checked against the store at each renewal and verdict.

use base64::prelude::*;
use chrono::{DateTime, Utc};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use qod_policy::Verdict;
use qod_protocol::audit::Wire;
use qod_protocol::control::{Admission, Login, Renew};
use qod_protocol::handle::{AUDIENCE, Claims, Principal};
use qod_protocol::verdict::VerdictReply;
use ring::signature::{Ed25519KeyPair, KeyPair};
use sqlx::PgConnection;
use uuid::Uuid;

use super::{Caller, Origin, Proof, Verified, Vouched, login_entry, recall};
use crate::access::{self, Seat};
use crate::audit::AuditEntry;
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store::Store;
use crate::vault::Vault;

const LIFETIME_SECONDS: u64 = 600;

pub struct Handles {
    signing: EncodingKey,
    verifying: DecodingKey,
    /// In unpadded URL-safe base64, as nodes take it.
    pub public_key: String,
}

impl Handles {
    /// The first replica to start makes the key, and all share it.
    pub async fn load(store: &Store, vault: &Vault) -> Result<Self> {
        let fresh = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).map_err(Error::internal)?;
        let sealed: Vec<u8> = sqlx::query_scalar(
            "INSERT INTO qodstate_install (handle_key) VALUES ($1)
             ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING handle_key",
        )
        .bind(vault.seal(Uuid::nil(), &BASE64_STANDARD.encode(fresh).into())?)
        .fetch_one(&store.quick)
        .await?;
        let private = BASE64_STANDARD.decode(vault.open(Uuid::nil(), &sealed)?.expose()).map_err(Error::internal)?;
        let pair = Ed25519KeyPair::from_pkcs8(&private).map_err(Error::internal)?;
        Ok(Self {
            signing: EncodingKey::from_ed_der(&private),
            verifying: DecodingKey::from_ed_der(pair.public_key().as_ref()),
            public_key: BASE64_URL_SAFE_NO_PAD.encode(pair.public_key()),
        })
    }

    fn mint(&self, caller: &Caller, seat: &Seat) -> Result<Admission> {
        let principal = Principal {
            tenant: seat.tenant.name.clone(),
            pool: seat.pool.clone(),
            pool_id: seat.pool_id,
            user_id: caller.id,
            user: caller.name.clone(),
            superuser: caller.is_superuser(),
            groups: caller.vouched.groups.clone(),
            roles: caller.vouched.roles.clone(),
            credential_id: Some(caller.proof.id),
        };
        let now = Utc::now().timestamp().unsigned_abs();
        let session_exp = caller.proof.expires_at.map(|end| end.timestamp().unsigned_abs());
        let exp = session_exp.unwrap_or(u64::MAX).min(now + LIFETIME_SECONDS);
        let claims = Claims { principal, aud: AUDIENCE.into(), exp, session_exp };
        let handle =
            jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &self.signing).map_err(Error::internal)?;
        Ok(Admission {
            principal: claims.principal,
            handle: handle.into(),
            expires_in_seconds: exp.saturating_sub(now),
        })
    }

    /// It may have expired, while its session idled or its statement streamed. The store says whether it still counts.
    fn read(&self, handle: &str) -> Result<Claims> {
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_audience(&[AUDIENCE]);
        validation.validate_exp = false;
        let decoded = jsonwebtoken::decode(handle, &self.verifying, &validation);
        Ok(decoded.map_err(|_| Error::Unauthenticated("the session handle is not valid".into()))?.claims)
    }
}

impl Service {
    pub async fn log_in(&self, login: Login) -> Result<Admission> {
        let origin = Origin { wire: login.wire, client: login.client };
        let realm = (!login.superuser).then_some(login.tenant.as_str());
        let caller = self.identify(realm, &login.credential, origin).await;
        let mut entry = login_entry(Some(&login.tenant), Some(&login.credential), origin, caller.as_ref());
        let admitted = async {
            let (caller, connection) = (caller?, &mut *self.store.quick.acquire().await?);
            self.handles.mint(&caller, &access::seat(connection, &caller, &login.tenant, &login.pool).await?.0)
        }
        .await;
        if let Err(error) = &admitted {
            entry = entry.refused(error);
        }
        self.record_login(origin, AuditEntry { pool: Some(login.pool), ..entry });
        admitted
    }

    pub async fn renew(&self, renew: Renew) -> Result<Admission> {
        let claims = self.handles.read(renew.handle.expose())?;
        let (caller, seat, _) = reseat(&mut *self.store.snapshot().await?, claims).await?;
        self.handles.mint(&caller, &seat)
    }

    pub async fn verdict(&self, handle: &str) -> Result<VerdictReply> {
        let claims = self.handles.read(handle)?;
        let connection = &mut *self.store.snapshot().await?;
        let (caller, seat, holdings) = reseat(connection, claims).await?;
        let verdict = holdings.verdict(connection, &seat.tenant, seat.database_id, &caller.name).await?;
        metrics::counter!("qod_verdicts_total").increment(1);
        let verdict = Verdict { is_admin: caller.is_admin, ..verdict };
        Ok(VerdictReply { policy_version: seat.policy_version.unsigned_abs(), verdict })
    }
}

/// Decides a login again, as things stand now.
async fn reseat(connection: &mut PgConnection, claims: Claims) -> Result<(Caller, Seat, access::Holdings)> {
    let Principal { tenant, pool, pool_id, user_id, groups, roles, credential_id, .. } = claims.principal;
    let expires_at = claims.session_exp.and_then(|end| DateTime::from_timestamp(end.try_into().ok()?, 0));
    let proof = Proof { id: credential_id.unwrap_or_default(), expires_at, is_stored_token: false };
    let verified = Verified { user_id, proof, vouched: Vouched { groups, roles } };
    let caller = recall(connection, verified, Origin { wire: Wire::Api, client: None }).await?;
    let (seat, holdings) = access::seat(connection, &caller, &tenant, &pool).await?;
    if seat.pool_id != pool_id {
        return Err(Error::Unauthenticated(format!("pool `{pool}` has been deleted")));
    }
    Ok((caller, seat, holdings))
}
