//! Where Windows looks for `amdf.dll`, and whether the DLL that GPU builds need is beside it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use amdf::info::{Provider, ProviderKind};
use amdf::native;

use super::finding::{Finding, Level, Topic::Library};

const BRIDGE: &str = "amdf_wkmi_bridge.dll";

pub(super) fn examine(provider: Option<&Provider>) -> Vec<Finding> {
    // A provider with no path and no fallback is part of this program, so nothing was looked for.
    if provider.is_some_and(|provider| provider.path().is_none() && !provider.is_fallback()) {
        return Vec::new();
    }
    let (mut findings, library) = match env::var_os("AMDF_LIBRARY").filter(|path| !path.is_empty())
    {
        Some(path) => (Vec::new(), Some(PathBuf::from(path))),
        None => search(),
    };
    let drives_gpus = provider.is_some_and(|provider| {
        provider.kind() != ProviderKind::Mock && provider.gpu_version().is_some()
    });
    findings.extend(library.and_then(|library| examine_bridge(&library, drives_gpus)));
    findings
}

/// Goes through the loader's folders in its order, up to the first that has the library.
pub(super) fn search() -> (Vec<Finding>, Option<PathBuf>) {
    let program = env::current_exe().ok();
    let windows = env::var_os("SystemRoot").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let fixed = [
        (
            "the program's folder",
            program.and_then(|file| Some(file.parent()?.to_owned())),
        ),
        (
            "the system folder",
            windows.as_ref().map(|folder| folder.join("System32")),
        ),
        ("the Windows folder", windows),
        ("the current folder", env::current_dir().ok()),
    ];
    let listed = env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
    let places = fixed
        .into_iter()
        .filter_map(|(place, folder)| Some((place, folder?)))
        .chain(listed.map(|folder| ("PATH", folder)));

    let name = native::LIBRARY_NAMES[0];
    let mut findings = Vec::new();
    for (place, folder) in places {
        let (file, subject) = (folder.join(name), format!("looked in {}", folder.display()));
        if file.is_file() {
            findings.push(Library.finding(Level::Info, subject, format!("has {name} ({place})")));
            return (findings, Some(file));
        }
        findings.push(Library.finding(Level::Info, subject, format!("no {name} ({place})")));
    }
    (findings, None)
}

/// `None` if the library cannot be read, which loading it has shown already.
fn examine_bridge(library: &Path, drives_gpus: bool) -> Option<Finding> {
    let is_needed = names_bridge(&fs::read(library).ok()?) || drives_gpus;
    let bridge = library.with_file_name(BRIDGE);
    let library = library.display();
    Some(if !is_needed {
        Library.finding(Level::Info, BRIDGE, format!("{library} does not need it"))
    } else if bridge.is_file() {
        Library.finding(Level::Ok, BRIDGE, format!("is beside {library}"))
    } else {
        let detail = format!("is not beside {library}, which needs it for GPUs");
        Library
            .finding(Level::Problem, BRIDGE, detail)
            .advise("copy it there from the build of libamdf that amdf.dll came from")
    })
}

/// A library has the name in ASCII if it imports the bridge, and in UTF-16 if it loads it later.
fn names_bridge(library: &[u8]) -> bool {
    let wide: Vec<u8> = BRIDGE.bytes().flat_map(|byte| [byte, 0]).collect();
    let contains = |name: &[u8]| {
        let mut places = library.windows(name.len());
        places.any(|place| place.eq_ignore_ascii_case(name))
    };
    contains(BRIDGE.as_bytes()) || contains(&wide)
}
