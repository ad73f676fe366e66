//! What a run's log holds: all that came from outside its state machine, in order.
//!
//! Records are stored with postcard, which knows variants and fields by position. Add variants
//! last; any other change needs a new format in `journal`.

use std::sync::Arc;

use emqx_agent_llm::Reply;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::order::Order;
use crate::clock::Millis;
use crate::data::{as_json, value_as_text};
use crate::fault::{Code, Fault};
use crate::host::Message;
use crate::session::Usage;
use crate::tool::{Outcome, approval};

/// One execution of a step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// The branch or item that it is in, for each step that encloses it.
    pub branches: Vec<u32>,
    pub step: Arc<str>,
}

impl Address {
    /// Whether `other`, which is under way at the same time, is this step or one inside it.
    pub fn encloses(&self, other: &Self) -> bool {
        other.branches.starts_with(&self.branches)
    }
}

/// One of the tool calls that a step's model made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelCall {
    pub turn: u32,
    pub position: u32,
}

/// A place in a run at which a tool is called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    pub address: Address,
    pub call: Option<ModelCall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub at: Millis,
    pub record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// Always the first.
    Received(Arc<Seed>),
    /// The run got its turn.
    Started,
    /// A call that acts on the world is about to be made.
    Acting(Spot),
    /// A model's reply that did not end its step.
    Replied {
        address: Address,
        #[serde(with = "as_json")]
        reply: Arc<Reply>,
    },
    Called {
        address: Address,
        call: ModelCall,
        outcome: Outcome,
    },
    /// One attempt at a step's work ended.
    Performed {
        address: Address,
        outcome: Outcome,
        usage: Option<Usage>,
    },
    /// A timer ran out.
    Elapsed(Address),
    /// Something that the run may be waiting for came about.
    Signalled {
        name: String,
        #[serde(with = "value_as_text")]
        value: Value,
    },
    /// The run is ended from outside its steps.
    Aborted(Fault),
    /// The second record of a run that no message triggered.
    Ordered(Arc<Order>),
    /// A call waits for approval. The decision is a signal, named by the request's id.
    Asked(Arc<approval::Request>),
    Cancelled {
        by: String,
    },
    /// The run, which had failed, goes on at the step that failed.
    Retried {
        by: String,
    },
}

impl Record {
    /// The size of its event or its images, which can dwarf the rest.
    pub fn bulk(&self) -> usize {
        match self {
            Self::Received(seed) => seed.weight() as usize,
            Self::Called { outcome: Ok(output), .. }
            | Self::Performed { outcome: Ok(output), .. } => {
                output.attachments.iter().map(|image| 4096 + image.bytes()).sum()
            }
            _ => 0,
        }
    }
}

/// What a run starts from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Seed {
    pub message: Arc<Message>,
    /// Further entries of the context, as an object, or `null`.
    #[serde(with = "value_as_text")]
    pub extra: Value,
}

impl Seed {
    pub fn new(message: Message) -> Arc<Self> {
        Arc::new(Self { message: Arc::new(message), extra: Value::Null })
    }

    pub fn of(records: &[Logged]) -> Result<Arc<Self>, Fault> {
        match records.first().map(|logged| &logged.record) {
            Some(Record::Received(seed)) => Ok(seed.clone()),
            _ => Err(Code::StorageFailed.because("the run's event was lost")),
        }
    }

    pub fn weight(&self) -> u64 {
        (self.message.topic.len() + self.message.payload.len()) as u64
    }
}
