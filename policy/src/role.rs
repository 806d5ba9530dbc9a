//! What a role carries: grants, which only add, and policies, which only take away.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::keyword::keyword;
use crate::{Name, Pattern, TablePattern, Template, within};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    pub name: String,
    pub permissions: Vec<Grant>,
    pub row_policies: Vec<RowPolicy>,
    pub column_policies: Vec<ColumnPolicy>,
    pub file_grants: Vec<FileGrant>,
}

impl Role {
    /// The tables of each row and column policy, with its SQL if it has any.
    pub fn policies(&self) -> impl Iterator<Item = (TablePattern<'_>, Option<&str>)> {
        let rows = self.row_policies.iter().map(|policy| (policy.tables(), Some(policy.predicate_sql.as_str())));
        rows.chain(self.column_policies.iter().map(|policy| (policy.tables(), policy.transform_sql.as_deref())))
    }

    /// All that is wrong with the role and can be told without DuckDB's parser.
    pub fn validate(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for tables in self.permissions.iter().map(Grant::tables).chain(self.policies().map(|(tables, _)| tables)) {
            let partial = |part: &Pattern| part.as_str().is_empty() || !part.is_any() && part.as_str().contains('*');
            if [tables.catalog, tables.schema, tables.table].into_iter().any(partial) {
                faults.push(format!("{tables}: catalog, schema and table are each a whole name or `*`"));
            }
            let parts = [tables.catalog, tables.schema, tables.table].map(Pattern::as_str);
            faults.extend(parts.into_iter().filter_map(padded).map(|fault| format!("{tables}: {fault}")));
        }
        for (tables, sql) in self.policies() {
            if let Some(Err(error)) = sql.map(Template::parse) {
                faults.push(format!("the SQL of a policy on {tables}: {error}"));
            }
        }
        for policy in &self.column_policies {
            faults.extend(padded(policy.column.as_str()).map(|fault| format!("{}: {fault}", policy.tables())));
            let fault = match (policy.action, &policy.transform_sql) {
                _ if matches!(policy.column.as_str(), "" | "*") => "it must name one column",
                (ColumnAction::Mask, None) => "a mask needs transformSql",
                (ColumnAction::Deny, Some(_)) => "deny takes no transformSql",
                _ => continue,
            };
            faults.push(format!("the policy on column `{}` of {}: {fault}", policy.column, policy.tables()));
        }
        for FileGrant { prefix, verb } in &self.file_grants {
            if !within(prefix, prefix) || prefix.contains(['*', '?', '[']) {
                faults.push(format!("the file grant `{prefix}`: it must be an absolute folder or a bucket prefix"));
            } else if *verb == Verb::Ddl {
                faults.push(format!("the file grant `{prefix}`: its verb must be RO, RW or ALL"));
            }
        }
        faults
    }
}

/// Such a name is all but certainly a slip, and would match nothing.
fn padded(name: &str) -> Option<String> {
    (name.trim() != name).then(|| format!("the name `{name}` starts or ends with a space"))
}

/// `RO` reads, `RW` reads and writes, `DDL` creates, alters and drops, `ALL` does all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE", try_from = "String")]
pub enum Verb {
    Ro,
    Rw,
    Ddl,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// A name, or `*` for the tenant's own databases.
    pub catalog: Pattern,
    /// A name or `*`.
    pub schema: Pattern,
    /// A name or `*`.
    pub table: Pattern,
    /// `RO` reads, `RW` also writes, `DDL` creates, alters and drops, `ALL` does all.
    pub verb: Verb,
}

/// Shows only the rows for which the predicate is true.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RowPolicy {
    /// A name, or `*` for every catalog.
    #[serde(default = "Pattern::any")]
    #[schema(default = "*")]
    pub catalog: Pattern,
    /// A name or `*`.
    pub schema: Pattern,
    /// A name or `*`.
    pub table: Pattern,
    /// A row is visible where this is true. It may use `${user}`, `${tenant}`, `${roles}` and `${groups}`.
    pub predicate_sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum ColumnAction {
    Deny,
    Mask,
}

/// Refuses every use of a column, or replaces its value with `transformSql`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ColumnPolicy {
    /// A name, or `*` for every catalog.
    #[serde(default = "Pattern::any")]
    #[schema(default = "*")]
    pub catalog: Pattern,
    /// A name or `*`.
    pub schema: Pattern,
    /// A name or `*`.
    pub table: Pattern,
    pub column: Name,
    /// `deny` refuses every use of the column; `mask` replaces its value.
    pub action: ColumnAction,
    /// For `mask`: the value to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transform_sql: Option<String>,
}

/// Files under a folder or bucket prefix: `RO` reads them, `RW` and `ALL` also write them.
/// It counts only where the prefix lies within one of the database's `fileRoots`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FileGrant {
    /// An absolute folder or a bucket prefix, within one of the database's `fileRoots`.
    pub prefix: String,
    /// `RO` reads; `RW` and `ALL` also write. `DDL` is refused.
    pub verb: Verb,
}

macro_rules! speaks_of_tables {
    ($($rule:ty),*) => {$(
        impl $rule {
            pub fn tables(&self) -> TablePattern<'_> {
                TablePattern { catalog: &self.catalog, schema: &self.schema, table: &self.table }
            }
        }
    )*};
}
speaks_of_tables!(Grant, RowPolicy, ColumnPolicy);

keyword!(Verb, "verb", Ro => "RO", Rw => "RW", Ddl => "DDL", All => "ALL");
keyword!(ColumnAction, "action", Deny => "deny", Mask => "mask");
