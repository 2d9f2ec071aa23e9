//! Which libamdf was tried, which one loaded, and what it offers.

use std::path::{Path, PathBuf};
use std::{env, fs};

use amdf::info::{Provider, ProviderKind};
use amdf::native::{self, LoadErrorKind, QueryApi};
use amdf::{Error, ErrorKind, Fabric};

use super::finding::{Finding, Level, Topic::Library};
use super::rebuild;

/// The highest number in a name such as `libamdf.so.14` that opening a fabric tries.
const HIGHEST_NAMED_ABI: u32 = 32;

/// The outcome of each name that was tried, and the library that loaded.
#[derive(Default)]
struct Search {
    findings: Vec<Finding>,
    loaded: Option<(PathBuf, QueryApi)>,
}

pub(super) fn examine(root: &Path, fabric: Result<&Fabric, &Error>) -> Vec<Finding> {
    let provider = fabric.map(Fabric::provider);
    let is_built_in_mock = |provider: &Provider| {
        provider.kind() == ProviderKind::Mock
            && provider.path().is_none()
            && !provider.is_fallback()
    };
    let Search {
        mut findings,
        loaded,
    } = match provider {
        Ok(provider) if is_built_in_mock(provider) => Search::default(),
        _ => Search::run(),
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
        Err(error) if error.kind() == ErrorKind::InvalidArgument && error.hint().is_none() => {
            let advice = "correct that setting or unset it, then run `amdf doctor` again";
            findings.push(Library.error("libamdf", error).advise(advice));
        }
        Err(error) => findings.push(match loaded {
            Some((name, entry)) if error.kind() == ErrorKind::VersionMismatch => {
                rebuild::examine(&name, entry, error)
            }
            _ => Library.error("libamdf", error),
        }),
    }
    findings
}

fn chosen_path() -> Option<PathBuf> {
    env::var_os("AMDF_LIBRARY")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// The names of libraries of any ABI, which are tried after the usual ones.
fn versioned_names() -> impl Iterator<Item = String> {
    let numbers = (1..=HIGHEST_NAMED_ABI)
        .rev()
        .filter(|_| cfg!(target_os = "linux"));
    numbers.map(|abi| format!("libamdf.so.{abi}"))
}

impl Search {
    /// Tries the candidates again, one by one and in the library's order, to show each outcome.
    fn run() -> Self {
        let mut search = Self::default();
        if let Some(path) = chosen_path() {
            // The variable names a file, so a bare name is not searched for.
            let is_bare = path.parent() == Some(Path::new(""));
            let path = Path::new(if is_bare { "." } else { "" }).join(path);
            search.attempt(&path, " (from AMDF_LIBRARY)");
            return search;
        }
        if let Some(entry) = native::linked() {
            let finding = Library.finding(Level::Ok, "linked library", "part of this program");
            search.findings.push(finding);
            search.loaded = Some((native::LIBRARY_NAMES[0].into(), entry));
            return search;
        }
        let unlinked = |why| Library.finding(Level::Info, "linked library", why);
        search.findings.extend(native::link_failure().map(unlinked));
        if native::LIBRARY_NAMES
            .iter()
            .any(|name| search.attempt(name.as_ref(), ""))
        {
            return search;
        }
        for name in versioned_names() {
            if search.attempt(name.as_ref(), "") {
                break;
            }
            // The absence of each of these is not worth a line.
            search.findings.pop();
        }
        search
    }

    /// Tells whether the file exists, which ends the search.
    fn attempt(&mut self, path: &Path, origin: &str) -> bool {
        let subject = path.display();
        // SAFETY: opening a fabric trusts the same files: libamdf's installed names, and the one
        // that the user put in `AMDF_LIBRARY`.
        let error = match unsafe { native::load(path) } {
            Ok(entry) => {
                self.loaded = Some((path.to_owned(), entry));
                self.findings
                    .push(Library.finding(Level::Ok, subject, format!("loads{origin}")));
                return true;
            }
            Err(error) => error,
        };
        let problem = match error.kind() {
            LoadErrorKind::NotFound => "not found",
            LoadErrorKind::MissingEntryPoint => "is not libamdf",
            _ => "cannot be loaded",
        };
        let message = error.message().trim_start_matches(&format!("{subject}: "));
        let detail = format!("{problem}{origin}: {message}");
        self.findings
            .push(Library.finding(Level::Info, subject, detail));
        error.kind() != LoadErrorKind::NotFound
    }
}

fn not_found(root: &Path) -> Finding {
    let advice = match (chosen_path(), copy_off_the_search_path(root)) {
        (Some(_), _) => "correct AMDF_LIBRARY, or unset it to use the system's library".to_owned(),
        (None, Some(path)) => format!(
            "the loader does not search where {} is: set AMDF_LIBRARY with `{}`",
            path.display(),
            rebuild::export("AMDF_LIBRARY", &path.to_string_lossy())
        ),
        (None, None) if cfg!(target_os = "macos") => {
            "AMD makes no libamdf for macOS: set AMDF_PROVIDER=mock".to_owned()
        }
        (None, None) => how_to_install(),
    };
    Library
        .finding(Level::Problem, "libamdf", "not found")
        .advise(advice)
}

fn how_to_install() -> String {
    let mut advice =
        "AMDF_PROVIDER=mock runs without it. To install AMD's libamdf, run `git clone \
        --branch v0.3.0 https://github.com/ROCm/hrx-system`, build it as amdf's \
        docs/getting-started.md shows, and set AMDF_LIBRARY to the result"
            .to_owned();
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        advice += ". Or, with glibc 2.43 or later, get hrx-rs's ready build with `cargo install \
            hrx-rs --version 0.12.0 --locked && hrx prepare`, and run `amdf doctor` again";
    }
    advice
}

/// Looks in the usual install prefixes, and where hrx-rs keeps its builds. Nothing is loaded.
fn copy_off_the_search_path(root: &Path) -> Option<PathBuf> {
    let folder = |name| {
        env::var_os(name)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    };
    let fixed = [
        "opt/rocm",
        "opt/rocm/lib/rocm-runtimes",
        "opt/amdf",
        "usr/local",
    ];
    let prefixes = folder("ROCM_PATH")
        .into_iter()
        .chain(fixed.map(|name| root.join(name)));
    let installs =
        prefixes.flat_map(|prefix| ["lib", "lib64", "bin"].map(|name| prefix.join(name)));

    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let bundles = cache.and_then(|cache| fs::read_dir(cache.join("hrx/runtime")).ok());
    let bundles = bundles
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());

    let usual_names = native::LIBRARY_NAMES.iter().map(|&name| name.to_owned());
    let names: Vec<_> = usual_names.chain(versioned_names()).collect();
    installs.chain(bundles).find_map(|folder| {
        let mut files = names.iter().map(|name| folder.join(name));
        files.find(|file| file.is_file())
    })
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
