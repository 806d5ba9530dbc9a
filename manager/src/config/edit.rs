//! Reading and changing one entry at a time, as the API does.

use qod_policy::manifest::{Database, Entry, Tenant};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::change::document;
use super::etag::ETag;
use super::{Change, Preconditions, Report, Resource, Stored, Tagged, find, find_tenant, key, require, select};
use crate::auth::{Permit, TenantKey};
use crate::error::{Error, Result};
use crate::lake;
use crate::page::{Page, Paging};
use crate::service::Service;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Confirmation {
    /// The name of what is deleted, once more.
    confirm: Option<String>,
    /// Also drops the catalog, and deletes the files that it names under the data path.
    delete_files: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct EntryPage<T> {
    items: Vec<T>,
    /// The ETag of each item, in the same order.
    etags: Vec<ETag>,
    /// Null on the last page.
    next: Option<String>,
}

impl Service {
    pub async fn list<R: Resource>(&self, permit: &Permit, paging: &Paging) -> Result<EntryPage<R>> {
        let every_tenant = R::KIND == Tenant::KIND && permit.tenant().is_system();
        let list = select::<R>(
            r#"($1 OR e.tenant_id = $2) AND e.name > $3 AND strpos(lower(e.name COLLATE "default"), lower($4)) > 0
               ORDER BY e.name LIMIT $5"#,
        );
        let [after, search] = [&paging.after, &paging.search].map(|text| text.as_deref().unwrap_or_default());
        let list = sqlx::query_as(list).bind(every_tenant).bind(permit.tenant().id).bind(after).bind(search);
        let found: Vec<Stored<R>> = list.bind(paging.fetch()?).fetch_all(&self.store.slow).await?;
        let Page { items, next } = paging.page(found, |stored| stored.entry.name().into())?;
        let etags = items.iter().map(|stored| stored.etag(&self.vault)).collect::<Result<_>>()?;
        let mut items: Vec<_> = items.into_iter().map(|stored| stored.entry).collect();
        R::annotate(&mut items, self, permit.tenant()).await?;
        Ok(EntryPage { items, etags, next })
    }

    async fn annotated<R: Resource>(&self, tenant: &TenantKey, mut shown: Tagged<R>) -> Result<Tagged<R>> {
        R::annotate(std::slice::from_mut(&mut shown.value), self, tenant).await.map(|()| shown)
    }

    pub async fn get<R: Resource>(&self, permit: &Permit, name: &str) -> Result<Tagged<R>> {
        let stored = require::<R>(&mut *self.store.quick.acquire().await?, permit.tenant(), name).await?;
        self.annotated(permit.tenant(), stored.tagged(&self.vault)?).await
    }

    pub async fn create<R: Resource>(&self, permit: &Permit, entry: R) -> Result<Tagged<R>> {
        let name = entry.name().to_owned();
        let taken = Error::Conflict(format!("there is already a {} `{name}`", R::KIND));
        let create = |old: Option<R>| if old.is_some() { Err(taken) } else { Ok(entry) };
        self.revise(permit, &name, &Preconditions::default(), create).await
    }

    pub async fn replace<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
        entry: R,
    ) -> Result<Tagged<R>> {
        self.revise(permit, name, preconditions, |_| Ok(entry)).await
    }

    pub async fn patch<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
        patch: Value,
    ) -> Result<Tagged<R>> {
        self.edit(permit, name, preconditions, |entry: &mut R| {
            let mut document = document(entry)?;
            json_patch::merge(&mut document, &patch);
            *entry = serde_json::from_value(document).map_err(Error::invalid)?;
            Ok(())
        })
        .await
    }

    pub async fn edit<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
        edit: impl FnOnce(&mut R) -> Result<()>,
    ) -> Result<Tagged<R>> {
        self.revise(permit, name, preconditions, |old| {
            let mut entry = old.ok_or_else(|| Error::missing(R::KIND, name))?;
            edit(&mut entry).map(|()| entry)
        })
        .await
    }

    /// Reads, checks, changes and writes under the tenant's lock. So edits made at once all take effect, and of those
    /// that name one ETag only the first does.
    async fn revise<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
        revise: impl FnOnce(Option<R>) -> Result<R>,
    ) -> Result<Tagged<R>> {
        let mut change = Change::begin(self, permit).await?;
        let tenant = match permit.tenant() {
            system if R::KIND == Tenant::KIND && system.is_system() => change.tenant_or_new(name).await?,
            tenant => tenant.clone(),
        };
        let old = find::<R>(change.connection(), &tenant, name).await?;
        let checked = self.check_preconditions(preconditions, name, old.as_ref());
        // In RFC 9110's order: a missing target, then the preconditions, then the content.
        let entry = match revise(old.map(|stored| stored.entry)) {
            Err(missing @ Error::NotFound(_)) => return Err(missing),
            revised => checked.and(revised)?,
        };
        if entry.name() != key::<R>(name) {
            return Err(Error::invalid(format_args!(
                "the body has another name than the path: a {} cannot be renamed",
                R::KIND
            )));
        }
        change.review_and_save(&tenant, entry).await?;
        let saved = require::<R>(change.connection(), &tenant, name).await?.tagged(&self.vault)?;
        change.commit().await?;
        self.annotated(&tenant, saved).await
    }

    fn check_preconditions<R: Resource>(
        &self,
        preconditions: &Preconditions,
        name: &str,
        stored: Option<&Stored<R>>,
    ) -> Result<()> {
        let current = stored.map(|stored| stored.etag(&self.vault)).transpose()?;
        preconditions.check(&format!("the {} `{name}`", R::KIND), current.as_ref())
    }

    pub async fn delete<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
    ) -> Result<Report> {
        let mut change = Change::begin(self, permit).await?;
        let stored = require::<R>(change.connection(), permit.tenant(), name).await?;
        self.check_preconditions(preconditions, name, Some(&stored))?;
        change.delete(permit.tenant(), &stored).await?;
        change.commit().await
    }

    /// Deletes a tenant or a database, with all that belongs to it.
    pub async fn delete_with_data<R: Resource>(
        &self,
        permit: &Permit,
        name: &str,
        preconditions: &Preconditions,
        given: Confirmation,
    ) -> Result<Report> {
        let is_database = R::KIND == Database::KIND;
        let mut change = Change::begin(self, permit).await?;
        change.superuser_only(!is_database, "delete a tenant")?;
        let stored = require::<R>(change.connection(), permit.tenant(), name).await?;
        if !given.confirm.is_some_and(|confirm| confirm.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format_args!("a {} holds data: confirm with its name, `{name}`", R::KIND)));
        }
        self.check_preconditions(preconditions, name, Some(&stored))?;
        let lakes =
            lake::load(self, change.connection(), Some(permit.tenant().id), is_database.then_some(stored.id)).await?;
        change.delete(permit.tenant(), &stored).await?;
        let mut report = change.commit().await?;
        for lake in lakes {
            report.warnings.extend(self.retire(lake, given.delete_files.unwrap_or(false)).await);
        }
        Ok(report)
    }
}

impl Change<'_> {
    pub(super) async fn tenant_or_new(&mut self, name: &str) -> Result<TenantKey> {
        let found = find_tenant(self.connection(), name).await?;
        Ok(found.unwrap_or_else(|| TenantKey { id: Uuid::new_v4(), name: key::<Tenant>(name) }))
    }
}
