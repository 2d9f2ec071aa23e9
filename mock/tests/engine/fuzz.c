// A libFuzzer target for the decoders and executors. `fuzz` in this folder runs it.
#include "bench.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bench_settings_t settings;
  if (size < sizeof settings || size > PAGE) return -1;
  memcpy(&settings, data, sizeof settings);
  const mock_engine_kind_t kind = settings.kind % 4;
  bench_reset((mock_engine_config_t){
      .kind = kind,
      .format_features = settings.format_features,
      .gfx_major = 9 + settings.gfx_major % 4,
      .gfx_minor = settings.gfx_minor % 6,
      .xcc_count = 1 + settings.xcc_count % 8,
      .shader_engine_count = 2,
      .scratch_bytes_per_workitem = 16,
      .dispatch_timestamps = settings.dispatch_timestamps % 2,
      .column_count = 8,
      .loads_pdis = true,
  });
  const size_t bytes = (size - sizeof settings) & ~(size_t)3;
  memcpy(at(CODE), data + sizeof settings, bytes);
  memcpy(bench.ring, at(CODE), RING_BYTES);
  // A called buffer would otherwise hold nothing but its own call.
  if (kind == MOCK_ENGINE_AQL) memmove(at(CODE), at(CODE + 64), PAGE - 64);
  // The second half of a long input is a PDI, for the stream in the first to load.
  const size_t stream_bytes =
      kind == MOCK_ENGINE_XDNA && bytes > PDI_SEED_AT ? *dword(CODE + 12) % PDI_SEED_AT : bytes;
  if (stream_bytes != bytes) memcpy(at(PDI), at(CODE + PDI_SEED_AT), bytes - PDI_SEED_AT);
  *(uint8_t*)at(IMAGE + settings.damage_offset % (2 * PAGE)) ^= settings.damage;

  bench.read_index = kind == MOCK_ENGINE_SDMA ? settings.read_index & ~3 : settings.read_index;
  bench.write_index = bench.read_index + settings.published;
  const bool from_buffer =
      kind == MOCK_ENGINE_XDNA || (kind != MOCK_ENGINE_AQL && settings.from_buffer % 2);
  const mock_step_t step = from_buffer ? bench_run_buffer(CODE, stream_bytes) : bench_run_ring();
  const bool failed = step == MOCK_STEP_PAGE_FAULT || step == MOCK_STEP_BAD_PACKET;
  const bool timers_full = bench.timer_count == 8;
  if (failed && bench.violations == 0 && !timers_full) abort();
  if (bench.read_index > bench.write_index) abort();
  return 0;
}
