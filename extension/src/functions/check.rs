//! `qod_check_policies`: tries each policy as it is saved, so that a typo is its author's error and not a reader's.

use std::sync::Arc;

use qod_policy::{
    Action, ColumnAction, Grant, Identity, Name, Object, ObjectKind, Pattern, Request, Role, TableName, TablePattern,
    Template, Verb, Verdict, original_of, quote_identifier,
};

use super::{Rows, row};
use crate::ffi::{self, Context};
use crate::gates::{Guard, Rehearsal};
use crate::lake::history::History;

pub fn syntax(sql: &str) -> Result<(), String> {
    let template = Template::parse(sql).map_err(|error| error.to_string())?;
    ffi::parse_policy(&template.render(&Identity::default(), &mut Vec::new()))
}

/// One row for each faulty policy of the verdict's roles.
pub fn policies(caller: Context<'_>, verdict: &Verdict) -> Result<Rows, String> {
    let mut faults = Rows::new();
    for role in &verdict.roles {
        for policy in &role.row_policies {
            let alone = Role { row_policies: vec![policy.clone()], ..Role::default() };
            if let Err(error) =
                syntax(&policy.predicate_sql).and_then(|()| binds(caller, verdict, policy.tables(), alone, None))
            {
                faults.push(row([&role.name, &format!("row policy on {}", policy.tables()), &error]));
            }
        }
        for policy in &role.column_policies {
            // A deny has no SQL: all there is to check is that its column exists.
            let masks = [policy.clone()].into_iter().filter(|policy| policy.action == ColumnAction::Mask);
            let alone = Role { column_policies: masks.collect(), ..Role::default() };
            let parsed = policy.transform_sql.as_deref().map_or(Ok(()), syntax);
            if let Err(error) =
                parsed.and_then(|()| binds(caller, verdict, policy.tables(), alone, Some(&policy.column)))
            {
                faults.push(row([
                    &role.name,
                    &format!("column policy on {}.{}", policy.tables(), policy.column),
                    &error,
                ]));
            }
        }
    }
    Ok(faults)
}

/// A policy that names its table must bind there. One with a wildcard for it must bind on some table that it covers.
fn binds(
    caller: Context<'_>,
    like: &Verdict,
    tables: TablePattern<'_>,
    mut role: Role,
    column: Option<&Name>,
) -> Result<(), String> {
    // Binding runs parts of a view. One that a policy names is refused before that.
    let is_tried = |Object { kind, name, .. }: &Object| {
        let is_table = *kind == ObjectKind::Table || like.file_tables.iter().any(|it| it.name == *name);
        tables.matches(name) && (!tables.table.is_any() || is_table && original_of(&name.table).is_none())
    };
    let covered =
        Vec::from_iter(caller.tables(tables.catalog.as_str())?.into_iter().filter(is_tried).map(|it| it.name));
    let catalogs = like.databases.iter().chain(&like.sources).chain(covered.iter().map(|table| &table.catalog));
    for catalog in catalogs {
        let grant =
            Grant { catalog: catalog.as_str().into(), schema: Pattern::any(), table: Pattern::any(), verb: Verb::Ro };
        if !role.permissions.contains(&grant) {
            role.permissions.push(grant);
        }
    }
    let reader = Arc::new(Verdict { roles: vec![role], file_tables: like.file_tables.clone(), ..Verdict::default() });

    let mut first_error = None;
    for table in covered {
        let select = |column: Option<&Name>| {
            let selected = column.map_or("1".to_owned(), |column| format!("t.{}", quote_identifier(column.as_str())));
            Guard::rehearse(caller, reader.clone(), &format!("SELECT {selected} FROM {} t", table.quoted()))
        };
        let mut rehearsal = select(column)?;
        if let Some(column) = column.filter(|_| rehearsal.error.is_some()) {
            let any_row = select(None)?;
            let today = any_row.tables.iter().find(|it| it.name == table && it.column(column).is_none());
            if let Some(renamed) = today.and_then(|it| it.columns.iter().find(|it| it.has_had(column))) {
                rehearsal = select(Some(&renamed.name))?;
            } else if today.is_some() && had_column(caller, &any_row, &table, column)? {
                rehearsal = any_row;
            }
        }
        let refusal = || rehearsal.requests.iter().find_map(|asked| Some(reader.decide(asked).err()?.to_string()));
        let read = Request::Object(Object::stored(ObjectKind::Table, table.clone()), Action::Read);
        if tables.table.is_any() && !rehearsal.requests.contains(&read) {
            continue; // it lacks the column
        }
        match rehearsal.broken_policy.map(|(_, error)| error).or(rehearsal.error).or_else(refusal) {
            Some(error) => first_error = first_error.or(Some(format!("on {table}: {error}"))),
            None if tables.table.is_any() => return Ok(()),
            None => {}
        }
    }
    first_error.map_or(Ok(()), Err)
}

/// Time travel, or a backup, can still show a column that a table of this name has lost.
fn had_column(caller: Context<'_>, read: &Rehearsal, table: &TableName, column: &Name) -> Result<bool, String> {
    let Some(version) = read.lake_tables.iter().find(|it| it.name == *table).and_then(|it| it.lake) else {
        return Ok(false);
    };
    let history = History::get(caller.instance(), &table.catalog, version, None)?;
    Ok(history.predecessors(table, "").all_columns.contains(column))
}
