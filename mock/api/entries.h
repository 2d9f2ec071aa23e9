// The slots of the tables, from which names, counters, thunks and tables are generated.
#ifndef AMDF_MOCK_ENTRIES_H_
#define AMDF_MOCK_ENTRIES_H_

#include "base.h"

typedef enum mock_entry_mode_t {
  // An injected fault is returned in place of the call.
  MOCK_PLAIN,
  // As PLAIN. In fast mode it is called with no lock and no accounting.
  MOCK_HOT,
  // The implementation runs despite a fault, to leave what that failure leaves.
  MOCK_STAGED,
  // As STAGED, and the one call allowed on an object whose teardown has failed.
  MOCK_DESTROY,
} mock_entry_mode_t;

// clang-format off
#if AMDF_MOCK_ABI >= 14
#define MOCK_ENTRIES_OF_14(X) X(core, user_queue_mapping_flush, queue_mapping, STAGED, 0, )
#else
#define MOCK_ENTRIES_OF_14(X)
#endif
#if AMDF_MOCK_HAS_SCOPE_CAPACITY
#define MOCK_CAPACITY_ENTRIES(X) \
  X(core, memory_scope_sample_observation, scope, PLAIN, 1, amdf_memory_scope_observation_t*)
#else
#define MOCK_CAPACITY_ENTRIES(X)
#endif
#if AMDF_MOCK_HAS_DEVICE_PLACEMENT
#define MOCK_PLACEMENT_ENTRIES(X) \
  X(core, device_query_queue_family_placement_info, device, HOT, 2, \
    uint32_t, amdf_queue_family_placement_info_t*)
#else
#define MOCK_PLACEMENT_ENTRIES(X)
#endif
#if AMDF_MOCK_HAS_QUEUE_STOP
#define MOCK_INACTIVATE_ENTRIES(X) \
  X(gpu, user_queue_inactivate, user_queue, STAGED, 0, ) \
  X(gpu, kernel_queue_inactivate, kernel_queue, STAGED, 0, )
#else
#define MOCK_INACTIVATE_ENTRIES(X)
#endif
#if AMDF_MOCK_HAS_ROCJITSU
#define MOCK_ROCJITSU_ENTRIES(X) \
  X(rocjitsu, instance_add_machine, instance, PLAIN, 1, const amdf_rocjitsu_machine_create_info_t*)
#else
#define MOCK_ROCJITSU_ENTRIES(X)
#endif

