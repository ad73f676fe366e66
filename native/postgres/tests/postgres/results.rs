use emqx_agent_postgres::ErrorKind::{Rejected, TooLarge};
use emqx_agent_postgres::Query;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::{Database, assert_fails};

pub const CUSTOM_TYPES: &str = "create type mood as enum ('calm', 'cross');
create domain percent as int check (value between 0 and 100);
create type spot as (name text, level percent, net inet)";

/// An expression, and its value in JSON.
const COLUMNS: &[(&str, &str)] = &[
    ("null::int", "null"),
    ("true", "true"),
    ("-7::int2", "-7"),
    ("9223372036854775807", "9223372036854775807"),
    ("0.1::float4", "0.1"),
    ("array[1.5, 'NaN', '-inf']::float8[]", r#"[1.5,"NaN","-Infinity"]"#),
    ("12345678901234567890.1230", r#""12345678901234567890.1230""#),
    ("array[0, 'NaN', 1e-7]::numeric[]", r#"["0","NaN","0.0000001"]"#),
    ("'é'::char(2)", r#""é ""#),
    ("'x'::\"char\"", r#""x""#),
    (r"'\x00ff'::bytea", r#""AP8=""#),
    (r#"'{"b": 1.10, "a": [null]}'::json"#, r#"{"b":1.10,"a":[null]}"#),
    ("'123456789012345678901234567890'::jsonb", "123456789012345678901234567890"),
    ("'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid", r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    ("date '1999-12-31'", r#""1999-12-31""#),
    ("timestamptz '2026-05-01 11:30:00.25+02'", r#""2026-05-01T09:30:00.25Z""#),
    ("timestamp '1969-05-01 09:30'", r#""1969-05-01T09:30:00Z""#),
    ("array['infinity', '12000-01-01']::date[]", r#"["infinity","12000-01-01"]"#),
    ("'-infinity'::timestamptz", r#""-infinity""#),
    ("array['09:30', '24:00']::time[]", r#"["09:30:00","24:00:00"]"#),
    ("timetz '09:30-03:30'", r#""09:30:00-03:30""#),
    ("array['14 mon -3 day 90 min 0.5 s', '0']::interval[]", r#"["P1Y2M-3DT1H30M0.5S","PT0S"]"#),
    ("'{{1,2},{null,4}}'::int[]", "[[1,2],[null,4]]"),
    ("'{}'::text[]", "[]"),
    ("array['calm']::mood[]", r#"["calm"]"#),
    ("array[41]::percent[]", "[41]"),
    ("('dock', 5, '10.0.0.1')::spot", r#"{"name":"dock","level":5,"net":"10.0.0.1"}"#),
    ("array[(1, 'calm'::mood)]", r#"[{"f1":1,"f2":"calm"}]"#),
    ("pg_sleep(0)", "null"),
    ("int4range(1, 5)", r#""[1,5)""#),
    ("point(1, 2.5)", r#""(1,2.5)""#),
    ("B'101'", r#""101""#),
    ("12.5::money", r#""$12.50""#),
    ("'pg_class'::regclass", r#""pg_class""#),
    ("to_tsvector('simple', 'a pump')", r#""'a':1 'pump':2""#),
    ("'<a/>'::xml", r#""<a/>""#),
];

#[tokio::test]
async fn every_type_gives_natural_json() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    for route in db.routes() {
        for (expression, json) in COLUMNS {
            let value = route.value(&format!("select {expression}"), Value::Null).await;
            assert_eq!(value.to_string(), *json, "{expression}");
        }
    }
}

#[tokio::test]
async fn numerics_and_intervals_are_exact() {
    let db = Database::shared();
    let mut runner = TestRunner::deterministic();
    let mut sample = |pattern: &'static str| {
        json!(prop::collection::vec(pattern, 300).new_tree(&mut runner).unwrap().current())
    };
    let numbers = sample(r"-?[0019]{1,13}(\.[0019]{1,13})?(e-?[12]?[0-9])?");
    let sql = "select n as ours, n::text as theirs from unnest(${all}::numeric[]) n";
    let result = db.run(sql, json!({"all": numbers})).await.unwrap();
    assert_eq!(result["row_count"], 300);
    for row in result["rows"].as_array().unwrap() {
        assert_eq!(row["ours"], row["theirs"]);
    }
    let given = sample(r"-?[0-9]{1,2} mon -?[0-9] day -?[0-9]{1,5}\.[001]{6} s");
    let ours = db.value("select ${given}::interval[]", json!({"given": given})).await;
    let sql = "select ${given}::interval[]::text = ${ours}::interval[]::text";
    assert_eq!(db.value(sql, json!({"given": given, "ours": ours})).await, true);
}

#[tokio::test]
async fn many_values_can_be_spelled_by_the_server() {
    let sql = "select '10.0.0.0'::inet + n as host from generate_series(1, 2500) n";
    let result = Database::shared().read(sql).await.unwrap();
    assert_eq!(result["rows"][0]["host"], "10.0.0.1");
    assert_eq!(result["rows"][2499]["host"], "10.0.9.196");
}

#[tokio::test]
async fn a_type_with_no_binary_form_asks_for_a_cast() {
    let outcome = Database::shared().read("select 'agent=r/agent'::aclitem").await;
    assert_fails(outcome, Rejected, "Cast it to text");
}

#[tokio::test]
async fn rows_are_counted_whether_returned_or_changed() {
    let db = Database::create().await;
    db.execute("create table t (n int)").await;
    let inserted = db.run("insert into t values (1), (2), (3)", json!({})).await.unwrap();
    assert_eq!(inserted, json!({"rows": [], "row_count": 3}));
    let deleted = db.run("delete from t where n = 2 returning n", json!({})).await.unwrap();
    assert_eq!(deleted, json!({"rows": [{"n": 2}], "row_count": 1}));
    assert_eq!(db.read("show port").await.unwrap()["row_count"], 1);
}

#[tokio::test]
async fn columns_of_one_name_are_all_kept() {
    let result = Database::shared().read("select 1 id, 2 id, 3 id_2").await.unwrap();
    assert_eq!(result["rows"][0].to_string(), r#"{"id":1,"id_3":2,"id_2":3}"#);
}

#[tokio::test]
async fn the_limit_is_on_the_exact_size_of_the_json() {
    let db = Database::shared();
    let sql = r#"select n, E'\n' t, '[1, {}]'::jsonb j, point(1, 1) from generate_series(1, 9) n"#;
    let size = db.read(sql).await.unwrap().to_string().len();
    let query = Query::compile(sql).unwrap();
    assert!(db.pool.run(&query, &Value::Null, size, true).await.is_ok());
    assert_fails(db.pool.run(&query, &Value::Null, size - 1, true).await, TooLarge, "bytes");
}

#[tokio::test]
async fn reading_stops_past_the_limit() {
    let db = Database::create().await;
    for route in db.routes() {
        for sql in ["select generate_series(1, 1e15)", "select repeat('x', 40000000)"] {
            assert_fails(route.read(sql).await, TooLarge, "over 1048576 bytes");
            assert_eq!(route.value("select 1", Value::Null).await, 1);
        }
    }
    db.await_sessions("state <> 'idle'", 0).await;
}
