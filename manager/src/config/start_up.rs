//! The manifest that is applied at each start.
//!
//! A tenant's admins can make its part fail, by deleting a role that it names or a column that its policy reads. That
//! must not keep the other tenants down, while a mistake in what the operator has just written must still stop the start.

use std::collections::{BTreeMap, HashSet};

use qod_policy::manifest::{Manifest, Slug};

use super::Change;
use super::start_up_users::Declarations;
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::service::Service;

impl Service {
    pub async fn apply_at_start(&self, manifest: Manifest) -> Result<()> {
        manifest.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let applied = "SELECT start_up_digest FROM qodstate_tenant WHERE name <> '' AND start_up_digest IS NOT NULL";
        let applied: Vec<Vec<u8>> = sqlx::query_scalar(applied).fetch_all(&self.store.quick).await?;
        let applied: HashSet<_> = applied.iter().map(Vec::as_slice).collect();

        let (mut edited, mut unedited) = (Manifest::default(), Vec::new());
        let (mut tenants, mut digests, mut declarations) = (Vec::new(), Vec::new(), Vec::new());
        for (tenant, mut part) in by_tenant(manifest) {
            // Earlier releases stored this, so an unedited part has to go on giving the same JSON.
            let digest = self.vault.fingerprint(&[&serde_json::to_string(&part).map_err(Error::internal)?]);
            let is_unedited = applied.contains(&digest[..]);
            let connection = &mut *self.store.quick.acquire().await?;
            let declared =
                Declarations::drop_applied(&self.vault, connection, &tenant, &mut part.users, is_unedited).await?;
            if is_unedited {
                unedited.push((tenant, part, declared));
                continue;
            }
            declarations.push(declared);
            edited.append(part);
            tenants.push(tenant);
            digests.push(digest.to_vec());
        }

        self.apply_and_warn(edited, declarations).await?;
        let note = sqlx::query(
            "UPDATE qodstate_tenant t SET start_up_digest = part.digest
             FROM unnest($1::text[], $2::bytea[]) part (name, digest) WHERE t.name = part.name",
        );
        note.bind(tenants).bind(digests).execute(&self.store.quick).await?;
        for (tenant, part, declared) in unedited {
            match self.apply_and_warn(part, vec![declared]).await {
                Err(error @ (Error::Invalid(_) | Error::Dependency(_))) => {
                    tracing::error!(tenant, %error, "this tenant's part of the manifest no longer applies");
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn apply_and_warn(&self, manifest: Manifest, declarations: Vec<Declarations>) -> Result<()> {
        let permit = Permit::start_up();
        let mut change = Change::begin(self, &permit).await?;
        self.save_manifest(&mut change, &permit, manifest).await?;
        for declared in declarations {
            declared.record(change.connection()).await?;
        }
        change.commit().await?.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }
}

/// Superusers are under the empty name.
fn by_tenant(manifest: Manifest) -> BTreeMap<String, Manifest> {
    let mut parts = BTreeMap::<_, Manifest>::new();
    let name = |tenant: &Option<Slug>| tenant.as_deref().unwrap_or_default().to_owned();
    for tenant in manifest.tenants {
        parts.entry(tenant.name.to_string()).or_default().tenants.push(tenant);
    }
    for role in manifest.roles {
        parts.entry(name(&role.tenant)).or_default().roles.push(role);
    }
    for group in manifest.groups {
        parts.entry(name(&group.tenant)).or_default().groups.push(group);
    }
    for user in manifest.users {
        parts.entry(name(&user.tenant)).or_default().users.push(user);
    }
    parts
}
