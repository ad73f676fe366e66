use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::definition::{object, parse};

const HOLDERS: &[Holder] =
    &[Holder::Text("config.password"), Holder::Headers("headers"), Holder::Url("url")];

fn shown(document: Value) -> Value {
    masked(&object(document).unwrap(), HOLDERS).into()
}

#[test]
fn headers_are_masked_in_every_spelling() {
    for (given, expected) in [
        (json!({"a": "s", "b": 7}), json!({"a": MASK, "b": MASK})),
        (json!([{"name": "a", "value": "s"}]), json!([{"name": "a", "value": MASK}])),
        (json!(r#"{"a": "s"}"#), json!(r#"{"a":"******"}"#)),
    ] {
        assert_eq!(shown(json!({"headers": given})), json!({"headers": expected}));
    }
}

#[test]
fn references_and_plain_urls_stay_as_they_are() {
    let document = json!({
        "config": {"password": "file:///run/pw"},
        "headers": {"a": "file:///run/key", "b": ""},
        "url": "https://Example.com?keyword=pump&since=2026-01-01T00:00:00Z",
    });
    assert_eq!(shown(document.clone()), document);
}

#[test]
fn a_url_loses_its_credentials_and_keys() {
    let url = "https://me:p@ss@example.com/a?unit=c&API-Key=1&t=9f8e7d6c5b4a39281706f5e4";
    assert_eq!(
        shown(json!({"url": url}))["url"],
        "https://******:******@example.com/a?unit=c&API-Key=******&t=******"
    );
}

#[test]
fn a_key_in_a_path_is_masked_and_an_id_is_not() {
    let (uuid, key) = ("0b6f4e0c-5e10-7c41-9a55-0d6f3b1e8a27", "Zq7made0up4Key9Wx2Lm");
    for (pattern, secret) in [
        ("https://hooks.example.com/services/T01/B02/{}", "XXXXXXXXXXXXXXXXXXXXXXXX"),
        ("https://example.com/bot/v2/hook/{}", uuid),
        ("https://example.com/{}/sendMessage", "bot123456:made-up-KEY_of-mine"),
        ("https://example.com/api/v1/{}/telemetry/", key),
    ] {
        let url = pattern.replace("{}", secret);
        assert_eq!(shown(json!({"url": url}))["url"], pattern.replace("{}", MASK));
    }
    for path in [
        uuid,
        "507f1f77bcf86cd799439011",
        "readings-2027-01-02-v2",
        "hooks/night-shift-leaders-chat",
    ] {
        let document = json!({"url": format!("https://example.com/{path}")});
        assert_eq!(shown(document.clone()), document);
    }
}

#[test]
fn a_name_counts_the_more_readily_the_less_a_mistake_would_hide() {
    for (names, expected) in [
        ("Password wifi_passwd clientSecret X-API-Key access_token refreshToken", [true; 3]),
        ("private_key Authorization Proxy-Authorization cookie Set-Cookie", [true; 3]),
        ("key token pass pwd auth sig signature credentials app_id jwt", [false, true, true]),
        ("prior_authorization fortune_cookie", [false, true, true]),
        ("X-Auth-User keyword tokens_in password_length secretary", [false, false, true]),
        ("accept content-type unit ssword 温度", [false; 3]),
    ] {
        for name in names.split(' ') {
            let found = [names_secret_data(name), names_key(name), names_credential(name)];
            assert_eq!(found, expected, "{name}");
        }
    }
}

#[test]
fn a_mask_stands_only_for_the_secret_of_its_own_place() {
    let stored = object(json!({"headers": [{"name": "A", "value": "one"}]})).unwrap();
    let mut given = object(json!({"headers": {"a": MASK, "b": MASK}})).unwrap();
    assert_eq!(restore(&mut given, Some(&stored), HOLDERS), ["headers.b"]);
    assert_eq!(given["headers"]["a"], "one");
}

#[test]
fn a_value_of_the_wrong_type_is_not_quoted() {
    let document = object(json!({"headers": "Bearer hush"})).unwrap();
    let invalid = parse::<HashMap<String, Vec<u8>>>(document).unwrap_err();
    assert_eq!(conceal(invalid, &[], HOLDERS).to_string(), "headers: must be a sequence");
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn what_is_shown_hides_every_secret_and_restores_it(secret in "Z[a-z0-9%*=_.-]{1,30}") {
        let user = secret.replace('=', "");
        let stored = object(json!({
            "config": {"password": secret},
            "headers": [{"name": "a", "value": secret}, {"name": "a", "value": "Zother"}],
            "url": format!("https://{user}:{user}@example.com/a//Zq7made0up4Key9Wx2Lm/?token={secret}&token=Z&n=1"),
        }))
        .unwrap();
        let mut shown = masked(&stored, HOLDERS);
        prop_assert!(!data::to_string(&shown).contains('Z'));
        prop_assert!(restore(&mut shown, Some(&stored), HOLDERS).is_empty());
        prop_assert_eq!(shown, stored);
    }
}
