//! One request on one link: sends it with its upload, passes the result on, and cancels it when told to.

use std::io;
use std::time::Duration;

use qod_protocol::link::{Class, Done, Frame, Reply, Request};
use qod_protocol::{Failure, FailureKind};

use super::outlet::Outlet;
use super::recorder::Recorder;
use super::running::Running;
use super::upload::Feed;
use super::{Data, Session};
use crate::link::{Link, Receiver, Sender};

/// How long a node may take to stop a statement before its link is closed on it.
pub const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// How long a silent upload may keep its session's next statement waiting.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(3);

pub struct Exchange {
    /// An error means that the link is lost.
    pub done: io::Result<Done>,
    /// The node may have received the request.
    pub sent: bool,
    /// The node has said that it was about to write.
    pub writing: bool,
}

pub async fn exchange(
    link: &mut Link,
    request: Request,
    feed: Option<&mut Feed>,
    outlet: &mut Outlet,
    recorder: &mut Recorder,
    running: &Running,
) -> Exchange {
    let mut writing = false;
    if let Err(error) = link.sender.request(request).await {
        return Exchange { done: Err(error), sent: false, writing };
    }
    let has_turn = outlet.has_turn;
    let done = tokio::select! {
        biased;
        done = receive(&mut link.receiver, outlet, recorder, running, &mut writing) => done,
        error = upload_then_cancel(&mut link.sender, feed, running, has_turn) => Err(error),
    };
    Exchange { done, sent: true, writing }
}

async fn receive(
    link: &mut Receiver,
    outlet: &mut Outlet,
    recorder: &mut Recorder,
    running: &Running,
    writing: &mut bool,
) -> io::Result<Done> {
    let mut cut_short = false;
    loop {
        match Data::try_from(link.receive().await?) {
            Ok(_) if cut_short || running.cancelled.is_cancelled() => cut_short = true,
            Ok(data) => {
                if let Err(failure) = outlet.push(data).await {
                    running.cancel(failure);
                    cut_short = true;
                }
            }
            Err(Reply::Writing) => (*writing, outlet.must_finish) = (true, true),
            Err(Reply::Started { class, .. }) => outlet.must_finish |= class > Class::Read,
            Err(Reply::Authorized(receipt)) => outlet.access.add(receipt),
            Err(Reply::Bound { objects, snapshot }) => recorder.note_bound(objects, snapshot),
            Err(Reply::Progress(progress)) => {
                recorder.advance(*progress);
                if let Some(Err(failure)) = running.cancelled.run_until_cancelled(running.session.audit_room()).await {
                    running.cancel(failure);
                }
            }
            Err(Reply::Done(mut done)) => {
                // A write that beat its cancellation has happened, and only its rows are missing.
                if cut_short && done.failure.is_none() {
                    let mut failure = running.reason();
                    if outlet.must_finish {
                        failure.message = format!("the write took effect, but its rows were dropped: {failure}");
                    }
                    done.failure = Some(failure);
                } else if running.cancelled.is_cancelled()
                    && done.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Cancelled)
                {
                    done.failure = Some(running.reason());
                }
                if let Some(failure) = done.failure.as_mut().filter(|_| done.committed) {
                    forbid_retry(failure);
                }
                return Ok(done);
            }
        }
    }
}

/// These kinds tell a client that nothing happened, and that it may send the request again.
fn forbid_retry(failure: &mut Failure) {
    if matches!(failure.kind, FailureKind::Unavailable | FailureKind::Conflict) {
        let message = format!("partly committed: check what took effect before you send any of it again ({failure})");
        *failure = Failure::new(FailureKind::OutcomeUnknown, message);
    }
}

/// Returns only when the node has ignored a cancellation. A write that fails is left for the reading half to notice,
/// which first gets whatever the node had still to say.
async fn upload_then_cancel(
    link: &mut Sender,
    feed: Option<&mut Feed>,
    running: &Running,
    has_turn: bool,
) -> io::Error {
    if let Some(feed) = feed {
        running.cancelled.run_until_cancelled(upload(link, feed, running, has_turn)).await;
    }
    running.cancelled.cancelled().await;
    let _ = tokio::join!(
        tokio::time::timeout(CANCEL_PATIENCE, link.request(Request::Cancel)),
        tokio::time::sleep(CANCEL_PATIENCE)
    );
    io::Error::new(io::ErrorKind::TimedOut, "the node did not stop the statement")
}

async fn upload(link: &mut Sender, feed: &mut Feed, running: &Running, has_turn: bool) -> io::Result<()> {
    loop {
        let piece = tokio::select! {
            biased;
            piece = feed.next() => piece,
            failure = abandoned(&running.session, has_turn) => Err(failure),
        };
        match piece {
            Ok(Some(message)) => link.send(Frame::Arrow(message)).await?,
            Ok(None) => return link.request(Request::EndOfUpload).await,
            Err(failure) => {
                running.cancel(failure);
                return Ok(());
            }
        }
    }
}

/// When the source of its rows fails, ADBC neither ends the upload nor cancels it, and goes on to its next statement.
async fn abandoned(session: &Session, has_turn: bool) -> Failure {
    let mut waiting = session.waiting.subscribe();
    let superseded = async {
        tokio::time::sleep(UPLOAD_PATIENCE).await;
        waiting.wait_for(|statements| *statements > 0).await.is_ok()
    };
    let silence = Duration::from_secs(session.limits().idle_in_transaction_timeout_seconds.into());
    let why = tokio::select! {
        true = superseded, if has_turn => "and its session went on to another statement",
        () = tokio::time::sleep(silence) => "for too long (idleInTransactionTimeoutSeconds)",
    };
    Failure::new(FailureKind::Cancelled, format!("the upload was abandoned: it was silent {why}"))
}
