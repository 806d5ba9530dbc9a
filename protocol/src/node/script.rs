//! The statements that take a fresh engine to a locked one, with one database attached.

use std::path::Path;

use qod_policy::{quote_identifier as identifier, quote_literal as literal};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DatabaseSpec, Engine, NodeLimits, ObjectStore, PostgresLogin, Serve, Source, SourceLocation};
use crate::audit::OUTBOX;
use crate::{Failure, FailureKind, Secret};

/// DuckLake makes none, so each query would read the file lists and statistics of every table.
const CATALOG_INDEXES: [(&str, &str); 6] = [
    ("data_file", "table_id"),
    ("delete_file", "table_id"),
    ("file_column_stats", "table_id, column_id"),
    ("file_partition_value", "table_id"),
    ("schema_versions", "table_id"),
    ("table_column_stats", "table_id"),
];

/// DuckLake misses a conflict between two deletes from a file that already has some. It would keep the delete file of
/// each, and read the data file twice. An index would do, but DuckLake answers a duplicate key with all its retries.
const ONE_DELETE_FILE: &str = "\
    CREATE OR REPLACE FUNCTION public.qod_one_delete_file() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN \
        IF EXISTS (SELECT FROM public.ducklake_delete_file WHERE data_file_id = NEW.data_file_id \
            AND end_snapshot IS NULL AND delete_file_id <> NEW.delete_file_id) \
        THEN RAISE 'qod_one_delete_file: another transaction deleted from this file'; END IF; RETURN NULL; END$$; \
    CREATE INDEX IF NOT EXISTS qod_one_delete_file ON public.ducklake_delete_file (data_file_id); \
    DO $$BEGIN CREATE TRIGGER qod_one_delete_file AFTER INSERT ON public.ducklake_delete_file \
        FOR EACH ROW EXECUTE FUNCTION public.qod_one_delete_file(); EXCEPTION WHEN duplicate_object THEN NULL; END$$";

/// A step of upkeep that needs a process of its own, since it changes how tables are loaded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum UpkeepStep {
    /// Every table is unsorted and unpartitioned, or DuckLake would delete the wrong inlined rows.
    Flush,
    /// Tables are sorted by columns only. A user's expression would run with every right, and its error would end the run.
    Merge,
}

/// What to write to [`Engine::command`] first. It prints nothing, and leaves the console trusted but locked: no
/// extension, setting or file beyond those named here is within its reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct Script<'a> {
    /// Attached, and once the engine is locked made the console's default catalog.
    pub database: Option<&'a DatabaseSpec>,
    /// Initialise the DuckLake catalog if it is not there. Two processes must not do so at once.
    pub create: bool,
    pub upkeep: Option<UpkeepStep>,
    /// Attach the database as it was at this snapshot, and read-only.
    pub snapshot: Option<i64>,
    /// Loaded besides qod and those that the database needs.
    pub extensions: &'a [&'a str],
    pub limits: Option<&'a NodeLimits>,
    /// Where work that outgrows memory goes. Without it nothing spills.
    pub spill_directory: Option<&'a Path>,
    /// Goes on to serve as a node.
    pub serve: Option<&'a Serve>,
}

