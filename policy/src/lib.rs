//! Who may do what: names, grants, policies, the manifest, and the decisions that follow from them.
//!
//! This crate does no I/O and knows nothing of DuckDB's internals, Postgres or tokio.
#![forbid(unsafe_code)]

mod decision;
mod inputs;
mod keyword;
pub mod manifest;
mod name;
mod request;
mod role;
mod secret;
pub mod surface;
mod table;
mod template;
mod verdict;

pub use decision::{
    Basis, ColumnRule, Decision, KEY_HASH_MASK, Listing, PolicyExpression, PolicySql, Protection, RESERVED_SCHEMAS,
    Refusal, SESSION_FUNCTIONS, Shown, within,
};
pub use inputs::Inputs;
pub use name::{
    METADATA_CATALOG_PREFIX, Name, Pattern, TableName, TablePattern, metadata_catalog, quote_identifier, quote_literal,
};
pub use request::{Action, ColumnKind, FileUse, Object, ObjectKind, Place, Request, SettingUse, SourceWrite, TableUse};
pub use role::{ColumnAction, ColumnPolicy, FileGrant, Grant, Role, RowPolicy, Verb};
pub use secret::Secret;
pub use table::{
    Column, Predecessors, STAGING_SUFFIXES, Successor, Table, closure, copied_column, original_of, originals_under,
    renames, staging_name, with_originals,
};
pub use template::{Template, TemplateError};
pub use verdict::{FileTable, Identity, Mention, Verdict};
