//! One transaction over the configuration. Committing it records what changed, voids the verdicts that it affects,
//! and tells every replica.

use std::collections::{BTreeMap, BTreeSet};

use qod_policy::Role;
use qod_policy::manifest::{Entry, Findings, Tenant};
use serde::Serialize;
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::sync::OwnedMutexGuard;
use utoipa::ToSchema;
use uuid::Uuid;

use super::diff::{self, Action, Difference};
use super::{Resource, Save, Stock, Stored, claims, find};
use crate::audit::{self, AuditEntry, Kind};
use crate::auth::{Caller, Permit, TenantKey};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store::{self, Transaction};

#[derive(Default, Serialize, ToSchema)]
#[schema(as = ChangeReport)]
pub struct Report {
    pub changes: Vec<Difference>,
    pub warnings: Vec<String>,
}

pub struct Change<'a> {
    pub(super) service: &'a Service,
    author: Option<&'a Caller>,
    transaction: Transaction,
    turn: OwnedMutexGuard<()>,
    locked: BTreeSet<Uuid>,
    changed: BTreeSet<Uuid>,
    entries: Vec<AuditEntry>,
    pub(super) report: Report,
    /// Databases and sources whose paths have to be set against all others.
    pub(super) moved: Vec<Uuid>,
    /// Databases whose catalogs may need work, which cannot be done in a transaction.
    pub(super) catalogs: Vec<Uuid>,
    /// By tenant, each changed role with only its new policies.
    pub(super) new_policies: BTreeMap<Uuid, (TenantKey, Vec<Role>)>,
}

impl<'a> Change<'a> {
    pub async fn begin(service: &'a Service, permit: &'a Permit) -> Result<Self> {
        Self::begin_for(service, permit.caller(), permit.tenant()).await
    }

    pub async fn begin_for(service: &'a Service, author: Option<&'a Caller>, tenant: &TenantKey) -> Result<Self> {
        let turn = service.changes.enter(tenant.id).await;
        let mut change = Self {
            service,
            author,
            transaction: service.store.slow.begin().await?,
            turn,
            locked: BTreeSet::new(),
            changed: BTreeSet::new(),
            entries: Vec::new(),
            report: Report::default(),
            moved: Vec::new(),
            catalogs: Vec::new(),
            new_policies: BTreeMap::new(),
        };
        change.lock(tenant).await?;
        if let Some(author) = author {
            // They may have been revoked by the very change that this one has waited for.
            author.revalidate(change.connection()).await?;
        }
        Ok(change)
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }

    pub(super) fn by_superuser(&self) -> bool {
        self.author.is_none_or(Caller::is_superuser)
    }

    pub(super) fn superuser_only(&self, applies: bool, action: &str) -> Result<()> {
        if applies && !self.by_superuser() {
            return Err(self.service.refuse(self.author, format_args!("only a superuser can {action}")));
        }
        Ok(())
    }

    /// A tenant changes one step at a time. Only a change over the system takes a second lock, so none deadlock.
    async fn lock(&mut self, tenant: &TenantKey) -> Result<()> {
        if self.locked.insert(tenant.id) {
            store::lock(self.connection(), tenant.id).await?;
        }
        Ok(())
    }

    /// Keeps all that a permit covers from changing, until this change ends.
    pub(super) async fn lock_all(&mut self, permit: &Permit) -> Result<()> {
        for tenant in super::covered_tenants(self.connection(), permit).await? {
            self.lock(&tenant).await?;
        }
        Ok(())
    }

    /// For an entry that did not come in a manifest, which has been reviewed whole.
    pub async fn review_and_save<R: Resource>(&mut self, tenant: &TenantKey, mut entry: R) -> Result<()> {
        if let Some(field) = entry.tenant_field() {
            if field.as_deref().is_some_and(|named| named != tenant.name) {
                return Err(Error::invalid("the body names another tenant than the path"));
            }
            *field = tenant.name.clone().try_into().ok();
        }
        let mut findings = Findings::default();
        findings.review(None, &mut entry);
        // Such settings are passed over in a manifest, for the sake of old ones. Here they are mistakes.
        if let Some(unsupported) = findings.into_warnings()?.pop() {
            return Err(Error::Invalid(unsupported));
        }
        self.save(tenant, entry).await
    }