impl Script<'_> {
    pub fn render(&self, engine: &Engine) -> Result<Secret, Failure> {
        let mut statements = self.settings(engine);
        statements.extend(self.needed_extensions().iter().map(|name| format!("LOAD {}", identifier(name))));
        statements.push("SET allow_unsigned_extensions = false".into());
        statements.extend(self.upkeep.map(|step| format!("CALL system.main.qod_prepare_upkeep('{}')", json!(step))));
        if let Some(database) = self.database {
            statements.extend(attach_lake(database, self.create, self.snapshot));
            statements.extend(database.sources.iter().enumerate().flat_map(attach_source));
        }
        statements.extend(self.lock());
        if let Some(serve) = self.serve {
            statements.push(create_outbox(&serve.spec.database));
            let json = serde_json::to_string(serve).map_err(|error| invalid(&error.to_string()))?;
            statements.push(format!("CALL system.main.qod_serve({})", literal(&json)));
        } else if let Some(database) = self.database {
            // Last of all: from here on a tenant's macro can stand in for any function that is not named in full.
            statements.push(format!("USE {}", identifier(&database.name)));
        }
        // The binary reads lines of C strings, so such a character could end a literal early.
        if statements.iter().any(|statement| statement.contains(|c: char| c.is_ascii_control())) {
            return Err(invalid("a database's names, paths and credentials cannot hold control characters"));
        }
        Ok(format!(".mode trash\n{};\n.mode jsonlines\n", statements.join(";\n")).into())
    }

    /// What the binary wrote to standard error, fit for a log or a reply: no secret and no quoted statement.
    pub fn clean_error(&self, stderr: &str) -> String {
        let redacted = self.database.map_or_else(|| stderr.to_owned(), |database| database.redact(stderr));
        let told = |line: &&str| !line.is_empty() && !line.starts_with("LINE ") && *line != "^";
        redacted.lines().map(str::trim).filter(told).collect::<Vec<_>>().join(" ")
    }

    fn settings(&self, engine: &Engine) -> Vec<String> {
        let path = |path: &Path| literal(&path.to_string_lossy());
        let mut statements = vec![
            format!("SET extension_directory = {}", path(&engine.extension_directory)),
            format!("SET temp_directory = {}", path(self.spill_directory.unwrap_or(Path::new("")))),
            "SET autoinstall_known_extensions = false".into(),
            "SET autoload_known_extensions = false".into(),
            "SET allow_persistent_secrets = false".into(),
        ];
        if let Some(limits) = self.limits {
            statements.extend(limits.memory_mib.map(|mib| format!("SET memory_limit = '{mib}MiB'")));
            statements.extend(limits.threads.map(|threads| format!("SET threads = {threads}")));
            statements.extend(limits.spill_mib.map(|mib| format!("SET max_temp_directory_size = '{mib}MiB'")));
        }
        statements
    }

    fn needed_extensions(&self) -> Vec<&str> {
        let mut names = self.extensions.to_vec();
        if let Some(database) = self.database {
            names.extend(["postgres_scanner", "ducklake"]);
            if database.sources.iter().any(|source| matches!(source.location, SourceLocation::Sqlite { .. })) {
                names.push("sqlite_scanner");
            }
            if reachable(database).iter().any(|path| path.contains("://")) {
                names.push("httpfs");
            }
        }
        names.push("qod");
        names
    }

    fn lock(&self) -> [String; 4] {
        let directories = self.database.map(reachable).unwrap_or_default();
        [
            format!("SET allowed_directories = {}", list(&directories)),
            format!("SET allowed_configs = {}", list(qod_policy::surface::SESSION_SETTINGS)),
            "SET enable_external_access = false".into(),
            "SET lock_configuration = true".into(),
        ]
    }
}

fn invalid(message: &str) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

fn list(items: &[&str]) -> String {
    format!("system.main.list_value({})", items.iter().map(|item| literal(item)).collect::<Vec<_>>().join(", "))
}

/// The folders and bucket prefixes that the engine may open.
fn reachable(database: &DatabaseSpec) -> Vec<&str> {
    let sources = database.sources.iter().flat_map(|source| match &source.location {
        SourceLocation::Parquet { tables, .. } => tables.iter().map(|(_, files)| folder_of(files)).collect(),
        _ => Vec::new(),
    });
    [&database.data_path].into_iter().chain(&database.file_roots).map(String::as_str).chain(sources).collect()
}

/// The longest folder that holds all that a path or glob matches.
pub fn folder_of(files: &str) -> &str {
    let fixed = files.split(['*', '?', '[']).next().unwrap_or(files);
    fixed.rfind('/').map_or(fixed, |slash| &fixed[..=slash])
}

