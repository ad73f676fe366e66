use emqx_agent_postgres::ErrorKind::Unavailable;
use emqx_agent_postgres::{Config, Verify};
use serde_json::Value;

use crate::servers::SERVERS;
use crate::support::{Database, assert_fails};

const ENCRYPTED: &str = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";

pub fn trusting_the_authority(config: &mut Config) {
    config.ssl.enable = true;
    config.ssl.cacertfile = SERVERS.file("ca.pem");
    config.ssl.server_name_indication = "db.test".into();
}

#[tokio::test]
async fn the_certificate_and_its_name_are_verified() {
    assert_eq!(Database::shared().value(ENCRYPTED, Value::Null).await, false);
    let db = Database::shared().with(trusting_the_authority);
    assert_eq!(db.value(ENCRYPTED, Value::Null).await, true);

    let stranger = db.with(|config| config.ssl.cacertfile.clear());
    assert_fails(stranger.pool.check().await, Unavailable, "certificate");
    for name in ["other.test", "disable", ""] {
        let misnamed = db.with(|config| config.ssl.server_name_indication = name.into());
        assert_fails(misnamed.pool.check().await, Unavailable, "not valid for name");
    }
    let unreadable = db.with(|config| config.ssl.cacertfile = SERVERS.file("password"));
    assert_fails(unreadable.pool.check().await, Unavailable, "`ssl.cacertfile` holds no");
}

#[tokio::test]
async fn verify_none_encrypts_without_trust() {
    let db = Database::shared().with(|config| {
        config.ssl.enable = true;
        config.ssl.verify = Verify::None;
    });
    assert_eq!(db.value(ENCRYPTED, Value::Null).await, true);
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_only_as_cacertfile() {
    let db = Database::shared().behind_pgbouncer().with(trusting_the_authority);
    assert_fails(db.pool.check().await, Unavailable, "certificate");
    let pinned = db.with(|config| config.ssl.cacertfile = SERVERS.file("self-signed.pem"));
    assert_eq!(pinned.pool.check().await, Ok(()));
    let misnamed = pinned.with(|config| config.ssl.server_name_indication = "other.test".into());
    assert_fails(misnamed.pool.check().await, Unavailable, "not valid for name");
}

#[tokio::test]
async fn a_client_certificate_logs_in() {
    let db = Database::shared().with(trusting_the_authority);
    db.execute("create role device login").await;
    let anonymous = db.with(|config| config.username = "device".into());
    assert_fails(anonymous.pool.check().await, Unavailable, "client certificate");
    let device = anonymous.with(|config| {
        config.ssl.certfile = SERVERS.file("client.pem");
        config.ssl.keyfile = SERVERS.file("client.key");
    });
    assert_eq!(device.value("select current_user", Value::Null).await, "device");
}
