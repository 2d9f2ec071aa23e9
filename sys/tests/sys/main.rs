//! The bindings against the recorded ABI facts, and loading against real shared libraries.

#[cfg(target_os = "linux")]
mod c_compiler;
mod facts;
mod inline;
#[cfg(target_os = "linux")]
mod load;

use std::fs;
use std::path::{Path, PathBuf};

/// An empty folder for one test.
fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("amdf-sys")
        .join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs a command that must succeed.
fn run(command: &mut std::process::Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}{stderr}",
        output.status
    );
}

#[test]
fn the_linked_feature_gives_a_library_or_a_reason() {
    let outcomes = [
        amdf_sys::linked().is_some(),
        amdf_sys::link_failure().is_some(),
    ];
    let count = outcomes.into_iter().filter(|present| *present).count();
    assert_eq!(count, usize::from(cfg!(feature = "linked")));
}
