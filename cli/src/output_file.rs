//! A file that replaces its target only once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

/// Dropped without [`commit`](Self::commit), it leaves the target as it was.
#[derive(Debug)]
pub(crate) struct OutputFile {
    file: BufWriter<File>,
    /// `None` for a pipe or a device, which is written directly.
    draft: Option<Draft>,
}

#[derive(Debug)]
struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit the draft is gone already.
        let _ = fs::remove_file(&self.path);
    }
}

impl OutputFile {
    pub(crate) fn create(target: &Path) -> io::Result<Self> {
        let existing = fs::metadata(target).ok();
        if existing.as_ref().is_some_and(|target| !target.is_file()) {
            let file = BufWriter::new(File::create(target)?);
            return Ok(Self { file, draft: None });
        }
        // Write through a symbolic link instead of replacing it.
        let target = fs::canonicalize(target).unwrap_or_else(|_| target.to_owned());
        let mut path = target.clone().into_os_string();
        path.push(format!(".{}.part", std::process::id()));
        let file = File::create_new(&path)?;
        let draft = Some(Draft {
            path: path.into(),
            target,
        });
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        let file = BufWriter::new(file);
        Ok(Self { file, draft })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        drop(self.file.into_inner()?);
        self.draft
            .map_or(Ok(()), |draft| fs::rename(&draft.path, &draft.target))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whether `path` is the file `input`, or for `None` the one behind standard input.
pub(crate) fn is_input(input: Option<&Path>, path: &Path) -> bool {
    // Opening a named pipe only to compare it would block.
    let regular = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok())?;
    let input = match input {
        Some(path) => regular(path),
        None => Handle::stdin().ok(),
    };
    input.is_some() && input == regular(path)
}
