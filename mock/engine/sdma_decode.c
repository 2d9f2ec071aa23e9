// Decodes SDMA packets and checks them against the queue's format features.
#include "decode.h"

// Opcode and sub-opcode, as the low half of the first dword.
enum {
  SDMA_CODE_NOP = 0x0000,
  SDMA_CODE_COPY = 0x0001,
  SDMA_CODE_COPY_RECT = 0x0401,
  SDMA_CODE_WRITE = 0x0002,
  SDMA_CODE_FENCE = 0x0005,
  SDMA_CODE_POLL = 0x0008,
  SDMA_CODE_FILL = 0x000b,
  SDMA_CODE_TIMESTAMP = 0x020d,
  SDMA_CODE_GCR = 0x0111,
};

// The oldest engines have a 22-bit count, and no feature bit tells them from the others.
enum { SDMA_COUNT_LIMIT = 1 << 22 };

static const uint32_t kSdmaHeaderScope = 3u << 24;
static const uint32_t kSdmaCopyScope = 3u << 26 | 3u << 18;

#define SDMA_REQUIRE_RESERVED(bits) \
  ENGINE_REQUIRE((bits) == 0, "sdma-reserved-bits", "a reserved bit is set")

// Scope fields must say "system" where the queue has them, and be zero elsewhere.
#define SDMA_REQUIRE_SCOPE(word, field, features)                                              \
  ENGINE_REQUIRE(((word) & (field)) == ((features) & SDMA_FEATURE_MEMORY_SCOPE ? (field) : 0), \
                 "sdma-scope-bits", "scope fields must be 3 with MEMORY_SCOPE and 0 without")

static uint32_t sdma_no_prior_dependency(uint64_t features, unsigned bit) {
  return features & SDMA_FEATURE_MEMORY_SCOPE ? 1u << bit : 0;
}

MOCK_INTERNAL uint32_t sdma_packet_dwords(const uint32_t* d) {
  switch (d[0] & 0xffff) {
    case SDMA_CODE_COPY:
      return 7;
    case SDMA_CODE_COPY_RECT:
      return 13;
    case SDMA_CODE_WRITE:
      return 5 + engine_bits(d[3], 19, 0);
    case SDMA_CODE_FENCE:
      return 4;
    case SDMA_CODE_POLL:
      return 6;
    case SDMA_CODE_FILL:
    case SDMA_CODE_GCR:
      return 5;
    case SDMA_CODE_TIMESTAMP:
      return 3;
    default:
      return 1;
  }
}

static engine_flaw_t sdma_decode_copy(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  out->op = SDMA_COPY;
  out->bytes = (uint64_t)d[1] + 1;
  out->source = engine_u64(d + 3);
  out->target = engine_u64(d + 5);
  SDMA_REQUIRE_SCOPE(d[2], kSdmaCopyScope, features);
  SDMA_REQUIRE_RESERVED((d[0] & ~(0xffff | sdma_no_prior_dependency(features, 28))) |
                        (d[2] & ~kSdmaCopyScope));
  ENGINE_REQUIRE(out->bytes <= SDMA_COUNT_LIMIT, "sdma-count-limit", "a copy exceeds 4 MiB");
  ENGINE_REQUIRE(!engine_overlaps(out->source, out->target, out->bytes), "sdma-copy-overlap",
                 "the source and destination of a copy overlap");
  return ENGINE_NO_FLAW;
}

// The field widths of a rectangular copy.
typedef struct sdma_rect_layout_t {
  unsigned xy_high;
  unsigned z_high;
  unsigned row_pitch_low;
  unsigned slice_pitch_high;
} sdma_rect_layout_t;

// Decodes five dwords of one side and returns the address of its first element.
static uint64_t sdma_decode_rect_side(const uint32_t* d, sdma_rect_layout_t layout,
                                      uint64_t element_bytes, sdma_pitch_t* pitch) {
  pitch->row = element_bytes * ((uint64_t)engine_bits(d[3], 31, layout.row_pitch_low) + 1);
  pitch->slice = element_bytes * ((uint64_t)engine_bits(d[4], layout.slice_pitch_high, 0) + 1);
  return engine_u64(d) + element_bytes * engine_bits(d[2], layout.xy_high, 0) +
         pitch->row * engine_bits(d[2], 16 + layout.xy_high, 16) +
         pitch->slice * engine_bits(d[3], layout.z_high, 0);
}

