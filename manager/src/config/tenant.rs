//! Saving a tenant, and what a change of its sign-in does to the sessions that are open.

use qod_policy::manifest::{AuthProvider, Tenant};
use qod_protocol::Secret;

use super::{Change, Resource, Save, Stock};
use crate::auth::read_pem;
use crate::error::{Error, Result};

impl Resource for Tenant {
    const TABLE: &'static str = "qodstate_tenant";
    const FOLDS_CASE: bool = true;

    async fn take_secret(&mut self, stock: Stock<'_, Self>) -> Result<Option<Secret>> {
        let given = self.auth_config.secret.take();
        let same_provider = stock.old.is_some_and(|(old, _)| old.auth_provider == self.auth_provider);
        let kept = stock.kept(|old| old.auth_config.issuer == self.auth_config.issuer).filter(|_| same_provider);
        Ok(given.or(kept).filter(|_| self.auth_provider.is_oidc() || signs_with_secret(self)))
    }

    async fn write(&self, change: &mut Change<'_>, save: Save<'_, Self>) -> Result<()> {
        if !self.tenant_dbs.is_empty() || !self.pools.is_empty() {
            return Err(Error::invalid("databases and pools have routes of their own"));
        }
        let rationed = |tenant: &Self| (tenant.is_disabled(), tenant.quota.clone());
        change.superuser_only(save.changes(self, rationed), "change a tenant's `disabled` or `quota`")?;
        let config = &self.auth_config;
        if signs_with_secret(self) && save.sealed.is_none() {
            return Err(Error::invalid("authConfig needs one of secret, publicKeyPem and jwksUrl"));
        }
        config.public_key_pem.as_deref().map(read_pem).transpose()?;
        if save.changes(self, fetched_urls) {
            for url in fetched_urls(self).into_iter().flatten() {
                change.require_outside_url(&url).await?;
            }
        }

        let sign_in = |tenant: &Self| (tenant.auth_provider, tenant.auth_config.clone());
        let signs_in_anew = save.secret_changed || save.changes(self, sign_in);
        let upsert = sqlx::query(
            "INSERT INTO qodstate_tenant AS t (id, name, settings, secret) VALUES ($1, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE SET settings = $4, secret = $5,
                 provider_id = CASE WHEN $6 THEN gen_random_uuid() ELSE t.provider_id END",
        );
        save.bind(upsert, self).bind(signs_in_anew).execute(change.connection()).await?;

        let ends_passwords = self.auth_provider != AuthProvider::Db && !config.allow_passwords;
        let new_subjects = save.changes(self, |tenant| tenant.auth_config.issuer.clone());
        let reset = sqlx::query(
            "UPDATE qodstate_user SET password_id = CASE WHEN $2 THEN gen_random_uuid() ELSE password_id END,
                 subject = CASE WHEN NOT $3 THEN subject END, provider_id = NULL
             WHERE tenant_id = $1 AND ($2 OR $3 OR provider_id IS NOT NULL)",
        );
        if signs_in_anew {
            reset.bind(save.id).bind(ends_passwords).bind(new_subjects).execute(change.connection()).await?;
        }
        if self.is_disabled() && !save.old.is_some_and(Self::is_disabled) {
            change.revoke_credentials(save.tenant, None).await?;
        }
        Ok(())
    }
}

fn signs_with_secret(tenant: &Tenant) -> bool {
    let config = &tenant.auth_config;
    tenant.auth_provider == AuthProvider::Jwt && config.public_key_pem.is_none() && config.jwks_url.is_none()
}

fn fetched_urls(tenant: &Tenant) -> [Option<String>; 2] {
    [tenant.auth_config.issuer.clone().filter(|_| tenant.auth_provider.is_oidc()), tenant.auth_config.jwks_url.clone()]
}
