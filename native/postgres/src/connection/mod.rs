//! One session with the server.

mod execute;
mod plan;
mod server;
mod socket;
mod tls;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::error::{DbError, Severity};

pub(crate) use self::execute::Request;
pub(crate) use self::server::Server;
use crate::error::explain;
use crate::{Error, ErrorKind};

const CANCEL_ATTEMPTS: usize = 5;
const CANCEL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Connection {
    /// Dropped before `plans`, which would otherwise close their statements one by one.
    client: Client,
    plans: plan::Plans,
    server: Arc<Server>,
    route: socket::Route,
    allowance: socket::Allowance,
    reused: bool,
    /// Dropping it ends the task that drives the socket.
    _driver: oneshot::Sender<()>,
}

/// A failed attempt.
pub(crate) struct Failure {
    pub error: Error,
    pub remedy: Remedy,
}

#[derive(Clone, Copy)]
pub(crate) enum Remedy {
    /// The error stands, and the connection is clean.
    Report,
    /// The error stands, and the connection is lost or still busy.
    Discard,
    /// Nothing took effect. A remembered plan may be to blame, and has been forgotten.
    Replan,
    /// Nothing took effect, and the connection is of no more use.
    Reconnect,
}

impl Connection {
    pub fn server(&self) -> &Arc<Server> {
        &self.server
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn is_reused(&self) -> bool {
        self.reused
    }

    /// Readies a connection that has been in the pool.
    pub fn reuse(&mut self) {
        self.reused = true;
        self.allowance.renew(0);
        self.expire_plans();
    }

    pub async fn ping(&self, patience: Duration) -> Result<(), Error> {
        let cause = match timeout(patience, self.client.batch_execute("SELECT 1")).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => explain(&error),
            Err(_) => format!("no answer to a query within {} ms", patience.as_millis()),
        };
        Err(self.server.unavailable(&cause))
    }

    /// Stops whatever is running, and closes. A request to cancel is lost when it overtakes its
    /// statement, so it is repeated; it may also come late, so the connection is never used again.
    pub async fn abandon(self) {
        let mut idle = pin!(self.client.check_connection());
        for _ in 0..CANCEL_ATTEMPTS {
            let cancel = self.route.cancel(self.client.cancel_token());
            let _ = timeout(self.server.config.timeout(), cancel).await;
            if timeout(CANCEL_INTERVAL, &mut idle).await.is_ok() {
                return;
            }
        }
    }
}

/// The server's refusal of a statement, after which the session goes on.
fn refusal(error: &tokio_postgres::Error) -> Option<&DbError> {
    error.as_db_error().filter(|answer| {
        let fatal = matches!(answer.parsed_severity(), Some(Severity::Fatal | Severity::Panic));
        // PgBouncer reports a lost server as an error of class 08.
        !fatal && !answer.code().code().starts_with("08")
    })
}

impl Failure {
    fn of(kind: ErrorKind, cause: &tokio_postgres::Error, remedy: Remedy) -> Failure {
        Failure { error: kind.because(explain(cause)), remedy }
    }
}
