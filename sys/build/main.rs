//! Chooses the bindings, links the library if asked, and tells dependent build scripts the outcome.

#[cfg(feature = "bindgen")]
mod constants;
mod declarations;
#[cfg(feature = "bindgen")]
mod generate;
#[cfg(feature = "linked")]
mod link;

use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    if let Err(error) = run() {
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
    }
}

fn run() -> Result<()> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").ok_or("not run by Cargo")?);
    let foreign_headers = path_setting("AMDF_INCLUDE_DIR")?;
    let bindings_file = bindings_file(&package, foreign_headers.as_deref())?;
    let bindings = fs::read_to_string(&bindings_file)?;
    let include = foreign_headers.unwrap_or_else(|| bundled_headers(&package));

    // The second shape of memory.h changed what cacheability values mean, under no known number.
    let second_shape = bindings.contains("pub type amdf_host_memory_properties_t");
    let abi = abi_of(&bindings)?;
    println!("cargo::rustc-env=AMDF_SYS_ABI={abi}");
    println!("cargo::metadata=abi={abi}");
    println!("cargo::metadata=include={}", include.display());
    println!(
        "cargo::metadata=memory_shape={}",
        if second_shape { 2 } else { 1 }
    );
    // These two are for `amdf` and `amdf-cli`, which depend on exactly this version.
    println!(
        "cargo::metadata=private_bindings={}",
        bindings_file.display()
    );
    println!(
        "cargo::metadata=private_cfgs={}",
        declarations::cfgs(abi, &bindings)
    );

    println!("cargo::rustc-check-cfg=cfg(amdf_linked)");
    #[cfg(feature = "linked")]
    link::link(abi, &include)?;
    Ok(())
}

/// In the repository `include` is a symbolic link, which Git on Windows may check out as a file.
fn bundled_headers(package: &Path) -> PathBuf {
    match package.join("include") {
        folder if folder.is_dir() => folder,
        _ => package.with_file_name("include"),
    }
}

#[cfg(feature = "bindgen")]
fn bindings_file(package: &Path, foreign_headers: Option<&Path>) -> Result<PathBuf> {
    let generated = match foreign_headers {
        Some(include) => generate::from_headers(include, generate::Origin::Foreign)?,
        None => generate::from_headers(&bundled_headers(package), generate::Origin::Bundled)?,
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("not run by Cargo")?);
    fs::write(out.join("bindings.rs"), &generated.bindings)?;
    fs::write(out.join("layout.rs"), &generated.layout)?;
    Ok(out.join("bindings.rs"))
}

#[cfg(not(feature = "bindgen"))]
fn bindings_file(package: &Path, foreign_headers: Option<&Path>) -> Result<PathBuf> {
    if let Some(include) = foreign_headers {
        return Err(format!(
            "AMDF_INCLUDE_DIR is set to {}, but only the `bindgen` feature reads headers.\n\
             Enable that feature, or unset AMDF_INCLUDE_DIR to use the ready-made bindings.",
            include.display()
        )
        .into());
    }
    println!("cargo::rerun-if-changed=generated/bindings.rs");
    Ok(package.join("generated/bindings.rs"))
}

fn abi_of(bindings: &str) -> Result<u32> {
    let value = bindings
        .split_once("pub const AMDF_ABI_VERSION_LATEST:")
        .and_then(|(_, rest)| rest.split(['=', ';']).nth(1))
        .ok_or("the headers do not define AMDF_ABI_VERSION_LATEST")?;
    Ok(value.trim().parse()?)
}

/// An environment variable that steers the build. Empty counts as unset.
fn setting(name: &str) -> Option<std::ffi::OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

fn path_setting(name: &str) -> Result<Option<PathBuf>> {
    match setting(name).map(PathBuf::from) {
        Some(path) if path.is_relative() => Err(format!(
            "{name} must be an absolute path, because Cargo builds in another folder; it is {}",
            path.display()
        )
        .into()),
        path => Ok(path),
    }
}
