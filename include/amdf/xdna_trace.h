#pragma once
#include <stdint.h>
#include "amdf/base.h"
#include "amdf/observation.h"
typedef uint32_t amdf_xdna_firmware_trace_categories_t;
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_BEGIN ((uint32_t)0u)
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_END ((uint32_t)1u)
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_CONTEXT_CREATE ((uint32_t)2u)
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_CONTEXT_DELETE ((uint32_t)3u)
#define AMDF_STRUCTURE_TYPE_XDNA_FIRMWARE_TRACE_INFO ((amdf_structure_type_t)65550u)
#define AMDF_XDNA_FIRMWARE_TRACE_FORMAT_2_0 ((uint32_t)512u)
enum amdf_xdna_firmware_trace_category_bits_e {
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SCHEDULING = 1,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_MAILBOX = 2,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_CLOCK_POWER = 4,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SUSPEND_RESUME = 8,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_ERRORS = 16,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PDI_LOAD = 32,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_FAST_POWER = 64,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_L2 = 128,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PREEMPTION = 256,
};
typedef struct amdf_xdna_firmware_trace_info_t amdf_xdna_firmware_trace_info_t;
typedef struct amdf_xdna_firmware_trace_event_t amdf_xdna_firmware_trace_event_t;
struct amdf_xdna_firmware_trace_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t enabled;
  amdf_xdna_firmware_trace_categories_t categories;
  uint32_t format_version;
  uint32_t buffer_alignment;
  uint32_t minimum_buffer_byte_length;
  uint32_t recommended_buffer_byte_length;
  amdf_observation_clock_info_t clock;
};
struct amdf_xdna_firmware_trace_event_t {
  uint64_t timestamp;
  uint64_t arguments;
  uint32_t event_id;
  uint32_t sequence;
};