static engine_flaw_t sdma_decode_rect(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  ENGINE_REQUIRE(features & SDMA_FEATURE_RECT, "sdma-missing-feature",
                 "a rectangular copy needs the COPY_LINEAR_RECT feature");
  const bool wide = features & SDMA_FEATURE_RECT_WIDE;
  const sdma_rect_layout_t layout =
      wide ? (sdma_rect_layout_t){15, 13, 16, 31}
           : (sdma_rect_layout_t){13, features & SDMA_FEATURE_RECT_EXTENDED_Z ? 12 : 10, 13, 27};
  SDMA_REQUIRE_SCOPE(d[12], kSdmaCopyScope, wide ? features : 0);
  SDMA_REQUIRE_RESERVED((d[0] & 0x1fff0000 & ~sdma_no_prior_dependency(features, 28)) |
                        (d[12] & ~kSdmaCopyScope) >> (layout.z_high + 1));
  ENGINE_REQUIRE(d[0] >> 29 <= 4, "sdma-bad-field", "a rectangle's elements exceed 16 bytes");
  const uint64_t element_bytes = 1u << (d[0] >> 29);
  out->op = SDMA_COPY_RECT;
  out->source = sdma_decode_rect_side(d + 1, layout, element_bytes, &out->source_pitch);
  out->target = sdma_decode_rect_side(d + 6, layout, element_bytes, &out->target_pitch);
  out->bytes = element_bytes * (engine_bits(d[11], layout.xy_high, 0) + 1);
  out->rows = engine_bits(d[11], 16 + layout.xy_high, 16) + 1;
  out->slices = engine_bits(d[12], layout.z_high, 0) + 1;
  uint64_t alignment = d[1] | d[6] | out->source_pitch.row | out->target_pitch.row;
  if (out->slices > 1) alignment |= out->source_pitch.slice | out->target_pitch.slice;
  ENGINE_REQUIRE(alignment % 4 == 0, "sdma-misaligned",
                 "a rectangle's bases and pitches must be multiples of 4");
  const uint64_t slice_bytes = out->target_pitch.row * (out->rows - 1) + out->bytes;
  ENGINE_REQUIRE((out->rows == 1 || out->bytes <= out->target_pitch.row) &&
                     (out->slices == 1 || slice_bytes <= out->target_pitch.slice),
                 "sdma-copy-overlap", "the destination rows of a rectangle overlap each other");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_write(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  const uint32_t scope = 3u << 26;
  out->op = SDMA_WRITE;
  out->target = engine_u64(d + 1);
  out->bytes = 4 * (engine_bits(d[3], 19, 0) + 1);
  SDMA_REQUIRE_SCOPE(d[3], scope, features);
  SDMA_REQUIRE_RESERVED(d[0] >> 16 | (d[3] & ~scope) >> 20);
  ENGINE_REQUIRE(out->target % 4 == 0, "sdma-misaligned", "a write must be 4-aligned");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_fill(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  out->op = SDMA_FILL;
  out->target = engine_u64(d + 1);
  out->value = d[3];
  // Clients write either bytes - 1 or bytes - 4.
  out->bytes = (uint64_t)(d[4] | 3) + 1;
  SDMA_REQUIRE_SCOPE(d[0], kSdmaHeaderScope, features);
  SDMA_REQUIRE_RESERVED(d[0] & 0x3fff0000 &
                        ~(kSdmaHeaderScope | sdma_no_prior_dependency(features, 29)));
  ENGINE_REQUIRE(d[0] >> 30 == 2, "sdma-bad-field", "a fill must use a dword pattern");
  ENGINE_REQUIRE(out->target % 4 == 0 && (d[4] % 4 == 3 || d[4] % 4 == 0), "sdma-misaligned",
                 "a fill's address and length must be multiples of 4");
  ENGINE_REQUIRE(out->bytes <= SDMA_COUNT_LIMIT, "sdma-count-limit", "a fill exceeds 4 MiB");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_fence(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  const uint32_t uncached = 3u << 16;
  const uint32_t system = 1u << 20;
  const uint32_t expected = features & SDMA_FEATURE_FENCE_SYSTEM        ? uncached | system
                            : features & SDMA_FEATURE_FENCE_MEMORY_TYPE ? uncached
                                                                        : 0;
  out->op = SDMA_FENCE;
  out->target = engine_u64(d + 1);
  out->value = d[3];
  SDMA_REQUIRE_SCOPE(d[0], kSdmaHeaderScope, features);
  ENGINE_REQUIRE((d[0] & 0xffff0000 & ~kSdmaHeaderScope) == expected, "sdma-fence-bits",
                 "a fence's memory-type and system bits do not match the format features");
  ENGINE_REQUIRE(out->target % 4 == 0, "sdma-misaligned", "a fence must be 4-aligned");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_timestamp(const uint32_t* d, uint64_t features,
                                           sdma_packet_t* out) {
  out->op = SDMA_TIMESTAMP;
  out->target = engine_u64(d + 1);
  SDMA_REQUIRE_SCOPE(d[0], kSdmaHeaderScope, features);
  SDMA_REQUIRE_RESERVED((d[0] & ~kSdmaHeaderScope) >> 16);
  ENGINE_REQUIRE(out->target % 32 == 0, "sdma-misaligned", "a timestamp must be 32-aligned");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_poll(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  out->op = SDMA_POLL;
  out->poll = (engine_poll_t){engine_u64(d + 1), engine_bits(d[0], 30, 28), d[3], d[4]};
  SDMA_REQUIRE_SCOPE(d[5], 3u << 28, features);
  SDMA_REQUIRE_RESERVED(engine_bits(d[0], 27, 16) | d[5] >> 30);
  ENGINE_REQUIRE(d[0] >> 31, "sdma-bad-field", "a poll must read memory, not a register");
  ENGINE_REQUIRE(out->poll.function <= ENGINE_GREATER, "sdma-bad-field",
                 "a poll's compare function is unknown");
  ENGINE_REQUIRE(engine_bits(d[5], 27, 16) == 0xfff, "sdma-bad-field",
                 "a poll with a finite retry count orders nothing");
  ENGINE_REQUIRE(out->poll.address % 4 == 0, "sdma-misaligned", "a poll must be 4-aligned");
  return ENGINE_NO_FLAW;
}

static engine_flaw_t sdma_decode_gcr(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  const uint32_t acquire = 0xc3c0u << 16;
  const uint32_t release = 0x8040u << 16;
  out->op = d[2] == acquire ? SDMA_ACQUIRE : SDMA_RELEASE;
  ENGINE_REQUIRE(features & SDMA_FEATURE_USER_GCR, "sdma-missing-feature",
                 "a GCR packet needs the USER_GCR feature");
  SDMA_REQUIRE_RESERVED(d[0] >> 16 | d[1] | d[3] | d[4]);
  ENGINE_REQUIRE(d[2] == acquire || d[2] == release, "sdma-bad-field",
                 "a GCR packet must be the whole-cache acquire or release");
  return ENGINE_NO_FLAW;
}

MOCK_INTERNAL engine_flaw_t sdma_decode(const uint32_t* d, uint64_t features, sdma_packet_t* out) {
  *out = (sdma_packet_t){.op = SDMA_NOP};
  switch (d[0] & 0xffff) {
    case SDMA_CODE_NOP:
      SDMA_REQUIRE_RESERVED(d[0]);
      return ENGINE_NO_FLAW;
    case SDMA_CODE_COPY:
      return sdma_decode_copy(d, features, out);
    case SDMA_CODE_COPY_RECT:
      return sdma_decode_rect(d, features, out);
    case SDMA_CODE_WRITE:
      return sdma_decode_write(d, features, out);
    case SDMA_CODE_FILL:
      return sdma_decode_fill(d, features, out);
    case SDMA_CODE_FENCE:
      return sdma_decode_fence(d, features, out);
    case SDMA_CODE_TIMESTAMP:
      return sdma_decode_timestamp(d, features, out);
    case SDMA_CODE_POLL:
      return sdma_decode_poll(d, features, out);
    case SDMA_CODE_GCR:
      return sdma_decode_gcr(d, features, out);
    default:
      return (engine_flaw_t){"sdma-unknown-packet", "the opcode is not part of SDMA format 1"};
  }
}
