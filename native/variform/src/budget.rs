//! What one rendering may spend.

use std::cell::Cell;

use crate::Error;

/// Every value is produced once and consumed once, by a function that is linear in its input and
/// output. So this total over all values bounds time as well as memory.
const DATA_BYTES: usize = 8 << 20;

/// Regular expressions are the exception, and pay for their worst case in steps.
const MATCHING_STEPS: usize = 50_000_000;

pub(crate) struct Budget {
    data: Cell<usize>,
    matching: Cell<usize>,
}

impl Budget {
    pub fn new() -> Self {
        Self { data: Cell::new(DATA_BYTES), matching: Cell::new(MATCHING_STEPS) }
    }

    /// Asked before building a value that can be much larger than its input.
    pub fn afford(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.data.get() { Ok(()) } else { Err(Error::TooMuchData) }
    }

    pub fn spend(&self, bytes: usize) -> Result<(), Error> {
        self.data.set(self.data.get().checked_sub(bytes).ok_or(Error::TooMuchData)?);
        Ok(())
    }

    pub fn spend_matching(&self, steps: usize) -> Result<(), Error> {
        self.matching.set(self.matching.get().checked_sub(steps).ok_or(Error::TooMuchMatching)?);
        Ok(())
    }
}
