//! A pair of files that only grow, and are deleted together.
//!
//! `….index` is a row of [`Card`]s. `….runs` holds each run as its summary, a [`Layout`] and its
//! records, and between the runs what they share: versions of pipelines, and images.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::card::{CARD_BYTES, Card, FORMAT_AT};
use super::summary::Summary;
use super::{Finished, Recorded};
use crate::catalog::Entry;
use crate::clock::Millis;
use crate::data::images;
use crate::state;

const ZONE_CARDS: usize = 1024;
/// A file takes whole blocks of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Few enough to stay in the processor's cache.
const COMPARED_BYTES: usize = 64 << 10;
const SMALLEST_SHARED_IMAGE: usize = 2048;

#[derive(Clone)]
pub struct Segment {
    /// Without an extension.
    pub path: Arc<PathBuf>,
    pub holds_failures: bool,
    pub last_ended_at: Millis,
    /// The span of the iids in each [`ZONE_CARDS`] cards.
    pub zones: Vec<Range<u128>>,
    cards: usize,
    runs_bytes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    offset: u32,
    length: u32,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    pipeline: Option<Extent>,
    /// Each with its place in the records, once those before it are back in.
    images: Vec<(usize, Extent)>,
    /// Of the whole records, since going on from damaged ones could repeat an effect.
    checksum: u64,
}

impl Segment {
    pub fn new(path: PathBuf, holds_failures: bool) -> Self {
        let path = Arc::new(path);
        Self { path, holds_failures, last_ended_at: 0, zones: Vec::new(), cards: 0, runs_bytes: 0 }
    }

    pub fn load(path: PathBuf, holds_failures: bool) -> io::Result<Self> {
        let mut segment = Self::new(path, holds_failures);
        segment.runs_bytes = fs::metadata(segment.file("runs")).map_or(0, |file| file.len());
        let index = fs::read(segment.file("index"))?;
        index.as_chunks().0.iter().for_each(|bytes| segment.count(Card::read(bytes).as_ref()));
        Ok(segment)
    }

    pub fn bytes(&self) -> u64 {
        let index_bytes = (self.cards * CARD_BYTES) as u64;
        self.runs_bytes.next_multiple_of(BLOCK_BYTES) + index_bytes.next_multiple_of(BLOCK_BYTES)
    }

