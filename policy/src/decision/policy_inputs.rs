//! Who may change the tables, views and macros that a policy reads, and so decide what it shows.

use super::Refusal;
use crate::{Action, Mention, Name, Object, ObjectKind, Pattern, Place, Verdict, with_originals};

/// A policy's SQL, with the catalog and schema in which its unqualified names are looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicySql {
    pub catalog: Pattern,
    pub schema: Pattern,
    pub sql: String,
}

impl Verdict {
    /// The policies, of any role, that must not read `object` if the user is to change it.
    ///
    /// A wildcard grant is enough only for someone who can read the whole schema of a policy, since that also protects the
    /// tables that have had its table's name.
    pub fn policies_that_must_not_read(&self, object: &Object, action: Action) -> Vec<PolicySql> {
        let name = &object.name;
        let is_readable = matches!(object.kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Macro);
        let changes = is_readable && matches!(action, Action::Write | Action::Create | Action::Alter);
        if !changes || object.place != Place::Stored || self.identity.superuser {
            return Vec::new();
        }
        let catalogs = || self.databases.iter().chain([&name.catalog]);
        let is_code = defines_code(object, action);
        let is_allowed = if is_code {
            catalogs().chain(&self.sources).all(|catalog| self.reads_unfiltered(catalog, &Pattern::any()))
        } else {
            with_originals(&name.table).any(|it| self.is_granted_by_name(&name.sibling(it), action))
        };
        if is_allowed {
            return Vec::new();
        }
        let is_past = |policy: &Mention| {
            let reads = |catalog: &Name| self.reads_unfiltered(catalog, &policy.schema);
            if policy.catalog.is_any() { catalogs().all(reads) } else { reads(&policy.catalog.as_str().into()) }
        };
        let applies = |policy: &Mention| policy.catalog.is_any() || self.knows_catalog(&policy.catalog.as_str().into());
        let policies = self.mentions.iter().filter_map(|policy| {
            let sql = policy.sql.as_ref().filter(|_| applies(policy) && (is_code || !is_past(policy)))?;
            Some(PolicySql { catalog: policy.catalog.clone(), schema: policy.schema.clone(), sql: sql.clone() })
        });
        let mut policies: Vec<_> = policies.collect();
        policies.sort_by(|a, b| a.sql.cmp(&b.sql));
        policies.dedup();
        policies
    }

    /// Whether one grant lets the user read every table of these schemas, and none of their policies could apply there.
    fn reads_unfiltered(&self, catalog: &Name, schema: &Pattern) -> bool {
        let is_granted = self.grants_in(catalog).any(|(_, grant)| {
            grant.verb.allows(Action::Read) && grant.schema.matches(schema.as_str()) && grant.table.is_any()
        });
        is_granted
            && !self.held_patterns().any(|held| {
                held.catalog.matches(catalog.as_str()) && (schema.is_any() || held.schema.matches(schema.as_str()))
            })
    }
}

/// Beneath a policy, a view or a macro may read any table, so its author has to be someone who can.
fn defines_code(object: &Object, action: Action) -> bool {
    action == Action::Create && object.kind != ObjectKind::Table
}

pub(super) fn refusal(object: &Object, action: Action) -> Refusal {
    let name = object.name.clone();
    if defines_code(object, action) { Refusal::PolicyCode(name) } else { Refusal::PolicyInput(name) }
}
