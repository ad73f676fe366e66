//! Borrowed JSON types that no well-formed document can fail to fit.
//!
//! Any field may be absent, `null`, repeated or of another type; what does not fit reads as empty.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::{fmt, iter};

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The source text of any value, decoded only when asked. Empty when absent or `null`.
#[derive(Clone, Copy, Default)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub fn source(self) -> &'a str {
        self.0
    }

    pub fn is_present(self) -> bool {
        !self.0.is_empty()
    }

    /// Whether there is more than one of the ways in which servers say "nothing".
    pub fn is_filled(self) -> bool {
        !matches!(self.0, "" | "\"\"" | "{}" | "[]" | "false" | "0")
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_filled() || !other.is_present() { self } else { other }
    }

    /// A string's content; empty for any other type.
    pub fn text(self) -> Cow<'a, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            None => Cow::Borrowed(""),
            Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
            Some(_) => serde_json::Deserializer::from_str(self.0)
                .deserialize_bytes(Lossy)
                .unwrap_or_default()
                .into(),
        }
    }

    /// A string's content, or the source of any other type.
    pub fn text_or_source(self) -> Cow<'a, str> {
        if self.is_string() { self.text() } else { Cow::Borrowed(self.0) }
    }

    /// A count, also when written as `12.0` or `"12"`. It is capped, so that sums cannot overflow.
    pub fn count(self) -> Option<u64> {
        let number: f64 = self.0.trim_matches('"').parse().ok()?;
        (number >= 0.0).then(|| u64::from(number as u32))
    }

    pub fn object<T: Object<'a>>(self) -> T {
        if !self.is_present() {
            return T::default();
        }
        serde_json::from_str(self.0).unwrap_or_default()
    }

    /// The items of a list. Any other value is a list of itself.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.0.strip_prefix('[').unwrap_or(self.0);
        iter::from_fn(move || {
            rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
            if rest.is_empty() || rest.starts_with(']') {
                return None;
            }
            let item =
                <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?;
            rest = rest.get(item.get().len()..)?;
            Some(item.into())
        })
        .filter(|item: &Json| item.is_present())
    }

    pub fn to_raw(self) -> Option<Box<RawValue>> {
        serde_json::from_str(self.0).ok()
    }
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self(if raw.get() == "null" { "" } else { raw.get() })
    }
}

impl<'a> Deserialize<'a> for Json<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::from)
    }
}

/// Reads a string as bytes, the one way in which serde_json accepts half a surrogate pair.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// A struct made by [`objects!`]. Given a list, it reads the first item.
pub trait Object<'a>: Default + Deserialize<'a> {
    fn read_field<A: MapAccess<'a>>(&mut self, key: &str, entries: &mut A) -> Result<(), A::Error>;
}

/// Declares structs whose fields are [`Json`] or other such structs.
macro_rules! objects {
    ($($(#[$doc:meta])* $vis:vis struct $name:ident { $($field:ident: $kind:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Default)]
        $vis struct $name<'a> { $($vis $field: $kind<'a>),* }

        impl<'a> $crate::loose::Object<'a> for $name<'a> {
            fn read_field<A: serde::de::MapAccess<'a>>(&mut self, key: &str, entries: &mut A) -> Result<(), A::Error> {
                $(if key == const { $crate::loose::key_of(stringify!($field)) } {
                    return entries.next_value().map(|value| self.$field = value);
                })*
                entries.next_value::<serde::de::IgnoredAny>().map(drop)
            }
        }

        impl<'a> serde::Deserialize<'a> for $name<'a> {
            fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::loose::ObjectVisitor(std::marker::PhantomData))
            }
        }
    )*};
}
pub(crate) use objects;

pub const fn key_of(field: &str) -> &str {
    if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field }
}

pub struct ObjectVisitor<T>(pub PhantomData<T>);

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, T: Object<'a>> Visitor<'a> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<T, A::Error> {
        let mut object = T::default();
        while let Some(Key(key)) = entries.next_key()? {
            object.read_field(&key, &mut entries)?;
        }
        Ok(object)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<T, A::Error> {
        let first = items.next_element()?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(first.unwrap_or_default())
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_i64<E>(self, _: i64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_u64<E>(self, _: u64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_str<E>(self, _: &str) -> Result<T, E> {
        Ok(T::default())
    }
}
