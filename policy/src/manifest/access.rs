//! Who holds what: roles, groups, users and their pool grants.

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::entry::{Unsupported, drop_blanks, drop_repeats, is_default};
use super::{Entry, Findings, Label, Slug};
use crate::keyword::keyword;
use crate::{ColumnPolicy, FileGrant, Grant, Role, RowPolicy, Secret};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = Role)]
pub struct RoleEntry {
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub tenant: Option<Slug>,
    pub name: Label,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Its grants on tables.
    #[serde(default)]
    pub permissions: Vec<Grant>,
    /// Its row filters.
    #[serde(default)]
    pub row_policies: Vec<RowPolicy>,
    /// Its masks and denied columns.
    #[serde(default)]
    pub column_policies: Vec<ColumnPolicy>,
    /// Its grants on files.
    #[serde(default)]
    pub file_grants: Vec<FileGrant>,
    /// In replies only: a sentence for each of its policies that matches no table. It is ignored when it is sent back.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(read_only)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Group {
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub tenant: Option<Slug>,
    pub name: Label,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The roles that its members hold.
    #[serde(default)]
    pub roles: Vec<Label>,
    /// The pools that they may connect to: `{ pool: NAME }` for one pool, `{}` for all of the tenant's.
    #[serde(default)]
    pub pool_grants: Vec<PoolGrant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct User {
    /// A user with no tenant is a superuser.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub tenant: Option<Slug>,
    pub username: Label,
    /// 1 to 1024 bytes. It is never read back. When absent, the stored one stays.
    #[serde(default, skip_serializing_if = "is_default")]
    pub password: Option<Secret>,
    /// A bcrypt hash of cost 13 or less, as Quack on Demand exports it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub password_hash: Option<Secret>,
    /// An `admin` manages its tenant, which gives no access to data. A manifest may also call this `role`.
    #[serde(default, alias = "role")]
    #[schema(default = "user")]
    pub kind: UserKind,
    /// A disabled user cannot sign in, and loses their sessions and API tokens. When absent, it stays as it is.
    #[serde(default, serialize_with = "true_if_absent")]
    #[schema(default = true)]
    pub enabled: Option<bool>,
    /// Kept for reference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub email: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The roles that they hold directly.
    #[serde(default)]
    pub roles: Vec<Label>,
    /// The groups that they are in.
    #[serde(default)]
    pub groups: Vec<Label>,
    /// The pools that they may connect to: `{ pool: NAME }` for one pool, `{}` for all of the tenant's.
    #[serde(default)]
    pub pool_grants: Vec<PoolGrant>,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    must_change_password: Unsupported,
}

/// An `admin` manages its tenant. That gives it no access to data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum UserKind {
    #[default]
    User,
    Admin,
}
keyword!(UserKind, "kind", User => "user", Admin => "admin");

/// Leave to connect to one pool or, with no `pool`, to every pool of the tenant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolGrant {
    #[serde(default)]
    pub pool: Option<Slug>,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    tenant: Option<Slug>,
}

impl PoolGrant {
    pub fn new(pool: Option<Slug>) -> Self {
        Self { pool, tenant: None }
    }
}

impl From<RoleEntry> for Role {
    fn from(entry: RoleEntry) -> Self {
        let RoleEntry { name, permissions, row_policies, column_policies, file_grants, .. } = entry;
        Self { name: name.to_string(), permissions, row_policies, column_policies, file_grants }
    }
}

impl Entry for RoleEntry {
    const KIND: &'static str = "role";

    fn name(&self) -> &str {
        &self.name
    }

    fn review(&mut self, findings: &mut Findings) {
        drop_blanks([&mut self.description]);
        self.warnings.clear();
        drop_repeats(&mut self.permissions);
        drop_repeats(&mut self.row_policies);
        drop_repeats(&mut self.column_policies);
        drop_repeats(&mut self.file_grants);
        Role::from(self.clone()).validate().into_iter().for_each(|fault| findings.require(false, fault));
    }
}

impl Entry for Group {
    const KIND: &'static str = "group";

    fn name(&self) -> &str {
        &self.name
    }

    fn review(&mut self, findings: &mut Findings) {
        drop_blanks([&mut self.description]);
        sort_as_set(&mut self.roles);
        review_pool_grants(&mut self.pool_grants, &self.tenant, findings);
    }
}

impl User {
    pub fn new(username: Label) -> Self {
        Self {
            tenant: None,
            username,
            password: None,
            password_hash: None,
            kind: UserKind::User,
            enabled: None,
            email: None,
            description: None,
            roles: Vec::new(),
            groups: Vec::new(),
            pool_grants: Vec::new(),
            must_change_password: Unsupported::default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }
}

fn true_if_absent<S: Serializer>(flag: &Option<bool>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(flag.unwrap_or(true))
}

impl Entry for User {
    const KIND: &'static str = "user";

    fn name(&self) -> &str {
        &self.username
    }

    fn inherit_disabled(&mut self, stored: &Self) {
        self.enabled = self.enabled.or(stored.enabled);
    }

    fn review(&mut self, findings: &mut Findings) {
        drop_blanks([&mut self.email, &mut self.description]);
        findings.ignore([("mustChangePassword", &mut self.must_change_password)]);
        findings.require(!self.username.contains(':'), "a username cannot hold `:`, where Basic authentication splits");
        if let Some(hash) = self.password.take_if(|password| bcrypt_cost(password).is_some()) {
            self.password_hash.get_or_insert(hash);
        }
        let fits = self.password.as_ref().is_none_or(|password| (1..=1024).contains(&password.expose().len()));
        findings.require(fits, "a password has 1 to 1024 bytes");
        // Each step of cost doubles the time that a login takes from everyone else.
        let cheap = self.password_hash.as_ref().is_none_or(|hash| bcrypt_cost(hash).is_some_and(|cost| cost <= 13));
        findings.require(cheap, "passwordHash must be a bcrypt hash of cost 13 or less");

        sort_as_set(&mut self.roles);
        sort_as_set(&mut self.groups);
        if self.tenant.is_none() {
            // Most likely the tenant was forgotten, and nobody should become a superuser by accident.
            let bare = self.roles.is_empty() && self.groups.is_empty();
            findings.require(bare, "a user with no tenant is a superuser, and takes no roles or groups");
            self.kind = UserKind::Admin;
            self.pool_grants.clear();
        }
        review_pool_grants(&mut self.pool_grants, &self.tenant, findings);
    }
}

fn bcrypt_cost(hash: &Secret) -> Option<u8> {
    match hash.expose().split('$').collect::<Vec<_>>()[..] {
        ["", "2a" | "2b" | "2x" | "2y", cost, rest] if rest.len() == 53 => cost.parse().ok(),
        _ => None,
    }
}

fn review_pool_grants(grants: &mut Vec<PoolGrant>, tenant: &Option<Slug>, findings: &mut Findings) {
    for grant in grants.iter_mut() {
        let own = grant.tenant.take().is_none_or(|named| Some(&named) == tenant.as_ref());
        findings.require(own, "a pool grant cannot name another tenant");
    }
    sort_as_set(grants);
}

fn sort_as_set<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
