//! Queries, updates and bulk ingest.
//!
//! A statement runs during `GetFlightInfo`, since many clients never fetch the result of a write. `DoGet` only reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::sql::{
    CommandStatementIngest, CommandStatementQuery, CommandStatementUpdate, DoPutUpdateResult, ProstMessageExt,
    TableExistsOption, TableNotExistOption, TicketStatementQuery,
};
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use qod_protocol::link::{Encoding, Ingest, IngestMode};

use super::service::Replies;
use super::{Call, Error, Result, ipc};
use crate::session::{Cursor, Upload, Work};

impl Call {
    pub async fn query(&self, query: CommandStatementQuery) -> Result<FlightInfo> {
        self.check_transaction_of(&query.query, query.transaction_id).await?;
        self.offer(self.execute(query.query.into(), None).await?)
    }

    pub async fn update(&self, update: CommandStatementUpdate) -> Result<DoPutUpdateResult> {
        self.check_transaction_of(&update.query, update.transaction_id).await?;
        count(self.execute(update.query.into(), None).await?).await
    }

    async fn check_transaction_of(&self, sql: &str, id: Option<Bytes>) -> Result<()> {
        let checked = self.check_transaction(id);
        if let Err(Error::Failure(failure)) = &checked {
            self.session()?.record_refusal(self.statement_id(), sql, failure.clone()).await;
        }
        checked
    }

    pub async fn schema_of(&self, query: CommandStatementQuery) -> Result<Bytes> {
        self.check_transaction(query.transaction_id)?;
        ipc::encode_schema(&self.session()?.describe(self.statement_id(), query.query.into()).await?.columns)
    }

    /// ADBC names no transaction here even when it has one, so like all statements this joins the session's.
    pub async fn ingest(&self, command: CommandStatementIngest, upload: Upload) -> Result<DoPutUpdateResult> {
        self.check_transaction(command.transaction_id)?;
        if let Some(option) = command.options.keys().next() {
            return Err(Error::Unsupported(format!("the ingest option `{option}`")));
        }
        let options = command.table_definition_options.unwrap_or_default();
        let session = self.session()?;
        let mode = match (options.if_not_exist(), options.if_exists()) {
            (TableNotExistOption::Create, TableExistsOption::Fail) => IngestMode::Create,
            (TableNotExistOption::Create, TableExistsOption::Append) => IngestMode::CreateOrAppend,
            (TableNotExistOption::Fail, TableExistsOption::Append) => IngestMode::Append,
            (_, TableExistsOption::Replace) => IngestMode::Replace,
            _ => return Err(Error::invalid("an ingest must create its table, append to it or replace it")),
        };
        let ingest = Ingest {
            catalog: command.catalog.filter(|name| !name.is_empty()),
            schema: command.schema.filter(|name| !name.is_empty()),
            table: command.table,
            temporary: command.temporary,
            mode,
        };
        if mode == IngestMode::Replace && options.if_not_exist() == TableNotExistOption::Fail {
            let probe = format!("FROM {}", ingest.target());
            session.describe(uuid::Uuid::now_v7(), probe.into()).await?;
        }
        let upload = ipc::with_columns(upload).await?.ok_or_else(|| Error::invalid("the upload has no columns"))?;
        count(session.run_since(self.arrived, self.statement_id(), Work::Ingest(ingest), Some(upload)).await?).await
    }

    pub async fn execute(&self, sql: Arc<str>, parameters: Option<Upload>) -> Result<Cursor> {
        let work = Work::Execute(sql, Encoding::Arrow);
        Ok(self.session()?.run_since(self.arrived, self.statement_id(), work, parameters).await?)
    }

    /// Keeps a result for its `DoGet`. A statement without rows has no columns, and its count is `total_records`.
    pub fn offer(&self, cursor: Cursor) -> Result<FlightInfo> {
        let total_records = cursor.rows.map_or(-1, signed);
        let (schema, statement_handle) = match cursor.arrow_schema() {
            None => (ipc::encode_schema(&Schema::empty())?, Bytes::new()),
            Some(schema) => (ipc::encapsulate(&schema.header)?, self.door.tickets.issue(self.session()?, cursor)),
        };
        let ticket = Ticket::new(TicketStatementQuery { statement_handle }.as_any().encode_to_vec());
        // With no location, clients fetch over the connection that they have.
        let endpoint = vec![FlightEndpoint::new().with_ticket(ticket)];
        Ok(FlightInfo { schema, endpoint, total_records, ordered: true, ..FlightInfo::new() })
    }

    pub async fn fetch(&self, ticket: &TicketStatementQuery) -> Result<Replies<FlightData>> {
        let session = self.session()?;
        if ticket.statement_handle.is_empty() {
            return Ok(ipc::encode_batch(RecordBatch::new_empty(Arc::new(Schema::empty()))));
        }
        session.revalidate().await?;
        let cursor = self.door.tickets.redeem(session, &ticket.statement_handle)?;
        self.statement.get_or_init(|| cursor.id);
        cursor.access.check().await?;
        Ok(cursor.into_flight_data().map_err(|failure| Error::from(failure).into()).boxed())
    }
}

/// Never -1, on which JDBC runs the statement again.
pub async fn count(cursor: Cursor) -> Result<DoPutUpdateResult> {
    Ok(DoPutUpdateResult { record_count: signed(cursor.count().await?) })
}

fn signed(rows: u64) -> i64 {
    rows.try_into().unwrap_or(i64::MAX)
}
