//! Calls to the manager, on whichever replica answers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use qod_protocol::audit::Batch;
use qod_protocol::control::{self, Admission, DesiredState, Login, Renew, Report, Watch};
use qod_protocol::verdict::{self, VerdictReply};
use qod_protocol::{Failure, FailureKind, Secret};
use reqwest::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A login may wait for a password hash or a provider, and a watch for a change.
const SLOW_CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Manager {
    http: reqwest::Client,
    replicas: Vec<Replica>,
    /// The replica that answered last.
    preferred: AtomicUsize,
    fleet_token: Secret,
}

struct Replica {
    url: String,
    /// A call to it has timed out, so those with more patience, such as a watch, need not wait for it either.
    silent: Notify,
}

impl Manager {
    pub fn new(replicas: Vec<String>, fleet_token: Secret) -> Result<Self, reqwest::Error> {
        let http = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).build()?;
        let replicas = replicas.into_iter().map(|url| Replica { url, silent: Notify::new() }).collect();
        Ok(Self { http, replicas, preferred: AtomicUsize::new(0), fleet_token })
    }

    pub async fn login(&self, login: &Login) -> Result<Admission, Failure> {
        self.call(control::LOGIN, login, SLOW_CALL_TIMEOUT).await
    }

    pub async fn renew(&self, handle: Secret) -> Result<Admission, Failure> {
        self.call(control::RENEW, &Renew { handle }, CALL_TIMEOUT).await
    }

    pub async fn watch(&self, watch: &Watch) -> Result<DesiredState, Failure> {
        self.call(control::WATCH, watch, SLOW_CALL_TIMEOUT).await
    }

    pub async fn report(&self, report: &Report) -> Result<(), Failure> {
        self.call(control::REPORT, report, CALL_TIMEOUT).await
    }

    pub async fn audit(&self, batch: &Batch) -> Result<(), Failure> {
        self.call(control::AUDIT, batch, SLOW_CALL_TIMEOUT).await
    }

    pub async fn verdict(&self, handle: &Secret) -> Result<VerdictReply, Failure> {
        self.send(verdict::PATH, |url| self.http.get(url).bearer_auth(handle.expose()).timeout(CALL_TIMEOUT)).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &(impl Serialize + Sync),
        timeout: Duration,
    ) -> Result<T, Failure> {
        self.send(path, |url| self.http.post(url).bearer_auth(self.fleet_token.expose()).timeout(timeout).json(body))
            .await
    }

    /// Every call is safe to repeat, so one that a replica cannot answer goes to the next.
    async fn send<T: DeserializeOwned>(
        &self,
        path: &str,
        request: impl Fn(String) -> reqwest::RequestBuilder,
    ) -> Result<T, Failure> {
        let mut failure = Failure::new(FailureKind::Unavailable, "the manager cannot be reached; try again shortly");
        let replicas = self.replicas.iter().enumerate().cycle();
        let mut replicas = replicas.skip(self.preferred.load(Ordering::Relaxed)).take(self.replicas.len()).peekable();
        while let Some((index, replica)) = replicas.next() {
            let url = format!("{}{path}", replica.url.trim_end_matches('/'));
            let answer = tokio::select! {
                answer = answer(request(url)) => answer,
                () = replica.silent.notified(), if replicas.peek().is_some() => continue,
            };
            match answer {
                Ok(Err(refusal)) if refusal.kind == FailureKind::Unavailable => failure = refusal,
                Ok(answer) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
                Err(error) => {
                    tracing::debug!(replica = replica.url, path, %error, "a manager did not answer");
                    if error.is_timeout() {
                        replica.silent.notify_waiters();
                    }
                }
            }
        }
        Err(failure)
    }
}

async fn answer<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> reqwest::Result<Result<T, Failure>> {
    let response = request.send().await?;
    // These come from the HTTP layer, with no `Failure` in them.
    if matches!(response.status(), StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY) {
        let message = format!("the manager refused the request: {}", response.status());
        return Ok(Err(Failure::new(FailureKind::Invalid, message)));
    }
    Ok(if response.status().is_success() { Ok(response.json().await?) } else { Err(response.json().await?) })
}
