//! What DuckLake would store wrongly in the definition of a table, view or macro, and is therefore refused.

/// DuckLake replaces these wherever they stand in the SQL that it sends to its catalog, inside quotes too.
const PLACEHOLDERS: [&str; 14] = [
    "{AUTHOR}",
    "{COMMIT_EXTRA_INFO}",
    "{COMMIT_MESSAGE}",
    "{DATA_PATH}",
    "{METADATA_CATALOG}",
    "{METADATA_CATALOG_NAME_IDENTIFIER}",
    "{METADATA_CATALOG_NAME_LITERAL}",
    "{METADATA_PATH}",
    "{METADATA_SCHEMA_ESCAPED}",
    "{METADATA_SCHEMA_NAME_LITERAL}",
    "{NEXT_CATALOG_ID}",
    "{NEXT_FILE_ID}",
    "{SCHEMA_VERSION}",
    "{SNAPSHOT_ID}",
];

/// DuckLake takes a column or field with one of these in its name for its own, and reads it back as NULL or not at all.
const RESERVED: [&str; 2] = ["_ducklake_internal_", "__duckdb_field_id"];

/// A name, default, comment, body or partition value, on its way into the catalog.
pub fn check_text(text: &str) -> Result<(), String> {
    if let Some(placeholder) = PLACEHOLDERS.iter().find(|placeholder| text.contains(*placeholder)) {
        return Err(format!(
            "DuckLake would replace {placeholder} in a name, default, comment, view, macro or partition value; spell it \
             in lower case, or in an expression as '{{' || '{}'",
            &placeholder[1..]
        ));
    }
    if text.contains('\0') {
        return Err("a name, default, comment or partition value cannot hold a NUL character; leave it out".into());
    }
    let lower = text.to_ascii_lowercase();
    if let Some(name) = RESERVED.iter().find(|name| lower.contains(*name)) {
        return Err(format!("DuckLake reserves names with {name} in them; choose another"));
    }
    Ok(())
}

/// `kind` is DuckDB's name for a type without its parameters, at any depth of a column.
pub fn check_type(kind: &str) -> Result<(), String> {
    let instead = match kind {
        "BIT" | "BIGNUM" | "TYPE" => "cast it to VARCHAR",
        "UNION" => "use a STRUCT with a field for each member, or cast it to JSON",
        _ => return Ok(()),
    };
    Err(format!("DuckLake cannot store the type {kind}; {instead}"))
}

/// `kind` is as for [`check_type`].
pub fn check_macro_default(kind: &str) -> Result<(), String> {
    if !matches!(kind, "LIST" | "ARRAY" | "STRUCT" | "MAP" | "UNION") {
        return Ok(());
    }
    Err(format!("DuckLake cannot store a {kind} as a parameter's default; give it as text, and cast it in the macro"))
}

/// DuckDB enters a database only through its schema `main`, and so keeps that of its own databases from being dropped.
pub fn check_dropped_schema(name: &str) -> Result<(), String> {
    if !name.eq_ignore_ascii_case("main") {
        return Ok(());
    }
    Err("the schema main cannot be dropped, since every session needs it; drop what it holds instead".into())
}

/// DuckLake rewrites no file when a type changes, and casts the old values at each read. That is right only for a cast
/// that cannot fail and does not depend on the reader's session. `from` is `USING` for an expression.
pub fn check_type_change(from: &str, to: &str) -> Result<(), String> {
    let is_integer = |kind: &str| kind.ends_with("INT") || kind.ends_with("INTEGER");
    let is_widening = match to {
        "DOUBLE" => is_integer(from) || matches!(from, "DECIMAL" | "FLOAT"),
        "FLOAT" | "DECIMAL" => is_integer(from),
        "TIMESTAMP" => matches!(from, "DATE" | "TIMESTAMP_S" | "TIMESTAMP_MS"),
        "TIMESTAMP_MS" => from == "TIMESTAMP_S",
        _ => is_integer(to) && is_integer(from),
    };
    let change = if from == "USING" { "with USING".to_owned() } else { format!("from {from} to {to}") };
    is_widening.then_some(()).ok_or(format!(
        "DuckLake can only widen a column's type, and cannot change it {change}; add a column of the new type, fill it \
         with UPDATE, drop the old one and give the new one its name. Call it <name>__dbt_alter meanwhile, so that policies \
         cover it"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ducklakes_own_placeholders_are_refused() {
        assert!(check_text("see {DATA_PATH}").unwrap_err().contains("'{' || 'DATA_PATH}'"));
        assert_eq!(check_text("{data_path} {NAME} {'a': 1}"), Ok(()));
    }

    #[test]
    fn a_type_changes_only_where_every_reader_gets_the_same_value() {
        for (from, to) in [("INTEGER", "BIGINT"), ("UTINYINT", "DECIMAL"), ("FLOAT", "DOUBLE"), ("DATE", "TIMESTAMP")] {
            assert_eq!(check_type_change(from, to), Ok(()));
        }
        for (from, to) in
            [("TIMESTAMP", "TIMESTAMP WITH TIME ZONE"), ("TIMESTAMP", "TIMESTAMP_NS"), ("USING", "BIGINT")]
        {
            assert!(check_type_change(from, to).is_err(), "{from} to {to}");
        }
    }
}
