//! What a node is told when it starts. It holds secrets, so it travels on standard input.

pub mod bounds;
mod engine;
mod exit;
mod memory;
mod script;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Secret, Timeouts};
pub use engine::Engine;
pub use exit::{ExitCause, ExitNotice, NodeExit, UserKey};
pub use memory::{MemoryThresholds, private_pages, result_cache_bytes};
pub use qod_policy::manifest::NodeLimits;
pub use script::{Script, UpkeepStep, folder_of, s3_secret};

/// The line that a node prints on standard output once its socket is open.
pub const SERVING: &str = "qod: serving";

/// The argument of `qod_serve`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Serve {
    pub spec: NodeSpec,
    pub socket: PathBuf,
    /// The verdict listener of each manager, as `http://host:port`.
    pub verdict_urls: Vec<String>,
    #[serde(default)]
    pub timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeRole {
    Dual,
    Readonly,
    Writeonly,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub id: String,
    pub pool_id: Uuid,
    pub role: NodeRole,
    /// Raised to restart the node.
    #[serde(default)]
    pub generation: u32,
    pub database: DatabaseSpec,
    pub limits: NodeLimits,
    /// The Ed25519 public key that verifies handles, in unpadded URL-safe base64.
    pub handle_key: String,
}

/// All that DuckDB needs to attach one database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatabaseSpec {
    /// The name of the catalog that sessions see.
    pub name: String,
    pub default_schema: String,
    /// The Postgres database that holds the DuckLake catalog.
    pub catalog: PostgresLogin,
    /// An absolute folder or an `s3://` prefix, ending in a slash.
    pub data_path: String,
    pub object_store: Option<ObjectStore>,
    pub file_roots: Vec<String>,
    pub sources: Vec<Source>,
}

/// What comes before the error of a trial's own SQL, which is the caller's mistake and not the database's.
pub const UNBOUND_TRIAL: &str = "the statement cannot be tried: ";

impl DatabaseSpec {
    pub fn metadata_catalog(&self) -> String {
        qod_policy::metadata_catalog(&self.name)
    }

    /// `text` without any of this database's passwords and keys.
    pub fn redact(&self, text: &str) -> String {
        let sources = self.sources.iter().filter_map(|source| match &source.location {
            SourceLocation::Postgres(login) => Some(&login.password),
            SourceLocation::Parquet { store, .. } => Some(&store.secret),
            SourceLocation::Sqlite { .. } => None,
        });
        let own = self.object_store.iter().map(|store| &store.secret).chain([&self.catalog.password]);
        own.chain(sources).map(Secret::expose).filter(|secret| !secret.is_empty()).fold(
            text.to_owned(),
            |text, secret| {
                // libpq's connection strings hold it with backslashes before quotes and backslashes.
                let escaped = secret.replace('\\', "\\\\").replace('\'', "\\'");
                text.replace(&escaped, "<secret>").replace(secret, "<secret>")
            },
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostgresLogin {
    /// A host name, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: Secret,
    pub ssl_mode: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectStore {
    /// An `http://` or `https://` URL; AWS when absent.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub path_style: bool,
    pub key_id: String,
    pub secret: Secret,
}

/// A federated source, attached under its alias.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub alias: String,
    pub read_only: bool,
    pub location: SourceLocation,
}

impl Source {
    /// Its alias, and what decides which data it has, with no secret. A verdict has the paths of Parquet tables too.
    pub fn address(&self) -> (qod_policy::Name, String) {
        let address = match &self.location {
            SourceLocation::Postgres(it) => format!("postgres {:?}", (&it.host, it.port, &it.database, &it.user)),
            SourceLocation::Sqlite { path } => format!("sqlite {path}"),
            SourceLocation::Parquet { store, .. } => {
                format!("parquet {}", store.endpoint.as_deref().unwrap_or_default())
            }
        };
        (self.alias.as_str().into(), address)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceLocation {
    Postgres(PostgresLogin),
    Sqlite {
        path: String,
    },
    /// Each table is a name and the `s3://` path or glob of its files.
    Parquet {
        store: ObjectStore,
        tables: Vec<(String, String)>,
    },
}
