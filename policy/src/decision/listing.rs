//! Which rows of `duckdb_tables()` and its kin a user sees. Every other kind of metadata is built on these.

use std::collections::HashSet;
use std::hash::Hash;

use super::{ColumnRule, Protection};
use crate::{Action, Object, ObjectKind, Place, Request, Role, SettingUse, Table, TableName, Verdict};

/// How to read one of the engine's listing functions.
#[derive(Debug)]
pub struct Listing {
    pub function: &'static str,
    subject: Subject,
    /// The columns that [`Verdict::show`] needs, in order.
    pub keys: &'static [&'static str],
    /// The columns that are NULL in a row that is not shown whole.
    private: &'static [&'static str],
}

#[derive(Clone, Copy, Debug)]
enum Subject {
    Catalog,
    Schema,
    /// Something with a name of its own in a schema, or a part of that.
    Named,
    Function,
    Type,
    Table,
    Column,
    View,
    Constraint,
    Setting,
    Snapshot,
    /// Rows of bare ids, which no grant can be matched against.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    No,
    /// With these columns as NULL.
    Without(&'static [&'static str]),
    /// As [`Verdict::show_table`] says of the row's table.
    DependsOnTable,
    /// With some columns as NULL, and others too if the row's view names something that is hidden.
    View {
        without: &'static [&'static str],
        if_it_names_hidden: &'static [&'static str],
    },
}

const WHOLE: Shown = Shown::Without(&[]);

const fn named(function: &'static str, keys: &'static [&'static str]) -> Listing {
    Listing { function, subject: Subject::Named, keys, private: &[] }
}

const OF_TABLE: &[&str] = &["database_name", "schema_name", "table_name"];

const LISTINGS: &[Listing] = &[
    Listing { function: "duckdb_columns", subject: Subject::Column, keys: OF_TABLE, private: &["column_default"] },
    named("duckdb_indexes", &["database_name", "schema_name", "table_name", "index_name"]),
    named("duckdb_coordinate_systems", &["database_name", "schema_name", "crs_name"]),
    Listing {
        function: "duckdb_views",
        subject: Subject::View,
        keys: &["database_name", "schema_name", "view_name"],
        private: &["sql"],
    },
    named("duckdb_sequences", &["database_name", "schema_name", "sequence_name"]),
    Listing {
        function: "duckdb_types",
        subject: Subject::Type,
        keys: &["database_name", "schema_name", "type_name", "internal", "type_oid"],
        private: &["database_name", "database_oid", "schema_name", "schema_oid"],
    },
    Listing {
        function: "duckdb_functions",
        subject: Subject::Function,
        keys: &["database_name", "schema_name", "function_name", "internal"],
        private: &[],
    },
    Listing { function: "duckdb_tables", subject: Subject::Table, keys: OF_TABLE, private: &[] },
    Listing {
        function: "duckdb_constraints",
        subject: Subject::Constraint,
        keys: &["database_name", "schema_name", "table_name", "referenced_table"],
        private: &[],
    },
    Listing {
        function: "duckdb_schemas",
        subject: Subject::Schema,
        keys: &["database_name", "schema_name"],
        private: &[],
    },
    Listing {
        function: "duckdb_databases",
        subject: Subject::Catalog,
        keys: &["database_name"],
        private: &["path", "options", "tags"],
    },
    Listing { function: "duckdb_settings", subject: Subject::Setting, keys: &["name"], private: &[] },
    Listing { function: "duckdb_dependencies", subject: Subject::Nothing, keys: &[], private: &[] },
    Listing {
        function: "ducklake_snapshots",
        subject: Subject::Snapshot,
        keys: &[],
        private: &["changes", "author", "commit_message", "commit_extra_info"],
    },
];

impl Listing {
    pub fn of(function: &str) -> Option<&'static Self> {
        LISTINGS.iter().find(|listing| listing.function == function)
    }
}

