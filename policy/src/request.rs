//! What a statement asks for, as the engine reports it while it binds.

use std::sync::Arc;

use crate::surface::Kind;
use crate::{Name, Predecessors, Table, TableName};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// A type of statement, a plan operator or a built-in function.
    Engine(Kind, String),
    Setting(String, SettingUse),
    Object(Object, Action),
    /// What policies may forbid on a table that grants allow.
    Table(Arc<Table>, TableUse),
    Rename {
        from: Object,
        to: Name,
    },
    /// A table is to take its name from others.
    Succeed(Arc<Table>, Predecessors),
    /// A stored object is to take the name of a built-in one, or has it and is about to stand in for that.
    Shadow(Object),
    /// The statement changes something that a policy reads, and must not.
    PolicyInput(Object, Action),
    /// Time travel has found a table under a name that is now another's, or nobody's.
    FormerName(TableName),
    /// An update or a delete, which a foreign key in a source carries on to another table.
    Cascade {
        from: TableName,
        to: Arc<Table>,
    },
    File(String, FileUse),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TableUse {
    /// The user's own SQL reads or assigns this column.
    Column(Name, ColumnKind),
    /// An update assigns this column, while another is withheld.
    Assign(Name),
    /// The statement is an EXPLAIN, and its plan holds the table.
    Explain,
    /// Another table is to get one of its staging names.
    Copy,
    /// The table goes, by itself or with its schema.
    Drop,
    /// Alter, drop or replace.
    Redefine,
    /// This column gets a default, or rows are sorted or partitioned by it. A name that no column has may mean any.
    ChangeStorage(Name),
    SourceWrite(SourceWrite),
    Rename(Name),
    /// From the first name to the second.
    RenameColumn(Name, Name),
    /// A field of the column is renamed or dropped.
    ChangeFields(Name),
    /// The column gets another type, other than one integer for another.
    ChangeType(Name),
    /// A new or a renamed column gets this name.
    AddColumn(Name),
    /// The new column of this name has a default.
    AddDefault(Name),
    DropColumn(Name),
}

/// A write to a table of a Postgres or SQLite source, which fills in the other columns itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceWrite {
    /// The columns that an INSERT gives.
    pub inserted: Option<Vec<Name>>,
    pub updated: Vec<Name>,
    pub deletes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub kind: ObjectKind,
    pub place: Place,
    /// A schema leaves the last part empty, and a catalog the last two.
    pub name: TableName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Catalog,
    Schema,
    Table,
    View,
    Macro,
    Type,
    Sequence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// Part of the engine, such as `information_schema.tables`.
    BuiltIn,
    /// The connection's own.
    Temporary,
    Stored,
    /// A catalog that the engine keeps for itself: DuckLake's metadata.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Learn that it exists, and its columns.
    Describe,
    Read,
    Write,
    Create,
    /// Alter, drop or replace.
    Alter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnKind {
    Stored,
    /// Made by the scan, such as `filename`.
    Virtual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SettingUse {
    Read,
    Session,
    Global,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileUse {
    Read,
    /// `read_parquet` of this one path, with no option or alias.
    PlainScan,
    Write,
}

impl Object {
    pub fn stored(kind: ObjectKind, name: TableName) -> Self {
        Self { kind, place: Place::Stored, name }
    }
}

impl ObjectKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Catalog => "catalog",
            Self::Schema => "schema",
            Self::Table => "table",
            Self::View => "view",
            Self::Macro => "macro",
            Self::Type => "type",
            Self::Sequence => "sequence",
        }
    }
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Describe => "describe",
            Self::Read => "read",
            Self::Write => "write",
            Self::Create => "create",
            Self::Alter => "alter",
        }
    }
}

impl Place {
    /// What a catalog's name says. DuckDB reserves the first two.
    pub fn of_catalog(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "system" => Self::BuiltIn,
            "temp" => Self::Temporary,
            name if name.starts_with(crate::METADATA_CATALOG_PREFIX) => Self::Hidden,
            _ => Self::Stored,
        }
    }
}
