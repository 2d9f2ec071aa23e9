// Build macros, statuses, handles and endpoint identity.

#ifndef AMDF_BASE_H_
#define AMDF_BASE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#if __STDC_HOSTED__
#include <stdlib.h>
#endif

// AMDF_CALL is the calling convention, and AMDF_API marks the export. On Windows, define
// AMDF_SHARED_LIBRARY to import it from the DLL.
#ifdef _WIN32
#define AMDF_CALL __cdecl
#else
#define AMDF_CALL
#endif

#if defined(_WIN32) && defined(AMDF_SHARED_LIBRARY)
#define AMDF_API __declspec(dllimport)
#elif !defined(_WIN32) && defined(__GNUC__)
#define AMDF_API __attribute__((visibility("default")))
#else
#define AMDF_API
#endif

// amdf_assert aborts on a false condition, whatever NDEBUG says. Defining AMDF_ENABLE_ASSERTS as 0
// leaves the condition unevaluated.
#ifndef AMDF_ENABLE_ASSERTS
#define AMDF_ENABLE_ASSERTS 1
#endif
#define amdf_assert(condition) ((AMDF_ENABLE_ASSERTS) && !(condition) ? abort() : (void)0)

#ifdef __cplusplus
#define amdf_alignof(type) alignof(type)
#else
#define amdf_alignof(type) _Alignof(type)
#endif

// A number, despite its name: the least alignment that an allocator is asked for.
#ifdef _MSC_VER
#define amdf_max_align_t amdf_alignof(long double)
#else
#define amdf_max_align_t amdf_alignof(max_align_t)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/// The number of a core ABI. A library serves exactly one, and layouts differ between numbers.
typedef uint32_t amdf_abi_version_t;
#define AMDF_ABI_VERSION_1 ((amdf_abi_version_t)1)
#define AMDF_ABI_VERSION_2 ((amdf_abi_version_t)2)
#define AMDF_ABI_VERSION_3 ((amdf_abi_version_t)3)
#define AMDF_ABI_VERSION_4 ((amdf_abi_version_t)4)
#define AMDF_ABI_VERSION_5 ((amdf_abi_version_t)5)
#define AMDF_ABI_VERSION_6 ((amdf_abi_version_t)6)
#define AMDF_ABI_VERSION_7 ((amdf_abi_version_t)7)
#define AMDF_ABI_VERSION_8 ((amdf_abi_version_t)8)
#define AMDF_ABI_VERSION_9 ((amdf_abi_version_t)9)
#define AMDF_ABI_VERSION_10 ((amdf_abi_version_t)10)

/// The ABI that these declarations describe.
#define AMDF_ABI_VERSION_LATEST AMDF_ABI_VERSION_10

/// The name of the library's only export.
#define AMDF_QUERY_API_SYMBOL "amdf_query_api"

/// The outcome of a call: a domain in the high 32 bits, and a code of that domain in the low 32.
typedef uint64_t amdf_status_t;

/// The only status that means success.
#define AMDF_STATUS_OK ((amdf_status_t)0)

/// Whose numbering a status's code follows.
typedef uint32_t amdf_status_domain_t;
enum amdf_status_domain_e {
  /// The code is an `amdf_status_code_t`.
  AMDF_STATUS_DOMAIN_API = 0,
  AMDF_STATUS_DOMAIN_NTSTATUS = 1,
  AMDF_STATUS_DOMAIN_FIRMWARE = 2,
  AMDF_STATUS_DOMAIN_ERRNO = 3,
  AMDF_STATUS_DOMAIN_WIN32 = 4,
  AMDF_STATUS_DOMAIN_HRESULT = 5,
};

