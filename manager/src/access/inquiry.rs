//! An admin's questions: what may this user do, and who holds this role or group.

use qod_policy::manifest::{Group, RoleEntry};
use serde::Serialize;
use utoipa::ToSchema;

use super::Holdings;
use crate::auth::{Account, Permit};
use crate::config;
use crate::error::Result;
use crate::page::{Page, Paging};
use crate::service::Service;

#[derive(Serialize, ToSchema)]
pub struct Permissions {
    username: String,
    #[serde(flatten)]
    holdings: Holdings,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Holder {
    /// `user` or `group`.
    kind: String,
    name: String,
}

impl Service {
    pub async fn members(&self, permit: &Permit, group: &str, paging: &Paging) -> Result<Page<Holder>> {
        let members = "SELECT 'user' AS kind, name FROM qodstate_membership JOIN qodstate_user ON id = user_id
            WHERE group_id = $1";
        self.linked::<Group>(permit, group, members, paging).await
    }

    /// Those who were given the role themselves: a group's members are not listed.
    pub async fn holders(&self, permit: &Permit, role: &str, paging: &Paging) -> Result<Page<Holder>> {
        let holders =
            "SELECT CASE WHEN u.id IS NULL THEN 'group' ELSE 'user' END AS kind, coalesce(u.name, g.name) AS name
            FROM qodstate_role_grant LEFT JOIN qodstate_user u ON u.id = user_id
            LEFT JOIN qodstate_group g ON g.id = group_id WHERE role_id = $1";
        self.linked::<RoleEntry>(permit, role, holders, paging).await
    }

    async fn linked<R: config::Resource>(
        &self,
        permit: &Permit,
        name: &str,
        query: &'static str,
        paging: &Paging,
    ) -> Result<Page<Holder>> {
        let connection = &mut *self.store.slow.acquire().await?;
        let id = config::require::<R>(connection, permit.tenant(), name).await?.id;
        let holders: Vec<Holder> = sqlx::query_as(query).bind(id).fetch_all(connection).await?;
        paging.cut(holders, |holder| format!("{}:{}", holder.kind, holder.name), |holder| &holder.name)
    }

    pub async fn permissions(&self, account: &Account) -> Result<Permissions> {
        let connection = &mut *self.store.snapshot().await?;
        let holdings = Holdings::load(connection, &account.tenant, account.user_id, &account.vouched).await?;
        Ok(Permissions { username: account.username.clone(), holdings })
    }
}
