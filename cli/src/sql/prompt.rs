//! The interactive prompt: a statement runs at its semicolon, and a failure ends nothing.

use anyhow::Result;
use clap::ValueEnum;
use qod_protocol::sql::split_statements;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::output::Format;
use super::run_statements;
use super::session::Session;
use crate::files;

const HELP: &str = "End a statement with a semicolon. Ctrl-C cancels it.
.mode table|csv|json   how to print rows
.tables                list the tables that you may see
.quit                  leave, as Ctrl-D does";

pub async fn run(session: &mut Session, mut format: Format) -> Result<()> {
    let mut editor = DefaultEditor::new()?;
    let history = dirs::state_dir().map(|folder| folder.join("qod"));
    let history =
        history.filter(|folder| files::create_private_folder(folder).is_ok()).map(|folder| folder.join("history"));
    // History is a convenience: the prompt works without it.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    println!("Connected to {}. Type .help for help.", session.name);

    let mut typed = String::new();
    loop {
        let width = session.name.len();
        let prompt = format!("{:>width$}> ", if typed.is_empty() { &session.name } else { "..." });
        let line = match editor.readline(&prompt) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                typed.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if typed.is_empty() && line.starts_with('.') {
            match line.trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..] {
                [".quit" | ".exit"] => return Ok(()),
                [".mode", name] if let Ok(chosen) = Format::from_str(name, true) => format = chosen,
                [".tables"] => run_and_go_on(session, &["SHOW TABLES"], format).await,
                _ => println!("{HELP}"),
            }
            continue;
        }
        typed.push_str(&line);
        let split = split_statements(&typed);
        if !split.rest_is_blank {
            typed.push('\n');
            continue;
        }
        editor.add_history_entry(typed.trim())?;
        let _ = history.as_ref().map(|file| editor.append_history(file));
        run_and_go_on(session, &split.complete, format).await;
        typed.clear();
    }
}

async fn run_and_go_on(session: &mut Session, statements: &[&str], format: Format) {
    if let Err(error) = run_statements(session, statements, format).await {
        eprintln!("error: {error:#}");
    }
}
