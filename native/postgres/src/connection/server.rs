//! Logging in.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Connection;
use super::socket::{Allowance, Route};
use super::tls::Tls;
use crate::error::explain;
use crate::{Config, Error, ErrorKind};

/// How long a dropped connection has for saying goodbye.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// What the connections of one pool share.
pub(crate) struct Server {
    pub config: Config,
    /// The user-defined types that queries have met, when prepared statements are off.
    pub(super) custom_types: Mutex<HashSet<Type>>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Server {
    pub fn new(config: Config) -> Server {
        Server { config, custom_types: Mutex::default() }
    }

    pub async fn connect(self: &Arc<Self>) -> Result<Connection, Error> {
        self.log_in_promptly().await.map_err(|cause| self.not_connected(&cause))
    }

    /// Logs in beside the pool. A server with no room for one more is alive all the same.
    pub async fn probe(self: &Arc<Self>) -> Result<(), Error> {
        let is_full = |cause: &Cause| {
            let code = cause.downcast_ref().and_then(tokio_postgres::Error::code);
            code == Some(&SqlState::TOO_MANY_CONNECTIONS)
        };
        match self.log_in_promptly().await {
            Err(cause) if !is_full(&cause) => Err(self.not_connected(&cause)),
            _ => Ok(()),
        }
    }

    pub(super) fn unavailable(&self, cause: &str) -> Error {
        let place = self.config.address().map(|_| format!(" at {}", self.config.server.trim()));
        let place = place.unwrap_or_default();
        ErrorKind::Unavailable.because(format!("PostgreSQL{place} is not available: {cause}"))
    }

    fn not_connected(&self, cause: &Cause) -> Error {
        self.unavailable(&cause.downcast_ref().map_or_else(|| cause.to_string(), explain))
    }

    async fn log_in_promptly(self: &Arc<Self>) -> Result<Connection, Cause> {
        let limit = self.config.connect_timeout;
        // Boxed, so that the futures of calls that do not log in stay small.
        let outcome = timeout(self.config.timeout(), Box::pin(self.log_in())).await;
        outcome.map_err(|_| format!("no answer within connect_timeout ({limit} ms)"))?
    }

    async fn log_in(self: &Arc<Self>) -> Result<Connection, Cause> {
        let config = &self.config;
        let address = config.validate().and_then(|()| config.address());
        let (host, port) = address.map_err(|(field, message)| format!("`{field}` {message}"))?;
        let (server, host_name) = (Arc::clone(self), host.to_owned());
        let read_files = move || -> Result<_, String> {
            let Config { password, ssl, .. } = &server.config;
            Ok((emqx_agent_files::secret("password", password)?, Tls::load(ssl, &host_name)?))
        };
        let (password, tls) = tokio::task::spawn_blocking(read_files).await??;

        let allowance = Allowance::new();
        let (route, socket) = Route::open(host, port, tls, allowance.clone()).await?;
        let (client, driver) = tokio_postgres::Config::new()
            .application_name("emqx_agent")
            .dbname(&config.database)
            .user(&config.username)
            .password(password)
            .ssl_mode(if config.ssl.enable { SslMode::Require } else { SslMode::Disable })
            .connect_raw(socket, route.tls.connector())
            .await?;

        let (_driver, dropped) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = driver => {}
                () = async { _ = dropped.await; sleep(CLOSING_TIME).await } => {}
            }
        });
        let (plans, server) = (Default::default(), Arc::clone(self));
        Ok(Connection { client, plans, server, route, allowance, reused: false, _driver })
    }
}
