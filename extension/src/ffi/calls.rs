//! Safe wrappers of the calls into the shim's gates.

use std::marker::PhantomData;
use std::sync::Arc;

use duckdb::ffi::{duckdb_connection, duckdb_database};
use qod_policy::surface::Kind;
use qod_policy::{Action, Object, ObjectKind, TableName};

use super::shim::*;
use super::{borrow, judge, lend};
use crate::functions::Procedure;
use crate::gates::Guard;

/// A DuckDB instance. Only its own functions keep one, so it is alive whenever it is used.
#[derive(Clone, Copy)]
pub struct Instance(pub(super) *mut qod_instance);

// SAFETY: the shim's calls on an instance are good from any thread.
unsafe impl Send for Instance {}
// SAFETY: as above.
unsafe impl Sync for Instance {}

/// A connection, for as long as it is calling a procedure or is borrowed.
#[derive(Clone, Copy)]
pub struct Context<'a>(pub(super) *mut qod_context, pub(super) PhantomData<&'a ()>);

/// Makes a fallible call, and collects what it outputs or its error.
pub(super) fn call(body: impl FnOnce(*mut qod_answer) -> bool) -> Result<Vec<String>, String> {
    // SAFETY: the answer is made, read within its bounds, and freed here.
    unsafe {
        let out = qod_answer_new();
        let succeeded = body(out);
        let texts: Vec<_> = (0..qod_answer_size(out)).map(|index| qod_answer_text(out, index)).collect();
        let owned = borrow(texts.as_ptr(), texts.len()).map(|texts| texts.into_iter().map(str::to_owned).collect());
        qod_answer_free(out);
        let texts: Vec<String> = owned.map_err(|error| error.to_string())?;
        if succeeded { Ok(texts) } else { Err(texts.concat()) }
    }
}

impl Instance {
    pub fn of(database: duckdb_database) -> Self {
        // SAFETY: the handle comes from DuckDB, and is only read.
        Self(unsafe { qod_instance_of(database.cast()) })
    }

    /// Tells it from the other instances that are open.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn install_gates(self) -> Result<(), String> {
        // SAFETY: the instance is alive, and the shim copies the judge.
        call(|out| unsafe { qod_install(self.0, &judge::JUDGE, out) }).map(drop)
    }

    pub fn arm(self) -> Result<(), String> {
        // SAFETY: the instance is alive.
        call(|out| unsafe { qod_arm(self.0, out) }).map(drop)
    }

    /// Puts a change of a table, a view or a macro through `guard`, on a connection of its own.
    pub fn require_change(
        self,
        guard: Arc<Guard>,
        Object { kind, name, .. }: &Object,
        action: Action,
    ) -> Result<(), String> {
        let kind = match kind {
            ObjectKind::Macro => qod_kind::QOD_MACRO,
            ObjectKind::View => qod_kind::QOD_VIEW,
            _ => qod_kind::QOD_TABLE,
        };
        let used = match action {
            Action::Write => qod_use::QOD_WRITE,
            Action::Create => qod_use::QOD_CREATE,
            _ => qod_use::QOD_ALTER,
        };
        let name = [&name.catalog, &name.schema, &name.table].map(|part| lend(part.as_str()));
        // SAFETY: the instance is alive, the texts outlive the call, and the shim gives the guard back to `release_guard`.
        call(|out| unsafe { qod_require_change(self.0, Arc::into_raw(guard).cast(), kind, used, name.as_ptr(), out) })
            .map(drop)
    }

    pub fn add(self, procedure: Procedure) -> Result<(), String> {
        let Procedure { name, arguments, columns, pure, .. } = procedure;
        let columns: Vec<_> = columns.iter().flat_map(|(name, sql_type)| [lend(name), lend(sql_type)]).collect();
        let owned = Box::into_raw(Box::new(procedure)).cast();
        // SAFETY: the shim copies the texts, and gives the procedure back to `release_procedure`.
        call(|out| unsafe {
            qod_add_procedure(self.0, lend(name), arguments, columns.as_ptr(), columns.len(), pure, owned, out)
        })
        .map(drop)
    }
}

impl Context<'_> {
    pub fn of(connection: duckdb_connection) -> Self {
        // SAFETY: the handle comes from DuckDB, and is only read.
        Self(unsafe { qod_context_of(connection.cast()) }, PhantomData)
    }

    pub fn instance(self) -> Instance {
        // SAFETY: the connection is alive. Only its guard keeps the instance, and the connection outlives that guard's use.
        Instance(unsafe { qod_instance_of_context(self.0) })
    }

    pub fn confine(self, guard: Arc<Guard>, standalone: bool) -> Result<(), String> {
        // SAFETY: the connection is alive, and the shim gives the guard back to `release_guard`.
        call(|out| unsafe { qod_confine(self.0, Arc::into_raw(guard).cast(), standalone, out) }).map(drop)
    }

    /// `None` for a trusted connection.
    pub fn guard(self) -> Option<Arc<Guard>> {
        // SAFETY: the connection is alive, and holds a count on the guard that `confine` or `rehearse` gave it.
        unsafe {
            let guard = qod_guard_of(self.0).cast::<Guard>();
            (!guard.is_null()).then(|| {
                Arc::increment_strong_count(guard);
                Arc::from_raw(guard)
            })
        }
    }

    pub fn wrap_in_parser(self) -> Result<(), String> {
        // SAFETY: the connection is alive.
        call(|out| unsafe { qod_wrap_in_parser(self.0, out) }).map(drop)
    }

    /// As `USE`, but the schema need not exist.
    pub fn use_schema(self, catalog: &str, schema: &str) -> Result<(), String> {
        // SAFETY: the connection is alive, and both names outlive the call.
        call(|out| unsafe { qod_use_schema(self.0, lend(catalog), lend(schema), out) }).map(drop)
    }

    pub fn rehearse(self, guard: Arc<Guard>, sql: &str) -> Result<(), String> {
        // SAFETY: as in `confine`.
        call(|out| unsafe { qod_rehearse(self.0, Arc::into_raw(guard).cast(), lend(sql), out) }).map(drop)
    }

    /// The tables and views of one catalog, or of all for `*`.
    pub fn tables(self, catalog: &str) -> Result<Vec<Object>, String> {
        // SAFETY: the connection is alive.
        let parts = call(|out| unsafe { qod_list_tables(self.0, lend(catalog), out) })?;
        let object = |[catalog, schema, table, kind]: &[String; 4]| {
            let kind = if kind == "view" { ObjectKind::View } else { ObjectKind::Table };
            Object::stored(kind, TableName::new(catalog, schema, table))
        };
        Ok(parts.as_chunks().0.iter().map(object).collect())
    }
}

pub fn parse_policy(sql: &str) -> Result<(), String> {
    // SAFETY: `sql` outlives the call.
    call(|out| unsafe { qod_parse_policy(lend(sql), out) }).map(drop)
}

/// All the engine's statement types, or else its plan operators.
pub fn engine_names(kind: Kind) -> Result<Vec<String>, String> {
    let kind = if kind == Kind::Statement { qod_kind::QOD_STATEMENT } else { qod_kind::QOD_OPERATOR };
    // SAFETY: it takes nothing but the answer.
    call(|out| unsafe { qod_list_engine(kind, out) })
}
