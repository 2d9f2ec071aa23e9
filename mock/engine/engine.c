// The engines' entry points: ring and buffer cursors.
#include "execute.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the mock reads packets as host words, so it needs a little-endian host"
#endif

MOCK_INTERNAL void mock_engine_init(mock_engine_t* engine, const mock_engine_host_t* host,
                                    const mock_engine_config_t* config) {
  *engine = (mock_engine_t){.host = *host, .config = *config};
}

static mock_step_t engine_step_dwords(mock_engine_t* engine, const engine_stream_t* stream,
                                      uint32_t* out_dwords) {
  return engine->config.kind == MOCK_ENGINE_SDMA ? sdma_step(engine, stream, out_dwords)
                                                 : pm4_step(engine, stream, out_dwords);
}

static mock_step_t engine_step_aql_ring(mock_engine_t* engine, uint32_t* ring, uint64_t ring_bytes,
                                        uint64_t* read_index) {
  // Producers may reserve past the capacity, so the write index has no bound to check.
  const uint64_t slot = *read_index % (ring_bytes / AQL_PACKET_BYTES);
  bool retired = false;
  ENGINE_TRY(aql_step(engine, ring + slot * (AQL_PACKET_BYTES / 4), &retired));
  *read_index += retired;
  return MOCK_STEP_PROGRESSED;
}

static mock_step_t engine_check_publication(mock_engine_t* engine, uint64_t ring_bytes,
                                            uint64_t read_index, uint64_t write_index) {
  const bool is_pm4 = engine->config.kind == MOCK_ENGINE_PM4;
  const uint64_t capacity = is_pm4 ? ring_bytes / 4 - 1 : ring_bytes;
  if (write_index - read_index > capacity) {
    return engine_report(engine, "ring-overrun",
                         "write index %" PRIu64 " is not within %" PRIu64 " of read index %" PRIu64,
                         write_index, capacity, read_index);
  }
  if (write_index & (is_pm4 ? 7 : 3)) {
    return engine_report(engine, "ring-publication-misaligned",
                         "write index %" PRIu64 " is not a multiple of %s", write_index,
                         is_pm4 ? "8 dwords" : "4 bytes");
  }
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL mock_step_t mock_engine_step_ring(mock_engine_t* engine, void* ring,
                                                uint64_t ring_bytes, uint64_t* read_index,
                                                uint64_t write_index) {
  if (engine->config.kind == MOCK_ENGINE_AQL) {
    return *read_index < write_index ? engine_step_aql_ring(engine, ring, ring_bytes, read_index)
                                     : MOCK_STEP_IDLE;
  }
  if (*read_index == write_index) return MOCK_STEP_IDLE;
  ENGINE_TRY(engine_check_publication(engine, ring_bytes, *read_index, write_index));
  const unsigned dword_shift = engine->config.kind == MOCK_ENGINE_SDMA ? 2 : 0;
  const uint64_t position = (*read_index >> dword_shift) & (ring_bytes / 4 - 1);
  const uint64_t published = (write_index - *read_index) >> dword_shift;
  const uint64_t before_wrap = ring_bytes / 4 - position;
  const engine_stream_t stream = {
      .ring = (const uint32_t*)ring + position,
      .dwords = published < before_wrap ? published : before_wrap,
      .ends_at_wrap = published > before_wrap,
  };
  uint32_t dwords = 0;
  ENGINE_TRY(engine_step_dwords(engine, &stream, &dwords));
  *read_index += (uint64_t)dwords << dword_shift;
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL mock_step_t mock_engine_step_buffer(mock_engine_t* engine, uint64_t address,
                                                  uint64_t bytes, uint64_t* offset) {
  if (*offset >= bytes) return MOCK_STEP_IDLE;
  if (engine->config.kind == MOCK_ENGINE_XDNA) return txn_step(engine, address, bytes, offset);
  // Other programs run between two submissions, and nothing promises that registers survive that.
  if (*offset == 0 && engine->config.kind == MOCK_ENGINE_PM4) {
    memset(&engine->state.compute_registers, 0, sizeof engine->state.compute_registers);
  }
  const engine_stream_t stream = {.address = address + *offset, .dwords = (bytes - *offset) / 4};
  uint32_t dwords = 0;
  ENGINE_TRY(engine_step_dwords(engine, &stream, &dwords));
  *offset += 4 * (uint64_t)dwords;
  return *offset < bytes ? MOCK_STEP_PROGRESSED : engine_finish_copies(engine);
}
