//! What is ours alone: refusals, limits and JSON. `emqx_agent_variform_SUITE` compares the
//! functions with EMQX's.

#![allow(clippy::unwrap_used)]

use emqx_agent_variform::{Bindings, Error, Expression, MAX_DEPTH, MAX_SOURCE_BYTES, Term};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

struct Fields(Value);

impl Bindings for Fields {
    fn get(&self, path: &[String]) -> Option<Term<'_>> {
        self.0.get(path.join(".")).map(Term::from_json)
    }
}

fn render(source: &str) -> Result<String, Error> {
    let json = r#"{"message.topic": "$evt/pump/7", "id": 41, "none": null, "off": false,
        "serial": -123456789012345678901234567890123456789012345, "level": 2.50, "huge": 1e+999,
        "at": {"z": [1], "a": "b"}}"#;
    let fields = Fields(emqx_agent_json::parse(json.as_bytes()).unwrap());
    Ok(String::from_utf8_lossy(&Expression::compile(source)?.render(&fields)?).into())
}

#[test]
fn values_render_as_text() {
    for (source, value) in [
        ("nth(2, tokens(message.topic, '/'))", "pump"),
        ("concat([id, '/', none, off, '/', level])", "41/false/2.5"),
        ("serial", "-123456789012345678901234567890123456789012345"),
        ("huge", "1e+999"),
        ("any_to_str(at)", r#"{"a":"b","z":[1]}"#),
        ("coalesce(lower(absent), none,\r\n 'spare')", "spare"),
        ("iif(off, absent, 'no')", "no"),
        ("iif(false, 'a string', 'no')", "a string"),
        (r"regex_replace(message.topic, '^.*/(\d+)$', 'p\1')", "p7"),
        ("regex_match('ab', concat('a', 'b'))", "true"),
        ("reverse('né🇳🇴')", "🇳🇴én"),
        ("hash('md5', 'a')", "0cc175b9c0f1b6a831c399e269772661"),
        ("strlen(rand_str(9))", "9"),
        ("rand_int(1)", "1"),
        ("num_gt(timestamp_ms(), timestamp_s())", "true"),
        ("getenv('PATH')", ""),
    ] {
        assert_eq!(render(source).as_deref(), Ok(value), "{source}");
    }
}

#[test]
fn mistakes_are_refused_when_compiling() {
    for (source, message) in [
        ("", "at character 1, found the end"),
        ("a + b", "no operators"),
        ("${a}", "found `$`"),
        ("lower('é", "expected a closing quote at character 9"),
        ("concat([a, b)", "expected `,` or `]`"),
        ("[a]", "found `[`"),
        ("iif(a, b, lowr(c))", "unknown function `lowr`"),
        ("lists.seq(1, 9)", "unknown function `lists.seq`"),
        ("substr(a)", "`substr` takes 2 to 3 argument(s), not 1"),
        ("regex_match(a, '(')", "bad regular expression"),
        (r"regex_match(a, '(a\g<1>?)')", "recursion"),
    ] {
        let error = Expression::compile(source).unwrap_err().to_string();
        assert!(error.contains(message), "{source}: {error}");
    }
}

#[test]
fn failures_to_render_name_their_cause() {
    assert_eq!(render("lower(a.b)"), Err(Error::Unbound("a.b".into())));
    assert_eq!(render("at"), Err(Error::NotScalar("a map")));
    assert_eq!(
        render("lower(id)").unwrap_err().to_string(),
        "argument 1 of `lower` must be a string (any_to_str makes one), but is an integer"
    );
}

#[test]
fn variables_are_listed_once() {
    let expression = Expression::compile("concat([a.b, 'x.y', lower(c), a.b, true])").unwrap();
    let paths: Vec<_> = expression.variables().map(|path| path.join("/")).collect();
    assert_eq!(paths, ["a/b", "c"]);
}

#[test]
fn length_and_nesting_are_limited() {
    let nested = |depth| format!("{}'a'{}", "trim(".repeat(depth), ")".repeat(depth));
    assert_eq!(render(&nested(MAX_DEPTH)).as_deref(), Ok("a"));
    assert_eq!(render(&nested(MAX_DEPTH + 1)), Err(Error::TooDeep));
    assert_eq!(render(&"a".repeat(MAX_SOURCE_BYTES + 1)), Err(Error::TooLong));
}

#[test]
fn growth_is_limited() {
    for source in [
        "pad('', 99999999999999999999999)",
        "rand_str(9999999999)",
        "replace(pad('', 99999), ' ', pad('', 99999))",
        "join_to_string(pad('', 99999), split(pad('', 9999), ' ', 'notrim'))",
        "nth(1, split(pad('', 999999), ' ', 'notrim'))",
        "regex_replace(pad('', 99999), '.+', pad('', 999, 'both', '&'))",
        "coalesce(concat(pad('', 3000000), pad('', 3000000)), 'spare')",
    ] {
        assert_eq!(render(source), Err(Error::TooMuchData), "{source}");
    }
}

#[test]
fn matching_is_limited() {
    assert_eq!(render("regex_match(pad('', 9999), '( +)+b')").as_deref(), Ok("false"));
    for source in [
        r"regex_match(pad('', 60), '^( |  )+\1(?=\S)')",
        "regex_replace(pad('', 99999), ' .*b| ', '')",
        "regex_match('', '((a{999}){999}){999}')",
    ] {
        assert_eq!(render(source), Err(Error::TooMuchMatching), "{source}");
    }
}

fn any_call() -> impl Strategy<Value = String> {
    let leaf = r#"id|none|off|serial|level|at|-?[0-3]|-?9{19,40}|'[a/é~.&\\g{(|*1s]{0,5}'"#;
    let name = "concat|find|pad|replace|reverse|split|sprintf_s|substr|tokens|trim|unescape|nth|\
        regex_(extract|replace)|lists\\.(nth|nthtail|sort|sublist|max)|topic_(join|split)|num_lt|\
        hexstr2bin|int2hexstr|json_value|(hash|map)_to_range|coalesce";
    let name = proptest::string::string_regex(name).unwrap().boxed();
    proptest::string::string_regex(leaf).unwrap().prop_recursive(2, 8, 3, move |inner| {
        let args = prop::collection::vec(inner, 1..4).prop_map(|args| args.join(","));
        prop_oneof![
            3 => (name.clone(), args.clone()).prop_map(|(name, args)| format!("{name}({args})")),
            1 => args.prop_map(|args| format!("[{args}]")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_arguments_give_the_same_outcome_twice(source in any_call()) {
        prop_assert_eq!(render(&source), render(&source));
    }

    #[test]
    fn a_syntax_error_points_into_the_source(source in r#"(concat|[a1e.+'"é()\[\], -]){0,12}"#) {
        if let Err(Error::Syntax { position, .. }) = render(&source) {
            prop_assert!((1..=source.chars().count() + 1).contains(&position));
        }
    }
}
