// Options, faults, the call log, table variants and the environment.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"

typedef bool (*text_control_t)(amdf_mock_world_t*, const char*, amdf_mock_text_t*);

static bool refuses(text_control_t control, const char* text, const char* message_part) {
  amdf_mock_text_t error;
  return !control(world, text, &error) && strstr(error.text, message_part);
}

TEST(bad_text_is_explained_and_changes_nothing, "") {
  CHECK(refuses(mock->configure, "memory_capacity=0,colour=red", "unknown option 'colour'"));
  CHECK(refuses(mock->configure, "counter_bits=65", "from 0 to 64, not '65'"));
  CHECK(refuses(mock->configure, "locked_memory=99999999999999999999", "takes a number"));
  CHECK(refuses(mock->configure, "lies=null_handles+\x1b", "'?'; expected one of null_handles"));
  CHECK(refuses(mock->configure, "machine=none", "while an instance lives"));
  CHECK(refuses(mock->inject, "*=busy memory_create=busy", "unknown entry 'memory_create'"));
  CHECK(refuses(mock->inject, "*@0=busy", "the first call is 1"));
  CHECK(refuses(mock->inject, "*=errno:0x100000000", "32-bit"));
  CHECK(refuses(mock->inject, "*", "ENTRY[@N[+]]=STATUS"));
  CHECK(refuses(mock->trigger, "device_loss,hold=2", "hold takes no value"));
  CHECK(refuses(mock->trigger, "device_loss=2", "endpoint 2"));
  destroy_buffer(create_buffer((request_t){.devices = {gpu}}));
}

TEST(faults_count_calls_and_show_in_the_log, "") {
  amdf_gpu_device_info_t info = {HEADER(GPU_DEVICE_INFO, info)};
  amdf_memory_t* memory = NULL;
  const uint64_t start = counts().calls;
  inject("*@2=0x700000009 core.memory_create@1+=errno:12");
  OK(gpu_api->device_query_info(gpu, &info));
  EQUAL(gpu_api->device_query_info(gpu, &info), 0x700000009);
  OK(gpu_api->device_query_info(gpu, &info));
  for (int i = 0; i < 2; ++i) EQUAL(try_create((request_t){0}, &memory), NATIVE(ERRNO, ENOMEM));
  CHECK(memory == NULL);
  mock->clear_faults(world);
  EQUAL(counts().faults_fired, 3);

  amdf_mock_call_t call;
  uint64_t count;
  CHECK(mock->query_call(world, start + 1, &call) && !strcmp(call.entry, "gpu.device_query_info"));
  CHECK(call.injected && call.status == 0x700000009 && call.object == (uintptr_t)gpu);
  CHECK(mock->query_call_count(world, "core.memory_create", &count) && count == 2);
  for (int i = 0; i < 65536; ++i) OK(gpu_api->device_query_info(gpu, &info));
  CHECK(!mock->query_call(world, start + 4, &call) && mock->query_call(world, start + 5, &call));
  CHECK(!mock->query_call(world, counts().calls, &call));
}

TEST(every_slot_has_a_name, "machine=none") {
  uint32_t count = 0;
  while (mock->entry_name(count)) ++count;
  const uint32_t newer_core =
      (AMDF_MOCK_ABI >= 14) + AMDF_MOCK_HAS_SCOPE_CAPACITY + AMDF_MOCK_HAS_DEVICE_PLACEMENT;
  const uint32_t newer_extensions = 2 * AMDF_MOCK_HAS_QUEUE_STOP + AMDF_MOCK_HAS_ROCJITSU;
  EQUAL(count, 77 + newer_core + newer_extensions);
  EQUAL((core->structure_size + gpu_api->structure_size + xdna_api->structure_size - 24) / 8 + 2,
        count - newer_extensions);
}

TEST(table_variants, "machine=none") {
  const amdf_api_t* api = NULL;
  const void* table = NULL;
  configure("abi=99 core_slots=7 null_slots=core.endpoint_open gpu_extension=1 xdna_extension=0");
  EQUAL(amdf_query_api(AMDF_MOCK_ABI, AMDF_MOCK_ABI, &api), API(VERSION_MISMATCH));
  OK(amdf_query_api(1, 100, &api));
  CHECK(api->abi_version == 99 && api->structure_size == 64);
  CHECK(api->endpoint_enumerate && !api->endpoint_open);
  int pipe_ends[2];
  OK(pipe(pipe_ends));
  CHECK(write(pipe_ends[1], (const char*)api + 64, 1) < 0 && errno == EFAULT);
  OK(close(pipe_ends[0]) | close(pipe_ends[1]));

  EQUAL(api->query_extension(AMDF_EXTENSION_XDNA, 1, 2, &table), API(UNSUPPORTED));
  EQUAL(api->query_extension(AMDF_EXTENSION_GPU, 2, 2, &table), API(VERSION_MISMATCH));
  OK(api->query_extension(AMDF_EXTENSION_GPU, 1, 2, &table));
  EQUAL(((const amdf_gpu_api_t*)table)->structure_size, 56);

  amdf_memory_profile_t profile = {HEADER(MEMORY_PROFILE, profile)};
  profile.structure_size = 528;
  configure("second_memory_shape");
  EQUAL(core->memory_scope_query_device_profile(system_scope, 0, 0, NULL, &profile, NULL),
        API(INVALID_ARGUMENT));
}

