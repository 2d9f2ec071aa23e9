//! Which libamdf was tried, which one loaded, and what it offers.

use std::path::{Path, PathBuf};
use std::{env, fs};

use amdf::info::{Provider, ProviderKind};
use amdf::native::{self, LoadErrorKind};
use amdf::{Error, ErrorKind, Fabric};

use super::finding::{Finding, Level, Topic::Library};

pub(super) fn examine(root: &Path, fabric: Result<&Fabric, &Error>) -> Vec<Finding> {
    let provider = fabric.map(Fabric::provider);
    let is_built_in_mock = |provider: &Provider| {
        provider.kind() == ProviderKind::Mock
            && provider.path().is_none()
            && !provider.is_fallback()
    };
    let mut findings = match provider {
        Ok(provider) if is_built_in_mock(provider) => Vec::new(),
        _ => attempts(),
    };
    match provider {
        Ok(provider) => findings.extend(describe(provider)),
        Err(error) if error.kind() == ErrorKind::LibraryNotFound => findings.push(not_found(root)),
        Err(error) if error.kind() == ErrorKind::LibraryUnusable && error.hint().is_none() => {
            let lister = match env::consts::OS {
                "windows" => "dumpbin /dependents",
                "macos" => "otool -L",
                _ => "ldd",
            };
            findings.push(Library.error("libamdf", error).advise(format_args!(
                "reinstall libamdf, or set AMDF_LIBRARY to a working copy; `{lister}` on the file \
                 lists its dependencies"
            )));
        }
        Err(error) => findings.push(Library.error("libamdf", error)),
    }
    findings
}

fn chosen_path() -> Option<PathBuf> {
    env::var_os("AMDF_LIBRARY")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// Tries the candidates again, one by one and in the library's order, to show each outcome.
fn attempts() -> Vec<Finding> {
    if let Some(path) = chosen_path() {
        return vec![attempt(&path, " (from AMDF_LIBRARY)").0];
    }
    if native::linked().is_some() {
        return vec![Library.finding(Level::Ok, "linked library", "part of this program")];
    }
    let unlinked =
        native::link_failure().map(|why| Library.finding(Level::Info, "linked library", why));
    let mut findings = Vec::from_iter(unlinked);
    for name in native::LIBRARY_NAMES {
        let (finding, exists) = attempt(Path::new(name), "");
        findings.push(finding);
        if exists {
            break;
        }
    }
    findings
}

/// Also tells whether the file exists, which ends the search.
fn attempt(path: &Path, origin: &str) -> (Finding, bool) {
    // SAFETY: opening a fabric trusts the same files: libamdf's installed names, and the one that
    // the user put in `AMDF_LIBRARY`.
    let Err(error) = (unsafe { native::load(path) }) else {
        return (
            Library.finding(Level::Ok, path.display(), format_args!("loads{origin}")),
            true,
        );
    };
    let problem = match error.kind() {
        LoadErrorKind::NotFound => "not found",
        LoadErrorKind::MissingEntryPoint => "is not libamdf",
        _ => "cannot be loaded",
    };
    let message = error
        .message()
        .trim_start_matches(&format!("{}: ", path.display()));
    let detail = format!("{problem}{origin}: {message}");
    (
        Library.finding(Level::Info, path.display(), detail),
        error.kind() != LoadErrorKind::NotFound,
    )
}

fn not_found(root: &Path) -> Finding {
    let advice = match (chosen_path(), copy_off_the_search_path(root)) {
        (Some(_), _) => "correct AMDF_LIBRARY, or unset it to use the system's library".to_owned(),
        (None, Some(path)) => format!(
            "the loader does not search where {} is: set AMDF_LIBRARY to that file",
            path.display()
        ),
        (None, None) if cfg!(target_os = "macos") => {
            "AMD makes no libamdf for macOS: set AMDF_PROVIDER=mock".to_owned()
        }
        (None, None) => "install AMD's libamdf or set AMDF_LIBRARY to its path; \
                         AMDF_PROVIDER=mock runs without it"
            .to_owned(),
    };
    Library
        .finding(Level::Problem, "libamdf", "not found")
        .advise(advice)
}

/// Looks in the usual install prefixes. Nothing found there is loaded.
fn copy_off_the_search_path(root: &Path) -> Option<PathBuf> {
    let rocm = env::var_os("ROCM_PATH")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let prefixes = rocm
        .into_iter()
        .chain([root.join("opt/rocm"), root.join("usr/local")]);
    let folders = prefixes.flat_map(|prefix| ["lib", "lib64", "bin"].map(|name| prefix.join(name)));
    let mut files = folders.flat_map(|folder| {
        native::LIBRARY_NAMES
            .iter()
            .map(move |name| folder.join(name))
    });
    files.find(|file| fs::metadata(file).is_ok())
}

fn describe(provider: &Provider) -> Vec<Finding> {
    let abi = provider.abi_version();
    let mut findings = vec![match provider.kind() {
        ProviderKind::Mock if provider.is_fallback() && cfg!(target_os = "macos") => {
            let detail = format!("AMD makes none for macOS, so the mock stands in, at ABI {abi}");
            Library.finding(Level::Ok, "libamdf", detail)
        }
        ProviderKind::Mock if provider.is_fallback() => {
            let detail =
                format!("not found; AMDF_PROVIDER=auto lets the mock stand in, at ABI {abi}");
            Library.finding(Level::Warning, "libamdf", detail)
        }
        ProviderKind::Mock => {
            let detail = format!("the mock, as asked, at ABI {abi}; its devices are simulated");
            Library.finding(Level::Ok, "libamdf", detail)
        }
        _ => Library.finding(Level::Ok, "libamdf", format_args!("ABI {abi}")),
    }];
    for (name, version, full_version, needed_for) in [
        (
            "GPU extension",
            provider.gpu_version(),
            2,
            ["GPUs", "GPU clocks"],
        ),
        (
            "XDNA extension",
            provider.xdna_version(),
            2,
            ["NPUs", "NPU timers and traces"],
        ),
        (
            "observation extension",
            provider.observation_version(),
            1,
            ["host clocks"; 2],
        ),
    ] {
        findings.push(match version {
            None => Library
                .finding(Level::Warning, name, "missing")
                .advise(format_args!(
                    "{} need a libamdf that was built with it",
                    needed_for[0]
                )),
            Some(version) if version < full_version => Library
                .finding(Level::Warning, name, format_args!("version {version}"))
                .advise(format_args!(
                    "{} need version {full_version}",
                    needed_for[1]
                )),
            Some(version) => Library.finding(Level::Ok, name, format_args!("version {version}")),
        });
    }
    findings
}
