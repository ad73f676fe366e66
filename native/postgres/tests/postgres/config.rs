use emqx_agent_postgres::ErrorKind::Unavailable;
use emqx_agent_postgres::{Config, Pool};
use serde_json::{Value, json};

use crate::servers::{PASSWORD, SERVERS};
use crate::support::{Database, assert_fails};

fn config(changes: Value) -> serde_json::Result<Config> {
    let mut config = json!({"server": "db", "database": "plant", "username": "agent"});
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(config)
}

#[test]
fn defaults_are_filled_in_and_tls_verifies() {
    let filled = serde_json::to_value(config(json!({"ssl": {"enable": true}})).unwrap()).unwrap();
    let expected = json!({
        "server": "db", "database": "plant", "username": "agent", "password": "", "pool_size": 8,
        "connect_timeout": 15000, "disable_prepared_statements": false,
        "ssl": {"enable": true, "server_name_indication": "disable", "verify": "verify_peer",
                "cacertfile": "", "certfile": "", "keyfile": ""},
    });
    assert_eq!(filled, expected);
    assert!(config(json!({"pasword": "x"})).is_err());
    assert!(config(json!({"ssl": {"enabled": true}})).is_err());
}

#[test]
fn validation_names_the_field() {
    for server in ["db", " db.example.com:6432 ", "10.0.0.1:5432", "[::1]:5432", "[::1]", "::1"] {
        assert_eq!(config(json!({"server": server})).unwrap().validate(), Ok(()), "{server}");
    }
    for (changes, field) in [
        (json!({"server": ""}), "server"),
        (json!({"server": "db:0"}), "server"),
        (json!({"server": "db:70000"}), "server"),
        (json!({"database": ""}), "database"),
        (json!({"username": ""}), "username"),
        (json!({"pool_size": 0}), "pool_size"),
        (json!({"connect_timeout": 0}), "connect_timeout"),
        (json!({"ssl": {"enable": true, "certfile": "a.pem"}}), "ssl.keyfile"),
        (
            json!({"ssl": {"enable": true, "server_name_indication": "a b"}}),
            "ssl.server_name_indication",
        ),
    ] {
        assert_eq!(config(changes).unwrap().validate().unwrap_err().0, field);
    }
}

#[tokio::test]
async fn the_password_is_never_shown() {
    let pool = Pool::new(config(json!({"password": PASSWORD})).unwrap());
    assert!(!format!("{pool:?}").contains(PASSWORD));
    let url = config(json!({"server": format!("postgres://agent:{PASSWORD}@db/plant")})).unwrap();
    assert_fails(Pool::new(url).check().await, Unavailable, "`server` must be");
}

#[tokio::test]
async fn a_password_file_is_read_at_each_login() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("secret");
    let db =
        Database::shared().with(|config| config.password = format!("file://{}", path.display()));
    assert_fails(db.pool.check().await, Unavailable, "cannot read the file of `password`");
    std::fs::write(&path, "wrong").unwrap();
    assert_fails(db.pool.check().await, Unavailable, "28P01: password authentication failed");
    std::fs::write(&path, format!("{PASSWORD}\r\n")).unwrap();
    assert_eq!(db.pool.check().await, Ok(()));
}

#[tokio::test]
async fn a_path_may_start_with_an_environment_variable() {
    let to_root = "/..".repeat(env!("CARGO_MANIFEST_DIR").matches('/').count());
    let reference = format!("file://${{CARGO_MANIFEST_DIR}}{to_root}{}", SERVERS.file("password"));
    let db = Database::shared().with(|config| config.password = reference);
    assert_eq!(db.pool.check().await, Ok(()));
}
