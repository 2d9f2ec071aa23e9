// How the engines' tests state a case. With `seed_folder` set, each is also saved for fuzz.c.
#ifndef AMDF_TESTS_MOCK_ENGINE_CASES_H_
#define AMDF_TESTS_MOCK_ENGINE_CASES_H_

#include "bench.h"

static int failures;

static inline void check(bool holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last rule: %s)\n", line, text, bench.rule ? bench.rule : "none");
  ++failures;
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CLEAN(run) CHECK((run) == MOCK_STEP_IDLE && bench.violations == 0)
#define TRIPS(run, step, name) \
  CHECK((run) == MOCK_STEP_##step && bench.violations == 1 && strcmp(bench.rule, name) == 0)
#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / 4

static const char* seed_folder;

static inline void save_seed(const uint32_t* words, size_t count) {
  static int seeds;
  if (!seed_folder) return;
  char path[4096];
  snprintf(path, sizeof path, "%s/seed-%d-%d", seed_folder, bench.engine.config.kind, seeds++);
  const mock_engine_config_t* config = &bench.engine.config;
  const bench_settings_t settings = {
      .kind = config->kind,
      .format_features = (uint8_t)config->format_features,
      .gfx_major = (uint8_t)(config->gfx_major - 9),
      .published = config->kind == MOCK_ENGINE_AQL ? 1 : 64,
      .from_buffer = 1,
  };
  FILE* file = fopen(path, "wb");
  CHECK(file && fwrite(&settings, sizeof settings, 1, file) == 1 &&
        fwrite(words, 4, count, file) == count && fclose(file) == 0);
}

// Appends to the ring, wrapping blindly, and runs it.
static inline mock_step_t publish(const uint32_t* words, size_t count) {
  save_seed(words, count);
  const mock_engine_kind_t kind = bench.engine.config.kind;
  const bool is_aql = kind == MOCK_ENGINE_AQL;
  const uint64_t first = is_aql                     ? 16 * bench.write_index
                         : kind == MOCK_ENGINE_SDMA ? bench.write_index / 4
                                                    : bench.write_index;
  for (size_t i = 0; i < (is_aql ? 16 : count); ++i) {
    bench.ring[(first + i) % (RING_BYTES / 4)] = i < count ? words[i] : 0;
  }
  bench.write_index += is_aql ? 1 : kind == MOCK_ENGINE_SDMA ? 4 * count : count;
  return bench_run_ring();
}

static inline uint32_t place(const uint32_t* words, size_t count) {
  save_seed(words, count);
  memcpy(at(CODE), words, 4 * count);
  return (uint32_t)count;
}

#define RING(...) publish(WORDS(__VA_ARGS__))
#define BUFFER(...) bench_run_buffer(CODE, 4 * place(WORDS(__VA_ARGS__)))
#define ON(config, run) (bench_reset(config), run)
#define REFUSED(config, name, ...) TRIPS(ON(config, BUFFER(__VA_ARGS__)), BAD_PACKET, name)

// The exit status of a program that must have tripped all XDNA rules, or all others.
static inline int conclude(bool of_xdna) {
  for (int i = 0; i < RULE_COUNT; ++i) {
    if ((strncmp(kRules[i], "xdna-", 5) == 0) == of_xdna) check(rule_seen[i], kRules[i], __LINE__);
  }
  return failures != 0;
}

#endif  // AMDF_TESTS_MOCK_ENGINE_CASES_H_
