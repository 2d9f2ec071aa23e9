//! The two copies of the mock that a program can run: built in, and loaded as a shared library.

use std::mem::offset_of;
use std::ptr;
use std::sync::OnceLock;

use amdf_sys::{QueryApi, amdf_api_t};

use super::table::{self, Controls};
use crate::{Error, Result};

pub(super) const ABSENT: &str = "the mock provider runs on Linux only and is not in this build";

#[derive(Clone, Copy)]
pub(super) struct Library {
    pub(super) entry: QueryApi,
    pub(super) controls: &'static Controls,
}

/// The `amdf_query_api` of the copy that is linked into the program.
pub(crate) fn builtin_entry() -> QueryApi {
    embedded::amdf_mock_builtin_query_api
}

pub(super) fn built_in() -> Result<Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    once(&LIBRARY, || Ok(builtin_entry()))
}

pub(super) fn shared() -> Result<Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    once(&LIBRARY, embedded::load)
}

fn once(library: &OnceLock<Result<Library>>, entry: fn() -> Result<QueryApi>) -> Result<Library> {
    let library = library.get_or_init(|| {
        let entry = entry()?;
        let controls = controls(entry).ok_or_else(|| {
            Error::unsupported(if cfg!(amdf_mock_compiled) {
                "AMDF_MOCK_OPTIONS hides `query_extension`, the way to the mock's controls"
            } else {
                ABSENT
            })
        })?;
        Ok(Library { entry, controls })
    });
    library.clone()
}

fn controls(entry: QueryApi) -> Option<&'static Controls> {
    let mut api = ptr::null();
    let mut controls = ptr::null();
    let needed = offset_of!(amdf_api_t, query_extension) + size_of::<usize>();
    // SAFETY: `entry` is the mock's own. Whatever ABI number `AMDF_MOCK_OPTIONS` has it claim, its
    // layouts are those of the bindings. Each table starts with its size, is immutable, and lives
    // as long as the process.
    unsafe {
        entry(0, u32::MAX, &mut api);
        if (*api.cast::<u32>().as_ref()? as usize) < needed {
            return None;
        }
        (*api).query_extension?(
            table::EXTENSION,
            table::VERSION,
            table::VERSION,
            &mut controls,
        );
        let size = *controls.cast::<u32>().as_ref()?;
        (size as usize == size_of::<Controls>()).then(|| &*controls.cast())
    }
}

#[cfg(amdf_mock_compiled)]
mod embedded {
    use std::ffi::{c_char, c_int, c_uint};
    use std::fs::File;
    use std::io::{self, Write};
    use std::os::fd::{FromRawFd, IntoRawFd};

    use amdf_sys::{QueryApi, amdf_api_t, amdf_status_t};

    use crate::error::{Error, Result};

    unsafe extern "C" {
        pub(super) fn amdf_mock_builtin_query_api(
            minimum_version: u32,
            maximum_version: u32,
            out_api: *mut *const amdf_api_t,
        ) -> amdf_status_t;

        fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    }

    pub(super) fn load() -> Result<QueryApi> {
        load_from_memory().map_err(|cause| {
            let message = format!(
                "cannot load the mock as a shared library ({cause}); try MockBuilder::built_in"
            );
            Error::unsupported(message).with_source(cause)
        })
    }

    fn load_from_memory() -> Result<QueryApi, Box<dyn std::error::Error + Send + Sync>> {
        const MFD_CLOEXEC: c_uint = 1;
        // SAFETY: the name is NUL-terminated.
        let descriptor = unsafe { memfd_create(c"libamdf_mock.so".as_ptr(), MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error().into());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/libamdf_mock.so")))?;
        // The loader knows a library by its path, so this number must never name another file.
        let path = format!("/proc/self/fd/{}", file.into_raw_fd());
        // SAFETY: the file holds the mock that the build script made.
        Ok(unsafe { amdf_sys::load(path.as_ref()) }?)
    }
}

#[cfg(not(amdf_mock_compiled))]
mod embedded {
    use amdf_sys::{AMDF_STATUS_CODE_UNSUPPORTED, QueryApi, amdf_api_t, amdf_status_t};

    use crate::error::{Error, Result};

    pub(super) extern "C" fn amdf_mock_builtin_query_api(
        _minimum_version: u32,
        _maximum_version: u32,
        _out_api: *mut *const amdf_api_t,
    ) -> amdf_status_t {
        AMDF_STATUS_CODE_UNSUPPORTED.into()
    }

    pub(super) fn load() -> Result<QueryApi> {
        Err(Error::unsupported(super::ABSENT))
    }
}
