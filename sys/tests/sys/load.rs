//! Loading, against libraries built here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, ptr};

use amdf_sys::{LIBRARY_NAMES, LoadError, LoadErrorKind, QueryApi};

use crate::{c_compiler, run, scratch};

const PROVIDER: &str =
    "unsigned long amdf_query_api(unsigned a, unsigned b) { return 100 * a + b; }";
const NEEDS_HELPER: &str = "long helper(void); long amdf_query_api(void) { return helper(); }";

/// The libraries that `install` makes and how loading each fails, with words from the message.
const FAILURES: [(&str, LoadErrorKind, &str); 9] = [
    (
        "libamdf_cut.so",
        LoadErrorKind::Unloadable,
        "libamdf_cut.so is cut off: it has 1000 bytes",
    ),
    (
        "libamdf_pipe.so",
        LoadErrorKind::Unloadable,
        "libamdf_pipe.so is not a regular file",
    ),
    (
        "libamdf_absent.so",
        LoadErrorKind::NotFound,
        "libamdf_absent.so",
    ),
    (
        "libamdf_text.so",
        LoadErrorKind::Unloadable,
        "libamdf_text.so",
    ),
    (
        "libamdf_foreign.so",
        LoadErrorKind::Unloadable,
        "libamdf_foreign.so",
    ),
    (
        "libamdf_orphan.so",
        LoadErrorKind::Unloadable,
        "libamdf_gone.so",
    ),
    ("libamdf_unresolved.so", LoadErrorKind::Unloadable, "helper"),
    (
        "libamdf_folder.so",
        LoadErrorKind::Unloadable,
        "libamdf_folder.so",
    ),
    (
        "libamdf_other.so",
        LoadErrorKind::MissingEntryPoint,
        "amdf_query_api",
    ),
];

fn install(name: &str) -> PathBuf {
    let folder = scratch(name);
    let build = |name, source, flags: &[&str]| {
        let mut command = c_compiler::compile(source, &folder.join(name));
        run(command
            .args(["-shared", "-fPIC", "-L."])
            .args(flags)
            .current_dir(&folder));
    };
    build("libamdf_good.so", PROVIDER, &[]);
    build("libamdf_other.so", "long helper(void) { return 0; }", &[]);
    build("libamdf_unresolved.so", NEEDS_HELPER, &[]);
    fs::copy(
        folder.join("libamdf_other.so"),
        folder.join("libamdf_gone.so"),
    )
    .unwrap();
    build("libamdf_orphan.so", NEEDS_HELPER, &["-lamdf_gone"]);
    fs::remove_file(folder.join("libamdf_gone.so")).unwrap();
    fs::write(folder.join("libamdf_text.so"), "not a library").unwrap();
    fs::create_dir(folder.join("libamdf_folder.so")).unwrap();

    const ELF_MACHINE_OFFSET: usize = 18;
    const SPARC_V9: u8 = 43;
    let mut foreign = fs::read(folder.join("libamdf_good.so")).unwrap();
    fs::write(folder.join("libamdf_cut.so"), &foreign[..1000]).unwrap();
    run(Command::new("mkfifo").arg(folder.join("libamdf_pipe.so")));
    foreign[ELF_MACHINE_OFFSET] = SPARC_V9;
    fs::write(folder.join("libamdf_foreign.so"), foreign).unwrap();
    folder
}

fn load(path: &Path) -> Result<QueryApi, LoadError> {
    // SAFETY: these libraries have no initialization code, and only the good one is called.
    unsafe { amdf_sys::load(path) }
}

fn check_each_library(folder: &Path) {
    let query_api = load(&folder.join("libamdf_good.so")).unwrap();
    // SAFETY: this entry point only does arithmetic on the versions.
    assert_eq!(unsafe { query_api(3, 4, ptr::null_mut()) }, 304);
    for (name, kind, words) in FAILURES {
        let error = load(&folder.join(name)).unwrap_err();
        assert_eq!(
            (error.kind(), error.path()),
            (kind, &*folder.join(name)),
            "{error}"
        );
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn paths_tell_absent_from_broken() {
    let folder = install("paths");
    check_each_library(&folder);
    for absent in [Path::new(""), &folder.join("libamdf_text.so/below")] {
        assert_eq!(load(absent).unwrap_err().kind(), LoadErrorKind::NotFound);
    }
}

#[test]
fn bare_names_tell_absent_from_broken() {
    // The loader reads its search path once, when a process starts.
    const CHILD: &str = "AMDF_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        return check_each_library(Path::new(""));
    }
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = [install("names")]
        .into_iter()
        .chain(env::split_paths(&inherited));
    run(Command::new(env::current_exe().unwrap())
        .args(["--exact", "load::bare_names_tell_absent_from_broken"])
        .env(CHILD, "1")
        .env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap()));
}

#[test]
fn the_versioned_name_comes_first() {
    let versioned = format!("libamdf.so.{}", amdf_sys::AMDF_ABI_VERSION_LATEST);
    assert_eq!(LIBRARY_NAMES, [&versioned, "libamdf.so", "libamdf.so.0"]);
}
