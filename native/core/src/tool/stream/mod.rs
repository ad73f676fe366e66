//! The `stream__*` and `kv__*` tools. Each call looks its stream up, so a tool works from the
//! moment at which the stream exists.

mod format;
mod operation;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use format::Format;
use operation::{MAX_RECORDS, Operation};
pub use types::*;

use super::{Call, Output, Reach, Tool};
use crate::clock;
use crate::data::Schema;
use crate::definition::{Invalid, check_id};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::{StreamError, StreamKind, StreamQuery, StreamRecord};

struct StreamTool {
    stream: String,
    operation: Operation,
    arguments: Arc<Schema>,
}

impl StreamTool {
    fn build(stream: &str, operation: Operation) -> Result<Box<dyn Tool>, Invalid> {
        check_id("stream", stream)?;
        let arguments = Arc::new(Schema::compile(&operation.arguments())?);
        Ok(Box::new(Self { stream: stream.to_owned(), operation, arguments }))
    }

    async fn check_stream(&self, engine: &Engine) -> Result<(), Fault> {
        let kind = engine.host.stream_kind(&self.stream).await.map_err(|it| self.explain(it))?;
        if self.operation.needs_last_value() && kind != StreamKind::LastValue {
            return Err(Code::ToolUnavailable.because(format!(
                "stream_is_not_lastvalue: stream {} keeps every record, and kv tools need a \
                 last-value stream (\"is_lastvalue\": true)",
                self.stream
            )));
        }
        Ok(())
    }

    async fn write(
        &self,
        engine: &Engine,
        key: &str,
        payload: bytes::Bytes,
    ) -> Result<Value, Fault> {
        engine
            .host
            .stream_write(&self.stream, key, payload)
            .await
            .map_err(|it| self.explain(it))?;
        Ok(json!({"key": key}))
    }

    /// Only a caller's own `limit` leaves records out; past one of ours, the read fails.
    async fn read(
        &self,
        engine: &Engine,
        args: &Value,
        show: impl Fn(StreamRecord) -> Value,
    ) -> Result<Value, Fault> {
        let max_bytes = engine.settings().limits.max_result_bytes as usize;
        let query = StreamQuery {
            key: args["key"].as_str().map(str::to_owned),
            from_us: earliest_time(args)?,
            limit: integer(&args["limit"]).map_or(MAX_RECORDS + 1, |limit| limit as usize),
            max_bytes,
        };
        let records = engine.host.stream_read(&self.stream, query).await;
        let records = records.map_err(|error| self.explain(error))?;
        let excess = if records.len() > MAX_RECORDS {
            format!("more than {MAX_RECORDS} records match")
        } else if records.iter().map(|record| record.payload.len()).sum::<usize>() > max_bytes {
            format!("the records are over limits.max_result_bytes ({max_bytes})")
        } else {
            return Ok(records.into_iter().map(show).collect());
        };
        Err(Code::ResultTooLarge.because(format!("{excess}; ask for fewer with `limit`")))
    }

    async fn delete(&self, engine: &Engine, key: Option<&str>) -> Result<Value, Fault> {
        engine.host.stream_delete(&self.stream, key).await.map_err(|it| self.explain(it))?;
        Ok(json!({}))
    }

    fn explain(&self, error: StreamError) -> Fault {
        let stream = &self.stream;
        match error {
            StreamError::Disabled => Code::ToolUnavailable.because(format!(
                "streams are not enabled, so stream {stream} is missing; set streams.enable in \
                 EMQX (PUT /api/v5/streams/config)"
            )),
            StreamError::NotFound => Code::ToolUnavailable.because(format!(
                "stream not found: create stream {stream} in EMQX (POST /api/v5/streams)"
            )),
            StreamError::Host(error) => error.into(),
        }
    }
}

#[async_trait]
impl Tool for StreamTool {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    fn scope(&self) -> String {
        format!("{}, in the stream \"{}\".", self.operation.summary(), self.stream)
    }

    fn reach(&self) -> Reach {
        self.operation.reach()
    }

    async fn status(&self, engine: &Engine) -> Result<(), String> {
        self.check_stream(engine).await.map_err(|fault| fault.reason)
    }

    async fn call(&self, call: &Call<'_>, mut args: Value) -> Result<Output, Fault> {
        let engine = call.engine;
        if self.operation.needs_last_value() {
            self.check_stream(engine).await?;
        }
        let key = args["key"].as_str().unwrap_or_default().to_owned();
        let result = match self.operation {
            Operation::Append(format) => {
                self.write(engine, &key, format.encode(args["data"].take())).await
            }
            Operation::Set(format) => {
                self.write(engine, &key, format.encode(args["payload"].take())).await
            }
            Operation::History(format) => {
                let show = |StreamRecord { key, time_us, payload }| {
                    let mut record = json!({"key": key, "time": time_us});
                    record["data"] = format.decode(&payload);
                    record
                };
                self.read(engine, &args, show).await
            }
            Operation::Get(format) => {
                self.read(engine, &args, |record| format.decode(&record.payload)).await
            }
            Operation::List(format) => {
                let show = |StreamRecord { key, payload, .. }| {
                    let mut entry = json!({"key": key});
                    entry["value"] = format.decode(&payload);
                    entry
                };
                self.read(engine, &args, show).await
            }
            Operation::Erase => self.delete(engine, key_to_erase(&args)?).await,
            Operation::Unset => self.delete(engine, Some(&key)).await,
            Operation::Clear => self.delete(engine, None).await,
        };
        Ok(result?.into())
    }
}

/// `None` stands for every key, and must be asked for in so many words.
fn key_to_erase(args: &Value) -> Result<Option<&str>, Fault> {
    let key = args["key"].as_str();
    if key.is_some() == (args["all"] == true) {
        let advice = "give either `key`, or \"all\": true to delete every record of the stream";
        return Err(Code::InvalidArguments.because(advice));
    }
    Ok(key)
}

/// In microseconds since the Unix epoch.
fn earliest_time(args: &Value) -> Result<i64, Fault> {
    let seconds = |name: &str| integer(&args[name]).map(|count| count.saturating_mul(1_000_000));
    let start = match (seconds("from"), seconds("from_ago")) {
        (Some(_), Some(_)) => {
            return Err(Code::InvalidArguments.because("from conflicts with from_ago"));
        }
        (None, Some(ago)) => clock::now() * 1000 - ago,
        (from, None) => from.unwrap_or(0),
    };
    Ok(start.max(integer(&args["after"]).map_or(0, |time| time.saturating_add(1))))
}

/// JSON Schema takes `5.0` for an integer too. One that is too large becomes the largest.
fn integer(value: &Value) -> Option<i64> {
    let number = value.as_number()?;
    Some(number.as_i64().unwrap_or_else(|| number.as_f64().unwrap_or(f64::MAX) as i64))
}
