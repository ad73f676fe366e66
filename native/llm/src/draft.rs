//! The part of a reply in the making that is the same for every provider type.

use std::collections::HashSet;

use crate::think::ThinkFilter;
use crate::transcript::{is_portable, short_id};
use crate::usage::Tally;
use crate::{
    Echo, Failure, FailureKind, Provider, ProviderKind, Reply, Request, Stop, ToolCall,
    estimate_tokens, limits,
};

pub struct Draft<'a> {
    on_text: &'a mut (dyn FnMut(&str) + Send),
    think: ThinkFilter,
    text: String,
    refusal: String,
    kept_bytes: usize,
    /// Set once the provider has said that the reply is whole. Usage may still follow.
    stop: Option<Stop>,
    /// Nothing more will follow.
    pub closed: bool,
    pub tally: Tally,
}

impl<'a> Draft<'a> {
    pub fn new(on_text: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        Self {
            on_text,
            think: ThinkFilter::default(),
            text: String::new(),
            refusal: String::new(),
            kept_bytes: 0,
            stop: None,
            closed: false,
            tally: Tally::default(),
        }
    }

    /// Counts `piece` against the bound on a reply. Whatever an adapter keeps passes through here.
    pub fn keep<'p>(&mut self, piece: &'p str) -> Result<&'p str, Failure> {
        self.kept_bytes += piece.len();
        limits::REPLY_BYTES.check(self.kept_bytes).map(|()| piece)
    }

    pub fn add_text(&mut self, piece: &str) -> Result<(), Failure> {
        self.keep(piece)?;
        self.think.push(piece, &mut answer(&mut self.text, self.on_text));
        Ok(())
    }

    pub fn add_refusal(&mut self, piece: &str) -> Result<(), Failure> {
        self.keep(piece).map(|piece| self.refusal.push_str(piece))
    }

    /// Takes a finish reason in the words of any API. An unknown one is an ordinary end.
    pub fn stop_for(&mut self, reason: &str) -> Result<(), Failure> {
        let broken =
            |kind| Err(Failure::new(kind, format!("the provider broke off its reply: {reason}")));
        let stop = match reason.to_ascii_lowercase().as_str() {
            "" | "null" => return Ok(()),
            "length" | "max_tokens" | "max_output_tokens" | "model_length" | "incomplete" => {
                Stop::OutputLimit
            }
            "content_filter"
            | "refusal"
            | "safety"
            | "sensitive"
            | "recitation"
            | "prohibited_content"
            | "blocklist"
            | "guardrail_intervened" => Stop::Refused,
            "model_context_window_exceeded" => return broken(FailureKind::ContextOverflow),
            "abort"
            | "aborted"
            | "cancelled"
            | "failed"
            | "timeout"
            | "pause_turn"
            | "insufficient_system_resource" => return broken(FailureKind::Unavailable),
            other if other.contains("error") || other.contains("malformed") => {
                return broken(FailureKind::Unavailable);
            }
            _ => Stop::Finished,
        };
        self.stop = self.stop.filter(|&earlier| earlier != Stop::Finished).or(Some(stop));
        Ok(())
    }

    /// Ends the reply at the provider's last event, whether or not a reason was given.
    pub fn close(&mut self) {
        self.stop.get_or_insert(Stop::Finished);
        self.closed = true;
    }

    pub fn is_whole(&self) -> bool {
        self.stop.is_some()
    }

    pub fn finish(
        mut self,
        (calls, parts): (Vec<ToolCall>, Option<String>),
        provider: &Provider,
        request: &Request,
    ) -> Result<Reply, Failure> {
        let mut stop = self
            .stop
            .ok_or_else(|| Failure::unavailable("the reply was cut off before its end"))?;
        limits::CALLS.check(calls.len())?;
        self.think.flush(&mut answer(&mut self.text, self.on_text));
        if !self.refusal.is_empty() {
            stop = Stop::Refused;
            self.text.push_str(&self.refusal);
        }
        if stop == Stop::Finished {
            if calls.is_empty() && self.text.trim().is_empty() {
                return Err(Failure::unavailable("the reply has neither text nor a tool call"));
            }
            // vLLM reports a call that the limit cut short as finished, with arguments that may parse.
            // llama.cpp's Responses API does so for text too.
            if (!calls.is_empty() || provider.kind == ProviderKind::OpenaiResponse)
                && output_limit(request).is_some_and(|limit| self.tally.stopped_at(limit))
            {
                stop = Stop::OutputLimit;
            }
        }
        self.text.shrink_to_fit();
        let calls = tidy(calls);
        // Reasoning that was cut short has no valid signature. An echo without parts still records
        // the origin, which is the one place where an unusual call id can be sent back.
        let parts = parts.filter(|_| stop == Stop::Finished);
        let parts = parts
            .or_else(|| calls.iter().any(|call| !is_portable(&call.id)).then(|| "null".to_owned()));
        let echo = parts.map(|parts| Echo {
            provider: provider.name.clone(),
            model: request.model.to_owned(),
            parts,
        });
        let mut reply = Reply { text: self.text, calls, stop, usage: None, echo };
        reply.usage = self.tally.usage(|| estimate_tokens(request), reply.estimated_tokens());
        Ok(reply)
    }
}

fn answer(text: &mut String, on_text: &mut (dyn FnMut(&str) + Send)) -> impl FnMut(&str) {
    move |piece| {
        text.push_str(piece);
        on_text(piece);
    }
}

fn output_limit(request: &Request) -> Option<u64> {
    let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    let in_extra = names.iter().find_map(|name| request.options.extra.get(*name)?.as_u64());
    in_extra.or(request.options.max_tokens.map(u64::from))
}

/// Makes the calls keep the promises of [`ToolCall`].
fn tidy(mut calls: Vec<ToolCall>) -> Vec<ToolCall> {
    let mut ids = HashSet::new();
    for call in &mut calls {
        while call.id.trim().is_empty() || !ids.insert(call.id.clone()) {
            call.id = short_id(rand::random());
        }
        if matches!(call.arguments.trim(), "" | "null") {
            call.arguments = "{}".to_owned();
        }
    }
    calls
}
