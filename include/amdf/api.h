#pragma once
#include <stdint.h>
#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/memory_reservation.h"
#include "amdf/queue.h"
typedef struct amdf_api_t amdf_api_t;
typedef amdf_status_t (*amdf_query_api_fn_t)(amdf_abi_version_t minimum_version, amdf_abi_version_t maximum_version, const amdf_api_t** out_api);
struct amdf_api_t {
  uint32_t structure_size;
  amdf_abi_version_t abi_version;
  amdf_status_t (*instance_create)(const amdf_instance_create_info_t* create_info, amdf_instance_t** out_instance);
  amdf_status_t (*instance_destroy)(amdf_instance_t* instance);
  amdf_status_t (*endpoint_enumerate)(amdf_instance_t* instance, uint32_t capacity, amdf_endpoint_summary_t* summaries, uint32_t* out_count);
  amdf_status_t (*endpoint_open)(amdf_instance_t* instance, const amdf_endpoint_id_t* id, amdf_endpoint_t** out_endpoint);
  amdf_status_t (*endpoint_query_info)(amdf_endpoint_t* endpoint, amdf_endpoint_info_t* out_info);
  amdf_status_t (*endpoint_close)(amdf_endpoint_t* endpoint);
  amdf_status_t (*query_extension)(amdf_extension_id_t extension_id, uint32_t minimum_version, uint32_t maximum_version, const void** out_extension_api);
  amdf_status_t (*endpoint_query_queue_family_info)(amdf_endpoint_t* endpoint, uint32_t queue_family_ordinal, amdf_queue_family_info_t* out_info);
  amdf_status_t (*device_destroy)(amdf_device_t* device);
  amdf_status_t (*instance_enumerate_memory_scopes)(amdf_instance_t* instance, uint32_t capacity, amdf_memory_scope_t** scopes, uint32_t* out_count);
  amdf_status_t (*device_enumerate_memory_scopes)(amdf_device_t* device, uint32_t capacity, amdf_memory_scope_t** scopes, uint32_t* out_count);
  amdf_status_t (*memory_scope_query_info)(amdf_memory_scope_t* scope, amdf_memory_scope_info_t* out_info);
  amdf_status_t (*memory_scope_query_device_profile)(amdf_memory_scope_t* scope, uint32_t profile_ordinal, uint32_t access_count, const amdf_memory_device_access_t* accesses, amdf_memory_profile_t* out_profile, amdf_memory_access_capabilities_t* out_access_capabilities);
  amdf_status_t (*memory_create)(amdf_memory_scope_t* scope, const amdf_memory_create_info_t* create_info, amdf_memory_t** out_memory);
  amdf_status_t (*memory_import)(amdf_memory_scope_t* scope, const amdf_memory_import_info_t* import_info, amdf_external_memory_t* inout_external_memory, amdf_memory_t** out_memory);
  amdf_status_t (*memory_query_info)(amdf_memory_t* memory, amdf_memory_info_t* out_info);
  amdf_status_t (*memory_query_access_info)(amdf_memory_t* memory, uint32_t access_ordinal, amdf_memory_access_info_t* out_info);
  amdf_status_t (*memory_export)(amdf_memory_t* memory, const amdf_memory_export_info_t* export_info, amdf_external_memory_t* out_value);
  void (*external_memory_release)(amdf_external_memory_t* value);
  amdf_status_t (*memory_query_pair_info)(const amdf_memory_site_t* producer_site, const amdf_memory_site_t* consumer_site, amdf_memory_pair_info_t* out_info);
  amdf_status_t (*memory_map)(amdf_memory_t* memory, const amdf_memory_map_info_t* map_info, amdf_host_mapping_t** out_mapping);
  amdf_status_t (*host_mapping_query_info)(amdf_host_mapping_t* mapping, amdf_host_mapping_info_t* out_info);
  amdf_status_t (*host_mapping_cache_control)(amdf_host_mapping_t* mapping, amdf_host_cache_operation_t operation, uint64_t byte_offset, uint64_t byte_length);
  amdf_status_t (*host_mapping_destroy)(amdf_host_mapping_t* mapping);
  amdf_status_t (*memory_destroy)(amdf_memory_t* memory);
  amdf_status_t (*kernel_queue_query_info)(amdf_kernel_queue_t* queue, amdf_kernel_queue_info_t* out_info);
  amdf_status_t (*kernel_queue_query_status)(amdf_kernel_queue_t* queue, amdf_kernel_queue_status_t* out_status);
  amdf_status_t (*kernel_queue_wait)(amdf_kernel_queue_t* queue, uint64_t submission, uint64_t timeout_nanoseconds, uint64_t poll_duration_nanoseconds);
  amdf_status_t (*kernel_queue_destroy)(amdf_kernel_queue_t* queue);
  amdf_status_t (*user_queue_query_info)(amdf_user_queue_t* queue, amdf_user_queue_info_t* out_info);
  amdf_status_t (*user_queue_map)(amdf_user_queue_t* queue, amdf_device_t* producer_device, amdf_user_queue_mapping_t** out_mapping);
  amdf_status_t (*user_queue_mapping_query_info)(amdf_user_queue_mapping_t* mapping, amdf_user_queue_mapping_info_t* out_info);
  amdf_status_t (*user_queue_mapping_destroy)(amdf_user_queue_mapping_t* mapping);
  amdf_status_t (*user_queue_query_status)(amdf_user_queue_t* queue, amdf_user_queue_status_t* out_status);
  amdf_status_t (*user_queue_wait_consumed)(amdf_user_queue_t* queue, uint64_t published_index, uint64_t timeout_nanoseconds, uint64_t poll_duration_nanoseconds);
  amdf_status_t (*user_queue_destroy)(amdf_user_queue_t* queue);
  amdf_status_t (*memory_query_address)(amdf_memory_t* memory, uint32_t access_ordinal, amdf_memory_address_kind_t kind, uint64_t* out_address);
  amdf_status_t (*memory_scope_query_pair_info)(amdf_memory_scope_t* scope, const amdf_memory_profile_pair_query_t* query, amdf_memory_pair_info_t* out_info);
  amdf_status_t (*kernel_queue_refresh_status)(amdf_kernel_queue_t* queue, amdf_kernel_queue_status_t* out_status);
  amdf_status_t (*kernel_queue_request_notification)(amdf_kernel_queue_t* queue, uint64_t submission, const amdf_native_event_t* event);
  amdf_status_t (*device_query_memory_reservation_capabilities)(amdf_device_t* device, uint32_t address_domain_ordinal, amdf_memory_reservation_capabilities_t* out_capabilities);
  amdf_status_t (*instance_query_host_memory_reservation_capabilities)(amdf_instance_t* instance, amdf_memory_reservation_capabilities_t* out_capabilities);
  amdf_status_t (*memory_reservation_create)(amdf_instance_t* instance, const amdf_memory_reservation_create_info_t* create_info, amdf_memory_reservation_t** out_reservation);
  amdf_status_t (*memory_reservation_map)(amdf_memory_reservation_t* reservation, uint32_t access_ordinal, const amdf_memory_map_info_t* map_info, amdf_host_mapping_t** out_mapping);
  amdf_status_t (*memory_reservation_query_access_info)(amdf_memory_reservation_t* reservation, uint32_t access_ordinal, amdf_memory_reservation_access_info_t* out_info);
  amdf_status_t (*memory_reservation_update)(amdf_memory_reservation_t* reservation, uint32_t access_ordinal, uint32_t update_count, const amdf_memory_mapping_update_t* updates);
  amdf_status_t (*memory_reservation_detach)(amdf_memory_reservation_t* reservation, uint32_t access_ordinal);
  amdf_status_t (*memory_reservation_destroy)(amdf_memory_reservation_t* reservation);
  amdf_status_t (*kernel_queue_update_memory)(amdf_kernel_queue_t* queue, amdf_memory_reservation_t* reservation, uint32_t access_ordinal, uint32_t update_count, const amdf_memory_mapping_update_t* updates, uint64_t* out_submission);
};
amdf_status_t amdf_query_api(amdf_abi_version_t minimum_version, amdf_abi_version_t maximum_version, const amdf_api_t** out_api);
