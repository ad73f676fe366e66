//! A run's entry in an index. Cards have one size, so a search reads through them at the speed of
//! memory.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::summary::{Filter, Summary};
use crate::clock::Millis;

pub const CARD_BYTES: usize = 48;
/// Where a card's format is. Writing 0 there strikes the card out.
pub const FORMAT_AT: u64 = 0;
const FORMAT: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    status: u8,
    pub is_real_run: bool,
    subject: u32,
    trace_id: u32,
    pub iid: u128,
    pub ended_at: Millis,
    /// Where the run is in its segment. It starts with its summary.
    pub offset: u32,
    pub summary_length: u32,
    pub length: u32,
}

impl Card {
    /// The run has yet to be given its place.
    pub fn of(summary: &Summary, summary_length: usize) -> Self {
        Self {
            status: summary.status as u8,
            is_real_run: summary.is_real_run(),
            subject: hash(summary.subject.name()),
            trace_id: hash(summary.trace_id.as_deref().unwrap_or_default()),
            iid: summary.iid.as_u128(),
            ended_at: summary.ended_at.unwrap_or_default(),
            offset: 0,
            summary_length: summary_length as u32,
            length: 0,
        }
    }

    pub fn write(&self, index: &mut Vec<u8>) {
        index.put_slice(&[FORMAT, self.status, self.is_real_run.into(), 0]);
        index.put_u32_le(self.subject);
        index.put_u32_le(self.trace_id);
        index.put_u128_le(self.iid);
        index.put_i64_le(self.ended_at);
        index.put_u32_le(self.offset);
        index.put_u32_le(self.summary_length);
        index.put_u32_le(self.length);
    }

    /// `None` if it is struck out, or of another format.
    pub fn read(bytes: &[u8; CARD_BYTES]) -> Option<Self> {
        let mut rest = &bytes[4..];
        (bytes[0] == FORMAT).then(|| Self {
            status: bytes[1],
            is_real_run: bytes[2] == 1,
            subject: rest.get_u32_le(),
            trace_id: rest.get_u32_le(),
            iid: rest.get_u128_le(),
            ended_at: rest.get_i64_le(),
            offset: rest.get_u32_le(),
            summary_length: rest.get_u32_le(),
            length: rest.get_u32_le(),
        })
    }
}

/// Lets through every card of a run that a filter admits, and very few others.
pub struct Sieve {
    status: Option<u8>,
    subject: Option<u32>,
    trace_id: Option<u32>,
}

impl Sieve {
    pub fn new(filter: &Filter) -> Self {
        Self {
            status: filter.status.map(|status| status as u8),
            subject: filter.pipeline_id.as_deref().or(filter.tool.as_deref()).map(hash),
            trace_id: filter.trace_id.as_deref().map(hash),
        }
    }

    pub fn passes(&self, card: &Card) -> bool {
        self.trace_id.is_none_or(|wanted| wanted == card.trace_id)
            && self.subject.is_none_or(|wanted| wanted == card.subject)
            && self.status.is_none_or(|wanted| wanted == card.status)
    }
}

fn hash(text: &str) -> u32 {
    xxh3_64(text.as_bytes()) as u32
}
