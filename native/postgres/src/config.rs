//! The `config` object of a connection.

use std::fmt;
use std::net::Ipv6Addr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_PORT: u16 = 5432;
pub(crate) const MAX_POOL_SIZE: usize = 1024;

/// How to reach a PostgreSQL database.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The server, as `host` or `host:port`. The port defaults to 5432.
    pub server: String,
    /// The database to use.
    pub database: String,
    /// The role to log in as.
    pub username: String,
    /// The password, or `file://` and the path of a file that holds it, read at each login.
    #[serde(default)]
    pub password: String,
    /// The most queries that run at once on each node. Further ones wait their turn.
    #[serde(default = "default_pool_size")]
    #[schemars(range(min = 1, max = MAX_POOL_SIZE))]
    pub pool_size: usize,
    /// How long connecting and logging in may take, in milliseconds.
    #[serde(default = "default_connect_timeout")]
    #[schemars(range(min = 1))]
    pub connect_timeout: u32,
    /// Keep no prepared statements on the server. Set this behind PgBouncer in transaction mode.
    #[serde(default)]
    pub disable_prepared_statements: bool,
    /// Encryption of the connection.
    #[serde(default)]
    pub ssl: Ssl,
}

/// TLS settings. Files are in PEM format, and are read at each login.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Ssl {
    /// Require TLS.
    pub enable: bool,
    /// The name to announce to the server and to expect in its certificate. Empty means the host
    /// of `server`; `disable` expects that host and announces nothing.
    pub server_name_indication: String,
    /// Whether the server must prove who it is.
    pub verify: Verify,
    /// The path of the certificates to trust. Empty means those of the operating system.
    pub cacertfile: String,
    /// The path of a client certificate, for servers that ask for one.
    pub certfile: String,
    /// The path of the client certificate's private key, which must not be encrypted.
    pub keyfile: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verify {
    /// Check the server's certificate and name.
    #[serde(rename = "verify_peer")]
    Peer,
    /// Encrypt, but accept any server.
    #[serde(rename = "verify_none")]
    None,
}

fn default_pool_size() -> usize {
    8
}

fn default_connect_timeout() -> u32 {
    15_000
}

impl Default for Ssl {
    fn default() -> Self {
        Self {
            enable: false,
            server_name_indication: "disable".into(),
            verify: Verify::Peer,
            cacertfile: String::new(),
            certfile: String::new(),
            keyfile: String::new(),
        }
    }
}

impl Config {
    /// Checks what can be checked without I/O. The error is a field's name and what to change.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        let require = |holds: bool, field, message: &str| {
            if holds { Ok(()) } else { Err((field, message.to_owned())) }
        };
        let is_name = |name: &str| !name.is_empty() && !name.contains('\0');
        let (host, _) = self.address()?;
        require(is_name(&self.database), "database", "must name a database")?;
        require(is_name(&self.username), "username", "must name a role")?;
        require(self.password != "file://", "password", "needs a path after file://")?;
        let sizes = 1..=MAX_POOL_SIZE;
        require(
            sizes.contains(&self.pool_size),
            "pool_size",
            &format!("must be from 1 to {MAX_POOL_SIZE}"),
        )?;
        require(self.connect_timeout > 0, "connect_timeout", "must be at least 1 millisecond")?;
        let ssl = &self.ssl;
        if ssl.enable {
            let name = rustls::pki_types::ServerName::try_from(ssl.server_name(host));
            require(
                name.is_ok(),
                "ssl.server_name_indication",
                "must be a host name, or `disable`",
            )?;
            require(
                ssl.certfile.is_empty() || !ssl.keyfile.is_empty(),
                "ssl.keyfile",
                "is needed with certfile",
            )?;
            require(
                ssl.keyfile.is_empty() || !ssl.certfile.is_empty(),
                "ssl.certfile",
                "is needed with keyfile",
            )?;
        }
        Ok(())
    }

    /// The error does not quote `server`, where a URL with a password may have been pasted.
    pub(crate) fn address(&self) -> Result<(&str, u16), (&'static str, String)> {
        let server = self.server.trim();
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, port.parse().ok().filter(|port| *port > 0))
            }
            _ => (server, Some(DEFAULT_PORT)),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_name = !host.is_empty()
            && host.chars().all(|part| part.is_ascii_alphanumeric() || "-._".contains(part));
        match port {
            Some(port) if is_name || host.parse::<Ipv6Addr>().is_ok() => Ok((host, port)),
            _ => {
                Err(("server", "must be `host` or `host:port`, such as db.example.com:5432".into()))
            }
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.connect_timeout.into())
    }
}

impl Ssl {
    pub(crate) fn announces_name(&self) -> bool {
        self.server_name_indication.trim() != "disable"
    }

    pub(crate) fn server_name<'a>(&'a self, host: &'a str) -> &'a str {
        let name = self.server_name_indication.trim();
        if self.announces_name() && !name.is_empty() { name } else { host }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Config")
            .field("server", &self.server)
            .field("database", &self.database)
            .field("username", &self.username)
            .finish_non_exhaustive()
    }
}
