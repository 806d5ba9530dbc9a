//! Calls the manager's REST API as someone, and turns its refusals into messages.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use qod_protocol::Secret;
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use url::Url;

use crate::login::{self, Saved};
use crate::table::printable;
use crate::tls;

pub const DEFAULT_URL: &str = "http://127.0.0.1:20900";

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Connection", after_help = login::SECRETS_HELP)]
pub struct Options {
    /// The manager [default: that of the saved login, or http://127.0.0.1:20900]
    #[arg(long, env = "QOD_URL")]
    url: Option<Url>,
    /// The user to act as
    #[arg(long = "as", env = "QOD_USER", value_name = "USER")]
    user: Option<String>,
    /// The tenant that this user or token belongs to; none for a superuser
    #[arg(long = "as-tenant", env = "QOD_USER_TENANT", value_name = "TENANT")]
    user_tenant: Option<String>,
    /// A PEM certificate to trust besides the system's
    #[arg(long, env = "QOD_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

pub struct Client {
    pub url: Url,
    /// The caller's own tenant; none for a superuser.
    pub tenant: Option<String>,
    authorization: Option<Secret>,
    http: reqwest::Client,
}

impl Options {
    pub fn connect(self) -> Result<Client> {
        let given = login::authorization(self.user.as_deref())?;
        let saved = if given.is_none() || self.url.is_none() { Saved::load()? } else { None };
        let url = self.url.or_else(|| Some(saved.as_ref()?.url.clone())).map_or_else(|| DEFAULT_URL.parse(), Ok)?;
        let (authorization, tenant) = match (given, &saved) {
            (Some(given), _) => (given, self.user_tenant),
            (None, Some(saved)) => (saved.authorization(&url)?, saved.tenant.clone()),
            (None, None) => bail!(login::NOT_LOGGED_IN),
        };
        Client::new(url, tenant, Some(authorization), self.tls_ca.or_else(|| saved?.tls_ca).as_deref())
    }
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Client {
    pub fn new(url: Url, tenant: Option<String>, authorization: Option<Secret>, tls_ca: Option<&Path>) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "the manager's URL starts with http:// or https://");
        let trusted = tls::certificates(tls_ca)?;
        let http = reqwest::Client::builder()
            .tls_certs_merge(trusted.iter().map(|der| Certificate::from_der(der)).collect::<Result<Vec<_>, _>>()?)
            .connect_timeout(Duration::from_secs(15))
            .redirect(redirect::Policy::none())
            .build()?;
        Ok(Self { url, tenant, authorization, http })
    }

    /// Each segment is escaped, so a name cannot reach another route.
    pub fn url_of(&self, segments: &[&str]) -> Result<Url> {
        if let Some(name) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            bail!("`{name}` cannot be a name");
        }
        let mut url = self.url.clone();
        url.path_segments_mut().ok().context("the manager's URL has no host")?.pop_if_empty().extend(segments);
        Ok(url)
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder> {
        let url = self.url_of(segments)?;
        let headers = [
            ("authorization", self.authorization.as_ref().map(Secret::expose)),
            ("x-qod-tenant", self.tenant.as_deref()),
        ];
        let given = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Ok(given.fold(self.http.request(method, url), |request, (name, value)| request.header(name, value)))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.accept(self.exchange(request).await?).await
    }

    /// The reply, whatever its status.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            anyhow!("cannot reach the manager at {}: {cause}\ncheck that it runs there, or set QOD_URL", self.url)
        })
    }

    /// Turns a refusal into an error.
    pub async fn accept(&self, reply: Response) -> Result<Response> {
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let Ok(Refusal { message }) = reply.json().await else {
            bail!("{} answered {status}, and not as a qod manager does", self.url)
        };
        let advice = match (&self.authorization, &self.tenant) {
            _ if status == StatusCode::PRECONDITION_FAILED => "\nto overwrite what is there, give --if-match '*'",
            _ if status != StatusCode::UNAUTHORIZED => "",
            (Some(header), _) if header.expose().starts_with("Bearer") => "\nrun `qod login`",
            (Some(_), None) => "\nif this user belongs to a tenant, name it with --as-tenant or QOD_USER_TENANT",
            (None, None) => "\nif this user belongs to a tenant, name it with --tenant",
            _ => "",
        };
        bail!("{}{advice}", printable(&message))
    }
}
