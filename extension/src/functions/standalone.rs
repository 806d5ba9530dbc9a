//! Standalone mode: a manifest file stands in for the manager.

use std::sync::Arc;

use parking_lot::Mutex;
use qod_policy::manifest::Manifest;
use qod_policy::{Role, Verdict};
use qod_protocol::{Failure, FailureKind};

use super::check;
use crate::ffi::{Context, Instance};
use crate::gates::{Authority, Guard};

pub struct Standalone {
    instance: Instance,
    manifest: Mutex<Option<Arc<Manifest>>>,
}

/// A connection's user. Loading another manifest changes their verdict from the next statement on.
struct User {
    standalone: Arc<Standalone>,
    tenant: String,
    name: String,
    cached: Mutex<Option<(Arc<Manifest>, Arc<Verdict>)>>,
}

impl Standalone {
    pub fn new(instance: Instance) -> Self {
        Self { instance, manifest: Mutex::default() }
    }

    pub fn load(&self, caller: Context<'_>, path: &str) -> Result<(), String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
        let manifest = Manifest::parse(&text).map_err(|error| format!("{path}: {error}"))?;
        for role in manifest.roles.iter().cloned().map(Role::from) {
            for (tables, sql) in role.policies() {
                let parsed = sql.map_or(Ok(()), check::syntax);
                parsed.map_err(|error| format!("{path}: role {}, policy on {tables}: {error}", role.name))?;
            }
        }
        caller.wrap_in_parser()?;
        *self.manifest.lock() = Some(Arc::new(manifest));
        Ok(())
    }

    pub fn login(self: &Arc<Self>, caller: Context<'_>, tenant: &str, name: &str) -> Result<(), String> {
        let user =
            User { standalone: self.clone(), tenant: tenant.into(), name: name.into(), cached: Mutex::default() };
        user.verdict().map_err(|failure| failure.message)?;
        self.instance.arm()?;
        Guard::confine_caller(caller, Arc::new(user))
    }
}

impl Authority for User {
    fn verdict(&self) -> Result<Arc<Verdict>, Failure> {
        let refuse = |why: &str| Failure::new(FailureKind::Unauthenticated, format!("access denied: {why}"));
        let manifest = self.standalone.manifest.lock().clone().ok_or_else(|| refuse("call qod_load_policy first"))?;
        let mut cached = self.cached.lock();
        if let Some((source, verdict)) = &*cached
            && Arc::ptr_eq(source, &manifest)
        {
            return Ok(verdict.clone());
        }
        let verdict = Arc::new(manifest.verdict(&self.tenant, &self.name).map_err(|error| refuse(&error.to_string()))?);
        *cached = Some((manifest, verdict.clone()));
        Ok(verdict)
    }

    fn admit_commit(&self, written_under: &[Arc<Verdict>]) -> Result<(), Failure> {
        let current = self.verdict()?;
        if written_under.iter().all(|earlier| *earlier == current) {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Denied,
            "access denied: access was changed after this transaction wrote; roll it back",
        ))
    }
}
