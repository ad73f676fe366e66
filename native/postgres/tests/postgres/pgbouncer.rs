use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::results::CUSTOM_TYPES;
use crate::support::Database;

#[tokio::test]
async fn many_clients_share_few_servers_and_leave_nothing_on_them() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    let clients = (0..8).map(async |client| {
        let bounced = db.behind_pgbouncer();
        for round in 0..10 {
            let n = client * 10 + round;
            assert_eq!(bounced.value("select ${n}::percent", json!({"n": n})).await, n);
            let sql = format!("select {n} as n, 'calm'::mood from generate_series(1, 500)");
            assert_eq!(
                bounced.read(&sql).await.unwrap()["rows"][499],
                json!({"n": n, "mood": "calm"})
            );
        }
    });
    join_all(clients).await;
    let (bounced, mut servers) = (db.behind_pgbouncer(), HashSet::new());
    for _ in 0..6 {
        let sql = "select pg_backend_pid() as pid, count(*) from pg_prepared_statements";
        let row = bounced.read(sql).await.unwrap()["rows"][0].take();
        assert_eq!(row["count"], 0);
        servers.insert(row["pid"].to_string());
    }
    assert!(servers.len() > 1);
}

#[tokio::test]
async fn queries_with_different_custom_types_settle_on_one_connection() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    let unprepared = db.with(|config| config.disable_prepared_statements = true);
    let mut sessions = Vec::new();
    for type_ in ["mood", "spot"].repeat(4) {
        let sql = format!("select pg_backend_pid(), null::{type_}");
        sessions.push(unprepared.value(&sql, Value::Null).await);
    }
    sessions.dedup();
    assert_eq!(sessions.len(), 2);
}

#[tokio::test]
async fn a_read_copes_with_a_new_column_of_a_type_not_met_before() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    db.execute("create table t as select null::spot as at").await;
    let bounced = db.behind_pgbouncer();
    bounced.read("select * from t").await.unwrap();
    db.execute("alter table t add mood mood default 'calm'").await;
    let result = bounced.read("select * from t").await.unwrap();
    assert_eq!(result["rows"], json!([{"at": null, "mood": "calm"}]));
}
