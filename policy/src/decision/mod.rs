//! Applies a verdict to one request. Whatever no rule here allows is refused.

mod backups;
mod changes;
mod definitions;
mod files;
mod listing;
mod objects;
mod oids;
mod outcome;
mod policy_inputs;
mod protection;
mod sources;
#[cfg(test)]
mod tests;

pub use definitions::RESERVED_SCHEMAS;
pub use files::within;
pub use listing::{Listing, Shown};
pub use outcome::{Basis, Refusal};
pub use policy_inputs::PolicySql;
pub use protection::{ColumnRule, KEY_HASH_MASK, PolicyExpression, Protection};

use crate::surface::{self, Class, Kind};
use crate::{Action, FileUse, Object, ObjectKind, Place, Request, SettingUse, TableUse, Verdict};

pub type Decision<'a> = Result<Basis<'a>, Refusal>;

/// Columns often have these names. A policy must not take one for the function when its column is missing.
const USER_FUNCTIONS: [&str; 3] = ["current_role", "session_user", "user"];
/// These tell what a session holds, or act for it.
pub const SESSION_FUNCTIONS: [&str; 5] =
    ["current_query", "getvariable", "qod_explain_access", "qod_preview", "setseed"];
/// A policy is bound apart from the session, but these reach that as the statement runs.
const RUN_IN_SESSION: [&str; 3] = ["current_query", "in_search_path", "setseed"];
/// Of the table functions whose rows change, the others show the session's state.
const POLICY_TABLE_FUNCTIONS: [&str; 2] = ["pg_timezone_names", "qod_whoami"];

