// Clocks and event streams for profiling.

#ifndef AMDF_OBSERVATION_H_
#define AMDF_OBSERVATION_H_

#include "amdf/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The host clock.
#define AMDF_OBSERVATION_EXTENSION_VERSION_1 1u

/// The newest observation table declared here.
#define AMDF_OBSERVATION_EXTENSION_VERSION_LATEST AMDF_OBSERVATION_EXTENSION_VERSION_1

/// A clock's units; zero in a field means unknown. Clocks of one rate need not share a starting
/// point.
typedef struct amdf_observation_clock_info_t {
  uint64_t frequency_hz;
  uint32_t counter_bit_count;
  uint32_t reserved;
} amdf_observation_clock_info_t;

/// A device clock and the host clock, read at nearly the same time.
typedef struct amdf_observation_clock_sample_t {
  amdf_observation_clock_info_t clock;
  uint64_t timestamp;
  /// Readings of this extension's host clock: before, during and after the driver's call.
  struct {
    uint64_t before;
    uint64_t timestamp;
    uint64_t after;
  } host;
  /// A second host clock (boot time on Linux). Absent if its frequency is zero.
  struct {
    uint64_t timestamp;
    uint64_t frequency_hz;
  } system;
} amdf_observation_clock_sample_t;

/// Breaks in a stream. Handle them before the records that they come with.
typedef uint32_t amdf_observation_read_flags_t;
enum amdf_observation_read_flag_bits_e {
  /// Records were lost before these; pair no events across the gap.
  AMDF_OBSERVATION_READ_FLAG_GAP = 1u << 0,
  /// Earlier positions and times no longer apply.
  AMDF_OBSERVATION_READ_FLAG_RESTART = 1u << 1,
  /// This batch was damaged, and is withheld.
  AMDF_OBSERVATION_READ_FLAG_DISCARDED = 1u << 2,
};

/// The outcome of one read from a stream. An empty read does not mean that the stream has ended.
typedef struct amdf_observation_read_result_t {
  /// Pass this to the next read.
  uint64_t next_position;
  /// Where the records start in the caller's storage.
  uint64_t byte_offset;
  uint64_t byte_length;
  /// In the stream's native bytes; all ones if unknown.
  uint64_t lost_byte_length;
  amdf_observation_read_flags_t flags;
  uint32_t reserved;
} amdf_observation_read_result_t;

/// The monotonic, system-wide host clock that device samples refer to. It needs no instance, and
/// any thread may call it.
typedef struct amdf_observation_api_t {
  uint32_t structure_size;
  uint32_t extension_version;

  /// The rate is never zero, and holds until reboot.
  amdf_status_t(AMDF_CALL* query_host_clock_info)(amdf_observation_clock_info_t* out_info);

  /// Reads the clock, in ticks.
  amdf_status_t(AMDF_CALL* query_host_clock)(uint64_t* out_timestamp);
} amdf_observation_api_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_OBSERVATION_H_
