//! Which command calls which operation of the REST API. Arguments and help come from the OpenAPI document.

use heck::ToUpperCamelCase;

pub struct Entry {
    /// What is typed after `qod`.
    pub words: String,
    pub operation: String,
    /// The fields of a list that its table shows, as paths. With none, the reply is printed as YAML.
    pub columns: &'static str,
}

/// Each first word that has commands beneath it, and what it says of them.
pub const NOUNS: &[(&str, &str)] = &[
    ("tenant", "Tenants, each an isolation boundary with its own users"),
    ("database", "A tenant's DuckLake databases"),
    ("source", "Federated sources attached to a database"),
    ("pool", "Sets of nodes that serve a database"),
    ("node", "The DuckDB processes of pools"),
    ("user", "A tenant's users, and what they hold"),
    ("superuser", "Users who belong to no tenant and may do everything"),
    ("group", "Groups of users, and what they hold"),
    ("role", "Roles, which hold grants and policies"),
    ("grant", "A role's grants on tables"),
    ("file-grant", "A role's grants on files"),
    ("row-policy", "A role's row filters"),
    ("column-policy", "A role's masks and denied columns"),
    ("statement", "Statements that are running"),
    ("token", "Your API tokens"),
    ("me", "Your own account"),
];

const USER: &str = "username kind enabled roles groups poolGrants.pool";
const TOKEN: &str = "id name createdAt expiresAt";

/// The entries of a manifest.
const RESOURCES: &[(&str, &str)] = &[
    ("tenant", "name displayName authProvider disabled"),
    ("database", "name defaultSchema dataPath description"),
    ("source", "alias tenantDb writable disabled description"),
    (
        "pool",
        "name tenantDb roleDistribution.dual roleDistribution.readonly roleDistribution.writeonly suspended disabled",
    ),
    ("role", "name description warnings"),
    ("group", "name roles poolGrants.pool"),
    ("user", USER),
    ("superuser", "username enabled"),
];

/// The parts of a role: the noun, and the operations that list, add and remove one.
const RULES: &[(&str, [&str; 3], &str)] = &[
    ("grant", ["listGrants", "addGrant", "removeGrant"], "id rule.catalog rule.schema rule.table rule.verb"),
    ("file-grant", ["listFileGrants", "addFileGrant", "removeFileGrant"], "id rule.prefix rule.verb"),
    (
        "row-policy",
        ["listRowPolicies", "addRowPolicy", "removeRowPolicy"],
        "id rule.catalog rule.schema rule.table rule.predicateSql warning",
    ),
    (
        "column-policy",
        ["listColumnPolicies", "addColumnPolicy", "removeColumnPolicy"],
        "id rule.catalog rule.schema rule.table rule.column rule.action rule.transformSql warning",
    ),
];

const OTHERS: &[(&str, &str, &str)] = &[
    ("database status", "getDatabaseStatus", ""),
    ("database catalogs", "getCatalogs", ""),
    (
        "database readers",
        "listReaders",
        "username group role grant.verb superuser filtered maskedColumns deniedColumns",
    ),
    ("database try", "tryAsUser", ""),
    ("database upkeep", "runUpkeep", "step count"),
    ("database repair", "repairDatabase", ""),
    ("node list", "listNodes", "id tenant pool role host mode state pid restarts inFlight reason"),
    ("node drain", "drainNode", ""),
    ("node quarantine", "quarantineNode", ""),
    ("node resume", "resumeNode", ""),
    ("node restart", "restartNode", ""),
    ("pool restart", "restartPool", ""),
    ("user add-role", "addUserRole", ""),
    ("user remove-role", "removeUserRole", ""),
    ("user add-group", "addUserGroup", ""),
    ("user remove-group", "removeUserGroup", ""),
    ("user add-pool", "addUserPoolGrant", ""),
    ("user remove-pool", "removeUserPoolGrant", ""),
    ("user permissions", "getUserPermissions", ""),
    ("user list-tokens", "listUserTokens", TOKEN),
    ("user create-token", "createUserToken", ""),
    ("user revoke-token", "revokeUserToken", ""),
    ("group members", "listGroupMembers", "name"),
    ("group add-role", "addGroupRole", ""),
    ("group remove-role", "removeGroupRole", ""),
    ("group add-pool", "addGroupPoolGrant", ""),
    ("group remove-pool", "removeGroupPoolGrant", ""),
    ("role holders", "listRoleHolders", "kind name"),
    ("role check", "checkPolicies", ""),
    ("statement list", "listStatements", "id startedAt tenant pool username wire node sql"),
    ("statement kill", "killStatement", ""),
    ("token list", "listMyTokens", TOKEN),
    ("token create", "createMyToken", ""),
    ("token revoke", "revokeMyToken", ""),
    ("me get", "getMe", ""),
    ("me permissions", "getMyPermissions", ""),
    ("me change-password", "changeMyPassword", ""),
    ("history", "listHistory", "at tenant pool username outcome rows snapshot micros detail error"),
    ("audit", "listAudit", "at kind tenant username outcome detail error"),
    ("usage", "getUsage", "at tenant statements denied failed users rows p50Micros p95Micros"),
];

pub fn entries() -> Vec<Entry> {
    let entry = |words: String, operation: String, columns| Entry { words, operation, columns };
    let mut entries = Vec::new();
    for &(noun, columns) in RESOURCES {
        let name = noun.to_upper_camel_case();
        entries.push(entry(format!("{noun} list"), format!("list{name}s"), columns));
        let verbs = ["get", "create", "update", "replace", "delete"];
        entries.extend(verbs.map(|verb| entry(format!("{noun} {verb}"), format!("{verb}{name}"), "")));
    }
    for &(noun, [list, add, remove], columns) in RULES {
        let verbs = [("list", list, columns), ("add", add, ""), ("remove", remove, "")];
        entries
            .extend(verbs.map(|(verb, operation, columns)| entry(format!("{noun} {verb}"), operation.into(), columns)));
    }
    entries.extend(OTHERS.iter().map(|&(words, operation, columns)| entry(words.into(), operation.into(), columns)));
    entries
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::operation::Document;
    use super::*;

    const WRITTEN_BY_HAND: [&str; 4] = ["createSession", "deleteSession", "applyManifest", "exportManifest"];
    const FOR_PROBES: [&str; 3] = ["getHealth", "getReadiness", "getMetrics"];
    const FOR_BROWSERS: [&str; 3] = ["getSignInMethods", "beginOidcSignIn", "finishOidcSignIn"];

    #[test]
    fn every_operation_has_a_command() {
        let (document, entries) = (Document::of_manager().unwrap(), entries());
        let offered: BTreeSet<_> = document.routes().filter_map(|route| route.spec["operationId"].as_str()).collect();
        let called = entries.iter().map(|entry| entry.operation.as_str());
        assert_eq!(offered, called.chain(WRITTEN_BY_HAND).chain(FOR_PROBES).chain(FOR_BROWSERS).collect());
    }

    #[test]
    fn every_column_is_a_field_of_its_list() {
        let document = Document::of_manager().unwrap();
        for Entry { operation, columns, .. } in entries() {
            let reply = &document.route(&operation).unwrap().spec["responses"]["200"]["content"]["application/json"];
            let list = document.resolve(&reply["schema"]);
            for column in columns.split_whitespace() {
                let mut schema = list.pointer("/properties/items").unwrap_or(list);
                for step in column.split('.') {
                    schema = document.resolve(schema.get("items").unwrap_or(schema));
                    schema = document.resolve(&schema["properties"][step]);
                }
                assert!(!schema.is_null(), "{operation} has no {column}");
            }
        }
    }
}
