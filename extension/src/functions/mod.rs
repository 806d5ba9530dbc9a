//! qod's own SQL functions, but for the node's.

mod check;
mod explain;
mod standalone;
mod table_access;

use std::sync::Arc;

use qod_policy::surface::{self, Kind};
use qod_policy::{Identity, TableName, Verdict};
use qod_protocol::node::{NodeRole, UNBOUND_TRIAL};
use serde::de::DeserializeOwned;

use crate::ffi::{self, Context, Instance};
use crate::gates::{Fixed, Guard};
use crate::lake::queries;
use standalone::Standalone;

/// Cells as text, which DuckDB casts to the columns' types.
type Rows = Vec<Vec<Option<String>>>;
type Body = dyn Fn(Context<'_>, &[&str]) -> Result<Rows, String> + Send + Sync;
type Columns = &'static [(&'static str, &'static str)];

/// A table function that takes strings.
pub struct Procedure {
    pub name: &'static str,
    pub arguments: usize,
    pub columns: Columns,
    /// It changes nothing, and is called while its statement binds. Any other is called once, when that runs.
    pub pure: bool,
    pub body: Box<Body>,
}

const TEXT: &str = "VARCHAR";
const SUCCESS: Columns = &[("success", "BOOLEAN")];
const IDENTITY: Columns =
    &[("tenant", TEXT), ("username", TEXT), ("roles", "VARCHAR[]"), ("groups", "VARCHAR[]"), ("superuser", "BOOLEAN")];
const ACCESS: Columns = &[("kind", TEXT), ("object", TEXT), ("action", TEXT), ("allowed", "BOOLEAN"), ("reason", TEXT)];
const TABLE_ACCESS: Columns = &[
    ("readable", "BOOLEAN"),
    ("filtered", "BOOLEAN"),
    ("masked", "VARCHAR[]"),
    ("denied", "VARCHAR[]"),
    ("by_user", "BOOLEAN"),
];
const FAULTS: Columns = &[("role", TEXT), ("policy", TEXT), ("error", TEXT)];
const SURFACE: Columns = &[("kind", TEXT), ("name", TEXT), ("class", TEXT)];

pub fn register(instance: Instance) -> Result<(), String> {
    let add = |name, arguments, columns, pure, body| instance.add(Procedure { name, arguments, columns, pure, body });
    let done = |()| vec![row(["true"])];
    let given = move |json: &str| {
        instance.arm()?;
        from_json::<Verdict>(json)
    };
    let standalone = Arc::new(Standalone::new(instance));
    let loader = standalone.clone();

    add("qod_load_policy", 1, SUCCESS, false, Box::new(move |caller, with| loader.load(caller, with[0]).map(done)))?;
    add(
        "qod_login",
        2,
        SUCCESS,
        false,
        Box::new(move |caller, with| standalone.login(caller, with[0], with[1]).map(done)),
    )?;
    add(
        "qod_whoami",
        0,
        IDENTITY,
        true,
        Box::new(|caller, _| Ok(whoami(&own_guard(caller)?.governing().map_err(|it| it.message)?.identity))),
    )?;
    add(
        "qod_explain_access",
        1,
        ACCESS,
        true,
        Box::new(|caller, with| explain::access(caller, own_verdict(caller)?, with[0], &[NodeRole::Dual])),
    )?;
    add(
        "qod_explain_verdict",
        3,
        ACCESS,
        true,
        Box::new(move |caller, with| {
            explain::access(caller, given(with[0])?.into(), with[1], &from_json::<Vec<_>>(with[2])?)
                .map_err(|error| format!("{UNBOUND_TRIAL}{error}"))
        }),
    )?;
    add(
        "qod_check_policies",
        1,
        FAULTS,
        true,
        Box::new(move |caller, with| check::policies(caller, &given(with[0])?)),
    )?;
    let table_access = move |caller: Context<'_>, with: &[&str]| {
        instance.arm()?;
        table_access::rows(caller, from_json(with[0])?, &TableName::new(with[1], with[2], with[3]))
    };
    add("qod_table_access", 4, TABLE_ACCESS, true, Box::new(table_access))?;
    let preview = move |caller: Context<'_>, with: &[&str]| {
        own_guard(caller)?.preview(from_json(with[0])?).map(done).map_err(|failure| failure.message)
    };
    add("qod_preview", 1, SUCCESS, true, Box::new(preview))?;
    let assume =
        move |caller: Context<'_>, json: &str| Guard::confine_caller(caller, Arc::new(Fixed(given(json)?.into())));
    add("qod_assume", 1, SUCCESS, false, Box::new(move |caller, with| assume(caller, with[0]).map(done)))?;
    add(
        "qod_use_schema",
        2,
        SUCCESS,
        false,
        Box::new(move |caller, with| caller.use_schema(with[0], with[1]).map(done)),
    )?;
    let prepare_upkeep = move |caller: Context<'_>, with: &[&str]| {
        caller.guard().map_or(Ok(()), |_| Err("only upkeep calls this"))?;
        queries::load_tables_for(from_json(with[0])?);
        instance.hook_catalog().map(done)
    };
    add("qod_prepare_upkeep", 1, SUCCESS, false, Box::new(prepare_upkeep))?;
    add("qod_surface", 0, SURFACE, true, Box::new(|_, _| list_surface()))
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<Option<String>> {
    cells.map(|cell| Some(cell.to_owned())).into()
}

/// The text that DuckDB casts to a list.
fn list(items: &[String]) -> String {
    let quoted = items.iter().map(|item| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\"")));
    format!("[{}]", quoted.collect::<Vec<_>>().join(","))
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("the verdict cannot be read: {error}"))
}

fn own_guard(caller: Context<'_>) -> Result<Arc<Guard>, String> {
    Ok(caller.guard().ok_or("this connection is not logged in, so it is trusted with everything")?)
}

fn own_verdict(caller: Context<'_>) -> Result<Arc<Verdict>, String> {
    own_guard(caller)?.verdict().map_err(|failure| failure.message)
}

fn whoami(Identity { tenant, user, roles, groups, superuser }: &Identity) -> Rows {
    vec![row([tenant, user, &list(roles), &list(groups), &superuser.to_string()])]
}

/// The allowlists, and with no class what they lack of the parts that SQL cannot list.
fn list_surface() -> Result<Rows, String> {
    let mut rows: Rows =
        surface::all().map(|(kind, name, class)| row([&kind.to_string(), name, &class.to_string()])).collect();
    for kind in [Kind::Statement, Kind::Operator] {
        let unlisted = ffi::engine_names(kind)?.into_iter().filter(|name| surface::classify(kind, name).is_none());
        rows.extend(unlisted.map(|name| vec![Some(kind.to_string()), Some(name), None]));
    }
    Ok(rows)
}
