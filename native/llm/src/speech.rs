//! OpenAI-compatible speech endpoints.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use serde_json::json;

use crate::adapter::Adapter;
use crate::openai::Chat;
use crate::{Client, Failure, FailureKind, Provider, classify, http};

const SILENCE: Duration = Duration::from_secs(60);
/// About three minutes of speech.
const MAX_ANSWER_BYTES: usize = 8 << 20;

impl Client {
    /// Makes one attempt to get the text of a WAV file.
    pub async fn transcribe(
        &self,
        provider: &Provider,
        model: &str,
        language: Option<&str>,
        wav: &[u8],
    ) -> Result<String, Failure> {
        let boundary = format!("{:032x}", rand::random::<u128>());
        let part =
            |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let fields = [("model", model), ("response_format", "json")].into_iter();
        let head: String = fields
            .chain(language.map(|language| ("language", language)))
            .map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", part(name)))
            .chain([
                part("file"),
                "; filename=\"speech.wav\"\r\nContent-Type: audio/wav\r\n\r\n".into(),
            ])
            .collect();
        let form = [head.as_bytes(), wav, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        let media_type = format!("multipart/form-data; boundary={boundary}");
        let answer = self.post(provider, "/audio/transcriptions", &media_type, form).await?;
        let answer = emqx_agent_json::parse(&answer).unwrap_or_default();
        let text = answer["text"].as_str().map(str::to_owned);
        text.ok_or_else(|| Failure::new(FailureKind::Rejected, "the transcription has no text"))
    }

    /// Makes one attempt to have `text` spoken. It asks for PCM; some servers send WAV.
    pub async fn speak(
        &self,
        provider: &Provider,
        model: &str,
        voice: &str,
        text: &str,
    ) -> Result<Vec<u8>, Failure> {
        let body = json!({"model": model, "input": text, "voice": voice, "response_format": "pcm"});
        let body = body.to_string().into();
        let audio = self.post(provider, "/audio/speech", "application/json", body).await?;
        // PCM has no header, so an error with a successful status would be played as noise.
        if emqx_agent_json::parse(&audio).is_ok_and(|answer| answer.is_object()) {
            return Err(classify::in_reply(&String::from_utf8_lossy(&audio)).redacted(provider));
        }
        Ok(audio)
    }

    async fn post(
        &self,
        provider: &Provider,
        path: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let exchange = async {
            let mut url = http::url::<Chat>(provider)?;
            url.set_path(&[url.path().trim_end_matches(Chat::PATH), path].concat());
            let post = Chat::authorize(self.http.post(url), provider)?
                .header(CONTENT_TYPE, media_type)
                .body(body);
            let mut response = http::within(SILENCE, post.send()).await?;
            if !response.status().is_success() {
                return Err(http::read_error(response, SILENCE).await);
            }
            let mut answer = Vec::new();
            while let Some(bytes) = http::within(SILENCE, response.chunk()).await? {
                answer.extend_from_slice(&bytes);
                if answer.len() > MAX_ANSWER_BYTES {
                    return Err(Failure::new(FailureKind::Rejected, "the answer is over 8 MiB"));
                }
            }
            Ok(answer)
        };
        exchange.await.map_err(|failure: Failure| failure.redacted(provider))
    }
}
