#pragma once
#include <stdint.h>
#include "amdf/base.h"
typedef uint32_t amdf_observation_read_flags_t;
#define AMDF_OBSERVATION_EXTENSION_VERSION_1 ((uint32_t)1u)
#define AMDF_OBSERVATION_EXTENSION_VERSION_LATEST ((uint32_t)1u)
enum amdf_observation_read_flag_bits_e {
  AMDF_OBSERVATION_READ_FLAG_GAP = 1,
  AMDF_OBSERVATION_READ_FLAG_RESTART = 2,
  AMDF_OBSERVATION_READ_FLAG_DISCARDED = 4,
};
typedef struct amdf_observation_clock_info_t amdf_observation_clock_info_t;
typedef struct amdf_observation_clock_sample_t amdf_observation_clock_sample_t;
typedef struct amdf_observation_read_result_t amdf_observation_read_result_t;
typedef struct amdf_observation_api_t amdf_observation_api_t;
struct amdf_observation_clock_info_t {
  uint64_t frequency_hz;
  uint32_t counter_bit_count;
  uint32_t reserved;
};
struct amdf_observation_clock_sample_t {
  amdf_observation_clock_info_t clock;
  uint64_t timestamp;
  struct {
    uint64_t before;
    uint64_t timestamp;
    uint64_t after;
  } host;
  struct {
    uint64_t timestamp;
    uint64_t frequency_hz;
  } system;
};
struct amdf_observation_read_result_t {
  uint64_t next_position;
  uint64_t byte_offset;
  uint64_t byte_length;
  uint64_t lost_byte_length;
  amdf_observation_read_flags_t flags;
  uint32_t reserved;
};
struct amdf_observation_api_t {
  uint32_t structure_size;
  uint32_t extension_version;
  amdf_status_t (*query_host_clock_info)(amdf_observation_clock_info_t* out_info);
  amdf_status_t (*query_host_clock)(uint64_t* out_timestamp);
};