fn attach_lake(database: &DatabaseSpec, create: bool, snapshot: Option<i64>) -> Vec<String> {
    let mut statements = vec![
        // Every commit to a catalog races for the next snapshot id, so losing is ordinary: try soon and often.
        "SET ducklake_max_retry_count = 100".into(),
        "SET ducklake_retry_wait_ms = 2".into(),
        "SET ducklake_retry_backoff = 1.065".into(),
        // Each open transaction holds a connection. Beyond this many they are opened and closed for each statement,
        // which costs more than the statement does.
        "SET pg_pool_max_connections = 64".into(),
        "SET pg_pool_idle_timeout_millis = 20000".into(),
        postgres_secret("qod_catalog", &database.catalog),
    ];
    if let Some(store) = &database.object_store {
        let scopes = [&database.data_path].into_iter().chain(&database.file_roots).map(String::as_str);
        statements.push(s3_secret("qod_data", store, &scopes.collect::<Vec<_>>()));
    }
    let name = identifier(&database.name);
    let version = snapshot.map(|id| format!(", SNAPSHOT_VERSION {id}")).unwrap_or_default();
    // Rows that DuckLake inlines in the catalog go through SQL text, which changes some values, and its checks for
    // conflicts miss inlined deletes. So every write goes to a file.
    statements.push(format!(
        "ATTACH {} AS {name} (DATA_PATH {}, META_SECRET 'qod_catalog', METADATA_SCHEMA 'public', \
         DATA_INLINING_ROW_LIMIT 0, CREATE_IF_NOT_EXISTS {create}{version})",
        literal(&format!("ducklake:postgres:{}", connection_options(&database.catalog, "qod"))),
        literal(&database.data_path),
    ));
    if create {
        let schemas = ["main", &database.default_schema];
        statements.extend(schemas.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {name}.{}", identifier(schema))));
        let metadata = literal(&database.metadata_catalog());
        let indexes = CATALOG_INDEXES.map(|(table, columns)| {
            format!("CREATE INDEX IF NOT EXISTS qod_{table} ON public.ducklake_{table} ({columns})")
        });
        let additions = indexes.iter().map(String::as_str).chain([ONE_DELETE_FILE]);
        statements
            .extend(additions.map(|sql| format!("CALL system.main.postgres_execute({metadata}, {})", literal(sql))));
    }
    statements
}

/// Each node sees to it as it starts, so a catalog has the table however old it is. Two nodes may do so at once.
fn create_outbox(database: &DatabaseSpec) -> String {
    let create = format!(
        "DO $$BEGIN IF to_regclass('{OUTBOX}') IS NULL THEN \
             CREATE TABLE {OUTBOX} (id bigserial PRIMARY KEY, batch bytea NOT NULL); END IF; \
         EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN NULL; END$$"
    );
    format!("CALL system.main.postgres_execute({}, {})", literal(&database.metadata_catalog()), literal(&create))
}

fn attach_source((index, source): (usize, &Source)) -> Vec<String> {
    let (alias, secret) = (identifier(&source.alias), format!("qod_source_{index}"));
    let mode = if source.read_only { "READ_ONLY" } else { "READ_WRITE" };
    match &source.location {
        SourceLocation::Postgres(login) => {
            let options = literal(&connection_options(login, &secret));
            let attach = format!("ATTACH {options} AS {alias} (TYPE postgres, SECRET {secret}, {mode})");
            vec![postgres_secret(&secret, login), attach]
        }
        SourceLocation::Sqlite { path } => vec![format!("ATTACH {} AS {alias} (TYPE sqlite, {mode})", literal(path))],
        SourceLocation::Parquet { store, tables } => {
            let scopes: Vec<_> = tables.iter().map(|(_, files)| folder_of(files)).collect();
            let views = tables.iter().map(|(table, files)| {
                format!(
                    "CREATE VIEW {alias}.main.{} AS FROM system.main.read_parquet({})",
                    identifier(table),
                    literal(files)
                )
            });
            let catalog = [s3_secret(&secret, store, &scopes), format!("ATTACH ':memory:' AS {alias}")];
            catalog.into_iter().chain(views).collect()
        }
    }
}

/// The part of a login that may show in `duckdb_databases()` and in errors.
fn connection_options(login: &PostgresLogin, application: &str) -> String {
    let mode = login.ssl_mode.as_deref().unwrap_or("prefer").replace('\\', "\\\\").replace('\'', "\\'");
    format!("application_name={application} connect_timeout=10 sslmode='{mode}'")
}

fn postgres_secret(name: &str, login: &PostgresLogin) -> String {
    format!(
        "CREATE SECRET {name} (TYPE postgres, HOST {}, PORT {}, DATABASE {}, USER {}, PASSWORD {})",
        literal(&login.host),
        login.port,
        literal(&login.database),
        literal(&login.user),
        literal(login.password.expose()),
    )
}

pub fn s3_secret(name: &str, store: &ObjectStore, scopes: &[&str]) -> String {
    let mut options = vec![
        format!("KEY_ID {}", literal(&store.key_id)),
        format!("SECRET {}", literal(store.secret.expose())),
        format!("URL_STYLE '{}'", if store.path_style { "path" } else { "vhost" }),
        format!("SCOPE {}", list(scopes)),
    ];
    options.extend(store.region.as_deref().map(|region| format!("REGION {}", literal(region))));
    if let Some(endpoint) = &store.endpoint {
        let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", endpoint));
        options.push(format!("ENDPOINT {}, USE_SSL {}", literal(host.trim_end_matches('/')), scheme != "http"));
    }
    format!("CREATE SECRET {name} (TYPE s3, {})", options.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database(password: &str) -> DatabaseSpec {
        DatabaseSpec {
            name: "sales".into(),
            default_schema: "main".into(),
            catalog: PostgresLogin {
                host: "localhost".into(),
                port: 5432,
                database: "acme_sales".into(),
                user: "acme_sales".into(),
                password: password.into(),
                ssl_mode: None,
            },
            data_path: "/lake/".into(),
            object_store: None,
            file_roots: Vec::new(),
            sources: Vec::new(),
        }
    }

    #[test]
    fn a_control_character_cannot_cut_a_literal_short() {
        let engine = Engine { binary: "/duckdb".into(), extension_directory: "/extensions".into() };
        let render = |password| Script { database: Some(&database(password)), ..Script::default() }.render(&engine);
        assert!(render("it's").unwrap().expose().contains("PASSWORD 'it''s'"));
        for password in ["a\0b", "a\n.shell id", "a\rb"] {
            assert!(render(password).unwrap_err().message.contains("control characters"));
        }
    }

    #[test]
    fn errors_keep_their_cause_and_lose_secrets() {
        let database = database("it's-hidden");
        let stderr = "IO Error: no route, password='it\\'s-hidden'\n\nLINE 1: ... PASSWORD 'it''s-hi...\n    ^\n";
        let cleaned = Script { database: Some(&database), ..Script::default() }.clean_error(stderr);
        assert_eq!(cleaned, "IO Error: no route, password='<secret>'");
    }
}
