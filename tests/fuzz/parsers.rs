//! Gives one text to every parser. None may panic, and what one accepts must read the same once it is written.
//!
//! Built without the fuzzer, it checks the files named on its command line, such as one that the fuzzer saved.
//!
//! Fuzzing needs `cargo install cargo-fuzz` and a C++ compiler:
//!
//! ```text
//! mkdir -p target/corpus
//! cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none --debug-assertions parsers \
//!   target/corpus tests/fuzz/seeds src/hold/tests/golden src/case/golden -- -max_total_time=300
//! cargo run -p fuzz FILE    # repeats a finding
//! ```
#![cfg_attr(fuzzing, no_main)]

use jiff::Timestamp;
use machine_preserver::parsers::{
    CaseFile, Clock, Installation, Kind, Length, McmPreservation, Node, Pod, Policy, Record, Related, Request,
    Resources, Set, Stored, events_between, keys, parse_deadline, printable,
};
use serde_json::json;

const NOW: Timestamp = Timestamp::constant(1_798_200_000, 0);

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|bytes| check(&bytes)))
}

fn check(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    typed(text);
    stored(text);
    objects(text);
}

/// What people type.
fn typed(text: &str) {
    if let Ok(length) = text.parse::<Length>() {
        assert_eq!(length.to_string().parse(), Ok(length));
    }
    if let Some(deadline) = parse_deadline(text).filter(|time| *time > NOW) {
        assert_eq!(parse_deadline(&deadline.to_string()), Some(deadline));
    }
    if let Some(amount) = Resources::parse_quantity(text) {
        assert_eq!(Resources::parse_quantity(&Resources::format_quantity(amount)), Some(amount));
    }
    let clock = Clock::local();
    if let Ok(deadline) = clock.deadline(text, NOW) {
        assert!(deadline > NOW && !clock.show(deadline).is_empty());
    }
    for mode in [keys::PRESERVE, keys::PRESERVE_WHEN_FAILED] {
        let request = Request::read(|key| {
            [mode, keys::FOR, keys::UNTIL, keys::DRAIN, keys::REASON].contains(&key).then_some(text)
        });
        assert!(request.reason.is_none_or(|reason| reason.len() <= Request::MAX_TEXT));
    }
    assert!(!printable(text).contains(char::is_control));
}

/// What the controller stored, and anybody may have edited since.
fn stored(text: &str) {
    let stored = Stored::parse(text);
    if let Some(record) = stored.record() {
        let written = record.to_json();
        assert_eq!(Stored::parse(&written).record().map(Record::to_json), Some(written));
        drop(events_between(None, Some(record)));
    }
    let first = include_str!("../../src/hold/tests/golden/v1-held-automatic-stuck.json");
    let with_addendum = Stored::read(|key| Some(if key == keys::RECORD { first } else { text }));
    assert!(with_addendum.record().is_some_and(|record| record.hold().is_some()));
    let file = json!({"metadata": {"name": "case"}, "data": {"case.json": text}});
    if let Ok(CaseFile { case: Ok(case), .. }) = CaseFile::parse(&file.to_string()) {
        assert_eq!(serde_json::from_value(json!(case)).ok().as_ref(), Some(&case));
    }
}

/// What an API server sends.
fn objects(text: &str) {
    drop((Node::parse(text), Pod::read(text), Policy::parse(text), Set::parse(text)));
    for provider in [Kind::Gardener, Kind::ClusterApi, Kind::Karpenter, Kind::Nodes] {
        let options = Installation {
            provider,
            namespace: "fuzz".into(),
            cluster_name: None,
            pool_label: None,
            mcm_preservation: McmPreservation::Auto,
        };
        let provider = options.provider().expect("no flag belongs to another provider");
        drop(provider.read_machine(text));
        for (_, other) in provider.surroundings() {
            match other {
                Related::Sets => {}
                Related::Deployments(read) => drop(read(text)),
                Related::Cluster(read) => drop(serde_json::from_str(text).map(|cluster| read(&cluster))),
            }
        }
    }
}
