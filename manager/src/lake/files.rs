//! Keeps a database from files that are not its own: it starts on an empty path, and deletes only what it wrote.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use qod_policy::quote_literal;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use super::metadata::{self, FILES, SCHEDULED_PATH};
use super::{Job, Lake, load};
use crate::error::{Error, Result};
use crate::service::Service;

/// Without their rows any catalog loads, which DuckLake needs before it deletes a file.
const DEFINITIONS: [&str; 8] = ["table", "view", "macro", "column", "tag", "column_tag", "partition_info", "sort_info"];

#[derive(Deserialize)]
struct File {
    path: String,
}

impl Service {
    /// Refuses each of these databases that is new, if its data path holds a file.
    pub async fn require_empty_paths(&self, connection: &mut PgConnection, databases: &[Uuid]) -> Result<()> {
        for &id in databases {
            let Some(lake) = load(self, connection, None, Some(id)).await?.pop() else { continue };
            if !lake.initialised && self.holds_files(&lake).await? {
                return Err(Error::invalid(format_args!(
                    "database `{}`: {} already holds files, and a database needs a path of its own: choose an empty one",
                    lake.spec.name, lake.spec.data_path
                )));
            }
        }
        Ok(())
    }

    /// A bucket that cannot be listed counts as empty: its keys may be put right later.
    async fn holds_files(&self, lake: &Lake) -> Result<bool> {
        let path = &lake.spec.data_path;
        if path.starts_with('/') {
            let folder = PathBuf::from(path);
            return tokio::task::spawn_blocking(move || folder_holds_files(&folder)).await.map_err(Error::internal);
        }
        // Some tools mark a folder with an empty object of its name.
        let sql = format!("FROM glob({}) WHERE NOT suffix(file, '/') LIMIT 1", quote_literal(&format!("{path}**")));
        match self.engines.run_on_bucket::<IgnoredAny>(lake.tenant_id, &lake.spec, &sql).await {
            Err(Error::Dependency(_)) => Ok(false),
            found => Ok(!found?.is_empty()),
        }
    }

    /// Deletes the files that the catalog names under its data path, and tells whether others remain there.
    /// The catalog is of no use afterwards.
    pub(super) async fn delete_named_files(&self, lake: &Lake) -> Result<bool> {
        let forget: String = DEFINITIONS.map(|table| format!("DELETE FROM ducklake_{table};")).concat();
        let schedule = format!(
            "INSERT INTO ducklake_files_scheduled_for_deletion SELECT id, path, false, now() FROM ({FILES}) f;
             DELETE FROM ducklake_files_scheduled_for_deletion
             WHERE NOT starts_with({SCHEDULED_PATH}, current_setting('qod.data_path')) OR strpos('/' || path, '/../') > 0;
             {forget}"
        );
        let mut catalog = self.connect_to_catalog(lake).await?;
        sqlx::raw_sql(AssertSqlSafe(schedule)).execute(&mut catalog).await.map_err(metadata::failed)?;
        self.clean_up(lake, "cleanup_all => true").await?;
        if lake.in_data_dir {
            let folder = PathBuf::from(&lake.spec.data_path);
            tokio::task::spawn_blocking(move || remove_empty_folders(&folder)).await.map_err(Error::internal)?;
        }
        self.holds_files(lake).await
    }

    /// Deletes the day-old files that this database wrote and never committed, and counts them.
    pub(super) async fn delete_orphans(&self, lake: &Lake) -> Result<u64> {
        let list = format!(
            "USE memory.main;\nFROM ducklake_delete_orphaned_files({}, dry_run => true, older_than => now() - INTERVAL 1 DAY)",
            quote_literal(&lake.spec.name)
        );
        let unknown: Vec<File> = self.engines.run(Job::Maintain(lake), &list).await?;
        let is_own = |path: &String| written_at(path).is_some_and(|at| at >= lake.created_at);
        let orphans: Vec<_> = unknown.into_iter().map(|file| file.path).filter(is_own).collect();
        if !orphans.is_empty() {
            // DuckLake forgets deleted files by their ids, so these get one that no real file has.
            let schedule = sqlx::query(
                "INSERT INTO ducklake_files_scheduled_for_deletion
                 SELECT 1::bigint << 62, unnest($1::text[]), false, now() - interval '2 days'",
            );
            let mut catalog = self.connect_to_catalog(lake).await?;
            schedule.bind(&orphans).execute(&mut catalog).await.map_err(metadata::failed)?;
            self.clean_up(lake, "older_than => now() - INTERVAL 1 DAY").await?;
        }
        Ok(orphans.len() as u64)
    }

    /// DuckLake deletes scheduled files on a disk or in a bucket alike, and inside the sandbox.
    async fn clean_up(&self, lake: &Lake, which: &str) -> Result<()> {
        let name = quote_literal(&lake.spec.name);
        let sql =
            format!("USE memory.main;\nCREATE TEMP TABLE done AS FROM ducklake_cleanup_old_files({name}, {which})");
        self.engines.run::<IgnoredAny>(Job::Maintain(lake), &sql).await.map(drop)
    }
}

/// When DuckLake wrote a file, by the UUID in its name, which a copy does not change. None for any other file.
fn written_at(path: &str) -> Option<DateTime<Utc>> {
    let stem = path.rsplit('/').next()?.strip_prefix("ducklake-")?.strip_suffix(".parquet")?;
    let id = Uuid::parse_str(stem.strip_suffix("-delete").unwrap_or(stem)).ok()?;
    let (seconds, nanos) = id.get_timestamp()?.to_unix();
    DateTime::from_timestamp(seconds.try_into().ok()?, nanos)
}

/// Each entry of a folder, and whether it is a folder itself. A link is not followed.
fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, bool)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir())))
}

fn folder_holds_files(folder: &Path) -> bool {
    entries(folder).any(|(path, is_folder)| !is_folder || folder_holds_files(&path))
}

fn remove_empty_folders(folder: &Path) {
    entries(folder).filter(|(_, is_folder)| *is_folder).for_each(|(path, _)| remove_empty_folders(&path));
    // This fails for one that is not empty.
    let _ = fs::remove_dir(folder);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_ducklake_gives_tells_a_time() {
        let id = "01a2b3ff-3f76-74ba-ac4a-d1e4fa5df670";
        for name in [format!("/t/ducklake-{id}.parquet"), format!("s3://b/t/ducklake-{id}-delete.parquet")] {
            assert_eq!(written_at(&name).unwrap().timestamp_millis(), 0x01a2_b3ff_3f76);
        }
        let random = "/t/ducklake-78cf72e8-daa2-4cba-a558-e30e7cf42f46.parquet";
        for name in ["/t/report.parquet", "/t/ducklake-notes.parquet", random, &format!("/ducklake-{id}/a.parquet")] {
            assert_eq!(written_at(name), None, "{name}");
        }
    }
}
