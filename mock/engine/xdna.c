// Runs XDNA transactions: timers and a register file, but no tile programs.
#include "execute.h"

enum { TXN_GENERATION_AIE2P = 4, TXN_ROWS = 6, TXN_MEMORY_TILE_ROWS = 1 };
enum { TXN_COLUMN_SHIFT = 25, TXN_ROW_SHIFT = 20, TXN_CORE_CONTROL = 0x32000 };

static mock_step_t txn_fetch(mock_engine_t* engine, uint64_t address, uint64_t bytes,
                             uint32_t* window) {
  return engine_fetch(engine, &(engine_stream_t){.address = address, .dwords = bytes / 4}, window);
}

static mock_step_t txn_refuse(mock_engine_t* engine, uint64_t offset, engine_flaw_t flaw) {
  if (!flaw.rule) return MOCK_STEP_PROGRESSED;
  return engine_report(engine, flaw.rule, "transaction byte %" PRIu64 ": %s", offset, flaw.problem);
}

static engine_flaw_t txn_check_header(const txn_header_t* header, uint64_t bytes,
                                      uint32_t column_count) {
  ENGINE_REQUIRE(header->bytes == bytes, "xdna-header",
                 "the header's total length differs from the command's");
  ENGINE_REQUIRE(header->generation == TXN_GENERATION_AIE2P && header->rows == TXN_ROWS &&
                     header->memory_tile_rows == TXN_MEMORY_TILE_ROWS,
                 "xdna-header", "the header does not describe an AIE2P array");
  ENGINE_REQUIRE(header->columns >= 1 && header->columns <= column_count, "xdna-header",
                 "the header names no columns, or more than the context has");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t txn_check_op(const txn_op_t* op, uint32_t column_count) {
  ENGINE_REQUIRE(op->code != TXN_DDR_PATCH, "xdna-ddr-patch",
                 "DDR_PATCH needs arguments, and libamdf passes none");
  ENGINE_REQUIRE(op->code != TXN_LOADPDI, "xdna-unsupported-op",
                 "libamdf gives LOADPDI no PDI to load");
  ENGINE_REQUIRE(op->code != TXN_READ_REGS, "xdna-unsupported-op",
                 "the mock does not know the layout of READ_REGS results");
  ENGINE_REQUIRE(op->address % 4 == 0 && op->address >> TXN_COLUMN_SHIFT < column_count &&
                     (op->address >> TXN_ROW_SHIFT & 31) < TXN_ROWS,
                 "xdna-register-address", "the register is unaligned or outside the context");
  return ENGINE_NO_FLAW;
}

static inline mock_step_t txn_read_op(mock_engine_t* engine, uint64_t address, uint64_t bytes,
                                      uint64_t offset, txn_op_t* op) {
  uint32_t d[ENGINE_WINDOW_DWORDS];
  ENGINE_TRY(txn_fetch(engine, address + offset, bytes - offset, d));
  ENGINE_TRY(txn_refuse(engine, offset, txn_decode_op(d, bytes - offset, op)));
  return txn_refuse(engine, offset, txn_check_op(op, engine->config.column_count));
}

// Walks the whole transaction, so that a bad one has no effect.
static mock_step_t txn_validate(mock_engine_t* engine, uint64_t address, uint64_t bytes) {
  uint32_t d[ENGINE_WINDOW_DWORDS];
  txn_header_t header;
  ENGINE_TRY(txn_fetch(engine, address, bytes, d));
  ENGINE_TRY(txn_refuse(engine, 0, txn_decode_header(d, &header)));
  ENGINE_TRY(txn_refuse(engine, 0, txn_check_header(&header, bytes, engine->config.column_count)));
  uint32_t op_count = 0;
  for (uint64_t offset = TXN_HEADER_BYTES; offset < bytes; ++op_count) {
    txn_op_t op;
    ENGINE_TRY(txn_read_op(engine, address, bytes, offset, &op));
    offset += op.bytes;
  }
  if (op_count == header.op_count) return MOCK_STEP_PROGRESSED;
  return engine_report(engine, "xdna-header", "the header counts %" PRIu32 " ops, not %" PRIu32,
                       header.op_count, op_count);
}

// The register's value, zero until written; null once the mock cannot know it.
static uint32_t* txn_register(mock_engine_state_t* state, uint64_t address) {
  if (state->registers_unknown) return NULL;
  for (uint32_t i = 0; i < state->register_count; ++i) {
    if (state->registers[i].address == address) return &state->registers[i].value;
  }
  state->registers_unknown = state->register_count == MOCK_ENGINE_REGISTER_CAPACITY;
  if (state->registers_unknown) return NULL;
  state->registers[state->register_count].address = address;
  state->registers[state->register_count].value = 0;
  return &state->registers[state->register_count++].value;
}

static void txn_write(mock_engine_state_t* state, uint64_t address, uint32_t value, uint32_t mask) {
  uint32_t* stored = txn_register(state, address);
  if (stored) *stored = (*stored & ~mask) | (value & mask);
  const bool starts_core = address % (1 << TXN_ROW_SHIFT) == TXN_CORE_CONTROL && value & mask & 1;
  if (starts_core) state->registers_unknown = true;
}

static mock_step_t txn_run(mock_engine_t* engine, uint64_t op_address, const txn_op_t* op) {
  const uint64_t block_prefix = 16;
  mock_engine_state_t* state = &engine->state;
  switch (op->code) {
    case TXN_WRITE:
    case TXN_MASKWRITE:
      txn_write(state, op->address, op->value, op->mask);
      break;
    case TXN_BLOCKWRITE:
      for (uint64_t at = 0; at < op->bytes - block_prefix && !state->registers_unknown; at += 4) {
        uint32_t value;
        ENGINE_TRY(
            engine_read(engine, op_address + block_prefix + at, &value, 4, MOCK_ENGINE_EXECUTE));
        txn_write(state, op->address + at, value, UINT32_MAX);
      }
      break;
    case TXN_MASKPOLL: {
      // Once tiles are at work, assume that they bring the awaited value about.
      const uint32_t* stored = txn_register(state, op->address);
      if (stored && (*stored & op->mask) != op->value) return MOCK_STEP_BLOCKED;
      break;
    }
    case TXN_TCT:
    case TXN_MERGE_SYNC:
      state->registers_unknown = true;
      break;
    case TXN_RECORD_TIMER:
      if (!engine->host.record_timer(engine->host.context, op->value,
                                     engine->host.clock(engine->host.context))) {
        return MOCK_STEP_BAD_PACKET;
      }
      break;
    default:
      break;
  }
  return MOCK_STEP_PROGRESSED;
}

MOCK_INTERNAL mock_step_t txn_step(mock_engine_t* engine, uint64_t address, uint64_t bytes,
                                   uint64_t* offset) {
  if (*offset == 0) {
    if (!engine->config.trusting) ENGINE_TRY(txn_validate(engine, address, bytes));
    engine->state.register_count = 0;
    engine->state.registers_unknown = false;
    *offset = TXN_HEADER_BYTES;
    return MOCK_STEP_PROGRESSED;
  }
  txn_op_t op;
  ENGINE_TRY(txn_read_op(engine, address, bytes, *offset, &op));
  ENGINE_TRY(txn_run(engine, address + *offset, &op));
  *offset += op.bytes;
  return MOCK_STEP_PROGRESSED;
}
