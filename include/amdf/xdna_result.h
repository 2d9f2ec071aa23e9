// Results that NPU firmware writes for a context, such as timer records.

#ifndef AMDF_XDNA_RESULT_H_
#define AMDF_XDNA_RESULT_H_

#include "amdf/base.h"
#include "amdf/observation.h"

#ifdef __cplusplus
extern "C" {
#endif

/// What part of an allocation can receive results.
typedef uint32_t amdf_xdna_result_buffer_binding_mode_t;
enum amdf_xdna_result_buffer_binding_mode_e {
  /// All of it, with a length that native rounding does not change.
  AMDF_XDNA_RESULT_BUFFER_BINDING_WHOLE_MEMORY = 1,
  /// Any aligned range.
  AMDF_XDNA_RESULT_BUFFER_BINDING_RANGE = 2,
};

#define AMDF_STRUCTURE_TYPE_XDNA_RESULT_BUFFER_INFO ((amdf_structure_type_t)0x1000f)

/// How to allocate a result buffer. Firmware reports neither how much it wrote nor an overflow, so
/// size it for every record.
typedef struct amdf_xdna_result_buffer_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_RESULT_BUFFER_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  /// Lasts as long as the context.
  amdf_memory_scope_t* memory_scope;
  uint32_t memory_profile_ordinal;
  amdf_xdna_result_buffer_binding_mode_t binding_mode;
  uint64_t minimum_byte_length;
  uint64_t maximum_byte_length;
  uint64_t byte_offset_alignment;
  uint64_t byte_length_granularity;
  /// The width only. `device_query_timer_clock_info` gives the rate.
  amdf_observation_clock_info_t timer_clock;
} amdf_xdna_result_buffer_info_t;

/// A range that is used for nothing else, readable and writable by the device. Pass the same values
/// to attach, collect and detach.
typedef struct amdf_xdna_result_buffer_binding_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
} amdf_xdna_result_buffer_binding_t;

/// What one RECORD_TIMER operation appends. Other operations append records of other shapes.
typedef struct amdf_xdna_timer_record_t {
  /// The number given in the operation.
  uint32_t id;
  struct {
    uint32_t high;
    uint32_t low;
  } timestamp;
} amdf_xdna_timer_record_t;

static inline uint64_t amdf_xdna_timer_record_timestamp(const amdf_xdna_timer_record_t* record) {
  const uint64_t high = record->timestamp.high;
  return high << 32 | record->timestamp.low;
}

#ifdef __cplusplus
}
#endif

#endif  // AMDF_XDNA_RESULT_H_
