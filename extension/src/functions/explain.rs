//! `qod_explain_access`: what a statement touches, and the grant or policy behind each answer.

use std::sync::Arc;

use qod_policy::{Action, FileUse, KEY_HASH_MASK, ObjectKind, Place, Refusal, Request, TableUse, Verdict};
use qod_protocol::node::NodeRole;

use super::{Rows, row};
use crate::ffi::Context;
use crate::gates::{Guard, admit};

/// Binding stops at the first hidden object, so nothing after it is listed. No policy's SQL is shown. `nodes` are
/// the roles of the nodes in the user's pools.
pub fn access(caller: Context<'_>, verdict: Arc<Verdict>, sql: &str, nodes: &[NodeRole]) -> Result<Rows, String> {
    let rehearsal = Guard::rehearse(caller, verdict.clone(), sql)?;
    let is_allowed_so_far = rehearsal.requests.iter().all(|request| verdict.decide(request).is_ok());
    if let (Some(error), None, true) = (&rehearsal.error, &rehearsal.refusal, is_allowed_so_far) {
        return Err(error.clone());
    }
    let mut rows = Rows::new();
    for request in &rehearsal.requests {
        let decision = verdict.decide(request);
        let mut add = |kind: &str, object: &str, action: &str, reason: Option<String>| {
            let reason =
                reason.unwrap_or_else(|| decision.clone().map_or_else(|no| no.to_string(), |yes| yes.to_string()));
            let row = row([kind, object, action, &decision.is_ok().to_string(), &reason]);
            if !rows.contains(&row) {
                rows.push(row);
            }
        };
        match (request, &decision) {
            // The same row whether or not it exists, and whatever it is.
            (_, Err(Refusal::NoGrant(name))) => add("unknown", name, "use", None),
            (Request::Object(object, _), Ok(_)) if object.place == Place::BuiltIn => {}
            (Request::Object(_, Action::Describe), Ok(_)) if is_used(&rehearsal.requests, request) => {}
            (Request::Object(..), Ok(_)) if is_refused_by_policy(&rehearsal.requests, request, &verdict) => {}
            (Request::Object(object, action), _) => {
                let name = object.name.to_string();
                add(object.kind.as_str(), &name, action.as_str(), None);
                if decision.is_ok() && object.kind == ObjectKind::Table && object.place == Place::Stored {
                    let used =
                        rehearsal.tables.iter().filter(|it| it.name == object.name && !verdict.identity.superuser);
                    for (role, policy) in used.flat_map(|table| verdict.row_policies(table)) {
                        add("table", &name, "filter", Some(format!("role {role}: row policy on {}", policy.tables())));
                    }
                }
            }
            (Request::Table(table, TableUse::Column(column, _)), _) => match verdict.mask(table, column) {
                Ok(Some((role, policy))) if decision.is_ok() => {
                    let reason = if *policy == *KEY_HASH_MASK {
                        format!("role {role}: a hash of the key, which a column policy may hide")
                    } else {
                        format!("role {role}: column policy on {}", policy.tables())
                    };
                    add("column", &format!("{}.{column}", table.name), "mask", Some(reason));
                }
                _ if decision.is_err() => add("column", &format!("{}.{column}", table.name), "use", None),
                _ => {}
            },
            (Request::File(path, used), _) => {
                add("file", path, if *used == FileUse::Write { "write" } else { "read" }, None)
            }
            (_, Ok(_)) => {}
            (Request::Engine(kind, name), _) => add(&kind.to_string(), name, "use", None),
            (Request::Setting(name, _), _) => add("setting", name, "use", None),
            (Request::Rename { from, .. }, _) => add(from.kind.as_str(), &from.name.to_string(), "rename", None),
            (Request::Table(table, used), _) => {
                let column = |column| format!("{}.{column}", table.name);
                match used {
                    TableUse::RenameColumn(name, _) | TableUse::ChangeFields(name) => {
                        add("column", &column(name), "rename", None)
                    }
                    TableUse::AddColumn(name) => add("column", &column(name), "add", None),
                    TableUse::DropColumn(name) => add("column", &column(name), "drop", None),
                    TableUse::Rename(_) => add("table", &table.name.to_string(), "rename", None),
                    TableUse::SourceWrite(_) => add("table", &table.name.to_string(), "write", None),
                    TableUse::Explain => add("table", &table.name.to_string(), "explain", None),
                    _ => add("table", &table.name.to_string(), "alter", None),
                }
            }
            (Request::Shadow(object) | Request::PolicyInput(object, _), _) => {
                add(object.kind.as_str(), &object.name.to_string(), "use", None);
            }
            (Request::Cascade { from, .. }, _) => add("table", &from.to_string(), "write", None),
            (Request::Succeed(table, _), _) => add("table", &table.name.to_string(), "create", None),
            (Request::FormerName(table), _) => add("table", &table.to_string(), "time travel", None),
        }
    }
    // A refusal that no request accounts for, such as that of a broken policy.
    if let (Some(_), Some(refusal), true) = (rehearsal.error, rehearsal.refusal, is_allowed_so_far) {
        rows.push(row(["statement", "", "run", "false", &refusal.message]));
    }
    let refusal = |node: &NodeRole| rehearsal.classes.iter().try_for_each(|class| admit(*node, *class)).err();
    if let Some(refusals) = nodes.iter().map(refusal).collect::<Option<Vec<_>>>() {
        let refusals = Vec::from_iter(refusals.into_iter().map(|refusal| refusal.message));
        let reason = format!("every node of their pools would say: {}", refusals.join("; or "));
        rows.push(row(["statement", "", "run", "false", &reason]));
    }
    Ok(rows)
}

/// Whether the statement does more with an object than look it up.
fn is_used(requests: &[Request], lookup: &Request) -> bool {
    requests.iter().any(|other| match (lookup, other) {
        (Request::Object(found, _), Request::Object(used, action)) => {
            found.name == used.name && *action != Action::Describe
        }
        _ => false,
    })
}

/// Whether a change that a grant allows is refused all the same, which gets a row of its own.
fn is_refused_by_policy(requests: &[Request], granted: &Request, verdict: &Verdict) -> bool {
    requests.iter().any(|other| match (granted, other) {
        (Request::Object(object, Action::Alter), Request::Table(table, TableUse::Redefine)) => {
            table.name == object.name && verdict.decide(other).is_err()
        }
        _ => false,
    })
}
