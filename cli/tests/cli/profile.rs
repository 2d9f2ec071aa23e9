//! `amdf profile`.

use std::fs;

use amdf::format::xdna::{Geometry, Transaction};
use serde_json::{Value, json};

use crate::support::{Outcome, amdf, run};

/// Runs on the mock, and checks that the run broke no rule and freed all it made.
fn profile(args: &[&str], stream: Option<&[u8]>, settings: &[(&str, &str)]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let (file, report) = (folder.path().join("txn.bin"), folder.path().join("report"));
    let mut command = amdf(&["profile"]);
    command.args(args).envs(settings.iter().copied());
    command.env("AMDF_PROVIDER", "mock");
    if let Some(stream) = stream {
        fs::write(&file, stream).unwrap();
        command.arg("--stream").arg(&file);
    }
    let outcome = run(command.env("AMDF_MOCK_REPORT", &report));
    if outcome.code == Some(0) {
        let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
        let counts = json!([report["violations"], report["live_objects"]]);
        assert_eq!(counts, json!([[], 0]), "{report}");
    }
    outcome
}

fn report(stream: Option<&[u8]>, settings: &[(&str, &str)]) -> Value {
    serde_json::from_str(&profile(&["--json"], stream, settings).succeeds().stdout).unwrap()
}

fn ids(report: &Value) -> Vec<u64> {
    let timers = report["timers"].as_array().unwrap().iter();
    timers.map(|timer| timer["id"].as_u64().unwrap()).collect()
}

fn golden(name: &str) -> Vec<u8> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/vectors.json");
    let file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let mut vectors = file["vectors"].as_array().unwrap().iter();
    let vector = vectors.find(|vector| vector["name"] == name).unwrap();
    let hex = vector["expected"]["bytes"].as_str().unwrap();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

#[test]
fn deltas_follow_from_the_ticks_and_the_rate() {
    for machine in ["strix-halo", "strix-point", "strix-halo-windows"] {
        let options = format!("machine={machine},timer_mhz=1250");
        let report = report(None, &[("AMDF_MOCK_OPTIONS", &options)]);
        assert_eq!(report["provider"]["kind"], "mock");
        assert_eq!(report["npu"]["timer_hz"], "1250000000");
        assert_eq!(ids(&report), [0, 1, 2, 3]);
        let timers = report["timers"].as_array().unwrap();
        assert_eq!(timers[0]["delta_ns"], Value::Null);
        let ticks = |timer: &Value| timer["ticks"].as_str().unwrap().parse::<u64>().unwrap();
        for pair in timers.windows(2) {
            let nanoseconds = (ticks(&pair[1]) - ticks(&pair[0])) * 4 / 5;
            assert_eq!(pair[1]["delta_ns"], nanoseconds.to_string());
        }
    }
}

#[test]
fn the_text_names_the_provider_and_has_a_row_for_each_timer() {
    let text = profile(&[], None, &[]).succeeds().stdout;
    assert!(text.starts_with("provider: mock"), "{text}");
    assert!(text.contains("1 column, timer at 1800 MHz"), "{text}");
    let first_words = text
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    let ids: Vec<u32> = first_words.filter_map(|word| word.parse().ok()).collect();
    assert_eq!(ids, [0, 1, 2, 3]);
}

#[test]
fn without_a_rate_there_are_ticks_but_no_nanoseconds() {
    let report = report(None, &[("AMDF_MOCK_OPTIONS", "timer_mhz=0")]);
    assert_eq!(report["npu"]["timer_hz"], Value::Null);
    assert!(report["timers"][1]["ticks"].is_string());
    assert_eq!(report["timers"][1]["delta_ns"], Value::Null);
}

#[test]
fn the_golden_streams_run_in_a_context_of_their_size() {
    for (name, columns, expected) in [
        ("txn_one_timer", 1, &[7][..]),
        ("txn_timer_noop_timer", 1, &[1, 2]),
        ("txn_twelve_noops", 1, &[0, 1]),
        ("txn_mlir_aie_short_maskwrite", 8, &[5]),
    ] {
        let report = report(Some(&golden(name)), &[]);
        assert_eq!(ids(&report), expected, "{name}");
        assert_eq!(report["npu"]["columns"], columns, "{name}");
    }
}

#[test]
fn more_timers_than_fit_a_page_all_come_back() {
    let mut stream = Transaction::builder(Geometry::aie2p(2));
    for id in 0..5000 {
        stream.record_timer(id);
    }
    let report = report(Some(stream.build().unwrap().as_bytes()), &[]);
    assert_eq!(ids(&report), Vec::from_iter(0..5000));
}

#[test]
fn a_stream_can_come_from_standard_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, golden("txn_one_timer")).unwrap();
    let mut command = amdf(&["profile", "--json", "--stream", "-"]);
    command.env("AMDF_PROVIDER", "mock");
    let json = run(command.stdin(file.reopen().unwrap())).succeeds().stdout;
    assert_eq!(ids(&serde_json::from_str(&json).unwrap()), [7]);
}

#[test]
fn bad_streams_are_refused_with_the_cause() {
    let refused = |stream: &[u8], cause| profile(&[], Some(stream), &[]).fails(1, cause);
    refused(&golden("txn_every_skippable_op"), "DDR_PATCH cannot run");
    refused(&golden("txn_timer_noop_timer")[..40], "byte offset");
    refused(b"\x7fELF\x02\x01\x01 and so on, for a while", "an ELF file");
    refused(b"", "byte offset 0");
    let wide = Transaction::builder(Geometry::aie2p(9)).noop().build();
    refused(wide.unwrap().as_bytes(), "9 columns");
    run(&mut amdf(&["profile", "--stream", "/nowhere/x"])).fails(1, "cannot run /nowhere/x");
}

#[test]
fn device_failures_are_told_apart() {
    let fails = |name, value, cause| profile(&["--json"], None, &[(name, value)]).fails(1, cause);
    fails("AMDF_MOCK_MACHINE", "rx7900xtx", "lists no NPU");
    fails(
        "AMDF_MOCK_FAULTS",
        "xdna.device_create=errno:13",
        "/dev/accel",
    );
    fails(
        "AMDF_MOCK_OPTIONS",
        "locked_memory=8M",
        "locked-memory limit",
    );
    fails(
        "AMDF_MOCK_OPTIONS",
        "xdna_extension=1",
        "extension version 2",
    );
}
