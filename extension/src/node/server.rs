//! Accepts links. Each has a thread that reads, so that a cancel or a close is seen at once, and one that works.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;
use qod_protocol::Failure;
use qod_protocol::link::{Done, Frame, Reply, Request};
use qod_protocol::node::{ExitNotice, UserKey};
use socket2::SockRef;

use super::control::Control;
use super::handles::unauthenticated;
use super::outbox::{BATCH_BYTES, Outbox};
use super::session::Session;
use super::{Node, memory, workers};
use crate::ffi::{crash, engine};

/// How many frames are read ahead of the worker. Beyond that an upload waits in the socket.
const READ_AHEAD: usize = 3;

/// Shared with DuckDB's threads while they read an upload.
pub type Inbox = Arc<Mutex<Receiver<Frame<Request>>>>;

pub fn accept(node: &Arc<Node>, listener: &UnixListener) {
    for stream in listener.incoming() {
        if let Err(error) = stream.and_then(|stream| start(node.clone(), stream)) {
            eprintln!("cannot accept a link: {error}");
            // Out of files or threads, most likely, until a link closes.
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn start(node: Arc<Node>, stream: UnixStream) -> io::Result<()> {
    SockRef::from(&stream).set_send_buffer_size(BATCH_BYTES)?;
    let (sender, receiver) = sync_channel(READ_AHEAD);
    let (stream, control) = (Arc::new(stream), Arc::<Control>::default());
    let link = Link {
        node,
        control: control.clone(),
        inbox: Arc::new(Mutex::new(receiver)),
        outbox: Outbox::new(stream.clone()),
        stream: stream.clone(),
        session: None,
    };
    super::spawn("qod-read", move || read(&stream, &sender, &control))?;
    super::spawn("qod-link", move || link.work())
}

fn is_answered(request: &Request) -> bool {
    !matches!(request, Request::Cancel | Request::EndOfUpload)
}

/// A thread that waits in `read` is also woken whenever the other end takes some of a reply. One in `poll` is not.
struct Polled<'a>(&'a UnixStream);

impl Read for Polled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        self.0.read(buffer)
    }
}

fn read(stream: &UnixStream, inbox: &SyncSender<Frame<Request>>, control: &Control) {
    let (mut stream, mut requests) = (BufReader::new(Polled(stream)), 0);
    // The rest of an upload that has lost a message is dropped too.
    let mut refused = None;
    while let Ok(frame) = Frame::read_if(&mut stream, |bytes| refused != Some(requests) && memory::wait_for_room(bytes))
    {
        let Some(frame) = frame else {
            if refused.replace(requests) != Some(requests) {
                control.cancel_because(requests, memory::out_of_memory("a batch of the upload is too large"));
                let _ = inbox.send(Frame::Message(Request::Cancel));
            }
            continue;
        };
        match &frame {
            Frame::Message(Request::Cancel) => {
                control.cancel(requests);
                // This wakes a statement that is waiting for its upload. With a full inbox, none is.
                let _ = inbox.try_send(frame);
                continue;
            }
            Frame::Message(request) if is_answered(request) => requests += 1,
            _ => {}
        }
        if inbox.send(frame).is_err() {
            break;
        }
    }
    control.close();
}

struct Link {
    node: Arc<Node>,
    control: Arc<Control>,
    inbox: Inbox,
    outbox: Outbox,
    stream: Arc<UnixStream>,
    session: Option<Session>,
}

impl Link {
    fn work(mut self) {
        for number in 1.. {
            let Some(request) = self.next_request() else { return };
            let sets_up = matches!(request, Request::Login { .. } | Request::Restore(_));
            self.control.begin(number);
            let running = self.session.as_ref().map(|s| workers::start(&self.control, number, s.caller.user()));
            let done = self.answer(request);
            let broken = self.session.as_ref().is_some_and(|session| session.is_broken);
            if broken {
                self.exit(done, running.as_ref().map(|running| running.user));
            }
            drop(running);
            self.control.finish();
            let (ends_link, in_transaction) = (sets_up && done.failure.is_some(), done.in_transaction);
            let sent = self.outbox.send(Reply::Done(done)).and_then(|()| self.outbox.flush());
            if sent.is_err() || ends_link {
                return;
            }
            if !in_transaction {
                self.node.links.leave(&self.control);
            }
        }
    }

    fn exit(&mut self, done: Done, user: Option<UserKey>) -> ! {
        let _ = self.outbox.send(Reply::Done(Done { exiting: true, ..done })).and_then(|()| self.outbox.flush());
        eprintln!("DuckDB cannot go on after that error");
        crash::announce(ExitNotice { out_of_memory: false, user });
        engine::exit(1)
    }

    /// Skips what is left of the upload of a request that failed.
    fn next_request(&self) -> Option<Request> {
        self.inbox.lock().iter().find_map(|frame| match frame {
            Frame::Message(request) if is_answered(&request) => Some(request),
            _ => None,
        })
    }

    fn answer(&mut self, request: Request) -> Done {
        let outcome = self.dispatch(request);
        match &mut self.session {
            Some(session) => session.conclude(outcome),
            None => Done { failure: outcome.err(), ..Done::default() },
        }
    }

    fn dispatch(&mut self, request: Request) -> Result<(), Failure> {
        match (request, &mut self.session) {
            (Request::Invalidate { policy_version }, _) => {
                self.node.verdicts.void_below(policy_version);
                self.node.links.recheck_now();
            }
            (Request::Resize(share), _) => *self.node.new_share.lock() = Some((share, Instant::now())),
            (Request::Drain, _) => self.node.links.drain(),
            (Request::Login { handle }, Some(session)) => session.caller.renew(self.node.handles.verify(handle)?)?,
            (Request::Login { handle }, None) => {
                let handle = self.node.handles.verify(handle)?;
                self.session = Some(Session::open(self.node.clone(), self.control.clone(), handle)?);
            }
            (_, None) => return Err(unauthenticated("this connection has not logged in")),
            (Request::Restore(state), Some(session)) => session.restore(state)?,
            (Request::Describe { sql }, Some(session)) => session.describe(&sql, &mut self.outbox)?,
            (Request::Execute { sql, encoding, parameters, origin }, Some(session)) => {
                session.execute(&sql, encoding, parameters.then_some(&self.inbox), origin, &mut self.outbox)?;
            }
            (Request::Ingest { ingest, origin }, Some(session)) => {
                session.ingest(&ingest, &self.inbox, origin, &mut self.outbox)?
            }
            (Request::Recheck { receipts, policy_version }, Some(session)) => {
                session.recheck(&receipts, policy_version)?
            }
            (Request::Cancel | Request::EndOfUpload, _) => {}
        }
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.session = None;
        self.node.links.leave(&self.control);
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
