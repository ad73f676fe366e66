use emqx_agent_postgres::ErrorKind::{InvalidArguments, Rejected};
use emqx_agent_postgres::Query;
use serde_json::{Value, json};

use crate::results::CUSTOM_TYPES;
use crate::support::{Database, assert_fails};

/// A type, an argument in JSON, and the text of what the server receives.
const ACCEPTED: &[(&str, &str, &str)] = &[
    ("int", "41", "41"),
    ("int", r#"" 41 ""#, "41"),
    ("int", "41.0", "41"),
    ("int", "4.1e1", "41"),
    ("bigint", "9007199254740993", "9007199254740993"),
    ("percent", r#""41""#, "41"),
    ("numeric", "0.10000000000000000000001", "0.10000000000000000000001"),
    ("float8", r#""1.5""#, "1.5"),
    ("bool", r#""true""#, "true"),
    ("text", r#""'); drop table t; -- ${a} $1""#, "'); drop table t; -- ${a} $1"),
    ("text", "41", "41"),
    ("text", r#"{"a":1}"#, r#"{"a":1}"#),
    ("jsonb", r#"{"a":[1.10]}"#, r#"{"a": [1.10]}"#),
    ("jsonb", r#""{\"a\":1}""#, r#"{"a": 1}"#),
    ("jsonb", r#""41""#, r#""41""#),
    ("jsonb[]", r#"[[1],"a"]"#, r#"{[1],"\"a\""}"#),
    ("int[]", r#"[[1,"2"],[null,4]]"#, "{{1,2},{NULL,4}}"),
    ("int[]", r#""[1, 2]""#, "{1,2}"),
    ("text[]", r#"["a\",\"b","NULL","\\"]"#, r#"{"a\",\"b","NULL","\\"}"#),
    ("mood[]", r#"["calm"]"#, "{calm}"),
    ("spot", r#"{"level":5,"name":"a,\"b"}"#, r#"("a,""b",5,)"#),
    ("bytea", r#""AP8=""#, r"\x00ff"),
    ("timestamp", r#""2026-05-01T11:30:00+02:00""#, "2026-05-01 09:30:00"),
    ("timestamp", r#""2026-05-01 09:30""#, "2026-05-01 09:30:00"),
    ("interval", r#""PT90M""#, "01:30:00"),
    ("inet", r#""10.0.0.0/8""#, "10.0.0.0/8"),
];

const REFUSED: &[(&str, &str, &str)] = &[
    ("int", "41.5", "expected an integer"),
    ("int", r#""forty""#, "expected an integer"),
    ("smallint", "40000", "from -32768 to 32767"),
    ("bigint", "1e999999999", "expected an integer"),
    ("int[]", "1", "expected a list"),
    ("bytea", r#""not base64!""#, "base64"),
    ("timestamptz", "1777627800", "2026-05-01T09:30:00Z"),
    ("spot", r#"{"nmae":"a"}"#, "name, level, net"),
    ("uuid", r#""nope""#, "22P02"),
    ("mood", r#""glad""#, "22P02"),
    ("percent", "101", "23514"),
    ("text", r#""a\u0000b""#, "22021"),
];

fn argument(json: &str) -> Value {
    json!({"a": emqx_agent_json::parse(json.as_bytes()).unwrap()})
}

#[tokio::test]
async fn arguments_bind_by_the_type_of_their_parameter() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    for route in db.routes() {
        for (type_, json, text) in ACCEPTED {
            let sql = format!("select ${{a}}::{type_}::text");
            assert_eq!(route.value(&sql, argument(json)).await, *text, "{type_} {json}");
            assert_eq!(route.value(&sql, argument("null")).await, Value::Null);
        }
        for (type_, json, cause) in REFUSED {
            let outcome = route.run(&format!("select ${{a}}::{type_}"), argument(json)).await;
            assert_fails(outcome.clone(), InvalidArguments, "argument `a`");
            assert_fails(outcome, InvalidArguments, cause);
        }
    }
}

#[tokio::test]
async fn missing_and_unknown_arguments_are_named() {
    let db = Database::shared();
    let sql = "select ${a.b}::int + ${a.list.1}, '${quoted}'";
    assert_eq!(db.value(sql, json!({"a": {"b": 1, "list": [0, 2], "other": 3}})).await, 3);
    for (args, cause) in [
        (json!({"a": {"b": 1}}), "missing argument `a.list.1`"),
        (json!({"b": 1}), "unknown argument `b`: the query takes a"),
        (json!({"quoted": 1}), "inside quotes"),
        (json!([1]), "must be an object"),
    ] {
        assert_fails(db.run(sql, args).await, InvalidArguments, cause);
    }
}

#[tokio::test]
async fn a_parameter_that_nothing_types_is_text() {
    let sql = "select count(*) from generate_series(1, 5) n where ${n} is null or n = ${n}";
    for route in Database::shared().routes() {
        assert_eq!(route.value(sql, json!({"n": null})).await, 5);
        assert_eq!(route.value(sql, json!({"n": 2})).await, 1);
        let schema = route.pool.describe(&Query::compile(sql).unwrap()).await.unwrap();
        assert_eq!(schema["properties"]["n"], json!({"type": "integer"}));
    }
}

#[tokio::test]
async fn the_schema_comes_from_the_server_and_runs_nothing() {
    let db = Database::create().await;
    db.execute(CUSTOM_TYPES).await;
    db.execute("create table t (a percent, b mood, c text[], d timestamptz, e numeric)").await;
    let query = Query::compile("insert into t values (${a}, ${b}, ${c}, ${d}, ${e})").unwrap();
    let properties = json!({
        "a": {"type": "integer"},
        "b": {"type": "string", "enum": ["calm", "cross"]},
        "c": {"type": "array", "items": {"type": "string"}},
        "d": {"type": "string", "format": "date-time"},
        "e": {"type": "number"},
    });
    for route in db.routes() {
        assert_eq!(route.pool.describe(&query).await.unwrap()["properties"], properties);
        let absent = Query::compile("select * from absent").unwrap();
        assert_fails(route.pool.describe(&absent).await, Rejected, "42P01");
    }
    assert_eq!(db.value("select count(*) from t", Value::Null).await, 0);
}
