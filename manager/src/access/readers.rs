//! Who can read a table, and what they get of it: those who can log in, and whose read of it the engine would allow.

use std::collections::{BTreeSet, HashMap, HashSet};

use qod_policy::manifest::RoleEntry;
use qod_policy::{
    Action, Basis, Grant, Identity, Object, ObjectKind, RESERVED_SCHEMAS, Request, Role, TableName, Verdict,
};
use qod_protocol::node::NodeRole;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use utoipa::{IntoParams, ToSchema};

use super::{in_default_schema, surroundings};
use crate::auth::Permit;
use crate::config;
use crate::error::{Error, Result};
use crate::lake::{Job, Lake, json_value, text_value};
use crate::page::{Page, Paging};
use crate::service::Service;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TableQuery {
    /// A source's alias; the database itself when absent.
    catalog: Option<String>,
    schema: String,
    table: String,
}

/// One path by which a user, or a group's members, can read a table.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reader {
    /// Null for a group or a role as such, since an identity provider can give it to users unknown to the manager.
    username: Option<String>,
    group: Option<String>,
    /// Null for a superuser, as the grant is.
    role: Option<String>,
    grant: Option<Grant>,
    superuser: bool,
    /// A row policy decides which rows they see.
    filtered: bool,
    /// For a view, the masked columns of the tables beneath.
    masked_columns: Vec<String>,
    denied_columns: Vec<String>,
}

/// A row of `qod_table_access`.
#[derive(Clone, Deserialize)]
pub(super) struct TableAccess {
    pub readable: bool,
    filtered: bool,
    masked: Vec<String>,
    pub denied: Vec<String>,
    by_user: bool,
}

/// A role that a user holds directly or through a group, that a group holds, or that an identity provider may give.
#[derive(sqlx::FromRow)]
struct Path {
    username: Option<String>,
    group: Option<String>,
    role: String,
}

impl Path {
    /// Whose roles decide together: all of a user's, a group's own, or the one that a provider gives.
    fn holder(&self) -> [Option<&str>; 3] {
        match (&self.username, &self.group) {
            (Some(user), _) => [Some(user), None, None],
            (None, Some(group)) => [None, Some(group), None],
            (None, None) => [None, None, Some(&self.role)],
        }
    }
}

/// What a read is bound for.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Principal<'a> {
    roles: BTreeSet<&'a str>,
    groups: &'a [String],
    superuser: bool,
    user: &'a str,
}

impl Principal<'_> {
    fn nameless(&self) -> Self {
        Self { user: "", ..self.clone() }
    }
}

/// The users who can log in to some pool of a database, by name and whether they are a superuser. With each goes the
/// roles of those pools' nodes.
pub(super) async fn users_with_a_pool(
    connection: &mut PgConnection,
    lake: &Lake,
    only: Option<&str>,
) -> Result<HashMap<(String, bool), Vec<NodeRole>>> {
    let users = sqlx::query_as(
        r#"SELECT u.name, u.tenant_id <> $1,
               bool_or(NOT p.settings @> '{"roleDistribution": {"dual": 0}}'),
               bool_or(NOT p.settings @> '{"roleDistribution": {"readonly": 0}}'
                   OR p.settings @> '{"roleDistribution": {"writeonly": 0}}'),
               bool_or(NOT p.settings @> '{"roleDistribution": {"writeonly": 0}}')
           FROM qodstate_user u, qodstate_pool p JOIN qodstate_tenant t ON t.id = p.tenant_id
           WHERE u.tenant_id IN ($1, $2) AND u.name = coalesce($4, u.name) AND u.settings @> '{"enabled": true}'
           AND p.database_id = $3 AND NOT (t.settings @> '{"disabled": true}' OR p.settings @> '{"disabled": true}')
           AND (u.tenant_id = $2 OR EXISTS (
               SELECT FROM qodstate_pool_grant h WHERE coalesce(h.pool_id, p.id) = p.id AND (h.user_id = u.id
                   OR h.group_id IN (SELECT group_id FROM qodstate_membership WHERE user_id = u.id))))
           GROUP BY u.id"#,
    );
    let users = users.bind(lake.tenant_id).bind(uuid::Uuid::nil()).bind(lake.id).bind(only);
    let users: Vec<(String, bool, bool, bool, bool)> = users.fetch_all(connection).await?;
    let users = users.into_iter().map(|(name, superuser, dual, readonly, writeonly)| {
        let roles = [(dual, NodeRole::Dual), (readonly, NodeRole::Readonly), (writeonly, NodeRole::Writeonly)];
        ((name, superuser), roles.into_iter().filter_map(|(has, role)| has.then_some(role)).collect())
    });
    Ok(users.collect())
}