/// The codes of the API domain. Compare the domain too: errno 6 is not `BUSY`.
typedef uint32_t amdf_status_code_t;
enum amdf_status_code_e {
  AMDF_STATUS_CODE_OK = 0,
  AMDF_STATUS_CODE_INVALID_ARGUMENT = 1,
  AMDF_STATUS_CODE_OUT_OF_RANGE = 2,
  AMDF_STATUS_CODE_UNSUPPORTED = 3,
  AMDF_STATUS_CODE_NOT_FOUND = 4,
  AMDF_STATUS_CODE_RESOURCE_EXHAUSTED = 5,
  AMDF_STATUS_CODE_BUSY = 6,
  AMDF_STATUS_CODE_DEADLINE_EXCEEDED = 7,
  AMDF_STATUS_CODE_PERMISSION_DENIED = 8,
  AMDF_STATUS_CODE_DEVICE_LOST = 9,
  AMDF_STATUS_CODE_VERSION_MISMATCH = 10,
  AMDF_STATUS_CODE_BUFFER_TOO_SMALL = 11,
  AMDF_STATUS_CODE_FAILED_PRECONDITION = 12,
  AMDF_STATUS_CODE_INTERNAL = 13,
};

/// Packs a domain and a code. Code 0 is success in every domain.
static inline amdf_status_t amdf_make_status(amdf_status_domain_t domain, uint32_t code) {
  if (!code) return AMDF_STATUS_OK;
  return (amdf_status_t)domain * (UINT64_C(1) << 32) + code;
}

static inline amdf_status_t amdf_make_api_status(amdf_status_code_t code) { return code; }

static inline bool amdf_status_is_ok(amdf_status_t status) { return !status; }

static inline amdf_status_domain_t amdf_status_domain(amdf_status_t status) {
  return (uint32_t)(status >> 32);
}

static inline uint32_t amdf_status_code(amdf_status_t status) {
  return (uint32_t)(status & UINT32_MAX);
}

/// The tag in the first field of an extensible struct. Extensions add their own.
typedef uint32_t amdf_structure_type_t;
enum amdf_structure_type_e {
  AMDF_STRUCTURE_TYPE_NONE = 0,
  AMDF_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1,
  AMDF_STRUCTURE_TYPE_ENDPOINT_INFO = 2,
  AMDF_STRUCTURE_TYPE_QUEUE_FAMILY_INFO = 3,
  AMDF_STRUCTURE_TYPE_MEMORY_CREATE_INFO = 4,
  AMDF_STRUCTURE_TYPE_MEMORY_INFO = 5,
  AMDF_STRUCTURE_TYPE_MEMORY_MAP_INFO = 6,
  AMDF_STRUCTURE_TYPE_HOST_MAPPING_INFO = 7,
  AMDF_STRUCTURE_TYPE_KERNEL_QUEUE_INFO = 8,
  AMDF_STRUCTURE_TYPE_KERNEL_QUEUE_STATUS = 9,
  AMDF_STRUCTURE_TYPE_MEMORY_PROFILE = 10,
  AMDF_STRUCTURE_TYPE_MEMORY_IMPORT_INFO = 11,
  AMDF_STRUCTURE_TYPE_MEMORY_EXPORT_INFO = 12,
  AMDF_STRUCTURE_TYPE_MEMORY_SITE = 13,
  AMDF_STRUCTURE_TYPE_MEMORY_PAIR_INFO = 14,
  AMDF_STRUCTURE_TYPE_USER_QUEUE_INFO = 15,
  AMDF_STRUCTURE_TYPE_USER_QUEUE_MAPPING_INFO = 16,
  AMDF_STRUCTURE_TYPE_USER_QUEUE_STATUS = 17,
  AMDF_STRUCTURE_TYPE_MEMORY_ACCESS_INFO = 18,
  AMDF_STRUCTURE_TYPE_MEMORY_SCOPE_INFO = 19,
  AMDF_STRUCTURE_TYPE_MEMORY_ACCESS_CAPABILITIES = 20,
  AMDF_STRUCTURE_TYPE_MEMORY_PROFILE_PAIR_QUERY = 21,
  AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_CAPABILITIES = 22,
  AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_CREATE_INFO = 23,
  AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_ACCESS_INFO = 24,
};

/// Names an optional table for `query_extension`.
typedef uint32_t amdf_extension_id_t;
enum amdf_extension_id_e {
  AMDF_EXTENSION_XDNA = 1,
  AMDF_EXTENSION_GPU = 2,
  AMDF_EXTENSION_OBSERVATION = 3,
};

