//! Turns of REST users. An answer can take longer than a request may, so it is collected here and
//! polled for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use uuid::Uuid;

use super::party::Party;
use super::roster::Roster;
use super::turn::{self, Turn};
use crate::fault::{Code, Fault};

/// Within what a question to another node may take.
const LONGEST_POLL: Duration = Duration::from_secs(3);
const KEPT_AFTER_END: Duration = Duration::from_secs(60);
const MAX_CHATS: usize = 10_000;

#[derive(Default)]
pub struct Chats(Mutex<HashMap<Handle, watch::Receiver<Progress>>>);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle {
    pub agent_id: String,
    pub user: String,
    pub task_id: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Poll {
    pub handle: Handle,
    /// The `cursor` of the last answer. With it, the poll ends as soon as there is more text.
    pub cursor: Option<usize>,
}

#[derive(Default)]
struct Progress {
    sid: Arc<str>,
    text: String,
    outcome: Option<Result<(), Fault>>,
}

impl Chats {
    pub fn start(&self, party: Party, text: String) -> Result<Handle, Fault> {
        turn::check_text(&text)?;
        let handle = Handle {
            agent_id: party.agent.id.to_string(),
            user: party.user.as_deref().unwrap_or_default().to_owned(),
            task_id: Uuid::now_v7().to_string(),
        };
        let (progress, watcher) =
            watch::channel(Progress { sid: party.sid(), ..Progress::default() });
        let mut chats = self.0.lock();
        if chats.len() >= MAX_CHATS {
            return Err(Code::Overloaded.because("too many chat turns are under way"));
        }
        chats.insert(handle.clone(), watcher);
        let key = handle.clone();
        party.engine.clone().spawn(async move {
            let answer = async {
                let mut turn =
                    Turn::begin(&party, &Roster::default(), &text, Default::default()).await?;
                while let Some(piece) = turn.next().await? {
                    progress.send_modify(|progress| progress.text += &piece);
                }
                Ok(())
            };
            let outcome = Box::pin(turn::bounded(&party, answer)).await;
            progress.send_modify(|progress| progress.outcome = Some(outcome));
            tokio::time::sleep(KEPT_AFTER_END).await;
            party.engine.devices.chats.0.lock().remove(&key);
        });
        Ok(handle)
    }

    /// `None` if the turn is not on this node.
    pub async fn progress(&self, Poll { handle, cursor }: Poll) -> Option<Value> {
        let mut watcher = self.0.lock().get(&handle)?.clone();
        let is_news =
            |it: &Progress| it.outcome.is_some() || cursor.is_some_and(|at| it.text.len() > at);
        let _ = tokio::time::timeout(LONGEST_POLL, watcher.wait_for(is_news)).await;
        let Progress { sid, text, outcome } = &*watcher.borrow();
        let mut answer = json!({
            "task_id": handle.task_id,
            "sid": sid,
            "text": text,
            "cursor": text.len(),
            "finished": outcome.is_some(),
        });
        if let Some(Err(fault)) = outcome {
            answer["error"] = json!({"code": fault.code, "message": fault.reason});
        }
        Some(answer)
    }
}
