// Runs SDMA packets.
#include "execute.h"

// The vendor asks for no SDMA cache work on gfx11.5 system memory, although it offers the packet.
static bool sdma_needs_cache_work(const mock_engine_config_t* config) {
  const bool is_gfx115 = config->gfx_major == 11 && config->gfx_minor == 5;
  return config->format_features & SDMA_FEATURE_USER_GCR && !is_gfx115 &&
         !(config->format_features & SDMA_FEATURE_MEMORY_SCOPE);
}

static void sdma_track_caches(mock_engine_t* engine, sdma_op_t op) {
  mock_engine_state_t* state = &engine->state;
  if (!sdma_needs_cache_work(&engine->config)) return;
  switch (op) {
    case SDMA_COPY:
    case SDMA_COPY_RECT:
      if (!state->acquired) {
        engine_report(engine, "sdma-missing-acquire",
                      "a copy reads memory with no GCR acquire since the last wait");
      }
      state->acquired = true;
      state->unreleased_writes = true;
      break;
    case SDMA_WRITE:
    case SDMA_FILL:
    case SDMA_TIMESTAMP:
      state->unreleased_writes = true;
      break;
    case SDMA_FENCE:
      if (state->unreleased_writes) {
        engine_report(engine, "sdma-missing-release",
                      "a fence follows writes with no GCR release in between");
      }
      state->unreleased_writes = false;
      break;
    case SDMA_ACQUIRE:
      state->acquired = true;
      break;
    case SDMA_RELEASE:
      state->unreleased_writes = false;
      break;
    case SDMA_NOP:
    case SDMA_POLL:
      break;
  }
}

static mock_step_t sdma_copy_rect(mock_engine_t* engine, const sdma_packet_t* packet) {
  for (uint64_t z = 0; z < packet->slices; ++z) {
    for (uint64_t y = 0; y < packet->rows; ++y) {
      const uint64_t from = y * packet->source_pitch.row + z * packet->source_pitch.slice;
      const uint64_t to = y * packet->target_pitch.row + z * packet->target_pitch.slice;
      ENGINE_TRY(engine_copy(engine, packet->target + to, packet->source + from, packet->bytes));
    }
  }
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL mock_step_t sdma_step(mock_engine_t* engine, const engine_stream_t* stream,
                                    uint32_t* out_dwords) {
  uint32_t d[ENGINE_WINDOW_DWORDS];
  sdma_packet_t packet;
  ENGINE_TRY(engine_fetch(engine, stream, d));
  *out_dwords = sdma_packet_dwords(d);
  ENGINE_TRY(engine_check_fit(engine, stream, *out_dwords, d[0]));
  ENGINE_TRY(engine_accept(engine, sdma_decode(d, engine->config.format_features, &packet), d[0]));
  sdma_track_caches(engine, packet.op);
  switch (packet.op) {
    case SDMA_COPY:
      return engine_run_copy(engine, packet.target, packet.source, packet.bytes);
    case SDMA_COPY_RECT:
      return sdma_copy_rect(engine, &packet);
    case SDMA_WRITE:
      return engine_store_payload(engine, stream, packet.target, packet.bytes);
    case SDMA_FILL:
      return engine_fill(engine, packet.target, packet.value, packet.bytes);
    case SDMA_FENCE:
      ENGINE_TRY(engine_finish_copies(engine));
      return engine_store(engine, packet.target, 4, packet.value);
    case SDMA_TIMESTAMP:
      return engine_store(engine, packet.target, 8, engine->host.clock(engine->host.context));
    case SDMA_POLL:
      return engine_poll(engine, &packet.poll);
    case SDMA_NOP:
      // Padding goes in one step, so that a fence is never far ahead of the read index.
      while (*out_dwords < ENGINE_WINDOW_DWORDS && *out_dwords < stream->dwords &&
             !d[*out_dwords]) {
        ++*out_dwords;
      }
      break;
    case SDMA_ACQUIRE:
    case SDMA_RELEASE:
      break;
  }
  return MOCK_STEP_PROGRESSED;
}
