//! Volcengine RTC: the token with which a client joins a room, and signed calls of its OpenAPI.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use reqwest::Url;
use ring::{digest, hmac};
use serde_json::Value;

use crate::device::definition::Rtc;
use crate::fault::{Code, Fault, excerpt};
use crate::{data, http};

/// Two calls fit in the 10 seconds that clients wait.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: u64 = 64 << 10;
const CONTENT_TYPE: &str = "application/json";
const SIGNED_HEADERS: &str = "content-type;host;x-content-sha256;x-date";
/// To publish, as a whole and audio, video and data each, and to subscribe.
const PRIVILEGES: u16 = 5;

/// Times are in Unix seconds.
pub struct Grant<'a> {
    pub room_id: &'a str,
    pub user_id: &'a str,
    pub nonce: u32,
    pub issued_at: u32,
    pub expires_at: u32,
}

pub fn token(rtc: &Rtc, grant: &Grant) -> String {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_le_bytes()[..], bytes].concat();
    let mut message =
        [grant.nonce, grant.issued_at, grant.expires_at].map(u32::to_le_bytes).concat();
    message.extend(counted(grant.room_id.as_bytes()));
    message.extend(counted(grant.user_id.as_bytes()));
    message.extend(PRIVILEGES.to_le_bytes());
    for privilege in 0..PRIVILEGES {
        message.extend(privilege.to_le_bytes());
        message.extend(grant.expires_at.to_le_bytes());
    }
    let signature = sign(rtc.app_key.as_bytes(), &message);
    let content = BASE64_STANDARD.encode([counted(&message), counted(&signature)].concat());
    format!("001{}{content}", rtc.app_id)
}

/// `ProviderRejected` means that the call was not carried out; after any other fault it may have
/// been. Only the service's error code is passed on, since its message can quote the request.
pub async fn call(
    client: &reqwest::Client,
    rtc: &Rtc,
    action: &str,
    body: &Value,
) -> Result<(), Fault> {
    let failed = |code: Code, why: &str| code.because(format!("{action} failed: {why}"));
    let mut url = Url::parse(&rtc.url).map_err(|_| failed(Code::ProviderRejected, "no URL"))?;
    url.set_query(Some(&format!("Action={action}&Version={}", rtc.version)));
    let body = data::to_bytes(body);
    let headers = signed_headers(rtc, &url, &body, Timestamp::now());
    let request = client.post(url).timeout(TIMEOUT).body(body);
    let request =
        headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let (status, answer) = http::fetch(request, MAX_ANSWER_BYTES)
        .await
        .map_err(|why| failed(Code::ProviderUnavailable, &why))?;
    let answer = emqx_agent_json::parse(&answer).unwrap_or_default();
    let why = match &answer["ResponseMetadata"]["Error"] {
        Value::Null if status.is_success() && answer.is_object() => return Ok(()),
        Value::Null => format!("the service answered {status} with no result"),
        error => excerpt(&data::text(&error["Code"]), 100),
    };
    let may_pass = status.is_server_error()
        || status.as_u16() == 429
        || ["FlowLimit", "Internal", "ServiceUnavailable"].iter().any(|it| why.starts_with(it));
    Err(failed(if may_pass { Code::ProviderUnavailable } else { Code::ProviderRejected }, &why))
}

fn signed_headers(
    rtc: &Rtc,
    url: &Url,
    body: &[u8],
    now: Timestamp,
) -> [(&'static str, String); 5] {
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let (host, query, body_hash) = (url.authority(), url.query().unwrap_or_default(), hash(body));
    let canonical = format!(
        "POST\n/\n{query}\ncontent-type:{CONTENT_TYPE}\nhost:{host}\nx-content-sha256:{body_hash}\n\
         x-date:{time}\n\n{SIGNED_HEADERS}\n{body_hash}"
    );
    let scope = [&time[..8], &rtc.region, "rtc", "request"];
    let secret = rtc.secret_key.as_bytes().to_vec();
    let key = scope.iter().fold(secret, |key, part| sign(&key, part.as_bytes()));
    let scope = scope.join("/");
    let statement = format!("HMAC-SHA256\n{time}\n{scope}\n{}", hash(canonical.as_bytes()));
    let authorization = format!(
        "HMAC-SHA256 Credential={}/{scope}, SignedHeaders={SIGNED_HEADERS}, Signature={}",
        rtc.access_key,
        hex::encode(sign(&key, statement.as_bytes()))
    );
    [
        ("content-type", CONTENT_TYPE.to_owned()),
        ("host", host.to_owned()),
        ("x-content-sha256", body_hash),
        ("x-date", time),
        ("authorization", authorization),
    ]
}

fn sign(key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().to_vec()
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// The expected values are what Volcengine's own Python code gives for these made-up credentials.
#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rtc() -> Rtc {
        let rtc = json!({
            "app_id": "0123456789abcdef01234567",
            "app_key": "example-app-key",
            "access_key": "AKEXAMPLE",
            "secret_key": "example-secret-key",
            "config": {},
        });
        serde_json::from_value(rtc).unwrap()
    }

    #[test]
    fn a_token_is_as_volcengine_makes_it() {
        let grant = Grant {
            room_id: "room-1",
            user_id: "device-1",
            nonce: 16_909_060,
            issued_at: 1_767_225_600,
            expires_at: 1_767_312_000,
        };
        assert_eq!(
            token(&rtc(), &grant),
            "0010123456789abcdef01234567PgAEAwIBALlVaYAKV2kGAHJvb20tMQgAZGV2aWNlLTEFAAAAgApXaQEAgApXaQIAgApXaQMAgApXaQQAgApXaSAA2MvsKFAdPuAkWmcm0tKF3CCBu3fhfUFzW9fgK7N19oc="
        );
    }

    #[test]
    fn a_call_is_signed_as_volcengine_signs_it() {
        let url = "https://rtc.volcengineapi.com/?Action=StopVoiceChat&Version=2024-12-01";
        let body = br#"{"AppId":"0123456789abcdef01234567","RoomId":"room-1","TaskId":"task-1"}"#;
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let [.., (_, authorization)] = signed_headers(&rtc(), &url.parse().unwrap(), body, now);
        assert_eq!(
            authorization,
            "HMAC-SHA256 Credential=AKEXAMPLE/20260101/cn-north-1/rtc/request, \
             SignedHeaders=content-type;host;x-content-sha256;x-date, \
             Signature=d3422ab54cf5bc9630ac41faa398cc4f026b18bad046879332a90c5c6357456f"
        );
    }
}
