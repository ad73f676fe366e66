//! The eight tool types, which differ only in their [`Operation`] and in having a `format`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, Operation, StreamTool};
use crate::definition::{Config, Invalid};
use crate::tool::Tool;

macro_rules! tool_types {
    ($($(#[$doc:meta])* $name:ident = $type:literal, $operation:ident $(($format:ident))?;)*) => {$(
        $(#[$doc])*
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The name of the EMQX stream. It may be created later.
            stream: String,
            $(
                /// How values are stored.
                $format: Format,
            )?
        }

        impl Config<Box<dyn Tool>> for $name {
            const TYPE: &'static str = $type;

            fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
                StreamTool::build(&self.stream, Operation::$operation $((self.$format))?)
            }
        }
    )*};
}

tool_types! {
    /// Adds a record to an EMQX stream, under a key.
    StreamWrite = "stream__write", Append(format);
    /// Reads the records of one key from an EMQX stream, oldest first.
    StreamRead = "stream__read", History(format);
    /// Deletes the records of one key from an EMQX stream, or with `"all": true` every record.
    StreamDel = "stream__del", Erase;
    /// Sets the value of a key in a last-value EMQX stream.
    KvWrite = "kv__write", Set(format);
    /// Reads the value of a key in a last-value EMQX stream.
    KvRead = "kv__read", Get(format);
    /// Reads every key and value in a last-value EMQX stream.
    KvReadAll = "kv__read_all", List(format);
    /// Deletes a key from a last-value EMQX stream.
    KvDel = "kv__del", Unset;
    /// Deletes every key from a last-value EMQX stream.
    KvClear = "kv__clear", Clear;
}
