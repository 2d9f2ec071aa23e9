//! Files that are read whole, where `-` is standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::output::printable;

/// `None` for standard input.
pub(crate) fn file_path(path: &Path) -> Option<&Path> {
    (path != Path::new("-")).then_some(path)
}

/// What to call the input in a message.
pub(crate) fn name(path: &Path) -> String {
    file_path(path).map_or_else(|| "standard input".to_owned(), |it| printable(it.display()))
}

pub(crate) fn names(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| name(path)).collect();
    names.join(" and ")
}

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match file_path(path) {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin().lock()),
    })
}

/// Reads at most one byte more than `limit`, so that the caller can tell a longer file.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads the one or two files of a design, each as [`read`] does.
pub(crate) fn read_design(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    ensure!(
        paths.len() <= 2,
        "there are {} files; a design is an xclbin or PDI with its instructions, or one full ELF",
        paths.len()
    );
    let limit = amdf::format::xdna::Design::MAX_FILE_BYTES as u64;
    let read = |path| read(path, limit).with_context(|| format!("cannot read {}", name(path)));
    paths.iter().map(PathBuf::as_path).map(read).collect()
}
