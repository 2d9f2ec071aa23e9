// Updates that replace parts of earlier bindings, against a table of what each page should show.
#include "harness.h"

// Newer ABIs make an update name what it replaces, so it cannot span several bindings.
#if !AMDF_MOCK_HAS_PREVIOUS_MEMORY
enum { TARGET_PAGES = 96, SOURCE_PAGES = 12, UPDATES = 100, SAMPLE = 4 };

static uint32_t random_below(uint64_t* state, uint32_t bound) {
  *state = *state * UINT64_C(6364136223846793005) + 1442695040888963407;
  return (uint32_t)(*state >> 33) % bound;
}

TEST(overlapping_updates_leave_the_right_pages_bound, "") {
  const buffer_t source =
      create_buffer((request_t){.devices = {gpu},
                                .length = SOURCE_PAGES * PAGE,
                                .access_flags = AMDF_MEMORY_FLAG_MAPPING_SOURCE});
  const buffer_t seen = create_buffer((request_t){.devices = {gpu}});
  for (int page = 0; page < SOURCE_PAGES; ++page) source.bytes[page * PAGE] = (uint8_t)(page + 1);
  uint64_t address, state = 1;
  amdf_memory_reservation_t* reservation = reserve(gpu, TARGET_PAGES * PAGE, &address);
  ring_t ring = create_ring(AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA);
  // The first byte of each page, or 0 for a hole.
  uint8_t expected[TARGET_PAGES] = {0};

  for (int update = 0; update < UPDATES; ++update) {
    const uint32_t count = 1 + random_below(&state, SOURCE_PAGES);
    const uint32_t first = random_below(&state, TARGET_PAGES - count + 1);
    const bool binds = random_below(&state, 4) != 0;
    OK(rebind(reservation, first * PAGE, count * PAGE, NULL, binds ? source.memory : NULL));
    for (uint32_t i = 0; i < count; ++i) expected[first + i] = binds ? (uint8_t)(i + 1) : 0;

    memset(seen.bytes, 0, TARGET_PAGES * SAMPLE);
    for (uint32_t page = 0; page < TARGET_PAGES; ++page) {
      if (!expected[page]) continue;
      publish_copy(&ring, seen.address + page * SAMPLE, address + page * PAGE, SAMPLE);
      OK(drain(&ring));
    }
    for (uint32_t page = 0; page < TARGET_PAGES; ++page) {
      EQUAL(seen.bytes[page * SAMPLE], expected[page]);
    }
  }
  // Had any piece survived its removal, destroying the source would break a rule.
  for (uint32_t page = 0; page < TARGET_PAGES; ++page) {
    if (expected[page]) OK(rebind(reservation, page * PAGE, PAGE, NULL, NULL));
  }
  destroy_buffer(source);
  destroy_ring(ring);
  OK(core->memory_reservation_destroy(reservation));
  destroy_buffer(seen);
}
#endif
