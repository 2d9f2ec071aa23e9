//! Facts about NPUs and their contexts.

use super::{ClockInfo, Id};
use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// An NPU's tile architecture.
    #[doc(alias = "amdf_xdna_architecture_t")]
    XdnaArchitecture {
        /// Not known to the provider.
        UNKNOWN = AMDF_XDNA_ARCHITECTURE_UNKNOWN,
        /// Phoenix.
        AIE2 = AMDF_XDNA_ARCHITECTURE_AIE2,
        /// Strix, Strix Halo and Krackan.
        AIE2P = AMDF_XDNA_ARCHITECTURE_AIE2P,
        /// The generation after AIE2P.
        AIE4 = AMDF_XDNA_ARCHITECTURE_AIE4,
    }

    /// The encoding of an NPU's commands.
    #[doc(alias = "amdf_xdna_binary_format_t")]
    InstructionFormat {
        /// The NPU has no publicly documented encoding.
        UNKNOWN = AMDF_XDNA_BINARY_FORMAT_UNKNOWN,
        /// A transaction stream.
        TRANSACTION = AMDF_XDNA_BINARY_FORMAT_TRANSACTION,
    }

    /// How much of an allocation a result buffer takes.
    #[doc(alias = "amdf_xdna_result_buffer_binding_mode_t")]
    ResultBinding {
        /// All of it, as on Linux.
        WHOLE_MEMORY = AMDF_XDNA_RESULT_BUFFER_BINDING_WHOLE_MEMORY,
        /// An aligned range, as on Windows.
        RANGE = AMDF_XDNA_RESULT_BUFFER_BINDING_RANGE,
    }
}

open_flags! {
    /// Ways for contexts to share the tile array.
    #[doc(alias = "amdf_xdna_scheduling_modes_t")]
    SchedulingModes: u32 {
        /// One context has its columns to itself.
        EXCLUSIVE = AMDF_XDNA_SCHEDULING_MODE_EXCLUSIVE,
        /// Contexts run side by side on different columns.
        SPATIAL = AMDF_XDNA_SCHEDULING_MODE_SPATIAL,
        /// Contexts take turns, and no tile state survives between commands.
        TIME_SLICED = AMDF_XDNA_SCHEDULING_MODE_TIME_SLICED,
    }

    /// Promises about where a context lies in the array.
    #[doc(alias = "amdf_xdna_placement_modes_t")]
    PlacementModes: u32 {
        /// Every context is backed by the whole array.
        FIXED_FULL_ARRAY = AMDF_XDNA_PLACEMENT_MODE_FIXED_FULL_ARRAY,
    }
}

facts! {
    /// What is known of an NPU before it is opened.
    #[doc(alias = "amdf_xdna_endpoint_info_t")]
    XdnaInfo {
        /// The tile architecture.
        architecture: XdnaArchitecture,
    }

    /// The facts about an NPU that are known only once it is open.
    #[doc(alias = "amdf_xdna_device_info_t")]
    XdnaDeviceInfo {
        /// What the provider promises about where contexts lie in the array; empty if nothing.
        placement_modes: PlacementModes,
        /// The array's first column.
        column_origin: u32,
        /// Columns in the array.
        columns: u32,
        /// Rows in the array, shim and memory tiles included.
        rows: u32,
        /// Bytes of address space between columns.
        column_stride: u64,
        /// How contexts can share the array; empty if none can be made.
        scheduling_modes: SchedulingModes,
        /// Fewest columns in a context.
        min_context_columns: u32,
        /// Most columns in a context.
        max_context_columns: u32,
        /// A context's column count rises from the minimum in steps of this size.
        context_column_step: u32,
        /// The longest command, in bytes.
        max_instruction_bytes: u64,
        /// The alignment of a command's address.
        instruction_alignment: u32,
        /// What a command's length is a multiple of.
        instruction_granularity: u32,
        /// The encoding of commands.
        instruction_format: InstructionFormat,
        /// The version of that encoding.
        instruction_format_version: u32,
    }

    /// The properties of an NPU context.
    #[doc(alias = "amdf_xdna_context_info_t")]
    ContextInfo {
        /// Its identity.
        id: Id,
        /// The scheduling mode that the provider chose. Exactly one flag is set.
        scheduling_mode: SchedulingModes,
        /// Columns that its programs can use.
        columns: u32,
        /// Rows in each of them.
        rows: u32,
    }

    /// The physical columns behind a context.
    #[doc(alias = "amdf_xdna_context_placement_info_t")]
    ContextPlacement {
        /// The index of the first column.
        column_origin: u32,
        /// The number of columns, including any that the context does not use.
        columns: u32,
    }

    /// What a context demands of the memory that receives timer records.
    #[doc(alias = "amdf_xdna_result_buffer_info_t")]
    ResultBufferInfo {
        /// Whether the buffer is a whole allocation or a range.
        binding: ResultBinding,
        /// The smallest capacity, in bytes.
        min_bytes: u64,
        /// The largest capacity, in bytes.
        max_bytes: u64,
        /// The alignment of its offset.
        offset_alignment: u64,
        /// What its capacity is a multiple of.
        granularity: u64,
        /// The timer's width. Its rate changes, so
        /// [`Context::timer_clock`](crate::xdna::Context::timer_clock) reports that.
        timer: ClockInfo,
    }
}
