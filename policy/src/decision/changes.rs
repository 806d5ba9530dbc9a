//! Compares a user's verdict with an earlier one.

use crate::{TableName, Verdict};

impl Verdict {
    /// Whether the user holds the same policies, with the same roles and groups for their values.
    pub fn has_same_policies(&self, earlier: &Self) -> bool {
        self.identity == earlier.identity && self.has_policies_of(earlier) && earlier.has_policies_of(self)
    }

    /// Whether a grant has gone that covered something in the schema of this name.
    pub fn has_lost_grant_in(&self, schema: &TableName, earlier: &Self) -> bool {
        let grants = earlier.roles.iter().flat_map(|role| &role.permissions);
        let mut in_schema = grants.filter(|grant| grant.tables().matches_schema(schema));
        in_schema.any(|grant| !self.roles.iter().any(|own| own.permissions.contains(grant)))
    }

    fn has_policies_of(&self, other: &Self) -> bool {
        other.roles.iter().all(|role| {
            role.row_policies.iter().all(|it| self.roles.iter().any(|own| own.row_policies.contains(it)))
                && role.column_policies.iter().all(|it| self.roles.iter().any(|own| own.column_policies.contains(it)))
        })
    }
}
