// Host stand-ins for GPU kernels.
#include "queues.h"

typedef struct mock_kernel_t {
  struct mock_kernel_t* next;
  amdf_mock_kernel_fn_t function;
  void* user_data;
  void (*release)(void* user_data);
  char name[];
} mock_kernel_t;

// A range that a stand-in writes, or that spans several backings and is gathered in one piece.
typedef struct resolved_range_t {
  struct resolved_range_t* next;
  uint64_t address, length;
  uint32_t access;
  uint8_t* gathered;
} resolved_range_t;

typedef struct running_kernel_t {
  amdf_mock_dispatch_t dispatch;
  mock_queue_t* queue;
  resolved_range_t* ranges;
  bool faulted;
} running_kernel_t;

static mock_kernel_t** kernel_link(mock_world_t* world, const char* name) {
  mock_kernel_t** link = &world->kernels;
  while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
  return link;
}

static void free_kernel(mock_kernel_t* kernel) {
  if (kernel && kernel->release) kernel->release(kernel->user_data);
  free(kernel);
}

bool mock_register_kernel(mock_world_t* world, const char* name, amdf_mock_kernel_fn_t function,
                          void* user_data, void (*release)(void* user_data)) {
  mock_kernel_t* kernel = name && function ? malloc(sizeof *kernel + strlen(name) + 1) : NULL;
  if (!kernel) return false;
  kernel->function = function;
  kernel->user_data = user_data;
  kernel->release = release;
  strcpy(kernel->name, name);
  mock_lock(world);
  mock_kernel_t** link = kernel_link(world, name);
  mock_kernel_t* replaced = *link;
  kernel->next = replaced ? replaced->next : NULL;
  *link = kernel;
  mock_unlock(world);
  free_kernel(replaced);
  return true;
}

void mock_free_kernels(mock_world_t* world) {
  while (world->kernels) {
    mock_kernel_t* kernel = world->kernels;
    world->kernels = kernel->next;
    free_kernel(kernel);
  }
}

static bool gather_range(mock_queue_t* queue, resolved_range_t* range) {
  for (uint64_t done = 0, piece; done < range->length; done += piece) {
    void* bytes = NULL;
    piece = mock_resolve(queue, range->address + done, range->length - done, range->access, &bytes);
    if (piece == 0) return false;
    if (range->gathered) memcpy(range->gathered + done, bytes, piece);
  }
  return true;
}

static void finish_range(mock_queue_t* queue, const resolved_range_t* range) {
  for (uint64_t done = 0, piece; done < range->length; done += piece) {
    void* bytes = NULL;
    piece = mock_resolve(queue, range->address + done, range->length - done, range->access, &bytes);
    if (piece == 0) return;
    if (range->gathered) memcpy(bytes, range->gathered + done, piece);
    mock_note_write(queue, range->address + done, piece);
  }
}

static void* resolve_range(running_kernel_t* kernel, uint64_t address, uint64_t length,
                           uint32_t access) {
  void* bytes = NULL;
  if (length > UINT64_MAX - address || !access || access & ~MOCK_READ_WRITE) return NULL;
  const bool is_whole = mock_resolve(kernel->queue, address, length, access, &bytes) == length;
  if (is_whole && !(access & AMDF_MOCK_ACCESS_WRITE)) return bytes;

  resolved_range_t* range = malloc(sizeof *range);
  if (!range) return NULL;
  *range = (resolved_range_t){kernel->ranges, address, length, access, NULL};
  // The first pass only checks, so that a wild length allocates nothing.
  if (!is_whole && !(gather_range(kernel->queue, range) && (range->gathered = malloc(length)))) {
    free(range);
    return NULL;
  }
  kernel->ranges = range;
  if (is_whole) return bytes;
  gather_range(kernel->queue, range);
  return range->gathered;
}

static void* resolve_for_kernel(const amdf_mock_dispatch_t* dispatch, uint64_t address,
                                uint64_t length, uint32_t access) {
  running_kernel_t* kernel = (running_kernel_t*)dispatch;
  // An empty range touches nothing, wherever it is.
  void* bytes = length ? resolve_range(kernel, address, length, access) : kernel;
  if (!bytes) kernel->faulted = true;
  return bytes;
}

mock_engine_kernel_result_t mock_run_kernel(void* context, const mock_engine_dispatch_t* dispatch) {
  mock_queue_t* queue = context;
  mock_world_t* world = queue->object.world;
  running_kernel_t running = {.dispatch = {.kernarg = dispatch->kernarg,
                                           .kernarg_byte_length = dispatch->kernarg_bytes,
                                           .resolve = resolve_for_kernel},
                              .queue = queue};
  memcpy(running.dispatch.grid, dispatch->grid, sizeof dispatch->grid);
  memcpy(running.dispatch.workgroup, dispatch->workgroup, sizeof dispatch->workgroup);

  // Even in fast mode, so that a stand-in is never released while it runs.
  mock_lock(world);
  const mock_kernel_t* kernel = *kernel_link(world, dispatch->name);
  const bool succeeded = kernel && kernel->function(kernel->user_data, &running.dispatch);
  mock_unlock(world);
  while (running.ranges) {
    resolved_range_t* range = running.ranges;
    running.ranges = range->next;
    if (range->access & AMDF_MOCK_ACCESS_WRITE) finish_range(queue, range);
    free(range->gathered);
    free(range);
  }
  // The dispatch's signal follows within the same step.
  queue->should_pause = false;
  if (!kernel) return MOCK_ENGINE_KERNEL_UNKNOWN;
  return succeeded && !running.faulted ? MOCK_ENGINE_KERNEL_RAN : MOCK_ENGINE_KERNEL_FAULTED;
}
