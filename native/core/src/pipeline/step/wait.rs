//! `wait`.

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Brief, Next, Performed, Start, Work, compile_result_path};
use crate::data::{self, Path, Template};
use crate::definition::{Config, Invalid};
use crate::fault::{Code, Fault, excerpt};
use crate::hearing::Initials;
use crate::run::{Site, Watch};
use crate::{clock, topic};

/// Waits for a time, or for a message. A run that has nothing else to do moves to disk meanwhile,
/// and survives a restart.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// How long to wait. Give either this or `topic`.
    duration_ms: Option<u64>,
    /// A topic filter, such as `door/${event.id}/closed`. The step fails if no message matches it
    /// within its `timeout_ms`, which is a day unless set.
    topic: Option<String>,
    /// Where `{event, message}` of the awaited message is stored.
    result_path: Option<String>,
}

struct ForTime(u64);

struct ForMessage {
    filter: Template,
    /// Those that the definition itself holds. A value from the context must add none.
    wildcards: usize,
    initials: Initials,
    result_path: Option<Path>,
}

struct Listening(String);

impl Config<Box<dyn Action>> for Wait {
    const TYPE: &'static str = "wait";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        match (self.duration_ms, &self.topic) {
            (Some(duration_ms), None) => Ok(Box::new(ForTime(duration_ms))),
            (None, Some(source)) => {
                check(source).map_err(|problem| Invalid::field("topic", problem))?;
                Ok(Box::new(ForMessage {
                    filter: Template::compile(&source.as_str().into())
                        .map_err(|invalid| invalid.within("topic"))?,
                    wildcards: wildcards(source),
                    initials: match source.as_bytes() {
                        // The context says how the topic starts.
                        [b'$', b'{' | b'.', ..] => Initials::ALL,
                        _ => Initials::of(source),
                    },
                    result_path: compile_result_path(
                        self.result_path.as_deref().unwrap_or_default(),
                    )?,
                }))
            }
            _ => Err(Invalid::field("duration_ms", "give either this or `topic`")),
        }
    }
}

impl Action for ForTime {
    fn begin(&self, _start: &Start) -> Result<Next, Fault> {
        Ok(Next::Sleep { duration_ms: self.0 })
    }
}

impl Action for ForMessage {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        let filter = data::text(&start.context.resolve(&self.filter)?).into_owned();
        let checked = if wildcards(&filter) == self.wildcards {
            check(&filter)
        } else {
            Err("got a wildcard from the context")
        };
        checked.map_err(|problem| {
            Code::InvalidArguments.because(format!("topic: `{}` {problem}", excerpt(&filter, 200)))
        })?;
        Ok(Next::Perform(Box::new(Listening(filter))))
    }

    fn result_path(&self) -> Option<&Path> {
        self.result_path.as_ref()
    }

    fn awaits(&self) -> Initials {
        self.initials
    }

    fn default_timeout_ms(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(86_400_000)
    }
}

#[async_trait]
impl Work for Listening {
    async fn perform(self: Box<Self>, site: &Site<'_>) -> Performed {
        let (Site { engine, log, .. }, timeout_ms) = (site, site.timeout_ms.unwrap_or(u64::MAX));
        let name: Arc<str> = format!("{}-{}", site.idempotency_key(None), site.began_at).into();
        let deadline = clock::after(site.began_at, timeout_ms);
        if log.signal(&name).is_none() {
            let (node, needs_operator) = (engine.cluster.node.clone(), log.pipeline.needs_operator);
            let watch = Watch {
                name: name.clone(),
                filter: self.0.clone(),
                node,
                iid: log.iid,
                needs_operator,
                deadline,
                since: site.began_at,
            };
            engine.watches.begin(engine, watch);
        }
        let message = log.await_signal(site.address, &name, deadline).await;
        engine.watches.end(engine, &name);
        let late = || {
            Code::Timeout
                .because(format!("timeout: no message on {} within {timeout_ms} ms", self.0))
        };
        message.map(|message| Arc::new(message.into())).ok_or_else(late).into()
    }

    fn brief(&self) -> Brief {
        Brief { input: serde_json::json!({"topic": self.0}), ..Brief::default() }
    }
}

fn wildcards(filter: &str) -> usize {
    filter.matches(['+', '#']).count()
}

fn check(filter: &str) -> Result<(), &'static str> {
    topic::check_filter(filter)?;
    if topic::is_agents(filter) { Err("must not be under $cap, $sess or $pipe") } else { Ok(()) }
}