    /// Creates or replaces an entry, unless it is already so.
    pub(super) async fn save<R: Resource>(&mut self, tenant: &TenantKey, mut entry: R) -> Result<()> {
        self.lock(tenant).await?;
        entry.tenant_field().map(Option::take);
        let old = find::<R>(self.connection(), tenant, entry.name()).await?;
        let fresh_id = if R::KIND == Tenant::KIND { tenant.id } else { Uuid::new_v4() };
        let (id, old, sealed) = old.map_or((fresh_id, None, None), |old| (old.id, Some(old.entry), old.secret));
        if let Some(old) = &old {
            entry.inherit_disabled(old);
        }

        let vault = &self.service.vault;
        let old_secret = sealed.map(|sealed| vault.open(id, &sealed)).transpose()?;
        let stock = Stock {
            service: self.service,
            tenant,
            by_superuser: self.by_superuser(),
            old: old.as_ref().zip(old_secret.as_ref()),
        };
        let secret = entry.take_secret(stock).await?;
        let secret_changed = secret != old_secret;
        let mut lines = diff::lines(&document(&old)?, &document(&entry)?);
        lines.extend(secret_changed.then(|| "~ secret".to_owned()));
        if lines.is_empty() {
            return Ok(());
        }

        let sealed = secret.map(|secret| vault.seal(id, &secret)).transpose()?;
        let written = entry.write(self, Save { tenant, id, old: old.as_ref(), sealed, secret_changed }).await;
        written.map_err(|error| match error {
            Error::Invalid(why) => Error::Invalid(format!("{} `{}`: {why}", R::KIND, entry.name())),
            other => other,
        })?;
        self.note(tenant, if old.is_some() { Action::Update } else { Action::Create }, R::KIND, entry.name(), lines);
        Ok(())
    }

    pub(super) async fn delete<R: Resource>(&mut self, tenant: &TenantKey, stored: &Stored<R>) -> Result<()> {
        let delete = AssertSqlSafe(format!("DELETE FROM {} WHERE id = $1", R::TABLE));
        sqlx::query(delete).bind(stored.id).execute(self.connection()).await?;
        let lines = diff::lines(&document(&stored.entry)?, &Value::Null);
        self.note(tenant, Action::Delete, R::KIND, stored.entry.name(), lines);
        Ok(())
    }

    pub fn note(&mut self, tenant: &TenantKey, action: Action, kind: &'static str, name: &str, lines: Vec<String>) {
        let headline = format!("{} {kind} {name}", format!("{action:?}").to_lowercase());
        let entry = AuditEntry::new(Kind::Change, [std::slice::from_ref(&headline), &lines].concat().join("\n"));
        let (entry, tenant_name) = (entry.by(self.author), tenant.name().map(str::to_owned));
        self.entries.push(AuditEntry { tenant: tenant_name.clone(), objects: vec![format!("{kind}:{name}")], ..entry });
        self.report.changes.push(Difference { action, kind, tenant: tenant_name, name: name.into(), lines });
        self.changed.insert(tenant.id);
    }

    /// Checks the change as a commit would, and leaves nothing behind.
    pub async fn rehearse(mut self) -> Result<Report> {
        self.check_whole().await?;
        self.transaction.rollback().await?;
        Ok(self.report)
    }

    pub async fn commit(mut self) -> Result<Report> {
        if self.changed.is_empty() {
            self.transaction.commit().await?;
            return Ok(self.report);
        }
        self.check_whole().await?;
        let by_superuser = self.by_superuser();
        let Self { service, mut transaction, turn, changed, entries, report, moved, catalogs, .. } = self;
        let bump = sqlx::query("UPDATE qodstate_tenant SET policy_version = policy_version + 1 WHERE id = ANY($1)");
        bump.bind(Vec::from_iter(changed)).execute(&mut *transaction).await?;
        audit::insert(&mut transaction, entries).await?;
        store::bump_revision(&mut transaction).await?;
        // From here no other change can commit, so two tenants cannot both take one path.
        claims::check(service, &mut transaction, &moved, by_superuser).await?;
        transaction.commit().await?;

        let mut prepared = Ok(());
        for id in catalogs {
            prepared = prepared.and(service.prepare_catalog(id).await);
        }
        drop(turn);
        service.await_sidecars().await;
        prepared.map(|()| report)
    }

    async fn check_whole(&mut self) -> Result<()> {
        if self.author.is_some() && self.changed.contains(&Uuid::nil()) {
            let usable = r#"SELECT EXISTS (SELECT FROM qodstate_user
                WHERE tenant_id = $1 AND secret IS NOT NULL AND settings @> '{"enabled": true}')"#;
            if !sqlx::query_scalar::<_, bool>(usable).bind(Uuid::nil()).fetch_one(self.connection()).await? {
                return Err(Error::Conflict("this would leave no superuser who can sign in".into()));
            }
        }
        // In this order, so that nobody learns what lies on another's path.
        let by_superuser = self.by_superuser();
        claims::check(self.service, &mut self.transaction, &self.moved, by_superuser).await?;
        self.service.require_empty_paths(&mut self.transaction, &self.moved).await?;
        for (tenant, roles) in std::mem::take(&mut self.new_policies).into_values() {
            let check = self.service.check_policies(&mut self.transaction, &tenant, roles.clone()).await?;
            self.report.warnings.extend(roles.iter().flat_map(|role| check.unmatched.warnings(role)));
            self.report.warnings.extend(check.warnings);
            if !check.faults.is_empty() {
                return Err(Error::Invalid(
                    check.faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
                ));
            }
        }
        Ok(())
    }
}

pub(super) fn document(entry: &impl Serialize) -> Result<Value> {
    serde_json::to_value(entry).map_err(Error::internal)
}
