//! A role's grants and policies, added and removed one at a time, so that two admins do not undo each other's work.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use qod_policy::manifest::RoleEntry;
use qod_policy::{ColumnPolicy, FileGrant, Grant, RowPolicy};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{Body, Names, Params};
use super::{Api, Created, Routes, created};
use crate::access::{PolicyCheck, Rule};
use crate::auth::Permit;
use crate::config::{Preconditions, Tagged};
use crate::error::{Error, Result};
use crate::page::{Page, Paging};

pub fn routes() -> Routes {
    [grants(), row_policies(), column_policies(), file_grants()]
        .into_iter()
        .fold(Routes::new().routes(routes!(check_policies)), Routes::merge)
}

/// A grant or a policy, with an id that follows from what it says.
#[derive(Serialize, ToSchema)]
struct Listed<T> {
    id: Uuid,
    rule: T,
    /// Set for a policy that matches no table or no column.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    #[serde(skip)]
    text: String,
}

impl<T: Serialize> From<T> for Listed<T> {
    fn from(rule: T) -> Self {
        let text = serde_json::json!(rule).to_string();
        let hash = digest(&SHA256, text.as_bytes());
        Self {
            id: uuid::Builder::from_custom_bytes(std::array::from_fn(|index| hash.as_ref()[index])).into_uuid(),
            rule,
            warning: None,
            text,
        }
    }
}

impl<T: Serialize + Rule> Listed<T> {
    fn of(rule: T, role: &RoleEntry) -> Self {
        let is_unmatched = rule.unmatched_warning(&role.name).is_some_and(|warning| role.warnings.contains(&warning));
        Self { warning: is_unmatched.then_some("it matches no table, so it protects nothing"), ..rule.into() }
    }
}

/// Checks a role's policies as saving it would, and saves nothing
#[utoipa::path(post, path = "/api/tenants/{tenant}/policy-checks", tag = "roles", request_body = RoleEntry,
    responses((status = OK, body = PolicyCheck)))]
async fn check_policies(permit: Permit, State(api): Api, Body(draft): Body<RoleEntry>) -> Result<Json<PolicyCheck>> {
    api.check_draft(&permit, draft).await.map(Json)
}

macro_rules! rules {
    ($routes:ident: $Rule:ident in $field:ident at $path:literal, $what:literal;
     $list:ident, $add:ident, $remove:ident) => {
        fn $routes() -> Routes {
            Routes::new().routes(routes!($list, $add)).routes(routes!($remove))
        }

        #[utoipa::path(get, path = concat!("/api/tenants/{tenant}/roles/{role}/", $path), tag = "roles",
                            summary = concat!("Lists each ", $what, " of a role"),
                            params(Paging), responses((status = OK, body = Page<Listed<$Rule>>)))]
        async fn $list(
            permit: Permit,
            api: Api,
            names: Names,
            at: Params<Paging>,
        ) -> Result<Json<Page<Listed<$Rule>>>> {
            let role = api.get::<RoleEntry>(&permit, names.get("role")).await?.value;
            let rules = role.$field.iter().map(|rule| Listed::of(rule.clone(), &role));
            at.0.cut(rules.collect(), |listed| listed.id.to_string(), |listed| &listed.text).map(Json)
        }

        #[utoipa::path(post, path = concat!("/api/tenants/{tenant}/roles/{role}/", $path), tag = "roles",
                            summary = concat!("Adds a ", $what, " to a role"),
                            params(Preconditions), request_body = $Rule,
                            responses((status = CREATED, body = Listed<$Rule>, headers(("ETag" = String)))))]
        async fn $add(
            permit: Permit,
            api: Api,
            names: Names,
            only_if: Preconditions,
            Body(rule): Body<$Rule>,
        ) -> Result<Tagged<Created<Listed<$Rule>>>> {
            let add = |role: &mut RoleEntry| {
                role.$field.push(rule.clone());
                Ok(())
            };
            // It may have been there already, spelt in another letter case.
            let saved = api.edit(&permit, names.get("role"), &only_if, add).await?;
            Ok(saved.map(|role| {
                let saved = role.$field.iter().find(|saved| **saved == rule).cloned();
                created(Listed::of(saved.unwrap_or(rule), &role))
            }))
        }

        #[utoipa::path(delete, path = concat!("/api/tenants/{tenant}/roles/{role}/", $path, "/{id}"), tag = "roles",
                            summary = concat!("Removes a ", $what, " from a role"),
                            params(Preconditions), responses((status = NO_CONTENT, headers(("ETag" = String)))))]
        async fn $remove(permit: Permit, api: Api, names: Names, only_if: Preconditions) -> Result<Tagged<StatusCode>> {
            let id = names.id()?;
            let remove = |role: &mut RoleEntry| {
                let found = role.$field.iter().position(|rule| Listed::from(rule).id == id);
                role.$field.remove(found.ok_or_else(|| Error::missing($what, id))?);
                Ok(())
            };
            Ok(api.edit(&permit, names.get("role"), &only_if, remove).await?.map(|_| StatusCode::NO_CONTENT))
        }
    };
}
rules!(grants: Grant in permissions at "grants", "grant"; list_grants, add_grant, remove_grant);
rules!(row_policies: RowPolicy in row_policies at "row-policies", "row policy";
    list_row_policies, add_row_policy, remove_row_policy);
rules!(column_policies: ColumnPolicy in column_policies at "column-policies", "column policy";
    list_column_policies, add_column_policy, remove_column_policy);
rules!(file_grants: FileGrant in file_grants at "file-grants", "file grant";
    list_file_grants, add_file_grant, remove_file_grant);
