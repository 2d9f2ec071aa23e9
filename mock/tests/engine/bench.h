// A stand-in provider for testing the engines alone: flat memory and recorded callbacks.
#ifndef AMDF_TESTS_MOCK_ENGINE_BENCH_H_
#define AMDF_TESTS_MOCK_ENGINE_BENCH_H_

#include <stdio.h>
#include <stdlib.h>

#include "../../engine/all.c"

// Device addresses. Memory resolves a page at a time, as a reservation's would.
enum {
  PAGE = 4096,
  DATA = 0x10000,
  SIGNALS = DATA + 4 * PAGE,
  READ_ONLY = SIGNALS + PAGE,
  CODE = READ_ONLY + PAGE,
  IMAGE = CODE + PAGE,
  UNMAPPED = IMAGE + 2 * PAGE,
  // A second address for DATA's first page.
  ALIAS = 0x80000,
  DESCRIPTOR = IMAGE + 0x440,
  // Two places for a PDI. The second is a window, since each must be a multiple of 32 KiB.
  PDI = IMAGE + PAGE,
  OTHER_PDI = 0x88000,
  OTHER_PDI_BACKING = PDI + 0x400,
  RING_BYTES = 256,
};

static const char* const kRules[] = {MOCK_ENGINE_RULES};
enum { RULE_COUNT = sizeof kRules / sizeof *kRules };

static struct {
  mock_engine_t engine;
  mock_array_t array;
  bool has_stand_in, design_fails;
  uint32_t designs_finished, resolves;
  _Alignas(64) uint8_t memory[UNMAPPED - DATA];
  _Alignas(64) uint32_t ring[RING_BYTES / 4];
  uint64_t read_index, write_index;
  uint64_t ticks, bytes_written;
  uint32_t timer_ids[8], timer_count;
  uint32_t violations, dispatches;
  const char* rule;
  mock_engine_dispatch_t dispatch;
  uint32_t first_argument;
  mock_engine_kernel_result_t kernel_result;
} bench;

// Where a PDI starts among the dwords of a fuzzing input.
enum { PDI_SEED_AT = 512 };

// How a fuzzing input starts. Dwords follow, which fill both the ring and the command buffer.
typedef struct bench_settings_t {
  uint8_t kind, format_features, gfx_major, gfx_minor, xcc_count, from_buffer, read_index,
      published;
  // One byte of the code object is replaced, for the symbol search.
  uint16_t damage_offset;
  uint8_t damage, dispatch_timestamps;
} bench_settings_t;

static bool rule_seen[RULE_COUNT];

static inline void* at(uint64_t address) { return bench.memory + (address - DATA); }
static inline uint32_t* dword(uint64_t address) { return at(address); }
static inline uint64_t* qword(uint64_t address) { return at(address); }

static uint64_t bench_resolve(void* context, uint64_t address, uint64_t length, uint32_t access,
                              void** out_bytes) {
  (void)context;
  // One descriptor can repeat the same rows billions of times, which a fuzzer would take for a
  // hang.
  if (++bench.resolves > 1000000) return 0;
  if (address - ALIAS < PAGE) address -= ALIAS - DATA;
  if (address - OTHER_PDI < 0x400) address -= OTHER_PDI - OTHER_PDI_BACKING;
  if (address < DATA || address >= UNMAPPED) return 0;
  if (access & MOCK_ENGINE_WRITE && address >= READ_ONLY) return 0;
  if (access & MOCK_ENGINE_EXECUTE && address < CODE) return 0;
  *out_bytes = at(address);
  const uint64_t left = PAGE - address % PAGE;
  return length < left ? length : left;
}

static void bench_wrote(void* context, uint64_t address, uint64_t length) {
  (void)context, (void)address;
  bench.bytes_written += length;
}

static uint64_t bench_clock(void* context) {
  (void)context;
  return bench.ticks += UINT64_C(1) << 32;
}

static bool bench_record_timer(void* context, uint32_t id, uint64_t ticks) {
  (void)context, (void)ticks;
  if (bench.timer_count == 8) return false;
  bench.timer_ids[bench.timer_count++] = id;
  return true;
}

