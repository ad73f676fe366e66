//! One turn of a conversation: a request to its session, and the tool calls that the model makes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use emqx_agent_llm::Message;
use futures_util::FutureExt;
use futures_util::future::join_all;
use uuid::Uuid;

use super::draft::Draft;
use super::party::Party;
use super::roster::Roster;
use super::{mcp, reports};
use crate::catalog::Entry;
use crate::clock;
use crate::fault::{self, Code, Fault, excerpt};
use crate::host::{Link, Provenance, Standing};
use crate::run::Requester;
use crate::session::{self, Frame, Request, Setup, SetupChange, Ticket, ToolRequest};
use crate::tool::{self, Call, Caller, Functions, Instance};

/// A budget is checked before a call, so this bounds how far one call can overdraw it.
const MAX_TEXT_BYTES: usize = 64 << 10;

pub struct Turn<'a> {
    party: &'a Party,
    sid: Arc<str>,
    caller: Caller,
    functions: Functions,
    /// By reference.
    tools: HashMap<Arc<str>, Arc<Entry<Instance>>>,
    ticket: Ticket,
    /// To ask again if the session's node goes down, for as long as no tool has been called.
    spare: Option<Request>,
    draft: Draft,
    calls: Vec<ToolRequest>,
    has_ended: bool,
}

/// Holds all work on a turn to the agent's time limit.
///
/// Not an `async fn`, whose future would have room for `work` twice.
pub fn bounded<T>(
    party: &Party,
    work: impl Future<Output = Result<T, Fault>>,
) -> impl Future<Output = Result<T, Fault>> {
    let timeout_ms = party.agent.timeout_ms;
    let late =
        move |_| Code::Timeout.because(format!("no answer within timeout_ms ({timeout_ms})"));
    tokio::time::timeout(Duration::from_millis(timeout_ms), fault::contain(work))
        .map(move |outcome| outcome.map_err(late)?)
}

pub fn check_text(text: &str) -> Result<(), Fault> {
    match text.trim().len() {
        0 => Err(Code::InvalidRequest.because("text: must be a string that is not empty")),
        1..=MAX_TEXT_BYTES => Ok(()),
        _ => Err(Code::PayloadTooLarge.because("text: can have at most 64 KiB")),
    }
}

impl<'a> Turn<'a> {
    /// `link` is that of the message that asks.
    pub async fn begin(
        party: &'a Party,
        roster: &Roster,
        text: &str,
        link: Link,
    ) -> Result<Self, Fault> {
        let Party { engine, agent, client_id, user } = party;
        check_text(text)?;
        engine.chains.extend(link, &engine.settings().limits)?;
        let devices = roster.devices(party).await;
        let (context, announced) =
            tokio::join!(reports::context(party, &devices), mcp::tools(party, &devices));
        let listed: Result<Vec<_>, _> = agent
            .tools
            .iter()
            .map(|tool| Ok((tool.clone(), engine.tool(tool)?)))
            .collect::<Result<_, Fault>>();
        let (mut references, mut tools) = (Vec::new(), HashMap::new());
        // The operator's come first, so that no device takes the name or the place of one.
        for (reference, instance) in listed?.into_iter().chain(announced) {
            references.push(reference.clone());
            tools.entry(reference).or_insert(instance);
        }
        let functions = Functions::new(&references, None)
            .map_err(|invalid| Code::InternalError.because(invalid.to_string()))?;
        let toolbox = functions.toolbox(engine, |reference| Ok(tools[reference].clone())).await?;
        let setup = Setup {
            targets: agent.targets.clone(),
            instructions: agent.instructions.clone(),
            toolbox: Arc::new(toolbox),
            options: agent.options.clone(),
            limits: agent.limits,
            payer: party.payer(),
            key: Some(excerpt(user.as_ref().unwrap_or(client_id), 200)),
        };
        let (sid, iid) = (party.sid(), Arc::<str>::from(Uuid::now_v7().to_string()));
        let input = Message::User { text: text.into(), images: Vec::new() };
        let request = Request {
            id: Some(iid.to_string()),
            iid: Some(iid.clone()),
            trace_id: Some(iid.clone()),
            persistent: Some(true),
            context,
            deadline: Some(clock::after(clock::now(), agent.timeout_ms)),
            ..Request::following(input, SetupChange::Whole(Arc::new(setup)))
        };
        let caller = Caller {
            provenance: Provenance { standing: Standing::Device, link: link.next(rand::random()) },
            trace_id: iid.clone(),
            iid,
            lane: party.lane(),
            origin: match user {
                Some(user) => Requester::Rest { user: user.to_string() },
                None => Requester::Event { client_id: client_id.to_string(), username: None },
            },
            order: None,
        };
        let ticket = session::ask(engine, &sid, request.clone());
        let (draft, calls, has_ended) = Default::default();
        let spare = Some(request);
        Ok(Self { party, sid, caller, functions, tools, ticket, spare, draft, calls, has_ended })
    }

    /// The next piece of the answer, which is never empty; `None` at its end.
    pub async fn next(&mut self) -> Result<Option<String>, Fault> {
        while !self.has_ended {
            let calls = std::mem::take(&mut self.calls);
            join_all(calls.into_iter().map(|call| self.call(call))).await;
            let piece = match self.ticket.next().await {
                Frame::Chunk(piece) => self.draft.write(&piece),
                Frame::Discard => {
                    self.draft.start_over();
                    continue;
                }
                // What the model says before its calls is set off from what it says after them.
                Frame::Round { calls, .. } => {
                    (self.calls, self.spare) = (calls, None);
                    if std::mem::take(&mut self.draft).is_blank() { "" } else { "\n" }.to_owned()
                }
                Frame::End { outcome: Ok(answer), .. } => {
                    self.has_ended = true;
                    self.draft.write(if self.draft.is_blank() { &answer.text } else { "" })
                }
                Frame::End { outcome: Err(fault), .. } => {
                    let spare = self.spare.take().filter(|_| fault.code == Code::NodeUnreachable);
                    self.ticket = session::ask(&self.party.engine, &self.sid, spare.ok_or(fault)?);
                    self.draft.start_over();
                    continue;
                }
            };
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
        }
        Ok(None)
    }

    async fn call(&self, ToolRequest { call_id, tool, args, .. }: ToolRequest) {
        let call = Call {
            engine: &self.party.engine,
            caller: &self.caller,
            idempotency_key: Uuid::now_v7().to_string(),
            timeout_ms: None,
            sid: Some(&self.sid),
            place: None,
        };
        let outcome = match self.functions.reference_of(&tool) {
            Some(reference) => tool::invoke(&self.tools[reference], call, args).await,
            None => Err(Code::ToolNotFound.because(format!("unknown_tool: {tool}"))),
        };
        self.ticket.answer(session::tool_message(call_id, &outcome));
    }
}
