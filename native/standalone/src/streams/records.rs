//! How a stream's records are laid out in the store.
//!
//! The key is the stream's name, `/`, the length of the record's key, that key, and in a regular
//! stream the time. The value is the time and the payload. Numbers are big-endian.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::{Buf, Bytes};
use emqx_agent_core::host::{HostError, StreamQuery, StreamRecord};
use jiff::Timestamp;

use super::Stream;
use crate::store::{self, Area, Transaction, View};

pub fn now_us() -> i64 {
    Timestamp::now().as_microsecond()
}

pub fn insert(
    transaction: &mut Transaction,
    stream: &Stream,
    key: &str,
    payload: &[u8],
) -> Result<(), HostError> {
    // Transactions take turns, so this gives each record a later time than the one before.
    static LATEST: AtomicI64 = AtomicI64::new(0);
    let time = now_us().max(LATEST.load(Ordering::Relaxed) + 1);
    LATEST.store(time, Ordering::Relaxed);

    let time = time.to_be_bytes();
    let mut place = prefix(stream, Some(key));
    if !stream.is_lastvalue {
        place.extend(time);
    }
    transaction.set(Area::StreamRecords, &place, Some(&[&time, payload].concat()))
}

/// The oldest records that match, oldest first.
pub fn read(
    view: &View,
    stream: &Stream,
    query: &StreamQuery,
) -> Result<Vec<StreamRecord>, HostError> {
    let prefix = prefix(stream, query.key.as_deref());
    let is_in_order = query.key.is_some() && !stream.is_lastvalue;
    let after = match is_in_order {
        true => [&prefix[..], &(query.from_us.max(1) - 1).to_be_bytes()].concat(),
        false => Vec::new(),
    };
    let stored = view.scan(Area::StreamRecords, &prefix, &after)?;
    let (mut oldest, mut bytes) = (BTreeMap::<_, StreamRecord>::new(), 0);
    for record in stored {
        if is_in_order && (oldest.len() == query.limit || bytes > query.max_bytes) {
            break;
        }
        let (place, value) = record?;
        let record = decode(stream, &place, value)?;
        if record.time_us >= query.from_us {
            bytes += record.payload.len();
            oldest.insert((record.time_us, place), record);
        }
        while let Some(newest) = oldest.values().next_back().map(|record| record.payload.len())
            && (oldest.len() > query.limit || bytes - newest > query.max_bytes)
        {
            bytes -= newest;
            oldest.pop_last();
        }
    }
    Ok(oldest.into_values().collect())
}

/// Deletes the records older than `before_us`, of one key or of all.
pub fn delete(
    transaction: &mut Transaction,
    stream: &Stream,
    key: Option<&str>,
    before_us: i64,
) -> Result<(), HostError> {
    for record in transaction.scan(Area::StreamRecords, &prefix(stream, key), b"")? {
        let (place, value) = record?;
        if decode(stream, &place, value)?.time_us < before_us {
            transaction.set(Area::StreamRecords, &place, None)?;
        }
    }
    Ok(())
}

pub fn exist(transaction: &Transaction, stream: &Stream) -> Result<bool, HostError> {
    Ok(transaction.scan(Area::StreamRecords, &prefix(stream, None), b"")?.next().is_some())
}

fn prefix(stream: &Stream, key: Option<&str>) -> Vec<u8> {
    let mut prefix = format!("{}/", stream.name).into_bytes();
    if let Some(key) = key {
        prefix.extend((key.len() as u32).to_be_bytes());
        prefix.extend(key.as_bytes());
    }
    prefix
}

fn decode(stream: &Stream, place: &[u8], mut value: Bytes) -> Result<StreamRecord, HostError> {
    let mut rest = &place[stream.name.len() + 1..];
    let length = rest.try_get_u32().map_err(store::failed)? as usize;
    let key = rest.get(..length).ok_or_else(|| store::failed("a record's key is cut short"))?;
    let time_us = value.try_get_i64().map_err(store::failed)?;
    Ok(StreamRecord { key: String::from_utf8_lossy(key).into_owned(), time_us, payload: value })
}
