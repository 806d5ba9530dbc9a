//! What a wire asks of a session.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use arrow_flight::utils::flight_data_to_batches;
use futures::TryStreamExt;
use qod_protocol::link::{Encoding, Ingest};
use qod_protocol::{Failure, FailureKind};
use tokio::sync::{OwnedMutexGuard, oneshot};
use uuid::Uuid;

use super::statement::Statement;
use super::{Cursor, Data, Pin, Session, Upload, internal, upload};

pub enum Work {
    /// Binds without running.
    Describe(Arc<str>),
    /// An upload, if there is one, holds a row of parameters for each run.
    Execute(Arc<str>, Encoding),
    /// As `Execute`, for qod's own look at the catalog. It does not set off a transaction that has yet to begin.
    Inspect(Arc<str>),
    Ingest(Ingest),
}

pub struct Description {
    /// Empty for a statement that returns no rows.
    pub columns: Schema,
    pub parameters: Schema,
}

impl Session {
    /// Returns when the statement has finished, or has a result too large to hold back. Dropping the call cancels it.
    pub async fn run(self: &Arc<Self>, id: Uuid, work: Work, upload: Option<Upload>) -> Result<Cursor, Failure> {
        self.run_since(Instant::now(), id, work, upload).await
    }

    /// As [`Session::run`], for a request that `arrived` earlier than its statement could be read.
    pub async fn run_since(
        self: &Arc<Self>,
        arrived: Instant,
        id: Uuid,
        work: Work,
        upload: Option<Upload>,
    ) -> Result<Cursor, Failure> {
        let (read_upload, feed) = upload.map(upload::feed).unzip();
        let (caller, answer) = oneshot::channel();
        let statement = Statement::new(self, arrived, id, work, feed, caller);
        let cancel = statement.cancel_on_drop();
        // On a task of its own, a statement whose caller has gone still ends in good order, and is recorded.
        tokio::spawn(statement.drive());
        let upload = async {
            futures::future::OptionFuture::from(read_upload).await;
            std::future::pending().await
        };
        let cursor = tokio::select! {
            answer = answer => answer.map_err(internal)??,
            never = upload => return never,
        };
        Ok(Cursor { _cancel: Some(cancel), ..cursor })
    }

    /// Records a statement that its wire refuses.
    pub async fn record_refusal(self: &Arc<Self>, id: Uuid, sql: &str, failure: Failure) {
        let (caller, answer) = oneshot::channel();
        let statement =
            Statement::new(self, Instant::now(), id, Work::Execute(sql.into(), Encoding::Arrow), None, caller);
        tokio::spawn(statement.refused(failure).drive());
        drop(answer.await);
    }

    pub async fn execute(self: &Arc<Self>, sql: impl Into<Arc<str>>, encoding: Encoding) -> Result<Cursor, Failure> {
        self.run(Uuid::now_v7(), Work::Execute(sql.into(), encoding), None).await
    }

    /// Gives the number of rows written.
    pub async fn ingest(self: &Arc<Self>, ingest: Ingest, upload: Upload) -> Result<u64, Failure> {
        self.run(Uuid::now_v7(), Work::Ingest(ingest), Some(upload)).await?.count().await
    }

    pub async fn describe(self: &Arc<Self>, id: Uuid, sql: Arc<str>) -> Result<Description, Failure> {
        let mut cursor = self.run(id, Work::Describe(sql), None).await?;
        let decode = |data: Option<Data>| match data {
            Some(data) => Schema::try_from(&data.into_flight_data()?).map_err(internal),
            None => Ok(Schema::empty()),
        };
        let (columns, parameters) = match (cursor.schema.take(), cursor.next().await?) {
            (parameters, None) => (None, parameters),
            both => both,
        };
        Ok(Description { columns: decode(columns)?, parameters: decode(parameters)? })
    }

    /// Runs a catalog query of qod's own, as the user, and decodes its rows. Users' results are never decoded.
    pub async fn query(self: &Arc<Self>, sql: impl Into<Arc<str>>) -> Result<Vec<RecordBatch>, Failure> {
        let cursor = self.run(Uuid::now_v7(), Work::Inspect(sql.into()), None).await?;
        flight_data_to_batches(&cursor.into_flight_data().try_collect::<Vec<_>>().await?).map_err(internal)
    }

    /// As [`Session::query`], with each value as text, and NULL as the empty string.
    pub async fn query_text<const N: usize>(
        self: &Arc<Self>,
        sql: impl Into<Arc<str>>,
    ) -> Result<Vec<[String; N]>, Failure> {
        let mut rows = Vec::new();
        for batch in self.query(sql).await? {
            let first = rows.len();
            rows.resize_with(first + batch.num_rows(), || std::array::from_fn(|_| String::new()));
            for (index, column) in batch.columns().iter().enumerate().take(N) {
                let column = cast(column, &DataType::Utf8).map_err(internal)?;
                for (row, value) in rows[first..].iter_mut().zip(column.as_string::<i32>()) {
                    row[index] = value.unwrap_or_default().to_owned();
                }
            }
        }
        Ok(rows)
    }

    pub(super) async fn take_turn(&self) -> OwnedMutexGuard<Option<Pin>> {
        struct Waiting<'a>(&'a Session);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.waiting.send_modify(|statements| *statements -= 1);
            }
        }
        if let Ok(turn) = self.turn.clone().try_lock_owned() {
            return turn;
        }
        self.waiting.send_modify(|statements| *statements += 1);
        let _waiting = Waiting(self);
        self.turn.clone().lock_owned().await
    }

    /// Waits until the audit log can take another record of this user's.
    pub(super) async fn audit_room(&self) -> Result<(), Failure> {
        self.gateway.audit.wait_for_room(self.principal.user_id, self.pool.patience()).await
    }

    pub(crate) fn check_size(&self, sql: &str) -> Result<(), Failure> {
        let limit = self.limits().sql_bytes;
        if sql.len() > limit as usize {
            let message = format!("the statement is {} bytes long, and the limit is {limit} (sqlBytes)", sql.len());
            return Err(Failure::new(FailureKind::Exhausted, message));
        }
        Ok(())
    }
}
