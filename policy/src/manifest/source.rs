//! Federated sources: other stores, attached beside a database under an alias.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::entry::{Unsupported, drop_blanks, is_default, is_not_true};
use super::storage::{is_plain_path, review_catalog_name, review_secret};
use super::{Entry, Findings, Label, ObjectStore, Slug};
use crate::Secret;

/// A federated source. It has exactly one of `postgres`, `sqlite` and `parquet`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    /// The name of its catalog in SQL and in grants.
    pub alias: Slug,
    /// The database that it is attached to. A manifest says this by nesting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant_db: Option<Slug>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Leaves it unattached. When absent, it stays as it is.
    #[serde(default, skip_serializing_if = "is_not_true")]
    pub disabled: Option<bool>,
    /// It is read-only otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub postgres: Option<PostgresSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sqlite: Option<SqliteSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parquet: Option<ParquetSource>,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    setup_sql: Unsupported,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    secrets: Unsupported,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PostgresSource {
    pub host: String,
    /// The server's port.
    #[serde(default = "PostgresSource::default_port")]
    #[schema(default = 5432)]
    pub port: u16,
    pub database: Label,
    pub user: Label,
    /// It is never read back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub password: Option<Secret>,
    /// libpq's `sslmode`; `prefer` when absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ssl_mode: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SqliteSource {
    /// An absolute path. Only a superuser can set it.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParquetSource {
    pub object_store: ObjectStore,
    /// Each table's name, and the `s3://` path or glob of its files.
    pub tables: BTreeMap<String, String>,
}

impl PostgresSource {
    const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

    fn default_port() -> u16 {
        5432
    }

    fn review(&mut self, findings: &mut Findings) {
        review_secret(&mut self.password, findings);
        // libpq reads a comma as a list of hosts, and a database with `=` or a scheme as a whole connection string.
        let is_host =
            !self.host.is_empty() && self.host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        let is_socket = self.host.starts_with('/') && is_plain_path(&self.host) && !self.host.contains(',');
        findings.require(is_host || is_socket, "postgres.host must be one host name, address or socket folder");
        findings.require(!self.database.contains(['=', ':']), "postgres.database cannot hold `=` or `:`");
        self.ssl_mode.iter_mut().for_each(|mode| mode.make_ascii_lowercase());
        let known = self.ssl_mode.as_deref().is_none_or(|mode| Self::SSL_MODES.contains(&mode));
        findings.require(known, format_args!("postgres.sslMode must be one of {}", Self::SSL_MODES.join(", ")));
    }
}

impl Source {
    pub fn has_location(&self) -> bool {
        self.postgres.is_some() || self.sqlite.is_some() || self.parquet.is_some()
    }
}

impl Entry for Source {
    const KIND: &'static str = "source";

    fn name(&self) -> &str {
        &self.alias
    }

    fn inherit_disabled(&mut self, stored: &Self) {
        self.disabled = self.disabled.or(stored.disabled);
    }

    fn review(&mut self, findings: &mut Findings) {
        if self.setup_sql.is_set && !self.has_location() {
            return findings
                .warn("setupSql is never run, so it is left out: describe it with postgres, sqlite or parquet");
        }
        review_catalog_name(&self.alias, findings);
        drop_blanks([&mut self.description]);
        findings.ignore([("setupSql", &mut self.setup_sql), ("secrets", &mut self.secrets)]);
        findings.require(self.tenant_db.is_some(), "tenantDb is missing");
        match (&mut self.postgres, &self.sqlite, &mut self.parquet) {
            (Some(postgres), None, None) => postgres.review(findings),
            (None, Some(SqliteSource { path }), None) => {
                findings.require(
                    path.starts_with('/') && is_plain_path(path),
                    "sqlite.path must be absolute, with no `..`",
                );
            }
            (None, None, Some(parquet)) => {
                parquet.object_store.review(findings);
                findings.require(!self.writable, "a parquet source cannot be writable");
                findings.require(!parquet.tables.is_empty(), "parquet.tables is empty");
                for (table, path) in &parquet.tables {
                    if let Err(rule) = Label::try_from(table.clone()) {
                        findings.require(false, rule);
                    }
                    // DuckDB reads what follows a `?` as settings that override the endpoint and keys.
                    let in_bucket = path.strip_prefix("s3://").is_some_and(|rest| rest.contains('/'));
                    let plain = in_bucket && is_plain_path(path) && !path.contains('?');
                    findings
                        .require(plain, format_args!("`{path}` must be an s3:// path or glob, with no `..` or `?`"));
                }
            }
            _ => findings.require(false, "give exactly one of postgres, sqlite and parquet"),
        }
    }
}
