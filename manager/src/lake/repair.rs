//! Takes a database whose catalog cannot be loaded back to its newest snapshot that can.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use utoipa::ToSchema;

use super::health::{Depth, FaultKind};
use super::metadata::{FILES, SCHEDULED_PATH, failed};
use super::{Job, Lake, text_value};
use crate::audit::AuditEntry;
use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::scale;
use crate::service::Service;

/// Only transactions that were already open can commit on a broken catalog, so the last good schema is never far back.
const SCHEMA_VERSIONS_TRIED: i64 = 64;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// The snapshot whose contents the database has again.
    restored_snapshot: i64,
    /// The commits that were undone, oldest first.
    discarded: Vec<DiscardedSnapshot>,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
struct DiscardedSnapshot {
    snapshot: i64,
    at: DateTime<Utc>,
    /// What it did, in DuckLake's words.
    changes: String,
}

/// A delete file that a discarded commit replaced. DuckLake keeps no row for it, so this is read from the file.
#[derive(Serialize, Deserialize)]
struct ReplacedFile {
    id: i64,
    path: String,
    /// The name of the data file whose rows it deletes.
    data_file: String,
    delete_count: i64,
    size: i64,
    partial_max: Option<i64>,
}

impl Service {
    pub async fn repair_database(&self, permit: &Permit, name: &str) -> Result<Repair> {
        let id = self.lake(permit, name).await?.id;
        let _turn = self.upkeeps.enter(permit.tenant().id).await;
        let lake = self.check_database(id, Depth::Full).await?;
        match &lake.failure {
            Some(fault) if fault.kind == FaultKind::Catalog => {}
            Some(fault) => return Err(Error::Conflict(format!("a repair would not help `{name}`: {}", fault.cause))),
            None => {
                return Err(Error::Conflict(format!(
                    "database `{name}` has not failed, so there is nothing to repair"
                )));
            }
        }
        self.await_sidecars().await;

        let mut catalog = self.connect_to_catalog(&lake).await?;
        let (latest, good) = self.newest_loadable_snapshot(&lake, &mut catalog).await?;
        let replaced = self.replaced_delete_files(&lake, &mut catalog, good).await?;
        let discarded = undo(&mut catalog, good, latest, &replaced).await?;

        let mut entry = AuditEntry::order(permit, permit.tenant().name.clone(), "repair", "database", name);
        entry.detail += &format!("\nrestored snapshot {good}");
        entry.detail.extend(discarded.iter().map(|it| format!("\ndiscarded snapshot {}: {}", it.snapshot, it.changes)));
        self.record(entry);

        let mut transaction = self.store.slow.begin().await?;
        scale::restart_nodes(&mut transaction, id).await?;
        transaction.commit().await?;
        self.check_database(id, Depth::Full).await?.require_usable()?;
        self.await_sidecars().await;
        Ok(Repair { restored_snapshot: good, discarded })
    }

    /// The latest snapshot, and the newest that loads. Snapshots of one schema version load alike.
    async fn newest_loadable_snapshot(&self, lake: &Lake, catalog: &mut PgConnection) -> Result<(i64, i64)> {
        let newest = "SELECT max(snapshot_id) FROM ducklake_snapshot GROUP BY schema_version ORDER BY 1 DESC LIMIT $1";
        let newest: Vec<i64> =
            sqlx::query_scalar(newest).bind(SCHEMA_VERSIONS_TRIED).fetch_all(catalog).await.map_err(failed)?;
        for &snapshot in &newest {
            if self.load_error(lake, Some(snapshot)).await?.is_none() {
                return if snapshot == newest[0] { Err(overtaken()) } else { Ok((newest[0], snapshot)) };
            }
        }
        Err(Error::Conflict(format!(
            "none of the last {} versions of the catalog loads, so nothing was changed: restore it from a backup",
            newest.len()
        )))
    }

    async fn replaced_delete_files(
        &self,
        lake: &Lake,
        catalog: &mut PgConnection,
        good: i64,
    ) -> Result<Vec<ReplacedFile>> {
        // A commit and the deletions that it schedules have the same time.
        let scheduled = format!(
            "SELECT data_file_id, {SCHEDULED_PATH} FROM ducklake_files_scheduled_for_deletion
             WHERE path LIKE '%-delete.parquet'
                 AND data_file_id < (SELECT next_file_id FROM ducklake_snapshot WHERE snapshot_id = $1)
                 AND schedule_start IN (SELECT snapshot_time FROM ducklake_snapshot WHERE snapshot_id > $1)"
        );
        let scheduled: Vec<(i64, String)> =
            sqlx::query_as(AssertSqlSafe(scheduled)).bind(good).fetch_all(catalog).await.map_err(failed)?;
        if scheduled.is_empty() {
            return Ok(Vec::new());
        }
        let describe = |(id, path): &(i64, String)| {
            let path = text_value(path);
            format!(
                "SELECT {id} AS id, {path} AS path, parse_filename(any_value(file_path)) AS data_file,
                     count(*) AS delete_count, (SELECT size FROM read_blob({path})) AS size,
                     max(_ducklake_internal_snapshot_id) AS partial_max
                 FROM (FROM read_parquet({path})
                       UNION ALL BY NAME SELECT NULL::BIGINT AS _ducklake_internal_snapshot_id WHERE false)"
            )
        };
        let sql = format!("USE memory.main;\n{}", scheduled.iter().map(describe).collect::<Vec<_>>().join(";\n"));
        self.engines.run(Job::Load(lake, Some(good)), &sql).await
    }
}

/// Undoes the snapshots after `good` in one transaction, provided that `latest` is still the last.
async fn undo(
    catalog: &mut PgConnection,
    good: i64,
    latest: i64,
    replaced: &[ReplacedFile],
) -> Result<Vec<DiscardedSnapshot>> {
    let mut transaction = catalog.begin().await.map_err(failed)?;
    let prepare = format!(
        "LOCK ducklake_snapshot IN EXCLUSIVE MODE;
         CREATE TEMP VIEW file AS {FILES};
         CREATE TEMP TABLE good AS SELECT * FROM ducklake_snapshot WHERE snapshot_id = {good};
         CREATE TEMP TABLE latest AS SELECT * FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1"
    );
    sqlx::raw_sql(AssertSqlSafe(prepare)).execute(&mut *transaction).await.map_err(failed)?;
    let discarded = sqlx::query_as(
        "SELECT snapshot_id AS snapshot, snapshot_time AS at, coalesce(changes_made, '') AS changes
         FROM ducklake_snapshot LEFT JOIN ducklake_snapshot_changes USING (snapshot_id)
         WHERE snapshot_id > (SELECT snapshot_id FROM good) ORDER BY snapshot_id",
    );
    let discarded: Vec<DiscardedSnapshot> = discarded.fetch_all(&mut *transaction).await.map_err(failed)?;
    if discarded.last().map(|last| last.snapshot) != Some(latest) {
        return Err(overtaken());
    }
    let pass = sqlx::query("SELECT set_config('qod.replaced', $1::text, true)");
    pass.bind(Json(replaced)).execute(&mut *transaction).await.map_err(failed)?;
    sqlx::raw_sql(include_str!("repair.sql")).execute(&mut *transaction).await.map_err(failed)?;
    transaction.commit().await.map_err(failed)?;
    Ok(discarded)
}

fn overtaken() -> Error {
    Error::Conflict("the catalog changed during the repair, which did nothing: try again".into())
}
