use proptest::prelude::*;
use serde_json::json;

use super::*;

fn scope() -> serde_json::Map<String, Value> {
    let event = r#"{"t": 21, "half": 0.5, "id": "f1", "serial": 123456789012345678901, "alarms": [{"level": 3}, {"level": 1}]}"#;
    [("event".to_owned(), event.parse().unwrap())].into_iter().collect()
}

fn holds(source: &str) -> Result<bool, CelError> {
    Cel::compile("when", source).unwrap().holds(&scope())
}

fn value(source: &str) -> String {
    Cel::compile("values", source).unwrap().value(&scope()).unwrap().to_string()
}

#[test]
fn integers_and_decimals_mix() {
    for source in [
        "event.t > 20.5",
        "event.t == 21.0",
        "event.half < 1",
        "event.t * 1.5 == 31.5",
        "event.t / 2 == 10.5",
        "event.t in [21.0]",
    ] {
        assert_eq!(holds(source), Ok(true), "{source}");
    }
}

#[test]
fn a_missing_field_is_told_from_a_wrong_type() {
    for source in [
        "event.other > 1",
        "other.x == 1",
        "event.t.x == 1",
        "event['other'] == 1",
        "event.alarms[5].level > 1",
    ] {
        assert_eq!(holds(source), Err(CelError::Missing), "{source}");
    }
    assert!(matches!(holds("event.id > 1"), Err(CelError::Failed(_))));
    assert!(matches!(holds("event.t"), Err(CelError::Failed(_))));
    assert_eq!(holds("event.other > 1 || has(event.t) && !has(event.a.b)"), Ok(true));
}

#[test]
fn values_are_computed_as_json() {
    assert_eq!(
        value(
            "event.alarms.filter(a, a.level > 2).map(a, {'n': a.level + 1, 'id': event.id + '!'})"
        ),
        r#"[{"id":"f1!","n":4}]"#
    );
    assert_eq!(
        value("[size(event.alarms), math.round(event.t / 2), event.id.startsWith('f'), 6 / 2]"),
        "[2,11.0,true,3]"
    );
    assert_eq!(value("event.serial"), "123456789012345678901");
}

#[test]
fn mistakes_are_found_when_compiling() {
    let problem = |source: &str| Cel::compile("when", source).err().unwrap().problem;
    assert!(problem("$.event.t > 1").contains("not $.event.x"));
    assert!(problem("average(event.t)").contains("`average`"));
    for source in [
        "1+".repeat(2000) + "1",
        "(".repeat(4000),
        "!".repeat(4000) + "(",
        "event".to_owned() + &"[0]".repeat(1000),
    ] {
        assert!(!problem(&source).is_empty());
    }
}

#[test]
fn doubling_in_a_loop_is_bounded() {
    for doubling in [".map(x, x + x)", ".map(x, [x, x])"] {
        let source = format!("size(['{}']{}) > 0", "a".repeat(2000), doubling.repeat(25));
        assert_eq!(
            holds(&source),
            Err(CelError::Failed("it reads and builds over 32 MiB of values".into()))
        );
    }
}

#[test]
fn patterns_and_nested_loops_give_what_cel_gives() {
    for source in [
        r"event.id.matches('^f\\d$') && !matches(event.id, '^g')",
        "['f', '1'].all(part, event.id.matches(part))",
        "event.alarms.exists(a, event.alarms.exists(b, a.level > b.level + 1 && has(a.level)))",
        "[event].all(e, [0, 1].all(i, e.alarms[i].level < e.t && e.alarms.exists(i, i.level == 3)))",
    ] {
        assert_eq!(holds(source), Ok(true), "{source}");
    }
    assert_eq!(holds("event.alarms.all(a, [1].all(b, a.other > b))"), Err(CelError::Missing));
    assert!(matches!(holds("event.id.matches('(')"), Err(CelError::Failed(_))));
}

#[test]
fn a_large_value_is_paid_for_at_each_turn_of_a_loop() {
    let scope = json!({"texts": ["a".repeat(1 << 20)], "words": vec!["b"; 50_000]});
    for source in
        ["texts.exists(t, words.exists(w, t.contains(w)))", "words.exists(w, 'a'.matches(w))"]
    {
        let outcome = Cel::compile("when", source).unwrap().holds(scope.as_object().unwrap());
        assert_eq!(
            outcome,
            Err(CelError::Failed("it reads and builds over 32 MiB of values".into()))
        );
    }
}

#[test]
fn loops_patterns_and_deep_expressions_count_as_costly() {
    let passes = |source| Cel::compile("when", source).unwrap().passes();
    assert_eq!(passes("event.t > 1 && has(event.a.b)"), 5);
    assert_eq!(["event.list.all(x, x)", "event.id.matches('a')"].map(passes), [u32::MAX; 2]);
    assert_eq!(passes("event + 1 + 1 + 1 + 1 + 1 > 1"), u32::MAX);
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn a_number_gives_the_same_however_it_is_written(left in -99..99, right in 1..99, operator in "[-+*/%]") {
        let cel = Cel::compile("values", &format!("a {operator} b")).unwrap();
        let result = |scope: Value| cel.value(scope.as_object().unwrap()).unwrap().as_f64();
        prop_assert_eq!(result(json!({"a": left, "b": right})), result(json!({"a": f64::from(left), "b": right})));
    }
}
