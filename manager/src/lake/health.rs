//! Finds out whether a database has failed, and records why.
//!
//! Loading a catalog takes a DuckDB process, so that is done only on a sign of trouble or a request for the status, and
//! then once for each version of the schema.

use std::collections::HashSet;

use parking_lot::Mutex;
use qod_protocol::FailureKind;
use qod_protocol::audit::FinishedStatement;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Job, Lake, metadata, text_value};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store;

/// Errors that say nothing of the catalog itself: it may well load at the next try.
const TRANSIENT_STARTS: [&str; 5] = ["DuckDB ", "IO Error", "Connection Error", "HTTP Error", "Out of Memory Error"];
const TRANSIENT_PARTS: [&str; 3] = ["Failed to execute query", "Unable to connect to Postgres", "Failed to attach"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = DatabaseFailure)]
pub struct Fault {
    pub kind: FaultKind,
    pub cause: String,
}

/// `catalog`: it cannot be loaded, and needs a repair. `files`: data files are missing. `shared`: the data folder is a
/// copy, and the original has the same `dataPath`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DatabaseFailureKind)]
pub enum FaultKind {
    Catalog,
    Files,
    Shared,
}

/// How much a check may cost. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// Looks for files on disk, and starts no DuckDB.
    Disk,
    /// Loads the catalog if its schema has changed.
    ChangedCatalog,
    /// Looks for files in a bucket.
    Bucket,
    /// Loads the catalog in any case.
    Full,
}

/// The tenant and name of each pool where a statement has just failed as it would on a broken catalog.
#[derive(Default)]
pub struct SuspectPools(Mutex<HashSet<(String, String)>>);

impl SuspectPools {
    pub fn note(&self, statements: &[FinishedStatement]) {
        use FailureKind::{Internal, Invalid, Unavailable};
        let suspects = statements.iter().filter(|finished| {
            let kind = finished.failure.as_ref().map(|failure| failure.kind);
            finished.objects.is_empty() && matches!(kind, Some(Invalid | Internal | Unavailable))
        });
        self.0.lock().extend(suspects.map(|it| (it.statement.tenant.clone(), it.statement.pool.clone())));
    }
}

impl Fault {
    pub fn missing_file(file: &str) -> Self {
        Self { kind: FaultKind::Files, cause: format!("its data files are missing, such as {file}: restore them") }
    }
}

impl Lake {
    /// What its users are told, if it may serve nobody. The cause can name tables, so it is left to admins.
    /// With files missing it goes on serving: other tables can be read, and a lost one can be dropped.
    pub fn refusal(&self) -> Option<String> {
        let name = &self.spec.name;
        let advice = match self.failure.as_ref()?.kind {
            FaultKind::Files => return None,
            FaultKind::Catalog => format!(
                "its catalog cannot be loaded. An admin can take it back to its last good snapshot with \
                 `qod database repair {name}`"
            ),
            FaultKind::Shared => {
                format!("another server has its files. `qod database status {name}` tells an admin more")
            }
        };
        Some(format!("database `{name}` has failed: {advice}"))
    }

    pub fn require_usable(&self) -> Result<()> {
        self.refusal().map_or(Ok(()), |refusal| Err(Error::Conflict(refusal)))
    }
}

impl Service {
    pub async fn check_suspect_databases(&self) -> Result<()> {
        let suspects = std::mem::take(&mut *self.suspect_pools.0.lock());
        self.check_databases(&suspects, false, Depth::ChangedCatalog).await
    }

    /// Those that `/ready` answers for, and those that may have failed or recovered while no manager ran.
    pub async fn check_databases_at_start(&self) -> Result<()> {
        self.check_databases(&self.required_pools, true, Depth::Disk).await
    }

    pub async fn recheck_databases(&self) -> Result<()> {
        if !self.election.is_won() {
            return Ok(());
        }
        self.check_databases(&self.required_pools, false, Depth::Disk).await?;
        self.check_databases(&HashSet::new(), true, Depth::Full).await
    }

