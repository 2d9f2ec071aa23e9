// usage: mock-tests [NAME]
//
// Runs every test and checks that each of the provider's rules was tripped, or runs one test.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../world/rules.h"
#include "harness.h"

const amdf_api_t* core;
const amdf_gpu_api_t* gpu_api;
const amdf_xdna_api_t* xdna_api;
const amdf_mock_api_t* mock;
amdf_mock_world_t* world;

static struct {
  const char *name, *options;
  void (*run)(void);
} tests[256];
static size_t test_count;
static const char* running = "main";
static uint64_t violations_seen;
// The provider's rules come first in the list, before those of the engines.
static bool tripped[MOCK_RULE_COUNT];

void register_test(const char* name, const char* options, void (*run)(void)) {
  CHECK(test_count < sizeof tests / sizeof tests[0]);
  tests[test_count].name = name;
  tests[test_count].options = options;
  tests[test_count++].run = run;
}

static void fail(void) {
  amdf_mock_violation_t violation;
  for (uint64_t i = violations_seen; world && mock->query_violation(world, i, &violation); ++i) {
    fprintf(stderr, "  violation %s in %s: %s\n", violation.rule, violation.call,
            violation.detail.text);
  }
  _Exit(1);
}

void check_equal(uint64_t actual, uint64_t expected, const char* text, const char* file, int line) {
  if (actual == expected) return;
  fprintf(stderr, "%s:%d: in %s: %s is %#" PRIx64 ", not %#" PRIx64 "\n", file, line, running, text,
          actual, expected);
  fail();
}

amdf_mock_violation_t check_tripped(const char* rule, const char* file, int line) {
  amdf_mock_violation_t violation;
  if (!mock->query_violation(world, violations_seen, &violation) || strcmp(violation.rule, rule)) {
    fprintf(stderr, "%s:%d: in %s: %s was not tripped\n", file, line, running, rule);
    fail();
  }
  ++violations_seen;
  for (uint32_t i = 0; i < MOCK_RULE_COUNT; ++i) tripped[i] |= !strcmp(mock->rule_name(i), rule);
  return violation;
}

amdf_mock_counts_t counts(void) {
  amdf_mock_counts_t now;
  mock->query_counts(world, &now);
  return now;
}

void configure(const char* options) { CHECK(mock->configure(world, options, NULL)); }
void inject(const char* faults) { CHECK(mock->inject(world, faults, NULL)); }
void trigger(const char* events) { CHECK(mock->trigger(world, events, NULL)); }

static const void* extension(amdf_extension_id_t id, uint32_t version) {
  const void* table = NULL;
  OK(core->query_extension(id, version, version, &table));
  return table;
}

static void run_test(size_t index) {
  running = tests[index].name;
  violations_seen = 0;
  world = mock->world_create(tests[index].options, NULL);
  CHECK(world);
  mock->world_select(world);
  open_machine();
  tests[index].run();
  if (counts().mandated_leaks == 0) close_machine();
  EQUAL(counts().violations, violations_seen);
  EQUAL(counts().live_objects, 0);
  if (counts().mandated_leaks == 0) EQUAL(counts().allocated_bytes, 0);
  mock->world_select(NULL);
  mock->world_release(world);
  world = NULL;
}

// Some rules are about calls and fields that older headers lack.
static bool can_be_broken(uint32_t rule) {
  if (rule == MOCK_RULE_RING_NOT_FLUSHED) return AMDF_MOCK_ABI >= 14;
  if (rule == MOCK_RULE_FALSE_PREVIOUS_BACKING) return AMDF_MOCK_HAS_PREVIOUS_MEMORY;
  if (rule == MOCK_RULE_PUBLISHED_AFTER_INACTIVATE) return AMDF_MOCK_HAS_QUEUE_STOP;
  return true;
}

int main(int argument_count, char** arguments) {
  OK(amdf_query_api(AMDF_MOCK_ABI, AMDF_MOCK_ABI, &core));
  mock = extension(AMDF_MOCK_EXTENSION, 1);
  gpu_api = extension(AMDF_EXTENSION_GPU, 2);
  xdna_api = extension(AMDF_EXTENSION_XDNA, 2);
  size_t passed = 0;
  for (size_t i = 0; i < test_count; ++i) {
    if (argument_count > 1 && strcmp(arguments[1], tests[i].name) != 0) continue;
    run_test(i);
    ++passed;
  }
  running = "main";
  CHECK(passed);
  for (uint32_t i = 0; argument_count == 1 && i < MOCK_RULE_COUNT; ++i) {
    if (tripped[i] || !can_be_broken(i)) continue;
    fprintf(stderr, "no test trips %s\n", mock->rule_name(i));
    return 1;
  }
  printf("%zu tests passed at ABI %d\n", passed, AMDF_MOCK_ABI);
  return 0;
}
