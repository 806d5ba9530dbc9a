//! The manifest: tenants, databases, pools, roles, groups and users as one YAML document.
//!
//! Its entries are also the resources of the REST API, so both are read by the same rules.

mod access;
mod entry;
mod label;
mod pool;
mod scaling;
mod sign_in;
mod source;
mod standalone;
mod storage;
mod tenant;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use access::{Group, PoolGrant, RoleEntry, User, UserKind};
pub use entry::{Entry, Findings};
pub use label::{Label, Slug};
pub use pool::{NodeLimits, Pool, PoolLimits, RoleDistribution, RoutingPolicy};
pub use scaling::Autoscale;
pub use sign_in::{AuthConfig, AuthProvider};
pub use source::{ParquetSource, PostgresSource, Source, SqliteSource};
pub use storage::{Database, ObjectStore, Upkeep, UrlStyle};
pub use tenant::{Quota, Tenant};
pub use wording::explain;

const API_VERSION: &str = "quack-on-demand/v1";
const KIND: &str = "ConfigManifest";
pub const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    api_version: String,
    kind: String,
    #[serde(default, rename = "description", skip_serializing)]
    _description: IgnoredAny,
    #[serde(default, rename = "exportedAt", skip_serializing)]
    _exported_at: IgnoredAny,
    #[serde(default, rename = "exportedFrom", skip_serializing)]
    _exported_from: IgnoredAny,
    #[serde(default)]
    pub tenants: Vec<Tenant>,
    #[serde(default)]
    pub roles: Vec<RoleEntry>,
    #[serde(default)]
    pub groups: Vec<Group>,
    #[serde(default)]
    pub users: Vec<User>,
    /// What the text asked for that qod does not do.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            _description: IgnoredAny,
            _exported_at: IgnoredAny,
            _exported_from: IgnoredAny,
            tenants: Vec::new(),
            roles: Vec::new(),
            groups: Vec::new(),
            users: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Manifest {
    /// Reads a manifest and reports all that is wrong with it. Names that it uses without defining them are left to
    /// whoever applies it, since they may exist already.
    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        if text.len() > MAX_BYTES {
            return Err(ManifestError(format!("a manifest may hold at most {} MiB", MAX_BYTES >> 20)));
        }
        // A thousand users may well share one anchor. What aliases expand to is bounded all the same.
        let budget = serde_saphyr::budget! {
            max_nodes: MAX_BYTES / 4,
            max_events: MAX_BYTES / 2,
            enforce_alias_anchor_ratio: false,
        };
        // A snippet would quote the lines around a mistake, and those hold passwords.
        let options = serde_saphyr::options! { with_snippet: false, budget: budget };
        let mut manifest: Self = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| ManifestError(format!("invalid manifest: {}", explain(&error))))?;
        let findings = manifest.review();
        manifest.warnings =
            findings.into_warnings().map_err(|error| ManifestError(format!("invalid manifest: {error}")))?;
        Ok(manifest)
    }

    /// Adds another's entries after its own. Nothing is reviewed again, so an entry may then be listed twice.
    pub fn append(&mut self, other: Self) {
        self.tenants.extend(other.tenants);
        self.roles.extend(other.roles);
        self.groups.extend(other.groups);
        self.users.extend(other.users);
        self.warnings.extend(other.warnings);
    }

    /// It leaves out `enabled: true`, with which it would later bring back whoever had been disabled since.
    pub fn to_yaml(&self) -> Result<String, ManifestError> {
        let mut value = serde_json::to_value(self).map_err(|error| ManifestError(error.to_string()))?;
        for user in value["users"].as_array_mut().into_iter().flatten().filter_map(|user| user.as_object_mut()) {
            user.retain(|key, value| key != "enabled" || *value == false);
        }
        serde_saphyr::to_string(&value).map_err(|error| ManifestError(error.to_string()))
    }

    fn review(&mut self) -> Findings {
        let mut all = Review::default();
        all.findings
            .require(self.api_version.eq_ignore_ascii_case(API_VERSION), format!("apiVersion must be {API_VERSION}"));
        all.findings.require(self.kind.eq_ignore_ascii_case(KIND), format!("kind must be {KIND}"));
        for tenant in &mut self.tenants {
            all.entry(None, tenant);
            let owner = Some(tenant.name.clone());
            for database in &mut tenant.tenant_dbs {
                all.entry(owner.clone(), database);
                for source in &mut database.federated_sources {
                    source.tenant_db = Some(database.name.clone());
                    all.entry(owner.clone(), source);
                }
                database.federated_sources.retain(Source::has_location);
            }
            tenant.pools.iter_mut().for_each(|pool| all.entry(owner.clone(), pool));
        }
        for role in &mut self.roles {
            all.entry(role.tenant.clone(), role);
            all.findings.require(role.tenant.is_some(), "tenant is missing");
        }
        for group in &mut self.groups {
            all.entry(group.tenant.clone(), group);
            all.findings.require(group.tenant.is_some(), "tenant is missing");
        }
        self.users.iter_mut().for_each(|user| all.entry(user.tenant.clone(), user));
        all.findings
    }
}

#[derive(Default)]
struct Review {
    findings: Findings,
    seen: HashSet<(&'static str, Option<Slug>, String)>,
}

impl Review {
    fn entry<E: Entry>(&mut self, tenant: Option<Slug>, entry: &mut E) {
        self.findings.review(tenant.as_deref(), entry);
        let first = self.seen.insert((E::KIND, tenant, entry.name().to_owned()));
        self.findings.require(first, "it is listed twice");
    }
}