static mock_engine_kernel_result_t bench_run_kernel(void* context,
                                                    const mock_engine_dispatch_t* dispatch) {
  (void)context;
  if (strcmp(dispatch->name, "vadd") != 0) return MOCK_ENGINE_KERNEL_UNKNOWN;
  ++bench.dispatches;
  bench.dispatch = *dispatch;
  if (dispatch->kernarg_bytes >= 4) memcpy(&bench.first_argument, dispatch->kernarg, 4);
  return bench.kernel_result;
}

static bool bench_has_stand_in(void* context, const array_pdi_t* pdi) {
  (void)context, (void)pdi;
  return bench.has_stand_in;
}

static bool bench_note_transfer(void* context, uint64_t address, uint64_t length, uint32_t access,
                                uint32_t order) {
  (void)context, (void)order;
  const uint64_t end = access & MOCK_ENGINE_WRITE ? READ_ONLY : UNMAPPED;
  return address >= DATA && address + length <= end;
}

static bool bench_finish_design(void* context, const array_pdi_t* pdi) {
  (void)context, (void)pdi;
  ++bench.designs_finished;
  return !bench.design_fails;
}

static void bench_violation(void* context, const char* rule, const char* message) {
  (void)context;
  ++bench.violations;
  bench.rule = rule;
  for (int i = 0; i < RULE_COUNT; ++i) {
    if (strcmp(rule, kRules[i]) != 0) continue;
    rule_seen[i] = true;
    return;
  }
  fprintf(stderr, "MOCK_ENGINE_RULES lacks %s (%s)\n", rule, message);
  abort();
}

// Loads the smallest image that has a kernel "vadd" with 16 bytes of arguments.
static inline void bench_load_image(void) {
  const image_header_t header = {.identity = "\177ELF\2\1",
                                 .machine = 224,
                                 .segments_offset = 0x40,
                                 .segment_bytes = 56,
                                 .segment_count = 1};
  const image_segment_t dynamic = {.type = 2, .address = 0x1800, .file_bytes = 64};
  const uint64_t tags[] = {6, 0x100, 5, 0x148, 10, 14, 0, 0};
  const image_symbol_t symbols[] = {
      {0}, {.name = 1, .address = 0x1000}, {.name = 6, .address = 0x440, .bytes = 64}};
  memcpy(at(IMAGE), &header, sizeof header);
  memcpy(at(IMAGE + 0x40), &dynamic, sizeof dynamic);
  memcpy(at(IMAGE + 0x100), symbols, sizeof symbols);
  memcpy(at(IMAGE + 0x148), "\0vadd\0vadd.kd", 14);
  memcpy(at(IMAGE + 0x1800), tags, sizeof tags);
  *dword(DESCRIPTOR + 8) = 16;
  *qword(DESCRIPTOR + 16) = 0x1000 - 0x440;
}

static inline void bench_reset(mock_engine_config_t config) {
  const mock_engine_host_t host = {NULL,
                                   bench_resolve,
                                   bench_wrote,
                                   bench_clock,
                                   bench_record_timer,
                                   bench_run_kernel,
                                   bench_violation,
                                   bench_has_stand_in,
                                   bench_note_transfer,
                                   bench_finish_design};
  memset(&bench, 0, sizeof bench);
  config.array = &bench.array;
  mock_engine_init(&bench.engine, &host, &config);
  bench_load_image();
  for (uint64_t signal = SIGNALS; signal < SIGNALS + 256; signal += 64) {
    qword(signal)[0] = qword(signal)[1] = 1;
  }
}

// These two step until the engine stops progressing.

static inline mock_step_t bench_run_ring(void) {
  mock_step_t step;
  do {
    step = mock_engine_step_ring(&bench.engine, bench.ring, RING_BYTES, &bench.read_index,
                                 bench.write_index);
  } while (step == MOCK_STEP_PROGRESSED);
  return step;
}

static inline mock_step_t bench_run_buffer(uint64_t address, uint64_t bytes) {
  mock_step_t step;
  uint64_t offset = 0;
  do {
    step = mock_engine_step_buffer(&bench.engine, address, bytes, &offset);
  } while (step == MOCK_STEP_PROGRESSED);
  return step;
}

#endif  // AMDF_TESTS_MOCK_ENGINE_BENCH_H_
