//! Reads the shim's questions. One that has another shape than qod_shim.h gives is not read, and so is refused.

use qod_policy::surface::Kind;
use qod_policy::{
    Action, Column, ColumnKind, FileUse, Listing, Name, Object, ObjectKind, Place, Refusal, Request, SettingUse,
    SourceWrite, TableName, TableUse,
};

use super::shim::qod_kind::{self, *};
use super::shim::qod_question;
use super::shim::qod_topic::*;
use super::shim::qod_use::*;
use crate::gates::{FoundTable, Question, RowIds};
use crate::lake::former_code::CodeName;
use crate::lake::history::CatalogVersion;
use crate::lake::lookups::Lookups;

pub(super) fn read<'a>(asked: &qod_question, words: &[&'a str]) -> Option<Question<'a>> {
    let table = || Some(TableName::new(words.first()?, words.get(1)?, words.get(2)?));
    let object = || Some(Object { kind: object_kind(asked.kind)?, place: Place::of_catalog(words[0]), name: table()? });
    let handle = || words.first()?.parse().ok();
    let action = match asked.use_ {
        QOD_DESCRIBE => Action::Describe,
        QOD_READ | QOD_PLAIN_SCAN => Action::Read,
        QOD_WRITE => Action::Write,
        QOD_CREATE => Action::Create,
        QOD_ALTER => Action::Alter,
    };
    Some(match (asked.topic, words) {
        (QOD_BEGIN, [transaction, sql]) => Question::Begin { transaction: transaction.parse().ok()?, sql },
        (QOD_OPENED, _) => {
            let (catalogs, []) = words.as_chunks() else { return None };
            let catalogs =
                catalogs.iter().map(|[name, oid, version]| Some(((*name).into(), lake_version(oid, version)?)));
            Question::Opened(catalogs.collect::<Option<_>>()?)
        }
        (QOD_FINISH, []) => Question::Finish,
        (QOD_COMMIT, [transaction]) => Question::Commit { transaction: transaction.parse().ok()? },
        (QOD_PIN, []) => Question::Pin,
        (QOD_PASS_THROUGH, [sql, joins]) => Question::PassThrough { sql, joins_transaction: !joins.is_empty() },
        (QOD_USER, []) => Question::User,
        (QOD_ENGINE, [name]) => Question::May(Request::Engine(engine_kind(asked.kind)?, (*name).to_owned())),
        (QOD_SETTING, [name]) => {
            let used = match action {
                Action::Read => SettingUse::Read,
                Action::Write => SettingUse::Session,
                _ => SettingUse::Global,
            };
            Question::May(Request::Setting((*name).to_owned(), used))
        }
        (QOD_OBJECT, [_, _, _]) => Question::May(Request::Object(object()?, action)),
        (QOD_POLICY_INPUT, [_, _, _]) => Question::May(Request::PolicyInput(object()?, action)),
        (QOD_FORMER_CODE, [catalog, oid, version, schema, name]) => {
            let wanted = CodeName {
                catalog: (*catalog).into(),
                version: CatalogVersion { oid: oid.parse().ok()?, version: version.parse().ok()? },
                name: (*name).into(),
                is_macro: asked.kind == QOD_MACRO,
                with_standbys: asked.use_ == QOD_READ,
            };
            Question::FormerCode(wanted, (*schema).into())
        }
        (QOD_FORMER_COLUMNS, [_, _, _, _, _]) => Question::FormerColumns(found_table(&[words, &[""]].concat())?),
        (QOD_CAPTURED_NAME, [_, _, _, catalog, schema, name]) => Question::Refuse(Refusal::CapturedName(
            table()?,
            (*name).into(),
            TableName::new(catalog, schema, "").to_string(),
        )),
        (QOD_FALL_THROUGH, [_, _, _, schema]) => Question::Refuse(Refusal::FallThrough(table()?, (*schema).into())),
        (QOD_AMBIGUOUS_CALL, [_, _, _]) => Question::Refuse(Refusal::AmbiguousCall(table()?)),
        (QOD_AMBIGUOUS_SCHEMA, [name]) => Question::Refuse(Refusal::AmbiguousSchema((*name).into())),
        (QOD_CODE_IN_INDEX, [_, _, _]) => Question::Refuse(Refusal::CodeInIndex(table()?)),
        (QOD_CODE_IN_SORT_KEY, [name]) => Question::Refuse(Refusal::CodeInSortKey((*name).into())),
        (QOD_COMPUTED_NAME, [function]) => Question::Refuse(Refusal::ComputedName((*function).into())),
        (QOD_CODE_IN_GENERATED_COLUMN, [column]) => Question::Refuse(Refusal::CodeInGeneratedColumn((*column).into())),
        (QOD_SHADOW, [_, _, _]) => Question::May(Request::Shadow(object()?)),
        (QOD_RENAME, [_, _, _, to]) => Question::May(Request::Rename { from: object()?, to: (*to).into() }),
        (QOD_NEW_NAME, [replaced, table @ ..]) => {
            let replaced = replaced.split_whitespace().map(|handle| handle.parse().ok()).collect::<Option<_>>()?;
            Question::NewName { table: found_table(table)?, replaced }
        }
        (QOD_IDENTIFY, table) => Question::Identify(found_table(table)?, action),
        (QOD_COLUMN, [_, column]) => {
            let kind = if asked.kind == QOD_STORED_COLUMN { ColumnKind::Stored } else { ColumnKind::Virtual };
            Question::MayUse(handle()?, TableUse::Column((*column).into(), kind))
        }
        (QOD_ASSIGN, [_, column]) => Question::MayUse(handle()?, TableUse::Assign((*column).into())),
        (QOD_ORIGINALS, [_, _, _]) => Question::Originals(table()?),
        (QOD_COPY, [_]) => Question::MayUse(handle()?, TableUse::Copy),
        (QOD_DROP_TABLE, [_]) => Question::MayUse(handle()?, TableUse::Drop),
        (QOD_REDEFINE, [_]) => Question::MayUse(handle()?, TableUse::Redefine),
        (QOD_RENAME_TABLE, [_, to]) => Question::MayUse(handle()?, TableUse::Rename((*to).into())),
        (QOD_ADD_DEFAULT, [_, column]) => Question::MayUse(handle()?, TableUse::AddDefault((*column).into())),
        (QOD_RENAME_COLUMN, [_, column, to]) => {
            Question::MayUse(handle()?, TableUse::RenameColumn((*column).into(), (*to).into()))
        }
        (QOD_CHANGE_TYPE, [_, column]) => Question::MayUse(handle()?, TableUse::ChangeType((*column).into())),
        (QOD_CHANGE_FIELDS, [_, column]) => Question::MayUse(handle()?, TableUse::ChangeFields((*column).into())),
        (QOD_ADD_COLUMN, [_, column]) => Question::MayUse(handle()?, TableUse::AddColumn((*column).into())),
        (QOD_DROP_COLUMN, [_, column]) => Question::MayUse(handle()?, TableUse::DropColumn((*column).into())),
        (QOD_CHANGE_STORAGE, [_, column]) => Question::MayUse(handle()?, TableUse::ChangeStorage((*column).into())),
        (QOD_SOURCE_WRITE, [_, pairs @ ..]) => {
            let all = |wanted: &str| {
                let of_kind = pairs.as_chunks().0.iter().filter(|[kind, _]| *kind == wanted);
                of_kind.map(|[_, word]| Name::from(*word)).collect::<Vec<_>>()
            };
            let (inserts, deletes) = (!all("inserts").is_empty(), !all("deletes").is_empty());
            let write = SourceWrite { inserted: inserts.then(|| all("insert")), updated: all("update"), deletes };
            Question::SourceWrite(handle()?, write, RowIds { rowid_type: all("rowid").pop(), primary_key: all("key") })
        }
        (QOD_EXPLAIN, [_]) => Question::MayUse(handle()?, TableUse::Explain),
        (QOD_FORMER_NAME, [_, _, _]) => Question::May(Request::FormerName(table()?)),
        (QOD_FORMER_FIELDS, [_, _, _]) => Question::Refuse(Refusal::FormerFields(table()?)),
        (QOD_FORMER_LOOKUPS, [_, _, _, rest @ ..]) => unless_unchanged(Refusal::FormerLookups(table()?), rest)?,
        (QOD_LOOKUPS_ELSEWHERE, [_, _, _, rest @ ..]) => unless_unchanged(Refusal::LookupsElsewhere(table()?), rest)?,
        (QOD_SNAPSHOT, [id]) => Question::Snapshot(id.parse().ok()?),
        (QOD_FILE, [path, matches @ ..]) => {
            let used = match asked.use_ {
                QOD_READ => FileUse::Read,
                QOD_PLAIN_SCAN => FileUse::PlainScan,
                _ => FileUse::Write,
            };
            Question::File { path, used, matches: matches.to_vec() }
        }
        (QOD_FILE_TABLE, [path]) => Question::FileTable(path),
        (QOD_PROTECTION, [_]) => Question::Protection(handle()?),
        (QOD_BROKEN_POLICY, [_, _, _, error]) => Question::BrokenPolicy(table()?, error),
        (QOD_BAD_NEW_ROW, [_, _, _]) => Question::Refuse(Refusal::NewRow(table()?)),
        (QOD_QUOTING_WRITE, [_, _, _]) => Question::Refuse(Refusal::QuotingWrite(table()?)),
        (QOD_TIED_COLUMN, [_, _, _, assigned, hidden]) => {
            Question::Refuse(Refusal::TiedColumn(table()?, (*assigned).into(), (*hidden).into()))
        }
        (QOD_LISTED_ROW, [function, keys @ ..]) => Question::ListedRow(Listing::of(function)?, keys.to_vec()),
        (QOD_LISTED_TABLE, [function, table]) => Question::ListedTable(Listing::of(function)?, table.parse().ok()?),
        (QOD_STORED_TEXT, texts) => Question::StoredText(texts.to_vec()),
        (QOD_COLUMN_TYPE, [kind]) => Question::ColumnType(kind),
        (QOD_MACRO_DEFAULT, [kind]) => Question::MacroDefault(kind),
        (QOD_DROP_SCHEMA, [name]) => Question::DropSchema(name),
        (QOD_TYPE_CHANGE, [from, to]) => Question::TypeChange(from, to),
        (QOD_READ_FOR_WRITE, [table, snapshot]) => {
            Question::ReadForWrite { table: table.parse().ok()?, snapshot: snapshot.parse().ok()? }
        }
        _ => return None,
    })
}

