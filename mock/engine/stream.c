// Fetches dwords from a ring or a command buffer.
#include "execute.h"

static inline mock_step_t engine_fetch_at(mock_engine_t* engine, const engine_stream_t* stream,
                                          uint64_t first, uint32_t* out, uint64_t count) {
  if (!stream->ring && !engine->config.trusting) {
    return engine_read(engine, stream->address + 4 * first, out, 4 * count, MOCK_ENGINE_EXECUTE);
  }
  const uint8_t* dwords =
      stream->ring ? (const void*)stream->ring : (void*)(uintptr_t)stream->address;
  for (uint64_t i = 0; i < count; ++i) memcpy(out + i, dwords + 4 * (first + i), 4);
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL inline mock_step_t engine_fetch(mock_engine_t* engine, const engine_stream_t* stream,
                                              uint32_t window[ENGINE_WINDOW_DWORDS]) {
  memset(window, 0, 4 * ENGINE_WINDOW_DWORDS);
  const uint64_t count =
      stream->dwords < ENGINE_WINDOW_DWORDS ? stream->dwords : ENGINE_WINDOW_DWORDS;
  return engine_fetch_at(engine, stream, 0, window, count);
}

MOCK_INTERNAL mock_step_t engine_fetch_dword(mock_engine_t* engine, const engine_stream_t* stream,
                                             uint64_t index, uint32_t* out) {
  return engine_fetch_at(engine, stream, index, out, 1);
}

MOCK_INTERNAL mock_step_t engine_check_fit(mock_engine_t* engine, const engine_stream_t* stream,
                                           uint32_t dwords, uint32_t header) {
  if (dwords <= stream->dwords) return MOCK_STEP_PROGRESSED;
  const engine_flaw_t straddles = {"ring-wrap-straddled", "it straddles the ring's wrap"};
  const engine_flaw_t truncated = {"packet-truncated", "it runs past the published dwords"};
  return engine_accept(engine, stream->ends_at_wrap ? straddles : truncated, header);
}

MOCK_INTERNAL mock_step_t engine_store_payload(mock_engine_t* engine, const engine_stream_t* stream,
                                               uint64_t target, uint64_t bytes) {
  const uint64_t prefix_dwords = 4;
  ENGINE_TRY(engine_check(engine, target, bytes, MOCK_ENGINE_WRITE));
  for (uint64_t i = 0; i < bytes / 4; ++i) {
    uint32_t value;
    ENGINE_TRY(engine_fetch_at(engine, stream, prefix_dwords + i, &value, 1));
    ENGINE_TRY(engine_store(engine, target + 4 * i, 4, value));
  }
  return MOCK_STEP_PROGRESSED;
}
