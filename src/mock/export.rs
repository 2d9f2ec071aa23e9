//! Writes the mock out as a stand-in for a vendor install.

use std::path::Path;

use crate::Result;

/// Writes the mock into `folder` in the layout of a libamdf install, for clients in any language:
///
/// | | Linux | macOS | Windows |
/// |---|---|---|---|
/// | Shared library | `lib/libamdf.so`, and a link under its soname `libamdf.so.N` | `lib/libamdf.dylib` | `bin/amdf.dll`, with the import library `lib/amdf.lib` |
/// | Static library | `lib/libamdf_static.a`; link it with `-pthread` | `lib/libamdf_static.a` | `lib/amdf_static.lib` |
///
/// `include/` gets `amdf/*.h`, and the mock's controls in `amdf_mock.h`.
///
/// Folders are created as needed. Exporting again replaces the files, also while they are in use,
/// except that Windows refuses to change a DLL that is loaded.
///
/// # Errors
///
/// The folder holds a libamdf that is not the mock, which is left untouched; or a file cannot be
/// written.
pub fn export(folder: impl AsRef<Path>) -> Result<()> {
    install::write(folder.as_ref())
}

#[cfg(all(amdf_mock_compiled, windows))]
pub(super) use install::replace;

#[cfg(not(amdf_mock_compiled))]
mod install {
    use crate::mock::library::ABSENT;

    pub(super) fn write(_folder: &std::path::Path) -> crate::Result<()> {
        Err(crate::Error::unsupported(ABSENT))
    }
}

#[cfg(amdf_mock_compiled)]
mod install {
    use std::path::Path;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::{fs, io, process};

    use crate::{Error, Result};

    const CONTROLS_HEADER: &str = "include/amdf_mock.h";
    const SONAME: Option<&str> = option_env!("AMDF_MOCK_SONAME");
    const HEADERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));
    const LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

    pub(super) fn write(folder: &Path) -> Result<()> {
        refuse_foreign_install(folder)?;
        // The controls header goes first, so that an interrupted export is known as ours.
        for (name, bytes) in HEADERS.iter().rev() {
            replace(&folder.join("include").join(name), |path| {
                fs::write(path, bytes)
            })?;
        }
        for (name, bytes) in LIBRARIES {
            let path = folder.join(name);
            // Windows cannot replace a loaded DLL, and for the same build it need not.
            if !(cfg!(windows) && fs::read(&path).is_ok_and(|old| old == *bytes)) {
                replace(&path, |path| fs::write(path, bytes))?;
            }
        }
        #[cfg(unix)]
        if let Some(soname) = SONAME {
            let (lib, link) = (folder.join("lib"), folder.join("lib").join(soname));
            replace(&link, |path| std::os::unix::fs::symlink("libamdf.so", path))?;
            remove_other_sonames(&lib, &link)?;
        }
        Ok(())
    }

    /// The link of an earlier export for another ABI would now lead to this one.
    #[cfg(unix)]
    fn remove_other_sonames(lib: &Path, own: &Path) -> Result<()> {
        let remove = || {
            for entry in fs::read_dir(lib)? {
                let entry = entry?;
                let is_soname = entry
                    .file_name()
                    .to_string_lossy()
                    .starts_with("libamdf.so.");
                let path = entry.path();
                let is_ours = fs::read_link(&path).is_ok_and(|to| to == Path::new("libamdf.so"));
                if is_soname && is_ours && path != own {
                    fs::remove_file(path)?;
                }
            }
            io::Result::Ok(())
        };
        remove().map_err(|cause| Error::from(cause).context(format_args!("cannot tidy {lib:?}")))
    }

    fn refuse_foreign_install(folder: &Path) -> Result<()> {
        let is_mock = |path: &Path| {
            let marker = b"AMDF_MOCK_MACHINE";
            fs::read(path).is_ok_and(|bytes| bytes.windows(marker.len()).any(|at| at == marker))
        };
        // These hold no code, so only the controls header tells whose they are.
        let unmarked = ["include/amdf", "lib/amdf.lib"];
        let libraries = LIBRARIES
            .iter()
            .filter(|(name, _)| !unmarked.contains(name));
        let mut foreign = libraries
            .map(|(name, _)| folder.join(name))
            .chain(SONAME.map(|name| folder.join("lib").join(name)))
            .find(|path| path.exists() && !is_mock(path));
        if !folder.join(CONTROLS_HEADER).exists() {
            let mut paths = unmarked.iter().map(|name| folder.join(name));
            foreign = foreign.or(paths.find(|path| path.exists()));
        }
        foreign.map_or(Ok(()), |path| {
            Err(Error::invalid(format!(
                "{path:?} is not the mock's; export to another folder"
            )))
        })
    }

    /// Creates a file beside `path` and renames it, since writing to a loaded library would crash
    /// its users.
    pub(in crate::mock) fn replace(
        path: &Path,
        create: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<()> {
        static SEQUENCE: AtomicU64 = AtomicU64::new(0);
        let sequence = SEQUENCE.fetch_add(1, Ordering::Relaxed);
        let partial = path.with_file_name(format!(".partial-{}-{sequence}", process::id()));
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| create(&partial))
            .and_then(|()| fs::rename(&partial, path))
            .map_err(|cause| {
                let _ = fs::remove_file(&partial);
                Error::from(cause).context(format_args!("cannot write {path:?}"))
            })
    }
}
