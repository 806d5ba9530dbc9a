//! Rows on their way into and out of a connection.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow::ffi_stream::FFI_ArrowArrayStream;

use super::super::shim::*;
use super::handles::{Chunk, QueryResult};
use super::{Connection, EngineError, Side};

/// Where Flight SQL clients look for a column's SQL type.
const TYPE_NAME: &str = "ARROW:FLIGHT:SQL:TYPE_NAME";

/// What a UHUGEINT column is sent as. The shim gives it as text.
const UNSIGNED_128: DataType = DataType::Decimal256(39, 0);

impl From<ArrowError> for EngineError {
    fn from(error: ArrowError) -> Self {
        Self(format!("Conversion Error: the result has no Arrow form: {error}"))
    }
}

/// Lets `qod_upload()` read a stream until this is dropped.
pub struct UploadLease {
    connection: Arc<super::connection::Owned>,
    _stream: Box<FFI_ArrowArrayStream>,
}

impl Drop for UploadLease {
    fn drop(&mut self) {
        // SAFETY: the connection is alive, and a lease stays on its thread. Once the statement has ended and the
        // pointer is gone, nothing can reach the stream.
        unsafe {
            qod_node_end(self.connection.shim, false);
            qod_node_set_upload(self.connection.shim, ptr::null_mut());
        }
    }
}

impl Connection {
    pub fn lend_upload(&mut self, reader: Box<dyn RecordBatchReader + Send>) -> Result<UploadLease, EngineError> {
        self.upload_fields = format!("{:?}", reader.schema().fields());
        let mut stream = Box::new(FFI_ArrowArrayStream::new(reader));
        // SAFETY: the lease keeps the stream in place for as long as the connection knows of it.
        self.call(|raw| unsafe { qod_node_set_upload(raw, ptr::from_mut(&mut *stream).cast()) })?;
        Ok(UploadLease { connection: self.owned.clone(), _stream: stream })
    }

    fn fetch(&mut self) -> Result<Option<Chunk>, EngineError> {
        let Some(mut result) = self.result.take() else { return Ok(None) };
        // SAFETY: the result is alive, and is this connection's.
        self.call(|raw| unsafe { qod_node_await_chunk(raw, result.raw()) })?;
        let chunk = result.fetch()?;
        self.result = chunk.is_some().then_some(result);
        Ok(chunk)
    }

    fn serialize(&mut self, chunk: *mut c_void) -> Result<&[u8], EngineError> {
        // SAFETY: both callers hold the chunk.
        self.call(|raw| unsafe { qod_node_serialize_chunk(raw, chunk) })?;
        Ok(self.output())
    }

    /// Keeps the result as rows of parameters, and counts them.
    pub fn keep_parameters(&mut self) -> Result<usize, EngineError> {
        let mut rows = 0;
        while let Some(chunk) = self.fetch()? {
            let first = rows;
            rows += chunk.rows();
            self.parameters.push((first, chunk));
        }
        Ok(rows)
    }

    /// The kept parameters, as bytes that are equal only if their types and values are.
    pub fn parameters(&mut self) -> Result<Vec<u8>, EngineError> {
        let mut bytes = self.upload_fields.clone().into_bytes();
        for index in 0..self.parameters.len() {
            bytes.extend_from_slice(self.serialize(self.parameters[index].1.raw())?);
        }
        Ok(bytes)
    }

    /// Drops the next chunk, if there is one, and gives its number of rows.
    pub fn skip_chunk(&mut self) -> Result<Option<usize>, EngineError> {
        Ok(self.fetch()?.map(|chunk| chunk.rows()))
    }

    /// The result's first value if that is a BIGINT, as a write's count of rows is; otherwise 0.
    pub fn number(&mut self) -> Result<u64, EngineError> {
        Ok(self.numbers()?.first().and_then(|count| (*count).try_into().ok()).unwrap_or(0))
    }

    /// The first column of the next chunk, if that is a BIGINT, without its NULLs.
    pub fn numbers(&mut self) -> Result<Vec<i64>, EngineError> {
        let is_bigint = self.result.as_mut().is_some_and(QueryResult::starts_with_bigint);
        let Some(chunk) = self.fetch()?.filter(|_| is_bigint) else { return Ok(Vec::new()) };
        // SAFETY: the chunk has these rows, and the column's type has been checked.
        Ok((0..chunk.rows()).filter_map(|row| unsafe { chunk.first_bigint(row) }).collect())
    }

    /// The Arrow schema of the statement that was last bound.
    pub fn schema(&mut self, side: Side) -> Result<SchemaRef, EngineError> {
        let mut exported = FFI_ArrowSchema::empty();
        // SAFETY: `exported` has the C layout, and outlives the call.
        self.call(|raw| unsafe { qod_node_arrow_schema(raw, side, ptr::from_mut(&mut exported).cast()) })?;
        let mut fields = Vec::new();
        for (column, field) in Schema::try_from(&exported)?.fields().iter().enumerate() {
            // SAFETY: the connection is alive.
            self.call(|raw| unsafe { qod_node_type_name(raw, side, column) })?;
            let mut field = field.as_ref().clone();
            if side == Side::QOD_NODE_RESULT && self.output() == b"UHUGEINT" {
                field.set_data_type(UNSIGNED_128);
            }
            field.metadata_mut().insert(TYPE_NAME.into(), self.text());
            fields.push(field);
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The next batch, of at least `rows` rows unless it is the last. `schema` is the last that `schema` gave.
    pub fn fetch_batch(&mut self, schema: &SchemaRef, rows: usize) -> Result<Option<RecordBatch>, EngineError> {
        let mut fetched = 0;
        while fetched < rows
            && let Some(chunk) = self.fetch()?
        {
            // SAFETY: the chunk outlives the call.
            self.call(|raw| unsafe { qod_node_append_arrow(raw, chunk.raw(), rows) })?;
            fetched += chunk.rows();
        }
        if fetched == 0 {
            return Ok(None);
        }
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: `array` has the C layout, and outlives the call.
        self.call(|raw| unsafe { qod_node_finish_arrow(raw, ptr::from_mut(&mut array).cast()) })?;
        let as_given = |field: &FieldRef| match field.data_type() {
            &UNSIGNED_128 => Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8)),
            _ => field.clone(),
        };
        let given = DataType::Struct(schema.fields().iter().map(as_given).collect());
        // SAFETY: DuckDB made the array and the schema from the same types.
        let (_, columns, _) = StructArray::from(unsafe { from_ffi_and_data_type(array, given) }?).into_parts();
        let columns = columns.iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        Ok(Some(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?))
    }

    /// The result's types and names, in DuckDB's serialization.
    pub fn columns(&mut self) -> Result<Vec<u8>, EngineError> {
        // SAFETY: the connection is alive.
        self.call(|raw| unsafe { qod_node_columns(raw) })?;
        Ok(self.output().to_vec())
    }

    /// The next chunk in DuckDB's serialization, and how many rows it has.
    pub fn fetch_chunk(&mut self) -> Result<Option<(Vec<u8>, usize)>, EngineError> {
        self.fetch()?.map(|chunk| Ok((self.serialize(chunk.raw())?.to_vec(), chunk.rows()))).transpose()
    }
}
