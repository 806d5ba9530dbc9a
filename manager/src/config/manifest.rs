//! Whole manifests: applied in one transaction, and exported without their secrets.

use std::mem::take;

use qod_policy::manifest::{Database, Label, Manifest, Slug, Source, Tenant, User};
use qod_protocol::Secret;
use sqlx::PgConnection;

use super::etag::ETag;
use super::{Change, Preconditions, Report, Resource, Tagged, all, covered_tenants, find, find_tenant, require};
use crate::auth::{Permit, TenantKey};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::vault::random_secret;

impl Service {
    /// The tag is that of the configuration which this leaves, so a dry run's is that of what it compared with.
    pub async fn apply(
        &self,
        permit: &Permit,
        manifest: Manifest,
        preconditions: &Preconditions,
        dry_run: bool,
    ) -> Result<Tagged<Report>> {
        let mut change = Change::begin(self, permit).await?;
        if !preconditions.is_empty() {
            change.lock_all(permit).await?;
        }
        let before = ETag::of_manifest(&self.vault, change.connection(), permit).await?;
        preconditions.check("the configuration", Some(&before))?;
        self.save_manifest(&mut change, permit, manifest).await?;
        if dry_run {
            return Ok(Tagged { value: change.rehearse().await?, etag: before });
        }
        let etag = ETag::of_manifest(&self.vault, change.connection(), permit).await?;
        Ok(Tagged { value: change.commit().await?, etag })
    }

    pub(super) async fn save_manifest(
        &self,
        change: &mut Change<'_>,
        permit: &Permit,
        manifest: Manifest,
    ) -> Result<()> {
        change.report.warnings = manifest.warnings;
        for mut tenant in manifest.tenants {
            self.require_reach(permit, Some(&tenant.name))?;
            let key = change.tenant_or_new(&tenant.name).await?;
            let (databases, pools) = (take(&mut tenant.tenant_dbs), take(&mut tenant.pools));
            change.save(&key, tenant).await?;
            for mut database in databases {
                let sources = take(&mut database.federated_sources);
                change.save(&key, database).await?;
                for source in sources {
                    change.save(&key, source).await?;
                }
            }
            for pool in pools {
                change.save(&key, pool).await?;
            }
        }
        self.save_each(change, permit, manifest.roles).await?;
        self.save_each(change, permit, manifest.groups).await?;
        self.save_each(change, permit, manifest.users).await
    }

    async fn save_each<R: Resource>(&self, change: &mut Change<'_>, permit: &Permit, entries: Vec<R>) -> Result<()> {
        for mut entry in entries {
            let named = entry.tenant_field().and_then(Option::take);
            self.require_reach(permit, named.as_deref())?;
            let tenant = match named {
                None => TenantKey::default(),
                Some(name) => find_tenant(change.connection(), &name).await?.ok_or_else(|| {
                    Error::invalid(format_args!("{} `{}`: {}", R::KIND, entry.name(), Error::missing("tenant", name)))
                })?,
            };
            change.save(&tenant, entry).await?;
        }
        Ok(())
    }

    pub async fn export(&self, permit: &Permit) -> Result<Tagged<String>> {
        let connection = &mut *self.store.snapshot().await?;
        let tenants = covered_tenants(connection, permit).await?;
        let mut manifest = Manifest::default();
        for key in &tenants {
            manifest.users.extend(all_named(connection, key).await?);
            if key.is_system() {
                continue;
            }
            manifest.roles.extend(all_named(connection, key).await?);
            manifest.groups.extend(all_named(connection, key).await?);
            let (mut databases, mut sources) =
                (all::<Database>(connection, key).await?, all::<Source>(connection, key).await?);
            for database in &mut databases {
                let own =
                    sources.extract_if(.., |source| source.tenant_db.take_if(|name| *name == database.name).is_some());
                database.federated_sources = own.collect();
            }
            let tenant = require::<Tenant>(connection, key, &key.name).await?.entry;
            manifest.tenants.push(Tenant { tenant_dbs: databases, pools: all(connection, key).await?, ..tenant });
        }
        let etag = ETag::of_manifest(&self.vault, connection, permit).await?;
        Ok(Tagged { value: manifest.to_yaml().map_err(Error::internal)?, etag })
    }

    /// Once in an install's life, gives `admin` a password, unless the start-up manifest did. Returns a generated one.
    pub async fn create_first_admin(&self, chosen: Option<Secret>) -> Result<Option<Secret>> {
        let (permit, system) = (Permit::start_up(), TenantKey::default());
        let mut change = Change::begin(self, &permit).await?;
        if sqlx::query_scalar("SELECT admin_created FROM qodstate_install").fetch_one(change.connection()).await? {
            return Ok(None);
        }
        let listed = find::<User>(change.connection(), &system, "admin").await?;
        let needs_password = listed.as_ref().is_none_or(|listed| listed.secret.is_none());
        let generated = (needs_password && chosen.is_none()).then(random_secret);
        let fresh = User::new(Label::try_from("admin".to_owned()).map_err(Error::internal)?);
        let mut admin = listed.map_or(fresh, |listed| listed.entry);
        admin.password = chosen.or(generated.clone()).filter(|_| needs_password);
        change.review_and_save(&system, admin).await?;
        sqlx::query("UPDATE qodstate_install SET admin_created = true").execute(change.connection()).await?;
        change.commit().await.map(|_| generated)
    }
}

/// The tenant's entries of a kind that a manifest lists at its top, where each has to name its tenant.
async fn all_named<R: Resource>(connection: &mut PgConnection, tenant: &TenantKey) -> Result<Vec<R>> {
    let mut entries = all::<R>(connection, tenant).await?;
    entries.iter_mut().filter_map(R::tenant_field).for_each(|field| *field = Slug::try_from(tenant.name.clone()).ok());
    Ok(entries)
}
