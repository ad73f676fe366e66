//! From rows to JSON, within a limit.

mod decode;
mod numeric;
mod time;
mod wire;

use std::collections::HashSet;
use std::io;

use serde_json::{Map, Value};
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Column, Row};

use self::decode::{Decoder, Foreign};

pub(crate) enum Unreadable {
    TooLarge,
    Invalid(String),
}

/// A result in the making.
pub(crate) struct Rows {
    names: Vec<String>,
    rows: Vec<Value>,
    /// Rows to decode again, once the server has spelled the values that we cannot read.
    unfinished: Vec<(usize, Row)>,
    decoder: Decoder,
    max_bytes: usize,
}

impl Rows {
    pub fn new(max_bytes: usize) -> Rows {
        let decoder = Decoder::new(max_bytes);
        Rows { names: Vec::new(), rows: Vec::new(), unfinished: Vec::new(), decoder, max_bytes }
    }

    pub fn push(&mut self, row: Row) -> Result<(), Unreadable> {
        if self.rows.is_empty() {
            self.names = distinct_names(row.columns());
        }
        let gaps = self.decoder.gaps;
        let object = self.object(&row)?;
        if self.decoder.gaps > gaps {
            self.unfinished.push((self.rows.len(), row));
        }
        self.rows.push(object);
        Ok(())
    }

    pub fn has_unspelled(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub fn unspelled(&self) -> Vec<Foreign> {
        self.decoder.spellings.keys().cloned().collect()
    }

    pub fn spell(&mut self, value: Foreign, text: String) {
        self.decoder.spellings.insert(value, Some(text));
    }

    /// `affected` is the count of a statement that returns no rows.
    pub fn finish(mut self, affected: u64) -> Result<Value, Unreadable> {
        self.decoder.room = self.max_bytes;
        for (index, row) in std::mem::take(&mut self.unfinished) {
            self.rows[index] = self.object(&row)?;
        }
        let count = if self.rows.is_empty() { affected } else { self.rows.len() as u64 };
        let result =
            Value::from_iter([("rows", Value::Array(self.rows)), ("row_count", count.into())]);
        serde_json::to_writer(Room(self.max_bytes), &result).map_err(|_| Unreadable::TooLarge)?;
        Ok(result)
    }

    fn object(&mut self, row: &Row) -> Result<Value, Unreadable> {
        let mut object = Map::with_capacity(self.names.len());
        self.decoder.spend("{}".len())?;
        for (index, (name, column)) in self.names.iter().zip(row.columns()).enumerate() {
            let raw: Option<Raw> = row.try_get(index).map_err(|_| wire::malformed())?;
            self.decoder.spend(name.len() + "\"\":".len())?;
            object.insert(name.clone(), self.decoder.value(column.type_(), raw.map(|raw| raw.0))?);
        }
        Ok(Value::Object(object))
    }
}

/// A second column called `id` becomes `id_2`, so that a join loses nothing.
fn distinct_names(columns: &[Column]) -> Vec<String> {
    let given: HashSet<_> = columns.iter().map(Column::name).collect();
    let (mut used, mut names) = (HashSet::new(), Vec::with_capacity(columns.len()));
    for column in columns {
        let (mut name, mut number) = (column.name().to_owned(), 1);
        while (number > 1 && given.contains(&*name)) || !used.insert(name.clone()) {
            number += 1;
            name = format!("{}_{number}", column.name());
        }
        names.push(name);
    }
    names
}

/// A value of any type, in its binary form.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Raw(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Takes this many bytes, and keeps none.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
