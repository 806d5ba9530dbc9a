//! The oids in a user's listings are made from names. DuckDB draws its own from one counter for the node, which tells
//! how many hidden objects there are, and what a view has caused to be loaded in someone else's listing.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::{Listing, Verdict};

/// `pg_constraint` multiplies a table's oid by a million, and that has to fit a BIGINT.
const OID_BITS: u32 = 43;

impl Verdict {
    /// The columns to overwrite in a row, which is given as for [`Verdict::show`]. The listing may lack some of them.
    pub fn oids(&self, listing: &Listing, row: &[&str]) -> Vec<(&'static str, u64)> {
        if self.identity.superuser {
            return Vec::new();
        }
        // Each has the column, the kind of object, and how many of the row's keys name it.
        let own = match listing.function {
            "duckdb_schemas" => Some(("oid", "schema", 2)),
            "duckdb_views" => Some(("view_oid", "table", 3)),
            "duckdb_indexes" => Some(("index_oid", "index", 4)),
            "duckdb_sequences" => Some(("sequence_oid", "sequence", 3)),
            "duckdb_functions" => Some(("function_oid", "function", 3)),
            "duckdb_coordinate_systems" => Some(("crs_oid", "coordinate system", 3)),
            // A built-in type's oid is a constant.
            "duckdb_types" if row.get(3) != Some(&"true") => Some(("type_oid", "type", 3)),
            _ => None,
        };
        let shared = [("database_oid", "database", 1), ("schema_oid", "schema", 2), ("table_oid", "table", 3)];
        let oid = |kind, name| BuildHasherDefault::<DefaultHasher>::new().hash_one((kind, name)) >> (64 - OID_BITS);
        shared
            .into_iter()
            .chain(own)
            .filter_map(|(column, kind, keys)| Some((column, oid(kind, row.get(..keys)?))))
            .collect()
    }
}
