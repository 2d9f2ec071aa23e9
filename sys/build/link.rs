//! Finds and links libamdf for the `linked` feature.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Result, path_setting, setting};

/// Links the library, or records why not.
///
/// Any crate in a build can turn the feature on, so finding nothing is an error only when the user
/// asked for a particular library.
pub(crate) fn link(abi: u32, include: &Path) -> Result<()> {
    if setting("DOCS_RS").is_some() {
        println!("cargo::rustc-env=AMDF_SYS_LINK_FAILURE=nothing is linked while DOCS_RS is set");
        return Ok(());
    }
    let is_static = match setting("AMDF_STATIC") {
        None => false,
        Some(value) if value == "0" => false,
        Some(value) if value == "1" => true,
        Some(value) => return Err(format!("AMDF_STATIC must be 0 or 1, not {value:?}").into()),
    };
    let for_windows = env::var("CARGO_CFG_TARGET_OS")? == "windows";
    let names = match (for_windows, is_static) {
        (true, true) => vec!["amdf_static.lib".to_owned()],
        (true, false) => vec!["amdf.lib".to_owned()],
        (false, true) => vec!["libamdf_static.a".to_owned()],
        (false, false) => vec![format!("libamdf.so.{abi}"), "libamdf.so".to_owned()],
    };
    let chosen = path_setting("AMDF_LIB_DIR")?;
    let folders = match &chosen {
        Some(folder) => vec![folder.clone()],
        None => usual_folders(include)?,
    };
    let mut candidates = folders
        .iter()
        .flat_map(|folder| names.iter().map(move |name| (folder, name)));
    let Some((folder, name)) = candidates.find(|(folder, name)| folder.join(name).is_file()) else {
        let place = match &chosen {
            Some(folder) => format!("AMDF_LIB_DIR ({})", folder.display()),
            None => "CMAKE_PREFIX_PATH, ROCM_PATH or the system's folders".to_owned(),
        };
        let failure = format!(
            "the `linked` feature found no {} in {place}; set AMDF_LIB_DIR to the folder that holds it and build again",
            names.join(" or ")
        );
        if chosen.is_some() || is_static {
            return Err(failure.into());
        }
        println!("cargo::warning={failure}");
        println!("cargo::rustc-env=AMDF_SYS_LINK_FAILURE={failure}");
        return Ok(());
    };

    let kind = if is_static { "static" } else { "dylib" };
    println!("cargo::rerun-if-changed={}", folder.join(name).display());
    println!(
        "cargo::rustc-link-search=native={}",
        search_folder(folder)?.display()
    );
    println!("cargo::rustc-link-lib={kind}:+verbatim={name}");
    if is_static {
        let needed: &[&str] = if for_windows {
            &["mincore", "onecore"]
        } else {
            &["pthread"]
        };
        for library in needed {
            println!("cargo::rustc-link-lib={library}");
        }
    }
    println!("cargo::rustc-cfg=amdf_linked");
    println!("cargo::metadata=lib_dir={}", folder.display());
    Ok(())
}

/// The library folders of the install that the headers came from, then of the usual prefixes.
fn usual_folders(include: &Path) -> Result<Vec<PathBuf>> {
    let list = |name| {
        setting(name)
            .iter()
            .flat_map(env::split_paths)
            .collect::<Vec<_>>()
    };
    let mut prefixes = Vec::from_iter(include.parent().map(Path::to_owned));
    prefixes.extend(list("CMAKE_PREFIX_PATH"));
    prefixes.extend(list("ROCM_PATH"));
    // The system's own libraries are of no use to another target.
    let is_native = env::var("HOST")? == env::var("TARGET")?;
    let mut folders = Vec::new();
    let multiarch = format!("lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH")?);
    let below = |prefix: PathBuf| ["lib", "lib64", &multiarch].map(|folder| prefix.join(folder));
    folders.extend(prefixes.into_iter().flat_map(below));
    if is_native {
        folders.extend(list(if cfg!(windows) { "LIB" } else { "LIBRARY_PATH" }));
        folders.extend(
            ["/opt/rocm", "/usr/local", "/usr"]
                .map(PathBuf::from)
                .into_iter()
                .flat_map(below),
        );
    }
    folders.retain(|folder| folder.is_absolute());
    Ok(folders)
}

/// A private folder of links to libamdf's files.
///
/// The linker then takes no other library from the install, and `cargo run` and `cargo test` find
/// the shared library, since they search link folders only within the build folder.
#[cfg(unix)]
fn search_folder(install: &Path) -> Result<PathBuf> {
    use std::fs;

    let links = PathBuf::from(env::var_os("OUT_DIR").ok_or("not run by Cargo")?).join("lib");
    if links.exists() {
        fs::remove_dir_all(&links)?;
    }
    fs::create_dir(&links)?;
    for entry in fs::read_dir(install)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().contains("amdf") {
            std::os::unix::fs::symlink(entry.path(), links.join(entry.file_name()))?;
        }
    }
    Ok(links)
}

#[cfg(not(unix))]
fn search_folder(install: &Path) -> Result<PathBuf> {
    Ok(install.to_owned())
}
