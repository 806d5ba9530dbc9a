//! Keeps a session's handle fresh. The manager checks the user at each renewal, so this is also how a session learns
//! that its password was changed or its user disabled.

use std::time::{Duration, Instant};

use qod_protocol::control::Admission;
use qod_protocol::{Failure, FailureKind, Secret};

use super::Session;

/// How long a session goes on with the handle that it has when no manager answers.
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Lease {
    handle: Secret,
    policy_version: u64,
    renew_at: Instant,
    expires_at: Instant,
}

impl Lease {
    pub fn new(admission: &Admission, policy_version: u64) -> Self {
        let (now, lifetime) = (Instant::now(), Duration::from_secs(admission.expires_in_seconds));
        let handle = admission.handle.clone();
        Self { handle, policy_version, renew_at: now + lifetime / 2, expires_at: now + lifetime }
    }
}

impl Session {
    /// Checks that the session is open and that its user may still connect.
    pub async fn revalidate(&self) -> Result<(), Failure> {
        self.handle().await.map(drop)
    }

    pub(super) async fn handle(&self) -> Result<Secret, Failure> {
        let mut lease = self.lease.lock().await;
        self.ensure_open()?;
        let policy_version = self.pool.spec().policy_version;
        if policy_version != lease.policy_version || lease.renew_at <= Instant::now() {
            match self.gateway.manager.renew(lease.handle.clone()).await {
                Ok(admission) => *lease = Lease::new(&admission, policy_version),
                Err(failure) if failure.kind == FailureKind::Unauthenticated => {
                    self.terminate(failure.clone());
                    return Err(failure);
                }
                Err(failure) if lease.expires_at <= Instant::now() => return Err(failure),
                // Nodes still refuse whatever they have no verdict for.
                Err(_) => (lease.policy_version, lease.renew_at) = (policy_version, Instant::now() + RETRY_AFTER),
            }
        }
        Ok(lease.handle.clone())
    }

    /// While it is being renewed, it has not.
    pub(super) fn has_expired_handle(&self) -> bool {
        self.lease.try_lock().is_ok_and(|lease| lease.expires_at <= Instant::now())
    }

    /// A node has refused the handle, so the next statement asks the manager first.
    pub(super) async fn doubt_handle(&self) {
        self.lease.lock().await.renew_at = Instant::now();
    }
}
