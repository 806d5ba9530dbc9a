//! Passwords: throttled against guessing, and queued so that a flood delays only its sender.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use qod_policy::manifest::User;
use qod_protocol::Secret;
use qod_protocol::control::Credential;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{Caller, Origin, Proof, Realm, Verified, Vouched, hash};
use crate::config::{self, Change};
use crate::error::{Error, Result};
use crate::lanes::Lanes;
use crate::service::Service;
use crate::vault::Fingerprint;

const WINDOW: Duration = Duration::from_secs(60);
/// Wrong passwords in a window: from one address, and from all. One address alone cannot lock a user out of another.
const GUESSES: [u32; 2] = [10, 100];

pub struct Passwords {
    guesses: Cache<Fingerprint, Arc<AtomicU32>>,
    /// Clients that send Basic with every call would otherwise cost a hash each time.
    known_good: Cache<Fingerprint, ()>,
    attempts: Lanes<Fingerprint>,
    tenants: Lanes<Uuid>,
    cores: Arc<Semaphore>,
    hash_micros: AtomicU64,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            guesses: Cache::builder()
                .time_to_live(WINDOW)
                .max_capacity(500_000)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            known_good: Cache::builder().time_to_live(10 * WINDOW).max_capacity(100_000).build(),
            attempts: Lanes::default(),
            tenants: Lanes::default(),
            cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from))),
            hash_micros: AtomicU64::new(20_000),
        }
    }
}

impl Passwords {
    pub async fn hash(&self, tenant: Uuid, password: Secret) -> Result<Secret> {
        self.compute(tenant, move || hash::create(&password)).await?.map_err(Error::internal)
    }

    pub async fn matches(&self, tenant: Uuid, password: Secret, stored: Secret) -> Result<bool> {
        self.compute(tenant, move || hash::verify(&password, &stored)).await
    }

    /// Each tenant takes one core at most.
    async fn compute<T: Send + 'static>(&self, tenant: Uuid, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let turn = (self.tenants.enter(tenant).await, self.cores.clone().acquire_owned().await);
        let started = Instant::now();
        // The turn goes with the work, which runs on even if the client hangs up.
        let (result, _) = tokio::task::spawn_blocking(move || (work(), turn)).await.map_err(Error::internal)?;
        self.hash_micros.store(started.elapsed().as_micros() as u64, Relaxed);
        Ok(result)
    }
}

impl Service {
    pub(super) async fn verify_password(
        &self,
        tenant: Option<&str>,
        realm: Option<Realm>,
        user: &str,
        password: &Secret,
        origin: Origin,
    ) -> Result<Verified> {
        let passwords = &self.passwords;
        if realm.as_ref().is_some_and(|realm| !realm.takes_passwords()) {
            return Err(Error::Unauthenticated("this tenant signs in with a token from its identity provider".into()));
        }
        let tenant = format!("{:?}", tenant.map(str::to_ascii_lowercase));
        let keys =
            [&format!("{:?}", origin.network()), "anywhere"].map(|from| self.vault.fingerprint(&[&tenant, user, from]));
        // One attempt at a time, or a burst would be past the throttle before its first guess was counted.
        let _turn = passwords.attempts.enter(keys[0]).await;
        let counts = keys.map(|key| passwords.guesses.get_with(key, Arc::default));
        if counts.iter().zip(GUESSES).any(|(count, limit)| count.load(Relaxed) >= limit) {
            return Err(Error::Throttled);
        }
        let stored = self.stored_password(realm.as_ref(), user).await?;

        // Counted first and taken back later, so that hanging up does not make a guess free.
        counts.iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
        let wrong = Error::Unauthenticated("wrong user name or password".into());
        let (Some(realm), Some((user_id, password_id, hash))) = (realm, stored) else {
            // An unknown user takes as long as a known one, but no CPU: that is what a flood would use.
            tokio::time::sleep(Duration::from_micros(passwords.hash_micros.load(Relaxed))).await;
            return Err(wrong);
        };
        let proven = self.vault.fingerprint(&[hash.expose(), password.expose()]);
        if !passwords.known_good.contains_key(&proven) {
            if !passwords.matches(realm.tenant.id, password.clone(), hash).await? {
                return Err(wrong);
            }
            passwords.known_good.insert(proven, ());
        }
        counts.iter().for_each(|count| _ = count.fetch_sub(1, Relaxed));
        let proof = Proof { id: password_id, expires_at: None, is_stored_token: false };
        Ok(Verified { user_id, proof, vouched: Vouched::default() })
    }

    async fn stored_password(&self, realm: Option<&Realm>, user: &str) -> Result<Option<(Uuid, Uuid, Secret)>> {
        let Some(realm) = realm.filter(|_| !user.contains('\0')) else { return Ok(None) };
        let find = "SELECT id, password_id, secret FROM qodstate_user WHERE tenant_id = $1 AND name = $2 AND secret IS NOT NULL";
        let found: Option<(Uuid, Uuid, Vec<u8>)> =
            sqlx::query_as(find).bind(realm.tenant.id).bind(user).fetch_optional(&self.store.quick).await?;
        found.map(|(id, password_id, sealed)| Ok((id, password_id, self.vault.open(id, &sealed)?))).transpose()
    }

    /// Asks for the present password too, so that a stolen session cannot be made to last.
    pub async fn change_password(&self, caller: &Caller, current: Secret, new: Secret) -> Result<()> {
        let credential = Credential::Password { user: caller.name.clone(), password: current };
        let by_password = match self.authenticate(caller.tenant.name(), &credential, caller.origin).await {
            Err(Error::Unauthenticated(_)) => return Err(Error::invalid("the current password is wrong")),
            other => other?,
        };
        let mut change = Change::begin_for(self, Some(caller), &caller.tenant).await?;
        // An admin may have reset it since, and that does not revoke an API token.
        by_password.revalidate(change.connection()).await?;
        let mut user = config::require::<User>(change.connection(), &caller.tenant, &caller.name).await?.entry;
        user.password = Some(new);
        change.review_and_save(&caller.tenant, user).await?;
        change.commit().await.map(drop)
    }
}
