//! The Quack wire: turns the messages of DuckDB's own client into calls on a [`Session`].

mod catalog;
mod codec;
mod forward;
mod inserts;
mod listing;
mod recognize;
mod repeats;
mod results;
mod server;

use std::net::IpAddr;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use arrow_flight::utils::batches_to_flight_data;
use bytes::Bytes;
use futures::{StreamExt, stream};
use qod_protocol::audit::Wire;
use qod_protocol::control::{Credential, Login};
use qod_protocol::link::{ArrowMessage, Encoding, Ingest, IngestMode};
use qod_protocol::{Failure, FailureKind};

use self::catalog::Catalog;
use self::codec::{Reply, Request};
use self::inserts::Inserts;
use self::recognize::{Recognized, recognize};
use self::repeats::{Answer, Repeats};
use self::results::Results;
use self::server::Socket;
pub use self::server::serve;
use crate::router::Hint;
use crate::session::{Gateway, Session, internal};

/// What is kept for each Quack session.
#[derive(Default)]
struct Client {
    catalog: Catalog,
    results: Results,
    repeats: Repeats,
    inserts: Inserts,
}

impl From<codec::Error> for Failure {
    fn from(error: codec::Error) -> Self {
        let kind = if error == codec::Error::TooLarge { FailureKind::Exhausted } else { FailureKind::Invalid };
        Self::new(kind, error.to_string())
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        Self::Error(failure.message)
    }
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

/// The session that a message names, or `None` for one that opens a session.
fn session_of(gateway: &Gateway, start_of_body: &[u8]) -> Result<Option<Arc<Session>>, Failure> {
    let connection = Some(codec::decode_header(start_of_body)?.connection).filter(|id| !id.is_empty());
    connection.map(|id| gateway.session(id, Wire::Quack)).transpose()
}

async fn answer(
    gateway: &Arc<Gateway>,
    session: Option<Arc<Session>>,
    body: Bytes,
    socket: &Arc<Socket>,
) -> Result<Reply, Failure> {
    let most_bytes = session.as_ref().map_or(0, |session| session.limits().message_bytes as usize);
    let (header, request) = codec::decode(&body, most_bytes)?;
    if let Request::Connect { token } = request {
        let session = gateway.login(login(token, socket.guest.address())?).await?;
        socket.guest.admit(&session.principal().tenant).inspect_err(|_| session.close())?;
        return Ok(Reply::Connected { connection: session.token().to_owned() });
    }
    let session =
        session.ok_or_else(|| Failure::new(FailureKind::Unauthenticated, "the message names no connection"))?;
    let client = session.wire_state::<Client>();
    match request {
        Request::Prepare { sql } => {
            session.check_size(sql)?;
            let may_write = Hint::of(sql).may_write;
            let work = prepare(session, client.clone(), sql.to_owned(), header.query);
            if may_write && header.query.is_some() {
                Ok(client.repeats.statement(&body, socket, work).await)
            } else {
                work.await.map(|Answer(reply, _)| reply)
            }
        }
        Request::Append { schema, table, columns } => {
            let part = append(session, client.clone(), schema.to_owned(), table.to_owned(), columns);
            let (counter, query) = (client.clone(), header.query);
            let work = async move {
                counter.inserts.add_committed(query, part.await?);
                Ok(Reply::Success.into())
            };
            Ok(client.repeats.append(&body, socket, work).await)
        }
        Request::Fetch { result } => client.results.fetch(result).await,
        Request::Disconnect | Request::Connect { .. } => {
            session.close();
            Ok(Reply::Success)
        }
    }
}

/// The token is form-encoded. No part of it is quoted in an error, as a stray `&` turns a password into a key.
fn login(token: &str, client: IpAddr) -> Result<Login, Failure> {
    let fields: Vec<_> = form_urlencoded::parse(token.trim().as_bytes()).collect();
    let find = |name: &str| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value);
    let need = |name: &str| {
        let form = "tenant=…&pool=…&user=…&password=… (or token=… in place of the last two)";
        let missing =
            || Failure::new(FailureKind::Unauthenticated, format!("the TOKEN has no {name}; its form is {form}"));
        find(name).ok_or_else(missing)
    };
    let (tenant, pool) = (need("tenant")?.to_owned(), need("pool")?.to_owned());
    let credential = match find("token") {
        Some(token) => Credential::Token(token.into()),
        None => Credential::Password { user: need("user")?.to_owned(), password: need("password")?.into() },
    };
    let superuser = find("superuser").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Ok(Login { tenant, pool, superuser, credential, wire: Wire::Quack, client: Some(client) })
}

async fn prepare(
    session: Arc<Session>,
    client: Arc<Client>,
    sql: String,
    query: Option<u64>,
) -> Result<Answer, Failure> {
    let Client { catalog, results, .. } = &*client;
    results.close_abandoned(&session);
    let recognized = recognize(&sql);
    let from_catalog = catalog.follow_transaction(&recognized, query);
    let listed = |rows| Answer::from(Reply::Prepared { rows, more: None });
    let run = |repaired: Option<String>| session.execute(repaired.unwrap_or_else(|| sql.clone()), Encoding::Chunks);
    let cursor = match recognized {
        Recognized::ListSchemas => return listing::schemas(&session).await.map(listed),
        Recognized::ListTables => return catalog.tables(&session).await.map(listed),
        Recognized::Definition(definition) if from_catalog => catalog.define(&session, definition).await?,
        Recognized::Scan { items, table } => run(catalog.scan(&session, &items, table)?).await?,
        Recognized::ViewScan { name } => run(catalog.view_scan(&session, name)).await?,
        _ => run(None).await?,
    };
    let access = cursor.access.clone();
    Ok(Answer(results.open(cursor).await?, Some(access)))
}

/// Gives the number of rows committed: none if the session's open transaction holds them.
async fn append(
    session: Arc<Session>,
    client: Arc<Client>,
    schema: String,
    table: String,
    columns: Vec<(Field, ArrayRef)>,
) -> Result<u64, Failure> {
    client.results.close_abandoned(&session);
    let names = client.catalog.column_names(&session, &schema, &table, columns.len()).await?;
    let named = columns.into_iter().zip(names).map(|((field, array), name)| (field.with_name(name), array));
    let (fields, arrays): (Vec<_>, _) = named.unzip();
    let batch = RecordBatch::try_new(Schema::new(fields).into(), arrays).map_err(internal)?;
    let messages = batches_to_flight_data(&batch.schema(), vec![batch]).map_err(internal)?;
    let upload = stream::iter(messages).map(|data| Ok(ArrowMessage { header: data.data_header, body: data.data_body }));
    let (catalog, schema) = (Some(session.home().0), Some(schema));
    let rows = session
        .ingest(Ingest { catalog, schema, table, temporary: false, mode: IngestMode::Append }, upload.boxed())
        .await?;
    Ok(if session.in_transaction() { 0 } else { rows })
}
