// The core table, and the function that returns it.

#ifndef AMDF_API_H_
#define AMDF_API_H_

#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/memory_reservation.h"
#include "amdf/queue.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The core functions, valid while the library is loaded. Check `abi_version` and `structure_size`
/// before using a slot.
///
/// Unless a slot says otherwise, a failed call leaves its outputs alone, queries are safe from any
/// thread, and a destroy needs the only use of its handle. Parents must outlive their children.
/// Nothing waits for a device unless asked to.
typedef struct amdf_api_t {
  uint32_t structure_size;
  amdf_abi_version_t abi_version;

  /// Makes an instance without looking for hardware.
  amdf_status_t(AMDF_CALL* instance_create)(const amdf_instance_create_info_t* create_info,
                                            amdf_instance_t** out_instance);

  /// `BUSY` while it has children. After any other failure the handle is good only for another try.
  amdf_status_t(AMDF_CALL* instance_destroy)(amdf_instance_t* instance);

  /// Capacity zero asks for the count. Too little room fills what fits, sets the full count and
  /// gives `BUFFER_TOO_SMALL`. The count can change between calls.
  amdf_status_t(AMDF_CALL* endpoint_enumerate)(amdf_instance_t* instance, uint32_t capacity,
                                               amdf_endpoint_summary_t* summaries,
                                               uint32_t* out_count);

  /// Fails on a stale identity.
  amdf_status_t(AMDF_CALL* endpoint_open)(amdf_instance_t* instance, const amdf_endpoint_id_t* id,
                                          amdf_endpoint_t** out_endpoint);

  /// Reads what was found at opening.
  amdf_status_t(AMDF_CALL* endpoint_query_info)(amdf_endpoint_t* endpoint,
                                                amdf_endpoint_info_t* out_info);

  /// Destroy its devices first. A failure keeps the handle.
  amdf_status_t(AMDF_CALL* endpoint_close)(amdf_endpoint_t* endpoint);

  /// Gives the newest table in the inclusive range: `UNSUPPORTED` if the build lacks the extension,
  /// `VERSION_MISMATCH` if it lacks the versions. A table does not mean that there is hardware for
  /// it.
  amdf_status_t(AMDF_CALL* query_extension)(amdf_extension_id_t extension_id,
                                            uint32_t minimum_version, uint32_t maximum_version,
                                            const void** out_extension_api);

  /// The ordinal must be below the endpoint's family count.
  amdf_status_t(AMDF_CALL* endpoint_query_queue_family_info)(amdf_endpoint_t* endpoint,
                                                             uint32_t queue_family_ordinal,
                                                             amdf_queue_family_info_t* out_info);

  /// `BUSY` while it has queues or contexts. Memory is not counted: destroying a device before its
  /// memory is undefined. After any other failure the handle is good only for another try.
  amdf_status_t(AMDF_CALL* device_destroy)(amdf_device_t* device);

  /// Lists system scopes. Too little room, capacity zero included, fills what fits, sets the full
  /// count and gives `BUFFER_TOO_SMALL`.
  amdf_status_t(AMDF_CALL* instance_enumerate_memory_scopes)(amdf_instance_t* instance,
                                                             uint32_t capacity,
                                                             amdf_memory_scope_t** scopes,
                                                             uint32_t* out_count);

  /// Lists local scopes in the same way. They last as long as the endpoint, and their memory must
  /// include this device.
  amdf_status_t(AMDF_CALL* device_enumerate_memory_scopes)(amdf_device_t* device, uint32_t capacity,
                                                           amdf_memory_scope_t** scopes,
                                                           uint32_t* out_count);

  /// Gives the scope's kind and profile count.
  amdf_status_t(AMDF_CALL* memory_scope_query_info)(amdf_memory_scope_t* scope,
                                                    amdf_memory_scope_info_t* out_info);

  /// Describes a profile for a set of devices, or gives `UNSUPPORTED` if it cannot serve them all.
  /// Set the header of the profile and of one capabilities struct for each access.
  amdf_status_t(AMDF_CALL* memory_scope_query_device_profile)(
      amdf_memory_scope_t* scope, uint32_t profile_ordinal, uint32_t access_count,
      const amdf_memory_device_access_t* accesses, amdf_memory_profile_t* out_profile,
      amdf_memory_access_capabilities_t* out_access_capabilities);

  /// Allocates or registers memory, mapped for all its devices on return. A device may write new
  /// memory at once; what the host writes needs the usual release first.
  amdf_status_t(AMDF_CALL* memory_create)(amdf_memory_scope_t* scope,
                                          const amdf_memory_create_info_t* create_info,
                                          amdf_memory_t** out_memory);

  /// Success takes over the external value and zeroes it; failure leaves it with the caller.
  /// Synchronizing with the exporter is up to the caller.
  amdf_status_t(AMDF_CALL* memory_import)(amdf_memory_scope_t* scope,
                                          const amdf_memory_import_info_t* import_info,
                                          amdf_external_memory_t* inout_external_memory,
                                          amdf_memory_t** out_memory);

  /// Describes the storage.
  amdf_status_t(AMDF_CALL* memory_query_info)(amdf_memory_t* memory, amdf_memory_info_t* out_info);

  /// Ordinals follow the order of the devices at creation.
  amdf_status_t(AMDF_CALL* memory_query_access_info)(amdf_memory_t* memory, uint32_t access_ordinal,
                                                     amdf_memory_access_info_t* out_info);

  /// Makes a value good for one import. It does no waiting and no cache work.
  amdf_status_t(AMDF_CALL* memory_export)(amdf_memory_t* memory,
                                          const amdf_memory_export_info_t* export_info,
                                          amdf_external_memory_t* out_value);

  /// Releases and zeroes a value. Null and empty values are fine.
  void(AMDF_CALL* external_memory_release)(amdf_external_memory_t* value);

  /// Tells what makes the producer's writes visible to the consumer. Both sites need the same
  /// handle, or handles of one instance with the same known physical identity.
  amdf_status_t(AMDF_CALL* memory_query_pair_info)(const amdf_memory_site_t* producer_site,
                                                   const amdf_memory_site_t* consumer_site,
                                                   amdf_memory_pair_info_t* out_info);

  /// Makes a host view, which may permit more than was asked. It does no cache work.
  amdf_status_t(AMDF_CALL* memory_map)(amdf_memory_t* memory,
                                       const amdf_memory_map_info_t* map_info,
                                       amdf_host_mapping_t** out_mapping);

  /// Gives the pointer and the cache recipes.
  amdf_status_t(AMDF_CALL* host_mapping_query_info)(amdf_host_mapping_t* mapping,
                                                    amdf_host_mapping_info_t* out_info);

  /// Flushes (needs write access) or invalidates (needs read access) a range of the mapping. Nobody
  /// else may be using any cache line that the range touches.
  amdf_status_t(AMDF_CALL* host_mapping_cache_control)(amdf_host_mapping_t* mapping,
                                                       amdf_host_cache_operation_t operation,
                                                       uint64_t byte_offset, uint64_t byte_length);

  /// Always consumes a valid mapping. It does not flush.
  amdf_status_t(AMDF_CALL* host_mapping_destroy)(amdf_host_mapping_t* mapping);

  /// Undefined while a mapping or any device work can still use the memory. It consumes the handle
  /// even on failure; registered pages must then never be reused.
  amdf_status_t(AMDF_CALL* memory_destroy)(amdf_memory_t* memory);

  /// Gives the limits that the queue was created with.
  amdf_status_t(AMDF_CALL* kernel_queue_query_info)(amdf_kernel_queue_t* queue,
                                                    amdf_kernel_queue_info_t* out_info);

  /// Reads the last known progress. Polling this alone never sees work finish.
  amdf_status_t(AMDF_CALL* kernel_queue_query_status)(amdf_kernel_queue_t* queue,
                                                      amdf_kernel_queue_status_t* out_status);

  /// Waits for a point that this queue returned, spinning for the poll duration first. A zero
  /// timeout checks once. Neither a timeout nor an error cancels or retires anything: read the
  /// status.
  amdf_status_t(AMDF_CALL* kernel_queue_wait)(amdf_kernel_queue_t* queue, uint64_t submission,
                                              uint64_t timeout_nanoseconds,
                                              uint64_t poll_duration_nanoseconds);

  /// `BUSY` in the API domain means that work is pending and the queue lives on. Any other result
  /// consumes the handle, and an error then does not show that the work has stopped.
  amdf_status_t(AMDF_CALL* kernel_queue_destroy)(amdf_kernel_queue_t* queue);

  /// Gives the format and capabilities that the queue was created with.
  amdf_status_t(AMDF_CALL* user_queue_query_info)(amdf_user_queue_t* queue,
                                                  amdf_user_queue_info_t* out_info);

  /// Maps the ring for a producer device, or for the host if that is null.
  amdf_status_t(AMDF_CALL* user_queue_map)(amdf_user_queue_t* queue, amdf_device_t* producer_device,
                                           amdf_user_queue_mapping_t** out_mapping);

  /// Gives the ring, index and doorbell addresses.
  amdf_status_t(AMDF_CALL* user_queue_mapping_query_info)(amdf_user_queue_mapping_t* mapping,
                                                          amdf_user_queue_mapping_info_t* out_info);

  /// Stop the producer first. A failure keeps the handle.
  amdf_status_t(AMDF_CALL* user_queue_mapping_destroy)(amdf_user_queue_mapping_t* mapping);

  /// Samples progress and faults. It may enter the driver.
  amdf_status_t(AMDF_CALL* user_queue_query_status)(amdf_user_queue_t* queue,
                                                    amdf_user_queue_status_t* out_status);

  /// Waits until an index that is already published has been read from the ring, which is earlier
  /// than completion.
  amdf_status_t(AMDF_CALL* user_queue_wait_consumed)(amdf_user_queue_t* queue,
                                                     uint64_t published_index,
                                                     uint64_t timeout_nanoseconds,
                                                     uint64_t poll_duration_nanoseconds);

  /// `BUSY` in the API domain means that a mapping or unread commands remain and the queue lives
  /// on. Any other result consumes the handle, and an error then does not show that the work has
  /// stopped.
  amdf_status_t(AMDF_CALL* user_queue_destroy)(amdf_user_queue_t* queue);

  /// Gives the address of the memory's first byte, or `UNSUPPORTED` for a kind that the access
  /// lacks. Zero is a real address.
  amdf_status_t(AMDF_CALL* memory_query_address)(amdf_memory_t* memory, uint32_t access_ordinal,
                                                 amdf_memory_address_kind_t kind,
                                                 uint64_t* out_address);

  /// Like `memory_query_pair_info`, before the memory exists. `UNSUPPORTED` never means that no
  /// cache work is needed.
  amdf_status_t(AMDF_CALL* memory_scope_query_pair_info)(
      amdf_memory_scope_t* scope, const amdf_memory_profile_pair_query_t* query,
      amdf_memory_pair_info_t* out_info);

  /// Retires what has finished, without waiting. Failed work shows in `terminal_status`, not in the
  /// result.
  amdf_status_t(AMDF_CALL* kernel_queue_refresh_status)(amdf_kernel_queue_t* queue,
                                                        amdf_kernel_queue_status_t* out_status);

  /// Signals the event once for an accepted point, possibly before returning. Signals can merge or
  /// come early, so refresh the status after each.
  amdf_status_t(AMDF_CALL* kernel_queue_request_notification)(amdf_kernel_queue_t* queue,
                                                              uint64_t submission,
                                                              const amdf_native_event_t* event);

  /// `UNSUPPORTED` if that address domain has no reservations.
  amdf_status_t(AMDF_CALL* device_query_memory_reservation_capabilities)(
      amdf_device_t* device, uint32_t address_domain_ordinal,
      amdf_memory_reservation_capabilities_t* out_capabilities);

  /// The same for the host's address space.
  amdf_status_t(AMDF_CALL* instance_query_host_memory_reservation_capabilities)(
      amdf_instance_t* instance, amdf_memory_reservation_capabilities_t* out_capabilities);

  /// Reserves addresses for all the parties, or for none.
  amdf_status_t(AMDF_CALL* memory_reservation_create)(
      amdf_instance_t* instance, const amdf_memory_reservation_create_info_t* create_info,
      amdf_memory_reservation_t** out_reservation);

  /// Makes a host view, which may span unmapped ranges. Touch only mapped ones, and never during an
  /// update.
  amdf_status_t(AMDF_CALL* memory_reservation_map)(amdf_memory_reservation_t* reservation,
                                                   uint32_t access_ordinal,
                                                   const amdf_memory_map_info_t* map_info,
                                                   amdf_host_mapping_t** out_mapping);

  /// Gives one party's address and group.
  amdf_status_t(AMDF_CALL* memory_reservation_query_access_info)(
      amdf_memory_reservation_t* reservation, uint32_t access_ordinal,
      amdf_memory_reservation_access_info_t* out_info);

  /// Changes mappings, once all use of those ranges has finished; one change to a reservation at a
  /// time. A rejected batch changes nothing. After a driver failure the group can only be detached
  /// or destroyed, and both old and new memory must be kept until that succeeds.
  amdf_status_t(AMDF_CALL* memory_reservation_update)(amdf_memory_reservation_t* reservation,
                                                      uint32_t access_ordinal,
                                                      uint32_t update_count,
                                                      const amdf_memory_mapping_update_t* updates);

  /// Unmaps a whole idle group and keeps its addresses. Only success frees the memory for reuse. A
  /// failed group stays failed.
  amdf_status_t(AMDF_CALL* memory_reservation_detach)(amdf_memory_reservation_t* reservation,
                                                      uint32_t access_ordinal);

  /// Unmaps everything and consumes the handle. After a failure the memory may still be mapped, and
  /// must not be reused.
  amdf_status_t(AMDF_CALL* memory_reservation_destroy)(amdf_memory_reservation_t* reservation);

  /// Queues an update between commands, on a queue with `VIRTUAL_MEMORY`. OK means only accepted:
  /// keep the reservation and both old and new memory until the point retires with no terminal
  /// status.
  amdf_status_t(AMDF_CALL* kernel_queue_update_memory)(
      amdf_kernel_queue_t* queue, amdf_memory_reservation_t* reservation, uint32_t access_ordinal,
      uint32_t update_count, const amdf_memory_mapping_update_t* updates, uint64_t* out_submission);
} amdf_api_t;

/// The type of `amdf_query_api`.
typedef amdf_status_t(AMDF_CALL* amdf_query_api_fn_t)(amdf_abi_version_t minimum_version,
                                                      amdf_abi_version_t maximum_version,
                                                      const amdf_api_t** out_api);

/// Gives the core table if the library's ABI is in the inclusive range, else `VERSION_MISMATCH`.
/// Ask for one number only. It has no side effects.
AMDF_API amdf_status_t AMDF_CALL amdf_query_api(amdf_abi_version_t minimum_version,
                                                amdf_abi_version_t maximum_version,
                                                const amdf_api_t** out_api);

#ifdef __cplusplus
}
#endif

#endif  // AMDF_API_H_
