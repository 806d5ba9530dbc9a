//! Prints the API's replies: as they are with `--json`, and otherwise as a table, YAML or a list of changes.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use heck::ToSnakeCase;
use serde::Deserialize;
use serde_json::Value;

use crate::table::{self, Column, counted, printable};

/// A table shows this much of a value, such as a statement's text.
const CELL_CHARACTERS: usize = 80;

#[derive(Args)]
#[group(skip)]
pub struct Output {
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Report {
    changes: Vec<Change>,
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Change {
    action: String,
    kind: String,
    tenant: Option<String>,
    name: String,
    lines: Vec<String>,
}

impl Output {
    pub fn print(&self, reply: &Value, columns: &str) -> Result<()> {
        match reply {
            _ if self.json => writeln!(stdout(), "{reply:#}")?,
            Value::Array(items) if !columns.is_empty() => print_table(items, columns)?,
            _ => write!(stdout(), "{}", printable(&serde_saphyr::to_string(reply)?))?,
        }
        Ok(())
    }

    /// JSON has no comments.
    pub fn print_comment(&self, comment: Option<String>) -> Result<()> {
        Ok(comment.filter(|_| !self.json).map_or(Ok(()), |line| writeln!(stdout(), "{line}"))?)
    }

    pub fn print_done(&self) -> Result<()> {
        Ok(writeln!(stdout(), "{}", if self.json { "null" } else { "Done." })?)
    }

    pub fn print_changes(&self, reply: Value, is_dry_run: bool) -> Result<()> {
        if self.json {
            return self.print(&reply, "");
        }
        let (Report { changes, warnings }, mut out) = (serde_json::from_value(reply)?, stdout());
        warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
        for Change { action, kind, tenant, name, lines } in &changes {
            let within = tenant.as_ref().filter(|_| kind != "tenant").map(|tenant| format!("{tenant}/"));
            writeln!(out, "{action} {kind} {}{}", within.unwrap_or_default(), printable(name))?;
            lines.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
        }
        Ok(match (changes.len(), is_dry_run) {
            (0, _) => writeln!(out, "No changes."),
            (count, true) => writeln!(out, "{} to make. This was a dry run.", counted(count, "change")),
            (count, false) => writeln!(out, "Made {}.", counted(count, "change")),
        }?)
    }
}

fn print_table(items: &[Value], columns: &str) -> Result<()> {
    let paths: Vec<Vec<&str>> = columns.split(' ').map(|column| column.split('.').collect()).collect();
    let heading = |path: &Vec<&str>| Column {
        name: path.last().map(|key| key.to_snake_case()).unwrap_or_default(),
        is_numeric: items.iter().any(|item| path.iter().fold(item, |value, key| &value[key]).is_number()),
    };
    let rows: Vec<_> = items.iter().map(|item| paths.iter().map(|path| shorten(&cell(item, path))).collect()).collect();
    Ok(table::write(&mut stdout(), &paths.iter().map(heading).collect::<Vec<_>>(), &rows)?)
}

fn cell(value: &Value, path: &[&str]) -> String {
    match (value, path) {
        (Value::Array(items), _) => {
            // A pool grant that names no pool is for all of them.
            let each = items.iter().map(|item| Some(cell(item, path)).filter(|text| !text.is_empty()));
            each.map(|text| text.unwrap_or_else(|| "*".into())).collect::<Vec<_>>().join(", ")
        }
        (Value::Null, _) => String::new(),
        (_, [key, rest @ ..]) => cell(&value[key], rest),
        (Value::String(text), []) => text.clone(),
        (other, []) => other.to_string(),
    }
}

fn shorten(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(CELL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
