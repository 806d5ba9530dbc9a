//! Grants on tables, views and whatever else lives in a catalog.

use super::{Basis, Decision, Refusal};
use crate::{
    Action, Grant, Mention, Name, Object, ObjectKind, Pattern, Place, TableName, Verb, Verdict, with_originals,
};

impl Verb {
    pub fn allows(self, action: Action) -> bool {
        match action {
            Action::Describe => true,
            Action::Read => self != Self::Ddl,
            Action::Write => matches!(self, Self::Rw | Self::All),
            Action::Create | Action::Alter => matches!(self, Self::Ddl | Self::All),
        }
    }
}

impl Verdict {
    pub(super) fn decide_object(&self, object: &Object, action: Action) -> Decision<'_> {
        let name = &object.name;
        let hidden = || Refusal::NoGrant(name.last().as_str().to_ascii_lowercase());
        match (object.place, action) {
            (Place::Temporary, _) | (Place::BuiltIn, Action::Describe | Action::Read) => return Ok(Basis::Open),
            (Place::BuiltIn | Place::Hidden, _) => return Err(hidden()),
            (Place::Stored, _) => {}
        }

        let looks = matches!(action, Action::Describe | Action::Read);
        let reaches = |grant: &Grant| match object.kind {
            ObjectKind::Catalog => looks,
            // A macro runs with its caller's rights, so any grant in its schema is enough to call it.
            ObjectKind::Schema | ObjectKind::Macro if looks => grant.schema.matches(name.schema.as_str()),
            ObjectKind::Schema => grant.schema.matches(name.schema.as_str()) && grant.table.is_any(),
            _ => grant.schema.matches(name.schema.as_str()) && grant.table.matches(name.table.as_str()),
        };
        let takes_system_table = |grant: &Grant| {
            self.is_system_table(name) && if name.schema.is("main") { &grant.table } else { &grant.schema }.is_any()
        };
        let counts = |grant: &Grant| reaches(grant) && !takes_system_table(grant);
        let mut covering = self.grants_in(&name.catalog).filter(|(_, grant)| counts(grant)).peekable();
        covering.peek().ok_or_else(hidden)?;

        let holds_rows = matches!(object.kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Sequence);
        let needed = if looks && !holds_rows { Action::Describe } else { action };
        let Some((role, grant)) = covering.find(|(_, grant)| grant.verb.allows(needed)) else {
            let needs = match action {
                Action::Describe | Action::Read => "RO",
                Action::Write => "RW",
                Action::Create | Action::Alter => "DDL",
            };
            return Err(Refusal::Verb { object: name.clone(), needs });
        };

        // A Parquet source's views live in a node's memory, where a change would be seen by whoever is routed there.
        let is_files = || self.file_tables.iter().any(|table| table.name.catalog == name.catalog);
        match (object.kind, action) {
            _ if !looks && (self.read_only_sources.contains(&name.catalog) || is_files()) => {
                Err(Refusal::ReadOnlySource(name.catalog.clone()))
            }
            (ObjectKind::View, Action::Read) if self.policy_names_view(name) => {
                Err(Refusal::PolicyOnView(name.clone()))
            }
            (ObjectKind::Table, Action::Write) if let Some(original) = self.original_under_own_policy(name) => {
                Err(Refusal::StagingCopy(name.clone(), original))
            }
            // While the table is being rebuilt, its name is free.
            (ObjectKind::View, Action::Create) if self.holds_policy_by_name(name) => {
                Err(Refusal::PolicyHolder(name.clone()))
            }
            _ => Ok(Basis::Grant { role, grant }),
        }
    }

    fn holds_policy_by_name(&self, name: &TableName) -> bool {
        with_originals(&name.table).any(|it| self.is_named_by_policy(&name.sibling(it)))
    }

    /// A loader applies a staged row to whichever row has its key: a hidden one, or one whose mask it lifts.
    fn original_under_own_policy(&self, copy: &TableName) -> Option<Name> {
        let reads_row = |own: &Mention| own.column.as_ref().is_none_or(|it| own.words.iter().any(|word| word != it));
        with_originals(&copy.table).skip(1).find(|original| {
            let original = copy.sibling(original.clone());
            Mention::all(&self.roles).iter().any(|own| own.tables().matches(&original) && reads_row(own))
        })
    }

    /// A source's own tables tell of all the others, and `pg_stats` and `sqlite_stat4` hold values from them.
    pub(super) fn is_system_table(&self, name: &TableName) -> bool {
        let has_prefix = |part: &Name, prefix| part.as_str().to_ascii_lowercase().starts_with(prefix);
        self.sources.contains(&name.catalog)
            && (name.schema.is("information_schema")
                || has_prefix(&name.schema, "pg_")
                || name.schema.is("main") && has_prefix(&name.table, "sqlite_"))
    }

    /// Grants follow names, so a rename can hand the rows to others, as a copy can.
    pub(super) fn decide_rename(&self, from: &Object, to: &Name) -> Decision<'_> {
        let renamed = Object { name: from.name.sibling(to.clone()), ..from.clone() };
        let basis = self.decide_object(&renamed, Action::Create)?;
        self.decide_object(from, Action::Read)?;
        if self.decide_object(&renamed, Action::Write).is_ok() && self.decide_object(from, Action::Write).is_err() {
            return Err(Refusal::RenameGains(from.name.clone(), to.clone()));
        }
        Ok(basis)
    }

    pub(super) fn is_granted_by_name(&self, name: &TableName, action: Action) -> bool {
        self.grants_in(&name.catalog)
            .any(|(_, grant)| !grant.table.is_any() && grant.tables().matches(name) && grant.verb.allows(action))
    }

    /// Every grant that reaches into a catalog, with its role.
    pub(super) fn grants_in<'a>(&'a self, catalog: &Name) -> impl Iterator<Item = (&'a str, &'a Grant)> {
        let own = self.databases.contains(catalog) && !self.sources.contains(catalog);
        let is_known = self.knows_catalog(catalog);
        let reaches =
            move |pattern: &Pattern| if pattern.is_any() { own } else { is_known && pattern.matches(catalog.as_str()) };
        let grants =
            self.roles.iter().flat_map(|role| role.permissions.iter().map(|grant| (role.name.as_str(), grant)));
        grants.filter(move |(_, grant)| reaches(&grant.catalog))
    }
}
