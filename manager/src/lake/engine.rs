//! Runs the stock binary for one short job, locked down as a node is. How many run, and for how long, is bounded.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use qod_policy::quote_literal;
use qod_protocol::Secret;
use qod_protocol::node::{DatabaseSpec, Engine, NodeLimits, ObjectStore, Script, UpkeepStep, s3_secret};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::Lake;
use crate::error::{Error, Result};
use crate::lanes::Lanes;

const LIMITS: NodeLimits =
    NodeLimits { memory_mib: Some(2048), threads: Some(2), spill_mib: None, result_cache_mib: None };

#[derive(Clone, Copy)]
pub enum Job<'a> {
    /// For this tenant, with no database.
    Parse(Uuid),
    /// With the database and its sources attached.
    Inspect(&'a Lake),
    /// Initialises the catalog and its default schema first.
    Initialise(&'a Lake),
    /// With the database alone, as it is or as it was at a snapshot.
    Load(&'a Lake, Option<i64>),
    /// Work on files, which may be long.
    Maintain(&'a Lake),
    /// The same, with tables loaded as the step needs them.
    Upkeep(&'a Lake, UpkeepStep),
}

pub struct Engines {
    engine: Engine,
    /// A tenant runs one short job at a time, so that its hanging source cannot take every slot.
    tenants: Lanes<Uuid>,
    short: Semaphore,
    long: Semaphore,
}

impl Engines {
    pub fn new(engine: Engine) -> Self {
        Self { engine, tenants: Lanes::default(), short: Semaphore::new(4), long: Semaphore::new(2) }
    }

    /// The rows of all the statements in `sql`.
    pub async fn run<T: DeserializeOwned>(&self, job: Job<'_>, sql: &str) -> Result<Vec<T>> {
        let alone = |lake: &Lake| DatabaseSpec { sources: Vec::new(), ..lake.spec.clone() };
        let (database, tenant) = match job {
            Job::Parse(tenant) => (None, Some(tenant)),
            Job::Inspect(lake) => (Some(lake.spec.clone()), Some(lake.tenant_id)),
            Job::Initialise(lake) | Job::Load(lake, _) => (Some(alone(lake)), Some(lake.tenant_id)),
            Job::Maintain(lake) | Job::Upkeep(lake, _) => (Some(alone(lake)), None),
        };
        let create = matches!(job, Job::Initialise(_));
        let upkeep = if let Job::Upkeep(_, step) = job { Some(step) } else { None };
        let snapshot = if let Job::Load(_, snapshot) = job { snapshot } else { None };
        let script = Script {
            database: database.as_ref(),
            create,
            upkeep,
            snapshot,
            limits: Some(&LIMITS),
            ..Script::default()
        };
        let input = format!("{}{sql};\n", script.render(&self.engine).map_err(Error::invalid)?.expose());
        self.execute(tenant, script, input).await
    }

    /// Runs SQL with the keys to a database's data path in a bucket, and without its catalog.
    pub async fn run_on_bucket<T: DeserializeOwned>(
        &self,
        tenant: Uuid,
        database: &DatabaseSpec,
        sql: &str,
    ) -> Result<Vec<T>> {
        let store = database.object_store.as_ref().ok_or_else(|| Error::invalid("the database has no objectStore"))?;
        let setup = bucket_script(&self.engine, store, &database.data_path);
        let script = Script { database: Some(database), ..Script::default() };
        self.execute(Some(tenant), script, format!("{}{sql};\n", setup.expose())).await
    }

    /// A job with no tenant is a long one.
    async fn execute<T: DeserializeOwned>(
        &self,
        tenant: Option<Uuid>,
        script: Script<'_>,
        input: String,
    ) -> Result<Vec<T>> {
        let (_turn, _slot, seconds) = match tenant {
            Some(tenant) => (Some(self.tenants.enter(tenant).await), self.short.acquire().await, 60),
            None => (None, self.long.acquire().await, 3600),
        };
        let output = tokio::time::timeout(Duration::from_secs(seconds), self.feed(script.database, input)).await;
        let output = output.map_err(|_| Error::Dependency(format!("DuckDB did not finish in {seconds} seconds")))?;
        let output = output
            .map_err(|error| Error::internal(format_args!("cannot run {}: {error}", self.engine.binary.display())))?;
        if !output.status.success() {
            let cause = script.clean_error(&String::from_utf8_lossy(&output.stderr));
            return Err(Error::Dependency(if cause.is_empty() {
                format!("DuckDB ended with {}", output.status)
            } else {
                cause
            }));
        }
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .map(|row| row.map_err(Error::internal))
            .collect()
    }

    async fn feed(&self, database: Option<&DatabaseSpec>, input: String) -> std::io::Result<std::process::Output> {
        let mut command = tokio::process::Command::from(self.engine.command());
        command.kill_on_drop(true);
        let mut child = qod_sandbox::spawn(command, &self.engine, database, None).await?;
        let stdin = child.stdin.take();
        // It stops reading at its first error, which its output tells better than the broken pipe does.
        let write = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        tokio::join!(write, child.wait_with_output()).1
    }
}

/// Lets a fresh engine reach one prefix of a bucket. It gives up soon, and prints rows as lines of JSON.
pub fn bucket_script(engine: &Engine, store: &ObjectStore, prefix: &str) -> Secret {
    let script = format!(
        ".mode trash\nSET extension_directory = {}; SET autoinstall_known_extensions = false; LOAD httpfs;
        SET allow_persistent_secrets = false; SET http_retries = 1; SET http_timeout = 10;\n{};\n.mode jsonlines\n",
        quote_literal(&engine.extension_directory.to_string_lossy()),
        s3_secret("qod_data", store, &[prefix]),
    );
    script.into()
}

/// Any text as a SQL expression. The binary reads lines and has commands of its own, so quoting would not be enough.
pub fn text_value(text: &str) -> String {
    format!("system.main.decode(system.main.from_base64('{}'))", BASE64_STANDARD.encode(text))
}

pub fn json_value(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map(|json| text_value(&json)).map_err(Error::internal)
}
