//! The contract of [`Host`], on a real store.

use emqx_agent_core::host::Message;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::error::typed;

async fn host() -> (Arc<StandaloneHost>, TempDir) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let streams = Arc::new(Streams::open(store.clone()).await.unwrap());
    (StandaloneHost::new(store, streams).0, folder)
}

fn set(key: &str, value: &'static str) -> Change {
    Change { key: key.to_owned(), value: Some(value.into()) }
}

async fn add_stream(host: &StandaloneHost, stream: Value) {
    host.streams.create(typed(stream).unwrap()).await.unwrap();
}

/// The stream's records as `key=payload`.
async fn read(host: &StandaloneHost, key: Option<&str>, from_us: i64, limit: usize) -> Vec<String> {
    let query = StreamQuery { key: key.map(str::to_owned), from_us, limit, max_bytes: 1000 };
    let records = host.stream_read("s", query).await.unwrap();
    records.iter().map(|it| format!("{}={}", it.key, it.payload.escape_ascii())).collect()
}

#[tokio::test]
async fn a_write_applies_all_changes_or_none() {
    let (host, _folder) = host().await;
    let absent = || Some(Condition { key: "a".to_owned(), value: None });
    host.write(Table::State, absent(), vec![set("a", "1")]).await.unwrap();

    let late = host.write(Table::State, absent(), vec![set("a", "2")]).await;
    assert_eq!(late, Err(WriteError::ConditionFailed));
    let too_long = vec![set("a", "3"), set(&"k".repeat(70_000), "")];
    assert!(matches!(host.write(Table::State, None, too_long).await, Err(WriteError::Host(_))));

    assert_eq!(host.read(Table::State, "a").await, Ok(Some("1".into())));
    assert_eq!(host.read(Table::Definitions, "a").await, Ok(None));
}

#[tokio::test]
async fn a_scan_stays_within_its_prefix() {
    let (host, _folder) = host().await;
    let changes = ["a", "b/", "b/1", "b/2", "c"].map(|key| set(key, ""));
    host.write(Table::State, None, changes.into()).await.unwrap();
    for (after, limit, expected) in [
        ("", 9, "b/ b/1 b/2"),
        ("a", 2, "b/ b/1"),
        ("b/", 9, "b/1 b/2"),
        ("b/2", 9, ""),
        ("d", 9, ""),
    ] {
        let found = host.scan(Table::State, "b/", after, limit).await.unwrap();
        assert_eq!(found.into_iter().map(|it| it.0).collect::<Vec<_>>().join(" "), expected);
    }
}

#[tokio::test]
async fn a_regular_stream_is_read_oldest_first() {
    let (host, _folder) = host().await;
    add_stream(&host, json!({"name": "s", "topic_filter": "s", "is_lastvalue": false})).await;
    for (key, payload) in [("k", "1"), ("a", "2"), ("kk", "3"), ("k", "4"), ("k", "5")] {
        host.stream_write("s", key, payload.into()).await.unwrap();
    }
    assert_eq!(read(&host, None, 0, 3).await, ["k=1", "a=2", "kk=3"]);
    assert_eq!(read(&host, Some("k"), i64::MIN, 2).await, ["k=1", "k=4"]);

    let all = host
        .stream_read("s", StreamQuery { key: None, from_us: 0, limit: 9, max_bytes: 1000 })
        .await
        .unwrap();
    assert_eq!(read(&host, Some("k"), all[3].time_us, 1).await, ["k=4"]);
    assert_eq!(read(&host, None, all[3].time_us, 9).await, ["k=4", "k=5"]);

    host.stream_delete("s", Some("k")).await.unwrap();
    assert_eq!(read(&host, None, 0, 9).await, ["a=2", "kk=3"]);
}

#[tokio::test]
async fn a_last_value_stream_keeps_the_latest_message_of_each_key() {
    let (host, _folder) = host().await;
    let key = "nth(2, tokens(message.topic, '/'))";
    add_stream(&host, json!({"name": "s", "topic_filter": "s/+", "key_expression": key})).await;
    for (topic, payload) in [("s/a", "1"), ("s/b", "2"), ("s/a", "3"), ("other/a", "4")] {
        let message =
            Message { topic: topic.into(), payload: payload.into(), ..Message::default() };
        host.streams.record(&host.streams.recorders_of(topic), &message).await;
    }
    assert_eq!(host.stream_kind("s").await, Ok(StreamKind::LastValue));
    assert_eq!(read(&host, None, 0, 9).await, ["b=2", "a=3"]);
}

#[tokio::test]
async fn a_deleted_stream_leaves_no_records() {
    let (host, _folder) = host().await;
    add_stream(&host, json!({"name": "s", "topic_filter": "s"})).await;
    host.stream_write("s", "k", "1".into()).await.unwrap();
    host.streams.delete("s".to_owned()).await.unwrap();
    assert_eq!(host.stream_write("s", "k", "2".into()).await, Err(StreamError::NotFound));

    add_stream(&host, json!({"name": "s", "topic_filter": "s"})).await;
    assert_eq!(read(&host, None, 0, 9).await, [""; 0]);
}

#[tokio::test]
async fn a_provider_key_is_masked_kept_or_read_from_its_file() {
    let (host, folder) = host().await;
    let provider = |key: &str| typed(json!({"name": "p", "api_key": key})).unwrap();
    let key = async || host.provider("p").await.unwrap().unwrap().api_key;
    host.providers.add(provider("secret")).await.unwrap();
    assert_eq!(host.providers().await.unwrap()[0]["api_key"], "******");

    host.providers.update(provider("******")).await.unwrap();
    assert_eq!(key().await, "secret");

    let file = folder.path().join("key");
    std::fs::write(&file, "from a file\n").unwrap();
    host.providers.update(provider(&format!("file://{}", file.display()))).await.unwrap();
    assert_eq!(key().await, "from a file");

    std::fs::write(&file, vec![b'k'; 5 << 20]).unwrap();
    assert!(host.provider("p").await.is_err_and(|error| error.0.contains("over 4 MiB")));
}
