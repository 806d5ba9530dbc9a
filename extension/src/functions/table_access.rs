//! `qod_table_access`: what each of several users gets of a table or view, found by binding their reads of it.

use std::sync::Arc;

use qod_policy::{Action, Name, Object, ObjectKind, Request, Table, TableName, TableUse, Verdict, quote_identifier};

use super::{Rows, list, row};
use crate::ffi::Context;
use crate::gates::{Guard, NESTED_REHEARSAL, Rehearsal};

#[derive(Default)]
struct Access {
    readable: bool,
    filtered: bool,
    masked: Vec<String>,
    denied: Vec<String>,
    /// A view or a policy may need the user's name to bind, so another holder of the same roles may get something else.
    by_user: bool,
}

/// One row for each verdict, in order.
pub fn rows(caller: Context<'_>, verdicts: Vec<Verdict>, name: &TableName) -> Result<Rows, String> {
    let exists = caller.tables(name.catalog.as_str())?.iter().any(|object| object.name == *name);
    let of_one = |verdict: Verdict| {
        // Binding runs parts of a view, and no superuser has named this one.
        let binds = exists && !verdict.identity.superuser;
        let Access { readable, filtered, masked, denied, by_user } =
            if binds { observe(caller, &Arc::new(verdict), name)? } else { predict(&verdict, name) };
        Ok(row([&readable.to_string(), &filtered.to_string(), &list(&masked), &list(&denied), &by_user.to_string()]))
    };
    verdicts.into_iter().map(of_one).collect()
}

fn observe(caller: Context<'_>, verdict: &Arc<Verdict>, name: &TableName) -> Result<Access, String> {
    let select =
        |what: &str| Guard::rehearse(caller, verdict.clone(), &format!("SELECT {what} FROM {} t", name.quoted()));
    let passes =
        |read: &Rehearsal| read.error.is_none() && read.requests.iter().all(|asked| verdict.decide(asked).is_ok());
    let any_row = select("1")?;
    if any_row.error.as_ref().is_some_and(|error| error.contains(NESTED_REHEARSAL)) {
        return Err(format!("who can read {name} is not known: it calls qod_explain_access, and {NESTED_REHEARSAL}"));
    }
    let by_user = any_row.uses_username || any_row.broken_policy.is_some();
    if !passes(&any_row) {
        return Ok(Access { by_user, ..Access::default() });
    }
    let whole = select("t.*")?;
    let by_user = by_user || whole.uses_username || whole.broken_policy.is_some();
    let mut access = Access { readable: true, filtered: any_row.is_filtered, by_user, ..Access::default() };
    for request in &whole.requests {
        let Request::Table(table, TableUse::Column(column, _)) = request else { continue };
        let is_masked = verdict.mask(table, column).is_ok_and(|mask| mask.is_some());
        // A mask that does not bind refuses its column alone.
        let is_broken = is_masked && whole.error.is_some() && !passes(&select(&of_t(column))?);
        let listed = match (verdict.decide(request).is_ok() && !is_broken, is_masked) {
            (false, _) => &mut access.denied,
            (true, true) => &mut access.masked,
            (true, false) => continue,
        };
        listed.extend(Some(column.to_string()).filter(|column| !listed.contains(column)));
    }
    Ok(access)
}

fn of_t(column: &Name) -> String {
    format!("t.{}", quote_identifier(column.as_str()))
}

/// What a table of this name would give, if there were one.
fn predict(verdict: &Verdict, name: &TableName) -> Access {
    let read = Request::Object(Object::stored(ObjectKind::Table, name.clone()), Action::Read);
    match verdict.decide(&read).and(verdict.protection(&Table::named(name.clone(), []))) {
        Ok(protection) if verdict.knows_catalog(&name.catalog) => {
            Access { readable: true, filtered: protection.is_some(), ..Access::default() }
        }
        _ => Access::default(),
    }
}
