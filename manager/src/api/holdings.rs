//! Who holds a role or a group; and giving or taking one role, membership or pool grant.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use qod_policy::manifest::{Group, Label, PoolGrant, User};
use utoipa_axum::routes;

use super::extract::{Names, Params};
use super::{Api, Routes};
use crate::access::Holder;
use crate::auth::Permit;
use crate::config::{Preconditions, Tagged};
use crate::error::{Error, Result};
use crate::page::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_group_members))
        .routes(routes!(list_role_holders))
        .routes(routes!(add_user_role, remove_user_role))
        .routes(routes!(add_user_group, remove_user_group))
        .routes(routes!(add_user_pool_grant, remove_user_pool_grant))
        .routes(routes!(add_group_role, remove_group_role))
        .routes(routes!(add_group_pool_grant, remove_group_pool_grant))
}

/// The users in a group, but for those whom only an identity provider puts there
#[utoipa::path(get, path = "/api/tenants/{tenant}/groups/{group}/members", tag = "groups", params(Paging),
    responses((status = OK, body = Page<Holder>)))]
async fn list_group_members(
    permit: Permit,
    State(api): Api,
    names: Names,
    Params(paging): Params<Paging>,
) -> Result<Json<Page<Holder>>> {
    api.members(&permit, names.get("group"), &paging).await.map(Json)
}

/// The groups and users that were given a role
#[utoipa::path(get, path = "/api/tenants/{tenant}/roles/{role}/holders", tag = "roles", params(Paging),
    responses((status = OK, body = Page<Holder>)))]
async fn list_role_holders(
    permit: Permit,
    State(api): Api,
    names: Names,
    Params(paging): Params<Paging>,
) -> Result<Json<Page<Holder>>> {
    api.holders(&permit, names.get("role"), &paging).await.map(Json)
}

fn label(name: &str) -> Result<Label> {
    name.to_owned().try_into().map_err(Error::Invalid)
}

fn pool_grant(name: &str) -> Result<PoolGrant> {
    (name != "*").then(|| name.to_owned().try_into()).transpose().map(PoolGrant::new).map_err(Error::Invalid)
}

macro_rules! holding {
    ($Holder:ident . $field:ident from $read:ident at $holder:literal / $path:literal / $held:literal, $what:literal;
     $add:ident, $remove:ident) => {
        #[utoipa::path(put, tag = concat!($holder, "s"), summary = concat!("Gives a ", $holder, " ", $what),
                    path = concat!("/api/tenants/{tenant}/", $holder, "s/{", $holder, "}/", $path, "/{", $held, "}"),
                    params(Preconditions), responses((status = NO_CONTENT, headers(("ETag" = String)))))]
        async fn $add(permit: Permit, api: Api, names: Names, only_if: Preconditions) -> Result<Tagged<StatusCode>> {
            let add = |holder: &mut $Holder| $read(names.get($held)).map(|held| holder.$field.push(held));
            Ok(api.edit(&permit, names.get($holder), &only_if, add).await?.map(|_| StatusCode::NO_CONTENT))
        }

        #[utoipa::path(delete, tag = concat!($holder, "s"), summary = concat!("Takes from a ", $holder, " ", $what),
                    path = concat!("/api/tenants/{tenant}/", $holder, "s/{", $holder, "}/", $path, "/{", $held, "}"),
                    params(Preconditions), responses((status = NO_CONTENT, headers(("ETag" = String)))))]
        async fn $remove(permit: Permit, api: Api, names: Names, only_if: Preconditions) -> Result<Tagged<StatusCode>> {
            let (name, held) = (names.get($held), $read(names.get($held))?);
            let remove = |holder: &mut $Holder| {
                // Saying nothing would let a mistyped revoke pass for one that took effect.
                let absent = || Error::NotFound(format!("the {} does not itself hold the {} `{name}`", $holder, $held));
                holder.$field.remove(holder.$field.iter().position(|each| *each == held).ok_or_else(absent)?);
                Ok(())
            };
            Ok(api.edit(&permit, names.get($holder), &only_if, remove).await?.map(|_| StatusCode::NO_CONTENT))
        }
    };
}
holding!(User.roles from label at "user" / "roles" / "role", "a role"; add_user_role, remove_user_role);
holding!(User.groups from label at "user" / "groups" / "group", "a membership"; add_user_group, remove_user_group);
holding!(User.pool_grants from pool_grant at "user" / "pool-grants" / "pool", "a pool, or all with `*`";
    add_user_pool_grant, remove_user_pool_grant);
holding!(Group.roles from label at "group" / "roles" / "role", "a role"; add_group_role, remove_group_role);
holding!(Group.pool_grants from pool_grant at "group" / "pool-grants" / "pool", "a pool, or all with `*`";
    add_group_pool_grant, remove_group_pool_grant);
