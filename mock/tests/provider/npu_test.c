// NPU queues, notifications, result buffers and the firmware trace.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "harness.h"

static amdf_kernel_queue_status_t cached_status(const job_t* job) {
  amdf_kernel_queue_status_t status = {HEADER(KERNEL_QUEUE_STATUS, status)};
  OK(core->kernel_queue_query_status(job->queue, &status));
  return status;
}

static void attach(const job_t* job) {
  OK(xdna_api->context_attach_result_buffer(job->context, &job->binding));
}

static void detach(const job_t* job) {
  OK(xdna_api->context_detach_result_buffer(job->context, &job->binding));
}

static void close_gpu(void) {
  OK(core->device_destroy(gpu));
  OK(core->endpoint_close(gpu_endpoint));
}

static void check_timers(bool stale_until_invalidated) {
  const job_t job = create_job(2);
  const amdf_xdna_timer_record_t* records = (void*)job.results.bytes;
  attach(&job);
  submit(&job);
  OK(await(&job, submit(&job)));
  invalidate(job.results);
  EQUAL(records[0].id, 0);
  OK(xdna_api->context_collect_result_buffer(job.context, &job.binding));
  EQUAL(records[0].id != 1, stale_until_invalidated);
  invalidate(job.results);
  for (uint32_t i = 0; i < 4; ++i) CHECK(records[i].id == i % 2 + 1 && records[i].timestamp.high);
  EQUAL(records[4].id, 0);
  detach(&job);
  destroy_job(job);
}

TEST(timers_append_and_show_after_collect_and_invalidate, "") { check_timers(true); }
TEST(timers_on_windows, "machine=strix-halo-windows") { check_timers(true); }
TEST(timers_in_fast_mode, "fast") { check_timers(false); }
TEST(timers_without_the_cache_model, "stale_memory=0") { check_timers(false); }

TEST(only_waits_and_refreshes_retire, "") {
  job_t job = create_job(0);
  const uint64_t point = submit(&job);
  mock->settle(world);
  EQUAL(cached_status(&job).retired_submission, 0);
  EQUAL(core->kernel_queue_destroy(job.queue), API(BUSY));
  destroy_buffer(job.instructions);
  job.instructions.memory = NULL;
  TRIPPED("memory-destroyed-in-use");
  OK(core->kernel_queue_wait(job.queue, point, 0, 0));
  EQUAL(cached_status(&job).retired_submission, point);
  OK(await(&job, point - 1));
  TRIPPED("foreign-point");
  destroy_job(job);
}

TEST(instructions_must_not_change_before_retirement, "") {
  const job_t job = create_job(0);
  const uint64_t point = submit(&job);
  mock->settle(world);
  job.instructions.bytes[16] = 6;
  OK(await(&job, point));
  TRIPPED("commands-modified");
  destroy_job(job);
}

TEST(an_abort_retires_the_work_and_ends_the_context, "") {
  const job_t job = create_job(0);
  const uint64_t good = submit(&job);
  OK(await(&job, good));
  trigger("hold abort");
  submit(&job);
  const uint64_t last = submit(&job);
  trigger("release");
  EQUAL(await(&job, last), NATIVE(FIRMWARE, 6));
  EQUAL(await(&job, good), NATIVE(FIRMWARE, 6));
  EQUAL(cached_status(&job).retired_submission, last);
  EQUAL(cached_status(&job).state, AMDF_QUEUE_STATE_DEVICE_LOST);
  destroy_job(job);
}

TEST(a_hang_excuses_leaks_until_it_ends, "") {
  const job_t job = create_job(0);
  trigger("hang");
  const uint64_t point = submit(&job);
  EQUAL(core->kernel_queue_wait(job.queue, point, 1000000, 0), API(DEADLINE_EXCEEDED));
  // The GPU and its endpoint.
  EQUAL(counts().live_objects, 2);
  trigger("resume");
  OK(await(&job, point));
  EQUAL(counts().mandated_leaks, 0);
  destroy_job(job);
}

