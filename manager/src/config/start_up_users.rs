//! Keeps a restart from letting a leaver back in.
//!
//! Nobody reads the difference that a start applies. So what the start-up manifest says of a user's sign-in takes
//! effect when it is new in the file, and not again: that the user exists, their password, and `enabled: true`.

use std::collections::{BTreeMap, HashSet};

use qod_policy::manifest::User;
use qod_protocol::Secret;
use sqlx::PgConnection;

use crate::error::Result;
use crate::vault::{Fingerprint, Vault};

/// By username, the digests of what one tenant's part of the manifest says. A user may be listed more than once.
pub(super) struct Declarations {
    tenant: String,
    digests: BTreeMap<String, Vec<Fingerprint>>,
}

impl Declarations {
    /// Takes out of `users` what an earlier start has applied. `is_unedited` says that this part of the manifest has
    /// been applied before, which is all that a store from before these records knows.
    pub(super) async fn drop_applied(
        vault: &Vault,
        connection: &mut PgConnection,
        tenant: &str,
        users: &mut Vec<User>,
        is_unedited: bool,
    ) -> Result<Self> {
        let applied =
            "SELECT unnest(digests) FROM qodstate_start_up_user s JOIN qodstate_tenant t ON t.id = s.tenant_id
            WHERE t.name = $1";
        let applied: Vec<Vec<u8>> = sqlx::query_scalar(applied).bind(tenant).fetch_all(&mut *connection).await?;
        let applied: HashSet<_> = applied.iter().map(Vec::as_slice).collect();
        let is_applied = |digest: &Fingerprint| applied.contains(&digest[..]) || applied.is_empty() && is_unedited;
        let stored = r#"SELECT u.name, u.settings @> '{"enabled": true}'
            FROM qodstate_user u JOIN qodstate_tenant t ON t.id = u.tenant_id WHERE t.name = $1"#;
        let stored: Vec<(String, bool)> = sqlx::query_as(stored).bind(tenant).fetch_all(connection).await?;
        let is_enabled = BTreeMap::from_iter(stored);

        let mut digests = BTreeMap::<_, Vec<_>>::new();
        users.retain_mut(|user| {
            let name = user.username.to_string();
            let digest = |what: &str, value: &str| vault.fingerprint(&["start-up", tenant, &name, what, value]);
            let secret = user.password_hash.as_ref().or(user.password.as_ref()).map(Secret::expose);
            let password = secret.map(|secret| digest("password", secret));
            let enabled = (user.enabled == Some(true)).then(|| digest("enabled", ""));
            let declared: Vec<_> = [Some(digest("listed", "")), password, enabled].into_iter().flatten().collect();
            let is_unchanged = declared.iter().all(is_applied);
            digests.entry(name.clone()).or_default().extend(declared);

            let Some(&is_enabled) = is_enabled.get(&name) else {
                if is_unchanged {
                    tracing::warn!(tenant, user = name, "this user of the manifest has been deleted, and stays so");
                }
                return !is_unchanged;
            };
            if password.as_ref().is_some_and(is_applied) {
                (user.password, user.password_hash) = (None, None);
            }
            if enabled.as_ref().is_some_and(is_applied) {
                user.enabled = None;
                if !is_enabled {
                    tracing::warn!(tenant, user = name, "this user of the manifest has been disabled, and stays so");
                }
            }
            true
        });
        Ok(Self { tenant: tenant.into(), digests })
    }

    /// Notes them as applied. The users whom the manifest does not list keep their records.
    pub(super) async fn record(self, connection: &mut PgConnection) -> Result<()> {
        let (mut names, mut digests) = (Vec::new(), Vec::new());
        for (name, declared) in self.digests {
            names.extend(std::iter::repeat_n(name, declared.len()));
            digests.extend(declared.into_iter().map(Vec::from));
        }
        let record = sqlx::query(
            "INSERT INTO qodstate_start_up_user AS s (tenant_id, name, digests)
             SELECT t.id, given.name, array_agg(given.digest ORDER BY given.digest)
             FROM qodstate_tenant t, unnest($2::text[], $3::bytea[]) given (name, digest)
             WHERE t.name = $1 GROUP BY t.id, given.name ORDER BY given.name
             ON CONFLICT (tenant_id, name) DO UPDATE SET digests = excluded.digests WHERE s.digests <> excluded.digests",
        );
        record.bind(self.tenant).bind(names).bind(digests).execute(connection).await?;
        Ok(())
    }
}
