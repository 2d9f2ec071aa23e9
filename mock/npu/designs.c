// The memory that one run of a design reads and writes.
//
// A large design has tens of thousands of strided tasks over the same few buffers. Their spans are
// joined as they come, so that each byte is checked once and a stand-in gets whole buffers.
#include "../queue/queues.h"

_Static_assert(MOCK_ENGINE_DESIGN_FILL == AMDF_MOCK_DESIGN_FILL, "the header names the pattern");

typedef struct mock_design_span_t {
  uint64_t begin, end;
  // Of its first task.
  uint32_t order;
} mock_design_span_t;

// Whether the DMA could use all of these addresses without breaking a rule. Reports nothing.
static bool allows_transfer(const mock_queue_t* queue, uint64_t begin, uint64_t end,
                            uint32_t access) {
  if (mock_is_fast(queue->object.world)) return true;
  for (mock_extent_t extent; begin < end; begin += extent.length) {
    if (!mock_translate(queue->device, begin - MOCK_DMA_OFFSET, end - begin, access, &extent) ||
        (access == MOCK_ENGINE_READ && mock_is_unflushed(&extent))) {
      return false;
    }
  }
  return true;
}

// The index of the first span that ends at `address` or later.
static size_t first_span_reaching(const mock_span_set_t* set, uint64_t address) {
  size_t low = 0;
  for (size_t count = set->count; count;) {
    const size_t half = count / 2;
    const bool is_before = set->spans[low + half].end < address;
    if (is_before) low += half + 1;
    count = is_before ? count - half - 1 : half;
  }
  return low;
}

bool mock_note_transfer(void* context, uint64_t address, uint64_t length, uint32_t access,
                        uint32_t order) {
  const mock_queue_t* queue = context;
  mock_span_set_t* set =
      access == MOCK_ENGINE_READ ? &queue->context->inputs : &queue->context->outputs;
  mock_design_span_t* spans = mock_grow(set->spans, &set->capacity, set->count + 1, sizeof *spans);
  if (!spans) {
    set->incomplete = true;
    return false;
  }
  set->spans = spans;

  // Swallow the spans that this one touches, and check only what lies between them.
  const uint64_t end = address + length;
  mock_design_span_t joined = {address, end, order};
  const size_t first = first_span_reaching(set, address);
  size_t after = first;
  uint64_t checked = address;
  for (; after < set->count && spans[after].begin <= end; ++after) {
    set->suspect = set->suspect || !allows_transfer(queue, checked, spans[after].begin, access);
    checked = spans[after].end;
    joined.begin = mock_min(joined.begin, spans[after].begin);
    joined.end = mock_max(joined.end, spans[after].end);
    if (spans[after].order < joined.order) joined.order = spans[after].order;
  }
  set->suspect = set->suspect || !allows_transfer(queue, checked, end, access);
  memmove(&spans[first + 1], &spans[after], (set->count - after) * sizeof *spans);
  set->count = set->count - (after - first) + 1;
  spans[first] = joined;
  return !set->suspect;
}

static int compare_span_order(const void* left, const void* right) {
  const mock_design_span_t *a = left, *b = right;
  if (a->order != b->order) return a->order < b->order ? -1 : 1;
  return (a->begin > b->begin) - (a->begin < b->begin);
}

static void list_spans(mock_span_set_t* set, amdf_mock_range_t* out) {
  if (set->count) qsort(set->spans, set->count, sizeof *set->spans, compare_span_order);
  for (size_t i = 0; i < set->count; ++i) {
    out[i] = (amdf_mock_range_t){set->spans[i].begin, set->spans[i].end - set->spans[i].begin};
  }
}

static bool run_on_spans(mock_queue_t* queue, const array_pdi_t* pdi, mock_span_set_t* inputs,
                         mock_span_set_t* outputs) {
  if (inputs->incomplete || outputs->incomplete) return false;
  amdf_mock_range_t* ranges = malloc((inputs->count + outputs->count) * sizeof *ranges);
  if (!ranges) return false;
  list_spans(inputs, ranges);
  list_spans(outputs, ranges + inputs->count);
  const amdf_mock_design_run_t run = {.inputs = ranges,
                                      .input_count = inputs->count,
                                      .outputs = ranges + inputs->count,
                                      .output_count = outputs->count};
  const bool succeeded = mock_run_design(queue, pdi, run);
  free(ranges);
  return succeeded;
}

static void clear_spans(mock_span_set_t* set) {
  *set = (mock_span_set_t){.spans = set->spans, .capacity = set->capacity};
}

bool mock_finish_design(void* context, const array_pdi_t* pdi) {
  mock_queue_t* queue = context;
  mock_context_t* npu = queue->context;
  const bool succeeded =
      !npu->array.setup.has_stand_in || run_on_spans(queue, pdi, &npu->inputs, &npu->outputs);
  clear_spans(&npu->inputs);
  clear_spans(&npu->outputs);
  return succeeded;
}
