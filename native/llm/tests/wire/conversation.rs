//! What holds for every provider type, and for a conversation that moves between them.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn urls_and_keys_may_be_untidy() {
    let bearer = format!("authorization: Bearer {KEY}\r\n");
    let anthropic = format!("anthropic-version: 2023-06-01\r\nx-api-key: {KEY}\r\n");
    let expected =
        [("chat/completions", &bearer), ("responses", &bearer), ("messages", &anthropic)];
    for (kind, (path, headers)) in KINDS.into_iter().zip(expected) {
        for (suffix, query) in [
            ("/ ".to_owned(), ""),
            (format!("/{path}"), ""),
            ("/?api-version=1".to_owned(), "?api-version=1"),
        ] {
            let mut talk = Talk::with(kind).await;
            talk.provider.base_url.push_str(&suffix);
            talk.provider.api_key.push('\n');
            talk.request().await;
            let head = &talk.log.lock().heads[0];
            assert!(
                head.starts_with(&format!("POST /v1/{path}{query} ")) && head.contains(headers),
                "{head}"
            );
        }
    }
}

#[tokio::test]
async fn a_connection_is_reused_and_need_not_be_closed() {
    let mut talk = Talk::chat().await;
    talk.idle_timeout = Duration::MAX;
    talk.turn(chunks([a_call()])).await;
    assert_eq!(talk.turn(chunks([text("hi")]).ending(Ending::Silence)).await.text, "hi");
    assert_eq!(talk.log.lock().connections, 1);
}

#[tokio::test]
async fn a_request_that_grows_keeps_its_prefix() {
    for kind in KINDS {
        let mut talk = Talk::with(kind).await;
        talk.instructions = "Be brief.";
        talk.tools = vec![tool(json!({"type": "object"}))];
        for _ in 0..3 {
            talk.messages.extend([
                calling("functions.open:0", "open", "{}"),
                result("functions.open:0", "done"),
            ]);
            talk.request().await;
        }
        for pair in talk.log.lock().bodies.windows(2) {
            let end_of_conversation = pair[0].rfind("done").unwrap();
            assert!(pair[1].starts_with(&pair[0][..end_of_conversation]), "{pair:?}");
        }
    }
}

#[tokio::test]
async fn reasoning_and_unusual_ids_go_only_to_their_origin() {
    let mut talk = Talk::chat().await;
    let call =
        fragment(json!({"id": "functions.open:0", "extra_content": {"k": "secret"}}), "open", "{}");
    talk.turn(chunks([delta(json!({"reasoning_content": "secret"})), call])).await;
    talk.messages = serde_json::from_str(&serde_json::to_string(&talk.messages).unwrap()).unwrap();
    let at_origin = talk.request().await.to_string();
    assert_eq!(
        (at_origin.matches("secret").count(), at_origin.matches("functions.open:0").count()),
        (2, 2)
    );

    for kind in KINDS {
        talk.provider.kind = kind;
        for (name, model) in [("other", "m"), ("main", "other")] {
            (talk.provider.name, talk.model) = (name.into(), model);
            let elsewhere = talk.request().await.to_string();
            assert!(
                !elsewhere.contains("secret") && !elsewhere.contains("functions."),
                "{elsewhere}"
            );
        }
    }
}

#[tokio::test]
async fn an_image_at_a_url_is_left_for_the_provider_to_download() {
    let url = "https://photos.example.com/a.png";
    let expected = [
        ("/messages/0/content/2", json!({"type": "image_url", "image_url": {"url": url}})),
        ("/input/0/content/2", json!({"type": "input_image", "detail": "auto", "image_url": url})),
        ("/messages/0/content/2", json!({"type": "image", "source": {"type": "url", "url": url}})),
    ];
    for (kind, (place, part)) in KINDS.into_iter().zip(expected) {
        let mut talk = Talk::with(kind).await;
        let images = vec![Image::at_url(".url", url)];
        talk.messages = vec![Message::User { text: "look".into(), images }];
        assert_eq!(talk.request().await.pointer(place), Some(&part));
    }
}

#[tokio::test]
async fn images_go_as_image_parts() {
    let image = |id: &str| Image::inline(id, "image/jpg", "QUJD".into());
    let uri = "data:image/jpeg;base64,QUJD";
    let expected = [
        (
            "/messages/0/content/2",
            "/messages/3/content/1",
            json!({"type": "image_url", "image_url": {"url": uri}}),
        ),
        (
            "/input/0/content/2",
            "/input/2/output/2",
            json!({"type": "input_image", "detail": "auto", "image_url": uri}),
        ),
        (
            "/messages/0/content/2",
            "/messages/2/content/0/content/2",
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "QUJD"}}),
        ),
    ];
    for (kind, (from_user, from_tool, part)) in KINDS.into_iter().zip(expected) {
        let mut talk = Talk::with(kind).await;
        talk.messages = vec![
            Message::User { text: "look".into(), images: vec![image(".a")] },
            calling("c1", "open", "{}"),
            Message::ToolResult {
                call_id: "c1".into(),
                text: "seen".into(),
                is_error: false,
                images: vec![image(".b")],
            },
        ];
        let request = talk.request().await;
        assert_eq!(
            [request.pointer(from_user), request.pointer(from_tool)],
            [Some(&part); 2],
            "{request}"
        );
        let request = request.to_string();
        assert!(
            request.matches("QUJD").count() == 2
                && request.contains("Image .a")
                && request.contains("Image .b")
        );
    }
}

#[tokio::test]
async fn every_call_has_one_result_and_a_failure_says_so() {
    let mut talk = Talk::chat().await;
    let failed = Message::ToolResult {
        call_id: "c1".into(),
        text: "no such valve".into(),
        is_error: true,
        images: Vec::new(),
    };
    talk.messages.extend([
        result("stray", "x"),
        calling("c1", "", "[1]"),
        failed,
        calling("c2", "a b", "{}"),
        user("next"),
    ]);
    let messages = &talk.request().await["messages"];
    assert_eq!(
        messages[1]["tool_calls"][0]["function"],
        json!({"name": "unnamed", "arguments": "{}"})
    );
    assert_eq!(messages[2]["content"], "Error: no such valve");
    assert_eq!(messages[3]["tool_calls"][0]["function"]["name"], "a_b");
    assert_eq!(
        (&messages[4]["tool_call_id"], &messages[5]["content"]),
        (&json!("c2"), &json!("next"))
    );
}

#[test]
fn an_image_is_estimated_whatever_its_size() {
    let with_image = |bytes| {
        let image = Image::inline(".", "image/png", "A".repeat(bytes));
        Message::User { text: "".into(), images: vec![image] }.estimated_tokens()
    };
    assert_eq!(with_image(4), with_image(500_000));
    assert!((750..1100).contains(&user(&"x".repeat(3000)).estimated_tokens()));
}
