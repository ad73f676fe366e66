use std::collections::BTreeMap;
use std::path::Path;

use proptest::prelude::*;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;
use crate::data::images::stretches_of_base64;
use crate::host::Message;
use crate::run::record::Seed;
use crate::session::Usage;

const NOW: i64 = 1_000_000;

fn summary(number: u64, tool: &str, status: Status) -> Summary {
    Summary {
        iid: Uuid::from_u128(number.into()),
        subject: Subject::Tool(tool.into()),
        status,
        is_dry_run: false,
        trace_id: Some(format!("trace-{number}").into()),
        origin: None,
        ended_at: Some(NOW),
        usage: Usage::default(),
        failure: None,
    }
}

fn finished(summary: &Summary, payload: &str) -> Finished {
    let seed = Seed::new(Message { payload: payload.to_owned().into(), ..Message::default() });
    Finished::new(summary, &[Logged { at: NOW, record: Record::Received(seed) }], None)
}

fn runs(numbers: std::ops::Range<u64>, status: Status, payload: &str) -> Vec<Finished> {
    numbers.map(|number| finished(&summary(number, "a@b", status), payload)).collect()
}

fn limits(max_bytes: u64) -> settings::History {
    settings::History { max_bytes, ..settings::History::default() }
}

fn new_archive() -> (TempDir, Archive) {
    let folder = TempDir::new().unwrap();
    let archive = Archive::open(folder.path().into()).unwrap();
    (folder, archive)
}

fn view(archive: &Archive) -> View {
    View { segments: archive.segments().cloned().collect(), horizon: 0 }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    files(folder).iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn payload_of(archive: &Archive, number: u128) -> Option<bytes::Bytes> {
    let (run, _) = view(archive).find(Uuid::from_u128(number)).unwrap()?;
    Some(Seed::of(&run.records).unwrap().message.payload.clone())
}

#[test]
fn failures_outlive_a_flood_and_the_disk_stays_within_its_limit() {
    let ((folder, mut archive), limits) = (new_archive(), limits(200_000));
    archive.write(runs(0..10, Status::Failed, "{}"), &limits, NOW).unwrap();
    for block in 1..20 {
        let flood = runs(block * 500..(block + 1) * 500, Status::Completed, "{}");
        archive.write(flood, &limits, NOW).unwrap();
        assert!(bytes_in(folder.path()) <= limits.max_bytes);
    }
    assert!(payload_of(&archive, 0).is_some() && payload_of(&archive, 9999).is_some());
    assert!(payload_of(&archive, 500).is_none());

    archive.write(runs(10_000..20_000, Status::Failed, "{}"), &limits, NOW).unwrap();
    assert!(bytes_in(folder.path()) <= limits.max_bytes);
    assert!(payload_of(&archive, 0).is_none() && payload_of(&archive, 9999).is_some());
}

#[test]
fn expired_runs_leave_the_disk() {
    let ((folder, mut archive), limits) = (new_archive(), limits(1 << 20));
    archive.write(runs(0..3, Status::Failed, "{}"), &limits, NOW).unwrap();
    archive.write(Vec::new(), &limits, clock::after(NOW, limits.max_age_ms)).unwrap();
    assert_eq!(files(folder.path()), Vec::<PathBuf>::new());
}

#[test]
fn an_image_that_recurs_is_stored_once() {
    let (folder, mut archive) = new_archive();
    let image = "iVBORw0K".repeat(10_000);
    let event =
        |number| format!(r#"{{"n":{number},"a":"data:image/png;base64,{image}","b":"{image}"}}"#);
    for number in 0..20 {
        let run = runs(number..number + 1, Status::Completed, &event(number * 7));
        archive.write(run, &limits(1 << 30), NOW).unwrap();
    }
    assert!(bytes_in(folder.path()) < 100_000);
    assert_eq!(payload_of(&archive, 19).unwrap(), event(19 * 7));
}

#[test]
fn a_damaged_run_is_not_handed_out_and_spares_the_others() {
    let (folder, mut archive) = new_archive();
    archive.write(runs(0..3, Status::Failed, "{}"), &limits(1 << 20), NOW).unwrap();
    for file in files(folder.path()) {
        let mut bytes = std::fs::read(&file).unwrap();
        match file.extension().unwrap().to_str() {
            Some("runs") => *bytes.last_mut().unwrap() ^= 1,
            _ => bytes.extend([1; 20]),
        }
        std::fs::write(file, bytes).unwrap();
    }
    let reopened = Archive::open(folder.path().into()).unwrap();
    assert!(payload_of(&reopened, 1).is_some() && payload_of(&reopened, 2).is_none());
}

/// `cargo test --release -p emqx-agent-core a_million -- --ignored --nocapture`
#[test]
#[ignore = "a measurement"]
fn a_million_runs() {
    let ((folder, mut archive), limits) = (new_archive(), settings::History::default());
    let timed = |what: &str, work: &mut dyn FnMut()| {
        let began = std::time::Instant::now();
        work();
        println!("{what}: {:?}", began.elapsed());
    };
    timed("encoding and writing", &mut || {
        for block in 0..1000 {
            let block = runs(block * 1000..(block + 1) * 1000, Status::Completed, "{}");
            archive.write(block, &limits, NOW).unwrap();
        }
    });
    println!("on disk: {} bytes", bytes_in(folder.path()));
    let (view, all) = (view(&archive), Filter::of(0..u128::MAX));
    timed("the newest page", &mut || assert_eq!(view.page(&all, 100).unwrap().len(), 100));
    let oldest = Filter { trace_id: Some("trace-0".into()), ..all.clone() };
    timed("reading every card", &mut || assert_eq!(view.page(&oldest, 100).unwrap().len(), 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::data::seeded() })]

    #[test]
    fn pages_agree_with_a_plain_list(
        recorded in prop::collection::vec((0..5000u64, "[ab]", any::<bool>()), 0..3000),
        (tool, only_failed, limit) in (prop::option::of("[ab]"), any::<bool>(), 20..400usize),
    ) {
        let (folder, mut archive) = new_archive();
        let (mut all, mut block) = (BTreeMap::new(), Vec::new());
        for (number, tool, has_failed) in recorded {
            let status = if has_failed { Status::Failed } else { Status::Completed };
            all.entry(number).or_insert_with(|| {
                let summary = summary(number, &tool, status);
                block.push(finished(&summary, ""));
                summary
            });
        }
        archive.write(block, &limits(2 << 20), NOW).unwrap();
        let status = only_failed.then_some(Status::Failed);
        let mut filter = Filter { tool, status, ..Filter::of(0..u128::MAX) };
        let expected: Vec<_> = all.values().rev().filter(|run| filter.admits(run)).map(|run| run.iid).collect();

        let (view, mut listed) = (view(&Archive::open(folder.path().into()).unwrap()), Vec::new());
        while let page = view.page(&filter, limit).unwrap() && let Some(last) = page.last() {
            prop_assert!(page.len() == limit || listed.len() + page.len() == expected.len());
            filter.iids.end = last.iid.as_u128();
            listed.extend(page.iter().map(|run| run.iid));
        }
        prop_assert_eq!(listed, expected);
    }

    #[test]
    fn every_long_stretch_of_base64_is_found(words in prop::collection::vec("A{0,30}", 0..40)) {
        let text = words.join(",");
        let found: Vec<_> = stretches_of_base64(text.as_bytes(), 8).into_iter().map(|stretch| &text[stretch]).collect();
        prop_assert_eq!(found, words.iter().filter(|word| word.len() >= 8).collect::<Vec<_>>());
    }
}
