//! Runs a write once though it arrives twice: a client whose kept-alive socket closes without a reply sends the same
//! message again on a new one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use qod_protocol::Failure;
use ring::digest::{SHA256, digest};
use tokio::sync::watch;

use super::codec::Reply;
use super::server::Socket;
use crate::session::ResultAccess;

/// How long a write goes on after its socket has closed, in case the client asks again.
const PATIENCE: Duration = Duration::from_secs(5);
/// One for each cursor of the client's that may be writing at once.
const REMEMBERED: usize = 8;

const ABANDONED: &str = "the connection was lost during a write, which may or may not have happened";
const UNDECIDABLE: &str = "a connection closed between identical rows, so they may or may not be a repeat; \
    the INSERT was stopped part way";

#[derive(Default)]
pub struct Repeats(Mutex<VecDeque<Arc<Write>>>);

/// A reply, with the access to its rows if it has any.
#[derive(Clone)]
pub struct Answer(pub Reply, pub Option<Arc<ResultAccess>>);

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self(reply, None)
    }
}

struct Write {
    /// Of the whole message, which holds the id of the client's statement.
    digest: Vec<u8>,
    outcome: watch::Sender<Option<Answer>>,
    answered: AtomicBool,
    socket: Weak<Socket>,
    on_reused_socket: bool,
    /// The same message had come before, as another part of the same INSERT.
    recurring: bool,
}

impl Repeats {
    /// The same SQL under the same statement id is a repeat.
    pub async fn statement(&self, body: &[u8], socket: &Arc<Socket>, work: impl Work) -> Reply {
        self.once(body, socket, work, |_| Ok(true)).await
    }

    /// One INSERT may well send the same rows twice, so these are a repeat only if their reply can have been lost.
    pub async fn append(&self, body: &[u8], socket: &Arc<Socket>, work: impl Work) -> Reply {
        let is_repeat = |first: &Write| {
            let cut = first.on_reused_socket && first.socket.strong_count() == 0 && !socket.is_reused();
            match (first.answered.load(Ordering::Relaxed), cut, first.recurring) {
                (false, ..) | (true, true, false) => Ok(true),
                (true, true, true) => Err(UNDECIDABLE),
                (true, false, _) => Ok(false),
            }
        };
        self.once(body, socket, work, is_repeat).await
    }

    async fn once(
        &self,
        body: &[u8],
        socket: &Arc<Socket>,
        work: impl Work,
        is_repeat: impl FnOnce(&Write) -> Result<bool, &'static str>,
    ) -> Reply {
        let digest = digest(&SHA256, body).as_ref().to_vec();
        let (write, mut outcome) = {
            let mut writes = self.0.lock();
            let first = writes.iter().position(|write| write.digest == digest).and_then(|at| writes.remove(at));
            let earlier = match first.as_deref().map(is_repeat).transpose() {
                Ok(repeat) => first.as_ref().filter(|_| repeat == Some(true)),
                Err(message) => return Reply::Error(message.into()),
            };
            let write = Arc::new(Write {
                digest,
                outcome: earlier.map(|earlier| earlier.outcome.clone()).unwrap_or_default(),
                answered: AtomicBool::new(false),
                socket: Arc::downgrade(socket),
                on_reused_socket: socket.is_reused(),
                recurring: first.is_some(),
            });
            let outcome = write.outcome.subscribe();
            if earlier.is_none() {
                tokio::spawn(run(work, write.outcome.clone()));
            }
            writes.push_front(write.clone());
            writes.truncate(REMEMBERED);
            (write, outcome)
        };
        let answer = outcome.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
        write.answered.store(true, Ordering::Relaxed);
        match answer {
            Some(Answer(reply, Some(access))) => access.check().await.map_or_else(Reply::from, |()| reply),
            Some(Answer(reply, None)) => reply,
            None => Reply::Error(ABANDONED.into()),
        }
    }
}

pub trait Work: Future<Output = Result<Answer, Failure>> + Send + 'static {}
impl<F: Future<Output = Result<Answer, Failure>> + Send + 'static> Work for F {}

async fn run(work: impl Work, outcome: watch::Sender<Option<Answer>>) {
    let abandoned = async {
        loop {
            outcome.closed().await;
            tokio::time::sleep(PATIENCE).await;
            if outcome.is_closed() {
                break;
            }
        }
    };
    let answer = tokio::select! {
        answer = work => answer.unwrap_or_else(|failure| Reply::from(failure).into()),
        () = abandoned => Reply::Error(ABANDONED.into()).into(),
    };
    outcome.send_replace(Some(answer));
}
