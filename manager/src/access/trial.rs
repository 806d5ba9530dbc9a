//! Asks the engine about policies and verdicts without running anything: whether a policy binds, and what a user
//! would be allowed.

use std::fmt;

use qod_policy::manifest::{Findings, RoleEntry, User, UserKind};
use qod_policy::{Identity, Mention, Role, Verdict};
use qod_protocol::node::UNBOUND_TRIAL;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use utoipa::ToSchema;

use super::preview::Preview;
use super::readers::users_with_a_pool;
use super::unmatched::UnmatchedPolicies;
use super::{Holdings, in_default_schema, surroundings};
use crate::audit::{AuditEntry, Kind, loggable_sql};
use crate::auth::{Permit, TenantKey};
use crate::config;
use crate::error::{Error, Result};
use crate::lake::{self, Job, json_value, text_value};
use crate::service::Service;

#[derive(Default, Serialize, ToSchema)]
pub struct PolicyCheck {
    pub faults: Vec<PolicyFault>,
    /// Names each database that could not be attached, and against which the policies were only parsed.
    pub warnings: Vec<String>,
    /// They may be saved, since their tables may be yet to come, but protect nothing now.
    pub unmatched: UnmatchedPolicies,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct PolicyFault {
    role: String,
    policy: String,
    error: String,
}

impl fmt::Display for PolicyFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "role `{}`: {}: {}", self.role, self.policy, self.error)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    username: String,
    sql: String,
    /// Unsaved roles. Each takes the place of the user's role of that name, or is added.
    #[serde(default)]
    roles: Vec<RoleEntry>,
    /// A table for which to write `previewSql`.
    preview: Option<Preview>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrialOutcome {
    /// Whether the statement would be let through. A write can still bring a row that fails its row policy.
    allowed: bool,
    /// A query that reads a few rows under the user's filters and masks, for the admin to run as themselves.
    preview_sql: Option<String>,
    /// The rows of `qod_explain_access`: each object that the statement touches, the verdict, and the reason.
    objects: Vec<TrialObject>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TrialObject {
    kind: String,
    object: String,
    action: String,
    allowed: bool,
    reason: String,
}

impl Service {
    /// Parses each policy, and binds it in each of the tenant's databases where its table exists.
    pub async fn check_policies(
        &self,
        connection: &mut PgConnection,
        tenant: &TenantKey,
        roles: Vec<Role>,
    ) -> Result<PolicyCheck> {
        let identity = Identity { tenant: tenant.name.clone(), ..Identity::default() };
        let query = |around: Verdict| {
            let verdict = Verdict { identity: identity.clone(), roles: roles.clone(), ..around };
            json_value(&verdict).map(|verdict| format!("FROM system.main.qod_check_policies({verdict})"))
        };
        let (mut check, mut bound) = (PolicyCheck::default(), false);
        let mut lakes = lake::load(self, connection, Some(tenant.id), None).await?;
        lakes.retain(|lake| lake.initialised);
        check.unmatched = self.unmatched_policies(&lakes, &roles).await;
        for lake in lakes {
            let sql = query(surroundings(connection, lake.id).await?)?;
            match self.engines.run::<PolicyFault>(Job::Inspect(&lake), &sql).await {
                Ok(faults) => {
                    check.faults.extend(faults);
                    bound = true;
                }
                // A source that is down must not keep an admin from tightening access.
                Err(error) => check.warnings.push(format!("policies were not bound in `{}`: {error}", lake.spec.name)),
            }
        }
        if !bound {
            check.faults = self.engines.run(Job::Parse(tenant.id), &query(Verdict::default())?).await?;
        }
        check.faults.sort();
        check.faults.dedup();
        Ok(check)
    }

    pub async fn check_draft(&self, permit: &Permit, draft: RoleEntry) -> Result<PolicyCheck> {
        let (role, _turn) = (reviewed(draft)?, self.searches.enter(permit.tenant().id).await);
        self.check_policies(&mut *self.store.slow.acquire().await?, permit.tenant(), vec![role]).await
    }

    pub async fn try_as_user(&self, permit: &Permit, database: &str, trial: Trial) -> Result<TrialOutcome> {
        let (account, lake) = (self.account(permit, &trial.username).await?, self.lake(permit, database).await?);
        let mut snapshot = self.store.snapshot().await?;
        let holdings = Holdings::load(&mut snapshot, permit.tenant(), account.user_id, &account.vouched).await?;
        let mut verdict = holdings.verdict(&mut snapshot, permit.tenant(), lake.id, &trial.username).await?;
        let user = config::require::<User>(&mut snapshot, permit.tenant(), &trial.username).await?.entry;
        verdict.is_admin = user.kind == UserKind::Admin;
        let with_a_pool = users_with_a_pool(&mut snapshot, &lake, Some(&trial.username)).await?;
        let saved = config::all::<RoleEntry>(&mut snapshot, permit.tenant()).await?;
        let mut all_roles: Vec<Role> = saved.into_iter().map(Role::from).collect();
        snapshot.rollback().await?;
        for draft in trial.roles {
            let draft = reviewed(draft)?;
            for roles in [&mut verdict.roles, &mut all_roles] {
                roles.retain(|role| role.name != draft.name);
                roles.push(draft.clone());
            }
        }
        verdict.roles.sort_by(|a, b| a.name.cmp(&b.name));
        verdict.mentions = Mention::all(&all_roles);
        verdict.identity.roles = verdict.roles.iter().map(|role| role.name.clone()).collect();

        let entry = AuditEntry::new(Kind::Trial, loggable_sql(&trial.sql)).by(permit.caller());
        let objects = vec![format!("user:{}", trial.username), format!("database:{}", lake.spec.name)];
        self.record(AuditEntry { tenant: Some(permit.tenant().name.clone()), objects, ..entry });
        let Some(nodes) = with_a_pool.get(&(trial.username.clone(), false)) else {
            let reason = if user.is_enabled() {
                format!("they hold no pool on {}, or it or the tenant is disabled", lake.spec.name)
            } else {
                "the user is disabled".into()
            };
            let (kind, action) = ("user".into(), "log in".into());
            let refusal = TrialObject { kind, object: trial.username, action, allowed: false, reason };
            return Ok(TrialOutcome { allowed: false, preview_sql: None, objects: vec![refusal] });
        };
        let (json, sql, nodes) = (json_value(&verdict)?, text_value(&trial.sql), json_value(nodes)?);
        let explain = format!("system.main.qod_explain_verdict({json}, {sql}, {nodes})");
        let preview_sql = match trial.preview {
            Some(table) => self.preview(permit, &lake, &table, &verdict).await?,
            None => None,
        };
        let objects: Vec<TrialObject> =
            match self.engines.run(Job::Inspect(&lake), &in_default_schema(&lake, &explain)).await {
                Err(Error::Dependency(ref error)) if let Some((_, cause)) = error.split_once(UNBOUND_TRIAL) => {
                    Err(Error::invalid(cause))
                }
                other => other,
            }?;
        Ok(TrialOutcome { allowed: objects.iter().all(|object| object.allowed), preview_sql, objects })
    }
}

fn reviewed(mut draft: RoleEntry) -> Result<Role> {
    let mut findings = Findings::default();
    findings.review(None, &mut draft);
    findings.into_warnings()?;
    Ok(draft.into())
}
