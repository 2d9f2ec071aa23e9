//! `amdf mock export`.

use std::fs;

use serde_json::Value;

use crate::support::{amdf, run};

const STATIC_LIBRARY: &str = if cfg!(windows) {
    "lib/amdf_static.lib"
} else {
    "lib/libamdf_static.a"
};

/// The shared library, under the name that the loader is asked for.
fn installed_name() -> String {
    let folder = if cfg!(windows) { "bin" } else { "lib" };
    format!("{folder}/{}", amdf::native::LIBRARY_NAMES[0])
}

#[test]
fn the_export_is_an_install_that_is_still_reported_as_the_mock() {
    let folder = tempfile::tempdir().unwrap();
    let export = || run(amdf(&["mock", "export", "new/prefix"]).current_dir(&folder)).succeeds();
    let library = export().stdout;
    assert_eq!(export().stdout, library);

    let prefix = folder.path().join("new/prefix");
    for file in [&installed_name(), STATIC_LIBRARY, "include/amdf/xdna.h"] {
        assert!(prefix.join(file).is_file(), "{file}");
    }
    let profile = run(amdf(&["profile", "--json"]).env("AMDF_LIBRARY", library.trim())).succeeds();
    let report: Value = serde_json::from_str(&profile.stdout).unwrap();
    assert_eq!(report["provider"]["kind"], "mock");
    assert_eq!(report["provider"]["path"], library.trim());
}

#[test]
fn another_library_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join(installed_name());
    fs::create_dir(library.parent().unwrap()).unwrap();
    fs::write(&library, "the vendor's").unwrap();
    run(amdf(&["mock", "export"]).arg(folder.path())).fails(1, "is not the mock's");
    run(amdf(&["mock", "export"]).arg(&library)).fails(1, "cannot write");
    assert_eq!(fs::read_to_string(&library).unwrap(), "the vendor's");
    run(&mut amdf(&["mock", "export"])).fails(2, "<DIR>");
}
