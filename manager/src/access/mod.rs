//! What a user holds and by which path, and the verdict that follows from it.

mod inquiry;
mod preview;
mod readers;
mod trial;
mod unmatched;

use qod_policy::manifest::{Database, RoleEntry, Source};
use qod_policy::{Identity, Mention, Role, Secret, Verdict};
use serde::Serialize;
use sqlx::PgConnection;
use sqlx::types::Json;
use utoipa::ToSchema;
use uuid::Uuid;

pub use self::inquiry::{Holder, Permissions};
pub use self::readers::{Reader, TableQuery};
pub use self::trial::{PolicyCheck, Trial, TrialOutcome};
pub use self::unmatched::Rule;
use crate::auth::{Caller, TenantKey, Vouched};
use crate::error::{Error, Result};
use crate::lake::{self, Lake, text_value};

#[derive(Default, Serialize, ToSchema)]
pub struct Holdings {
    groups: Vec<HeldGroup>,
    roles: Vec<HeldRole>,
    pools: Vec<HeldPool>,
    /// A superuser skips grants and policies.
    superuser: bool,
    /// Policies see all the groups that the provider named, whether or not the manager knows them.
    #[serde(skip)]
    vouched_groups: Vec<String>,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
struct HeldGroup {
    #[serde(skip)]
    id: Uuid,
    name: String,
    /// Only the identity provider says so.
    from_provider: bool,
}

/// A role that is held by several paths is listed once for each.
#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
struct HeldRole {
    #[sqlx(json)]
    role: RoleEntry,
    /// The group that it comes through, if any.
    group: Option<String>,
    from_provider: bool,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
struct HeldPool {
    /// Null for every pool of the tenant.
    pool: Option<String>,
    group: Option<String>,
}

/// A pool that a caller may connect to.
#[derive(sqlx::FromRow)]
pub struct Seat {
    #[sqlx(flatten)]
    pub tenant: TenantKey,
    pub pool: String,
    pub pool_id: Uuid,
    pub database_id: Uuid,
    pub policy_version: i64,
    disabled: bool,
}

pub async fn seat(
    connection: &mut PgConnection,
    caller: &Caller,
    tenant: &str,
    pool: &str,
) -> Result<(Seat, Holdings)> {
    let (tenant, pool) = (tenant.to_ascii_lowercase(), pool.to_ascii_lowercase());
    let find = sqlx::query_as(
        r#"SELECT t.id, t.name, p.name AS pool, p.id AS pool_id, p.database_id, v.version AS policy_version,
                  t.settings @> '{"disabled": true}' OR p.settings @> '{"disabled": true}' AS disabled
           FROM qodstate_pool p JOIN qodstate_policy_version v USING (tenant_id)
           JOIN qodstate_tenant t ON t.id = p.tenant_id
           WHERE t.name = $1 AND p.name = $2"#,
    );
    let seat: Option<Seat> = find.bind(&tenant).bind(&pool).fetch_optional(&mut *connection).await?;
    let holdings = Holdings::load(connection, &caller.tenant, caller.id, &caller.vouched).await?;
    let granted = caller.tenant.name == tenant
        && holdings.pools.iter().any(|held| held.pool.as_ref().is_none_or(|name| *name == pool));
    Err(Error::Unauthenticated(match seat {
        _ if !granted && !caller.is_superuser() => format!("user `{}` has no grant on a pool `{pool}`", caller.name),
        None => format!("there is no pool `{pool}` in tenant `{tenant}`"),
        Some(Seat { disabled: true, .. }) => format!("pool `{pool}` or its tenant is disabled"),
        Some(seat) => return Ok((seat, holdings)),
    }))
}

impl Holdings {
    async fn load(connection: &mut PgConnection, tenant: &TenantKey, user: Uuid, vouched: &Vouched) -> Result<Self> {
        if tenant.is_system() {
            return Ok(Self { superuser: true, ..Self::default() });
        }
        let groups = sqlx::query_as(
            "SELECT id, name, bool_and(vouched) AS from_provider FROM (
                 SELECT id, name, false FROM qodstate_membership JOIN qodstate_group ON id = group_id WHERE user_id = $1
                 UNION ALL SELECT id, name, true FROM qodstate_group WHERE tenant_id = $2 AND name = ANY($3)
             ) held (id, name, vouched) GROUP BY id, name ORDER BY name",
        );
        let groups: Vec<HeldGroup> =
            groups.bind(user).bind(tenant.id).bind(&vouched.groups).fetch_all(&mut *connection).await?;
        let group_ids: Vec<Uuid> = groups.iter().map(|group| group.id).collect();