// X(table, slot, kind of the first argument, mode, number of other arguments, their types).
// The implementation is mock_TABLE_SLOT, which gets the object in place of its handle.
#define MOCK_CORE_ENTRIES(X) \
  X(core, instance_destroy, instance, DESTROY, 0, ) \
  X(core, endpoint_enumerate, instance, PLAIN, 3, uint32_t, amdf_endpoint_summary_t*, uint32_t*) \
  X(core, endpoint_open, instance, PLAIN, 2, const amdf_endpoint_id_t*, amdf_endpoint_t**) \
  X(core, endpoint_query_info, endpoint, HOT, 1, amdf_endpoint_info_t*) \
  X(core, endpoint_close, endpoint, DESTROY, 0, ) \
  X(core, endpoint_query_queue_family_info, endpoint, HOT, 2, uint32_t, amdf_queue_family_info_t*) \
  MOCK_PLACEMENT_ENTRIES(X) \
  X(core, device_destroy, device, DESTROY, 0, ) \
  X(core, instance_enumerate_memory_scopes, instance, HOT, 3, \
    uint32_t, amdf_memory_scope_t**, uint32_t*) \
  X(core, device_enumerate_memory_scopes, device, HOT, 3, \
    uint32_t, amdf_memory_scope_t**, uint32_t*) \
  X(core, memory_scope_query_info, scope, HOT, 1, amdf_memory_scope_info_t*) \
  MOCK_CAPACITY_ENTRIES(X) \
  X(core, memory_scope_query_device_profile, scope, HOT, 5, uint32_t, uint32_t, \
    const amdf_memory_device_access_t*, amdf_memory_profile_t*, \
    amdf_memory_access_capabilities_t*) \
  X(core, memory_scope_query_pair_info, scope, HOT, 2, \
    const amdf_memory_profile_pair_query_t*, amdf_memory_pair_info_t*) \
  X(core, memory_query_info, memory, HOT, 1, amdf_memory_info_t*) \
  X(core, memory_query_access_info, memory, HOT, 2, uint32_t, amdf_memory_access_info_t*) \
  X(core, memory_query_address, memory, HOT, 3, uint32_t, amdf_memory_address_kind_t, uint64_t*) \
  X(core, memory_export, memory, PLAIN, 2, \
    const amdf_memory_export_info_t*, amdf_external_memory_t*) \
  X(core, memory_map, memory, PLAIN, 2, const amdf_memory_map_info_t*, amdf_host_mapping_t**) \
  X(core, host_mapping_query_info, view, HOT, 1, amdf_host_mapping_info_t*) \
  X(core, host_mapping_cache_control, view, HOT, 3, \
    amdf_host_cache_operation_t, uint64_t, uint64_t) \
  X(core, host_mapping_destroy, view, DESTROY, 0, ) \
  X(core, kernel_queue_query_info, kernel_queue, HOT, 1, amdf_kernel_queue_info_t*) \
  X(core, kernel_queue_query_status, kernel_queue, HOT, 1, amdf_kernel_queue_status_t*) \
  X(core, kernel_queue_refresh_status, kernel_queue, HOT, 1, amdf_kernel_queue_status_t*) \
  X(core, kernel_queue_wait, kernel_queue, HOT, 3, uint64_t, uint64_t, uint64_t) \
  X(core, kernel_queue_request_notification, kernel_queue, PLAIN, 2, \
    uint64_t, const amdf_native_event_t*) \
  X(core, kernel_queue_update_memory, kernel_queue, PLAIN, 5, amdf_memory_reservation_t*, \
    uint32_t, uint32_t, const amdf_memory_mapping_update_t*, uint64_t*) \
  X(core, kernel_queue_destroy, kernel_queue, DESTROY, 0, ) \
  X(core, user_queue_query_info, user_queue, HOT, 1, amdf_user_queue_info_t*) \
  X(core, user_queue_map, user_queue, PLAIN, 2, amdf_device_t*, amdf_user_queue_mapping_t**) \
  X(core, user_queue_mapping_query_info, queue_mapping, HOT, 1, amdf_user_queue_mapping_info_t*) \
  MOCK_ENTRIES_OF_14(X) \
  X(core, user_queue_mapping_destroy, queue_mapping, DESTROY, 0, ) \
  X(core, user_queue_query_status, user_queue, HOT, 1, amdf_user_queue_status_t*) \
  X(core, user_queue_wait_consumed, user_queue, HOT, 3, uint64_t, uint64_t, uint64_t) \
  X(core, user_queue_destroy, user_queue, DESTROY, 0, ) \
  X(core, device_query_memory_reservation_capabilities, device, HOT, 2, \
    uint32_t, amdf_memory_reservation_capabilities_t*) \
  X(core, instance_query_host_memory_reservation_capabilities, instance, HOT, 1, \
    amdf_memory_reservation_capabilities_t*) \
  X(core, memory_reservation_create, instance, PLAIN, 2, \
    const amdf_memory_reservation_create_info_t*, amdf_memory_reservation_t**) \
  X(core, memory_reservation_map, reservation, PLAIN, 3, \
    uint32_t, const amdf_memory_map_info_t*, amdf_host_mapping_t**) \
  X(core, memory_reservation_query_access_info, reservation, HOT, 2, \
    uint32_t, amdf_memory_reservation_access_info_t*) \
  X(core, memory_reservation_update, reservation, STAGED, 3, \
    uint32_t, uint32_t, const amdf_memory_mapping_update_t*) \
  X(core, memory_reservation_detach, reservation, STAGED, 1, uint32_t) \
  X(core, memory_reservation_destroy, reservation, DESTROY, 0, )

// These gain an argument at ABI 12, so entry_points.c wraps their thunks.
#define MOCK_RELEASING_ENTRIES(X) \
  X(core, memory_create, scope, STAGED, 2, const amdf_memory_create_info_t*, amdf_memory_t**) \
  X(core, memory_import, scope, STAGED, 3, \
    const amdf_memory_import_info_t*, amdf_external_memory_t*, amdf_memory_t**) \
  X(core, memory_destroy, memory, DESTROY, 0, )

#define MOCK_GPU_ENTRIES(X) \
  X(gpu, endpoint_query_info, endpoint, HOT, 1, amdf_gpu_endpoint_info_t*) \
  X(gpu, device_create, endpoint, PLAIN, 2, const amdf_gpu_device_create_info_t*, amdf_device_t**) \
  X(gpu, device_query_info, device, HOT, 1, amdf_gpu_device_info_t*) \
  X(gpu, kernel_queue_create, device, PLAIN, 2, \
    const amdf_gpu_kernel_queue_create_info_t*, amdf_kernel_queue_t**) \
  X(gpu, kernel_queue_submit, kernel_queue, HOT, 2, \
    const amdf_gpu_kernel_queue_submission_info_t*, uint64_t*) \
  X(gpu, user_queue_create, device, PLAIN, 2, \
    const amdf_gpu_user_queue_create_info_t*, amdf_user_queue_t**) \
  MOCK_INACTIVATE_ENTRIES(X) \
  X(gpu, device_query_queue_clock_info, device, PLAIN, 2, \
    uint32_t, amdf_observation_clock_info_t*) \
  X(gpu, device_query_clock_sample, device, PLAIN, 2, uint32_t, amdf_observation_clock_sample_t*)

