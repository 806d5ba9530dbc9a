//! Finds the policies that protect nothing, because no table or no column has the name that they give.

use std::time::Duration;

use qod_policy::{ColumnPolicy, FileGrant, Grant, Pattern, Role, RowPolicy, Table};
use serde::Serialize;
use utoipa::ToSchema;

use crate::auth::TenantKey;
use crate::error::Result;
use crate::lake::{self, Lake};
use crate::service::Service;

/// A database or source that takes longer is taken to have the table, so that it holds up no change of access.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnmatchedPolicies {
    pub row_policies: Vec<RowPolicy>,
    pub column_policies: Vec<ColumnPolicy>,
}

/// A grant or a policy of a role.
pub trait Rule {
    /// What to say if it matches nothing. A grant that does is harmless.
    fn unmatched_warning(&self, _role: &str) -> Option<String> {
        None
    }
}

impl Rule for Grant {}
impl Rule for FileGrant {}

impl Rule for RowPolicy {
    fn unmatched_warning(&self, role: &str) -> Option<String> {
        Some(format!("role `{role}`: the row policy on {} matches no table, so it protects nothing", self.tables()))
    }
}

impl Rule for ColumnPolicy {
    fn unmatched_warning(&self, role: &str) -> Option<String> {
        let policy = format!("the column policy on {}.{}", self.tables(), self.column);
        Some(format!("role `{role}`: {policy} matches no table with that column, so it protects nothing"))
    }
}

impl UnmatchedPolicies {
    /// One sentence for each of a role's policies that is among these.
    pub fn warnings(&self, role: &Role) -> Vec<String> {
        let rows = role.row_policies.iter().filter(|policy| self.row_policies.contains(policy));
        let columns = role.column_policies.iter().filter(|policy| self.column_policies.contains(policy));
        let rows = rows.filter_map(|policy| policy.unmatched_warning(&role.name));
        rows.chain(columns.filter_map(|policy| policy.unmatched_warning(&role.name))).collect()
    }

    /// Keeps those that the tables of `catalogs` do not account for.
    async fn narrow(&mut self, catalogs: &[&str], tables: impl Future<Output = Result<Vec<Table>>>) {
        let is_there = |pattern: &Pattern| catalogs.iter().any(|catalog| pattern.matches(catalog));
        let patterns = self.row_policies.iter().map(|policy| &policy.catalog);
        if !patterns.chain(self.column_policies.iter().map(|policy| &policy.catalog)).any(is_there) {
            return;
        }
        let Ok(Ok(tables)) = tokio::time::timeout(LISTING_TIMEOUT, tables).await else {
            self.row_policies.retain(|policy| !is_there(&policy.catalog));
            self.column_policies.retain(|policy| !is_there(&policy.catalog));
            return;
        };
        self.row_policies.retain(|policy| !tables.iter().any(|table| policy.applies_to(table)));
        // A Parquet source's tables are listed without their columns.
        let covers = |policy: &ColumnPolicy, table: &Table| {
            policy.applies_to(table) || table.columns.is_empty() && table.is_matched_by(policy.tables())
        };
        self.column_policies.retain(|policy| !tables.iter().any(|table| covers(policy, table)));
    }
}

impl Service {
    pub async fn unmatched_in(&self, tenant: &TenantKey, roles: &[Role]) -> Result<UnmatchedPolicies> {
        if roles.iter().all(|role| role.policies().next().is_none()) {
            return Ok(UnmatchedPolicies::default());
        }
        let mut lakes = lake::load(self, &mut *self.store.quick.acquire().await?, Some(tenant.id), None).await?;
        lakes.retain(|lake| lake.initialised);
        Ok(self.unmatched_policies(&lakes, roles).await)
    }

    /// `lakes` are all of the tenant's that have been initialised.
    pub async fn unmatched_policies(&self, lakes: &[Lake], roles: &[Role]) -> UnmatchedPolicies {
        let mut unmatched = UnmatchedPolicies {
            row_policies: roles.iter().flat_map(|role| role.row_policies.clone()).collect(),
            column_policies: roles.iter().flat_map(|role| role.column_policies.clone()).collect(),
        };
        for lake in lakes {
            unmatched.narrow(&[&lake.spec.name], self.lake_tables(lake)).await;
        }
        // Sources come last, since listing them starts an engine.
        for lake in lakes {
            let aliases: Vec<_> = lake.spec.sources.iter().map(|source| source.alias.as_str()).collect();
            unmatched.narrow(&aliases, self.source_tables(lake)).await;
        }
        unmatched
    }
}
