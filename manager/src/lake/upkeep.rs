//! DuckLake's upkeep, on each database's schedule or on request.

use std::time::Instant;

use qod_policy::manifest::Upkeep;
use qod_policy::quote_literal;
use qod_protocol::node::{UpkeepStep, bounds};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Job, Lake, load};
use crate::audit::{AuditEntry, Kind};
use crate::auth::{Caller, Permit};
use crate::error::Result;
use crate::service::Service;

/// One step of upkeep, and how many tables, snapshots or files it dealt with.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct UpkeepDone {
    step: String,
    count: u64,
}

impl Service {
    pub async fn run_due_upkeep(&self) -> Result<()> {
        // Claiming a database moves its time on, so no other replica takes it too.
        const CLAIM: &str = "
            UPDATE qodstate_database SET upkeep_at = now() WHERE id = (
                SELECT id FROM qodstate_database
                WHERE ready_schema IS NOT NULL AND upkeep_at
                    < now() - nullif(coalesce((settings #>> '{upkeep,intervalMinutes}')::int, $1), 0) * interval '1 minute'
                ORDER BY upkeep_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING id";
        let usual = i32::from(Upkeep::default().interval_minutes);
        while let Some(id) = sqlx::query_scalar(CLAIM).bind(usual).fetch_optional(&self.store.slow).await? {
            let lakes = load(self, &mut *self.store.slow.acquire().await?, None, Some(id)).await?;
            for lake in lakes {
                if let Err(error) = self.keep_up(&lake, None).await {
                    tracing::warn!(database = lake.spec.name, %error, "upkeep failed");
                }
            }
        }
        Ok(())
    }

    pub async fn run_upkeep(&self, permit: &Permit, database: &str) -> Result<Vec<UpkeepDone>> {
        self.keep_up(&self.lake(permit, database).await?, permit.caller()).await
    }

    async fn keep_up(&self, lake: &Lake, caller: Option<&Caller>) -> Result<Vec<UpkeepDone>> {
        let _turn = self.upkeeps.enter(lake.tenant_id).await;
        let started = Instant::now();
        let done = self.run_steps(lake).await;
        let problem = done.as_ref().err().map(ToString::to_string);
        metrics::counter!("qod_upkeep_runs_total", "outcome" => if done.is_ok() { "ok" } else { "failed" })
            .increment(1);

        let record = sqlx::query_scalar(
            "UPDATE qodstate_database d SET problem = $2, upkeep_at = now() FROM qodstate_tenant t
             WHERE d.id = $1 AND t.id = d.tenant_id RETURNING t.name",
        );
        let tenant = record.bind(lake.id).bind(&problem).fetch_optional(&self.store.slow).await?;
        let counts: Vec<_> = done.iter().flatten().map(|done| format!("{}: {}", done.step, done.count)).collect();
        let entry = AuditEntry::new(Kind::Upkeep, counts.join("\n")).by(caller);
        let entry = done.as_ref().err().into_iter().fold(entry, AuditEntry::refused);
        let (objects, micros) =
            (vec![format!("database:{}", lake.spec.name)], started.elapsed().as_micros().try_into().ok());
        self.record(AuditEntry { tenant, objects, micros, ..entry });
        done
    }

    async fn run_steps(&self, lake: &Lake) -> Result<Vec<UpkeepDone>> {
        lake.require_usable()?;
        let flushed = self.engines.run::<UpkeepDone>(Job::Upkeep(lake, UpkeepStep::Flush), &flush(lake)).await;
        // Inlined rows that cannot be read must not keep files from being merged.
        let tidied = self.engines.run::<UpkeepDone>(Job::Upkeep(lake, UpkeepStep::Merge), &tidy(lake)).await;
        let mut done: Vec<UpkeepDone> = flushed?.into_iter().chain(tidied?).collect();
        if lake.upkeep.delete_orphaned_files {
            done.push(UpkeepDone { step: "delete_orphaned_files".into(), count: self.delete_orphans(lake).await? });
        }
        Ok(done)
    }
}

/// A tenant's macro in the lake could stand in for any function, and upkeep's console is trusted.
const LEAVE_THE_LAKE: &str = "USE memory.main";

/// A flush drops each empty table of inlined rows that an `ALTER TABLE` has superseded. Nodes are not told, and fail
/// every read of that table from then on. So each is given one row, of a snapshot that never comes.
const KEEP_INLINED_TABLES: &str = "DO $do$ DECLARE inlined text; BEGIN \
    FOR inlined IN SELECT table_name FROM public.ducklake_inlined_data_tables LOOP \
        EXECUTE format('INSERT INTO public.%1$I (begin_snapshot) SELECT $1 \
            WHERE NOT EXISTS (SELECT FROM public.%1$I WHERE begin_snapshot = $1)', inlined) USING 1::bigint << 62; \
    END LOOP; END $do$";

/// Moves to Parquet the rows that are inlined in the catalog.
fn flush(lake: &Lake) -> String {
    let metadata = quote_literal(&lake.spec.metadata_catalog());
    let execute = |sql: &str| format!("CALL postgres_execute({metadata}, {})", quote_literal(sql));
    let (keep, forget) = (execute(KEEP_INLINED_TABLES), execute(&bounds::drop_all_wrong()));
    format!("{LEAVE_THE_LAKE};\n{keep};\n{};\n{forget}", call(lake, "flush_inlined_data", ""))
}

fn tidy(lake: &Lake) -> String {
    let older_than = |days: u16| format!(", older_than => now() - INTERVAL {days} DAY");
    let steps = [
        lake.upkeep.snapshot_retention_days.map(|days| ("expire_snapshots", older_than(days))),
        Some(("merge_adjacent_files", String::new())),
        // A day's grace: a running statement may still read a merged file, or be writing one that is not yet known.
        Some(("cleanup_old_files", older_than(1))),
    ];
    let calls: Vec<_> = steps.into_iter().flatten().map(|(step, options)| call(lake, step, &options)).collect();
    format!("{LEAVE_THE_LAKE};\n{}", calls.join(";\n"))
}

fn call(lake: &Lake, step: &str, options: &str) -> String {
    let catalog = quote_literal(&lake.spec.name);
    // The binary does not report the failed commit of a statement whose rows it streams.
    let work = format!("SELECT '{step}' AS step, count(*) AS count FROM ducklake_{step}({catalog}{options})");
    format!("CREATE OR REPLACE TEMP TABLE done AS {work};\nFROM done")
}