TEST(lies_reach_the_client, "") {
  const buffer_t buffer = create_buffer((request_t){0});
  amdf_host_mapping_info_t view = {HEADER(HOST_MAPPING_INFO, view)};
  amdf_endpoint_info_t endpoint = {HEADER(ENDPOINT_INFO, endpoint)};
  amdf_memory_t* memory = buffer.memory;
  configure("lies=null_handles+null_pointers+short_mappings");
  OK(try_create((request_t){0}, &memory));
  OK(core->host_mapping_query_info(buffer.view, &view));
  CHECK(!memory && !view.pointer && view.byte_length == PAGE / 2);
  configure("lies=absurd_counts+unterminated_names+unknown_values");
  OK(core->endpoint_query_info(gpu_endpoint, &endpoint));
  CHECK(endpoint.queue_family_count == UINT32_MAX && endpoint.engine_kind > AMDF_ENGINE_KIND_XDNA);
  CHECK(!memchr(endpoint.name, 0, sizeof endpoint.name));
  destroy_buffer(buffer);
}

TEST(machines_have_their_endpoints, "machine=none") {
  static const uint32_t expected[] = {2, 2, 1, 1, 8, 2, 0};
  close_machine();
  for (uint32_t i = 0; i < 7; ++i) {
    char options[128] = "odd_endpoints=flags+long_name machine=";
    amdf_endpoint_summary_t summaries[16];
    uint32_t count;
    configure(strcat(options, mock->machine_name(i)));
    OK(create_instance((amdf_allocator_t){0}, &instance));
    OK(core->endpoint_enumerate(instance, 16, summaries, &count));
    EQUAL(count, expected[i] + 2);
    CHECK(!memchr(summaries[count - 1].name, 0, AMDF_ENDPOINT_NAME_CAPACITY));
    close_machine();
  }
  CHECK(!mock->machine_name(7));
}

TEST(clock_samples_are_bracketed_and_wrap, "machine=rx7900xtx counter_bits=36") {
  const amdf_observation_api_t* observation = NULL;
  amdf_observation_clock_sample_t sample;
  uint64_t before;
  OK(core->query_extension(AMDF_EXTENSION_OBSERVATION, 1, 1, (const void**)&observation));
  configure("clock_start=0x1000000005");
  OK(observation->query_host_clock(&before));
  OK(gpu_api->device_query_clock_sample(gpu, 0, &sample));
  CHECK(before <= sample.host.before && sample.host.before <= sample.host.timestamp);
  CHECK(sample.host.timestamp <= sample.host.after);
  CHECK(sample.timestamp >= 5 && sample.timestamp >> 36 == 0);
  configure("gpu_clock_hz=0");
  EQUAL(gpu_api->device_query_clock_sample(gpu, 0, &sample), API(UNSUPPORTED));
}

TEST(without_a_selection_the_environment_decides, "machine=none") {
  amdf_instance_t* own;
  uint32_t count;
  mock->world_select(NULL);
  OK(setenv("AMDF_MOCK_MACHINE", "mi300x-8", 1));
  OK(setenv("AMDF_MOCK_OPTIONS", "odd_endpoints=flags", 1));
  OK(setenv("AMDF_MOCK_FAULTS", "core.instance_create=errno:13", 1));
  EQUAL(create_instance((amdf_allocator_t){0}, &own), NATIVE(ERRNO, EACCES));
  OK(create_instance((amdf_allocator_t){0}, &own));
  OK(core->endpoint_enumerate(own, 0, NULL, &count));
  EQUAL(count, 9);
  amdf_mock_world_t* own_world = mock->instance_world(own);
  CHECK(own_world && own_world != world);
  OK(core->instance_destroy(own));
  amdf_mock_counts_t own_counts;
  mock->query_counts(own_world, &own_counts);
  CHECK(own_counts.calls == 4 && own_counts.live_objects == 0);
  mock->world_release(own_world);
  OK(unsetenv("AMDF_MOCK_MACHINE") | unsetenv("AMDF_MOCK_OPTIONS") | unsetenv("AMDF_MOCK_FAULTS"));
}
