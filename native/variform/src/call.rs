//! What a function sees: its arguments by type, and bounded ways to build its result.

use std::borrow::Cow;

use crate::budget::Budget;
use crate::term::ITEM_BYTES;
use crate::{Error, Term};

pub(crate) type Outcome<'a> = Result<Term<'a>, Error>;

/// An `index` counts from 0, and must be below the function's least arity unless stated.
pub(crate) struct Call<'b, 'a> {
    pub function: &'static str,
    pub args: Vec<Term<'a>>,
    pub budget: &'b Budget,
}

impl<'a> Call<'_, 'a> {
    pub fn wrong(&self, index: usize, expected: impl Into<String>) -> Error {
        let found = self.args[index].kind();
        Error::Argument {
            function: self.function,
            position: index + 1,
            expected: expected.into(),
            found,
        }
    }

    pub fn has(&self, index: usize) -> bool {
        index < self.args.len()
    }

    /// A string. A boolean reads as its name; a number is refused, as EMQX refuses it.
    pub fn bytes(&self, index: usize) -> Result<&[u8], Error> {
        match &self.args[index] {
            Term::Bytes(bytes) => Ok(bytes),
            Term::Bool(flag) => Ok(if *flag { b"true" } else { b"false" }),
            atom @ Term::Atom(name) if !atom.is_null() => Ok(name.as_bytes()),
            _ => Err(self.wrong(index, "a string (any_to_str makes one)")),
        }
    }

    pub fn text(&self, index: usize) -> Result<&str, Error> {
        str::from_utf8(self.bytes(index)?).map_err(|_| self.wrong(index, "valid UTF-8"))
    }

    /// Anything but null, as text.
    pub fn any_text(&self, index: usize) -> Result<Cow<'_, [u8]>, Error> {
        match &self.args[index] {
            null if null.is_null() => Err(self.wrong(index, "a value")),
            value => value.to_text(),
        }
    }

    pub fn integer(&self, index: usize) -> Result<i128, Error> {
        match self.args[index] {
            Term::Int(integer) => Ok(integer),
            _ => Err(self.wrong(index, "an integer")),
        }
    }

    /// A length or a position. One beyond `usize` is past the end of anything, so it saturates.
    pub fn count(&self, index: usize, least: u8) -> Result<usize, Error> {
        match self.integer(index)? {
            small if small < least.into() => Err(self.wrong(index, format!("{least} or more"))),
            count => Ok(count.try_into().unwrap_or(usize::MAX)),
        }
    }

    pub fn list(&self, index: usize) -> Result<&[Term<'a>], Error> {
        match &self.args[index] {
            Term::List(items) => Ok(items),
            _ => Err(self.wrong(index, "a list")),
        }
    }

    /// The meaning of an option word. The first choice is the default, for an absent argument.
    pub fn choice<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Result<T, Error> {
        let word = if self.has(index) { self.bytes(index)? } else { choices[0].0.as_bytes() };
        let chosen = choices.iter().find(|(name, _)| name.as_bytes() == word);
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.wrong(index, format!("one of {}", names.join(", ")))
        })
    }

    pub fn append(&self, output: &mut Vec<u8>, piece: &[u8]) -> Result<(), Error> {
        self.budget.afford(output.len() + piece.len())?;
        output.extend_from_slice(piece);
        Ok(())
    }

    pub fn join(
        &self,
        separator: &[u8],
        pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Outcome<'a> {
        let mut output = Vec::new();
        for (position, piece) in pieces.into_iter().enumerate() {
            self.append(&mut output, if position == 0 { b"" } else { separator })?;
            self.append(&mut output, piece.as_ref())?;
        }
        Ok(output.into())
    }

    pub fn collect(&self, items: impl IntoIterator<Item = impl Into<Term<'a>>>) -> Outcome<'a> {
        let mut size = 0;
        let items = items.into_iter().map(Into::into).map(|item: Term| {
            size += ITEM_BYTES + item.size();
            self.budget.afford(size).map(|()| item)
        });
        items.collect::<Result<_, _>>().map(Term::List)
    }
}
