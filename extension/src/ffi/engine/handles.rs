//! Owners of the host's C API handles: a prepared statement, its execution, its result and the result's chunks.

use std::ffi::{CStr, c_char, c_void};
use std::{mem, ptr};

use duckdb::ffi::*;

use super::EngineError;

pub(super) struct Prepared(duckdb_prepared_statement);
pub(super) struct Pending(duckdb_pending_result);
pub(super) struct QueryResult(duckdb_result);
pub(super) struct Chunk(duckdb_data_chunk);

// SAFETY: none of these is tied to the thread that made it.
unsafe impl Send for Pending {}
// SAFETY: as above.
unsafe impl Send for QueryResult {}
// SAFETY: as above.
unsafe impl Send for Chunk {}

pub(super) enum Progress {
    Ready,
    Working,
    /// Other threads have all the tasks.
    Idle,
}

/// # Safety
/// `message` must be null or a C string.
unsafe fn error(message: *const c_char) -> Option<EngineError> {
    // SAFETY: the caller's promise.
    (!message.is_null()).then(|| EngineError(unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned()))
}

impl Prepared {
    /// # Safety
    /// `raw` must be a prepared statement that nothing else owns.
    pub unsafe fn own(raw: duckdb_prepared_statement) -> Self {
        Self(raw)
    }

    /// Binds and plans it.
    pub fn start(self) -> Result<Pending, EngineError> {
        let mut pending = Pending(ptr::null_mut());
        // SAFETY: the statement is alive, and the pending result does not refer to it.
        let state = unsafe { duckdb_pending_prepared_streaming(self.0, &mut pending.0) };
        if state == DuckDBSuccess { Ok(pending) } else { Err(pending.error()) }
    }
}

impl Pending {
    pub fn raw(&self) -> *mut c_void {
        self.0.cast()
    }

    fn error(&self) -> EngineError {
        // SAFETY: the message lives as long as the handle.
        unsafe { error(duckdb_pending_error(self.0)) }.unwrap_or_else(|| EngineError("INTERNAL Error: no cause".into()))
    }

    #[allow(non_upper_case_globals)]
    pub fn run_task(&mut self) -> Result<Progress, EngineError> {
        // SAFETY: the handle is alive.
        match unsafe { duckdb_pending_execute_task(self.0) } {
            duckdb_pending_state_DUCKDB_PENDING_RESULT_READY => Ok(Progress::Ready),
            duckdb_pending_state_DUCKDB_PENDING_RESULT_NOT_READY => Ok(Progress::Working),
            duckdb_pending_state_DUCKDB_PENDING_NO_TASKS_AVAILABLE => Ok(Progress::Idle),
            _ => Err(self.error()),
        }
    }

    pub fn finish(self) -> Result<QueryResult, EngineError> {
        // SAFETY: zeroes are an empty result, which DuckDB fills in. The handle is alive.
        let mut result = unsafe {
            let mut result = QueryResult(mem::zeroed());
            duckdb_execute_pending(self.0, &mut result.0);
            result
        };
        result.check().map(|()| result)
    }
}

impl QueryResult {
    pub fn raw(&mut self) -> *mut c_void {
        ptr::from_mut(&mut self.0).cast()
    }

    fn check(&mut self) -> Result<(), EngineError> {
        // SAFETY: the message lives as long as the result.
        unsafe { error(duckdb_result_error(&mut self.0)) }.map_or(Ok(()), Err)
    }

    /// `None` at the end, after which it must not be asked again.
    pub fn fetch(&mut self) -> Result<Option<Chunk>, EngineError> {
        // SAFETY: the result is alive, and the chunk is ours. A null chunk has no rows, and can be destroyed.
        let chunk = Chunk(unsafe { duckdb_fetch_chunk(self.0) });
        self.check().map(|()| Some(chunk).filter(|chunk| chunk.rows() > 0))
    }

    pub fn starts_with_bigint(&mut self) -> bool {
        // SAFETY: the result is alive, and DuckDB checks the index.
        unsafe { duckdb_column_type(&mut self.0, 0) == DUCKDB_TYPE_DUCKDB_TYPE_BIGINT }
    }
}

impl Chunk {
    pub fn raw(&self) -> *mut c_void {
        self.0.cast()
    }

    pub fn rows(&self) -> usize {
        // SAFETY: the chunk is alive or null.
        unsafe { duckdb_data_chunk_get_size(self.0) as usize }
    }

    /// # Safety
    /// The chunk must have this row, and its first column must be a BIGINT.
    pub unsafe fn first_bigint(&self, row: usize) -> Option<i64> {
        // SAFETY: the caller's promise; a fetched chunk is flat.
        unsafe {
            let column = duckdb_data_chunk_get_vector(self.0, 0);
            let is_valid = duckdb_validity_row_is_valid(duckdb_vector_get_validity(column), row as u64);
            is_valid.then(|| *duckdb_vector_get_data(column).cast::<i64>().add(row))
        }
    }
}

macro_rules! destroy_on_drop {
    ($($owner:ty => $destroy:ident),*) => {$(
        impl Drop for $owner {
            fn drop(&mut self) {
                // SAFETY: this owns the handle, which may be empty.
                unsafe { $destroy(&mut self.0) }
            }
        }
    )*};
}

destroy_on_drop!(
    Prepared => duckdb_destroy_prepare,
    Pending => duckdb_destroy_pending,
    QueryResult => duckdb_destroy_result,
    Chunk => duckdb_destroy_data_chunk
);
