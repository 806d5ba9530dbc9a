//! What every entry of a manifest can do: name itself, take its canonical form, and say what is wrong with it.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;

use serde::Deserialize;
use serde_json::Value;

use super::ManifestError;
use crate::Secret;

pub trait Entry {
    const KIND: &'static str;

    fn name(&self) -> &str;

    /// Brings the entry to its canonical form, so that equal meanings compare equal, and notes its faults.
    fn review(&mut self, findings: &mut Findings);

    /// Keeps the entry disabled if the one that it replaces is, unless it says otherwise. Silence never enables.
    fn inherit_disabled(&mut self, _stored: &Self) {}
}

/// Errors and warnings, each naming the entry that it is about.
#[derive(Debug, Default)]
pub struct Findings {
    subject: String,
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Findings {
    pub fn review<E: Entry>(&mut self, tenant: Option<&str>, entry: &mut E) {
        let owner = tenant.map(|tenant| format!(" of tenant `{tenant}`")).unwrap_or_default();
        self.subject = format!("{} `{}`{owner}: ", E::KIND, entry.name());
        entry.review(self);
    }

    pub fn into_warnings(self) -> Result<Vec<String>, ManifestError> {
        if self.errors.is_empty() { Ok(self.warnings) } else { Err(ManifestError(self.errors.join("\n"))) }
    }

    pub(super) fn require(&mut self, holds: bool, otherwise: impl Display) {
        if !holds {
            self.errors.push(format!("{}{otherwise}", self.subject));
        }
    }

    pub(super) fn warn(&mut self, warning: impl Display) {
        self.warnings.push(format!("{}{warning}", self.subject));
    }

    pub(super) fn ignore<const N: usize>(&mut self, settings: [(&str, &mut Unsupported); N]) {
        for (key, setting) in settings {
            if std::mem::take(setting).is_set {
                self.warn(format_args!("{key} is not supported, and has no effect"));
            }
        }
    }
}

/// A setting of Quack on Demand that qod accepts and does not act on. Its exports write these even when unset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Unsupported {
    pub is_set: bool,
}

impl From<Value> for Unsupported {
    fn from(value: Value) -> Self {
        let is_set = match value {
            Value::Null => false,
            Value::Bool(on) => on,
            Value::Number(number) => number.as_u64() != Some(0),
            Value::String(text) => !matches!(text.as_str(), "" | "inherit"),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
        };
        Self { is_set }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn is_not_true(flag: &Option<bool>) -> bool {
    *flag != Some(true)
}

pub(super) fn drop_blanks<const N: usize>(texts: [&mut Option<String>; N]) {
    for text in texts {
        text.take_if(|text| text.is_empty());
    }
}

/// An absent secret means the stored one, and so does the mark that Quack on Demand exports in its place.
pub(super) fn drop_redacted(secret: &mut Option<Secret>) {
    secret.take_if(|secret| matches!(secret.expose(), "" | "***REDACTED***"));
}

pub(super) fn drop_repeats<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}

pub(super) fn is_http_url(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_graphic() && !"@\\".contains(c)))
}
