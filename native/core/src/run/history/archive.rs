//! The segments of one node, kept within `history.max_age_ms` and `history.max_bytes`.
//!
//! Failures have segments of their own, so that space is freed by deleting whole files and a flood
//! of successes never takes a failure with it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use uuid::Uuid;

use super::Finished;
use super::card::CARD_BYTES;
use super::segment::{Appender, Segment};
use crate::clock::{self, Millis};
use crate::settings;

/// The share of either limit that one segment covers.
const SEGMENTS: u64 = 16;
/// Together these keep every offset within 32 bits.
const MAX_SEGMENT_BYTES: u64 = 256 << 20;
const MAX_RUN_BYTES: u64 = 1 << 30;

pub struct Archive {
    folder: PathBuf,
    /// Oldest first.
    sealed: Vec<Segment>,
    /// For successes, and for failures.
    growing: [Option<Appender>; 2],
}

impl Archive {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut sealed = Vec::new();
        for file in fs::read_dir(&folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "index") {
                let path = path.with_extension("");
                let holds_failures = path.to_string_lossy().ends_with(kind(true));
                sealed.push(Segment::load(path, holds_failures)?);
            }
        }
        sealed.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        Ok(Self { folder, sealed, growing: [None, None] })
    }

    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter().chain(self.growing.iter().flatten().map(|growing| &growing.segment))
    }

    /// When the next segment is to be deleted for its age.
    pub fn next_expiry(&self, limits: &settings::History) -> Option<Millis> {
        self.segments().map(|segment| expiry(segment, limits)).min()
    }

    /// Returns how many runs were too large to keep. After an error, open the archive again.
    pub fn write(
        &mut self,
        runs: Vec<Finished>,
        limits: &settings::History,
        now: Millis,
    ) -> io::Result<usize> {
        let mut too_large = 0;
        for run in runs {
            let bytes = (run.bytes.len() + CARD_BYTES) as u64;
            if bytes > MAX_RUN_BYTES.min(limits.max_bytes / 2) {
                too_large += 1;
                continue;
            }
            self.shrink_to(limits.max_bytes - bytes)?;
            self.appender(run.is_failure, limits, now)?.append(&run)?;
        }
        self.growing.iter_mut().flatten().try_for_each(Appender::flush)?;
        self.shrink_to(limits.max_bytes)?;
        while self.delete_oldest(|segment| expiry(segment, limits) <= now)? {}
        Ok(too_large)
    }

    fn appender(
        &mut self,
        for_failures: bool,
        limits: &settings::History,
        now: Millis,
    ) -> io::Result<&mut Appender> {
        let growing = &mut self.growing[usize::from(for_failures)];
        let is_full = |appender: &mut Appender| {
            appender.segment.bytes() > MAX_SEGMENT_BYTES.min(limits.max_bytes / SEGMENTS).max(8192)
                || clock::after(appender.begun_at, limits.max_age_ms / SEGMENTS) < now
        };
        if let Some(mut full) = growing.take_if(is_full) {
            full.flush()?;
            self.sealed.push(full.segment);
        }
        match growing {
            Some(appender) => Ok(appender),
            None => {
                let name = format!("{}-{}", Uuid::now_v7().simple(), kind(for_failures));
                let segment = Segment::new(self.folder.join(name), for_failures);
                Ok(growing.insert(Appender::create(segment, now)?))
            }
        }
    }

    fn shrink_to(&mut self, max_bytes: u64) -> io::Result<()> {
        loop {
            let mut bytes = [0, 0];
            self.segments().for_each(|of| bytes[usize::from(of.holds_failures)] += of.bytes());
            let [successes, failures] = bytes;
            if successes + failures <= max_bytes {
                return Ok(());
            }
            self.delete_oldest(|segment| segment.holds_failures == (failures > successes))?;
        }
    }

    /// Returns whether there was one.
    fn delete_oldest(&mut self, is_due: impl Fn(&Segment) -> bool) -> io::Result<bool> {
        let sealed = self.sealed.iter().position(&is_due).map(|index| self.sealed.remove(index));
        let oldest = sealed.or_else(|| {
            let mut growing = self.growing.iter_mut();
            Some(growing.find_map(|one| one.take_if(|one| is_due(&one.segment)))?.segment)
        });
        oldest.map_or(Ok(false), |segment| segment.delete().map(|()| true))
    }
}

fn expiry(segment: &Segment, limits: &settings::History) -> Millis {
    clock::after(segment.last_ended_at, limits.max_age_ms)
}

fn kind(holds_failures: bool) -> &'static str {
    if holds_failures { "failed" } else { "completed" }
}
