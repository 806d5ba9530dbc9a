//! What qod's processes say to each other. These are shapes and their encodings; decisions live elsewhere.
#![forbid(unsafe_code)]

pub mod audit;
pub mod browser;
pub mod control;
pub mod demand;
mod failure;
pub mod fleet;
pub mod handle;
pub mod link;
pub mod node;
pub mod scan;
pub mod sql;
mod timeouts;
pub mod verdict;

pub use failure::{Failure, FailureKind};
pub use qod_policy::Secret;
pub use timeouts::Timeouts;