impl Verdict {
    pub fn decide(&self, request: &Request) -> Decision<'_> {
        if let Request::Engine(kind, name) = request
            && surface::classify(*kind, name) == Some(Class::Host)
        {
            return Err(Refusal::HostOnly(name.clone()));
        }
        self.check_for_everyone(request)?;
        if self.identity.superuser { Ok(Basis::Superuser) } else { self.decide_for_user(request) }
    }

    fn decide_for_user(&self, request: &Request) -> Decision<'_> {
        match request {
            Request::Engine(kind, name) => match surface::classify(*kind, name) {
                Some(class) if class.is_open_to_users() => Ok(Basis::Open),
                _ => Err(Refusal::SuperuserOnly(*kind, name.clone())),
            },
            Request::Setting(name, used) => decide_setting(name, *used),
            Request::Object(object, action) => self.decide_object(object, *action),
            Request::Table(table, _) if Place::of_catalog(table.name.catalog.as_str()) == Place::Temporary => {
                Ok(Basis::Open)
            }
            Request::Table(table, TableUse::Column(column, kind)) => self.decide_column(table, column, *kind),
            Request::Table(table, TableUse::Assign(column)) => self.decide_assignment(table, column),
            Request::Table(table, TableUse::Explain) if self.hides_files_of(table) => {
                Err(Refusal::Explain(table.name.clone()))
            }
            Request::Table(table, TableUse::SourceWrite(write)) => self.decide_source_write(table, write),
            Request::Cascade { from, to } => self.decide_cascade(from, to),
            Request::Table(table, TableUse::Redefine | TableUse::Copy) if self.hides_files_of(table) => {
                Err(Refusal::PolicyHolder(table.name.clone()))
            }
            Request::Table(table, TableUse::Copy) => self.decide_copy(table),
            Request::Table(table, used) => self.decide_change(table, used),
            Request::Succeed(table, predecessors) => self.decide_succession(table, predecessors),
            Request::Shadow(_) => Ok(Basis::Open),
            Request::Rename { from, to } => self.decide_rename(from, to),
            Request::PolicyInput(object, action) => Err(policy_inputs::refusal(object, *action)),
            Request::FormerName(table) => Err(Refusal::FormerName(table.clone())),
            Request::File(path, used) => self.decide_file(path, *used),
        }
    }

    /// Decides what stored SQL asks for that the user did not name, such as a column's default. Anyone may have written
    /// it, so it gets nothing that is only for superusers, nothing of the session, and no macro, which others can replace.
    pub fn decide_for_stored_sql(&self, request: &Request) -> Decision<'_> {
        match request {
            Request::Engine(_, name) if SESSION_FUNCTIONS.contains(&name.as_str()) => {
                Err(Refusal::NotForStoredSql(outcome::subject(request)))
            }
            Request::Object(Object { place: Place::Temporary, .. } | Object { kind: ObjectKind::Macro, .. }, _) => {
                Err(Refusal::NotForStoredSql(outcome::subject(request)))
            }
            Request::Engine(..) | Request::Setting(..) => {
                self.decide_for_user(request).map_err(|_| Refusal::NotForStoredSql(outcome::subject(request)))
            }
            Request::File(path, FileUse::PlainScan) if self.file_table(path).is_some() => self.decide(request),
            Request::File(..) | Request::Object(Object { place: Place::Hidden, .. }, _) => {
                self.decide_for_user(request)
            }
            _ => self.decide(request),
        }
    }

    /// The same for a view that a listing binds, which it does with no variables.
    pub fn decide_for_listing(&self, request: &Request) -> Decision<'_> {
        match request {
            Request::Engine(Kind::Scalar, name) if name == "getvariable" => Ok(Basis::Open),
            // The view's author chooses the file and the wait, and nobody has asked for either.
            Request::Engine(Kind::Scalar, name) if name == "sleep_ms" => {
                Err(Refusal::NotForStoredSql(outcome::subject(request)))
            }
            Request::File(path, _) if self.file_table(path).is_none() => {
                Err(Refusal::NotForStoredSql(outcome::subject(request)))
            }
            // Binding works out constant arguments, and so could draw from a sequence.
            Request::Engine(Kind::Scalar, name) if surface::classify(Kind::Scalar, name) == Some(Class::Binding) => {
                Err(Refusal::NotForStoredSql(outcome::subject(request)))
            }
            Request::Object(Object { place: Place::Temporary, .. } | Object { kind: ObjectKind::Macro, .. }, _) => {
                self.decide(request)
            }
            _ => self.decide_for_stored_sql(request),
        }
    }

    /// Decides what a policy's own SQL asks for. It may read any stored table that it names, and nothing that a session
    /// can change.
    pub fn decide_for_policy(&self, request: &Request) -> Decision<'_> {
        self.check_for_everyone(request)?;
        let allowed = match request {
            Request::Engine(Kind::Macro, name) if USER_FUNCTIONS.contains(&name.as_str()) => {
                return Err(Refusal::NotForPolicies(format!("{name} but as a column: the user is current_user")));
            }
            Request::Engine(kind, name) => match surface::classify(*kind, name) {
                Some(Class::Changing) if *kind == Kind::TableFunction => {
                    POLICY_TABLE_FUNCTIONS.contains(&name.as_str())
                }
                Some(Class::Changing) => !RUN_IN_SESSION.contains(&name.as_str()),
                class => matches!(class, Some(Class::Open | Class::File)),
            },
            // Nothing in a policy's text would show that it depends on one.
            Request::Object(Object { kind: ObjectKind::Macro, name, .. }, _)
                if name.table.as_str().starts_with(|c: char| c.is_ascii_punctuation() && c != '_') =>
            {
                return Err(Refusal::NotForPolicies(format!("the stored operator {}", name.table)));
            }
            Request::Object(object, Action::Describe | Action::Read) => {
                let is_stored = object.place == Place::Stored
                    && self.knows_catalog(&object.name.catalog)
                    && !self.is_system_table(&object.name);
                (is_stored || object.place == Place::BuiltIn) && object.kind != ObjectKind::Sequence
            }
            Request::File(path, FileUse::PlainScan) => self.file_table(path).is_some(),
            _ => false,
        };
        if allowed { Ok(Basis::Open) } else { Err(Refusal::NotForPolicies(outcome::subject(request))) }
    }
}

fn decide_setting(name: &str, used: SettingUse) -> Decision<'static> {
    match (surface::classify(Kind::Setting, name), used) {
        (Some(Class::Transaction), _)
        | (Some(Class::Open), SettingUse::Read | SettingUse::Session)
        | (Some(Class::Readable), SettingUse::Read) => Ok(Basis::Open),
        (Some(Class::Open), SettingUse::Global) => Err(Refusal::GlobalSetting(name.to_owned())),
        _ => Err(Refusal::SuperuserOnly(Kind::Setting, name.to_owned())),
    }
}
