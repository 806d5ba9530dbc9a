//! Streams an upload into one table, in one statement that passes the gates like any other.

use qod_policy::quote_identifier;
use qod_protocol::Failure;
use qod_protocol::audit::Origin;
use qod_protocol::link::{Ingest, IngestMode};

use super::outbox::Outbox;
use super::server::Inbox;
use super::session::Session;
use super::upload::{Purpose, UPLOAD, Upload};

impl Session {
    pub fn ingest(
        &mut self,
        ingest: &Ingest,
        inbox: &Inbox,
        origin: Option<Origin>,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        self.begin(false)?;
        self.start_recording(origin, vec![ingest.summary()]);
        let upload = Upload::open(inbox, &self.control, Purpose::Ingest)?;
        let table = target(ingest);
        let temporary = if ingest.temporary { "TEMPORARY " } else { "" };
        let append = format!("INSERT INTO {table} BY NAME FROM {UPLOAD}");
        let create = |how| format!("{how} {temporary}TABLE {table} AS FROM {UPLOAD}");
        self.with_upload(upload, |session| {
            let mut run = |sql: &str| {
                let statement = session.parse_one(sql)?;
                session.run(statement, 0, None, outbox)
            };
            match ingest.mode {
                IngestMode::Create => run(&create("CREATE")),
                IngestMode::Replace => run(&create("CREATE OR REPLACE")),
                IngestMode::Append => run(&append),
                // A missing table is found while binding, before any of the upload is read.
                IngestMode::CreateOrAppend => match run(&append) {
                    Err(failure) if failure.message.starts_with("Catalog Error") => run(&create("CREATE")),
                    outcome => outcome,
                },
            }
        })?;
        self.announce(None, outbox)
    }
}

fn target(ingest: &Ingest) -> String {
    let (catalog, schema) = match (ingest.temporary, ingest.catalog.as_deref(), ingest.schema.as_deref()) {
        (true, ..) => (Some("temp"), Some("main")),
        (_, catalog, schema) => (catalog, schema),
    };
    let parts = [catalog, schema].into_iter().flatten().filter(|part| !part.is_empty()).chain([ingest.table.as_str()]);
    parts.map(quote_identifier).collect::<Vec<_>>().join(".")
}
