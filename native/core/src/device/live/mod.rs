//! Live voice. Audio flows between the client and Volcengine; the agent starts and stops the bot.

mod chat;
mod volcengine;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::chat::Chat;
pub use self::chat::{Tended, sweep};
use super::party::Party;
use super::rpc;
use crate::clock;
use crate::fault::{Code, Fault};

const MAX_WAITING_ORDERS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Start,
    Stop,
}

/// A desk's hold on its client's chat. Dropping it stops the chat without a word to the client,
/// whose next connection would take any for the end of its new call.
#[derive(Default)]
pub struct Switchboard {
    /// Each with the id of its request.
    orders: Option<mpsc::Sender<(Order, Option<Value>)>>,
    is_in_chat: Arc<AtomicBool>,
}

impl Switchboard {
    /// Orders are carried out, and answered, one after the other.
    pub fn order(&mut self, party: &Party, order: Order, id: Option<Value>) -> Result<(), Fault> {
        let orders = self.orders.get_or_insert_with(|| {
            let (orders, inbox) = mpsc::channel(MAX_WAITING_ORDERS);
            let line = Line { party: party.clone(), chat: None, last_task_id: String::new() };
            let serve = line.serve(inbox, self.is_in_chat.clone());
            party.engine.spawn(party.engine.devices.tasks.track_future(serve));
            orders
        });
        let is_full = |_| Code::QueueFull.because("too many voice chat requests are waiting");
        orders.try_send((order, id)).map_err(is_full)
    }

    /// Stops the chat once the requests so far are answered.
    pub fn hang_up(&mut self) {
        self.orders.take_if(|orders| orders.try_send((Order::Stop, None)).is_err());
    }

    pub fn is_in_chat(&self) -> bool {
        self.is_in_chat.load(Ordering::Relaxed)
    }
}

struct Line {
    party: Party,
    chat: Option<Chat>,
    last_task_id: String,
}

impl Line {
    async fn serve(
        mut self,
        mut inbox: mpsc::Receiver<(Order, Option<Value>)>,
        is_in_chat: Arc<AtomicBool>,
    ) {
        let stopping = self.party.engine.devices.stopping.clone();
        loop {
            is_in_chat.store(self.chat.is_some(), Ordering::Relaxed);
            let time_left =
                self.chat.as_ref().map_or(Duration::MAX, |it| clock::until(it.record.ends_at));
            let (order, id) = tokio::select! {
                biased;
                () = stopping.cancelled() => return self.cut_off().await,
                () = tokio::time::sleep(time_left) => {
                    self.cut_off().await;
                    continue;
                }
                next = inbox.recv() => match next {
                    Some(next) => next,
                    None => return self.stop().await,
                },
            };
            let outcome = match order {
                Order::Start if inbox.is_closed() => continue,
                Order::Start => self.start().await,
                Order::Stop => {
                    self.stop().await;
                    Ok(json!({"taskId": self.last_task_id, "status": "voiceChatStopped"}))
                }
            };
            // After a destroySession the desk is gone too, but its client may be waiting.
            if !inbox.is_closed() || order == Order::Stop {
                self.party.respond(id, outcome).await;
            }
        }
    }

    async fn start(&mut self) -> Result<Value, rpc::Error> {
        if let Some(chat) = &self.chat {
            return Ok(chat.invitation());
        }
        let party = self.party.renewed()?;
        let problem = "live voice is not configured: the agent has no `rtc`";
        let rtc = party
            .agent
            .rtc
            .as_ref()
            .ok_or_else(|| rpc::Error::new(rpc::NOT_CONFIGURED, problem))?;
        let started = Chat::start(&party, rtc).await;
        let chat =
            started.inspect_err(|fault| party.warn("voice_chat_not_started", &fault.reason))?;
        self.last_task_id.clone_from(&chat.record.task_id);
        Ok(self.chat.insert(chat).invitation())
    }

    async fn stop(&mut self) {
        if let Some(chat) = self.chat.take() {
            chat.stop().await;
        }
    }

    /// Ends a chat that the client has not asked to end.
    async fn cut_off(&mut self) {
        if self.chat.is_some() {
            self.party.notify("voiceChatStopped", json!({"taskId": self.last_task_id})).await;
            self.stop().await;
        }
    }
}
