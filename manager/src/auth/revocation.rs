//! Disabling is final for what was issued before it. Enabling a user again lets them sign in anew, and no more.

use uuid::Uuid;

use super::TenantKey;
use crate::config::{Action, Change};
use crate::error::Result;

impl Change<'_> {
    /// Ends the sessions and revokes the API tokens of one user, under each name that their provider has given them, or
    /// with none, of all the tenant's users.
    pub async fn revoke_credentials(&mut self, tenant: &TenantKey, user: Option<Uuid>) -> Result<()> {
        let revoke = sqlx::query_as::<_, (String, String)>(
            "WITH users AS (
                 UPDATE qodstate_user
                 SET password_id = gen_random_uuid(), provider_id = gen_random_uuid(), revoked_at = clock_timestamp()
                 WHERE tenant_id = $1
                   AND ($2::uuid IS NULL OR id = $2 OR subject = (SELECT subject FROM qodstate_user WHERE id = $2))
                 RETURNING id, name
             ), tenant AS (
                 UPDATE qodstate_tenant SET revoked_at = clock_timestamp() WHERE id = $1 AND $2::uuid IS NULL
             ), tokens AS (
                 DELETE FROM qodstate_token k USING users u WHERE k.user_id = u.id
                 RETURNING u.name AS username, k.name, k.expires_at
             )
             SELECT username, name FROM tokens WHERE name IS NOT NULL AND expires_at > now() ORDER BY username, name",
        );
        for (username, token) in revoke.bind(tenant.id).bind(user).fetch_all(self.connection()).await? {
            self.note_revoked_token(tenant, &username, &token);
        }
        Ok(())
    }

    pub(super) fn note_revoked_token(&mut self, tenant: &TenantKey, username: &str, token: &str) {
        self.note(tenant, Action::Delete, "token", token, vec![format!("- user: {username}")]);
    }
}
