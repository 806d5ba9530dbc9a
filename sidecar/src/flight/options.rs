//! Session options: `catalog`, `schema`, and DuckDB's settings by name. Each is run as SQL, so the node authorizes it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use qod_policy::{quote_identifier as identifier, quote_literal as literal};
use qod_protocol::link::Encoding;
use qod_protocol::{Failure, FailureKind};

use super::Result;
use super::messages::{
    GetSessionOptionsResult, OptionError, OptionFault, OptionValue, SessionOptionValue, SetSessionOptionsRequest,
    SetSessionOptionsResult,
};
use crate::session::Session;

/// How the client wrote each name that it set. DuckDB ignores letter case, but a driver looks its option up exactly.
#[derive(Default)]
struct Spellings(Mutex<HashMap<String, String>>);

pub async fn get(session: &Arc<Session>) -> Result<GetSessionOptionsResult> {
    let [catalog, schema] = place(session).await?;
    let spellings = session.wire_state::<Spellings>().0.lock().clone();
    let settings = session.settings().into_iter();
    let settings = settings.map(|(name, value)| (spellings.get(&name.to_lowercase()).cloned().unwrap_or(name), value));
    let options = settings.chain([("catalog".into(), catalog), ("schema".into(), schema)]);
    let options = options.map(|(name, text)| (name, SessionOptionValue { value: Some(OptionValue::Text(text)) }));
    Ok(GetSessionOptionsResult { options: options.collect() })
}

/// Options are set in the order of their names, which puts the catalog before the schema.
pub async fn set(session: &Arc<Session>, request: SetSessionOptionsRequest) -> Result<SetSessionOptionsResult> {
    let mut result = SetSessionOptionsResult::default();
    for (name, option) in request.options {
        let Err(failure) = set_one(session, &name, option.value.map(text)).await else {
            session.wire_state::<Spellings>().0.lock().insert(name.to_lowercase(), name);
            continue;
        };
        let fault = match failure.kind {
            FailureKind::Denied if name != "catalog" && name != "schema" => OptionFault::InvalidName,
            FailureKind::Denied | FailureKind::Invalid => OptionFault::InvalidValue,
            _ => return Err(failure.into()),
        };
        result.errors.insert(name, OptionError { fault: fault.into() });
    }
    Ok(result)
}

async fn set_one(session: &Arc<Session>, name: &str, value: Option<String>) -> std::result::Result<(), Failure> {
    let (database, default_schema) = session.home();
    let sql = match (name, value) {
        ("catalog", Some(catalog)) if !catalog.eq_ignore_ascii_case(&database) => {
            // A bare name would be tried as a schema too.
            let schemas = format!(
                "SELECT schema_name FROM duckdb_schemas() WHERE lower(database_name) = lower({})
                 ORDER BY schema_name NOT IN ('main', 'public'), schema_name LIMIT 1",
                literal(&catalog)
            );
            let [schema] = session.query_text(schemas).await?.pop().unwrap_or(["main".into()]);
            format!("USE {}.{}", identifier(&catalog), identifier(&schema))
        }
        ("schema", Some(schema)) => {
            let [catalog, _] = place(session).await?;
            format!("USE {}.{}", identifier(&catalog), identifier(&schema))
        }
        ("catalog" | "schema", _) => format!("USE {}.{}", identifier(&database), identifier(&default_schema)),
        (_, Some(value)) => format!("SET {} = {}", identifier(name), literal(&value)),
        (_, None) => format!("RESET {}", identifier(name)),
    };
    session.execute(sql, Encoding::Arrow).await.map(drop)
}

async fn place(session: &Arc<Session>) -> std::result::Result<[String; 2], Failure> {
    Ok(session.query_text("SELECT current_database(), current_schema()").await?.pop().unwrap_or_default())
}

fn text(value: OptionValue) -> String {
    match value {
        OptionValue::Text(text) => text,
        OptionValue::Bool(value) => value.to_string(),
        OptionValue::Integer(value) => value.to_string(),
        OptionValue::Double(value) => value.to_string(),
        OptionValue::List(list) => list.values.join(","),
    }
}