impl Service {
    pub async fn readers(
        &self,
        permit: &Permit,
        database: &str,
        table: TableQuery,
        paging: &Paging,
    ) -> Result<Page<Reader>> {
        let lake = self.lake(permit, database).await?;
        let name = TableName::new(table.catalog.as_deref().unwrap_or(database), &table.schema, &table.table);
        let mut snapshot = self.store.snapshot().await?;
        let around = surroundings(&mut snapshot, lake.id).await?;
        if RESERVED_SCHEMAS.iter().any(|schema| name.schema.is(schema)) && !around.sources.contains(&name.catalog) {
            return Err(Error::invalid("a system view needs no grant, and shows each user what they are granted"));
        }
        let users = users_with_a_pool(&mut snapshot, &lake, None).await?;
        let roles = config::all::<RoleEntry>(&mut snapshot, permit.tenant()).await?;
        let roles: HashMap<_, _> = roles.into_iter().map(|role| (role.name.to_string(), Role::from(role))).collect();
        let paths = sqlx::query_as(
            r#"SELECT u.name AS username, g.name AS "group", r.name AS role
               FROM qodstate_role r JOIN qodstate_role_grant h ON h.role_id = r.id
               LEFT JOIN qodstate_group g ON g.id = h.group_id
               CROSS JOIN LATERAL (SELECT h.user_id UNION ALL SELECT user_id FROM qodstate_membership WHERE group_id = g.id) held
               LEFT JOIN qodstate_user u ON u.id = held.user_id WHERE r.tenant_id = $1
               UNION ALL SELECT NULL, NULL, r.name FROM qodstate_role r JOIN qodstate_tenant t ON t.id = r.tenant_id
               WHERE t.id = $1 AND t.settings->>'authProvider' <> 'db'"#,
        );
        let mut paths: Vec<Path> = paths.bind(lake.tenant_id).fetch_all(&mut *snapshot).await?;
        let groups = sqlx::query_as(
            "SELECT u.name, array_agg(g.name ORDER BY g.name COLLATE \"C\") FROM qodstate_membership m
             JOIN qodstate_user u ON u.id = m.user_id JOIN qodstate_group g ON g.id = m.group_id
             WHERE u.tenant_id = $1 GROUP BY u.name",
        );
        let groups: HashMap<String, Vec<String>> =
            groups.bind(lake.tenant_id).fetch_all(&mut *snapshot).await?.into_iter().collect();
        let has_open_pool = sqlx::query_scalar(
            r#"SELECT EXISTS (SELECT FROM qodstate_pool p JOIN qodstate_tenant t ON t.id = p.tenant_id
               WHERE p.database_id = $1 AND NOT (t.settings @> '{"disabled": true}' OR p.settings @> '{"disabled": true}'))"#,
        );
        let has_open_pool = has_open_pool.bind(lake.id).fetch_one(&mut *snapshot).await?;
        snapshot.rollback().await?;
        paths.retain(|path| path.username.clone().map_or(has_open_pool, |user| users.contains_key(&(user, false))));

