//! Names of catalog objects, compared as DuckDB compares them, and the patterns that match them.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The name of a catalog, schema, table or column. Only ASCII case is folded: `É` and `é` name different tables.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is(&self, other: &str) -> bool {
        self.0.eq_ignore_ascii_case(other)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.bytes().for_each(|byte| state.write_u8(byte.to_ascii_lowercase()));
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl From<String> for Name {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A name, or `*` for any.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Pattern(Name);

impl Pattern {
    pub fn any() -> Self {
        "*".into()
    }

    pub fn is_any(&self) -> bool {
        self.as_str() == "*"
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.is_any() || self.0.is(name)
    }
}

impl From<&str> for Pattern {
    fn from(pattern: &str) -> Self {
        Self(pattern.into())
    }
}

impl From<String> for Pattern {
    fn from(pattern: String) -> Self {
        Self(pattern.into())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The full name of a table, or of anything else that lives in a schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct TableName {
    pub catalog: Name,
    pub schema: Name,
    pub table: Name,
}

impl TableName {
    pub fn new(catalog: &str, schema: &str, table: &str) -> Self {
        Self { catalog: catalog.into(), schema: schema.into(), table: table.into() }
    }

    /// Another name in the same schema.
    #[must_use]
    pub fn sibling(&self, table: Name) -> Self {
        Self { table, ..self.clone() }
    }

    /// The last part that is not empty: a schema or a catalog leaves the rest so.
    pub fn last(&self) -> &Name {
        [&self.table, &self.schema].into_iter().find(|part| !part.as_str().is_empty()).unwrap_or(&self.catalog)
    }

    /// The name as it is written in SQL.
    pub fn quoted(&self) -> String {
        [&self.catalog, &self.schema, &self.table].map(|part| quote_identifier(part.as_str())).join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.catalog.fmt(f)?;
        let mut rest = [&self.schema, &self.table].into_iter().filter(|part| !part.as_str().is_empty());
        rest.try_for_each(|part| write!(f, ".{part}"))
    }
}

/// The tables that a grant or a policy speaks of.
#[derive(Clone, Copy, Debug)]
pub struct TablePattern<'a> {
    pub catalog: &'a Pattern,
    pub schema: &'a Pattern,
    pub table: &'a Pattern,
}

impl TablePattern<'_> {
    pub fn matches(&self, name: &TableName) -> bool {
        self.table.matches(name.table.as_str()) && self.matches_schema(name)
    }

    pub fn matches_schema(&self, name: &TableName) -> bool {
        self.schema.matches(name.schema.as_str()) && self.catalog.matches(name.catalog.as_str())
    }

    /// Greater for a pattern that names the table, then the schema, then the catalog.
    pub fn precision(&self) -> [bool; 3] {
        [self.table, self.schema, self.catalog].map(|part| !part.is_any())
    }
}

impl fmt::Display for TablePattern<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.schema, self.table)
    }
}

/// How the name of each DuckLake's [`metadata_catalog`] starts.
pub const METADATA_CATALOG_PREFIX: &str = "__ducklake_metadata_";

/// The name under which DuckLake attaches the Postgres database that holds the catalog of `database`.
pub fn metadata_catalog(database: &str) -> String {
    format!("{METADATA_CATALOG_PREFIX}{database}")
}

/// Any text as one SQL identifier, for DuckDB and for Postgres.
pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Any text as one SQL string, for DuckDB and for Postgres.
pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
