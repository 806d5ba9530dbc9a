//! A tenant: the boundary of isolation, which picks how its users sign in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::entry::{drop_blanks, is_default, is_not_true};
use super::{AuthConfig, AuthProvider, Database, Entry, Findings, Pool, Slug};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tenant {
    pub name: Slug,
    /// What the console calls it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub display_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Refuses every login, revokes its users' sessions and API tokens, and stops its nodes. When absent, it stays as
    /// it is. Only a superuser can change it.
    #[serde(default, skip_serializing_if = "is_not_true")]
    pub disabled: Option<bool>,
    /// How its users sign in.
    #[serde(default)]
    #[schema(default = "db")]
    pub auth_provider: AuthProvider,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auth_config: AuthConfig,
    #[serde(default, skip_serializing_if = "is_default")]
    pub quota: Quota,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub tenant_dbs: Vec<Database>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub pools: Vec<Pool>,
}

/// How much the tenant's own admins may create. It does not bind a superuser.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    /// How many the tenant's own admins may create. Only a superuser can change it.
    pub databases: u16,
    /// The same, for the nodes of all its pools.
    pub nodes: u16,
}

impl Default for Quota {
    fn default() -> Self {
        Self { databases: 16, nodes: 16 }
    }
}

impl Tenant {
    pub fn is_disabled(&self) -> bool {
        self.disabled == Some(true)
    }
}

impl Entry for Tenant {
    const KIND: &'static str = "tenant";

    fn name(&self) -> &str {
        &self.name
    }

    fn inherit_disabled(&mut self, stored: &Self) {
        self.disabled = self.disabled.or(stored.disabled);
    }

    fn review(&mut self, findings: &mut Findings) {
        drop_blanks([&mut self.display_name, &mut self.description]);
        self.auth_config.review(self.auth_provider, findings);
    }
}
