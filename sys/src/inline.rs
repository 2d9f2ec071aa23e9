//! Rust versions of the headers' inline functions, which no library exports.

use crate::bindings::*;

/// Packs a domain and a code into a status. Code 0 is success in every domain.
pub const fn amdf_make_status(domain: amdf_status_domain_t, code: u32) -> amdf_status_t {
    match code {
        0 => AMDF_STATUS_OK,
        _ => (domain as u64) << 32 | code as u64,
    }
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

impl amdf_gpu_endpoint_info_t {
    /// The GPU's family, one of the `AMDF_GPU_ARCHITECTURE_` values. It promises no capability.
    #[doc(alias = "amdf_gpu_endpoint_architecture")]
    pub const fn architecture(&self) -> amdf_gpu_architecture_t {
        match (self.gfx_ip.major, self.gfx_ip.minor, self.gfx_ip.stepping) {
            (9, 0, 8 | 10) | (9, 4 | 5, _) => AMDF_GPU_ARCHITECTURE_CDNA,
            (6..=8, _, _) | (9, 0, _) => AMDF_GPU_ARCHITECTURE_GCN,
            (10..=12, _, _) => AMDF_GPU_ARCHITECTURE_RDNA,
            _ => AMDF_GPU_ARCHITECTURE_UNKNOWN,
        }
    }
}

/// The arguments of a `COMMAND_BEGIN` or `COMMAND_END` event. They mean nothing for other events.
impl amdf_xdna_firmware_trace_event_t {
    /// The firmware's number for the physical context.
    #[doc(alias = "amdf_xdna_firmware_trace_command_context")]
    pub const fn command_context(&self) -> u32 {
        self.arguments as u32 & 0xf
    }

    /// The firmware operation.
    #[doc(alias = "amdf_xdna_firmware_trace_command_opcode")]
    pub const fn command_opcode(&self) -> u32 {
        (self.arguments >> 4) as u32 & 0xffff
    }

    /// The firmware's number for the virtual context.
    #[doc(alias = "amdf_xdna_firmware_trace_command_virtual_context")]
    pub const fn command_virtual_context(&self) -> u32 {
        (self.arguments >> 20) as u32 & 0xff
    }
}
