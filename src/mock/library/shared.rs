//! Loads the embedded shared library of the mock, which the loader has to be given as a file.

use std::io;
use std::path::PathBuf;

use amdf_sys::QueryApi;

use crate::{Error, Result};

/// Not the vendor's name, since a loader answers a name with any library that it has under it.
const NAME: &str = env!("AMDF_MOCK_PRIVATE_NAME");
const BYTES: &[u8] = include_bytes!(concat!(
    env!("OUT_DIR"),
    "/",
    env!("AMDF_MOCK_PRIVATE_NAME")
));

pub(super) fn load() -> Result<QueryApi> {
    // A static program has no loader, so its built-in copy has to serve.
    if cfg!(all(unix, target_feature = "crt-static")) {
        return Ok(super::builtin_entry());
    }
    write_and_load().map_err(|cause| {
        let message = format!(
            "cannot load the mock as a shared library ({cause}); try MockBuilder::built_in"
        );
        Error::unsupported(message).with_source(cause)
    })
}

fn write_and_load() -> Result<QueryApi, Box<dyn std::error::Error + Send + Sync>> {
    let path = write_file()?;
    // SAFETY: the file holds the mock that the build script made.
    let loaded = unsafe { amdf_sys::load(&path) };
    // The mapping keeps the file's contents, so its name can go.
    #[cfg(not(any(target_os = "linux", windows)))]
    let _ = path.parent().map(std::fs::remove_dir_all);
    Ok(loaded?)
}

/// A memory file, which needs no writable folder and leaves nothing behind.
#[cfg(target_os = "linux")]
fn write_file() -> io::Result<PathBuf> {
    use std::ffi::{CString, c_char, c_int, c_uint};
    use std::fs::File;
    use std::io::Write;
    use std::os::fd::{FromRawFd, IntoRawFd};

    const MFD_CLOEXEC: c_uint = 1;
    unsafe extern "C" {
        fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    }

    let name = CString::new(NAME)?;
    // SAFETY: the name is NUL-terminated.
    let descriptor = unsafe { memfd_create(name.as_ptr(), MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(BYTES)?;
    // The loader knows a library by its path, so this number must never name another file.
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()).into())
}

/// A file in a new folder that no other user can enter.
#[cfg(not(any(target_os = "linux", windows)))]
fn write_file() -> io::Result<PathBuf> {
    use std::hash::{BuildHasher, RandomState};
    use std::os::unix::fs::DirBuilderExt;
    use std::{env, fs, process};

    let random = RandomState::new().hash_one(process::id());
    let folder = env::temp_dir().join(format!("amdf-mock-{random:016x}"));
    fs::DirBuilder::new().mode(0o700).create(&folder)?;
    let path = folder.join(NAME);
    fs::write(&path, BYTES)?;
    Ok(path)
}

/// A loaded DLL cannot be deleted. So there is one file in the user's temporary folder for each
/// build of the mock, and all its processes share it.
#[cfg(windows)]
fn write_file() -> io::Result<PathBuf> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    use std::{env, fs};

    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(BYTES);
    let path = env::temp_dir().join(format!("amdf-mock-{hash:016x}\\{NAME}"));
    let is_written = || fs::read(&path).is_ok_and(|bytes| bytes == BYTES);
    if is_written() {
        return Ok(path);
    }
    match crate::mock::export::replace(&path, |partial| fs::write(partial, BYTES)) {
        // Another process may have been faster, and have the file loaded already.
        Err(error) if !is_written() => Err(io::Error::other(error)),
        _ => Ok(path),
    }
}
