//! The library linked at build time.

use crate::QueryApi;

/// The entry point of the library linked at build time.
///
/// This is `None` without the `linked` feature, and also with it if the build found no library:
/// [`link_failure`] then says why.
pub fn linked() -> Option<QueryApi> {
    #[cfg(amdf_linked)]
    {
        use crate::{amdf_api_t, amdf_status_t};
        unsafe extern "C" {
            fn amdf_query_api(
                minimum: u32,
                maximum: u32,
                out_api: *mut *const amdf_api_t,
            ) -> amdf_status_t;
        }
        Some(amdf_query_api)
    }
    #[cfg(not(amdf_linked))]
    None
}

/// Why the `linked` feature linked nothing, and what to set.
///
/// This is `None` if the feature is off or a library was linked.
pub fn link_failure() -> Option<&'static str> {
    option_env!("AMDF_SYS_LINK_FAILURE")
}
