use emqx_agent_postgres::ErrorKind::{OutcomeUnknown, Rejected, Unavailable};
use emqx_agent_postgres::Query;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::relay::Relay;
use crate::support::{Database, LIMIT, assert_fails};

const SLEEPING: &str = "wait_event = 'PgSleep'";
const SLOW_INSERT: &str = "insert into t select 1 from pg_sleep(600)";

async fn with_table() -> Database {
    let db = Database::create().await;
    db.execute("create table t (n int unique deferrable initially deferred)").await;
    db
}

#[tokio::test]
async fn a_refusal_has_its_sqlstate_and_keeps_the_connection() {
    let db = with_table().await;
    let session = db.value("select pg_backend_pid()", Value::Null).await;
    assert_fails(db.run("insert into t values (1), (1)", json!({})).await, Rejected, "23505");
    assert_fails(db.read("select 1 / n from generate_series(-1, 0) n").await, Rejected, "22012");
    assert_fails(db.read("selec 1").await, Rejected, "42601");
    assert_eq!(db.value("select pg_backend_pid()", Value::Null).await, session);
}

#[tokio::test]
async fn read_only_is_enforced_for_that_call_alone() {
    let db = with_table().await;
    let write = "with w as (insert into t values (1) returning n) select n from w";
    for route in db.routes() {
        assert_fails(route.read(write).await, Rejected, "25006");
        route
            .read("select set_config('default_transaction_read_only', 'on', false)")
            .await
            .unwrap();
        assert_eq!(route.value(write, Value::Null).await, 1);
        db.execute("delete from t").await;
    }
}

#[tokio::test]
async fn a_changed_table_is_noticed() {
    let db = Database::create().await;
    for route in db.routes() {
        db.execute("drop table if exists t;\ncreate table t as select 1 as id").await;
        let find =
            async |id| route.run("select * from t where id = ${id}", json!({"id": id})).await;
        assert_eq!(find("1").await.unwrap()["rows"], json!([{"id": 1}]));
        db.execute("alter table t add ok bool default true").await;
        assert_eq!(find("1").await.unwrap()["rows"], json!([{"id": 1, "ok": true}]));
        db.execute("alter table t alter id type text").await;
        assert_eq!(find("one").await.unwrap()["row_count"], 0);
        db.execute("alter table t alter id type int using 1").await;
        assert_eq!(find("1").await.unwrap()["row_count"], 1);
        db.execute("drop table t").await;
        assert_fails(find("1").await, Rejected, "42P01");
    }
}

#[tokio::test]
async fn dropping_a_call_cancels_its_statement() {
    let db = with_table().await;
    let encrypted = db.with(crate::tls::trusting_the_authority);
    for route in db.routes().into_iter().chain([encrypted]) {
        tokio::select! {
            outcome = route.run(SLOW_INSERT, Value::Null) => panic!("{outcome:?}"),
            () = db.await_sessions(SLEEPING, 1) => {}
        }
        assert_eq!(route.value("select count(*) from t", Value::Null).await, 0);
        db.await_sessions("state <> 'idle'", 0).await;
    }
}

#[tokio::test]
async fn a_session_that_ended_while_idle_is_replaced() {
    let db = with_table().await;
    let other = db.with(|_| ());
    for n in 0..10 {
        let sql = "insert into t values (${n}) returning pg_backend_pid()";
        let pid = other.value(sql, json!({"n": n})).await;
        db.run("select pg_terminate_backend(${pid}, 60000)", json!({"pid": pid})).await.unwrap();
    }
    assert_eq!(db.value("select count(*) from t", Value::Null).await, 10);
}

#[tokio::test]
async fn a_link_that_fell_silent_during_a_long_rest_is_replaced() {
    let db = with_table().await;
    let relay = Relay::start("127.0.0.1:0").await;
    let far = db.with(|config| config.server = relay.address.clone());
    far.execute("insert into t values (1)").await;
    relay.forget_links();
    tokio::time::sleep(std::time::Duration::from_millis(5100)).await;
    far.execute("insert into t values (2)").await;
    assert_eq!(db.value("select sum(n) from t", Value::Null).await, 3);
}

#[tokio::test]
async fn a_write_that_is_cut_off_has_an_unknown_outcome_and_the_pool_recovers() {
    let db = with_table().await;
    let relay = Relay::start("127.0.0.1:0").await;
    let far = db.with(|config| config.server = relay.address.clone());
    let cut = async {
        db.await_sessions(SLEEPING, 1).await;
        relay.stop().await
    };
    let (outcome, address) = tokio::join!(far.run(SLOW_INSERT, Value::Null), cut);
    assert_fails(outcome, OutcomeUnknown, "may have taken effect");
    assert_fails(far.run(SLOW_INSERT, Value::Null).await, Unavailable, "refused");
    assert_fails(far.pool.check().await, Unavailable, &address);

    let relay = Relay::start(&address).await;
    assert_eq!(far.pool.check().await, Ok(()));
    relay.stop().await;
    assert_fails(far.pool.check().await, Unavailable, "refused");
}

#[tokio::test]
async fn the_status_gives_a_cause() {
    let db = Database::shared();
    let absent = db.with(|config| config.database = "absent".into());
    assert_fails(absent.pool.check().await, Unavailable, "database \"absent\" does not exist");
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mute = db.with(|config| {
        config.server = silent.local_addr().unwrap().to_string();
        config.connect_timeout = 50;
    });
    assert_fails(mute.pool.check().await, Unavailable, "connect_timeout (50 ms)");
}

#[tokio::test]
async fn a_busy_pool_is_healthy() {
    let db = with_table().await;
    let busy = db.with(|_| ());
    let status = async {
        db.await_sessions(SLEEPING, 1).await;
        busy.pool.check().await
    };
    tokio::select! {
        outcome = busy.run(SLOW_INSERT, Value::Null) => panic!("{outcome:?}"),
        status = status => assert_eq!(status, Ok(())),
    }
}

#[tokio::test]
async fn a_pool_opens_at_most_its_size_and_closes_when_dropped() {
    let db = Database::create().await;
    let small = db.with(|config| config.pool_size = 2);
    db.await_sessions("true", 0).await;
    let calls = (0..20).map(|_| small.read("select pg_sleep(0.005)"));
    futures_util::future::try_join_all(calls).await.unwrap();
    db.await_sessions("true", 2).await;
    drop(small);
    db.await_sessions("true", 0).await;
}

#[tokio::test]
async fn a_call_in_another_task_outlives_the_pool_that_it_came_from() {
    let db = Database::shared();
    let pool = db.pool.clone();
    let call = tokio::spawn(async move {
        let query = Query::compile("select pg_sleep(0.05)")?;
        pool.check().await?;
        pool.describe(&query).await?;
        pool.run(&query, &Value::Null, LIMIT, true).await
    });
    drop(db);
    assert_eq!(call.await.unwrap().unwrap()["row_count"], 1);
}
