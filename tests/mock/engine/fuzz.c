// A libFuzzer target for the decoders and executors. `fuzz` in this folder runs it.
//
// The input is 8 bytes of settings and then dwords, which fill the ring and the command buffer.
#include "bench.h"

// Random 64-bit addresses never hit memory, so some dwords stand for interesting ones.
static uint32_t steer(uint32_t word) {
  const uint32_t addresses[] = {DATA, SIGNALS, READ_ONLY, CODE, IMAGE, DESCRIPTOR, UNMAPPED, ALIAS};
  return word >> 24 == 0x7f ? addresses[word >> 16 & 7] + (uint32_t)(int16_t)word : word;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  enum { SETTINGS = 8 };
  if (size < SETTINGS || size > PAGE) return -1;
  const mock_engine_kind_t kind = data[0] & 3;
  bench_reset((mock_engine_config_t){
      .kind = kind,
      .format_features = data[1],
      .gfx_major = 9 + (data[2] & 3),
      .gfx_minor = data[2] & 4 ? 5 : 0,
      .xcc_count = 1 + (data[3] & 7),
      .scratch_bytes_per_workitem = data[3] & 0xf0,
      .dispatch_timestamps = data[2] & 8,
      .column_count = 8,
  });
  const size_t count = (size - SETTINGS) / 4;
  const size_t ring_dwords = RING_BYTES / 4;
  for (size_t i = 0; i < count; ++i) {
    uint32_t word;
    memcpy(&word, data + SETTINGS + 4 * i, 4);
    dword(CODE)[i] = steer(word);
    if (i < ring_dwords) bench.ring[i] = steer(word);
  }
  // Damage the code object, for the symbol search.
  if (data[0] & 8) *(uint8_t*)at(IMAGE + (data[6] | (data[0] & 16) << 4)) = data[7];
  if (data[0] & 32) *(uint8_t*)at(IMAGE + 0x1800 + data[6] % 64) = data[7];

  bench.read_index = kind == MOCK_ENGINE_SDMA ? data[4] & ~3 : data[4];
  bench.write_index = bench.read_index + data[5];
  const bool from_buffer = kind == MOCK_ENGINE_XDNA || (kind != MOCK_ENGINE_AQL && data[0] & 4);
  const mock_step_t step = from_buffer ? bench_run_buffer(CODE, 4 * count) : bench_run_ring();
  const bool failed = step == MOCK_STEP_PAGE_FAULT || step == MOCK_STEP_BAD_PACKET;
  const bool timers_full = bench.timer_count == 8;
  if (failed && bench.violations == 0 && !timers_full) abort();
  if (bench.read_index > bench.write_index) abort();
  return 0;
}
