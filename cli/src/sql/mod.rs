//! `qod sql`: runs statements over Flight SQL, all in one session.

mod address;
mod output;
mod prompt;
mod session;

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::TryStreamExt;
use qod_protocol::sql::split_statements;

use self::output::{Format, Printer};
use self::session::{Outcome, Session};
use crate::{files, login};

const MAX_SCRIPT_BYTES: usize = 1 << 30;

#[derive(Args)]
#[group(skip)]
#[command(after_help = login::SECRETS_HELP)]
pub struct Options {
    /// Statements, separated by semicolons. The first that fails ends the run
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "sql")]
    file: Option<PathBuf>,
    /// How to print rows
    #[arg(long, env = "QOD_FORMAT", default_value = "table", ignore_case = true)]
    format: Format,
    /// Short for --format json
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: session::Options,
}

impl Options {
    pub async fn run(self) -> Result<()> {
        let format = if self.json { Format::Json } else { self.format };
        let file = self.file.or_else(|| (self.sql.is_none() && !stdin().is_terminal()).then(|| "-".into()));
        let script = file.map(|file| files::read_text(&file, MAX_SCRIPT_BYTES)).transpose()?.or(self.sql);
        let mut session = self.session.connect().await?;
        let outcome = match script {
            Some(script) => run_script(&mut session, &script, format).await,
            None => prompt::run(&mut session, format).await,
        };
        session.close().await;
        outcome
    }
}

async fn run_script(session: &mut Session, script: &str, format: Format) -> Result<()> {
    let split = split_statements(script);
    let statements: Vec<_> = split.complete.into_iter().chain((!split.rest_is_blank).then_some(split.rest)).collect();
    run_statements(session, &statements, format).await
}

/// Stops at the first failure, since what follows may count on it. Ctrl-C drops the call under way, which the server
/// takes as a cancellation; one listener spans all the statements, so that none is missed between two.
async fn run_statements(session: &mut Session, statements: &[&str], format: Format) -> Result<()> {
    let work = async {
        for (index, statement) in statements.iter().enumerate() {
            let outcome = run_statement(session, statement, format).await;
            match statements.len() {
                1 => outcome?,
                count => outcome.with_context(|| format!("statement {} of {count}", index + 1))?,
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => bail!("cancelled"),
        outcome = work => outcome,
    }
}

async fn run_statement(session: &mut Session, statement: &str, format: Format) -> Result<()> {
    match session.execute(statement).await? {
        Outcome::Changed(rows) => output::print_changed(format, rows),
        Outcome::Rows(schema, mut batches) => {
            let mut printer = Printer::new(format, &schema)?;
            while let Some(batch) = batches.try_next().await? {
                printer.print(&batch)?;
            }
            printer.finish()
        }
    }
}