typedef struct waiter_t {
  const job_t* job;
  uint64_t point;
  amdf_status_t status;
} waiter_t;

static void* wait_on_thread(void* data) {
  waiter_t* waiter = data;
  waiter->status = await(waiter->job, waiter->point);
  return NULL;
}

TEST(device_loss_wakes_waiters_and_retires_nothing, "") {
  const job_t job = create_job(0);
  trigger("hold");
  waiter_t waiter = {&job, submit(&job), 0};
  pthread_t thread;
  OK(pthread_create(&thread, NULL, wait_on_thread, &waiter));
  while (counts().violations == 0) {
    sched_yield();
    EQUAL(core->kernel_queue_destroy(job.queue), API(BUSY));
  }
  TRIPPED("destroyed-during-wait");
  trigger("device_loss=1 release");
  OK(pthread_join(thread, NULL));
  EQUAL(waiter.status, API(DEVICE_LOST));
  EQUAL(cached_status(&job).retired_submission, 0);
  EQUAL(core->kernel_queue_destroy(job.queue), API(BUSY));
  close_gpu();
}

static void* submit_many(void* data) {
  (void)data;
  const job_t job = create_job(0);
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 4; ++i) submit(&job);
    OK(await(&job, submit(&job)));
  }
  destroy_job(job);
  return NULL;
}

static void check_threads(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) OK(pthread_create(&threads[i], NULL, submit_many, NULL));
  for (int i = 0; i < 4; ++i) OK(pthread_join(threads[i], NULL));
}

TEST(threads_share_a_world, "") { check_threads(); }
TEST(threads_share_a_fast_world, "fast") { check_threads(); }

static amdf_status_t notify(const job_t* job, uint64_t point, int file) {
  const amdf_native_event_t event = {.type = AMDF_NATIVE_EVENT_TYPE_EVENTFD,
                                     .payload.file_descriptor = file};
  return core->kernel_queue_request_notification(job->queue, point, &event);
}

TEST(notifications_wake_an_eventfd_that_must_stay_open, "") {
  const job_t job = create_job(0);
  const int blocking = eventfd(0, 0), closed = eventfd(0, EFD_NONBLOCK);
  struct pollfd wake = {.fd = eventfd(0, EFD_NONBLOCK), .events = POLLIN};
  trigger("hold");
  const uint64_t point = submit(&job);
  CHECK(notify(&job, point, blocking));
  TRIPPED("bad-event");
  OK(notify(&job, point, closed));
  OK(notify(&job, point, wake.fd));
  OK(close(closed));
  EQUAL(poll(&wake, 1, 0), 0);
  trigger("release");
  EQUAL(poll(&wake, 1, -1), 1);
  EQUAL(cached_status(&job).retired_submission, 0);
  TRIPPED("event-closed-before-delivery");
  OK(await(&job, point));
  OK(close(blocking) | close(wake.fd));
  destroy_job(job);
}

TEST(result_controls_out_of_order, "") {
  job_t job = create_job(1);
  CHECK(xdna_api->context_collect_result_buffer(job.context, &job.binding));
  TRIPPED("result-buffer-not-attached");
  OK(await(&job, submit(&job)));
  TRIPPED("timer-without-result-buffer");
  attach(&job);
  CHECK(xdna_api->context_attach_result_buffer(job.context, &job.binding));
  TRIPPED("result-buffer-already-attached");
  const uint64_t point = submit(&job);
  mock->settle(world);
  OK(xdna_api->context_collect_result_buffer(job.context, &job.binding));
  TRIPPED("result-buffer-in-use");
  OK(await(&job, point));
  detach(&job);
  memset(job.results.bytes, 0, PAGE);
  attach(&job);
  TRIPPED("result-buffer-not-cleared");
  destroy_job(job);
  TRIPPED("memory-destroyed-while-attached");
}

TEST(a_failed_attach_may_have_attached, "") {
  const job_t job = create_job(0);
  inject("xdna.context_attach_result_buffer=errno:110");
  EQUAL(xdna_api->context_attach_result_buffer(job.context, &job.binding),
        NATIVE(ERRNO, ETIMEDOUT));
  destroy_job(job);
  TRIPPED("memory-destroyed-while-attached");
}

