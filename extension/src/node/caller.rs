//! Who a link speaks for, as the gates see it: a verdict for each statement, and what this node's role admits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use qod_policy::Verdict;
use qod_protocol::handle::Principal;
use qod_protocol::link::Class;
use qod_protocol::node::{NodeRole, UserKey};
use qod_protocol::{Failure, FailureKind};

use super::handles::{Handle, unauthenticated};
use super::verdicts::{Verdicts, Versioned};
use crate::gates::{Authority, Report, admit};

/// Comes between binding a write and its first task.
pub type BeforeWrite = Box<dyn FnOnce(&Report) -> Result<(), Failure> + Send>;

pub struct Caller {
    verdicts: Arc<Verdicts>,
    role: NodeRole,
    handle: Mutex<Arc<Handle>>,
    /// The verdict that the running statement is known to be within.
    in_use: Mutex<Option<Versioned>>,
    /// The session has work here that no other node can see, so a writeonly node serves its reads too.
    bound_here: AtomicBool,
    /// Binding runs nothing, so any node may describe any statement.
    describing: AtomicBool,
    before_write: Mutex<Option<BeforeWrite>>,
}

impl Caller {
    pub fn new(verdicts: Arc<Verdicts>, role: NodeRole, handle: Handle) -> Self {
        Self {
            verdicts,
            role,
            handle: Mutex::new(Arc::new(handle)),
            in_use: Mutex::default(),
            bound_here: AtomicBool::new(false),
            describing: AtomicBool::new(false),
            before_write: Mutex::default(),
        }
    }

    pub fn renew(&self, next: Handle) -> Result<(), Failure> {
        let mut handle = self.handle.lock();
        if handle.claims().principal != next.claims().principal {
            return Err(unauthenticated("this connection belongs to another principal"));
        }
        *handle = Arc::new(next);
        Ok(())
    }

    pub fn principal(&self) -> Principal {
        self.handle.lock().claims().principal.clone()
    }

    pub fn user(&self) -> UserKey {
        self.handle.lock().claims().principal.user_id.into()
    }

    pub fn begin_request(&self, describing: bool) -> Result<(), Failure> {
        self.describing.store(describing, Ordering::Relaxed);
        self.handle.lock().check_fresh()
    }

    pub fn set_bound_here(&self, bound: bool) {
        self.bound_here.store(bound, Ordering::Relaxed);
    }

    pub fn set_before_write(&self, step: BeforeWrite) {
        *self.before_write.lock() = Some(step);
    }

    pub fn end_statement(&self) {
        *self.before_write.lock() = None;
        *self.in_use.lock() = None;
    }

    /// Whether the running statement may go on. `allows` is asked only about a verdict that it has not passed yet.
    pub fn recheck(&self, allows: impl FnOnce(&Verdict) -> bool) -> Result<(), Failure> {
        let Some(Versioned { verdict: used, .. }) = self.in_use() else { return Ok(()) };
        let current = self.current()?.verdict;
        if !Arc::ptr_eq(&current, &used) && current != used && !allows(&current) {
            return Err(Failure::new(FailureKind::Denied, "access denied: access was changed while the statement ran"));
        }
        Ok(())
    }

    pub fn in_use(&self) -> Option<Versioned> {
        self.in_use.lock().clone()
    }

    /// The sidecar can learn of a change before this node has been told.
    pub fn current_as_of(&self, policy_version: u64) -> Result<Versioned, Failure> {
        if self.current()?.version < policy_version {
            self.verdicts.void_below(policy_version);
        }
        self.current()
    }

    pub fn current(&self) -> Result<Versioned, Failure> {
        let handle = self.handle.lock().clone();
        self.verdicts.get(&handle)
    }
}

impl Authority for Caller {
    fn verdict(&self) -> Result<Arc<Verdict>, Failure> {
        let current = self.current()?;
        *self.in_use.lock() = Some(current.clone());
        Ok(current.verdict)
    }

    fn admit(&self, class: Class) -> Result<(), Failure> {
        if self.describing.load(Ordering::Relaxed) || class == Class::Read && self.bound_here.load(Ordering::Relaxed) {
            return Ok(());
        }
        admit(self.role, class)
    }

    fn start_write(&self, report: &Report) -> Result<bool, Failure> {
        let step = self.before_write.lock().take();
        if step.is_some() && self.describing.load(Ordering::Relaxed) {
            let message = "this PIVOT writes as it finds its values, so it cannot be prepared; list them with IN (...)";
            return Err(Failure::new(FailureKind::Invalid, message));
        }
        step.map_or(Ok(false), |step| step(report).map(|()| true))
    }
}
