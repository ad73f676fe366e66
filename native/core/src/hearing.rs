//! Tells the host which topics it need not even ask about. A call into the core costs a twentieth
//! of what a broker spends on a whole message, and a look at a topic's first byte next to nothing.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::host::{Host, HostError};

/// The bytes with which topics can start. It always has `$`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Initials([u128; 2]);

impl Default for Initials {
    fn default() -> Self {
        Self([1 << b'$', 0])
    }
}

impl Initials {
    pub const ALL: Self = Self([u128::MAX; 2]);

    /// Of the topics that match a filter.
    pub fn of(filter: &str) -> Self {
        let mut initials = Self::default();
        match filter.as_bytes() {
            [] | [b'+' | b'#', ..] => return Self::ALL,
            [byte, ..] => initials.0[usize::from(byte / 128)] |= 1 << (byte % 128),
        }
        initials
    }

    pub fn with(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    fn bytes(self) -> Vec<u8> {
        (0..=u8::MAX)
            .filter(|byte| self.0[usize::from(byte / 128)] >> (byte % 128) & 1 == 1)
            .collect()
    }
}

/// Once narrowed it only widens, until the agent starts again.
pub struct Hearing {
    host: Arc<dyn Host>,
    /// Its lock orders what the host is told.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wanted: Initials,
    is_narrowed: bool,
}

impl Hearing {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, state: Mutex::default() }
    }

    /// Returns once the host hands in messages with these initials.
    pub async fn widen(&self, more: Initials) -> Result<(), HostError> {
        let mut state = self.state.lock().await;
        let wanted = state.wanted.with(more);
        if state.is_narrowed && wanted != state.wanted {
            self.host.hear_only(&wanted.bytes()).await?;
        }
        state.wanted = wanted;
        Ok(())
    }

    /// Until this, the host hands in every message.
    pub async fn narrow(&self) {
        let mut state = self.state.lock().await;
        state.is_narrowed = true;
        // A host that fails here merely goes on asking.
        let _ = self.host.hear_only(&state.wanted.bytes()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_gives_the_first_byte_of_its_topics() {
        let initials = ["$evt/#", "plant/+", "/a", "é"].map(Initials::of);
        let bytes = initials.into_iter().fold(Initials::default(), Initials::with).bytes();
        assert_eq!(bytes, [b'$', b'/', b'p', 0xc3]);
        assert_eq!(["+/a", "#"].map(|filter| Initials::of(filter).bytes().len()), [256; 2]);
    }
}
