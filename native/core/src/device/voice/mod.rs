//! Speech in and out, through the agent's speech provider and at the client's expense.

mod clip;
mod sentences;

use emqx_agent_llm::{Failure, Provider};

pub use clip::Clip;
pub use sentences::Sentences;

use super::definition::Speech;
use super::party::Party;
use crate::clock;
use crate::fault::{Code, Fault};
use crate::model::{self, Target, budget, retry};

/// What a second of audio counts against a budget. A character that is spoken counts one token.
const TOKENS_PER_SECOND: u64 = 10;
/// Transcription endpoints refuse less.
const SHORTEST_MS: u64 = 100;

pub fn tokens_for(duration_ms: u64) -> u64 {
    (duration_ms * TOKENS_PER_SECOND).div_ceil(1000)
}

/// Empty if nothing was said.
pub async fn transcribe(party: &Party, speech: &Speech, clip: &Clip) -> Result<String, Fault> {
    if clip.duration_ms() < SHORTEST_MS {
        return Ok(String::new());
    }
    let (provider_name, model) = (speech.provider_name.clone(), speech.transcription_model.clone());
    let (client, wav) = (&party.engine.models.client, &clip.to_wav());
    let call = |provider| async move {
        client
            .transcribe(&provider, &speech.transcription_model, speech.language.as_deref(), wav)
            .await
    };
    let heard =
        paid(party, Target { provider_name, model }, tokens_for(clip.duration_ms()), call).await?;
    Ok(if is_only_markers(&heard) { "" } else { heard.trim() }.to_owned())
}

/// `None` if the agent answers in text alone.
pub async fn speak(
    party: &Party,
    speech: &Speech,
    sentence: &str,
    sample_rate: u32,
) -> Result<Option<Clip>, Fault> {
    let Some(model) = &speech.speech_model else { return Ok(None) };
    let provider_name = speech.speech_provider_name.as_ref().unwrap_or(&speech.provider_name);
    let target = Target { provider_name: provider_name.clone(), model: model.clone() };
    let client = &party.engine.models.client;
    let call =
        |provider| async move { client.speak(&provider, model, &speech.voice, sentence).await };
    let audio = paid(party, target, sentence.chars().count() as u64, call).await?;
    let source_rate = speech.source_sample_rate;
    let convert = move || Clip::from_provider(&audio.into(), source_rate)?.resample(sample_rate);
    let converted = tokio::task::spawn_blocking(convert).await;
    converted
        .map_err(|_| Code::InternalError.because("the audio could not be converted"))?
        .map(Some)
}

/// Makes a call within the client's budget, retrying as for a model.
async fn paid<T, F: Future<Output = Result<T, Failure>>>(
    party: &Party,
    target: Target,
    tokens: u64,
    call: impl Fn(Provider) -> F,
) -> Result<T, Fault> {
    let deadline = clock::after(clock::now(), party.agent.timeout_ms);
    let reservation =
        budget::reserve(&party.engine, Some(&party.allowance()), tokens, tokens, deadline).await?;
    let attempts = async {
        let mut retries = 0;
        loop {
            let failure =
                match call(model::provider(&party.engine, &target.provider_name).await?).await {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => failure,
                };
            let pause = retry::pause(&failure, retries, false, rand::random());
            let pause = pause.filter(|pause| *pause < clock::until(deadline));
            tokio::time::sleep(pause.ok_or_else(|| retry::fault(&target, &failure))?).await;
            retries += 1;
        }
    };
    let outcome: Result<T, Fault> = attempts.await;
    reservation.settle(if outcome.is_ok() { tokens } else { 0 }).await?;
    outcome
}

/// Whisper writes `[BLANK_AUDIO]` or `(wind blowing)` where nobody speaks.
fn is_only_markers(transcript: &str) -> bool {
    let mut is_in_marker = false;
    !transcript.chars().any(|character| {
        is_in_marker =
            matches!(character, '[' | '(') || (is_in_marker && !matches!(character, ']' | ')'));
        !is_in_marker && character.is_alphanumeric()
    })
}
