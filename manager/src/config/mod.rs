//! The configuration: manifest entries as rows. The API's resources and whole manifests are written by one path,
//! [`Change::save`], so both are checked, audited and announced alike.

mod change;
mod claims;
mod database;
mod diff;
mod edit;
mod etag;
mod holder;
mod manifest;
mod pool;
mod quota;
mod reach;
mod role;
mod source;
mod start_up;
mod start_up_users;
mod tenant;

use qod_policy::manifest::{Entry, Slug, Tenant};
use qod_protocol::Secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

pub use self::change::{Change, Report};
pub use self::diff::Action;
pub use self::edit::{Confirmation, EntryPage};
pub use self::etag::{Preconditions, Tagged};
pub use self::reach::is_internal_host;
use crate::auth::{Permit, TenantKey};
use crate::error::{Error, Result};
use crate::service::Service;

pub trait Resource: Entry + Clone + Serialize + DeserializeOwned + Unpin + Send + Sync + 'static {
    const TABLE: &'static str;
    /// The entry as an expression over its row, `e`.
    const DOCUMENT: &'static str = "e.settings";
    /// Whether its name is a slug, and so read in any letter case.
    const FOLDS_CASE: bool;

    /// Where a manifest says which tenant it belongs to. The row says that by its key instead.
    fn tenant_field(&mut self) -> Option<&mut Option<Slug>> {
        None
    }

    /// Takes the secret out of the entry, and says which to keep: the given one, the stored one or none.
    fn take_secret(&mut self, _: Stock<'_, Self>) -> impl Future<Output = Result<Option<Secret>>> + Send {
        async { Ok(None) }
    }

    /// Adds, to entries that the API is about to show, what is not stored with them.
    fn annotate(_: &mut [Self], _: &Service, _: &TenantKey) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Checks what depends on the author and on other entries, and writes the entry's rows.
    fn write(&self, change: &mut Change<'_>, save: Save<'_, Self>) -> impl Future<Output = Result<()>> + Send;
}

#[derive(sqlx::FromRow)]
pub struct Stored<E> {
    pub id: Uuid,
    #[sqlx(json)]
    pub entry: E,
    secret: Option<Vec<u8>>,
}

/// What is in the store when a new secret is chosen.
pub struct Stock<'a, R> {
    service: &'a Service,
    tenant: &'a TenantKey,
    by_superuser: bool,
    old: Option<(&'a R, &'a Secret)>,
}

impl<R> Stock<'_, R> {
    /// The stored secret. A tenant admin keeps it only while it goes to the same place: it may be a superuser's, and
    /// must not be sent to a host of the admin's choosing, nor be made to open more than it did.
    fn kept(&self, same_use: impl FnOnce(&R) -> bool) -> Option<Secret> {
        self.old.filter(|(old, _)| self.by_superuser || same_use(old)).map(|(_, secret)| secret.clone())
    }
}

/// One entry on its way into the store.
pub struct Save<'a, R> {
    tenant: &'a TenantKey,
    id: Uuid,
    old: Option<&'a R>,
    sealed: Option<Vec<u8>>,
    secret_changed: bool,
}

impl<R: Resource> Save<'_, R> {
    /// Inserts or updates the core of the row, and its database if it belongs to one.
    async fn upsert(&self, connection: &mut PgConnection, entry: &R, database_id: Option<Uuid>) -> Result<()> {
        let (column, value) = if database_id.is_some() { (", database_id", ", $6") } else { ("", "") };
        let upsert = format!(
            "INSERT INTO {} (id, tenant_id, name, settings, secret{column}) VALUES ($1, $2, $3, $4, $5{value})
             ON CONFLICT (id) DO UPDATE SET (settings, secret{column}) = ($4, $5{value})",
            R::TABLE
        );
        self.bind(sqlx::query(AssertSqlSafe(upsert)), entry).bind(database_id).execute(connection).await?;
        Ok(())
    }

    /// Binds `$1` to `$5`: the id, the tenant's id, the name, the settings and the sealed secret.
    fn bind<'q>(&self, query: Query<'q>, entry: &R) -> Query<'q> {
        query.bind(self.id).bind(self.tenant.id).bind(entry.name()).bind(Json(entry)).bind(&self.sealed)
    }

    /// Whether this part of the entry is other than it was or, for a new entry, other than its default.
    fn changes<T: PartialEq + Default>(&self, entry: &R, part: impl Fn(&R) -> T) -> bool {
        part(entry) != self.old.map(&part).unwrap_or_default()
    }
}

type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments>;

fn key<R: Resource>(name: &str) -> String {
    if R::FOLDS_CASE { name.to_ascii_lowercase() } else { name.to_owned() }
}

fn select<R: Resource>(rest: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("SELECT e.id, {} AS entry, e.secret FROM {} e WHERE {rest}", R::DOCUMENT, R::TABLE))
}

pub async fn find<R: Resource>(
    connection: &mut PgConnection,
    tenant: &TenantKey,
    name: &str,
) -> Result<Option<Stored<R>>> {
    let find = sqlx::query_as(select::<R>("e.tenant_id = $1 AND e.name = $2"));
    Ok(find.bind(tenant.id).bind(key::<R>(name)).fetch_optional(connection).await?)
}

pub async fn require<R: Resource>(connection: &mut PgConnection, tenant: &TenantKey, name: &str) -> Result<Stored<R>> {
    find(connection, tenant, name).await?.ok_or_else(|| Error::missing(R::KIND, name))
}

pub async fn all<R: Resource>(connection: &mut PgConnection, tenant: &TenantKey) -> Result<Vec<R>> {
    let all = sqlx::query_as(select::<R>("e.tenant_id = $1 ORDER BY e.name")).bind(tenant.id);
    Ok(all.fetch_all(connection).await?.into_iter().map(|stored: Stored<R>| stored.entry).collect())
}

pub async fn find_tenant(connection: &mut PgConnection, name: &str) -> Result<Option<TenantKey>> {
    let find = sqlx::query_as("SELECT id, name FROM qodstate_tenant WHERE name = $1 AND name <> ''");
    Ok(find.bind(key::<Tenant>(name)).fetch_optional(connection).await?)
}

/// The tenant of a permit or, for a superuser's, every tenant and the system.
async fn covered_tenants(connection: &mut PgConnection, permit: &Permit) -> Result<Vec<TenantKey>> {
    let list = sqlx::query_as("SELECT id, name FROM qodstate_tenant WHERE $1::uuid IS NULL OR id = $1 ORDER BY name");
    Ok(list.bind(permit.only_tenant()).fetch_all(connection).await?)
}

/// The ids of the entries that another entry names.
async fn resolve<R: Resource>(connection: &mut PgConnection, tenant: &TenantKey, names: &[&str]) -> Result<Vec<Uuid>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let resolve = format!(
        "SELECT wanted, e.id FROM unnest($2::text[]) wanted LEFT JOIN {} e ON e.tenant_id = $1 AND e.name = wanted",
        R::TABLE
    );
    let found: Vec<(String, Option<Uuid>)> =
        sqlx::query_as(AssertSqlSafe(resolve)).bind(tenant.id).bind(names).fetch_all(connection).await?;
    found.into_iter().map(|(name, id)| id.ok_or_else(|| Error::invalid(Error::missing(R::KIND, name)))).collect()
}
