//! Letters for the node that owns their key.
//!
//! A letter is stored before it is sent, and removed when the owner has confirmed it. Each pipeline
//! has one parcel on its way to a peer at a time, which is sent again until it is confirmed. The
//! owner remembers the last letter that it took, and so takes none twice.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::rules::Input;
use super::store::{KeyId, Place, Store};
use crate::clock::Millis;

const MAX_PARCEL_LETTERS: usize = 256;
const MAX_PARCEL_BYTES: u64 = 1 << 20;
const RESEND_MS: Millis = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    pub key: KeyId,
    pub input: Input,
}

/// A letter as it is stored: its pipeline's id, its peer, and itself.
pub type Stored = (Arc<str>, Arc<str>, Letter);

/// What keepers say to each other.
#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    pub(super) lineage: Uuid,
    pub(super) content: Content,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    /// For a peer that knows at least this version of the pipeline.
    Parcel { pipeline_id: Arc<str>, version: u64, letters: Vec<(Uuid, Letter)> },
    /// The letters up to this one are on the peer's disk.
    Confirmed(Uuid),
}

/// The letters of one pipeline for one peer.
#[derive(Default)]
pub struct Outbox {
    /// Each with its size.
    letters: VecDeque<(Uuid, u64)>,
    bytes: u64,
    send_at: Millis,
}

impl Outbox {
    pub fn push(&mut self, id: Uuid, letter: &Letter) {
        self.letters.push_back((id, letter.input.bytes()));
        self.bytes += letter.input.bytes();
    }

    /// Takes out the oldest letter.
    pub fn withdraw(&mut self, store: &mut Store) -> Option<Letter> {
        let (.., letter): Stored = store.take(&Place::Letter(self.pop()?))?;
        Some(letter)
    }

    pub fn confirm(&mut self, last: Uuid, store: &mut Store) {
        let sent = self.letters.iter().take(MAX_PARCEL_LETTERS);
        if let Some(position) = sent.map(|(id, _)| *id).position(|id| id == last) {
            (0..=position)
                .filter_map(|_| self.pop())
                .for_each(|id| store.remove(&Place::Letter(id)));
            self.send_at = 0;
        }
    }

    /// The letters to send now.
    pub fn parcel(&mut self, now: Millis, store: &mut Store) -> Option<Vec<(Uuid, Letter)>> {
        if now < self.send_at {
            return None;
        }
        let (mut letters, mut bytes) = (Vec::new(), 0);
        while let Some(&(id, size)) = self.letters.get(letters.len())
            && letters.len() < MAX_PARCEL_LETTERS
            && bytes < MAX_PARCEL_BYTES
        {
            match store.get::<Stored>(&Place::Letter(id)) {
                Some((.., letter)) => letters.push((id, letter)),
                None => {
                    self.letters.remove(letters.len());
                    self.bytes -= size;
                }
            }
            bytes += size;
        }
        self.send_at = now + RESEND_MS;
        Some(letters)
    }

    pub fn due(&self) -> Millis {
        self.send_at
    }

    /// The number and the size of its letters.
    pub fn load(&self) -> (u64, u64) {
        (self.letters.len() as u64, self.bytes)
    }

    fn pop(&mut self) -> Option<Uuid> {
        let (id, size) = self.letters.pop_front()?;
        self.bytes -= size;
        Some(id)
    }
}
