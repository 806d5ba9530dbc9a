//! A Quack client's scan looks just like SQL that a user could write, so the sidecar says in a comment what it has listed
//! under the name. The node refuses the statement if it finds anything else. The comment only restricts, so anyone may
//! write one.

use qod_policy::{Object, ObjectKind, TableName};
use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind};

const PREFIX: &str = "-- Quack scan: ";
pub const REFRESH: &str = "run CALL quack_clear_cache()";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExpectedScan {
    /// The sidecar has added the schema, which must not lead to anyone's view.
    Table(TableName),
    /// The client has named it with its schema, so a table may have taken its place.
    View(TableName),
}

impl ExpectedScan {
    /// `sql`, after a line that says what its first table or view has to be.
    pub fn annotate(&self, sql: &str) -> String {
        format!("{PREFIX}{}\n{sql}", serde_json::json!(self))
    }

    pub fn parse(sql: &str) -> Option<Self> {
        serde_json::from_str(sql.strip_prefix(PREFIX)?.lines().next()?).ok()
    }

    pub fn check(&self, found: &Object) -> Result<(), Failure> {
        let cause = match self {
            Self::Table(name) | Self::View(name) if *name != found.name => {
                format!("{name} is ambiguous with {}; write the whole name of the one that is meant", found.name)
            }
            Self::Table(name) if found.kind == ObjectKind::View => format!("{name} is no longer a table; {REFRESH}"),
            _ => return Ok(()),
        };
        Err(Failure::new(FailureKind::Invalid, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_ends_the_comment() {
        let expected = ExpectedScan::View(TableName::new("c", "s\r", "v\n\"; DROP TABLE t"));
        let sql = expected.annotate("FROM v");
        assert_eq!(sql.split(['\r', '\n']).skip(1).collect::<Vec<_>>(), ["FROM v"]);
        assert_eq!(ExpectedScan::parse(&sql), Some(expected));
    }
}
