//! Writes a link's replies. A write blocks while the sidecar is not reading, and that holds the statement back.

use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::writer::{CompressionContext, DictionaryTracker, EncodedData, IpcDataGenerator, IpcWriteOptions};
use qod_protocol::link::{ArrowMessage, Frame, Reply};
use qod_protocol::{Failure, FailureKind};

/// What a batch aims for.
pub const BATCH_BYTES: usize = 1 << 20;
/// Below the 4 MiB that gRPC clients accept by default. Only a single row can make a longer frame.
const FRAME_BYTES: usize = 3 << 20;
/// A small result leaves in one write.
const BUFFER_BYTES: usize = 32 << 10;

pub struct Outbox {
    socket: BufWriter<Socket>,
    /// What has been sent, and how many bytes of it may be kept.
    recording: Option<(Recording, usize)>,
}

/// Frames as they were on the wire.
#[derive(Default)]
pub struct Recording {
    frames: Vec<Box<[u8]>>,
    pub bytes: usize,
}

struct Socket(Arc<UnixStream>);

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unsent(error: io::Error) -> Failure {
    let kind = if error.kind() == io::ErrorKind::InvalidData { FailureKind::Exhausted } else { FailureKind::Cancelled };
    Failure::new(kind, format!("the result cannot be sent: {error}"))
}

impl Outbox {
    pub fn new(stream: Arc<UnixStream>) -> Self {
        Self { socket: BufWriter::with_capacity(BUFFER_BYTES, Socket(stream)), recording: None }
    }

    pub fn send(&mut self, reply: Reply) -> Result<(), Failure> {
        self.frame(Frame::Message(reply))
    }

    /// Sends what holds for this request only, and so is no part of a recording.
    pub fn notify(&mut self, reply: Reply) -> Result<(), Failure> {
        Frame::Message(reply).write(&mut self.socket).map_err(unsent)
    }

    pub fn frame(&mut self, frame: Frame<Reply>) -> Result<(), Failure> {
        if let Some((mut recording, most_bytes)) = self.recording.take()
            && recording.bytes + frame.payload_bytes() <= most_bytes
        {
            let mut bytes = Vec::new();
            frame.write(&mut bytes).map_err(unsent)?;
            recording.bytes += bytes.len();
            recording.frames.push(bytes.into());
            self.recording = Some((recording, most_bytes));
        }
        frame.write(&mut self.socket).map_err(unsent)
    }

    /// Also returns what `send` sends, unless that is longer than `most_bytes`.
    pub fn recording<T>(&mut self, most_bytes: usize, send: impl FnOnce(&mut Self) -> T) -> (T, Option<Recording>) {
        self.recording = Some((Recording::default(), most_bytes));
        (send(self), self.recording.take().map(|(recording, _)| recording))
    }

    /// Sends it all again, for as long as `may_go_on` says.
    pub fn replay(
        &mut self,
        recording: &Recording,
        may_go_on: impl Fn() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        recording
            .frames
            .iter()
            .try_for_each(|frame| may_go_on().and_then(|()| self.socket.write_all(frame).map_err(unsent)))
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        self.socket.flush().map_err(unsent)
    }

    pub fn schema(&mut self, schema: &Schema) -> Result<(), Failure> {
        let (mut dictionaries, options) = (DictionaryTracker::new(false), IpcWriteOptions::default());
        self.arrow(IpcDataGenerator {}.schema_to_bytes_with_dictionary_tracker(schema, &mut dictionaries, &options))
    }

    /// Sends a batch in as many frames as it needs, and returns its size.
    pub fn batch(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        let (mut dictionaries, options) = (DictionaryTracker::new(false), IpcWriteOptions::default());
        let (_, encoded) = IpcDataGenerator {}
            .encode(batch, &mut dictionaries, &options, &mut CompressionContext::default())
            .map_err(|error| Failure::new(FailureKind::Invalid, format!("the result has no Arrow form: {error}")))?;
        let (size, rows) = (encoded.arrow_data.len(), batch.num_rows());
        if size <= FRAME_BYTES || rows == 1 {
            self.arrow(encoded)?;
            return Ok(size);
        }
        drop(encoded);
        // Long values may sit together, so a part can be too long in its turn.
        let step = (rows / size.div_ceil(BATCH_BYTES)).max(1);
        for first in (0..rows).step_by(step) {
            self.batch(&batch.slice(first, step.min(rows - first)))?;
        }
        Ok(size)
    }

    fn arrow(&mut self, encoded: EncodedData) -> Result<(), Failure> {
        self.frame(Frame::Arrow(ArrowMessage { header: encoded.ipc_message.into(), body: encoded.arrow_data.into() }))
    }
}
