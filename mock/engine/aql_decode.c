// Decodes AQL packets, signal blocks and kernel descriptors.
#include "decode.h"

enum {
  AQL_TYPE_VENDOR = 0,
  AQL_TYPE_DISPATCH = 2,
  AQL_TYPE_BARRIER_AND = 3,
  AQL_TYPE_BARRIER_OR = 5,
};
enum { AQL_VENDOR_CARRIER = 1, AQL_VENDOR_BARRIER_VALUE = 2 };
enum { AQL_WORKGROUP_LIMIT = 1024 };

#define AQL_REQUIRE_RESERVED(is_zero) \
  ENGINE_REQUIRE(is_zero, "aql-reserved-bits", "a reserved field is not zero")

static engine_flaw_t aql_decode_dispatch(const uint32_t* d, mock_engine_dispatch_t* out) {
  *out = (mock_engine_dispatch_t){
      .dimensions = d[0] >> 16,
      .workgroup = {d[1] & 0xffff, d[1] >> 16, d[2] & 0xffff},
      .grid = {d[3], d[4], d[5]},
      .private_bytes = d[6],
      .group_bytes = d[7],
      .descriptor_address = engine_u64(d + 8),
      .kernarg_address = engine_u64(d + 10),
  };
  AQL_REQUIRE_RESERVED(d[2] >> 16 == 0 && engine_u64(d + 12) == 0);
  ENGINE_REQUIRE(out->dimensions >= 1 && out->dimensions <= 3, "aql-dispatch-geometry",
                 "a dispatch has 1 to 3 dimensions");
  uint64_t workitems = 1;
  for (uint32_t axis = 0; axis < 3; ++axis) {
    ENGINE_REQUIRE(out->workgroup[axis] > 0 && out->grid[axis] > 0, "aql-dispatch-geometry",
                   "a workgroup or grid size is zero");
    ENGINE_REQUIRE(axis < out->dimensions || (out->workgroup[axis] == 1 && out->grid[axis] == 1),
                   "aql-dispatch-geometry", "an unused dimension must have size 1");
    workitems *= out->workgroup[axis];
  }
  ENGINE_REQUIRE(workitems <= AQL_WORKGROUP_LIMIT, "aql-dispatch-geometry",
                 "a workgroup exceeds 1024 work-items");
  ENGINE_REQUIRE(out->descriptor_address % 64 == 0 && out->kernarg_address % 16 == 0,
                 "aql-misaligned", "a descriptor must be 64-aligned and kernargs 16-aligned");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t aql_decode_barrier(const uint32_t* d, aql_packet_t* out) {
  AQL_REQUIRE_RESERVED(d[0] >> 16 == 0 && d[1] == 0 && engine_u64(d + 12) == 0);
  uint64_t any = 0;
  for (int i = 0; i < AQL_DEPENDENCY_COUNT; ++i) {
    out->dependencies[i] = engine_u64(d + 2 + 2 * i);
    any |= out->dependencies[i];
  }
  ENGINE_REQUIRE(any || out->op == AQL_BARRIER_AND, "aql-bad-field",
                 "a barrier-OR without a dependency never passes");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t aql_decode_barrier_value(const uint32_t* d, uint64_t features,
                                              aql_packet_t* out) {
  ENGINE_REQUIRE(features & AQL_FEATURE_BARRIER_VALUE, "aql-missing-feature",
                 "the packet needs the BARRIER_VALUE feature");
  AQL_REQUIRE_RESERVED(d[1] == 0 && engine_all_zero(d + 9, 5));
  ENGINE_REQUIRE(d[8] <= AQL_GREATER_EQUAL, "aql-bad-field", "the condition is unknown");
  out->op = AQL_BARRIER_VALUE;
  out->dependencies[0] = engine_u64(d + 2);
  out->reference = (int64_t)engine_u64(d + 4);
  out->mask = engine_u64(d + 6);
  out->condition = d[8];
  return ENGINE_NO_FLAW;
}

static engine_flaw_t aql_decode_carrier(const uint32_t* d, const mock_engine_config_t* config,
                                        aql_packet_t* out) {
  const uint32_t remaining_dwords = 10;
  AQL_REQUIRE_RESERVED(engine_all_zero(d + 6, 8));
  out->op = AQL_CARRIER;
  const engine_flaw_t flaw = pm4_decode(d + 1, config, &out->call);
  if (flaw.rule) return flaw;
  ENGINE_REQUIRE(out->call.op == PM4_INDIRECT_BUFFER && d[5] == remaining_dwords, "aql-bad-field",
                 "a PM4 carrier holds an INDIRECT_BUFFER and then the value 10");
  return ENGINE_NO_FLAW;
}

MOCK_INTERNAL engine_flaw_t aql_decode(const uint32_t* d, const mock_engine_config_t* config,
                                       aql_packet_t* out) {
  *out = (aql_packet_t){
      .barrier = engine_bits(d[0], 8, 8),
      .acquire = engine_bits(d[0], 10, 9),
      .release = engine_bits(d[0], 12, 11),
      .completion = engine_u64(d + 14),
  };
  AQL_REQUIRE_RESERVED(engine_bits(d[0], 15, 13) == 0);
  ENGINE_REQUIRE(out->acquire <= AQL_SCOPE_SYSTEM && out->release <= AQL_SCOPE_SYSTEM,
                 "aql-bad-field", "a fence scope is unknown");
  switch (d[0] & 0xff) {
    case AQL_TYPE_DISPATCH:
      out->op = AQL_DISPATCH;
      return aql_decode_dispatch(d, &out->dispatch);
    case AQL_TYPE_BARRIER_AND:
      out->op = AQL_BARRIER_AND;
      return aql_decode_barrier(d, out);
    case AQL_TYPE_BARRIER_OR:
      out->op = AQL_BARRIER_OR;
      return aql_decode_barrier(d, out);
    case AQL_TYPE_VENDOR:
      if (d[0] >> 16 == AQL_VENDOR_CARRIER) return aql_decode_carrier(d, config, out);
      if (d[0] >> 16 == AQL_VENDOR_BARRIER_VALUE) {
        return aql_decode_barrier_value(d, config->format_features, out);
      }
      break;
  }
  return (engine_flaw_t){"aql-unknown-packet", "the packet type is not part of AQL format 1"};
}

MOCK_INTERNAL engine_flaw_t aql_decode_signal(const uint32_t* d, aql_signal_t* out) {
  const uint64_t user_kind = 1;
  *out = (aql_signal_t){(int64_t)engine_u64(d + 2), engine_u64(d + 8), engine_u64(d + 10)};
  ENGINE_REQUIRE(engine_u64(d) == user_kind, "aql-signal-malformed", "its kind is not 1");
  ENGINE_REQUIRE(engine_all_zero(d + 4, 4) && engine_all_zero(d + 12, 4), "aql-signal-malformed",
                 "its unused fields are not zero");
  return ENGINE_NO_FLAW;
}

MOCK_INTERNAL aql_descriptor_t aql_decode_descriptor(const uint32_t* d) {
  return (aql_descriptor_t){
      .group_bytes = d[0],
      .private_bytes = d[1],
      .kernarg_bytes = d[2],
      .entry_offset = (int64_t)engine_u64(d + 4),
      .wavefront = engine_bits(d[14], 10, 10) ? 32 : 64,
      .rsrc = {d[12], d[13], d[11]},
      .properties = engine_bits(d[14], 15, 0),
      .preload_dwords = engine_bits(d[14], 22, 16),
      .preload_offset = engine_bits(d[14], 31, 23),
  };
}
