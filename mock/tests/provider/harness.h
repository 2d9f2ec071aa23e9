// A client of the mock that uses only its public headers, with each test in a world of its own.
#ifndef AMDF_MOCK_TESTS_HARNESS_H_
#define AMDF_MOCK_TESTS_HARNESS_H_

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "../../api/declarations.h"
#include "amdf/amdf.h"
#include "amdf/gpu.h"
#include "amdf/observation.h"
#include "amdf/xdna.h"
#include "amdf_mock.h"

#if AMDF_MOCK_ABI >= 12
#define NO_RELEASE_INFO , NULL
#else
#define NO_RELEASE_INFO
#endif

#define PAGE UINT64_C(4096)
#define READ_WRITE ((uint32_t)(AMDF_MEMORY_ACCESS_READ | AMDF_MEMORY_ACCESS_WRITE))
#define ALL_ACCESS (READ_WRITE | AMDF_MEMORY_ACCESS_EXECUTE)
#define API(code) ((amdf_status_t)AMDF_STATUS_CODE_##code)
#define NATIVE(domain, code) ((amdf_status_t)AMDF_STATUS_DOMAIN_##domain << 32 | (code))
#define HEADER(kind, name) .type = AMDF_STRUCTURE_TYPE_##kind, .structure_size = sizeof(name)
#define ADDRESS_WORDS(address) (uint32_t)(address), (uint32_t)((address) >> 32)

// A test passes if it leaves no violation unexpected and, unless it says so, no live object.
#define TEST(name, options)                                        \
  static void name(void);                                          \
  __attribute__((constructor)) static void register_##name(void) { \
    register_test(#name, options, name);                           \
  }                                                                \
  static void name(void)

#define EQUAL(actual, expected) \
  check_equal((uint64_t)(actual), (uint64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), true)
#define OK(call) EQUAL(call, AMDF_STATUS_OK)
// Requires that the next violation is of `rule`.
#define TRIPPED(rule) check_tripped(rule, __FILE__, __LINE__)

void register_test(const char* name, const char* options, void (*run)(void));
void check_equal(uint64_t actual, uint64_t expected, const char* text, const char* file, int line);
amdf_mock_violation_t check_tripped(const char* rule, const char* file, int line);

extern const amdf_api_t* core;
extern const amdf_gpu_api_t* gpu_api;
extern const amdf_xdna_api_t* xdna_api;
extern const amdf_mock_api_t* mock;
extern amdf_mock_world_t* world;

// The test's instance, its system scope, and a device on its first GPU and NPU where it has them.
// What is not null afterwards is destroyed, unless the contract demands a leak.
extern amdf_instance_t* instance;
extern amdf_memory_scope_t* system_scope;
extern amdf_endpoint_t *gpu_endpoint, *npu_endpoint;
extern amdf_device_t *gpu, *npu;

amdf_status_t create_instance(amdf_allocator_t allocator, amdf_instance_t** out_instance);
void open_machine(void);
void close_machine(void);
amdf_mock_counts_t counts(void);
void configure(const char* options);
void inject(const char* faults);
void trigger(const char* events);

typedef struct request_t {
  // The system scope and one page by default.
  amdf_memory_scope_t* scope;
  uint32_t profile;
  uint64_t length;
  amdf_device_t* devices[2];
  // READ_WRITE by default.
  amdf_memory_access_t access;
  amdf_memory_flags_t flags, access_flags;
  void* pages;
} request_t;

typedef struct buffer_t {
  amdf_memory_t* memory;
  amdf_host_mapping_t* view;
  uint8_t* bytes;
  // The part of the memory that `bytes` points to.
  uint64_t offset, length;
  // For the first device.
  uint64_t address;
} buffer_t;

amdf_status_t try_create(request_t request, amdf_memory_t** out_memory);
buffer_t map_buffer(amdf_memory_t* memory);
buffer_t create_buffer(request_t request);
void destroy_buffer(buffer_t buffer);
void flush(buffer_t buffer);
void invalidate(buffer_t buffer);
bool is_filled(const uint8_t* bytes, uint64_t length, uint8_t value);

// For the host, when `device` is NULL.
amdf_memory_reservation_t* reserve(amdf_device_t* device, uint64_t length, uint64_t* out_address);
// Detaches the range, when `memory` is NULL. The range holds the start of `previous`, or is a hole.
amdf_status_t rebind(amdf_memory_reservation_t* reservation, uint64_t target, uint64_t length,
                     amdf_memory_t* previous, amdf_memory_t* memory);

typedef struct ring_t {
  amdf_user_queue_t* queue;
  amdf_user_queue_mapping_t* mapping;
  amdf_user_queue_mapping_info_t info;
  uint64_t index;
  bool skips_flush;
} ring_t;

ring_t create_ring(amdf_queue_command_type_t type);
void publish(ring_t* ring, const uint32_t* words, uint64_t count);
// Each of these publishes an SDMA packet within the cache work it needs.
void publish_copy(ring_t* ring, uint64_t target, uint64_t source, uint32_t length);
void publish_fill(ring_t* ring, uint64_t target, uint8_t value, uint32_t length);
amdf_status_t drain(const ring_t* ring);
void destroy_ring(ring_t ring);

typedef struct job_t {
  amdf_xdna_context_t* context;
  amdf_memory_scope_t* scope;
  amdf_kernel_queue_t* queue;
  buffer_t instructions, results;
  amdf_xdna_result_buffer_binding_t binding;
} job_t;

// An NPU context with a flushed stream of `timers` markers, whose ids count from 1, and a cleared
// result buffer that is not attached yet.
job_t create_job(uint32_t timers);
uint64_t submit(const job_t* job);
amdf_status_t await(const job_t* job, uint64_t point);
void destroy_job(job_t job);

#endif  // AMDF_MOCK_TESTS_HARNESS_H_
