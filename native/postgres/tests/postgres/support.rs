use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use emqx_agent_postgres::{Config, Error, ErrorKind, Pool, Query};
use serde_json::{Value, json};

use crate::servers::{PASSWORD, SERVERS};

pub const LIMIT: usize = 1 << 20;

/// A pool of one connection, and the settings that it was made from.
pub struct Database {
    pub config: Config,
    pub pool: Pool,
}

impl Database {
    /// A new, empty database.
    pub async fn create() -> Database {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let shared = Database::shared();
        shared.execute(&format!("create database {name} template template0")).await;
        shared.with(|config| config.database = name)
    }

    /// For tests that change nothing.
    pub fn shared() -> Database {
        let config = json!({
            "server": format!("127.0.0.1:{}", SERVERS.port), "database": "postgres",
            "username": "agent", "password": PASSWORD, "pool_size": 1, "connect_timeout": 60_000,
        });
        let config: Config = serde_json::from_value(config).unwrap();
        Database { pool: Pool::new(config.clone()), config }
    }

    /// Another pool on the same database.
    pub fn with(&self, change: impl FnOnce(&mut Config)) -> Database {
        let mut config = self.config.clone();
        change(&mut config);
        Database { pool: Pool::new(config.clone()), config }
    }

    pub fn behind_pgbouncer(&self) -> Database {
        self.with(|config| {
            config.server = format!("127.0.0.1:{}", SERVERS.pgbouncer_port);
            config.disable_prepared_statements = true;
        })
    }

    /// Each way of reaching this database.
    pub fn routes(&self) -> [Database; 3] {
        let unprepared = self.with(|config| config.disable_prepared_statements = true);
        [self.with(|_| ()), unprepared, self.behind_pgbouncer()]
    }

    pub async fn run(&self, sql: &str, args: Value) -> Result<Value, Error> {
        self.pool.run(&Query::compile(sql)?, &args, LIMIT, false).await
    }

    pub async fn read(&self, sql: &str) -> Result<Value, Error> {
        self.pool.run(&Query::compile(sql)?, &Value::Null, LIMIT, true).await
    }

    pub async fn execute(&self, statements: &str) {
        for sql in statements.split(";\n") {
            self.run(sql, Value::Null).await.unwrap();
        }
    }

    /// The first column of the first row.
    pub async fn value(&self, sql: &str, args: Value) -> Value {
        let result = self.run(sql, args).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        result["rows"][0].as_object().unwrap().values().next().unwrap().clone()
    }

    /// Waits until this many other sessions on the database meet the condition.
    pub async fn await_sessions(&self, condition: &str, count: usize) {
        let sql = format!(
            "select count(*) from pg_stat_activity where datname = current_database() \
             and backend_type = 'client backend' and pid <> pg_backend_pid() and {condition}"
        );
        for _ in 0..600 {
            if self.value(&sql, Value::Null).await == count {
                return;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("there were never {count} sessions with {condition}");
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    assert!(!error.message.contains(PASSWORD));
}
