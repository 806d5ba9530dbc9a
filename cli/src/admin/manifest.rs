//! `qod apply` and `qod export`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::client;
use super::conditional::{IfMatch, SaveETag};
use super::output::Output;
use crate::files;

const ROUTE: &[&str] = &["api", "manifest"];

#[derive(Args)]
pub struct Apply {
    /// The manifest; - for standard input
    file: PathBuf,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Refuse entries of any other tenant. The ETag is then that of this tenant's export
    #[arg(short, long)]
    tenant: Option<String>,
    #[command(flatten)]
    precondition: IfMatch,
    #[command(flatten)]
    save_etag: SaveETag,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: client::Options,
}

impl Apply {
    pub async fn run(self) -> Result<()> {
        let manifest = files::read(&self.file)?;
        let client = self.connection.connect()?;
        let request = client.request(Method::POST, ROUTE)?.query(&[("dryRun", self.dry_run)]);
        let request = self.precondition.add_to(request.query(&[("tenant", self.tenant)]));
        let reply = client.send(request.header(CONTENT_TYPE, "application/yaml").body(manifest)).await?;
        self.save_etag.save(&reply)?;
        self.output.print_changes(reply.json().await?, self.dry_run)
    }
}

#[derive(Args)]
pub struct Export {
    /// Only this tenant
    #[arg(short, long, env = "QOD_TENANT")]
    tenant: Option<String>,
    #[command(flatten)]
    save_etag: SaveETag,
    #[command(flatten)]
    connection: client::Options,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect()?;
        let reply = client.send(client.request(Method::GET, ROUTE)?.query(&[("tenant", self.tenant)])).await?;
        self.save_etag.save(&reply)?;
        Ok(stdout().write_all(&reply.bytes().await?)?)
    }
}
