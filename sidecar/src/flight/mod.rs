//! The Flight SQL wire: turns gRPC calls into calls on a [`Session`], and its results into Flight messages.

mod actions;
mod autocommit;
mod catalog;
mod connection;
mod forward;
mod ipc;
mod keys;
mod messages;
mod options;
mod prepared;
mod server;
mod service;
mod sql_info;
mod statements;
mod status;
mod tickets;
mod type_info;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use uuid::Uuid;

pub use self::ipc::encapsulate;
pub use self::server::serve;
use self::status::{Error, Result};
use self::tickets::Tickets;
use crate::session::{Gateway, Session};

/// What all Flight connections share.
struct Door {
    gateway: Arc<Gateway>,
    tickets: Tickets,
}

/// One gRPC call.
struct Call {
    door: Arc<Door>,
    /// A few calls are answered without a session; the others report why there is none.
    session: Result<Arc<Session>>,
    /// Calls arrive in the order in which they were sent, and may then overtake each other.
    arrived: Instant,
    /// The statement that the call ran, which the response's headers name.
    statement: OnceLock<Uuid>,
}

impl Call {
    fn session(&self) -> Result<&Arc<Session>> {
        self.session.as_ref().map_err(Error::clone)
    }

    fn statement_id(&self) -> Uuid {
        *self.statement.get_or_init(Uuid::now_v7)
    }
}
