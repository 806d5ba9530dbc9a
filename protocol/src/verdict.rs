//! How a node asks for a verdict: `GET /verdict` on a manager's verdict listener, with the session handle as bearer.
//!
//! Anything but 200 carries a [`Failure`](crate::Failure).

use std::hash::{DefaultHasher, Hasher};

use qod_policy::Verdict;
use serde::{Deserialize, Serialize};

pub const PATH: &str = "/verdict";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VerdictReply {
    /// The tenant's policy version, read in the same snapshot as the verdict.
    pub policy_version: u64,
    pub verdict: Verdict,
}

impl VerdictReply {
    /// The same for equal verdicts, in every process of one build.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(format!("{:?}", self.verdict).as_bytes());
        hasher.finish()
    }
}
