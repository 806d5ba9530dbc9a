//! The verdict cache: each principal's verdict is asked of a manager, and serves for a minute or until it is voided.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use moka::sync::Cache;
use parking_lot::Mutex;
use qod_policy::{Name, Verdict};
use qod_protocol::handle::Principal;
use qod_protocol::node::Source;
use qod_protocol::verdict::{PATH, VerdictReply};
use qod_protocol::{Failure, FailureKind};

use super::handles::Handle;

const REFRESH_PAUSE: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PRINCIPALS: u64 = 10_000;
const REPLY_BYTES: u64 = 256 << 20;
/// How often a statement asks again because the policy changed while it was asking.
const ATTEMPTS: usize = 10;

pub struct Verdicts {
    cache: Cache<Principal, Arc<Entry>>,
    /// A verdict in use is fetched again in the background from half this age on, so that no statement waits for the
    /// manager and none notices its restart.
    lifetime: Duration,
    voided: Mutex<Voided>,
    agent: ureq::Agent,
    urls: Vec<String>,
    /// The manager that answered last.
    preferred: AtomicUsize,
    /// The addresses of this node's sources. A verdict's grants on an alias are not for what it stood for before.
    attached: Vec<(Name, String)>,
}

#[derive(Default)]
struct Voided {
    below_version: u64,
    times: u64,
}

#[derive(Clone)]
pub struct Versioned {
    pub verdict: Arc<Verdict>,
    pub version: u64,
    pub digest: u64,
}

struct Entry {
    answer: Versioned,
    /// Both are taken before the manager is asked, so that a slow reply cannot outlive its time or a voiding.
    asked: Instant,
    times_voided: u64,
    refresh_at: Mutex<Instant>,
}

impl Verdicts {
    pub fn new(urls: Vec<String>, lifetime: Duration, sources: &[Source]) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(FETCH_TIMEOUT))
            // A kept socket would be found dead after each restart of a manager.
            .max_idle_connections(0);
        Self {
            cache: Cache::builder().max_capacity(PRINCIPALS).time_to_live(lifetime).build(),
            lifetime,
            voided: Mutex::default(),
            agent: config.build().into(),
            urls: urls.iter().map(|url| format!("{}{PATH}", url.trim_end_matches('/'))).collect(),
            preferred: AtomicUsize::new(0),
            attached: sources.iter().map(Source::address).collect(),
        }
    }

    pub fn get(self: &Arc<Self>, handle: &Arc<Handle>) -> Result<Versioned, Failure> {
        let principal = &handle.claims().principal;
        for _ in 0..ATTEMPTS {
            let entry =
                self.cache.try_get_with_by_ref(principal, || self.fetch(handle)).map_err(Arc::unwrap_or_clone)?;
            if self.is_good(&entry) {
                self.refresh_if_due(&entry, handle);
                return Ok(entry.answer.clone());
            }
            self.cache.invalidate(principal);
        }
        Err(Failure::new(FailureKind::Unavailable, "access rules are changing; try again"))
    }

    pub fn void_below(&self, version: u64) {
        let mut voided = self.voided.lock();
        *voided = Voided { below_version: voided.below_version.max(version), times: voided.times + 1 };
    }

    /// What was asked after the last voiding is good whatever its version, as a restored control store starts lower.
    fn is_good(&self, entry: &Entry) -> bool {
        let voided = self.voided.lock();
        entry.asked.elapsed() < self.lifetime
            && (entry.answer.version >= voided.below_version || entry.times_voided == voided.times)
    }

    fn refresh_if_due(self: &Arc<Self>, entry: &Entry, handle: &Arc<Handle>) {
        let (mut refresh_at, now) = (entry.refresh_at.lock(), Instant::now());
        if now < *refresh_at {
            return;
        }
        *refresh_at = now + REFRESH_PAUSE;
        let (verdicts, handle) = (self.clone(), handle.clone());
        let _ = super::spawn("qod-refresh", move || {
            let principal = &handle.claims().principal;
            match verdicts.fetch(&handle) {
                Ok(entry) => verdicts.cache.insert(principal.clone(), entry),
                Err(failure) if failure.kind == FailureKind::Unavailable => {}
                Err(_) => verdicts.cache.invalidate(principal),
            }
        });
    }

    fn fetch(&self, handle: &Handle) -> Result<Arc<Entry>, Failure> {
        let (asked, times_voided) = (Instant::now(), self.voided.lock().times);
        let first = self.preferred.load(Ordering::Relaxed);
        for (index, url) in self.urls.iter().enumerate().cycle().skip(first).take(self.urls.len()) {
            match self.ask(url, handle) {
                Ok(Ok(mut reply)) => {
                    let (version, digest) = (reply.policy_version, reply.digest());
                    if let Some(sources) = &mut reply.verdict.source_addresses {
                        sources.retain(|source| self.attached.contains(source));
                    }
                    self.preferred.store(index, Ordering::Relaxed);
                    let refresh_at = Mutex::new(asked + self.lifetime / 2);
                    return Ok(Arc::new(Entry {
                        answer: Versioned { verdict: Arc::new(reply.verdict), version, digest },
                        asked,
                        times_voided,
                        refresh_at,
                    }));
                }
                Ok(Err(refusal)) if matches!(refusal.kind, FailureKind::Unauthenticated | FailureKind::Denied) => {
                    return Err(refusal);
                }
                Ok(Err(failure)) => eprintln!("no verdict from {url}: {failure}"),
                Err(error) => eprintln!("no verdict from {url}: {error}"),
            }
        }
        Err(Failure::new(FailureKind::Unavailable, "no manager answers, so access cannot be checked; try again"))
    }

    fn ask(&self, url: &str, handle: &Handle) -> Result<Result<VerdictReply, Failure>, ureq::Error> {
        let bearer = format!("Bearer {}", handle.token().expose());
        let mut response = self.agent.get(url).header("authorization", bearer).call()?;
        let granted = response.status().is_success();
        let body = response.body_mut().with_config().limit(REPLY_BYTES);
        Ok(if granted { Ok(body.read_json()?) } else { Err(body.read_json()?) })
    }
}