#define MOCK_XDNA_ENTRIES(X) \
  X(xdna, endpoint_query_info, endpoint, HOT, 1, amdf_xdna_endpoint_info_t*) \
  X(xdna, device_create, endpoint, PLAIN, 2, \
    const amdf_xdna_device_create_info_t*, amdf_device_t**) \
  X(xdna, device_query_info, device, HOT, 1, amdf_xdna_device_info_t*) \
  X(xdna, kernel_queue_create, context, PLAIN, 2, \
    const amdf_xdna_kernel_queue_create_info_t*, amdf_kernel_queue_t**) \
  X(xdna, kernel_queue_submit, kernel_queue, HOT, 2, \
    const amdf_xdna_kernel_queue_submission_info_t*, uint64_t*) \
  X(xdna, context_create, device, PLAIN, 2, \
    const amdf_xdna_context_create_info_t*, amdf_xdna_context_t**) \
  X(xdna, context_query_info, context, HOT, 1, amdf_xdna_context_info_t*) \
  X(xdna, context_query_placement_info, context, HOT, 1, amdf_xdna_context_placement_info_t*) \
  X(xdna, context_enumerate_memory_scopes, context, HOT, 3, \
    uint32_t, amdf_memory_scope_t**, uint32_t*) \
  X(xdna, context_destroy, context, DESTROY, 0, ) \
  X(xdna, device_query_firmware_trace_info, device, PLAIN, 1, amdf_xdna_firmware_trace_info_t*) \
  X(xdna, device_configure_firmware_trace, device, PLAIN, 2, \
    uint32_t, amdf_xdna_firmware_trace_categories_t) \
  X(xdna, device_read_firmware_trace, device, PLAIN, 5, \
    uint32_t, uint64_t, void*, uint32_t, amdf_observation_read_result_t*) \
  X(xdna, context_query_result_buffer_info, context, HOT, 1, amdf_xdna_result_buffer_info_t*) \
  X(xdna, context_attach_result_buffer, context, STAGED, 1, \
    const amdf_xdna_result_buffer_binding_t*) \
  X(xdna, context_collect_result_buffer, context, STAGED, 1, \
    const amdf_xdna_result_buffer_binding_t*) \
  X(xdna, context_detach_result_buffer, context, STAGED, 1, \
    const amdf_xdna_result_buffer_binding_t*) \
  X(xdna, device_query_timer_clock_info, device, PLAIN, 1, amdf_observation_clock_info_t*)

// Slots whose first argument is no handle. Their thunks are written out in entry_points.c.
#define MOCK_UNBOUND_ENTRIES(X) \
  X(core, instance_create, ) \
  X(core, query_extension, ) \
  X(core, external_memory_release, ) \
  X(core, memory_query_pair_info, ) \
  X(observation, query_host_clock_info, ) \
  X(observation, query_host_clock, )

#define MOCK_BOUND_ENTRIES(X) \
  MOCK_CORE_ENTRIES(X) MOCK_RELEASING_ENTRIES(X) MOCK_GPU_ENTRIES(X) MOCK_XDNA_ENTRIES(X) \
  MOCK_ROCJITSU_ENTRIES(X)
#define MOCK_ALL_ENTRIES(X) MOCK_UNBOUND_ENTRIES(X) MOCK_BOUND_ENTRIES(X)

#define MOCK_PARAMETERS_0(none)
#define MOCK_PARAMETERS_1(A) , A a
#define MOCK_PARAMETERS_2(A, B) , A a, B b
#define MOCK_PARAMETERS_3(A, B, C) , A a, B b, C c
#define MOCK_PARAMETERS_5(A, B, C, D, E) , A a, B b, C c, D d, E e
#define MOCK_ARGUMENTS_0
#define MOCK_ARGUMENTS_1 , a
#define MOCK_ARGUMENTS_2 , a, b
#define MOCK_ARGUMENTS_3 , a, b, c
#define MOCK_ARGUMENTS_5 , a, b, c, d, e

#define MOCK_ENTRY_ID(table, slot, ...) MOCK_ENTRY_##table##_##slot,
typedef enum mock_entry_t {
  MOCK_ALL_ENTRIES(MOCK_ENTRY_ID)
  MOCK_ENTRY_COUNT
} mock_entry_t;
// clang-format on

// NULL past the last.
MOCK_INTERNAL const char* mock_entry_name(uint32_t entry);

#endif  // AMDF_MOCK_ENTRIES_H_