/// How every extensible input begins. Zero the struct, then set its tag and size; reserved fields
/// stay zero.
typedef struct amdf_input_structure_t {
  amdf_structure_type_t type;
  /// The size of the whole struct, not of this prefix.
  uint32_t structure_size;
  /// A chain of further structs, or null.
  const void* next;
} amdf_input_structure_t;

/// How every extensible output begins. The caller sets these three fields before the call.
typedef struct amdf_output_structure_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
} amdf_output_structure_t;

/// The root of all other objects, and the last to be destroyed.
typedef struct amdf_instance_t amdf_instance_t;

/// A GPU or NPU that can be asked about itself. Opening one starts no hardware.
typedef struct amdf_endpoint_t amdf_endpoint_t;

/// An activated endpoint, with its own address space.
typedef struct amdf_device_t amdf_device_t;

/// A place to get memory from. It belongs to an instance, endpoint or context and is never
/// destroyed by itself.
typedef struct amdf_memory_scope_t amdf_memory_scope_t;

/// One piece of storage, with a fixed set of devices that can reach it.
typedef struct amdf_memory_t amdf_memory_t;

/// A host view of memory or of a reservation.
typedef struct amdf_host_mapping_t amdf_host_mapping_t;

/// A ring that a producer writes to directly.
typedef struct amdf_user_queue_t amdf_user_queue_t;

/// One producer's addresses for a user queue.
typedef struct amdf_user_queue_mapping_t amdf_user_queue_mapping_t;

/// A queue that takes commands through the kernel driver.
typedef struct amdf_kernel_queue_t amdf_kernel_queue_t;

/// Returns uninitialized storage, or null. The length is not zero; the alignment is a power of two.
typedef void*(AMDF_CALL* amdf_allocator_allocate_fn_t)(void* user_data, uint64_t byte_length,
                                                       uint64_t minimum_alignment);

/// Returns resized storage with the old contents, or null with the old storage untouched.
typedef void*(AMDF_CALL* amdf_allocator_resize_fn_t)(void* user_data, void* allocation,
                                                     uint64_t old_byte_length,
                                                     uint64_t new_byte_length,
                                                     uint64_t minimum_alignment);

/// Frees storage from the same allocator. It must accept null.
typedef void(AMDF_CALL* amdf_allocator_free_fn_t)(void* user_data, void* allocation);

/// Host storage for the library's own bookkeeping; all zero means the system's. The callbacks are
/// called from any thread, must not unwind, and must work until the instance is gone.
typedef struct amdf_allocator_t {
  void* user_data;
  amdf_allocator_allocate_fn_t allocate;
  /// The only callback that may be null in a custom allocator.
  amdf_allocator_resize_fn_t resize;
  amdf_allocator_free_fn_t free;
} amdf_allocator_t;

/// How long driver state may outlast its instance.
typedef uint32_t amdf_native_lifetime_t;
enum amdf_native_lifetime_e {
  /// Until the process ends. Linux GPUs need this to register host memory, but a later instance can
  /// then fail with errno `EBUSY`.
  AMDF_NATIVE_LIFETIME_PROCESS = 0,
  /// No longer than the instance. What cannot promise that is `UNSUPPORTED`.
  AMDF_NATIVE_LIFETIME_INSTANCE = 1,
};

/// Input of `instance_create`.
typedef struct amdf_instance_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_INSTANCE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  amdf_native_lifetime_t native_lifetime;
  uint32_t reserved;
  amdf_allocator_t host_allocator;
} amdf_instance_create_info_t;

// Shared by the identity comparisons; not part of the ABI.
static inline bool amdf_words_are_equal_(const uint64_t a[2], const uint64_t b[2]) {
  return a[0] == b[0] && a[1] == b[1];
}

/// Opens an endpoint. Do not store it: a reset, a removal or a new driver can make it stale.
typedef struct amdf_endpoint_id_t {
  uint64_t words[2];
} amdf_endpoint_id_t;

