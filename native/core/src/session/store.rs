//! Persistent conversations between turns: `history/<sid>`, and beside it `session/<sid>`, a
//! summary that lists and expiry can read cheaply.

use emqx_agent_llm::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Usage;
use super::machine::Conversation;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::Fault;
use crate::host::Table;
use crate::state;

const SUMMARIES: &str = "session/";
const HISTORIES: &str = "history/";

#[derive(Serialize, Deserialize)]
struct Stored<C> {
    updated_at: Millis,
    conversation: C,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    updated_at: Millis,
    pipeline_id: Option<String>,
    key: Option<String>,
    persistent: bool,
    message_count: usize,
    usage: Usage,
}

impl Summary {
    fn of(conversation: &Conversation, updated_at: Millis) -> Self {
        let setup = conversation.setup.as_ref();
        Self {
            updated_at,
            pipeline_id: setup.map(|setup| setup.payer.id.to_string()).filter(|id| !id.is_empty()),
            key: setup.and_then(|setup| setup.key.clone()),
            persistent: conversation.persistent,
            message_count: conversation.messages.len(),
            usage: conversation.usage,
        }
    }

    fn to_json(&self, sid: &str, status: &str) -> Value {
        let mut summary = json!(self);
        (summary["sid"], summary["status"], summary["usage"]) =
            (sid.into(), status.into(), self.usage.to_json());
        summary
    }
}

fn has_expired(engine: &Engine, updated_at: Millis) -> bool {
    clock::after(updated_at, engine.settings().sessions.idle_timeout_ms) <= clock::now()
}

async fn read(engine: &Engine, sid: &str) -> Result<Option<Stored<Conversation>>, Fault> {
    let stored: Option<Stored<_>> =
        state::read(&*engine.host, &format!("{HISTORIES}{sid}")).await?;
    Ok(stored.filter(|stored| !has_expired(engine, stored.updated_at)))
}

pub(super) async fn load(engine: &Engine, sid: &str) -> Result<Option<Conversation>, Fault> {
    Ok(read(engine, sid).await?.map(|stored| stored.conversation))
}

pub(super) async fn save(
    engine: &Engine,
    sid: &str,
    conversation: &Conversation,
) -> Result<(), Fault> {
    let updated_at = clock::now();
    let changes = vec![
        state::put(format!("{SUMMARIES}{sid}"), &Summary::of(conversation, updated_at)),
        state::put(format!("{HISTORIES}{sid}"), &Stored { updated_at, conversation }),
    ];
    state::write(&*engine.host, changes).await
}

pub async fn delete(engine: &Engine, sid: &str) -> Result<(), Fault> {
    state::write(
        &*engine.host,
        [SUMMARIES, HISTORIES].map(|folder| state::delete(format!("{folder}{sid}"))).into(),
    )
    .await
}

/// Up to `limit` stored sessions whose sid is above `after`, in order.
pub async fn list(
    engine: &Engine,
    after: &str,
    limit: usize,
) -> Result<Vec<(String, Value)>, Fault> {
    let mut sessions = Vec::new();
    visit(engine, after, |sid, summary| {
        if !has_expired(engine, summary.updated_at) {
            sessions.push((sid.to_owned(), summary.to_json(sid, "idle")));
        }
        sessions.len() < limit
    })
    .await?;
    Ok(sessions)
}

pub async fn show(engine: &Engine, sid: &str) -> Result<Option<Value>, Fault> {
    Ok(read(engine, sid)
        .await?
        .map(|stored| describe(sid, &stored.conversation, "idle", stored.updated_at, true)))
}

/// Deletes the expired conversations that this node owns.
pub async fn sweep(engine: &Engine) -> Result<(), Fault> {
    let mut expired = Vec::new();
    visit(engine, "", |sid, summary| {
        expired.extend(
            (has_expired(engine, summary.updated_at) && engine.cluster.owner(sid).is_none())
                .then(|| sid.to_owned()),
        );
        true
    })
    .await?;
    for sid in expired {
        if !engine.sessions.is_live(&sid) && read(engine, &sid).await?.is_none() {
            delete(engine, &sid).await?;
        }
    }
    Ok(())
}

async fn visit(
    engine: &Engine,
    after: &str,
    mut visit: impl FnMut(&str, Summary) -> bool + Send,
) -> Result<(), Fault> {
    state::scan(
        &*engine.host,
        Table::State,
        SUMMARIES,
        format!("{SUMMARIES}{after}"),
        |key, bytes| {
            state::decode(key, &bytes)
                .map_or(true, |summary| visit(&key[SUMMARIES.len()..], summary))
        },
    )
    .await
}

pub(super) fn describe(
    sid: &str,
    conversation: &Conversation,
    status: &str,
    updated_at: Millis,
    with_history: bool,
) -> Value {
    let mut session = Summary::of(conversation, updated_at).to_json(sid, status);
    if with_history {
        session["history"] = conversation.messages.iter().map(describe_message).collect();
    }
    session
}

/// A message as REST shows it. A model's reasoning stays inside.
pub fn describe_message(message: &Message) -> Value {
    let (mut described, images) = match message {
        Message::User { text, images } => (json!({"role": "user", "content": text}), &images[..]),
        Message::Assistant(reply) => (
            json!({"role": "assistant", "content": reply.text, "tool_calls": reply.calls}),
            &[][..],
        ),
        Message::ToolResult { call_id, text, is_error, images } => (
            json!({"role": "tool", "call_id": call_id, "content": text, "is_error": is_error}),
            &images[..],
        ),
    };
    if !images.is_empty() {
        described["attachments"] = images.iter().map(crate::data::images::to_attachment).collect();
    }
    described
}
