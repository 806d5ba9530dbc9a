//! The verdict: all that one principal may do in one database.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::template::marks_subquery;
use crate::{Name, Pattern, Role, TableName, TablePattern, Template};

/// Who is asking. Policies read these values as `${user}`, `${tenant}`, `${roles}` and `${groups}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub tenant: String,
    pub user: String,
    pub roles: Vec<String>,
    pub groups: Vec<String>,
    pub superuser: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub identity: Identity,
    /// The tenant's own databases: what catalog `*` means in a grant.
    pub databases: Vec<Name>,
    /// The aliases of federated sources, which a grant has to name.
    pub sources: Vec<Name>,
    #[serde(default)]
    pub read_only_sources: Vec<Name>,
    /// Where each source is. A server gives these, and then a grant covers no catalog but the database and its sources.
    #[serde(default)]
    pub source_addresses: Option<Vec<(Name, String)>>,
    /// The folders and bucket prefixes within which file grants count.
    pub file_roots: Vec<String>,
    /// Every role held, directly or through a group, in a stable order.
    pub roles: Vec<Role>,
    /// The tables of Parquet sources. The engine holds each as a view over its files.
    #[serde(default)]
    pub file_tables: Vec<FileTable>,
    /// What the policies of all the tenant's roles name, held or not. Nobody's DDL may take a policy off its data.
    #[serde(default)]
    pub mentions: Vec<Mention>,
    /// The user manages the tenant. That gives no access to data, only `qod_preview`.
    #[serde(default)]
    pub is_admin: bool,
}

impl Verdict {
    /// A node still has a source that has been deleted, disabled or moved, until it is replaced.
    pub fn knows_catalog(&self, catalog: &Name) -> bool {
        let is_source = |sources: &Vec<(Name, String)>| sources.iter().any(|(alias, _)| alias == catalog);
        self.databases.contains(catalog) || self.source_addresses.as_ref().is_none_or(is_source)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTable {
    pub name: TableName,
    pub path: String,
}

/// The names that one policy depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mention {
    pub catalog: Pattern,
    pub schema: Pattern,
    pub table: Pattern,
    pub column: Option<Name>,
    /// Its role's place among those that were given.
    #[serde(default)]
    pub role: usize,
    /// Policies with the same number are of one role, and differ only in the table or column that they are on.
    pub rule: usize,
    /// Every word in its SQL.
    pub words: Vec<Name>,
    /// Those that only ever stand before a dot.
    #[serde(default)]
    pub qualifiers: Vec<Name>,
    /// Those that are no call, each after its qualifier.
    #[serde(default)]
    pub references: Vec<(Option<Name>, Name)>,
    #[serde(default)]
    pub may_call_stored_macro: bool,
    /// Its SQL with parameters for the placeholders, if that may read a table, a view or a macro.
    pub sql: Option<String>,
}

impl Mention {
    /// The mentions of all the policies of these roles.
    pub fn all<'a>(roles: impl IntoIterator<Item = &'a Role>) -> Vec<Self> {
        let (mut rules, mut all) = (HashMap::new(), Vec::new());
        for (place, role) in roles.into_iter().enumerate() {
            let rows = role.row_policies.iter().map(|row| (row.tables(), None, Some(row.predicate_sql.as_str())));
            let columns = role.column_policies.iter();
            for (tables, column, sql) in
                rows.chain(columns.map(|on| (on.tables(), Some(&on.column), on.transform_sql.as_deref())))
            {
                let rule = *rules.entry((place, column.is_some(), sql)).or_insert(all.len());
                all.push(Self::new(tables, column, sql, place, rule));
            }
        }
        all
    }

    fn new(tables: TablePattern<'_>, column: Option<&Name>, sql: Option<&str>, role: usize, rule: usize) -> Self {
        let template = sql.and_then(|sql| Template::parse(sql).ok());
        Self {
            catalog: tables.catalog.clone(),
            schema: tables.schema.clone(),
            table: tables.table.clone(),
            column: column.cloned(),
            role,
            rule,
            words: template.iter().flat_map(Template::names).collect(),
            qualifiers: template.as_ref().map(Template::qualifiers).unwrap_or_default(),
            references: template.as_ref().map(Template::references).unwrap_or_default(),
            may_call_stored_macro: template.as_ref().is_some_and(Template::may_call_stored_macro),
            sql: (template.filter(Template::has_parentheses))
                .map(|template| template.render(&Identity::default(), &mut Vec::new())),
        }
    }

    /// Whether it is on this table by name, and not by a wildcard.
    pub fn names(&self, table: &TableName) -> bool {
        !self.table.is_any() && self.tables().matches(table)
    }

    /// Whether its SQL may read a column of this name in `table`, which it is on.
    pub fn reads(&self, table: &TableName, column: &Name) -> bool {
        let is_table = |qualifier: &Name| *qualifier == table.table || qualifier.is(self.table.as_str());
        self.references.iter().any(|(qualifier, name)| name == column && qualifier.as_ref().is_none_or(is_table))
    }

    /// Whether its SQL may read a table of this name.
    pub fn queries(&self, table: &TableName) -> bool {
        self.words.contains(&table.table) && !self.qualifiers.contains(&table.table) && self.queries_in(table)
    }

    /// Whether its SQL may read a table in the schema of this name. A catalog's name can stand for its schema.
    pub fn queries_in(&self, TableName { catalog, schema, .. }: &TableName) -> bool {
        let is_other_catalog = !self.catalog.matches(catalog.as_str()) && self.words.contains(catalog);
        let is_reached = schema.is("main")
            || self.schema.matches(schema.as_str())
            || self.words.contains(schema)
            || is_other_catalog;
        is_reached && self.words.iter().any(marks_subquery)
    }

    pub fn tables(&self) -> TablePattern<'_> {
        TablePattern { catalog: &self.catalog, schema: &self.schema, table: &self.table }
    }
}