TEST(one_timer_too_many, "") {
  const job_t job = create_job(PAGE / 12 + 1);
  attach(&job);
  OK(await(&job, submit(&job)));
  TRIPPED("result-buffer-overflow");
  detach(&job);
  destroy_job(job);
}

TEST(instructions_inside_the_result_range, "machine=strix-halo-windows") {
  job_t job = create_job(0);
  const buffer_t stream = job.instructions;
  attach(&job);
  memcpy(job.results.bytes, stream.bytes, stream.length);
  flush(job.results);
  job.instructions.offset = 0;
  OK(await(&job, submit(&job)));
  TRIPPED("result-buffer-overlaps-commands");
  job.instructions = stream;
  detach(&job);
  destroy_job(job);
}

TEST(a_windows_context_has_one_private_allocation, "machine=strix-halo-windows") {
  job_t job = create_job(0);
  request_t request = {.scope = job.scope, .devices = {npu}, .access = ALL_ACCESS};
  amdf_memory_t* memory = NULL;
  EQUAL(try_create(request, &memory), API(UNSUPPORTED));
  destroy_buffer(job.results);
  job.results.memory = NULL;
  request.length = (64 << 20) - 32768;
  EQUAL(try_create(request, &memory), API(RESOURCE_EXHAUSTED));
  destroy_job(job);
}

static amdf_xdna_firmware_trace_event_t first_event;

// Returns the read, and advances the position.
static amdf_observation_read_result_t read_trace(uint64_t* position) {
  uint64_t storage[128];
  amdf_observation_read_result_t result;
  OK(xdna_api->device_read_firmware_trace(npu, 0x200, *position, storage, sizeof storage, &result));
  if (result.byte_length) memcpy(&first_event, (char*)storage + result.byte_offset, 24);
  *position = result.next_position;
  return result;
}

TEST(the_firmware_trace_and_its_losses, "trace_window=4") {
  const job_t job = create_job(0);
  uint64_t position = 0;
  OK(xdna_api->device_configure_firmware_trace(npu, 1, AMDF_XDNA_FIRMWARE_TRACE_CATEGORY_MAILBOX));
  OK(await(&job, submit(&job)));
  amdf_observation_read_result_t read = read_trace(&position);
  CHECK(read.flags == 0 && read.byte_length == 48 && position == 64);
  CHECK(first_event.sequence == 1 && (first_event.arguments >> 4 & 0xffff) == 23);

  for (int i = 0; i < 3; ++i) OK(await(&job, submit(&job)));
  read = read_trace(&position);
  CHECK(read.flags == AMDF_OBSERVATION_READ_FLAG_GAP && read.lost_byte_length == 64);
  EQUAL(first_event.sequence, 5);

  OK(await(&job, submit(&job)));
  trigger("trace_gap");
  EQUAL(read_trace(&position).flags, AMDF_OBSERVATION_READ_FLAG_GAP);
  EQUAL(first_event.event_id, AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_END);

  OK(await(&job, submit(&job)));
  trigger("trace_discard");
  read = read_trace(&position);
  CHECK(read.flags == AMDF_OBSERVATION_READ_FLAG_DISCARDED && read.byte_length == 0);

  OK(await(&job, submit(&job)));
  trigger("trace_restart");
  read = read_trace(&position);
  CHECK(read.flags == AMDF_OBSERVATION_READ_FLAG_RESTART && read.lost_byte_length == UINT64_MAX);
  CHECK(read.byte_length == 48 && position == 64);
  destroy_job(job);
}

TEST(progress_can_lie, "lies=progress_backwards") {
  const job_t job = create_job(0);
  const uint64_t point = submit(&job);
  OK(await(&job, point));
  EQUAL(cached_status(&job).retired_submission, point);
  EQUAL(cached_status(&job).retired_submission, 0);
  configure("lies=progress_overrun");
  CHECK(cached_status(&job).retired_submission > point);
  destroy_job(job);
}
