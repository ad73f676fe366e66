//! Atoms, and the conversions that several modules need.

use std::borrow::Cow;

use bytes::Bytes;
use rustler::env::SavedTerm;
use rustler::{
    Atom, Binary, Decoder, Encoder, Env, NewBinary, NifResult, OwnedEnv, Resource, ResourceArc,
    Term,
};

pub mod atoms {
    rustler::atoms! {
        ok, error, undefined, null,
        id, qos, from, flags, headers, topic, payload, timestamp, retain, retained, dup,
        username, peername, protocol, proto_ver, client_attrs, properties,
        response_topic = "Response-Topic",
        correlation_data = "Correlation-Data",
        content_type = "Content-Type",
        user_property = "User-Property",
        device, operator, report,
        ignored, wanted, taken, pending, reading, refused, forbidden,
        puback, disconnect, quota_exceeded,
        call, publish, send, log, alarm, info, warning,
        hear_only, provider, providers, websockets, read, scan, write, definitions, state,
        stream_kind, stream_write, stream_read, stream_delete,
        condition_failed, disabled, not_found,
        counter, gauge, histogram, infinity,
    }
}

/// Encodes as a binary, which a bare slice does not.
pub struct Bin<'a>(pub &'a [u8]);

impl Encoder for Bin<'_> {
    fn encode<'a>(&self, env: Env<'a>) -> Term<'a> {
        NewBinary::from_slice(env, self.0).into()
    }
}

/// Up to this size, a copy costs less than a resource.
const MAX_COPIED_BYTES: usize = 8192;

struct Shared(Bytes);

#[rustler::resource_impl]
impl Resource for Shared {}

/// Takes the same short time at any size.
pub fn binary<'a>(env: Env<'a>, bytes: &Bytes) -> Term<'a> {
    if bytes.len() <= MAX_COPIED_BYTES {
        return Bin(bytes).encode(env);
    }
    ResourceArc::new(Shared(bytes.clone())).make_binary(env, |shared| &shared.0).encode(env)
}

/// An `Option` whose `None` is `undefined`.
pub struct Maybe<T>(pub Option<T>);

impl<T: Encoder> Encoder for Maybe<T> {
    fn encode<'a>(&self, env: Env<'a>) -> Term<'a> {
        self.0.as_ref().map_or_else(|| atoms::undefined().encode(env), |value| value.encode(env))
    }
}

impl<'a, T: Decoder<'a>> Decoder<'a> for Maybe<T> {
    fn decode(term: Term<'a>) -> NifResult<Self> {
        Ok(Self(if atoms::undefined() == term { None } else { Some(term.decode()?) }))
    }
}

/// A binary or an atom, as text. EMQX lets clients send invalid UTF-8, which is replaced.
pub struct Text<'a>(pub Cow<'a, str>);

impl<'a> Decoder<'a> for Text<'a> {
    fn decode(term: Term<'a>) -> NifResult<Self> {
        Ok(Self(match Binary::from_term(term) {
            Ok(binary) => match str::from_utf8(binary.as_slice()) {
                Ok(text) => text.into(),
                Err(_) => String::from_utf8_lossy(binary.as_slice()),
            },
            Err(_) => term.atom_to_string()?.into(),
        }))
    }
}

impl From<Text<'_>> for String {
    fn from(text: Text<'_>) -> Self {
        text.0.into_owned()
    }
}

/// A term that can move to another thread. Its large binaries are shared, not copied.
pub struct Owned(OwnedEnv, SavedTerm);

impl Owned {
    pub fn make(make: impl FnOnce(Env) -> Term) -> Self {
        let env = OwnedEnv::new();
        let term = env.run(|inner| env.save(make(inner)));
        Self(env, term)
    }

    pub fn read<T>(self, read: impl FnOnce(Term) -> T) -> T {
        self.0.run(|env| read(self.1.load(env)))
    }
}

impl Decoder<'_> for Owned {
    fn decode(term: Term) -> NifResult<Self> {
        Ok(Self::make(|env| term.in_env(env)))
    }
}

pub fn bytes(binary: Binary) -> Bytes {
    Bytes::copy_from_slice(&binary)
}

pub fn pairs(pairs: Vec<(Text, Text)>) -> Vec<(String, String)> {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The value of a map's key, unless it is absent, `undefined` or of another type.
pub fn field<'a, T: Decoder<'a>>(map: Term<'a>, key: Atom) -> Option<T> {
    map.map_get(key).and_then(Maybe::decode).ok()?.0
}

/// `ok`, or `{error, Text}`.
pub fn outcome(env: Env, result: Result<(), String>) -> Term {
    result.map_or_else(|text| env.error_tuple(text), |()| atoms::ok().encode(env))
}
