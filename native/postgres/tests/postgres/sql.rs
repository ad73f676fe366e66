use emqx_agent_postgres::ErrorKind::InvalidArguments;
use emqx_agent_postgres::Query;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::{Database, assert_fails};

#[tokio::test]
async fn placeholders_in_quotes_and_comments_are_text() {
    let sql = r#"select 'it''s ${a}' as "${b}", E'\'${c}' as e, '\' as slash, $$ ' ${d}$$ as dollar,
        $q$ $$ ${e}$q$ as tag$q$, /* ' /* ${f} */ ${g} */ -- ${h} '
        ${ real }::int as real, 1 where true and${yes}; -- done"#;
    let result = Database::shared().run(sql, json!({"real": 7, "yes": true})).await.unwrap();
    let row = json!({"${b}": "it's ${a}", "e": "'${c}", "slash": "\\", "dollar": " ' ${d}",
        "tag$q$": " $$ ${e}", "real": 7, "?column?": 1});
    assert_eq!(result, json!({"rows": [row], "row_count": 1}));
}

#[test]
fn bad_sql_is_refused_with_its_cause() {
    for (sql, cause) in [
        (" -- nothing\n;", "empty"),
        ("select 'a", "not closed"),
        ("select /* /* */ 1", "not closed"),
        ("select $a$ 1 $b$", "not closed"),
        ("select ${a", "not closed"),
        ("select ${a b}", "must be a name"),
        ("select ${}", "must be a name"),
        ("select $1", "${name}"),
        ("select 1; select 2", "one statement"),
        ("/* */ BEGIN", "shared connection"),
        ("set role admin", "shared connection"),
        (&format!("select 1{}", ",${a}".repeat(1001)), "more than 1000"),
    ] {
        assert_fails(Query::compile(sql), InvalidArguments, cause);
    }
}

#[test]
fn the_untyped_schema_has_the_names() {
    let schema = Query::compile("select ${z}, ${a.b}, ${a.c}, ${z}").unwrap().untyped_schema();
    let a = json!({"type": "object", "properties": {"b": {}, "c": {}}, "required": ["b", "c"]});
    let expected = json!({"type": "object", "properties": {"a": a, "z": {}},
        "required": ["a", "z"], "additionalProperties": false});
    assert_eq!(schema, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_compiles_or_is_refused(sql in r#"(['"$eE{}\\;é1 \n]|/\*|\*/|--|\$\{a\}){0,24}"#) {
        if let Ok(query) = Query::compile(&sql) {
            prop_assert_eq!(&query.untyped_schema()["type"], "object");
        }
    }

    #[test]
    fn nothing_quoted_becomes_a_parameter(text in r#"(['"$\\;é ]|--|\$\{a\}){0,16}"#) {
        let doubled = |quote: &str| format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)));
        let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
        let sql = format!(
            "select {}, {}, e'{escaped}', $t${text} $t$ /*{text}*/ --{text}\n, ${{b}}",
            doubled("'"), doubled("\""),
        );
        prop_assert_eq!(&Query::compile(&sql).unwrap().untyped_schema()["required"], &json!(["b"]));
    }
}
