//! The entries of a manifest as resources, each with the same six operations.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qod_policy::manifest::{Database, Group, Pool, RoleEntry, Source, Tenant, User};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::callers::Admin;
use super::conditional::read_reply;
use super::extract::{Body, Names, Params};
use super::{Api, Created, Routes, created};
use crate::auth::Permit;
use crate::config::{Confirmation, EntryPage, Preconditions, Report, Tagged};
use crate::error::Result;
use crate::page::Paging;

pub fn routes() -> Routes {
    [tenants(), databases(), sources(), pools(), roles(), groups(), users(), superusers()]
        .into_iter()
        .fold(Routes::new(), Routes::merge)
}

/// A JSON merge patch of the resource: objects merge, null resets a setting, and a list is replaced whole.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = HashMap<String, Value>)]
struct Patch(Map<String, Value>);

macro_rules! resource {
    ($routes:ident: $R:ident at $all:literal / $one:literal, listed by $Lister:ident, $holds:ident;
     $list:ident, $create:ident, $get:ident, $replace:ident, $update:ident, $delete:ident) => {
        fn $routes() -> Routes {
            Routes::new().routes(routes!($list, $create)).routes(routes!($get, $replace, $update, $delete))
        }

        #[utoipa::path(get, path = $all, tag = stringify!($routes), summary = concat!("Lists each ", $one, " by name"),
            params(Paging), responses((status = OK, body = EntryPage<$R>)))]
        async fn $list(lister: $Lister, State(api): Api, paging: Params<Paging>) -> Result<Json<EntryPage<$R>>> {
            api.list(&lister.into(), &paging.0).await.map(Json)
        }

        #[utoipa::path(post, path = $all, tag = stringify!($routes), summary = concat!("Creates a ", $one),
            request_body = $R, responses((status = CREATED, body = $R, headers(("ETag" = String)))))]
        async fn $create(permit: Permit, State(api): Api, Body(entry): Body<$R>) -> Result<Tagged<Created<$R>>> {
            Ok(api.create(&permit, entry).await?.map(created))
        }

        #[utoipa::path(get, path = concat!($all, "/{", $one, "}"), tag = stringify!($routes),
            summary = concat!("Reads a ", $one), params(Preconditions),
            responses((status = OK, body = $R, headers(("ETag" = String))), (status = NOT_MODIFIED)))]
        async fn $get(permit: Permit, State(api): Api, names: Names, only_if: Preconditions) -> Result<Response> {
            read_reply(&only_if, api.get::<$R>(&permit, names.get($one)).await?.map(Json))
        }

        #[utoipa::path(put, path = concat!($all, "/{", $one, "}"), tag = stringify!($routes),
            summary = concat!("Replaces a ", $one, ", as a manifest would"), params(Preconditions),
            request_body = $R, responses((status = OK, body = $R, headers(("ETag" = String)))))]
        async fn $replace(
            permit: Permit,
            State(api): Api,
            names: Names,
            only_if: Preconditions,
            Body(entry): Body<$R>,
        ) -> Result<Tagged<Json<$R>>> {
            Ok(api.replace(&permit, names.get($one), &only_if, entry).await?.map(Json))
        }

        #[utoipa::path(patch, path = concat!($all, "/{", $one, "}"), tag = stringify!($routes),
            summary = concat!("Changes some settings of a ", $one), params(Preconditions),
            request_body = Patch, responses((status = OK, body = $R, headers(("ETag" = String)))))]
        async fn $update(
            permit: Permit,
            State(api): Api,
            names: Names,
            only_if: Preconditions,
            Body(patch): Body<Patch>,
        ) -> Result<Tagged<Json<$R>>> {
            Ok(api.patch::<$R>(&permit, names.get($one), &only_if, patch.0.into()).await?.map(Json))
        }

        resource!(@$holds $routes, $R, $all, $one, $delete);
    };
    (@holds_no_data $routes:ident, $R:ident, $all:literal, $one:literal, $delete:ident) => {
        #[utoipa::path(delete, path = concat!($all, "/{", $one, "}"), tag = stringify!($routes),
            summary = concat!("Deletes a ", $one), params(Preconditions), responses((status = OK, body = Report)))]
        async fn $delete(permit: Permit, api: Api, names: Names, only_if: Preconditions) -> Result<Json<Report>> {
            api.delete::<$R>(&permit, names.get($one), &only_if).await.map(Json)
        }
    };
    (@holds_data $routes:ident, $R:ident, $all:literal, $one:literal, $delete:ident) => {
        #[utoipa::path(delete, path = concat!($all, "/{", $one, "}"), tag = stringify!($routes),
            summary = concat!("Deletes a ", $one, " and all that belongs to it. Its data stays unless told otherwise"),
            params(Confirmation, Preconditions), responses((status = OK, body = Report)))]
        async fn $delete(
            permit: Permit,
            api: Api,
            names: Names,
            only_if: Preconditions,
            given: Params<Confirmation>,
        ) -> Result<Json<Report>> {
            api.delete_with_data::<$R>(&permit, names.get($one), &only_if, given.0).await.map(Json)
        }
    };
}

resource!(tenants: Tenant at "/api/tenants" / "tenant", listed by Admin, holds_data;
    list_tenants, create_tenant, get_tenant, replace_tenant, update_tenant, delete_tenant);
resource!(databases: Database at "/api/tenants/{tenant}/databases" / "database", listed by Permit, holds_data;
    list_databases, create_database, get_database, replace_database, update_database, delete_database);
resource!(sources: Source at "/api/tenants/{tenant}/sources" / "source", listed by Permit, holds_no_data;
    list_sources, create_source, get_source, replace_source, update_source, delete_source);
resource!(pools: Pool at "/api/tenants/{tenant}/pools" / "pool", listed by Permit, holds_no_data;
    list_pools, create_pool, get_pool, replace_pool, update_pool, delete_pool);
resource!(roles: RoleEntry at "/api/tenants/{tenant}/roles" / "role", listed by Permit, holds_no_data;
    list_roles, create_role, get_role, replace_role, update_role, delete_role);
resource!(groups: Group at "/api/tenants/{tenant}/groups" / "group", listed by Permit, holds_no_data;
    list_groups, create_group, get_group, replace_group, update_group, delete_group);
resource!(users: User at "/api/tenants/{tenant}/users" / "user", listed by Permit, holds_no_data;
    list_users, create_user, get_user, replace_user, update_user, delete_user);
resource!(superusers: User at "/api/superusers" / "superuser", listed by Permit, holds_no_data;
    list_superusers, create_superuser, get_superuser, replace_superuser, update_superuser, delete_superuser);
