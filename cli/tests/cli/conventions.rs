//! What holds for every command.

use crate::support::{amdf, run};

#[test]
fn wrong_usage_exits_with_2() {
    run(&mut amdf(&["frobnicate"])).fails(2, "frobnicate");
    let bare = run(&mut amdf(&[]));
    assert_eq!(bare.code, Some(2));
    assert!(bare.stderr.contains("Usage:"));
}

#[test]
fn the_version_is_the_result() {
    let outcome = run(&mut amdf(&["--version"])).succeeds();
    assert_eq!(
        outcome.stdout.trim(),
        concat!("amdf ", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = run(amdf(&["completions", "bash"]).stdout(writer)).succeeds();
    assert_eq!(outcome.stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure_and_no_color_is_honoured() {
    let to_full_disk = |settings: &[(&str, &str)]| {
        let full = std::fs::File::create("/dev/full").unwrap();
        run(amdf(&["completions", "bash"])
            .envs(settings.iter().copied())
            .stdout(full))
    };
    let forced = ("CLICOLOR_FORCE", "1");
    assert!(to_full_disk(&[forced]).stderr.starts_with('\x1b'));
    let plain =
        to_full_disk(&[forced, ("NO_COLOR", "1")]).fails(1, "cannot write to standard output");
    assert!(plain.stderr.starts_with("error: "));
}

#[test]
#[cfg(target_os = "linux")] // It needs /dev/full.
fn help_that_cannot_be_written_is_a_failure() {
    for args in [&["--help"][..], &["--version"], &["timers", "-h"]] {
        let full = std::fs::File::create("/dev/full").unwrap();
        run(amdf(args).stdout(full)).fails(1, "cannot write to standard output");
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_failure() {
    for (options, code) in [("broken=copies", 1), ("", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = amdf(&["selftest", "--filter", "gpu.transfer_queues_copy_bytes"]);
        command.envs([("AMDF_PROVIDER", "mock"), ("AMDF_MOCK_OPTIONS", options)]);
        assert_eq!(run(command.stdout(writer)).code, Some(code));
    }
}

#[test]
fn a_command_that_is_killed_leaves_no_file() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let folder = tempfile::tempdir().unwrap();
    let mut command = amdf(&[
        "profile",
        "--repeat=1000000",
        "--trace=t.json",
        "--svg=t.svg",
    ]);
    command.envs([
        ("AMDF_PROVIDER", "mock"),
        ("AMDF_MOCK_FAULTS", "gpu.device_create=internal"),
    ]);
    let mut child = command
        .current_dir(&folder)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // This warning comes after the files have been opened, and before the first round.
    let warning = BufReader::new(child.stderr.take().unwrap()).lines().next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(warning.unwrap().unwrap().contains("the GPU is left out"));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}
