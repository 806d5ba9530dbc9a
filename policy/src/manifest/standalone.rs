//! A verdict from a manifest alone, for a DuckDB that runs with no manager.

use std::collections::BTreeSet;

use super::{Database, Label, Manifest, ManifestError, Slug, Tenant, User, UserKind};
use crate::{FileTable, Identity, Mention, Role, TableName, Verdict};

impl Manifest {
    /// The verdict for a user of `tenant` or, failing that, for the superuser of that name. It spans all of the
    /// tenant's databases, since a standalone DuckDB has no pool to narrow it to one.
    pub fn verdict(&self, tenant: &str, user: &str) -> Result<Verdict, ManifestError> {
        let tenant = tenant.to_ascii_lowercase();
        let is_ours = |owner: &Option<Slug>| owner.as_deref() == Some(&tenant);
        let missing = |kind: &str, name: &str| ManifestError(format!("tenant `{tenant}` has no {kind} `{name}`"));

        let named = || self.users.iter().filter(|entry| &*entry.username == user);
        let found =
            named().find(|entry| is_ours(&entry.tenant)).or_else(|| named().find(|entry| entry.tenant.is_none()));
        let entry: &User = found.ok_or_else(|| missing("user", user))?;
        let listed = self.tenants.iter().find(|listed| *listed.name == *tenant);
        if !entry.is_enabled() || listed.is_some_and(Tenant::is_disabled) {
            return Err(ManifestError(format!("user `{user}` or tenant `{tenant}` is disabled")));
        }

        let mut held: BTreeSet<&Label> = entry.roles.iter().collect();
        for name in &entry.groups {
            let group = self.groups.iter().find(|group| is_ours(&group.tenant) && group.name == *name);
            held.extend(&group.ok_or_else(|| missing("group", name))?.roles);
        }
        let resolve = |name: &&Label| {
            let role = self.roles.iter().find(|role| is_ours(&role.tenant) && role.name == **name);
            role.cloned().map(Role::from).ok_or_else(|| missing("role", name))
        };
        let roles = held.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;

        let identity = Identity {
            tenant: tenant.clone(),
            user: user.to_owned(),
            roles: held.iter().map(ToString::to_string).collect(),
            groups: entry.groups.iter().map(ToString::to_string).collect(),
            superuser: entry.tenant.is_none(),
        };
        let all_roles: Vec<Role> =
            self.roles.iter().filter(|role| is_ours(&role.tenant)).cloned().map(Role::from).collect();
        let around = Database::surroundings(listed.map_or(&[], |listed| &listed.tenant_dbs));
        let is_admin = entry.kind == UserKind::Admin;
        Ok(Verdict { identity, roles, mentions: Mention::all(&all_roles), is_admin, ..around })
    }
}

impl Database {
    /// The part of a verdict that follows from the databases alone.
    pub fn surroundings(databases: &[Self]) -> Verdict {
        let sources = || databases.iter().flat_map(|database| &database.federated_sources);
        let file_tables = sources().flat_map(|source| {
            let tables = source.parquet.iter().flat_map(|parquet| &parquet.tables);
            tables.map(|(table, path)| FileTable {
                name: TableName::new(&source.alias, "main", table),
                path: path.clone(),
            })
        });
        Verdict {
            databases: databases.iter().map(|database| (*database.name).into()).collect(),
            sources: sources().map(|source| (*source.alias).into()).collect(),
            read_only_sources: sources().filter(|it| !it.writable).map(|source| (*source.alias).into()).collect(),
            file_roots: databases.iter().flat_map(|database| database.file_roots.clone()).collect(),
            file_tables: file_tables.collect(),
            ..Verdict::default()
        }
    }
}
