// Operating system events that a queue can signal.

#ifndef AMDF_NATIVE_EVENT_H_
#define AMDF_NATIVE_EVENT_H_

#include "amdf/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Selects the arm of an event's payload.
typedef uint32_t amdf_native_event_type_t;
enum amdf_native_event_type_e {
  AMDF_NATIVE_EVENT_TYPE_NONE = 0,
  /// Must be non-blocking.
  AMDF_NATIVE_EVENT_TYPE_EVENTFD = 1,
  /// Needs the right `EVENT_MODIFY_STATE`.
  AMDF_NATIVE_EVENT_TYPE_WIN32_EVENT = 2,
};

/// Bit `1 << type` for each event type.
typedef uint64_t amdf_native_event_types_t;
enum amdf_native_event_type_bits_e {
  AMDF_NATIVE_EVENT_TYPE_BIT_EVENTFD = 1u << 1,
  AMDF_NATIVE_EVENT_TYPE_BIT_WIN32_EVENT = 1u << 2,
};

/// The event's descriptor or handle.
typedef union amdf_native_event_payload_t {
  int64_t file_descriptor;
  void* native_handle;
} amdf_native_event_payload_t;

/// An event of the caller's. Keep it open until every notification asked for has arrived; they
/// cannot be cancelled.
typedef struct amdf_native_event_t {
  amdf_native_event_type_t type;
  uint32_t reserved;
  amdf_native_event_payload_t payload;
} amdf_native_event_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_NATIVE_EVENT_H_