    /// Checks the databases of `pools`, and perhaps those that have failed.
    async fn check_databases(&self, pools: &HashSet<(String, String)>, failed: bool, depth: Depth) -> Result<()> {
        if pools.is_empty() && !failed {
            return Ok(());
        }
        let (tenants, pools): (Vec<_>, Vec<_>) = pools.iter().cloned().unzip();
        let chosen = sqlx::query_scalar(
            "SELECT id FROM qodstate_database WHERE $3 AND (failure IS NOT NULL OR copied_from IS NOT NULL) OR id IN (
                 SELECT p.database_id FROM qodstate_pool p JOIN qodstate_tenant t ON t.id = p.tenant_id
                 WHERE (t.name, p.name) IN (SELECT * FROM unnest($1::text[], $2::text[])))",
        );
        for id in chosen.bind(tenants).bind(pools).bind(failed).fetch_all(&self.store.slow).await? {
            if let Err(error) = self.check_database(id, depth).await {
                tracing::warn!(database = %id, %error, "cannot check a database");
            }
        }
        Ok(())
    }

    /// Gives the database with what was found. An error means that nothing could be found out.
    pub(super) async fn check_database(&self, id: Uuid, depth: Depth) -> Result<Lake> {
        let _turn = self.health_checks.enter(id).await;
        let mut lake = self.lake_by_id(id).await?;
        if !lake.initialised {
            return Ok(lake);
        }
        let (failure, version) = self.diagnose(&lake, depth).await?;
        let changed = failure != lake.failure;
        if changed || version != lake.checked_version {
            let mut transaction = self.store.quick.begin().await?;
            // What another replica has found or repaired meanwhile is newer.
            let record = sqlx::query(
                "UPDATE qodstate_database SET failure = $2, checked_version = $3
                 WHERE id = $1 AND checked_version IS NOT DISTINCT FROM $4",
            );
            let record = record.bind(id).bind(failure.as_ref().map(Json)).bind(version).bind(lake.checked_version);
            record.execute(&mut *transaction).await?;
            if changed {
                store::bump_revision(&mut transaction).await?;
                match &failure {
                    Some(Fault { cause, .. }) => {
                        tracing::error!(database = lake.spec.name, cause, "a database has failed")
                    }
                    None => tracing::info!(database = lake.spec.name, "a database has recovered"),
                }
            }
            transaction.commit().await?;
        }
        (lake.failure, lake.checked_version) = (failure, version);
        Ok(lake)
    }

    /// The fault if there is one, and the schema version that it holds for.
    async fn diagnose(&self, lake: &Lake, depth: Depth) -> Result<(Option<Fault>, Option<i64>)> {
        if let Some(fault) = self.shared_with_original(lake).await? {
            return Ok((Some(fault), None));
        }
        let known = |kind| lake.failure.clone().filter(|fault| fault.kind == kind);
        let mut catalog = self.connect_to_catalog(lake).await?;
        let present = Some(metadata::schema_version(&mut catalog).await?);
        let sample = metadata::sample_files(&mut catalog).await?;
        drop(catalog);

        let (broken, version) =
            if depth == Depth::Full || depth >= Depth::ChangedCatalog && present != lake.checked_version {
                let fault =
                    |error| Fault { kind: FaultKind::Catalog, cause: format!("its catalog cannot be loaded: {error}") };
                (self.load_error(lake, None).await?.map(fault), present)
            } else {
                (known(FaultKind::Catalog), lake.checked_version)
            };
        let fault = match broken {
            Some(fault) => Some(fault),
            None if lake.spec.data_path.starts_with('/') || sample.is_empty() => {
                metadata::first_missing(sample).await?.as_deref().map(Fault::missing_file)
            }
            None if depth >= Depth::Bucket => self.check_bucket(lake, &sample).await?,
            None => known(FaultKind::Files),
        };
        Ok((fault, version))
    }

    /// Why the catalog does not load, at a snapshot or else at its latest. It must fail twice, and in the same way.
    pub(super) async fn load_error(&self, lake: &Lake, snapshot: Option<i64>) -> Result<Option<String>> {
        let load = async || {
            let sql = "USE memory.main;\nSELECT count(*) FROM duckdb_tables()";
            match self.engines.run::<IgnoredAny>(Job::Load(lake, snapshot), sql).await {
                Err(Error::Dependency(cause)) if !is_transient(&cause) => {
                    Ok(Some(without_stack_trace(&cause).to_owned()))
                }
                other => other.map(|_| None),
            }
        };
        let Some(first) = load().await? else { return Ok(None) };
        match load().await? {
            Some(second) if second != first => Err(Error::Dependency(second)),
            second => Ok(second),
        }
    }

    async fn check_bucket(&self, lake: &Lake, sample: &[String]) -> Result<Option<Fault>> {
        let files: Vec<_> = sample.iter().map(|file| text_value(file)).collect();
        let sql = format!("SELECT sum(size) FROM read_blob([{}])", files.join(", "));
        match self.engines.run_on_bucket::<IgnoredAny>(lake.tenant_id, &lake.spec, &sql).await {
            Err(Error::Dependency(error)) => {
                Ok(Some(Fault { kind: FaultKind::Files, cause: format!("its data files cannot be read: {error}") }))
            }
            other => other.map(|_| None),
        }
    }
}

fn is_transient(error: &str) -> bool {
    TRANSIENT_STARTS.iter().any(|start| error.starts_with(start))
        || TRANSIENT_PARTS.iter().any(|part| error.contains(part))
}

/// An internal error ends in advice for DuckDB's developers, with addresses that differ from run to run.
fn without_stack_trace(error: &str) -> &str {
    let end = ["This error signals", "Stack Trace:"].iter().filter_map(|mark| error.find(mark)).min();
    error[..end.unwrap_or(error.len())].trim_end()
}
