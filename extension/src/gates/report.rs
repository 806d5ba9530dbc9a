//! What a connection's statements turned out to do, for routing, sessions and the audit log.

use std::collections::BTreeSet;

use qod_policy::surface::{self, Class as Surface};
use qod_policy::{Action, FileUse, Name, ObjectKind, Place, Request, SettingUse, TableName, quote_identifier};
use qod_protocol::Failure;
use qod_protocol::link::Class;
use qod_protocol::sql::redact_text;

use crate::lake::conflicts::Expectations;

/// How the names of the temporary types start that PIVOT makes.
const PIVOT_TYPES: &str = "__pivot_enum_";

#[derive(Debug, Default)]
pub struct Report {
    pub class: Class,
    /// What was read, written or defined, or would have been.
    pub objects: BTreeSet<String>,
    /// Why the statement failed, if it did.
    pub refusal: Option<Failure>,
    /// Something was left on the connection that cannot follow the session.
    pub pins: bool,
    /// The names of the settings that were set or reset.
    pub settings: Vec<String>,
    /// What the commit of the transaction has to be checked against.
    pub expectations: Expectations,
    /// The newest snapshot that was scanned.
    pub snapshot: Option<u64>,
    /// Binding has read a file with the user's options, which can make any of its rows the names of the columns.
    pub samples_file: bool,
    pub writes: Writes,
}

/// What a statement changes.
#[derive(Debug, Default)]
pub struct Writes {
    pub catalogs: Vec<Name>,
    /// No rollback takes a file back.
    pub file: bool,
    /// It calls a function that looks after a catalog or its files.
    pub upkeep: bool,
    /// No rollback undoes that call.
    pub is_final: bool,
    /// From now on, any thread may carry it out.
    pub has_started: bool,
}

impl Writes {
    /// Whether its effect can stay without a commit. The files that upkeep writes count only once it commits.
    pub fn outlasts_rollback(&self) -> bool {
        self.file && !self.upkeep || self.is_final
    }
}

impl Report {
    pub(super) fn note(&mut self, request: &Request, allowed: bool) {
        match request {
            Request::Object(object, Action::Create | Action::Alter)
                if allowed && matches!(object.kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Macro) =>
            {
                self.expectations.defined.push(object.name.clone());
            }
            Request::Rename { from, to } if allowed => {
                self.expectations.defined.push(from.name.sibling(to.clone()));
            }
            _ => {}
        }
        let (class, object) = match request {
            Request::Engine(kind, name) if surface::classify(*kind, name) == Some(Surface::Upkeep) => {
                self.writes.upkeep = true;
                self.writes.is_final |= matches!(
                    name.as_str(),
                    "checkpoint" | "force_checkpoint" | "ducklake_cleanup_old_files" | "ducklake_delete_orphaned_files"
                );
                (Class::Write, None)
            }
            Request::Setting(name, SettingUse::Session | SettingUse::Global) if allowed => {
                return self.settings.push(name.clone());
            }
            Request::Object(object, action) => match (object.place, action) {
                // A node drops the types that PIVOT makes.
                (Place::Temporary, Action::Create)
                    if object.kind != ObjectKind::Type || !object.name.table.as_str().starts_with(PIVOT_TYPES) =>
                {
                    return self.pins = true;
                }
                (Place::Temporary | Place::BuiltIn, _) => return,
                (_, Action::Describe) if allowed => return,
                (_, Action::Describe) => (Class::Read, Some(object.name.to_string())),
                (_, Action::Read) => (Class::Read, Some(unambiguous(&object.name))),
                (_, Action::Write) => (Class::Write, Some(unambiguous(&object.name))),
                (_, Action::Create | Action::Alter) => (Class::Ddl, Some(unambiguous(&object.name))),
            },
            Request::File(path, FileUse::Write) => (Class::Write, Some(without_query(path))),
            Request::File(path, _) => (Class::Read, Some(without_query(path))),
            _ => return,
        };
        match request {
            Request::Object(object, _) if class >= Class::Write => {
                self.writes.catalogs.push(object.name.catalog.clone())
            }
            Request::File(_, FileUse::Write) => self.writes.file = true,
            Request::File(_, FileUse::Read) => self.samples_file |= allowed,
            _ => {}
        }
        self.class = self.class.max(class);
        // A URL that no grant covers is refused as the name of a table.
        let may_be_url = |name: &str| {
            (!allowed || matches!(request, Request::File(..))) && (name.contains("://") || name.contains('?'))
        };
        self.objects.extend(object.map(|name| if may_be_url(&name) { redact_text(&name) } else { name }));
    }
}

/// A part with a dot is quoted, so that one object cannot pass for another.
fn unambiguous(name: &TableName) -> String {
    let parts = [&name.catalog, &name.schema, &name.table].map(Name::as_str).into_iter().filter(|it| !it.is_empty());
    Vec::from_iter(parts.map(|it| if it.contains(['.', '"']) { quote_identifier(it) } else { it.into() })).join(".")
}

/// A URL's query can hold keys under any name.
fn without_query(path: &str) -> String {
    if path.contains("://") { path.split('?').next().unwrap_or(path) } else { path }.to_owned()
}
