//! The pool, and what a call does about a connection that lets it down.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{
    self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult, Timeouts,
};
use serde_json::Value;

use crate::config::MAX_POOL_SIZE;
use crate::connection::{Connection, Failure, Remedy, Request, Server};
use crate::{Config, Error, ErrorKind, Query};

/// A connection that has rested this long is tried before use: a firewall may have forgotten it.
const TRUSTED_IDLE: Duration = Duration::from_secs(5);
const IDLE_PING_TIMEOUT: Duration = Duration::from_secs(2);

/// Connections to one database, opened as they are needed and closed with the last clone.
///
/// Calls have no time limit of their own. Dropping one cancels its statement on the server.
#[derive(Clone)]
pub struct Pool {
    connections: managed::Pool<Connector>,
}

impl Pool {
    /// Does no I/O. With a `config` that is not valid, every call says what is wrong with it.
    pub fn new(config: Config) -> Pool {
        let size = config.pool_size.clamp(1, MAX_POOL_SIZE);
        let connections = managed::Pool::builder(Connector(Arc::new(Server::new(config))))
            .max_size(size)
            .queue_mode(QueueMode::Lifo)
            .build()
            .expect("only a pool with time-outs can fail to build");
        Pool { connections }
    }

    /// Asks the server now. When no pooled connection is free and alive, a new login decides.
    pub async fn check(&self) -> Result<(), Error> {
        let server = &self.connections.manager().0;
        let at_once = Timeouts { wait: Some(Duration::ZERO), ..Timeouts::default() };
        match self.connections.timeout_get(&at_once).await {
            Ok(connection) => {
                let mut lease = Lease(Some(connection));
                let answer = lease.connection().ping(server.config.timeout()).await;
                if answer.is_ok() || !lease.connection().is_closed() {
                    return answer.inspect(|()| lease.give_back());
                }
            }
            Err(PoolError::Backend(error)) => return Err(error),
            Err(_all_busy) => {}
        }
        server.probe().await
    }

    /// The JSON Schema of the query's arguments, by the types that the server gives them now.
    pub async fn describe(&self, query: &Query) -> Result<Value, Error> {
        let mut lease = self.lease().await?;
        loop {
            match lease.connection().describe(query).await {
                Ok(plan) => {
                    lease.give_back();
                    return Ok(query.schema(&plan.types));
                }
                Err(failure) => lease = lease.recover(failure).await?,
            }
        }
    }

    /// Runs the query, giving `{"rows": […], "row_count": n}` in at most `max_result_bytes` of
    /// JSON. With `read_only`, the server refuses any write.
    pub async fn run(
        &self,
        query: &Query,
        args: &Value,
        max_result_bytes: usize,
        read_only: bool,
    ) -> Result<Value, Error> {
        let request = Request { query, values: query.values(args)?, max_result_bytes, read_only };
        let mut lease = self.lease().await?;
        loop {
            match lease.connection().run(&request).await {
                Ok(result) => {
                    lease.give_back();
                    return Ok(result);
                }
                Err(failure) => lease = lease.recover(failure).await?,
            }
        }
    }

    async fn lease(&self) -> Result<Lease, Error> {
        match self.connections.get().await {
            Ok(connection) => Ok(Lease(Some(connection))),
            Err(PoolError::Backend(error)) => Err(error),
            Err(other) => Err(ErrorKind::Unavailable.because(other.to_string())),
        }
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Pool").field(&self.connections.manager().0.config).finish()
    }
}

struct Connector(Arc<Server>);

impl managed::Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        self.0.connect().await
    }

    async fn recycle(&self, connection: &mut Connection, seen: &Metrics) -> RecycleResult<Error> {
        if connection.is_closed() {
            return Err(RecycleError::message("closed"));
        }
        connection.reuse();
        if seen.last_used() > TRUSTED_IDLE {
            connection.ping(IDLE_PING_TIMEOUT).await?;
        }
        Ok(())
    }
}

/// A connection in use. Unless it is given back, it is taken to be in mid-statement.
struct Lease(Option<Object<Connector>>);

impl Lease {
    fn connection(&mut self) -> &mut Connection {
        self.0.as_mut().expect("a lease holds its connection until it ends")
    }

    fn give_back(mut self) {
        self.0 = None;
    }

    /// Makes ready for another attempt, or ends the call. Each remedy removes its own cause (a
    /// remembered plan, a reused connection), so a call makes at most three attempts.
    async fn recover(mut self, failure: Failure) -> Result<Lease, Error> {
        let connection = self.connection();
        match failure.remedy {
            Remedy::Replan => {}
            Remedy::Reconnect if connection.is_reused() => {
                let fresh = connection.server().connect().await?;
                *connection = fresh;
            }
            Remedy::Reconnect | Remedy::Discard => return Err(failure.error),
            Remedy::Report => {
                self.give_back();
                return Err(failure.error);
            }
        }
        Ok(self)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take().map(Object::take)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(connection.abandon());
        }
    }
}
