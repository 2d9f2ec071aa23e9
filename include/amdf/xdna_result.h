#pragma once
#include <stdint.h>
#include "amdf/base.h"
#include "amdf/observation.h"
typedef uint32_t amdf_xdna_result_buffer_binding_mode_t;
#define AMDF_STRUCTURE_TYPE_XDNA_RESULT_BUFFER_INFO ((amdf_structure_type_t)65551u)
enum amdf_xdna_result_buffer_binding_mode_e {
  AMDF_XDNA_RESULT_BUFFER_BINDING_WHOLE_MEMORY = 1,
  AMDF_XDNA_RESULT_BUFFER_BINDING_RANGE = 2,
};
typedef struct amdf_xdna_result_buffer_info_t amdf_xdna_result_buffer_info_t;
typedef struct amdf_xdna_result_buffer_binding_t amdf_xdna_result_buffer_binding_t;
typedef struct amdf_xdna_timer_record_t amdf_xdna_timer_record_t;
struct amdf_xdna_result_buffer_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_scope_t* memory_scope;
  uint32_t memory_profile_ordinal;
  amdf_xdna_result_buffer_binding_mode_t binding_mode;
  uint64_t minimum_byte_length;
  uint64_t maximum_byte_length;
  uint64_t byte_offset_alignment;
  uint64_t byte_length_granularity;
  amdf_observation_clock_info_t timer_clock;
};
struct amdf_xdna_result_buffer_binding_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
};
struct amdf_xdna_timer_record_t {
  uint32_t id;
  struct {
    uint32_t high;
    uint32_t low;
  } timestamp;
};
