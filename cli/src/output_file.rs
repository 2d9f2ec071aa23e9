//! A file that replaces its target only once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

/// Until [`commit`](Self::commit) its bytes are in a file with no name, so that neither an error
/// nor Ctrl-C leaves anything behind.
#[derive(Debug)]
pub(crate) struct OutputFile {
    file: BufWriter<File>,
    /// `None` for a pipe or a device, which is written directly.
    target: Option<PathBuf>,
}

impl OutputFile {
    pub(crate) fn create(target: &Path) -> io::Result<Self> {
        if fs::metadata(target).is_ok_and(|target| !target.is_file()) {
            let file = BufWriter::new(File::create(target)?);
            return Ok(Self { file, target: None });
        }
        // Write through a symbolic link instead of replacing it.
        let target = fs::canonicalize(target).unwrap_or_else(|_| target.to_owned());
        let scratch = beside(&target, "scratch");
        let file = BufWriter::new(File::create_new(&scratch)?);
        fs::remove_file(scratch)?;
        let target = Some(target);
        Ok(Self { file, target })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        let mut contents = self.file.into_inner()?;
        let Some(target) = self.target else {
            return Ok(());
        };
        // A file cannot get its name back, so it is copied to one that replaces the target at once.
        let path = beside(&target, "part");
        let mut draft = File::create_new(&path)?;
        let replace = || {
            if let Ok(existing) = fs::metadata(&target) {
                draft.set_permissions(existing.permissions())?;
            }
            contents.rewind()?;
            io::copy(&mut contents, &mut draft)?;
            drop(draft);
            fs::rename(&path, &target)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&path)))
    }
}

fn beside(target: &Path, extension: &str) -> PathBuf {
    let mut path = target.as_os_str().to_owned();
    path.push(format!(".{}.{extension}", std::process::id()));
    path.into()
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
