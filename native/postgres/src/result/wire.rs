//! Reading the fields of a binary value.

use super::Unreadable;

pub fn malformed() -> Unreadable {
    Unreadable::Invalid("a value is malformed or nested too deeply".into())
}

/// What is left to read.
pub struct Wire<'a>(pub &'a [u8]);

impl<'a> Wire<'a> {
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Unreadable> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn i16(&mut self) -> Result<i16, Unreadable> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Unreadable> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Unreadable> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Unreadable> {
        self.array().map(u32::from_be_bytes)
    }

    /// An item of an array or a record: its length, which is negative for NULL, and its bytes.
    pub fn item(&mut self) -> Result<Option<&'a [u8]>, Unreadable> {
        let Ok(length) = usize::try_from(self.i32()?) else { return Ok(None) };
        self.0.split_off(..length).map(Some).ok_or_else(malformed)
    }
}