        let roles = sqlx::query_as(
            r#"SELECT r.name, g.name AS "group", r.settings AS role, false AS from_provider
               FROM qodstate_role_grant h JOIN qodstate_role r ON r.id = h.role_id
               LEFT JOIN qodstate_group g ON g.id = h.group_id
               WHERE h.user_id = $1 OR h.group_id = ANY($2)
               UNION ALL SELECT name, NULL, settings, true FROM qodstate_role WHERE tenant_id = $3 AND name = ANY($4)
               ORDER BY 1, 2 NULLS FIRST"#,
        );
        let roles =
            roles.bind(user).bind(&group_ids).bind(tenant.id).bind(&vouched.roles).fetch_all(&mut *connection).await?;
        let pools = sqlx::query_as(
            r#"SELECT p.name AS pool, g.name AS "group"
               FROM qodstate_pool_grant h LEFT JOIN qodstate_pool p ON p.id = h.pool_id
               LEFT JOIN qodstate_group g ON g.id = h.group_id
               WHERE h.user_id = $1 OR h.group_id = ANY($2) ORDER BY 1, 2"#,
        );
        let pools = pools.bind(user).bind(&group_ids).fetch_all(connection).await?;
        Ok(Self { groups, roles, pools, superuser: false, vouched_groups: vouched.groups.clone() })
    }

    pub async fn verdict(
        self,
        connection: &mut PgConnection,
        tenant: &TenantKey,
        database: Uuid,
        user: &str,
    ) -> Result<Verdict> {
        let mut roles: Vec<Role> = self.roles.into_iter().map(|held| held.role.into()).collect();
        roles.sort_by(|a, b| a.name.cmp(&b.name));
        roles.dedup_by(|a, b| a.name == b.name);
        let mut groups: Vec<String> =
            self.groups.into_iter().map(|group| group.name).chain(self.vouched_groups).collect();
        groups.sort();
        groups.dedup();
        let names = roles.iter().map(|role| role.name.clone()).collect();
        let identity = Identity {
            tenant: tenant.name.clone(),
            user: user.into(),
            roles: names,
            groups,
            superuser: self.superuser,
        };

        let policies = sqlx::query_scalar(
            "SELECT settings - 'permissions' FROM qodstate_role
             WHERE tenant_id = $1 AND (settings->'rowPolicies' <> '[]' OR settings->'columnPolicies' <> '[]') ORDER BY name",
        );
        let policies: Vec<Json<RoleEntry>> = policies.bind(tenant.id).fetch_all(&mut *connection).await?;
        let mentions = Mention::all(&Vec::from_iter(policies.into_iter().map(|Json(role)| Role::from(role))));
        Ok(Verdict { identity, roles, mentions, ..surroundings(connection, database).await? })
    }
}

/// SQL that calls a table function from where a session starts, even if that schema is missing.
fn in_default_schema(lake: &Lake, call: &str) -> String {
    let [catalog, schema] = [&lake.spec.name, &lake.spec.default_schema].map(|part| text_value(part));
    format!("SET VARIABLE moved = (FROM system.main.qod_use_schema({catalog}, {schema})); FROM {call}")
}

/// The part of a verdict that is the same for all who use a database.
pub async fn surroundings(connection: &mut PgConnection, database: Uuid) -> Result<Verdict> {
    let find = sqlx::query_as(
        "SELECT settings, to_jsonb(ARRAY(SELECT settings FROM qodstate_source WHERE database_id = d.id ORDER BY name))
         FROM qodstate_database d WHERE id = $1",
    );
    let (Json(mut database), Json(sources)): (Json<Database>, Json<Vec<Source>>) =
        find.bind(database).fetch_one(connection).await?;
    let attached = sources.iter().filter_map(|entry| lake::source(entry.clone(), Secret::default()));
    let source_addresses = Some(attached.map(|source| source.address()).collect());
    database.federated_sources = sources;
    Ok(Verdict { source_addresses, ..Database::surroundings(&[database]) })
}
