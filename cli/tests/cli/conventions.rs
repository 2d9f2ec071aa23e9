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
