//! Saving users and groups. What they hold is kept as links, so that deleting a role, group or pool takes it from all.

use std::mem::take;

use qod_policy::manifest::{Group, Label, Pool, PoolGrant, RoleEntry, Slug, User};
use qod_protocol::Secret;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use super::{Change, Resource, Save, Stock, resolve};
use crate::error::Result;

/// The roles and pool grants of the holder `e`, as arguments of `jsonb_build_object`.
macro_rules! held_by {
    ($holder:literal) => {
        concat!(
            "'roles', ARRAY(SELECT r.name FROM qodstate_role_grant g JOIN qodstate_role r ON r.id = g.role_id WHERE g.",
            $holder,
            " = e.id ORDER BY r.name), 'poolGrants', ARRAY(SELECT jsonb_build_object('pool', p.name)
            FROM qodstate_pool_grant g LEFT JOIN qodstate_pool p ON p.id = g.pool_id WHERE g.",
            $holder,
            " = e.id ORDER BY p.name NULLS FIRST)"
        )
    };
}

impl Resource for Group {
    const TABLE: &'static str = "qodstate_group";
    const DOCUMENT: &'static str = concat!("e.settings || jsonb_build_object(", held_by!("group_id"), ")");
    const FOLDS_CASE: bool = false;

    fn tenant_field(&mut self) -> Option<&mut Option<Slug>> {
        Some(&mut self.tenant)
    }

    async fn write(&self, change: &mut Change<'_>, save: Save<'_, Self>) -> Result<()> {
        let mut bare = self.clone();
        let (roles, pools) = (take(&mut bare.roles), take(&mut bare.pool_grants));
        save.upsert(change.connection(), &bare, None).await?;
        grant(change.connection(), &save, "group_id", &roles, &pools).await
    }
}

impl Resource for User {
    const TABLE: &'static str = "qodstate_user";
    const DOCUMENT: &'static str = concat!(
        "e.settings || jsonb_build_object('groups', ARRAY(SELECT g.name FROM qodstate_membership m
        JOIN qodstate_group g ON g.id = m.group_id WHERE m.user_id = e.id ORDER BY g.name), ",
        held_by!("user_id"),
        ")"
    );
    const FOLDS_CASE: bool = false;

    fn tenant_field(&mut self) -> Option<&mut Option<Slug>> {
        Some(&mut self.tenant)
    }

    /// The same password keeps its hash, so that applying a manifest again ends no session.
    async fn take_secret(&mut self, stock: Stock<'_, Self>) -> Result<Option<Secret>> {
        let (stored, passwords) = (stock.kept(|_| true), &stock.service.passwords);
        let password = match (self.password_hash.take(), self.password.take()) {
            (None, Some(password)) => password,
            (hash, _) => return Ok(hash.or(stored)),
        };
        match stored {
            Some(hash) if passwords.matches(stock.tenant.id, password.clone(), hash.clone()).await? => Ok(Some(hash)),
            _ => passwords.hash(stock.tenant.id, password).await.map(Some),
        }
    }

    async fn write(&self, change: &mut Change<'_>, save: Save<'_, Self>) -> Result<()> {
        let mut bare = self.clone();
        let (roles, groups, pools) = (take(&mut bare.roles), take(&mut bare.groups), take(&mut bare.pool_grants));
        save.upsert(change.connection(), &bare, None).await?;
        if !self.is_enabled() && save.old.is_none_or(Self::is_enabled) {
            change.revoke_credentials(save.tenant, Some(save.id)).await?;
        }
        let connection = change.connection();
        if save.secret_changed {
            let end_sessions = sqlx::query("UPDATE qodstate_user SET password_id = gen_random_uuid() WHERE id = $1");
            end_sessions.bind(save.id).execute(&mut *connection).await?;
        }
        let groups = resolve::<Group>(connection, save.tenant, &names(&groups)).await?.into_iter().map(Some).collect();
        relink(connection, ["qodstate_membership", "user_id", "group_id"], save.id, groups).await?;
        grant(connection, &save, "user_id", &roles, &pools).await
    }
}

fn names(labels: &[Label]) -> Vec<&str> {
    labels.iter().map(|label| &**label).collect()
}

async fn grant<R>(
    connection: &mut PgConnection,
    save: &Save<'_, R>,
    holder: &'static str,
    roles: &[Label],
    pools: &[PoolGrant],
) -> Result<()> {
    let roles = resolve::<RoleEntry>(connection, save.tenant, &names(roles)).await?.into_iter().map(Some).collect();
    relink(connection, ["qodstate_role_grant", holder, "role_id"], save.id, roles).await?;
    let named: Vec<&str> = pools.iter().filter_map(|grant| grant.pool.as_deref()).collect();
    let every_pool = (named.len() < pools.len()).then_some(None);
    let pools =
        resolve::<Pool>(connection, save.tenant, &named).await?.into_iter().map(Some).chain(every_pool).collect();
    relink(connection, ["qodstate_pool_grant", holder, "pool_id"], save.id, pools).await
}

async fn relink(
    connection: &mut PgConnection,
    [table, from, to]: [&'static str; 3],
    id: Uuid,
    held: Vec<Option<Uuid>>,
) -> Result<()> {
    sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE {from} = $1")))
        .bind(id)
        .execute(&mut *connection)
        .await?;
    let insert = format!("INSERT INTO {table} ({from}, {to}) SELECT $1, unnest($2::uuid[])");
    sqlx::query(AssertSqlSafe(insert)).bind(id).bind(held).execute(connection).await?;
    Ok(())
}