        let verdict_of = |principal: &Principal| Verdict {
            identity: Identity {
                tenant: permit.tenant().name.clone(),
                user: principal.user.into(),
                roles: principal.roles.iter().map(ToString::to_string).collect(),
                groups: principal.groups.to_vec(),
                superuser: principal.superuser,
            },
            roles: principal.roles.iter().filter_map(|name| roles.get(*name).cloned()).collect(),
            ..around.clone()
        };
        let read = Request::Object(Object::stored(ObjectKind::Table, name.clone()), Action::Read);
        let grant_of =
            |role: &String| match verdict_of(&Principal { roles: [role.as_str()].into(), ..Principal::default() })
                .decide(&read)
            {
                Ok(Basis::Grant { grant, .. }) => Some((role.clone(), grant.clone())),
                _ => None,
            };
        let grants: HashMap<_, _> = roles.keys().filter_map(grant_of).collect();
        let mut held: HashMap<_, BTreeSet<&str>> = HashMap::new();
        for path in &paths {
            held.entry(path.holder()).or_default().insert(&path.role);
        }
        let by_grant = paths.iter().filter(|path| grants.contains_key(&path.role)).map(|path| {
            let user = path.username.as_deref().unwrap_or_default();
            let groups = groups.get(user).map_or(path.group.as_slice(), Vec::as_slice);
            (Principal { roles: held[&path.holder()].clone(), groups, superuser: false, user }, Some(path))
        });
        let superusers = users.keys().filter(|(_, superuser)| *superuser);
        let superusers =
            superusers.map(|(user, _)| (Principal { superuser: true, user, ..Principal::default() }, None));
        let (principals, paths): (Vec<_>, Vec<_>) = by_grant.chain(superusers).unzip();

        // The engine is asked once for each set of roles and groups, unless a view or a policy tells its holders apart.
        let mut answers: HashMap<Principal, TableAccess> = HashMap::new();
        for by_user in [false, true] {
            let wanted =
                principals.iter().filter(|it| !by_user || answers.get(&it.nameless()).is_some_and(|it| it.by_user));
            let wanted: HashSet<_> = wanted.map(|it| if by_user { it.clone() } else { it.nameless() }).collect();
            if !wanted.is_empty() {
                let found = self.table_access(&lake, &Vec::from_iter(wanted.iter().map(verdict_of)), &name).await?;
                answers.extend(wanted.into_iter().zip(found));
            }
        }

        let readers = principals.iter().zip(paths).filter_map(|(principal, path)| {
            let reader = Reader::new(answers.get(principal).or_else(|| answers.get(&principal.nameless()))?.clone())?;
            Some(match path {
                Some(Path { username, group, role }) => {
                    let (username, group, grant) = (username.clone(), group.clone(), grants.get(role).cloned());
                    Reader { username, group, role: Some(role.clone()), grant, ..reader }
                }
                None => Reader { username: Some(principal.user.into()), superuser: true, ..reader },
            })
        });
        let key = |reader: &Reader| format!("{:?}", (reader.superuser, &reader.username, &reader.group, &reader.role));
        paging.cut(readers.collect(), key, |reader| {
            reader.username.as_deref().or(reader.group.as_deref()).or(reader.role.as_deref()).unwrap_or_default()
        })
    }

    /// What the holder of each verdict gets of a table or view.
    pub(super) async fn table_access(
        &self,
        lake: &Lake,
        verdicts: &[Verdict],
        name: &TableName,
    ) -> Result<Vec<TableAccess>> {
        let [catalog, schema, table] = [&name.catalog, &name.schema, &name.table].map(|part| text_value(part.as_str()));
        let call = format!("system.main.qod_table_access({}, {catalog}, {schema}, {table})", json_value(&verdicts)?);
        self.engines.run(Job::Inspect(lake), &in_default_schema(lake, &call)).await
    }
}

impl Reader {
    fn new(TableAccess { readable, filtered, masked, denied, .. }: TableAccess) -> Option<Self> {
        readable.then_some(Self {
            username: None,
            group: None,
            role: None,
            grant: None,
            superuser: false,
            filtered,
            masked_columns: masked,
            denied_columns: denied,
        })
    }
}
