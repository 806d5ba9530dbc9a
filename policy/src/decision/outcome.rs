//! Why a request is allowed, or why not. A refusal says nothing that the user may not know.

use std::fmt;

use crate::surface::Kind;
use crate::{FileGrant, Grant, Name, Request, TableName, TableUse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis<'a> {
    /// It needs no grant.
    Open,
    Superuser,
    Grant {
        role: &'a str,
        grant: &'a Grant,
    },
    FileGrant {
        role: &'a str,
        grant: &'a FileGrant,
    },
}

impl fmt::Display for Basis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => f.write_str("needs no grant"),
            Self::Superuser => f.write_str("superuser"),
            Self::Grant { role, grant } => write!(f, "role {role}: {} on {}", grant.verb, grant.tables()),
            Self::FileGrant { role, grant } => write!(f, "role {role}: {} on {}", grant.verb, grant.prefix),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Holds only the last part of the name, in lower case, so that it reads the same whether or not the object exists.
    #[error("no grant covers \"{0}\"")]
    NoGrant(String),
    #[error("this needs {needs} on {object}")]
    Verb { object: TableName, needs: &'static str },
    #[error("the source {0} is read-only")]
    ReadOnlySource(Name),
    #[error("the {0} {1} is for superusers")]
    SuperuserOnly(Kind, String),
    #[error("{0} cannot be called once a connection is logged in")]
    HostOnly(String),
    #[error("{0} can be set for this session only")]
    GlobalSetting(String),
    #[error("column {1} of {0} is denied by a policy")]
    DeniedColumn(TableName, Name),
    #[error("column {1} of {0} is denied: its mask may be older than the rename of a column or a field that it reads")]
    OutdatedMask(TableName, Name),
    #[error(
        "column {1} of {0} was given a type with a time zone, so a policy would read it in yours; rebuild the table"
    )]
    ZoneDependent(TableName, Name),
    #[error("column {1} of {0} has two different masks; ask an administrator to remove one")]
    RivalMasks(TableName, Name),
    #[error("{1} cannot be read from {0}, which is under a policy")]
    BeneathTable(TableName, Name),
    #[error("{0} is under a policy, so you cannot alter, drop or replace it")]
    PolicyHolder(TableName),
    #[error("{0} is under a policy, so you cannot EXPLAIN a statement on it")]
    Explain(TableName),
    #[error("a policy names the view {0}, and policies apply to tables; put it on the tables beneath")]
    PolicyOnView(TableName),
    #[error("a policy on {0} cannot be applied; ask an administrator to check it")]
    BrokenPolicy(TableName),
    #[error(
        "a policy on {0} has the word {1}, which could mean a column or a function; it must say {1}() or table.{1}"
    )]
    AmbiguousWord(TableName, Name),
    #[error("a policy cannot use {0}")]
    NotForPolicies(String),
    #[error(
        "stored SQL that the statement does not name cannot use {0}: look at the table's defaults, checks and sort keys"
    )]
    NotForStoredSql(String),
    #[error("in that version of {0}, a column that your row policy reads had another type, or other fields")]
    FormerFields(TableName),
    #[error("{0} was once {1}, whose columns have changed since, so your policies on {1} may not fit it")]
    OutdatedBackup(TableName, Name),
    #[error("{0} is a backup or a copy of {1}, and what your policies on {1} look up is for the table of that name")]
    BackupLookups(TableName, Name),
    #[error("what your policies on {0} look up may have changed since that version, so they may not fit it")]
    FormerLookups(TableName),
    #[error(
        "your policies on {0} look up another catalog, which this transaction may see as of another time: \
         read it outside the transaction"
    )]
    LookupsElsewhere(TableName),
    #[error(
        "the columns of {0} have changed since this table was made or had that name, so the policies on it may not fit it"
    )]
    OutdatedName(TableName),
    #[error("{0} is a staging copy of {1}, which is under a policy")]
    StagingCopy(TableName, Name),
    #[error("{0} shows rows of a table that is under a policy, so you can use it only with a grant that names it")]
    SharesRows(TableName),
    #[error(
        "a foreign key would carry this change of {0} past one of your policies, so it needs a grant that names the table"
    )]
    Cascade(TableName),
    #[error("the source would work out {0}.{1} itself, so the new row cannot be checked against its row policy")]
    UncheckedColumn(TableName, Name),
    #[error("a preview cannot list the catalog as its user would see it")]
    PreviewOfListing,
    #[error("a policy reads {0}, so you can change it only with a grant that names it")]
    PolicyInput(TableName),
    #[error("a policy runs {0}, so defining it needs RO on every table, with no policy of your own")]
    PolicyCode(TableName),
    #[error("{0} may name {1}, which would be taken from {2}; write the schema that is meant")]
    CapturedName(TableName, Name, String),
    #[error(
        "the search path gives {0}, but has {1} first, which has had that name too; write the schema that is meant"
    )]
    FallThrough(TableName, Name),
    #[error("{0} is the alias of a source; give the schema another name")]
    SourceAlias(Name),
    #[error(
        "a call of {0} could also mean another macro of that name, as a schema or a column may stand before it; rename one of the two"
    )]
    AmbiguousCall(TableName),
    #[error("{0} is the name of a catalog and of a schema; write both parts, as in {0}.main")]
    AmbiguousSchema(Name),
    #[error(
        "a sort key can use no sequence, and only types that are built in, so not {0}; change the table's SORTED BY"
    )]
    CodeInSortKey(Name),
    #[error("an index of {0} can use only functions and types that are built in and loaded; drop any that uses others")]
    CodeInIndex(TableName),
    #[error("the generated column {0} can use only functions and types that are built in; use a view for others")]
    CodeInGeneratedColumn(Name),
    #[error(
        "a table's definition can give {0} a name only as a literal, and only that of a sequence or a built-in type"
    )]
    ComputedName(Name),
    #[error("{0} has the name of a built-in {1}, which a stored one cannot stand in for; give it another name")]
    Shadow(TableName, &'static str),
    #[error(
        "the name of a schema, table or view cannot be a file's path, nor that of a view a file's extension, since it could stand in for the file"
    )]
    PathAsName,
    #[error(
        "a policy names {1}, which was renamed to {0} and would not protect what takes its place; change the policy first"
    )]
    RenamedUnderPolicy(String, Name),
    #[error("{0} was a staging copy of {1}, in which a policy hides a column; give the new table another name")]
    ReplacedCopy(TableName, Name),
    #[error("a policy names {1}, which was renamed to {0}; commit first, or the catalog would keep no record of that")]
    UncommittedRename(String, Name),
    #[error(
        "a policy hides a column of {0}, which got its name or that column in this transaction; commit before you make a staging copy"
    )]
    UncommittedOriginal(TableName),
    #[error("{0} is a staging copy of {1}, which a wildcard policy covers; commit before you give it any other name")]
    UncommittedCopy(TableName, Name),
    #[error(
        "{0} may be an earlier name of {1}, which a policy covers; give it that name in the new table too, or change the policy. An unrelated table needs a name of its own"
    )]
    UndoneRename(String, Name),
    #[error(
        "a policy on the new name could override the wildcard one on {0}, which was made in this transaction; commit first, or use a staging name, which ends in __tmp"
    )]
    UncommittedName(TableName),
    #[error(
        "your grants or policies, and the tables of {0}, have both changed since this transaction began; start it again"
    )]
    StaleTransaction(Name),
    #[error("you see {0} under a policy of your own, so you cannot preview what others see of it")]
    PreviewUnderPolicy(TableName),
    #[error("a policy names {0}; change the policy first")]
    NamedByPolicy(String),
    #[error(
        "dbt_scd_id may be a hash of a hidden column of {0}; give it a column policy of its own, in each role that hides one, before it has another name"
    )]
    KeyHash(TableName),
    #[error("under the name {1}, you could write to {0}, which you cannot now")]
    RenameGains(TableName, Name),
    #[error("at that version, {0} was another table or view than today, or has since been renamed or dropped")]
    FormerName(TableName),
    #[error("a new row of {0} does not pass its row policy")]
    NewRow(TableName),
    #[error("an error from this write could quote a masked or denied column of {0}")]
    QuotingWrite(TableName),
    #[error(
        "a policy or the table ties {0}.{2}, which is hidden from you, to {1}, so you can update {1} only if you also overwrite {2}"
    )]
    TiedColumn(TableName, Name, Name),
    #[error("no file grant covers {0}")]
    NoFileGrant(String),
}

impl Refusal {
    /// The user may see the object, and binding a statement on it opens nothing.
    pub fn concerns_what_is_visible(&self) -> bool {
        matches!(
            self,
            Self::Verb { .. }
                | Self::DeniedColumn(..)
                | Self::RivalMasks(..)
                | Self::BeneathTable(..)
                | Self::PolicyHolder(_)
        )
    }
}

/// What a request is about, in a few words.
pub(super) fn subject(request: &Request) -> String {
    match request {
        Request::Engine(kind, name) => format!("the {kind} {name}"),
        Request::Setting(name, _) => format!("the setting {name}"),
        Request::Object(object, _)
        | Request::Rename { from: object, .. }
        | Request::Shadow(object)
        | Request::PolicyInput(object, _) => format!("the {} {}", object.kind.as_str(), object.name),
        Request::Table(table, TableUse::Column(column, _)) => format!("{}.{column}", table.name),
        Request::Table(table, _) | Request::Succeed(table, _) => table.name.to_string(),
        Request::FormerName(table) | Request::Cascade { from: table, .. } => table.to_string(),
        Request::File(path, _) => format!("the file {path}"),
    }
}
