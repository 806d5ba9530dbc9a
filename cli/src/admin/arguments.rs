//! An operation's inputs as command-line arguments, and what was typed as JSON.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{BoolishValueParser, PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use heck::{ToKebabCase, ToShoutySnakeCase};
use qod_policy::manifest::explain;
use serde_json::{Value, json};

use super::operation::{Input, Kind};
use crate::files;

pub const FILE: &str = "file";
pub const UNSET: &str = "unset";

impl Input {
    /// `roleDistribution.dual` is `role-distribution.dual`.
    pub fn flag(&self) -> String {
        self.keys.iter().map(|key| key.to_kebab_case()).collect::<Vec<_>>().join(".")
    }

    pub fn argument(&self) -> Arg {
        let name = self.keys.last().map(|key| key.to_shouty_snake_case()).unwrap_or_default();
        let help = [self.help.trim_end_matches('.'), self.how_to_give()].into_iter().filter(|part| !part.is_empty());
        let argument = Arg::new(self.flag()).long(self.flag()).help(help.collect::<Vec<_>>().join(". "));
        let argument = argument.action(if self.is_list { ArgAction::Append } else { ArgAction::Set });
        match &self.kind {
            Kind::Secret => argument.action(ArgAction::SetTrue),
            Kind::Text(choices) if choices.is_empty() => {
                argument.value_name(name).value_parser(StringValueParser::new().map(Value::from))
            }
            Kind::Text(choices) => {
                let choices = choices.clone();
                let parser = PossibleValuesParser::new(choices.iter().map(PossibleValue::new));
                let as_listed = move |typed: String| json!(choices.iter().find(|it| it.eq_ignore_ascii_case(&typed)));
                argument.value_name(name).ignore_case(true).value_parser(parser.map(as_listed))
            }
            Kind::Integer => argument.value_name("N").value_parser(value_parser!(u64).map(Value::from)),
            Kind::Boolean => argument
                .value_name("BOOL")
                .num_args(0..=1)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(BoolishValueParser::new().map(Value::from)),
            Kind::Structure => argument.value_name("YAML").value_parser(parse_yaml),
        }
    }

    fn how_to_give(&self) -> &'static str {
        match (&self.kind, self.is_list) {
            (Kind::Secret, _) => "Takes no value: it is asked for, or is the next line of standard input",
            (_, true) => "Repeat it for each",
            _ => "",
        }
    }

    /// What the user gave for it, if anything.
    pub fn value(&self, matches: &ArgMatches) -> Result<Option<Value>> {
        let flag = self.flag();
        if self.kind == Kind::Secret {
            let is_wanted = matches.get_flag(&flag) || self.is_required && !matches.contains_id(FILE);
            return is_wanted.then(|| read_secret(&flag).map(Value::from)).transpose();
        }
        let values = matches.get_many::<Value>(&flag).map(|values| values.cloned());
        Ok(values.and_then(|mut values| if self.is_list { Some(values.collect()) } else { values.next() }))
    }

    /// Sets it within a body, making the objects on the way.
    pub fn place(&self, body: &mut Value, value: Value) {
        let step = |object: &mut Value| {
            if !object.is_object() {
                *object = json!({});
            }
        };
        *self.keys.iter().fold(body, |object, key| {
            step(object);
            &mut object[key]
        }) = value;
    }
}

pub fn file_argument() -> Arg {
    let help = "The fields as YAML or JSON, - for standard input. Flags override them";
    Arg::new(FILE).short('f').long(FILE).value_name("FILE").value_parser(value_parser!(PathBuf)).help(help)
}

/// The file's fields, and its text.
pub fn read_file(matches: &ArgMatches) -> Result<(Value, String)> {
    let Some(path) = matches.try_get_one::<PathBuf>(FILE).ok().flatten() else { return Ok((json!({}), String::new())) };
    let text = files::read(path)?;
    let fields = parse_yaml(&text).with_context(|| path.display().to_string())?;
    ensure!(fields.is_object(), "{} must hold `field: value` pairs", path.display());
    Ok((fields, text))
}

fn parse_yaml(text: &str) -> Result<Value> {
    // A snippet would quote the lines around a mistake, and those may hold secrets.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!(explain(&error)))
}

fn read_secret(name: &str) -> Result<String> {
    if stdin().is_terminal() {
        return Ok(rpassword::prompt_password(format!("{name}: "))?);
    }
    let line = stdin().lines().next().with_context(|| format!("standard input has no line for --{name}"))?;
    Ok(files::unmarked(line.with_context(|| format!("cannot read --{name}"))?).trim_end_matches('\r').into())
}
