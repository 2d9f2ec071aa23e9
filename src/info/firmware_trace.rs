//! Facts about the NPU's firmware recorder.

use super::ClockInfo;
use crate::macros::{facts, open_flags};

open_flags! {
    /// Which events the firmware recorder keeps.
    #[doc(alias = "amdf_xdna_firmware_trace_categories_t")]
    TraceCategories: u32 {
        /// Contexts and their commands.
        SCHEDULING = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SCHEDULING,
        /// Messages between the driver and firmware.
        MAILBOX = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_MAILBOX,
        /// Changes of clock and power state.
        CLOCK_POWER = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_CLOCK_POWER,
        /// Suspending and resuming.
        SUSPEND_RESUME = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SUSPEND_RESUME,
        /// Errors.
        ERRORS = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_ERRORS,
        /// Loading of device images.
        PDI_LOAD = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PDI_LOAD,
        /// Fast power transitions.
        FAST_POWER = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_FAST_POWER,
        /// Second-level memory.
        L2 = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_L2,
        /// Preemption.
        PREEMPTION = AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PREEMPTION,
    }

    /// Why a firmware trace is not continuous between one read and the next.
    #[doc(alias = "amdf_observation_read_flags_t")]
    Discontinuities: u32 {
        /// Events were lost.
        GAP = AMDF_OBSERVATION_READ_FLAG_GAP,
        /// The recorder restarted. Its clock may have restarted too.
        RESTART = AMDF_OBSERVATION_READ_FLAG_RESTART,
        /// Events were read but could not be trusted, and were thrown away.
        DISCARDED = AMDF_OBSERVATION_READ_FLAG_DISCARDED,
    }
}

facts! {
    /// The state of an NPU's firmware recorder at one moment. Any process can change it.
    #[derive(Copy)]
    #[doc(alias = "amdf_xdna_firmware_trace_info_t")]
    FirmwareTraceInfo {
        /// Whether it is recording.
        is_enabled: bool,
        /// What it records; nothing while it is off.
        categories: TraceCategories,
        /// The format of its events, `0x200` for 2.0; 0 while it is off.
        format_version: u32,
        /// The clock of its events, unknown while it is off.
        clock: ClockInfo,
    }
}
