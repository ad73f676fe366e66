//! One voice chat. It is billed until it is stopped, so it is stored before it starts, and its
//! record is deleted only once the service has taken the stop.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;
use uuid::Uuid;

use super::volcengine::{self, Grant};
use crate::clock::{self, Millis};
use crate::device::definition::Rtc;
use crate::device::party::Party;
use crate::device::voice;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Table;
use crate::model::budget;
use crate::state;

const FOLDER: &str = "voice/";
/// Lets a failure pass, and a change of peers settle.
const SWEEP_DELAY: Duration = Duration::from_secs(10);
/// The service ends a chat itself some minutes after its user has left, which the token's expiry
/// forces. So a stop is tried for this long past the time limit.
const STOP_FOR_MS: u64 = 3_600_000;
const TOKEN_GRACE_S: u32 = 60;

#[derive(Default)]
pub struct Tended {
    /// Those that a [`Chat`] on this node looks after.
    task_ids: Mutex<HashSet<String>>,
    /// Wakes [`sweep`].
    pub may_have_orphans: Notify,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub task_id: String,
    pub ends_at: Millis,
    agent_id: Arc<str>,
    app_id: String,
    room_id: String,
    node: Arc<str>,
}

pub struct Chat {
    pub record: Record,
    /// With the credentials that started the chat, whatever becomes of the agent.
    party: Party,
    bot_id: String,
    user_id: String,
    started_at: Millis,
}

impl Chat {
    pub async fn start(party: &Party, rtc: &Rtc) -> Result<Self, Fault> {
        let (engine, now) = (&party.engine, clock::now());
        budget::reserve(engine, Some(&party.allowance()), 0, 0, now).await?.settle(0).await?;
        let new_id = |prefix: &str| format!("{prefix}{}", Uuid::new_v4().simple());
        let record = Record {
            task_id: new_id("task-"),
            ends_at: clock::after(now, rtc.max_duration_ms.into()),
            agent_id: party.agent.id.clone(),
            app_id: rtc.app_id.clone(),
            room_id: new_id(&rtc.room_prefix),
            node: engine.cluster.node.clone(),
        };
        engine.devices.voice_chats.task_ids.lock().insert(record.task_id.clone());
        let (bot_id, user_id) = (new_id("bot-"), new_id("user-"));
        let chat = Self { record, party: party.clone(), bot_id, user_id, started_at: now };
        state::write(&*engine.host, vec![state::put(chat.record.key(), &chat.record)]).await?;
        let order = chat.start_order(rtc);
        let Err(fault) = volcengine::call(&engine.http, rtc, "StartVoiceChat", &order).await else {
            return Ok(chat);
        };
        match fault.code {
            Code::ProviderRejected => chat.record.delete(engine).await?,
            _ => chat.stop().await,
        }
        Err(fault)
    }

    fn start_order(&self, rtc: &Rtc) -> Value {
        let mut order = self.record.ids();
        order["AgentConfig"] = json!({"TargetUserId": [self.user_id], "UserId": self.bot_id});
        if let Some(welcome) = &rtc.welcome_message {
            order["AgentConfig"]["WelcomeMessage"] = welcome.as_str().into();
        }
        order["Config"] = rtc.config.clone().into();
        let messages = &mut order["Config"]["LLMConfig"]["SystemMessages"];
        let own = messages.as_array().cloned().unwrap_or_default();
        *messages = [Value::from(&*self.party.agent.instructions)].into_iter().chain(own).collect();
        order
    }

    /// The result of `startVoiceChat`, with a fresh token.
    pub fn invitation(&self) -> Value {
        let Record { task_id, ends_at, app_id, room_id, .. } = &self.record;
        let grant = Grant {
            room_id,
            user_id: &self.user_id,
            nonce: rand::random(),
            issued_at: (clock::now() / 1000) as u32,
            expires_at: (ends_at / 1000) as u32 + TOKEN_GRACE_S,
        };
        json!({
            "taskId": task_id,
            "appId": app_id,
            "roomId": room_id,
            "token": self.party.agent.rtc.as_ref().map(|rtc| volcengine::token(rtc, &grant)),
            "userId": self.bot_id,
            "targetUserId": self.user_id,
        })
    }