fn unless_unchanged<'a>(refusal: Refusal, words: &[&str]) -> Option<Question<'a>> {
    let [catalog, snapshot, ids, names @ ..] = words else { return Some(Question::Refuse(refusal)) };
    let names = names.as_chunks().0.iter().map(|[catalog, schema, name]| TableName::new(catalog, schema, name));
    let lookups = Lookups {
        catalog: (*catalog).into(),
        snapshot: snapshot.parse().ok()?,
        table_ids: ids.split_whitespace().map(|id| id.parse().ok()).collect::<Option<_>>()?,
        names: names.collect(),
    };
    Some(Question::RefuseIfChanged(refusal, lookups))
}

/// The inner option is `None` for a catalog that is no DuckLake.
fn lake_version(oid: &str, version: &str) -> Option<Option<CatalogVersion>> {
    if oid.is_empty() {
        return Some(None);
    }
    Some(Some(CatalogVersion { oid: oid.parse().ok()?, version: version.parse().ok()? }))
}

fn found_table(words: &[&str]) -> Option<FoundTable> {
    let [catalog, schema, table, oid, version, uuid, columns @ ..] = words else { return None };
    let columns = columns.as_chunks().0.iter().map(|[name, field, default]| {
        (Column { has_default: !default.is_empty(), ..Column::new((*name).into()) }, field.parse().ok())
    });
    let lake = lake_version(oid, version)?;
    Some(FoundTable {
        name: TableName::new(catalog, schema, table),
        lake,
        uuid: (*uuid).to_owned(),
        columns: columns.collect(),
    })
}

pub(super) fn engine_kind(kind: qod_kind) -> Option<Kind> {
    Some(match kind {
        QOD_STATEMENT => Kind::Statement,
        QOD_OPERATOR => Kind::Operator,
        QOD_SCALAR => Kind::Scalar,
        QOD_AGGREGATE => Kind::Aggregate,
        QOD_BUILT_IN_MACRO => Kind::Macro,
        QOD_TABLE_FUNCTION => Kind::TableFunction,
        QOD_PRAGMA => Kind::Pragma,
        QOD_COPY_FORMAT => Kind::CopyFormat,
        _ => return None,
    })
}

fn object_kind(kind: qod_kind) -> Option<ObjectKind> {
    Some(match kind {
        QOD_CATALOG => ObjectKind::Catalog,
        QOD_SCHEMA => ObjectKind::Schema,
        QOD_TABLE => ObjectKind::Table,
        QOD_VIEW => ObjectKind::View,
        QOD_MACRO => ObjectKind::Macro,
        QOD_TYPE => ObjectKind::Type,
        QOD_SEQUENCE => ObjectKind::Sequence,
        _ => return None,
    })
}
