//! `textTalk` and `voiceTalk`: a turn, answered on MQTT.

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::definition::Speech;
use super::party::Party;
use super::roster::Roster;
use super::rpc;
use super::turn::{self, Turn};
use super::voice::{self, Clip, Sentences};
use crate::engine::Admission;
use crate::fault::Fault;
use crate::host::Link;

pub struct Talk {
    /// Echoed as it came.
    pub task_id: Value,
    /// A faulty one is refused in its turn, so that it cuts into no other answer.
    pub utterance: Result<Utterance, rpc::Error>,
    pub link: Link,
    pub _admission: Admission,
}

pub enum Utterance {
    Text(String),
    Voice(Clip),
}

impl Utterance {
    pub fn text(params: &Value) -> Result<Self, rpc::Error> {
        let text = params["text"].as_str().unwrap_or_default();
        turn::check_text(text)?;
        Ok(Self::Text(text.to_owned()))
    }

    pub fn voice(params: &Value) -> Result<Self, rpc::Error> {
        Ok(Self::Voice(Clip::read(params)?))
    }
}

impl Talk {
    /// Sends all of the answer but its end.
    pub async fn answer(self, party: &Party, roster: &Roster) -> Result<(), rpc::Error> {
        let (party, Self { task_id, utterance, link, .. }) = (&party.renewed()?, &self);
        let deltas = Deltas { party, roster, task_id, link: *link };
        let answered = match (utterance.as_ref().map_err(Clone::clone)?, &party.agent.speech) {
            (Utterance::Text(text), _) => turn::bounded(party, deltas.send(text, |_| {})).await,
            (Utterance::Voice(clip), Some(speech)) => {
                turn::bounded(party, Box::pin(deltas.send_with_voice(speech, clip))).await
            }
            (Utterance::Voice(_), None) => {
                let problem = "voiceTalk is not configured: the agent has no `speech`";
                return Err(rpc::Error::new(rpc::NOT_CONFIGURED, problem));
            }
        };
        Ok(answered.inspect_err(|fault| party.warn("device_turn_failed", &fault.reason))?)
    }
}

pub async fn finish(party: &Party, task_id: Value, outcome: Result<(), rpc::Error>) {
    let mut params = json!({"taskId": task_id});
    if let Err(error) = outcome {
        params["error"] = error.to_json();
    }
    party.notify("textTalkFinished", params).await;
}

struct Deltas<'a> {
    party: &'a Party,
    roster: &'a Roster,
    task_id: &'a Value,
    link: Link,
}

impl Deltas<'_> {
    async fn send(&self, text: &str, mut on_piece: impl FnMut(&str)) -> Result<(), Fault> {
        // Boxed, so that a turn that waits for its model is small.
        let mut turn = Box::pin(Turn::begin(self.party, self.roster, text, self.link)).await?;
        while let Some(piece) = turn.next().await? {
            let params = json!({"taskId": self.task_id, "textDelta": piece});
            self.party.notify("textTalkDelta", params).await;
            on_piece(&piece);
        }
        Ok(())
    }

    /// If speaking fails, the text still comes whole.
    async fn send_with_voice(&self, speech: &Speech, clip: &Clip) -> Result<(), Fault> {
        let heard = voice::transcribe(self.party, speech, clip).await?;
        if heard.is_empty() {
            return Ok(());
        }
        // It holds no more than the model's own reply.
        let (ready, mut to_speak) = mpsc::unbounded_channel();
        let write = async move {
            let mut sentences = Sentences::default();
            let pass_on = |sentence| drop(ready.send(sentence));
            self.send(&heard, |piece| sentences.push(piece).into_iter().for_each(pass_on)).await?;
            sentences.finish().into_iter().for_each(pass_on);
            Ok(())
        };
        let speak = async {
            while let Some(sentence) = to_speak.recv().await {
                let spoken = voice::speak(self.party, speech, &sentence, clip.sample_rate).await?;
                for part in spoken.iter().flat_map(|it| it.parts(speech.clip_ms)) {
                    self.party.notify("voiceTalk", part.to_params(self.task_id)).await;
                }
            }
            Ok(())
        };
        let (written, spoken): (Result<(), Fault>, _) = tokio::join!(write, speak);
        written.and(spoken)
    }
}
