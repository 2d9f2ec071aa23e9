#pragma once
#include <stdint.h>
typedef uint32_t amdf_abi_version_t;
typedef uint64_t amdf_status_t;
typedef uint32_t amdf_status_domain_t;
typedef uint32_t amdf_status_code_t;
typedef uint32_t amdf_structure_type_t;
typedef uint32_t amdf_extension_id_t;
typedef uint32_t amdf_native_lifetime_t;
typedef uint32_t amdf_engine_kind_t;
typedef uint32_t amdf_endpoint_type_flags_t;
typedef uint32_t amdf_endpoint_native_identity_type_t;
#define AMDF_ABI_VERSION_1 ((amdf_abi_version_t)1u)
#define AMDF_ABI_VERSION_2 ((amdf_abi_version_t)2u)
#define AMDF_ABI_VERSION_3 ((amdf_abi_version_t)3u)
#define AMDF_ABI_VERSION_4 ((amdf_abi_version_t)4u)
#define AMDF_ABI_VERSION_5 ((amdf_abi_version_t)5u)
#define AMDF_ABI_VERSION_6 ((amdf_abi_version_t)6u)
#define AMDF_ABI_VERSION_7 ((amdf_abi_version_t)7u)
#define AMDF_ABI_VERSION_8 ((amdf_abi_version_t)8u)
#define AMDF_ABI_VERSION_9 ((amdf_abi_version_t)9u)
#define AMDF_ABI_VERSION_10 ((amdf_abi_version_t)10u)
#define AMDF_ABI_VERSION_LATEST ((amdf_abi_version_t)10u)
#define AMDF_STATUS_OK ((amdf_status_t)0u)
#define AMDF_ENDPOINT_NAME_CAPACITY ((uint32_t)128u)
#define AMDF_QUERY_API_SYMBOL "amdf_query_api"
enum amdf_status_domain_e {
  AMDF_STATUS_DOMAIN_API = 0,
  AMDF_STATUS_DOMAIN_NTSTATUS = 1,
  AMDF_STATUS_DOMAIN_FIRMWARE = 2,
  AMDF_STATUS_DOMAIN_ERRNO = 3,
  AMDF_STATUS_DOMAIN_WIN32 = 4,
  AMDF_STATUS_DOMAIN_HRESULT = 5,
};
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
enum amdf_extension_id_e {
  AMDF_EXTENSION_XDNA = 1,
  AMDF_EXTENSION_GPU = 2,
  AMDF_EXTENSION_OBSERVATION = 3,
};
enum amdf_native_lifetime_e {
  AMDF_NATIVE_LIFETIME_PROCESS = 0,
  AMDF_NATIVE_LIFETIME_INSTANCE = 1,
};
enum amdf_engine_kind_e {
  AMDF_ENGINE_KIND_UNKNOWN = 0,
  AMDF_ENGINE_KIND_GPU = 1,
  AMDF_ENGINE_KIND_XDNA = 2,
};
enum amdf_endpoint_type_flag_bits_e {
  AMDF_ENDPOINT_TYPE_FLAG_DISPLAY_SUPPORTED = 1,
  AMDF_ENDPOINT_TYPE_FLAG_RENDER_SUPPORTED = 2,
  AMDF_ENDPOINT_TYPE_FLAG_COMPUTE_ONLY = 4,
  AMDF_ENDPOINT_TYPE_FLAG_SOFTWARE_DEVICE = 8,
};
enum amdf_endpoint_native_identity_type_e {
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_NONE = 0,
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_LINUX_DEVICE = 1,
  AMDF_ENDPOINT_NATIVE_IDENTITY_TYPE_WINDOWS_ADAPTER = 2,
};
typedef struct amdf_instance_t amdf_instance_t;
typedef struct amdf_endpoint_t amdf_endpoint_t;
typedef struct amdf_device_t amdf_device_t;
typedef struct amdf_memory_scope_t amdf_memory_scope_t;
typedef struct amdf_memory_t amdf_memory_t;
typedef struct amdf_host_mapping_t amdf_host_mapping_t;
typedef struct amdf_user_queue_t amdf_user_queue_t;
typedef struct amdf_user_queue_mapping_t amdf_user_queue_mapping_t;
typedef struct amdf_kernel_queue_t amdf_kernel_queue_t;
typedef struct amdf_input_structure_t amdf_input_structure_t;
typedef struct amdf_output_structure_t amdf_output_structure_t;
typedef struct amdf_allocator_t amdf_allocator_t;
typedef struct amdf_instance_create_info_t amdf_instance_create_info_t;
typedef struct amdf_endpoint_id_t amdf_endpoint_id_t;
typedef struct amdf_device_id_t amdf_device_id_t;
typedef struct amdf_queue_id_t amdf_queue_id_t;
typedef struct amdf_physical_memory_id_t amdf_physical_memory_id_t;
typedef struct amdf_pci_info_t amdf_pci_info_t;
typedef struct amdf_endpoint_native_identity_t amdf_endpoint_native_identity_t;
typedef struct amdf_endpoint_summary_t amdf_endpoint_summary_t;
typedef struct amdf_endpoint_info_t amdf_endpoint_info_t;
typedef void* (*amdf_allocator_allocate_fn_t)(void* user_data, uint64_t byte_length, uint64_t minimum_alignment);
typedef void* (*amdf_allocator_resize_fn_t)(void* user_data, void* allocation, uint64_t old_byte_length, uint64_t new_byte_length, uint64_t minimum_alignment);
typedef void (*amdf_allocator_free_fn_t)(void* user_data, void* allocation);
struct amdf_input_structure_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
};
struct amdf_output_structure_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
};
struct amdf_allocator_t {
  void* user_data;
  amdf_allocator_allocate_fn_t allocate;
  amdf_allocator_resize_fn_t resize;
  amdf_allocator_free_fn_t free;
};
struct amdf_instance_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  amdf_native_lifetime_t native_lifetime;
  uint32_t reserved;
  amdf_allocator_t host_allocator;
};
struct amdf_endpoint_id_t {
  uint64_t words[2];
};
struct amdf_device_id_t {
  uint64_t words[2];
};
struct amdf_queue_id_t {
  uint64_t words[2];
};
struct amdf_physical_memory_id_t {
  uint64_t words[2];
};
struct amdf_pci_info_t {
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t subsystem_vendor_id;
  uint32_t subsystem_device_id;
  uint32_t revision_id;
};
struct amdf_endpoint_native_identity_t {
  amdf_endpoint_native_identity_type_t type;
  union {
    struct {
      uint32_t major;
      uint32_t minor;
    } linux_device;
    struct {
      uint64_t luid;
      uint32_t physical_adapter_index;
    } windows_adapter;
  } value;
};
struct amdf_endpoint_summary_t {
  amdf_endpoint_id_t id;
  amdf_engine_kind_t engine_kind;
  amdf_endpoint_type_flags_t type_flags;
  char name[AMDF_ENDPOINT_NAME_CAPACITY];
};
struct amdf_endpoint_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_endpoint_id_t id;
  amdf_engine_kind_t engine_kind;
  amdf_endpoint_type_flags_t type_flags;
  amdf_pci_info_t pci;
  char name[AMDF_ENDPOINT_NAME_CAPACITY];
  uint32_t queue_family_count;
  amdf_endpoint_native_identity_t native_identity;
};
