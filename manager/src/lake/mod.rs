//! Each database's DuckLake: how to attach it, and the work that the manager does on it through the stock binary.

mod catalog;
mod doctor;
mod engine;
mod files;
mod health;
mod lifecycle;
mod metadata;
mod relocation;
mod repair;
mod stalls;
mod upgrade;
mod upkeep;

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use qod_policy::manifest::{self, Database, Upkeep, UrlStyle};
use qod_protocol::Secret;
use qod_protocol::node::{DatabaseSpec, ObjectStore, PostgresLogin, Source, SourceLocation};
use serde::Serialize;
use sqlx::PgConnection;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::types::Json;
use utoipa::ToSchema;
use uuid::Uuid;

pub use self::catalog::Catalog;
pub use self::doctor::failed_databases;
pub use self::engine::{Engines, Job, bucket_script, json_value, text_value};
use self::health::Depth;
pub use self::health::{Fault, FaultKind, SuspectPools};
pub use self::metadata::failed as catalog_failed;
pub use self::repair::Repair;
pub use self::upkeep::UpkeepDone;
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::service::Service;
use crate::{config, store};

pub struct Lake {
    pub id: Uuid,
    pub tenant_id: Uuid,
    pub spec: DatabaseSpec,
    pub initialised: bool,
    /// The default schema that is configured, while the catalog may still lack it.
    pending_schema: Option<String>,
    upkeep: Upkeep,
    problem: Option<String>,
    upkeep_at: DateTime<Utc>,
    /// It has no `dataPath`, so its files are in the data folder.
    in_data_dir: bool,
    created_at: DateTime<Utc>,
    copied_from: Option<String>,
    failure: Option<Fault>,
    /// The schema version at which its catalog was last tried.
    checked_version: Option<i64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// Its catalog is initialised, and it has not failed.
    ready: bool,
    /// Set while it has failed.
    failure: Option<Fault>,
    /// Why it has failed, or why it could not be checked, or why its initialisation or its last upkeep failed.
    problem: Option<String>,
    data_path: String,
    /// The Postgres database that holds its catalog.
    catalog_database: String,
    /// When upkeep last ran, or else when the database was created.
    upkeep_at: DateTime<Utc>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: Uuid,
    tenant_id: Uuid,
    settings: Json<Database>,
    secret: Option<Vec<u8>>,
    data_path: String,
    catalog_database: String,
    catalog_password: Vec<u8>,
    ready_schema: Option<String>,
    problem: Option<String>,
    upkeep_at: DateTime<Utc>,
    created_at: DateTime<Utc>,
    copied_from: Option<String>,
    failure: Option<Json<Fault>>,
    checked_version: Option<i64>,
}

/// Every database, or a tenant's, or one.
pub async fn load(
    service: &Service,
    connection: &mut PgConnection,
    tenant: Option<Uuid>,
    database: Option<Uuid>,
) -> Result<Vec<Lake>> {
    let open = |owner, sealed: Option<Vec<u8>>| {
        sealed.map_or(Ok(Secret::default()), |sealed| service.vault.open(owner, &sealed))
    };
    let rows = sqlx::query_as(
        "SELECT * FROM qodstate_database WHERE ($1::uuid IS NULL OR tenant_id = $1) AND ($2::uuid IS NULL OR id = $2)",
    );
    let rows: Vec<Row> = rows.bind(tenant).bind(database).fetch_all(&mut *connection).await?;

    type SourceRow = (Uuid, Uuid, Json<manifest::Source>, Option<Vec<u8>>);
    let listed = sqlx::query_as(
        "SELECT id, database_id, settings, secret FROM qodstate_source WHERE database_id = ANY($1) ORDER BY name",
    );
    let ids: Vec<Uuid> = rows.iter().map(|row| row.id).collect();
    let listed: Vec<SourceRow> = listed.bind(ids).fetch_all(connection).await?;
    let mut sources: HashMap<Uuid, Vec<Source>> = HashMap::new();
    for (id, database, Json(entry), sealed) in listed {
        sources.entry(database).or_default().extend(source(entry, open(id, sealed)?));
    }

    let lake = |row: Row| {
        let (Json(database), secret) = (row.settings, open(row.id, row.secret)?);
        let schema = database.default_schema.unwrap_or_else(|| "main".into());
        let spec = DatabaseSpec {
            name: database.name.to_string(),
            default_schema: row.ready_schema.clone().unwrap_or(schema.clone()),
            catalog: catalog_login(
                &service.store.options,
                row.id,
                row.catalog_database,
                open(row.id, Some(row.catalog_password))?,
            ),
            data_path: row.data_path,
            object_store: database.object_store.map(|store| object_store(store, secret)),
            file_roots: database.file_roots,
            sources: sources.remove(&row.id).unwrap_or_default(),
        };
        let Row { id, tenant_id, ready_schema, problem, upkeep_at, created_at, copied_from, checked_version, .. } = row;
        let pending_schema = Some(schema).filter(|schema| Some(schema) != ready_schema.as_ref());
        Ok(Lake {
            id,
            tenant_id,
            spec,
            initialised: ready_schema.is_some(),
            pending_schema,
            upkeep: database.upkeep,
            problem,
            upkeep_at,
            in_data_dir: database.data_path.is_none(),
            created_at,
            copied_from,
            failure: row.failure.map(|Json(failure)| failure),
            checked_version,
        })
    };
    rows.into_iter().map(lake).collect()
}