    pub fn delete(&self) -> io::Result<()> {
        ["runs", "index"].into_iter().try_for_each(|kind| match fs::remove_file(self.file(kind)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    pub fn strike_out(&self, card_number: usize) -> io::Result<()> {
        let index = File::options().write(true).open(self.file("index"))?;
        index.write_all_at(&[0], (card_number * CARD_BYTES) as u64 + FORMAT_AT)
    }

    fn count(&mut self, card: Option<&Card>) {
        if self.cards.is_multiple_of(ZONE_CARDS) {
            self.zones.push(Range { start: u128::MAX, end: 0 });
        }
        self.cards += 1;
        if let Some((zone, card)) = self.zones.last_mut().zip(card) {
            *zone = zone.start.min(card.iid)..zone.end.max(card.iid.saturating_add(1));
            self.last_ended_at = self.last_ended_at.max(card.ended_at);
        }
    }

    fn file(&self, kind: &str) -> PathBuf {
        self.path.with_extension(kind)
    }
}

/// Adds to a new segment. After a failure or a restart another is begun, so none has a gap.
pub struct Appender {
    pub segment: Segment,
    pub begun_at: Millis,
    runs: BufWriter<File>,
    index: File,
    unwritten_cards: Vec<u8>,
    /// By a pipeline's revision, or an image's hash.
    shared: HashMap<u128, Extent>,
}

impl Appender {
    pub fn create(segment: Segment, begun_at: Millis) -> io::Result<Self> {
        let create = |kind| {
            let mut options = File::options();
            options.read(true).write(true).create_new(true).mode(0o600).open(segment.file(kind))
        };
        let (index, runs) = (create("index")?, BufWriter::with_capacity(64 << 10, create("runs")?));
        let (unwritten_cards, shared) = Default::default();
        Ok(Self { segment, begun_at, runs, index, unwritten_cards, shared })
    }

    pub fn append(&mut self, run: &Finished) -> io::Result<()> {
        let (summary, records) = run.bytes.split_at(run.card.summary_length as usize);
        let pipeline = run.pipeline.as_ref().map(|pipeline| {
            let revision = pipeline.stamp.revision.as_u128();
            match self.shared.get(&revision) {
                Some(extent) => Ok(*extent),
                None => self.share(revision, &state::encode(&pipeline.saved())),
            }
        });
        let mut layout = Layout {
            pipeline: pipeline.transpose()?,
            images: Vec::new(),
            checksum: xxh3_64(records),
        };
        for image in images::stretches_of_base64(records, SMALLEST_SHARED_IMAGE) {
            layout.images.push((image.start, self.share_image(&records[image])?));
        }

        let offset = self.put(summary)?.offset;
        self.put(&postcard::to_stdvec(&layout).map_err(io::Error::other)?)?;
        let mut from = 0;
        for (place, image) in layout.images {
            self.put(&records[from..place])?;
            from = place + image.length as usize;
        }
        self.put(&records[from..])?;
        let mut card = run.card;
        (card.offset, card.length) = (offset, self.segment.runs_bytes as u32 - offset);
        card.write(&mut self.unwritten_cards);
        self.segment.count(Some(&card));
        Ok(())
    }

    /// The runs go first, so that a kill leaves no card without its run.
    pub fn flush(&mut self) -> io::Result<()> {
        self.runs.flush()?;
        self.index.write_all(&std::mem::take(&mut self.unwritten_cards))
    }

    /// The bytes are compared too, since a device could send an image with another's hash.
    fn share_image(&mut self, image: &[u8]) -> io::Result<Extent> {
        let hash = xxh3_128(image);
        if let Some(&known) = self.shared.get(&hash) {
            self.runs.flush()?;
            if holds(self.runs.get_ref(), known, image)? {
                return Ok(known);
            }
        }
        self.share(hash, image)
    }

    fn share(&mut self, key: u128, bytes: &[u8]) -> io::Result<Extent> {
        self.put(bytes).inspect(|extent| _ = self.shared.insert(key, *extent))
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let extent = Extent { offset: self.segment.runs_bytes as u32, length: bytes.len() as u32 };
        self.segment.runs_bytes += bytes.len() as u64;
        self.runs.write_all(bytes).map(|()| extent)
    }
}

/// Reads a segment as it was when it was looked up.
pub struct Reader<'a> {
    pub segment: &'a Segment,
    runs: File,
    index: File,
}

impl<'a> Reader<'a> {
    pub fn open(segment: &'a Segment) -> io::Result<Self> {
        let open = |kind| File::open(segment.file(kind));
        Ok(Self { segment, runs: open("runs")?, index: open("index")? })
    }

    /// Reads a zone's cards into `bytes`, and returns the number of the first.
    pub fn zone(&self, zone: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let first = zone * ZONE_CARDS;
        bytes.resize((self.segment.cards - first).min(ZONE_CARDS) * CARD_BYTES, 0);
        self.index.read_exact_at(bytes, (first * CARD_BYTES) as u64).map(|()| first)
    }

    /// `None`, here and below, if it is damaged.
    pub fn summary(&self, card: &Card) -> Option<Summary> {
        let bytes = self.read(Extent { offset: card.offset, length: card.summary_length })?;
        postcard::from_bytes(&bytes).ok().filter(|found: &Summary| found.iid.as_u128() == card.iid)
    }

    pub fn run(&self, card: &Card) -> Option<Recorded> {
        let bytes = self.read(Extent { offset: card.offset, length: card.length })?;
        let ((summary, layout), mut rest): ((Summary, Layout), _) =
            postcard::take_from_bytes(&bytes).ok()?;
        let mut records = Vec::new();
        for (place, image) in layout.images {
            records.extend(rest.split_off(..place.checked_sub(records.len())?)?);
            records.extend(self.read(image)?);
        }
        records.extend(rest);
        let records = Some(records).filter(|records| xxh3_64(records) == layout.checksum)?;
        let pipeline = match layout.pipeline {
            Some(extent) => Entry::restore(state::decode("pipeline", &self.read(extent)?).ok()?),
            None => crate::tool::direct::pipeline(summary.subject.name(), None),
        };
        let records = postcard::from_bytes(&records).ok()?;
        Some(Recorded { summary, pipeline: pipeline.ok()?, records })
    }

    fn read(&self, extent: Extent) -> Option<Vec<u8>> {
        let end = u64::from(extent.offset) + u64::from(extent.length);
        (end <= self.segment.runs_bytes).then(|| read(&self.runs, extent).ok())?
    }
}

fn holds(file: &File, extent: Extent, bytes: &[u8]) -> io::Result<bool> {
    if extent.length as usize != bytes.len() {
        return Ok(false);
    }
    let mut buffer = vec![0; bytes.len().min(COMPARED_BYTES)];
    for (offset, part) in
        (extent.offset.into()..).step_by(COMPARED_BYTES).zip(bytes.chunks(COMPARED_BYTES))
    {
        file.read_exact_at(&mut buffer[..part.len()], offset)?;
        if buffer[..part.len()] != *part {
            return Ok(false);
        }
    }
    Ok(true)
}

fn read(file: &File, extent: Extent) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; extent.length as usize];
    file.read_exact_at(&mut bytes, extent.offset.into()).map(|()| bytes)
}
