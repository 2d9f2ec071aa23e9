// Memory that travels between instances, processes and APIs.

#ifndef AMDF_MEMORY_EXTERNAL_H_
#define AMDF_MEMORY_EXTERNAL_H_

#include "amdf/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The kind of handle that carries memory.
typedef uint32_t amdf_external_memory_type_t;
enum amdf_external_memory_type_e {
  AMDF_EXTERNAL_MEMORY_TYPE_NONE = 0,
  AMDF_EXTERNAL_MEMORY_TYPE_DMA_BUF_FD = 1,
  /// Importable only where the provenance matches.
  AMDF_EXTERNAL_MEMORY_TYPE_OPAQUE_FD = 2,
  /// An NT handle to a shared, committed buffer of the same adapter. Hand it over idle and in the
  /// common state.
  AMDF_EXTERNAL_MEMORY_TYPE_D3D12_RESOURCE = 3,
  AMDF_EXTERNAL_MEMORY_TYPE_HOST_POINTER = 4,
  AMDF_EXTERNAL_MEMORY_TYPE_DEVICE_ADDRESS = 5,
};

/// The number of types, without `NONE`.
#define AMDF_EXTERNAL_MEMORY_TYPE_COUNT 5u

/// Says who can interpret an opaque payload. All zero for portable types.
typedef struct amdf_external_memory_provenance_t {
  uint64_t words[2];
} amdf_external_memory_provenance_t;

static inline bool amdf_external_memory_provenance_is_valid(
    const amdf_external_memory_provenance_t* provenance) {
  return provenance->words[0] || provenance->words[1];
}

static inline bool amdf_external_memory_provenance_is_equal(
    const amdf_external_memory_provenance_t* lhs, const amdf_external_memory_provenance_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

/// The handle itself; its type selects the arm.
typedef union amdf_external_memory_payload_t {
  int64_t file_descriptor;
  void* native_handle;
  void* host_pointer;
  uint64_t device_address;
} amdf_external_memory_payload_t;

/// Gives up a payload. It may run on any thread, and must neither fail nor unwind.
typedef void(AMDF_CALL* amdf_external_memory_release_fn_t)(void* user_data,
                                                           amdf_external_memory_type_t type,
                                                           amdf_external_memory_payload_t payload);

/// An exported range; all zero is empty. It has one owner, who imports or releases it once. A copy
/// is not a second reference.
typedef struct amdf_external_memory_t {
  amdf_external_memory_type_t type;
  uint32_t reserved;
  amdf_external_memory_payload_t payload;
  amdf_external_memory_provenance_t provenance;
  /// Where the range starts in the physical storage.
  uint64_t source_byte_offset;
  uint64_t byte_length;
  amdf_physical_memory_id_t physical_backing_id;
  /// Null if the payload is only borrowed; its owner then has to outlast this value.
  amdf_external_memory_release_fn_t release;
  void* release_user_data;
} amdf_external_memory_t;

/// What a profile can do with one type of external memory.
typedef uint32_t amdf_external_memory_support_flags_t;
enum amdf_external_memory_support_flag_bits_e {
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_IMPORT = 1u << 0,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_EXPORT = 1u << 1,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_SOURCE_OFFSET = 1u << 2,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_CROSS_PROCESS = 1u << 3,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_FOREIGN_API = 1u << 4,
};

/// A profile's limits for one type of external memory.
typedef struct amdf_external_memory_support_t {
  amdf_external_memory_type_t type;
  amdf_external_memory_support_flags_t flags;
  amdf_external_memory_provenance_t provenance;
  /// Zero allows offset zero only.
  uint64_t source_offset_alignment;
  uint64_t byte_length_alignment;
  /// Zero sets no limit.
  uint64_t maximum_byte_length;
} amdf_external_memory_support_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_MEMORY_EXTERNAL_H_
