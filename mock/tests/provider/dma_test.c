// The NPU's DMA on the provider's memory, and stand-ins for designs.
#include "harness.h"

enum { S2MM = 0x1d204, MM2S = 0x1d214, NPU_ERROR = 5 };

// Two rows of `words` each, which start `step` words apart.
typedef struct task_t {
  uint32_t queue;
  uint64_t address;
  uint32_t words, step;
} task_t;

static uint64_t dma_address(buffer_t buffer) {
  uint64_t address;
  OK(core->memory_query_address(buffer.memory, 0, AMDF_MEMORY_ADDRESS_XDNA_DMA, &address));
  return address;
}

static buffer_t npu_buffer(void) {
  const buffer_t buffer = create_buffer((request_t){.devices = {npu}});
  memset(buffer.bytes, 1, PAGE);
  flush(buffer);
  return buffer;
}

// Runs a stream that starts a core and then each of the tasks.
static amdf_status_t run_tasks(const task_t* tasks, uint32_t count) {
  job_t job = create_job(64);
  const uint32_t start[] = {0x06040100, 0x0101, 1 + 2 * count, 40 + 72 * count, 0, 0, 0x232000, 0,
                            1,          24};
  memcpy(job.instructions.bytes, start, sizeof start);
  for (uint32_t i = 0; i < count; ++i) {
    const task_t task = tasks[i];
    const uint32_t ops[] = {1,
                            0,
                            0x1d000 + 32 * i,
                            48,
                            2 * task.words,
                            ADDRESS_WORDS(task.address),
                            task.words << 20,
                            task.step - 1,
                            0,
                            0,
                            1 << 25,
                            0,
                            0,
                            task.queue,
                            0,
                            i,
                            24};
    memcpy(job.instructions.bytes + sizeof start + i * sizeof ops, ops, sizeof ops);
  }
  job.instructions.length = start[3];
  flush(job.instructions);
  const amdf_status_t status = await(&job, submit(&job));
  destroy_job(job);
  return status;
}

static amdf_status_t run_task(task_t task) { return run_tasks(&task, 1); }

static void check_fill(void) {
  const buffer_t output = npu_buffer();
  OK(run_task((task_t){S2MM, dma_address(output), 4, 16}));
  invalidate(output);
  const uint32_t* words = (void*)output.bytes;
  for (uint32_t i = 0; i < 64; ++i) {
    EQUAL(words[i], i < 32 && i % 16 < 4 ? AMDF_MOCK_DESIGN_FILL : 0x01010101);
  }
  destroy_buffer(output);
}

TEST(a_design_fills_its_outputs, "") { check_fill(); }
TEST(a_design_fills_its_outputs_on_windows, "machine=strix-halo-windows") { check_fill(); }
TEST(a_design_fills_its_outputs_in_fast_mode, "fast") { check_fill(); }

static void check_faults(task_t task) {
  EQUAL(run_task(task), NATIVE(FIRMWARE, NPU_ERROR));
  TRIPPED("device-page-fault");
}

TEST(dma_stays_in_live_memory, "") {
  const buffer_t input = npu_buffer();
  const uint64_t address = dma_address(input);
  OK(run_task((task_t){MM2S, address, 512, 512}));
  check_faults((task_t){MM2S, address, 512, 513});
  check_faults((task_t){S2MM, address, 512, 513});
  // The firmware's address for the same memory.
  check_faults((task_t){MM2S, address - 0x80000000u, 4, 4});
  destroy_buffer(input);
  check_faults((task_t){MM2S, address, 4, 4});
}

TEST(dma_needs_a_flush_only_of_the_rows_that_it_reads, "") {
  const buffer_t input = npu_buffer();
  const task_t task = {MM2S, dma_address(input), 16, 512};
  input.bytes[1024] = 2;
  OK(run_task(task));
  EQUAL(counts().violations, 0);
  input.bytes[2048] = 2;
  OK(run_task(task));
  TRIPPED("unflushed-read");
  destroy_buffer(input);
}

// Adds the first byte of the second input to every byte of the first.
static bool add_inputs(void* overrun, const amdf_mock_design_run_t* run) {
  CHECK(run->input_count == 2 && run->output_count == 1);
  EQUAL(run->inputs[0].byte_length, 128);
  EQUAL(run->inputs[1].byte_length, 32);
  const uint8_t* left = run->resolve(run, run->inputs[0].address, 128, AMDF_MOCK_ACCESS_READ);
  const uint8_t* right = run->resolve(run, run->inputs[1].address, 1, AMDF_MOCK_ACCESS_READ);
  uint8_t* sum =
      run->resolve(run, run->outputs[0].address, 128 + *(int*)overrun, AMDF_MOCK_ACCESS_WRITE);
  for (int i = 0; sum && i < 128; ++i) sum[i] = left[i] + *right;
  return true;
}

TEST(a_stand_in_gets_joined_ranges_in_the_order_of_their_tasks, "") {
  static int overrun;
  const buffer_t input = npu_buffer(), output = npu_buffer();
  const uint64_t address = dma_address(input);
  const task_t tasks[] = {{MM2S + 8, address + 1024, 8, 16},
                          {S2MM, dma_address(output), 16, 16},
                          {MM2S, address, 4, 4},
                          {MM2S, address + 1024 + 32, 8, 16}};
  CHECK(mock->register_design(world, NULL, 0, add_inputs, &overrun, NULL));
  OK(run_tasks(tasks, 4));
  invalidate(output);
  CHECK(is_filled(output.bytes, 128, 2) && is_filled(output.bytes + 128, 128, 1));
  overrun = 1;
  EQUAL(run_tasks(tasks, 4), NATIVE(FIRMWARE, NPU_ERROR));
  TRIPPED("xdna-design-faulted");
  destroy_buffer(input);
  destroy_buffer(output);
}

TEST(a_pdi_stays_until_its_command_retires, "") {
  job_t job = create_job(1);
  const buffer_t pdi =
      create_buffer((request_t){.scope = job.scope, .devices = {npu}, .access = ALL_ACCESS});
  uint64_t address;
  OK(core->memory_query_address(pdi.memory, 0, AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE, &address));
  const uint32_t stream[] = {0x06040100, 0x0101, 1, 32, 8, 0, ADDRESS_WORDS(address)};
  memcpy(job.instructions.bytes, stream, sizeof stream);
  flush(job.instructions);
  trigger("hold");
  const uint64_t point = submit(&job);
  destroy_buffer(pdi);
  TRIPPED("memory-destroyed-in-use");
  trigger("release");
  EQUAL(await(&job, point), NATIVE(FIRMWARE, NPU_ERROR));
  TRIPPED("device-page-fault");
  destroy_job(job);
}
