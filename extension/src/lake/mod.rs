//! Workarounds for DuckLake's faults, as far as they are decisions. `shim/ducklake/` has the hooks that lead here.

pub mod commit;
pub mod conflicts;
pub mod definitions;
mod fields;
pub mod former_code;
pub mod history;
pub mod lookups;
pub mod queries;
pub mod restore;
mod succession;
