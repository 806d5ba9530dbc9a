//! Changes of names and definitions that grants allow, but that would take a policy off its data or put one user's
//! code in another's way.

use super::{Basis, Decision, Refusal};
use crate::{
    Action, Mention, Name, Object, ObjectKind, Pattern, Place, Request, Table, TableName, TableUse, Template, Verdict,
};

/// A policy's SQL, with the catalog and schema in which its unqualified names are looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicySql {
    pub catalog: Pattern,
    pub schema: Pattern,
    pub sql: String,
}

impl Verdict {
    /// These bind superusers too.
    pub(super) fn check_for_everyone(&self, request: &Request) -> Result<(), Refusal> {
        let is_path = |view: &Object, name: &Name| {
            (view.kind, view.place) == (ObjectKind::View, Place::Stored)
                && (name.as_str().starts_with('/') || name.as_str().contains("://"))
        };
        match request {
            Request::Object(view, Action::Create | Action::Read) if is_path(view, &view.name.table) => {
                Err(Refusal::PathAsName)
            }
            Request::Rename { from, to } if is_path(from, to) => Err(Refusal::PathAsName),
            Request::Shadow(object) if object.place == Place::Stored => {
                let built_in = match object.kind {
                    ObjectKind::Macro => "function",
                    ObjectKind::Type => "type",
                    _ => "view",
                };
                Err(Refusal::Shadow(object.name.clone(), built_in))
            }
            Request::Succeed(name, earlier_names) => {
                let is_named =
                    |earlier: &&Name| self.is_mentioned(&TableName { table: (*earlier).clone(), ..name.clone() });
                let named = earlier_names.iter().find(is_named);
                named.map_or(Ok(()), |named| Err(Refusal::RenamedUnderPolicy(name.clone(), named.clone())))
            }
            Request::Table(table, used) if Place::of_catalog(table.name.catalog.as_str()) == Place::Stored => {
                self.check_policies_survive(table, used)
            }
            _ => Ok(()),
        }
    }

    /// Policies follow a table or a column that has an id. What their SQL reads is found by name, and in a subquery a
    /// name that is gone may come to mean a column of the protected table.
    fn check_policies_survive(&self, table: &Table, used: &TableUse) -> Result<(), Refusal> {
        let name = &table.name;
        let queries_it = |mention: &Mention| mention.queries(&name.table);
        let (column, is_renamed) = match used {
            TableUse::Rename(to) if !table.has_id && *to != name.table => {
                let named = self.is_mentioned(name) || self.mentions.iter().any(queries_it);
                return if named { Err(Refusal::NamedByPolicy(name.to_string())) } else { Ok(()) };
            }
            TableUse::RenameColumn(column) => (column, true),
            TableUse::DropColumn(column) => (column, false),
            _ => return Ok(()),
        };
        let depends = self.mentions.iter().any(|mention| {
            let is_read = mention.words.contains(column);
            let is_lost = !table.has_id && mention.column.as_ref() == Some(column);
            is_read && queries_it(mention)
                || is_renamed && (is_read || is_lost) && table.is_matched_by(mention.tables())
        });
        if depends { Err(Refusal::NamedByPolicy(format!("{name}.{column}"))) } else { Ok(()) }
    }

    /// Whether a policy of any role could apply in the schema of this name.
    pub fn has_policy_in(&self, schema: &TableName) -> bool {
        self.holds_policy_in(schema) || self.mentions.iter().any(|mention| mention.tables().matches_schema(schema))
    }

    fn is_mentioned(&self, table: &TableName) -> bool {
        self.mentions.iter().any(|mention| !mention.table.is_any() && mention.tables().matches(table))
    }

    /// Rows that come into a protected table by a rename have not been checked as new rows are.
    pub(super) fn decide_new_name(&self, table: &Table, to: &Name) -> Decision<'_> {
        let renamed = Table { name: TableName { table: to.clone(), ..table.name.clone() }, ..table.clone() };
        if self.holds_policy_on(&renamed) { Err(Refusal::PolicyHolder(renamed.name)) } else { Ok(Basis::Open) }
    }

    /// The user's policies that must not read `object`, if the user is to change it. Whoever changes what a policy reads
    /// decides what it shows, so a wildcard grant is not enough for that. A table that has a row policy of its own is
    /// meant to be written under it.
    pub fn policies_that_must_not_read(&self, object: &Object, action: Action) -> Vec<PolicySql> {
        let name = &object.name;
        let is_readable = matches!(object.kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Macro);
        let changes = is_readable && matches!(action, Action::Write | Action::Create | Action::Alter);
        if !changes || object.place != Place::Stored || self.identity.superuser {
            return Vec::new();
        }
        let is_granted_by_name = self
            .grants_in(&name.catalog)
            .any(|(_, grant)| !grant.table.is_any() && grant.tables().matches(name) && grant.verb.allows(action));
        let is_filtered = || self.row_policies(&Table::named(name.clone(), [])).next().is_some();
        if is_granted_by_name || action == Action::Write && is_filtered() {
            return Vec::new();
        }
        let with_sql = self.roles.iter().flat_map(|role| role.policies()).filter_map(|(tables, sql)| {
            let template = Template::parse(sql?).ok().filter(Template::may_read_stored_objects)?;
            let sql = template.render(&self.identity, &mut Vec::new());
            Some(PolicySql { catalog: tables.catalog.clone(), schema: tables.schema.clone(), sql })
        });
        with_sql.collect()
    }
}
