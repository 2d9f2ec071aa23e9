// The NPU firmware's event recorder, which all processes share.

#ifndef AMDF_XDNA_TRACE_H_
#define AMDF_XDNA_TRACE_H_

#include "amdf/base.h"
#include "amdf/observation.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The kinds of event to record.
typedef uint32_t amdf_xdna_firmware_trace_categories_t;
enum amdf_xdna_firmware_trace_category_bits_e {
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SCHEDULING = 1u << 0,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_MAILBOX = 1u << 1,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_CLOCK_POWER = 1u << 2,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_SUSPEND_RESUME = 1u << 3,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_ERRORS = 1u << 4,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PDI_LOAD = 1u << 5,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_FAST_POWER = 1u << 6,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_L2 = 1u << 7,
  AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_PREEMPTION = 1u << 8,
};

/// The one trace format that the library can decode.
#define AMDF_XDNA_FIRMWARE_TRACE_FORMAT_2_0 0x200u

#define AMDF_STRUCTURE_TYPE_XDNA_FIRMWARE_TRACE_INFO ((amdf_structure_type_t)0x1000e)

/// The recorder's state, and the storage that a read needs. Seeing it does not mean being allowed
/// to change or read it.
typedef struct amdf_xdna_firmware_trace_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_FIRMWARE_TRACE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t enabled;
  amdf_xdna_firmware_trace_categories_t categories;
  /// Zero while recording is off.
  uint32_t format_version;
  uint32_t buffer_alignment;
  uint32_t minimum_buffer_byte_length;
  uint32_t recommended_buffer_byte_length;
  amdf_observation_clock_info_t clock;
} amdf_xdna_firmware_trace_info_t;

/// Firmware began a command.
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_BEGIN 0u

/// Firmware finished a command.
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_END 1u

/// Firmware created a context.
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_CONTEXT_CREATE 2u

/// Firmware deleted a context.
#define AMDF_XDNA_FIRMWARE_TRACE_EVENT_CONTEXT_DELETE 3u

/// One event, possibly from another process. Its context numbers are the firmware's, unrelated to
/// `amdf_xdna_context_id_t`.
typedef struct amdf_xdna_firmware_trace_event_t {
  uint64_t timestamp;
  /// 48 bits, whose meaning depends on the event.
  uint64_t arguments;
  uint32_t event_id;
  /// After 65535 comes 1.
  uint32_t sequence;
} amdf_xdna_firmware_trace_event_t;

// These three unpack the arguments of COMMAND_BEGIN and COMMAND_END events only.

static inline uint32_t amdf_xdna_firmware_trace_command_context(
    const amdf_xdna_firmware_trace_event_t* event) {
  return (uint32_t)event->arguments & 0xf;
}

static inline uint32_t amdf_xdna_firmware_trace_command_opcode(
    const amdf_xdna_firmware_trace_event_t* event) {
  return (uint32_t)event->arguments >> 4 & 0xffff;
}

static inline uint32_t amdf_xdna_firmware_trace_command_virtual_context(
    const amdf_xdna_firmware_trace_event_t* event) {
  return (uint32_t)event->arguments >> 20 & 0xff;
}

#ifdef __cplusplus
}
#endif

#endif  // AMDF_XDNA_TRACE_H_
