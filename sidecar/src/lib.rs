//! The front door of a host: it authenticates clients, routes their statements, streams the results, and runs the
//! host's nodes. A statement flows one way: wire, session, router, link.
#![forbid(unsafe_code)]

mod config;
mod control;
mod flight;
pub mod link;
pub mod nodes;
mod peers;
mod quack;
mod router;
pub mod session;
mod workbench;

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::config::{Config, Duty, Peering};
use self::control::{Manager, Standing};
use self::nodes::{Nodes, NodesConfig};
use self::peers::{Member, Peers, Reception, Visitors};
use self::router::{Reach, Router};
use self::session::Gateway;
pub use self::workbench::Workbench;

/// How long a node that is to be replaced may take over its statements and transactions.
const NODE_DRAIN: Duration = Duration::from_secs(60);
/// How long connections get to deliver their last replies.
const FAREWELL: Duration = Duration::from_secs(1);

/// Why a sidecar could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the TLS certificate or key is not usable: {0}")]
    Tls(String),
    #[error("cannot join the fleet: {0}")]
    Join(String),
    #[error("the sidecar could not start: {0}")]
    Io(#[from] std::io::Error),
}

/// Starts serving. The task ends once `config.shutdown` has fired, statements have drained and the nodes have stopped.
pub async fn start(config: Config) -> Result<tokio::task::JoinHandle<()>, Error> {
    let tls = tls(&config).map_err(|error| Error::Tls(error.to_string()))?;
    std::fs::create_dir_all(&config.run_folder)?;
    let stopped = CancellationToken::new();
    let (member, managers) = join(&config, &stopped).await?;
    let manager = Manager::new(managers.clone(), config.fleet_token).map_err(std::io::Error::other)?;
    let nodes = Nodes::new(NodesConfig {
        engine: config.engine,
        directory: config.run_folder.clone(),
        verdict_urls: managers,
        drain_timeout: NODE_DRAIN,
    });
    let peers = Peers::new(member.clone());
    let router = Router::new(Reach { host: config.host.as_str().into(), nodes: nodes.clone(), peers: peers.clone() });
    let gateway = Arc::new(Gateway::new(manager, router, peers, config.run_folder));

    let address = config.peering.as_ref().map(|peering| peering.address.clone());
    let standing = Standing { host: config.host, address, duty: config.duty, leaving: config.shutdown.clone() };
    let ((flight, flight_visitors), (quack, quack_visitors)) = (Visitors::channel(), Visitors::channel());
    if let Some((member, peering)) = member.zip(config.peering) {
        let reception = Reception { tls: member.acceptor.clone(), nodes: nodes.clone(), flight, quack };
        tokio::spawn(reception.serve(peering.listener, stopped.clone()));
        tokio::spawn(stopped.clone().run_until_cancelled_owned(async move { member.renew().await }));
    }

    // The wires stay open while statements drain, so that results can be fetched and transactions committed.
    let (wires, drained) = (TaskTracker::new(), CancellationToken::new());
    let flight_tls = (!config.plain_flight).then(|| tls.clone());
    config.workbench.open(&gateway, config.flight.local_addr()?, !config.plain_flight, config.quack.local_addr()?);
    wires.spawn(flight::serve(config.flight, flight_visitors, flight_tls, gateway.clone(), drained.clone()));
    wires.spawn(quack::serve(config.quack, quack_visitors, tls, config.plain_quack, gateway.clone(), drained.clone()));
    wires.close();

    Ok(tokio::spawn(async move {
        let _stopped = stopped.drop_guard();
        let stop = async {
            config.shutdown.cancelled().await;
            gateway.drain(config.drain).await;
            drained.cancel();
            let _ = tokio::join!(tokio::time::timeout(FAREWELL, wires.wait()), nodes.shutdown());
        };
        let upkeep = futures::future::join(control::follow(&standing, &gateway, &nodes), gateway.sweep());
        tokio::join!(stop, drained.run_until_cancelled(upkeep), gateway.audit.ship(&gateway.manager, drained.clone()));
    }))
}

/// This host's membership, if it is to have one, and the URLs at which it and its nodes reach the managers.
async fn join(config: &Config, stopped: &CancellationToken) -> Result<(Option<Arc<Member>>, Vec<String>), Error> {
    let Some(peering) = &config.peering else { return Ok((None, config.managers.clone())) };
    let member = Member::join(&config.host, &config.managers, &config.fleet_token, &peering.authority).await;
    let member = Arc::new(member.map_err(|error| Error::Join(error.to_string()))?);
    let relays = config.managers.iter().map(|address| peers::relay(member.clone(), address.clone(), stopped.clone()));
    let urls = futures::future::try_join_all(relays).await?;
    Ok((Some(member), urls))
}

fn tls(config: &Config) -> Result<rustls::ServerConfig, tower::BoxError> {
    let chain = CertificateDer::pem_slice_iter(config.certificate.as_bytes()).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(config.key.expose().as_bytes())?;
    let provider = rustls::crypto::CryptoProvider::get_default().ok_or("the process has no TLS provider")?;
    let builder = rustls::ServerConfig::builder_with_provider(provider.clone());
    Ok(builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?)
}
