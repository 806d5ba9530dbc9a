//! The commands that manage a running qod. Each is a call of the REST API, and decides nothing itself.

mod arguments;
mod call;
mod client;
mod commands;
mod conditional;
mod manifest;
mod operation;
mod output;
pub mod reference;
mod session;

pub use self::client::Client;
use anyhow::Result;
use clap::{ArgMatches, Subcommand};

use self::call::Call;
use self::operation::Document;

/// The few that do more than pass their arguments on.
#[derive(Subcommand)]
pub enum Command {
    /// Sign in, and save the login for later commands
    Login(session::Login),
    /// End the saved login
    Logout,
    /// Apply a manifest, and print what changed
    Apply(manifest::Apply),
    /// Print a manifest that applies back with no change, and holds no secret
    Export(manifest::Export),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Login(login) => login.run().await,
            Self::Logout => session::log_out().await,
            Self::Apply(apply) => apply.run().await,
            Self::Export(export) => export.run().await,
        }
    }
}

/// All the others.
pub struct Calls(Vec<Call>);

impl Calls {
    pub fn new() -> Result<Self> {
        let document = Document::of_manager()?;
        let call = |entry: commands::Entry| Ok(Call { operation: document.operation(&entry.operation)?, entry });
        commands::entries().into_iter().map(call).collect::<Result<_>>().map(Self)
    }

    pub fn add_to(&self, qod: clap::Command) -> clap::Command {
        let group = |&(noun, about): &(&'static str, &'static str)| {
            clap::Command::new(noun).about(about).subcommand_required(true).arg_required_else_help(true)
        };
        self.0.iter().fold(qod.subcommands(commands::NOUNS.iter().map(group)), |qod, call| {
            match call.entry.words.split_once(' ') {
                Some((noun, verb)) => qod.mut_subcommand(noun, |group| group.subcommand(call.command(verb))),
                None => qod.subcommand(call.command(&call.entry.words)),
            }
        })
    }

    /// The one that was typed, if any, and its arguments.
    pub fn chosen<'a>(&self, mut matches: &'a ArgMatches) -> Option<(&Call, &'a ArgMatches)> {
        let mut words = Vec::new();
        while let Some((word, rest)) = matches.subcommand() {
            words.push(word);
            matches = rest;
        }
        Some((self.0.iter().find(|call| call.entry.words == words.join(" "))?, matches))
    }
}
