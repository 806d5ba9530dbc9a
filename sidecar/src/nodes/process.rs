//! One `duckdb` process, from its start and first probe to its exit.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use qod_protocol::link::{Done, Encoding, Request, Share};
use qod_protocol::node::{ExitNotice, NodeLimits, NodeSpec, SERVING, Script, Serve};
use qod_protocol::{FailureKind, Timeouts};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{NodesConfig, limits};
use crate::link::Link;

const SOCKET: &str = "link.sock";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const INVALIDATE_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How many of a node's last lines make up the reason for its exit.
const LAST_LINES: usize = 5;

/// A node's folder and the socket in it. A socket's path is limited to 107 bytes, so the node binds it relative to
/// its working directory, and the sidecar reaches it through the open folder.
pub(super) struct Socket {
    folder: File,
    /// Its file has been removed. The node's open links still work, but it can be told of no change of policy.
    removed: CancellationToken,
}

impl Socket {
    fn new(folder: File) -> Arc<Self> {
        Arc::new(Self { folder, removed: CancellationToken::new() })
    }

    pub(super) async fn connect(&self) -> io::Result<UnixStream> {
        let connected = UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", self.folder.as_raw_fd())).await;
        if connected.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            self.removed.cancel();
        }
        connected
    }

    pub(super) async fn call(&self, request: Request) -> io::Result<Done> {
        Link::new(self.connect().await?).call(request).await
    }

    /// Returns once the node has voided its verdicts older than `policy_version`, has exited, or is about to be killed.
    /// A node that missed the request, for want of a descriptor or a thread, would go on serving its open sessions under
    /// the old rules.
    pub(super) async fn invalidate(self: Arc<Self>, policy_version: u64) {
        while let Err(error) = self.call(Request::Invalidate { policy_version }).await {
            if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) {
                return;
            }
            sleep(INVALIDATE_RETRY_INTERVAL).await;
        }
    }

    /// A statement with no handle, which a node refuses without troubling DuckDB.
    async fn probe(&self) -> io::Result<Done> {
        self.call(Request::Execute {
            sql: "SELECT 1".into(),
            encoding: Encoding::Arrow,
            parameters: false,
            origin: None,
        })
        .await
    }

    /// Returns once the node has to be killed, with the reason.
    pub(super) async fn lost(&self) -> String {
        let silence = self.removed.run_until_cancelled(self.silence()).await;
        silence.unwrap_or_else(|| "its socket was removed, so it was killed".into())
    }

    /// Returns once the node has left a probe unanswered for too long.
    async fn silence(&self) -> String {
        let seconds = Timeouts::current().frozen_node().as_secs();
        loop {
            sleep(PROBE_INTERVAL).await;
            // Counted a second at a time, so that a pause of the whole host is not held against the node.
            let patience = async {
                for _ in 0..seconds {
                    sleep(Duration::from_secs(1)).await;
                }
            };
            tokio::select! {
                _ = self.probe() => {}
                () = patience => return format!("it did not answer for {seconds} seconds, and was killed"),
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Ending {
    pub(super) reason: String,
    pub(super) signal: Option<i32>,
    pub(super) notice: Option<ExitNotice>,
}

pub(super) struct Process {
    pub(super) pid: Option<u32>,
    pub(super) socket: Arc<Socket>,
    /// What it was started with.
    pub(super) share: Share,
    child: Child,
    /// The node exits when this closes, however the sidecar ends.
    stdin: Option<ChildStdin>,
    last_words: JoinHandle<String>,
    folder: PathBuf,
}

impl Process {
    /// A node that has passed its probe, or the reason why there is none.
    pub(super) async fn start(
        config: &NodesConfig,
        spec: &NodeSpec,
        neighbours: &[NodeLimits],
    ) -> Result<Self, String> {
        let (mut process, script) =
            Self::spawn(config, spec, neighbours).await.map_err(|error| format!("cannot start the node: {error}"))?;
        match timeout(START_TIMEOUT, process.boot(script.expose())).await {
            Ok(Ok(())) => Ok(process),
            Ok(Err(error)) => {
                Err(timeout(EXIT_TIMEOUT, process.exited()).await.map_or(error.to_string(), |end| end.reason))
            }
            Err(_) => Err(format!("the node did not start within {} seconds", START_TIMEOUT.as_secs())),
        }
    }

    async fn spawn(
        config: &NodesConfig,
        spec: &NodeSpec,
        neighbours: &[NodeLimits],
    ) -> io::Result<(Self, qod_protocol::Secret)> {
        let name: String = form_urlencoded::byte_serialize(spec.id.as_bytes()).collect();
        let folder = std::path::absolute(config.directory.join(format!("node-{name}")))?;
        let socket = Socket::new(empty_folder(&folder)?);
        let serve = Serve {
            spec: spec.clone(),
            socket: SOCKET.into(),
            verdict_urls: config.verdict_urls.clone(),
            timeouts: Timeouts::current(),
        };
        let share = limits::share(&spec.limits, neighbours, &folder)?;
        let script = Script {
            database: Some(&spec.database),
            limits: Some(&limits::with_defaults(&spec.limits, share)?),
            spill_directory: Some(&folder.join("spill")),
            serve: Some(&serve),
            ..Script::default()
        }
        .render(&config.engine)
        .map_err(io::Error::other)?;

        let mut command = tokio::process::Command::from(config.engine.command());
        // In a group of its own, a terminal's Ctrl-C reaches only the sidecar, which then drains the node.
        command.current_dir(&folder).process_group(0).kill_on_drop(true);
        for root in qod_sandbox::local_folders(&spec.database) {
            fs::create_dir_all(root).map_err(|error| io::Error::new(error.kind(), format!("{root}: {error}")))?;
        }
        let mut child = qod_sandbox::spawn(command, &config.engine, Some(&spec.database), Some(&folder)).await?;
        let last_words = tokio::spawn(log(child.stderr.take(), spec.clone()));
        Ok((Self { pid: child.id(), socket, share, stdin: child.stdin.take(), child, last_words, folder }, script))
    }

    async fn boot(&mut self, script: &str) -> io::Result<()> {
        let (Some(stdin), Some(stdout)) = (&mut self.stdin, &mut self.child.stdout) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        stdin.write_all(script.as_bytes()).await?;
        let mut lines = BufReader::new(stdout).lines();
        while lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)? != SERVING {}

        match self.socket.probe().await?.failure {
            Some(failure) if failure.kind == FailureKind::Unauthenticated => Ok(()),
            _ => Err(io::Error::other("the node did not refuse a statement that had no handle")),
        }
    }

    /// Waits for the process to end, and says why it did.
    pub(super) async fn exited(&mut self) -> Ending {
        let status = self.child.wait().await;
        let signal = status.as_ref().ok().and_then(ExitStatusExt::signal);
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        let mut output = String::new();
        if let Some(stdout) = &mut self.child.stdout {
            let _ = stdout.read_to_string(&mut output).await;
        }
        let reason = match (&mut self.last_words).await.unwrap_or_default() {
            words if words.is_empty() => status,
            words => format!("{words} ({status})"),
        };
        Ending { reason, signal, notice: output.lines().find_map(ExitNotice::parse) }
    }

    pub(super) async fn stop(mut self, drain_timeout: Duration) {
        let drained = self.socket.removed.run_until_cancelled(self.socket.call(Request::Drain));
        if timeout(drain_timeout, drained).await.is_err() {
            tracing::warn!(pid = self.pid, "stopping a node that still has statements or transactions open");
        }
        self.stdin = None;
        if timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Makes a private folder, without what a killed sidecar's node may have left there.
fn empty_folder(path: &Path) -> io::Result<File> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    File::open(path)
}

/// Logs what the node writes to standard error, and returns the end of it.
async fn log(stderr: Option<ChildStderr>, spec: NodeSpec) -> String {
    let Some(stderr) = stderr else { return String::new() };
    let script = Script { database: Some(&spec.database), ..Script::default() };
    let (mut lines, mut last) = (BufReader::new(stderr).split(b'\n'), VecDeque::new());
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = script.clean_error(&String::from_utf8_lossy(&line));
        if !line.is_empty() {
            tracing::warn!(node = spec.id, "{line}");
            last.push_back(line);
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
    }
    Vec::from(last).join(" ")
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use qod_protocol::link::{Frame, Reply};

    use super::*;

    fn socket_in(folder: &Path) -> Arc<Socket> {
        Socket::new(File::open(folder).unwrap())
    }

    #[tokio::test]
    async fn a_node_that_drops_a_change_of_policy_is_told_again() {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join(SOCKET)).unwrap();
        let (confirmed, mut confirmations) = tokio::sync::mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut link = listener.incoming().nth(2).unwrap().unwrap();
            confirmed.send(Frame::<Request>::read(&mut link).unwrap()).unwrap();
            Frame::Message(Reply::Done(Done::default())).write(&mut link).unwrap();
        });
        socket_in(folder.path()).invalidate(7).await;
        assert!(matches!(confirmations.try_recv(), Ok(Frame::Message(Request::Invalidate { policy_version: 7 }))));
    }

    #[tokio::test]
    async fn a_node_that_has_exited_is_not_told_again() {
        let (emptied, abandoned) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        drop(UnixListener::bind(abandoned.path().join(SOCKET)).unwrap());
        for folder in [emptied, abandoned] {
            assert!(timeout(START_TIMEOUT, socket_in(folder.path()).invalidate(7)).await.is_ok());
        }
    }
}