    /// A stop that fails is left to [`sweep`].
    pub async fn stop(self) {
        let Party { engine, agent, .. } = &self.party;
        let tokens = voice::tokens_for((clock::now() - self.started_at).max(0) as u64);
        if let Some(rtc) = &agent.rtc {
            self.record.stop(engine, rtc).await;
        }
        if let Err(fault) = budget::charge(engine, self.party.allowance(), tokens).await {
            self.party.warn("voice_chat_not_charged", &fault.reason);
        }
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        let tended = &self.party.engine.devices.voice_chats;
        tended.task_ids.lock().remove(&self.record.task_id);
        tended.may_have_orphans.notify_one();
    }
}

impl Record {
    fn key(&self) -> String {
        format!("{FOLDER}{}", self.task_id)
    }

    fn ids(&self) -> Value {
        json!({"AppId": self.app_id, "RoomId": self.room_id, "TaskId": self.task_id})
    }

    async fn delete(&self, engine: &Engine) -> Result<(), Fault> {
        state::write(&*engine.host, vec![state::delete(self.key())]).await
    }

    async fn stop(&self, engine: &Engine, rtc: &Rtc) {
        let stopped = volcengine::call(&engine.http, rtc, "StopVoiceChat", &self.ids()).await;
        // A stop whose ids are refused would be refused again.
        let is_over = stopped
            .as_ref()
            .map_or_else(|fault| fault.reason.contains("InvalidParameter"), |()| true);
        let deleted = if is_over { self.delete(engine).await } else { Ok(()) };
        if let Err(fault) = stopped.and(deleted) {
            let fields = vec![("task_id", self.task_id.clone()), ("reason", fault.reason)];
            engine.reporter.warn("voice_chat_not_stopped", || fields);
        }
    }
}

/// Stops the chats that nobody looks after: those of an earlier run of this node, of a node that
/// went down, and those whose stop failed. It sleeps while there can be none.
pub async fn sweep(engine: Arc<Engine>) {
    // At first the peers may not be known yet.
    let mut knows_peers = false;
    loop {
        let has_work = stop_orphans(&engine, knows_peers).await.unwrap_or_else(|fault| {
            engine.reporter.warn("sweep_failed", || vec![("reason", fault.reason)]);
            true
        });
        if !has_work {
            engine.devices.voice_chats.may_have_orphans.notified().await;
        }
        tokio::time::sleep(SWEEP_DELAY).await;
        knows_peers = true;
    }
}

/// Returns whether to look again.
async fn stop_orphans(engine: &Engine, knows_peers: bool) -> Result<bool, Fault> {
    let mut records: Vec<Record> = Vec::new();
    state::scan(&*engine.host, Table::State, FOLDER, String::new(), |key, bytes| {
        records.extend(state::decode(key, &bytes).ok());
        true
    })
    .await?;
    let (cluster, mut has_work) = (&engine.cluster, !knows_peers && !records.is_empty());
    for record in records {
        let is_orphan = match record.node == cluster.node {
            true => !engine.devices.voice_chats.task_ids.lock().contains(&record.task_id),
            false => {
                knows_peers
                    && !cluster.is_up(&record.node)
                    && cluster.owner(&record.key()).is_none()
            }
        };
        has_work |= is_orphan;
        // It may have been stopped since the scan.
        if is_orphan
            && let Ok(Some(record)) = state::read::<Record>(&*engine.host, &record.key()).await
        {
            let agent = engine.definitions.current().agents.get(&record.agent_id).cloned();
            if let Some(rtc) = agent.as_ref().and_then(|agent| agent.rtc.as_ref()) {
                record.stop(engine, rtc).await;
            }
            if clock::after(record.ends_at, STOP_FOR_MS) <= clock::now() {
                let _ = record.delete(engine).await;
            }
        }
    }
    Ok(has_work)
}