fn catalog_login(options: &PgConnectOptions, id: Uuid, database: String, password: Secret) -> PostgresLogin {
    let ssl_mode = match options.get_ssl_mode() {
        PgSslMode::Disable => "disable",
        PgSslMode::Allow => "allow",
        PgSslMode::Prefer => "prefer",
        PgSslMode::Require => "require",
        PgSslMode::VerifyCa => "verify-ca",
        PgSslMode::VerifyFull => "verify-full",
    };
    let (host, user) = (store::host(options), format!("qod_{}", id.simple()));
    PostgresLogin { host, port: options.get_port(), database, user, password, ssl_mode: Some(ssl_mode.into()) }
}

/// A manifest's object store as the engine takes it.
pub fn object_store(store: manifest::ObjectStore, secret: Secret) -> ObjectStore {
    let manifest::ObjectStore { endpoint, region, url_style, key_id, .. } = store;
    ObjectStore { endpoint, region, path_style: url_style == UrlStyle::Path, key_id, secret }
}

/// `None` if it is disabled.
pub fn source(entry: manifest::Source, secret: Secret) -> Option<Source> {
    let location = match (entry.postgres, entry.sqlite, entry.parquet) {
        _ if entry.disabled == Some(true) => return None,
        (Some(manifest::PostgresSource { host, port, database, user, ssl_mode, .. }), ..) => {
            let (database, user) = (database.to_string(), user.to_string());
            SourceLocation::Postgres(PostgresLogin { host, port, database, user, password: secret, ssl_mode })
        }
        (_, Some(sqlite), _) => SourceLocation::Sqlite { path: sqlite.path },
        (.., parquet) => {
            let parquet = parquet?;
            SourceLocation::Parquet {
                store: object_store(parquet.object_store, secret),
                tables: parquet.tables.into_iter().collect(),
            }
        }
    };
    Some(Source { alias: entry.alias.to_string(), read_only: !entry.writable, location })
}

impl Service {
    pub async fn lake(&self, permit: &Permit, name: &str) -> Result<Lake> {
        let connection = &mut *self.store.quick.acquire().await?;
        let id = config::require::<Database>(connection, permit.tenant(), name).await?.id;
        load(self, connection, None, Some(id)).await?.pop().ok_or_else(|| Error::missing("database", name))
    }

    pub async fn lake_by_id(&self, id: Uuid) -> Result<Lake> {
        let connection = &mut *self.store.quick.acquire().await?;
        load(self, connection, None, Some(id)).await?.pop().ok_or_else(|| Error::missing("database", id))
    }

    pub async fn connect_to_catalog(&self, lake: &Lake) -> Result<PgConnection> {
        metadata::connect(&self.store.options, &lake.spec.catalog, &lake.spec.data_path).await
    }

    pub async fn database_status(&self, permit: &Permit, name: &str) -> Result<DatabaseStatus> {
        let stored = self.lake(permit, name).await?;
        let (lake, unchecked) = match self.check_database(stored.id, Depth::Bucket).await {
            Err(Error::Dependency(why)) => (stored, Some(format!("it could not be checked: {why}"))),
            checked => (checked?, None),
        };
        let Lake { spec, initialised, failure, problem, upkeep_at, .. } = lake;
        Ok(DatabaseStatus {
            ready: initialised && failure.is_none() && unchecked.is_none(),
            problem: failure.as_ref().map(|fault| fault.cause.clone()).or(unchecked).or(problem),
            failure,
            data_path: spec.data_path,
            catalog_database: spec.catalog.database,
            upkeep_at,
        })
    }
}