static inline bool amdf_endpoint_id_is_equal(const amdf_endpoint_id_t* lhs,
                                             const amdf_endpoint_id_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

/// Tells live devices apart.
typedef struct amdf_device_id_t {
  uint64_t words[2];
} amdf_device_id_t;

static inline bool amdf_device_id_is_equal(const amdf_device_id_t* lhs,
                                           const amdf_device_id_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

/// Tells live queues apart. All zero means there is none.
typedef struct amdf_queue_id_t {
  uint64_t words[2];
} amdf_queue_id_t;

static inline bool amdf_queue_id_is_valid(const amdf_queue_id_t* id) {
  return id->words[0] || id->words[1];
}

static inline bool amdf_queue_id_is_equal(const amdf_queue_id_t* lhs, const amdf_queue_id_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

/// Within an instance, equal values mean the same physical storage. All zero means unknown, and
/// proves nothing.
typedef struct amdf_physical_memory_id_t {
  uint64_t words[2];
} amdf_physical_memory_id_t;

static inline bool amdf_physical_memory_id_is_valid(const amdf_physical_memory_id_t* id) {
  return id->words[0] || id->words[1];
}

static inline bool amdf_physical_memory_id_is_equal(const amdf_physical_memory_id_t* lhs,
                                                    const amdf_physical_memory_id_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

/// Which extension drives an endpoint.
typedef uint32_t amdf_engine_kind_t;
enum amdf_engine_kind_e {
  AMDF_ENGINE_KIND_UNKNOWN = 0,
  AMDF_ENGINE_KIND_GPU = 1,
  AMDF_ENGINE_KIND_XDNA = 2,
};

/// What the operating system says about an endpoint.
typedef uint32_t amdf_endpoint_type_flags_t;
enum amdf_endpoint_type_flag_bits_e {
  AMDF_ENDPOINT_TYPE_FLAG_DISPLAY_SUPPORTED = 1u << 0,
  AMDF_ENDPOINT_TYPE_FLAG_RENDER_SUPPORTED = 1u << 1,
  AMDF_ENDPOINT_TYPE_FLAG_COMPUTE_ONLY = 1u << 2,
  AMDF_ENDPOINT_TYPE_FLAG_SOFTWARE_DEVICE = 1u << 3,
};

/// Bytes in an endpoint's name, its terminator included.
#define AMDF_ENDPOINT_NAME_CAPACITY 128u

/// PCI identifiers. Unknown ones are zero.
typedef struct amdf_pci_info_t {
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t subsystem_vendor_id;
  uint32_t subsystem_device_id;
  uint32_t revision_id;
} amdf_pci_info_t;

/// Selects the arm of a native identity.
typedef uint32_t amdf_endpoint_native_identity_type_t;
enum amdf_endpoint_native_identity_type_e {
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_NONE = 0,
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_LINUX_DEVICE = 1,
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_WINDOWS_ADAPTER = 2,
};

/// Lets another API find the same device, until the next removal or reboot. It is not a handle.
typedef struct amdf_endpoint_native_identity_t {
  amdf_endpoint_native_identity_type_t type;
  union {
    /// Device numbers of the render node (GPU) or accelerator node (NPU).
    struct {
      uint32_t major;
      uint32_t minor;
    } linux_device;
    struct {
      uint64_t luid;
      uint32_t physical_adapter_index;
    } windows_adapter;
  } value;
} amdf_endpoint_native_identity_t;

/// One entry from `endpoint_enumerate`. It has no struct header.
typedef struct amdf_endpoint_summary_t {
  amdf_endpoint_id_t id;
  amdf_engine_kind_t engine_kind;
  amdf_endpoint_type_flags_t type_flags;
  /// UTF-8, for people to read. Decide nothing by it.
  char name[AMDF_ENDPOINT_NAME_CAPACITY];
} amdf_endpoint_summary_t;

/// What an endpoint was found to be when it was opened.
typedef struct amdf_endpoint_info_t {
  /// `AMDF_STRUCTURE_TYPE_ENDPOINT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_endpoint_id_t id;
  amdf_engine_kind_t engine_kind;
  amdf_endpoint_type_flags_t type_flags;
  amdf_pci_info_t pci;
  /// UTF-8, for people to read. Decide nothing by it.
  char name[AMDF_ENDPOINT_NAME_CAPACITY];
  uint32_t queue_family_count;
  amdf_endpoint_native_identity_t native_identity;
} amdf_endpoint_info_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_BASE_H_
