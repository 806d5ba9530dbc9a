//! Accepts connections and serves HTTP/2 on each. A call is authenticated before its messages are read.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use qod_listener::{ANONYMOUS_MESSAGE_BYTES, Guest};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tower::{BoxError, ServiceExt};

use super::connection::{self, Connection};
use super::status::oversized;
use super::{Call, Door, Error, Tickets};
use crate::peers::Visitors;
use crate::session::Gateway;

/// How often a silent client is pinged, and how long it has to answer.
const KEEP_ALIVE: Duration = Duration::from_secs(60);
const UPLOAD_WINDOW: u32 = 4 << 20;
const FRAME_BYTES: u32 = 256 << 10;
const CALLS_PER_CONNECTION: u32 = 1024;

/// Serves until `stop`. Without `tls`, clients speak plain HTTP/2.
pub async fn serve(
    listener: TcpListener,
    visitors: Visitors,
    tls: Option<rustls::ServerConfig>,
    gateway: Arc<Gateway>,
    stop: CancellationToken,
) {
    let tls = tls.map(|mut config| {
        config.alpn_protocols = vec![b"h2".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    });
    let door = Arc::new(Door { gateway, tickets: Tickets::default() });
    let clients = qod_listener::serve(listener, stop.clone(), |stream, guest| {
        let (tls, door) = (tls.clone(), door.clone());
        async move {
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, guest, door).await,
                None => converse(stream, guest, door).await,
            }
        }
    });
    let visitors = visitors.serve(&stop, |visitor, guest| converse(visitor.stream, guest, door.clone()));
    tokio::join!(clients, visitors, stop.run_until_cancelled(door.tickets.expire()));
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, guest: Guest, door: Arc<Door>) -> Result<(), BoxError> {
    let connection = Arc::new(Connection::new(door, guest.clone()));
    let mut settings = qod_listener::http2_settings();
    settings
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE)
        .initial_stream_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(4 * UPLOAD_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(CALLS_PER_CONNECTION);
    Box::pin(guest.serve_http2(stream, &settings, |request| answer(connection.clone(), request, Instant::now()))).await
}

async fn answer(
    connection: Arc<Connection>,
    request: Request<Incoming>,
    arrived: Instant,
) -> Result<Response<Body>, Infallible> {
    let handshake = request.uri().path().ends_with("/Handshake");
    let gateway = &connection.door.gateway;
    if let Some(token) = connection::named_session(request.headers(), handshake)
        && let Some(owner) = gateway.peers.owner(token).await
    {
        let response = connection.forwards.send(gateway, owner, &connection.guest, request).await;
        return Ok(response.unwrap_or_else(|failure| Status::from(Error::from(failure)).into_http()));
    }
    let caller = connection.identify(request.headers(), handshake).await;
    let (session, issued) = match caller {
        Ok(Some(caller)) => (Ok(caller.session), caller.needs_token),
        Ok(None) => (Err(connection::no_credentials()), false),
        // Arrow C++ hides a refusal that arrives before it has closed its side of the handshake.
        Err(error) if handshake => (Err(error), false),
        // One action needs no session: closing a statement.
        Err(error) if request.uri().path().ends_with("/DoAction") => (Err(error), false),
        Err(error) => return Ok(Status::from(error).into_http()),
    };
    let limit = session.as_ref().map_or(ANONYMOUS_MESSAGE_BYTES, |session| session.limits().message_bytes as usize);
    let call = Arc::new(Call { door: connection.door.clone(), session, arrived, statement: OnceLock::new() });
    let server = FlightServiceServer::from_arc(call.clone()).max_decoding_message_size(limit);
    let mut response = server.oneshot(request).await?;
    if call.session.is_ok()
        && let Some(failure) = Status::from_header_map(response.headers()).as_ref().and_then(oversized)
    {
        response = Status::from(Error::from(failure)).into_http();
    }

    if let (Ok(session), true) = (&call.session, issued) {
        connection::issue_token(session, response.headers_mut());
    }
    if let Some(id) = call.statement.get().and_then(|id| HeaderValue::try_from(id.to_string()).ok()) {
        response.headers_mut().insert("x-qod-statement-id", id);
    }
    Ok(response)
}
