//! Conditional writes: which ETag a command sends as If-Match, so that it does not undo another admin's change.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use reqwest::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::client::Client;

/// Each further attempt follows another writer's success, so this many commands can update one resource at once.
const ATTEMPTS: usize = 100;

#[derive(Args)]
#[group(skip)]
pub struct IfMatch {
    /// Change nothing unless this is still its ETag; * for any
    #[arg(long = "if-match", value_name = "ETAG")]
    pub etag: Option<String>,
}

impl IfMatch {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self.etag.as_deref().map(str::trim) {
            None => request,
            Some(etag) if etag == "*" || etag.contains('"') => request.header(IF_MATCH, etag),
            // The shell has taken its quotes.
            Some(etag) => request.header(IF_MATCH, format!("\"{etag}\"")),
        }
    }
}

#[derive(Args)]
#[group(skip)]
pub struct SaveETag {
    /// Write the reply's ETag to this file, for a later --if-match
    #[arg(long, value_name = "FILE")]
    save_etag: Option<PathBuf>,
}

impl SaveETag {
    pub fn save(&self, reply: &Response) -> Result<()> {
        let Some(path) = &self.save_etag else { return Ok(()) };
        let etag = etag(reply).context("the reply has no ETag to save")?;
        std::fs::write(path, format!("{etag}\n")).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn etag(reply: &Response) -> Option<String> {
    reply.headers().get(ETAG)?.to_str().ok().map(str::to_owned)
}

fn comment_start(path: &str) -> String {
    format!("# ETag of {path}: ")
}

/// The first line of a resource that is printed as YAML, by which a file of it says which version was edited.
pub fn comment(reply: &Response) -> Option<String> {
    Some(comment_start(reply.url().path()) + &etag(reply)?)
}

/// The ETag in a file's comment, unless the file was read from another resource than the one at `path`.
pub fn etag_in_file(text: &str, path: &str) -> Option<String> {
    let start = comment_start(path);
    let mut lines = text.lines().filter_map(|line| line.split_at_checked(start.len()));
    lines.find(|(found, _)| found.eq_ignore_ascii_case(&start)).map(|(_, etag)| etag.to_owned())
}

/// A resource as the command found it before it asked for any input.
pub struct Snapshot<'a> {
    client: &'a Client,
    segments: &'a [&'a str],
    precondition: IfMatch,
    /// None if the resource does not exist.
    entry: Option<Value>,
}

impl<'a> Snapshot<'a> {
    pub async fn read(client: &'a Client, segments: &'a [&'a str]) -> Result<Self> {
        let reply = client.exchange(client.request(Method::GET, segments)?).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(Self { client, segments, precondition: IfMatch { etag: None }, entry: None });
        }
        let reply = client.accept(reply).await?;
        Ok(Self { client, segments, precondition: IfMatch { etag: etag(&reply) }, entry: Some(reply.json().await?) })
    }

    /// Writes unless the resource has changed since. A merge patch goes on top of a change to other fields.
    pub async fn write(mut self, request: RequestBuilder, patch: Option<&Value>) -> Result<Response> {
        let mut attempts = 1;
        loop {
            let request = request.try_clone().context("the request cannot be repeated")?;
            let request = match self.entry {
                Some(_) => self.precondition.add_to(request),
                None => request.header(IF_NONE_MATCH, "*"),
            };
            let reply = self.client.exchange(request).await?;
            let may_repeat = reply.status() == StatusCode::PRECONDITION_FAILED && attempts < ATTEMPTS;
            let (Some(patch), Some(before), true) = (patch, &self.entry, may_repeat) else {
                return self.client.accept(reply).await;
            };
            let latest = Self::read(self.client, self.segments).await?;
            if latest.entry.as_ref().is_none_or(|after| overlaps(patch, before, after)) {
                return self.client.accept(reply).await;
            }
            (self, attempts) = (latest, attempts + 1);
        }
    }
}

/// Whether a field that the patch sets may have changed. No reply shows a secret, so one of those always may have.
fn overlaps(patch: &Value, before: &Value, after: &Value) -> bool {
    fn is_secret(key: &str) -> bool {
        ["password", "secret"].iter().any(|word| key.to_ascii_lowercase().contains(word))
    }
    fn differs(patch: &Value, before: &Value, after: &Value) -> bool {
        match patch {
            Value::Object(fields) => {
                fields.iter().any(|(key, patch)| is_secret(key) || differs(patch, &before[key], &after[key]))
            }
            _ => before != after,
        }
    }
    differs(patch, before, after)
}
