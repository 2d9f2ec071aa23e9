// Copies on an engine that is broken on purpose.
#include "execute.h"

// A copy longer than the first can leave so many bytes as the second for later.
enum { DEFECT_LONG_COPY_BYTES = 4096, DEFECT_LATE_BYTES = 64 };

static mock_step_t defect_land_late_copy(mock_engine_t* engine) {
  const mock_engine_copy_t late = engine->state.late_copy;
  engine->state.late_copy.bytes = 0;
  return engine_copy(engine, late.target, late.source, late.bytes);
}

MOCK_INTERNAL mock_step_t engine_run_copy(mock_engine_t* engine, uint64_t target, uint64_t source,
                                          uint64_t bytes) {
  const mock_engine_defects_t* defects = &engine->config.defects;
  if (defects->caches_go_stale) {
    const mock_engine_copy_t last = engine->state.last_copy;
    engine->state.last_copy = (mock_engine_copy_t){target, source, bytes};
    if (last.target == target && last.source == source && last.bytes == bytes) {
      return MOCK_STEP_PROGRESSED;
    }
  }
  if (!defects->copies_overtake && !defects->completes_early) {
    return engine_copy(engine, target, source, bytes);
  }
  // The last packet of a long copy may itself be short.
  const mock_engine_copy_t late = engine->state.late_copy;
  const bool continues = late.bytes && target == late.target + late.bytes;
  const bool is_long = bytes > (continues ? DEFECT_LATE_BYTES : DEFECT_LONG_COPY_BYTES);
  const uint64_t now = is_long ? bytes - DEFECT_LATE_BYTES : bytes;
  if (!defects->copies_overtake) ENGINE_TRY(defect_land_late_copy(engine));
  ENGINE_TRY(engine_copy(engine, target, source, now));
  ENGINE_TRY(defect_land_late_copy(engine));
  engine->state.late_copy = (mock_engine_copy_t){target + now, source + now, bytes - now};
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL mock_step_t engine_finish_copies(mock_engine_t* engine) {
  if (!engine->state.late_copy.bytes || engine->config.defects.completes_early) {
    return MOCK_STEP_PROGRESSED;
  }
  return defect_land_late_copy(engine);
}
