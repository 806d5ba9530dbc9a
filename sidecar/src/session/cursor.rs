//! A statement's result, as the bytes that its node encoded.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_flight::FlightData;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use qod_protocol::Failure;
use qod_protocol::link::{ArrowMessage, Frame, Reply};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::spool::Replay;
use super::{ResultAccess, Session, internal, weight};

/// A piece of a result, in the encoding that was asked for.
#[derive(Clone, Debug)]
pub enum Data {
    Arrow(ArrowMessage),
    /// The names and types of a result in chunks.
    Columns(Bytes),
    Chunk(Bytes),
}

/// What follows the part of a result that was held back.
pub(super) enum Later {
    Data(Data),
    End(Ending),
}

pub(super) struct Ending {
    pub spooled: Option<Replay>,
    pub rows: Result<u64, Failure>,
}

/// Dropping it cancels the statement, if that is still running. A write has finished before its cursor exists.
pub struct Cursor {
    pub id: Uuid,
    /// `None` for a statement that returns no rows.
    pub schema: Option<Data>,
    /// The rows returned or changed, once the statement has finished.
    pub rows: Option<u64>,
    pub access: Arc<ResultAccess>,
    pub(super) session: Arc<Session>,
    pub(super) held: VecDeque<Data>,
    pub(super) later: Option<mpsc::Receiver<Later>>,
    pub(super) ending: Option<Ending>,
    pub(super) _cancel: Option<DropGuard>,
    pub(super) reading: Option<TaskTrackerToken>,
}

impl Cursor {
    /// The next piece after the schema. A slow caller slows the node.
    pub async fn next(&mut self) -> Result<Option<Data>, Failure> {
        self.session.ensure_open()?;
        self.access.check().await?;
        self.session.touch();
        self.reading.get_or_insert_with(|| self.session.gateway.readers.token());
        if let Some(data) = self.held.pop_front() {
            return Ok(Some(data));
        }
        if let Some(later) = &mut self.later {
            match later.recv().await.ok_or_else(|| internal("a statement ended without an outcome"))? {
                Later::Data(data) => return Ok(Some(data)),
                Later::End(ending) => (self.later, self.ending) = (None, Some(ending)),
            }
        }
        let Some(Ending { spooled, rows }) = &mut self.ending else { return Ok(None) };
        if let Some(replay) = spooled.take() {
            // Should this call be dropped half way, the result must not look complete.
            let outcome = std::mem::replace(rows, Err(super::running::cancelled()));
            let next = replay.next().await?;
            *rows = outcome;
            if let Some((data, rest)) = next {
                *spooled = Some(rest);
                return Ok(Some(data));
            }
        }
        self.rows = Some(rows.clone()?);
        Ok(None)
    }

    /// Lets the statement finish, unread, and gives the rows that it returned or changed.
    pub async fn count(mut self) -> Result<u64, Failure> {
        while self.rows.is_none() && self.next().await?.is_some() {}
        Ok(self.rows.unwrap_or_default())
    }

    /// About how much memory it takes while it waits to be read.
    pub fn weight(&self) -> usize {
        let under_way = self.later.is_some() || self.ending.as_ref().is_some_and(|ending| ending.spooled.is_some());
        self.schema.iter().chain(&self.held).map(Data::weight).sum::<usize>()
            + if under_way { 1 << 20 } else { 16 << 10 }
    }

    pub fn arrow_schema(&self) -> Option<ArrowMessage> {
        self.schema.clone()?.into_arrow().ok()
    }

    /// A result in Arrow, schema first.
    pub fn into_flight_data(mut self) -> impl Stream<Item = Result<FlightData, Failure>> + Send {
        let schema = stream::iter(self.schema.take().map(Ok));
        let rest = stream::try_unfold(self, |mut cursor| async { Ok(cursor.next().await?.map(|data| (data, cursor))) });
        schema.chain(rest).and_then(|data| std::future::ready(data.into_flight_data()))
    }
}

impl Data {
    pub fn weight(&self) -> usize {
        match self {
            Self::Arrow(message) => weight(message),
            Self::Columns(bytes) | Self::Chunk(bytes) => bytes.len(),
        }
    }

    fn into_arrow(self) -> Result<ArrowMessage, Failure> {
        if let Self::Arrow(message) = self { Ok(message) } else { Err(internal("a node sent chunks for Arrow")) }
    }

    pub(super) fn into_flight_data(self) -> Result<FlightData, Failure> {
        let ArrowMessage { header, body } = self.into_arrow()?;
        Ok(FlightData::new().with_data_header(header).with_data_body(body))
    }
}

impl TryFrom<Frame<Reply>> for Data {
    type Error = Reply;

    fn try_from(frame: Frame<Reply>) -> Result<Self, Reply> {
        match frame {
            Frame::Message(reply) => Err(reply),
            Frame::Arrow(message) => Ok(Self::Arrow(message)),
            Frame::Columns(bytes) => Ok(Self::Columns(bytes)),
            Frame::Chunk(bytes) => Ok(Self::Chunk(bytes)),
        }
    }
}

impl From<Data> for Frame<Reply> {
    fn from(data: Data) -> Self {
        match data {
            Data::Arrow(message) => Self::Arrow(message),
            Data::Columns(bytes) => Self::Columns(bytes),
            Data::Chunk(bytes) => Self::Chunk(bytes),
        }
    }
}
