//! Saving a role, and setting its new policies aside for the engine to check.

use std::collections::HashSet;
use std::hash::Hash;

use qod_policy::Role;
use qod_policy::manifest::{RoleEntry, Slug};

use super::{Change, Resource, Save};
use crate::auth::TenantKey;
use crate::error::Result;
use crate::service::Service;

impl Resource for RoleEntry {
    const TABLE: &'static str = "qodstate_role";
    const FOLDS_CASE: bool = false;

    fn tenant_field(&mut self) -> Option<&mut Option<Slug>> {
        Some(&mut self.tenant)
    }

    async fn annotate(entries: &mut [Self], service: &Service, tenant: &TenantKey) -> Result<()> {
        let roles: Vec<_> = entries.iter().cloned().map(Role::from).collect();
        let unmatched = service.unmatched_in(tenant, &roles).await?;
        entries.iter_mut().zip(&roles).for_each(|(entry, role)| entry.warnings = unmatched.warnings(role));
        Ok(())
    }

    async fn write(&self, change: &mut Change<'_>, save: Save<'_, Self>) -> Result<()> {
        // An old policy that a changed table has broken must not stand in the way of a revoke.
        let mut role = Role::from(self.clone());
        if let Some(old) = save.old {
            drop_known(&mut role.row_policies, &old.row_policies);
            drop_known(&mut role.column_policies, &old.column_policies);
        }
        if role.policies().next().is_some() {
            change.new_policies.entry(save.tenant.id).or_insert_with(|| (save.tenant.clone(), Vec::new())).1.push(role);
        }
        save.upsert(change.connection(), self, None).await
    }
}

fn drop_known<T: Eq + Hash>(policies: &mut Vec<T>, known: &[T]) {
    let known: HashSet<_> = known.iter().collect();
    policies.retain(|policy| !known.contains(policy));
}
