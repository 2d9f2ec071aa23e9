#pragma once
#include <stdint.h>
#include "amdf/base.h"
typedef uint32_t amdf_native_event_type_t;
typedef uint64_t amdf_native_event_types_t;
enum amdf_native_event_type_e {
  AMDF_NATIVE_EVENT_TYPE_NONE = 0,
  AMDF_NATIVE_EVENT_TYPE_EVENTFD = 1,
  AMDF_NATIVE_EVENT_TYPE_WIN32_EVENT = 2,
};
enum amdf_native_event_type_bits_e {
  AMDF_NATIVE_EVENT_TYPE_BIT_EVENTFD = 2,
  AMDF_NATIVE_EVENT_TYPE_BIT_WIN32_EVENT = 4,
};
typedef union amdf_native_event_payload_t amdf_native_event_payload_t;
typedef struct amdf_native_event_t amdf_native_event_t;
union amdf_native_event_payload_t {
  int64_t file_descriptor;
  void* native_handle;
};
struct amdf_native_event_t {
  amdf_native_event_type_t type;
  uint32_t reserved;
  amdf_native_event_payload_t payload;
};
