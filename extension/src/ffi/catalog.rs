//! Safe wrappers of shim/ducklake/ducklake.h.

use qod_policy::{Name, TableName};

use super::calls::call;
use super::judge::reply;
use super::shim::qod_catalog_event::*;
use super::shim::*;
use super::{Context, Instance, lend};
use crate::lake::{commit, queries, restore};

impl Instance {
    /// Has `lake` correct and check what DuckLake does in its catalog, for the life of the process.
    pub fn hook_catalog(self) -> Result<(), String> {
        // SAFETY: the instance is alive.
        call(|out| unsafe { qod_hook_catalog(self.0, Some(on_event), out) }).map(drop)
    }

    /// Empty if there is no such catalog.
    pub fn catalog_type(self, catalog: &Name) -> Result<String, String> {
        // SAFETY: the instance is alive, and the text outlives the call.
        call(|out| unsafe { qod_catalog_type(self.0, lend(catalog.as_str()), out) }).map(|parts| parts.concat())
    }

    /// The cells of a query, which runs on a trusted connection of its own.
    pub fn query(self, sql: &str) -> Result<Vec<String>, String> {
        // SAFETY: the instance is alive, and the text outlives the call.
        call(|out| unsafe { qod_query(self.0, lend(sql), out) })
    }

    /// The cells of a query on a DuckLake's own tables, as they are now.
    pub fn query_metadata(self, usual_catalog: &str, sql: &str) -> Result<Vec<String>, String> {
        // SAFETY: the instance is alive, and both texts outlive the call.
        call(|out| unsafe { qod_query_metadata(self.0, lend(usual_catalog), lend(sql), out) })
    }
}

impl Context<'_> {
    /// A table, view or macro as the open transaction sees it, or nothing. It fails if the catalog cannot be loaded.
    pub fn definition(self, name: &TableName) -> Result<String, String> {
        let name = [&name.catalog, &name.schema, &name.table].map(|part| lend(part.as_str()));
        // SAFETY: the connection is alive, and the three texts outlive the call.
        call(|out| unsafe { qod_definition(self.0, name.as_ptr(), out) }).map(|parts| parts.concat())
    }
}

unsafe extern "C" fn on_event(event: qod_catalog_event, text: qod_text, answer: *mut qod_answer) {
    // SAFETY: the shim's string outlives the call, and its data is never null.
    let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text.data.cast(), text.size) });
    reply(answer, |add| {
        let replacement = match event {
            QOD_CATALOG_QUERY => {
                commit::before_query(&text).or_else(|| restore::before_query(&text)).or_else(|| queries::correct(&text))
            }
            QOD_CATALOG_WRITE => commit::before_write(&text)?,
            QOD_CATALOG_ERROR => commit::after_error(&text),
        };
        replacement.iter().for_each(|text| add(qod_part::QOD_TEXT, text));
        Ok(())
    });
}
