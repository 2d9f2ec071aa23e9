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
        // This also shows, before any long work, that such a name can be made.
        let fallback = unlinked(&target)?;
        let file = BufWriter::new(linkable::create(&target).unwrap_or(fallback));
        let target = Some(target);
        Ok(Self { file, target })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        let mut contents = self.file.into_inner()?;
        let Some(target) = self.target else {
            return Ok(());
        };
        if linkable::link(&contents, &target).is_ok() {
            return Ok(());
        }
        // The bytes get the target's permissions before they get a name.
        let keep_permissions = |file: &File| match fs::metadata(&target) {
            Ok(existing) => file.set_permissions(existing.permissions()),
            Err(_) => Ok(()),
        };
        // Only a file with a name can replace the target at once. If this one cannot get a name, it
        // is copied to one that has, and a kill during that copy leaves the copy behind.
        let path = beside(&target, "part");
        let is_linked =
            keep_permissions(&contents).is_ok() && linkable::link(&contents, &path).is_ok();
        let copy = (!is_linked).then(|| File::create_new(&path)).transpose()?;
        let replace = || {
            if let Some(mut copy) = copy {
                keep_permissions(&copy)?;
                contents.rewind()?;
                io::copy(&mut contents, &mut copy)?;
            }
            fs::rename(&path, &target)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&path)))
    }
}

fn unlinked(target: &Path) -> io::Result<File> {
    let scratch = beside(target, "scratch");
    let file = File::create_new(&scratch)?;
    fs::remove_file(scratch)?;
    Ok(file)
}

/// Files that start with no name and can be given one. Most of Linux's file systems have them.
#[cfg(target_os = "linux")]
mod linkable {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::*;

    pub(super) fn create(target: &Path) -> io::Result<File> {
        let folder = target.with_file_name(".");
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?.into())
    }

    /// Fails if `path` exists.
    pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(
            CWD,
            open,
            CWD,
            path,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }
}

#[cfg(not(target_os = "linux"))]
mod linkable {
    use super::*;

    pub(super) fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// Commits `text` to `target`, and tells whether that took a copy.
    fn is_copied(mut output: OutputFile, target: &Path, text: &str) -> bool {
        output.write_all(text.as_bytes()).unwrap();
        let written = output.file.get_ref().try_clone().unwrap();
        output.commit().unwrap();
        assert_eq!(fs::read_to_string(target).unwrap(), text);
        assert_eq!(fs::read_dir(target.parent().unwrap()).unwrap().count(), 1);
        written.metadata().unwrap().ino() != fs::metadata(target).unwrap().ino()
    }

    #[test]
    fn a_file_gets_its_name_without_a_copy_where_the_system_can() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("trace.json");
        let can_link = linkable::create(&target).is_ok();
        for text in ["new", "replaced"] {
            let output = OutputFile::create(&target).unwrap();
            assert_eq!(is_copied(output, &target, text), !can_link);
        }
        let output = OutputFile {
            file: BufWriter::new(unlinked(&target).unwrap()),
            target: Some(target.clone()),
        };
        assert!(is_copied(output, &target, "copied"));
    }
}
