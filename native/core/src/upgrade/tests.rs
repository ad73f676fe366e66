use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::data::{Path, Template};

fn converted(config: Value) -> Value {
    convert(config.as_object().unwrap()).unwrap().setup.into()
}

fn resolve(mut value: Value, event: Value) -> Value {
    text::field(&mut value);
    let context = json!({"event": event});
    let template = Template::compile_fields(&json!({"field": value})).unwrap();
    template.resolve(context.as_object().unwrap(), 1000).unwrap()["field"].take()
}

#[test]
fn paths_inside_lists_stay_text() {
    let given = json!(r#"{"a": {"b": "$.event"}, "c": ["$.event", {"d": "$.event"}]}"#);
    assert_eq!(
        resolve(given, json!(7)),
        json!({"a": {"b": 7}, "c": ["$.event", {"d": "$.event"}]})
    );
}

#[test]
fn a_new_id_takes_no_other_ones_place_and_references_follow_it() {
    let tool = |id| json!({"Kv_Read": {"type": "kv__read", "id": id}});
    let step = json!({"id": "s", "type": "call_tool", "tool": "kv__read@a/b"});
    let setup = converted(json!({
        "tools": [tool("a/b"), tool("a-b"), tool("..")],
        "pipelines": [{"pipeline_id": "line#1", "steps": [step, step, {"id": "s-2"}]}],
    }));
    let ids = |list: &Value| {
        list.as_array().unwrap().iter().map(|item| item["id"].clone()).collect::<Value>()
    };
    let pipeline = &setup["pipelines"][0];
    assert_eq!(ids(&setup["tools"]), json!(["a-b-2", "a-b", "unnamed"]));
    assert_eq!(ids(&pipeline["steps"]), json!(["s", "s-3", "s-2"]));
    assert_eq!(pipeline["pipeline_id"], "line-1");
    assert_eq!(pipeline["steps"][1]["tool"], "kv__read@a-b-2");
}

#[test]
fn what_a_document_lacks_means_what_it_meant() {
    let clear =
        json!({"id": "s", "type": "call_tool", "tool": "stream__del@d", "result_path": "x"});
    let setup = converted(json!({
        "connections": [{"id": "db", "config": {"ssl": {"enable": true}}}],
        "tools": [{"type": "http", "id": "h", "url": "https://me:pw@example.com/a?b=c"}],
        "pipelines": [{"pipeline_id": "p", "steps": [clear]}],
    }));
    assert_eq!(setup["connections"][0]["config"]["ssl"]["verify"], "verify_none");
    assert_eq!(setup["tools"][0]["url"], "https://example.com/a");
    let pipeline = &setup["pipelines"][0];
    assert_eq!(pipeline["active"], false);
    assert_eq!(pipeline["steps"][0]["args"], json!({"all": true}));
    assert_eq!(pipeline["steps"][0]["result_path"], "");
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn literal_text_stays_literal(literal in r"[$.{}aé]{0,10}") {
        let given = json!(json!({"list": [literal]}).to_string());
        prop_assert_eq!(resolve(given, json!(1)), json!({"list": [literal]}));
    }

    #[test]
    fn a_path_reads_the_same_key(key in r#"[a\[\]*0 "]{0,5}"#) {
        let context = json!({"event": {&key: 7}});
        let path = Path::parse(&text::path(&format!("$.event.{key}"))).unwrap();
        prop_assert_eq!(path.read(context.as_object().unwrap()), &json!(7));
    }
}
