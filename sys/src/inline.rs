//! Rust twins of the headers' inline functions, which no library exports.

use crate::bindings::*;

/// Packs a domain and a code into a status. Code 0 is success only in the API domain.
pub const fn amdf_make_status(domain: amdf_status_domain_t, code: u32) -> amdf_status_t {
    (domain as u64) << 32 | code as u64
}

/// The status for one of the `AMDF_STATUS_CODE_` values.
pub const fn amdf_make_api_status(code: amdf_status_code_t) -> amdf_status_t {
    amdf_make_status(AMDF_STATUS_DOMAIN_API, code)
}

/// Whether a call succeeded.
pub const fn amdf_status_is_ok(status: amdf_status_t) -> bool {
    status == AMDF_STATUS_OK
}

/// The `AMDF_STATUS_DOMAIN_` value that says how to read the status's code.
pub const fn amdf_status_domain(status: amdf_status_t) -> amdf_status_domain_t {
    (status >> 32) as u32
}

/// The status's code within its domain.
pub const fn amdf_status_code(status: amdf_status_t) -> u32 {
    status as u32
}

impl amdf_xdna_timer_record_t {
    /// The timer's reading. Firmware stores the high word first.
    #[doc(alias = "amdf_xdna_timer_record_timestamp")]
    pub const fn timestamp_ticks(&self) -> u64 {
        (self.timestamp.high as u64) << 32 | self.timestamp.low as u64
    }
}