impl Verdict {
    /// Judges one row, given as the values of the listing's keys, with NULL as the empty string.
    pub fn show(&self, listing: &Listing, row: &[&str]) -> Shown {
        if self.identity.superuser {
            return WHOLE;
        }
        let key = |index: usize| row.get(index).copied().unwrap_or_default();
        let name = TableName::new(key(0), key(1), key(2));
        let visible = |kind, name: TableName| {
            let place = Place::of_catalog(name.catalog.as_str());
            self.decide_object(&Object { kind, place, name }, Action::Describe).is_ok()
        };
        let (shown, whole) = match listing.subject {
            Subject::Catalog => (self.databases.contains(&name.catalog) || visible(ObjectKind::Catalog, name), false),
            Subject::Schema => (visible(ObjectKind::Schema, name), true),
            // Each catalog repeats the built-in macros.
            Subject::Function if key(3) == "true" => (visible(ObjectKind::Schema, name), true),
            // Only the first catalog's copy of a built-in type has an oid, and `pg_type` lists just those.
            Subject::Type if key(3) == "true" => {
                let whole = visible(ObjectKind::Schema, name);
                (whole || !key(4).is_empty(), whole)
            }
            Subject::Named | Subject::Function | Subject::Type => (visible(ObjectKind::Table, name), true),
            Subject::Table | Subject::Column | Subject::View => {
                let place = Place::of_catalog(key(0));
                return match listing.subject {
                    _ if !visible(ObjectKind::Table, name.clone()) => Shown::No,
                    // These tell what came of the view for whoever bound it last.
                    Subject::View if place != Place::Temporary => {
                        Shown::View { without: &["column_count", "is_bound"], if_it_names_hidden: listing.private }
                    }
                    _ if place == Place::Stored && self.holds_policy_in(&name) => Shown::DependsOnTable,
                    _ => WHOLE,
                };
            }
            Subject::Constraint => {
                let referenced =
                    key(3).is_empty() || visible(ObjectKind::Table, TableName::new(key(0), key(1), key(3)));
                (referenced && visible(ObjectKind::Table, name), true)
            }
            Subject::Setting => (self.decide(&Request::Setting(key(0).to_owned(), SettingUse::Read)).is_ok(), true),
            Subject::Snapshot => (true, false),
            Subject::Nothing => (false, false),
        };
        match (shown, whole) {
            (false, _) => Shown::No,
            (true, false) => Shown::Without(listing.private),
            (true, true) => WHOLE,
        }
    }

    /// Whether every listing surely shows all that it did under `earlier`: no grant has gone, and no policy has come.
    pub fn lists_as_much_as(&self, earlier: &Self) -> bool {
        fn within<T: Eq + Hash>(some: &Verdict, all: &Verdict, part: fn(&Role) -> &Vec<T>) -> bool {
            let all: HashSet<_> = all.roles.iter().flat_map(part).collect();
            some.roles.iter().flat_map(part).all(|it| all.contains(it))
        }
        self.identity.superuser
            || (!earlier.identity.superuser
                && earlier.sources.iter().all(|source| self.knows_catalog(source) || !earlier.knows_catalog(source))
                && within(earlier, self, |role| &role.permissions)
                && within(self, earlier, |role| &role.row_policies)
                && within(self, earlier, |role| &role.column_policies))
    }

    /// A table's size counts hidden rows, and a denied column's default is the value of every row that took it.
    pub fn show_table(&self, listing: &Listing, table: &Table) -> Shown {
        let Ok(protection) = self.protection(table) else {
            return Shown::Without(&["estimated_size", "sql", "column_default"]);
        };
        let Protection { filters, columns, .. } = protection.unwrap_or_default();
        let hides_default = columns.iter().any(|(name, rule)| {
            *rule == ColumnRule::Withhold && table.column(name).is_some_and(|column| column.has_default)
        });
        Shown::Without(match (listing.subject, !filters.is_empty(), hides_default) {
            (Subject::Table, true, true) => &["estimated_size", "sql"],
            (Subject::Table, true, false) => &["estimated_size"],
            (Subject::Table, false, true) => &["sql"],
            (_, _, true) => listing.private,
            _ => &[],
        })
    }
}
