// The addresses that a shim descriptor visits. These functions are pure.
#include "decode.h"

MOCK_INTERNAL shim_transfer_t shim_decode_transfer(const uint32_t* d) {
  const uint64_t iteration = engine_bits(d[6], 31, 26) % (engine_bits(d[6], 25, 20) + 1);
  const uint64_t base = (d[1] & ~UINT32_C(3)) | (uint64_t)engine_bits(d[2], 15, 0) << 32;
  shim_transfer_t transfer = {
      .address = base + 4 * iteration * (engine_bits(d[6], 19, 0) + 1),
      .words = d[0],
      .wrap = {engine_bits(d[3], 29, 20), engine_bits(d[4], 29, 20)},
      .step = {engine_bits(d[3], 19, 0) + 1, engine_bits(d[4], 19, 0) + 1,
               engine_bits(d[5], 19, 0) + 1},
  };
  // Join rows that follow each other, so that the runs are as long as they can be.
  while (transfer.wrap[0] == 1 || transfer.step[1] == transfer.wrap[0] * transfer.step[0]) {
    if (transfer.wrap[0] == 1) transfer.step[0] = transfer.step[1];
    transfer.wrap[0] *= transfer.wrap[1];
    transfer.wrap[1] = 0;
    transfer.step[1] = transfer.step[2];
  }
  return transfer;
}

MOCK_INTERNAL uint64_t shim_word_address(const shim_transfer_t* transfer, uint32_t index) {
  uint64_t offset = 0;
  int dimension = 0;
  for (; dimension < 2 && transfer->wrap[dimension]; ++dimension) {
    offset += index % transfer->wrap[dimension] * transfer->step[dimension];
    index /= transfer->wrap[dimension];
  }
  return transfer->address + 4 * (offset + index * transfer->step[dimension]);
}

MOCK_INTERNAL uint32_t shim_run_words(const shim_transfer_t* transfer, uint32_t index) {
  if (transfer->step[0] != 1) return 1;
  const uint32_t left = transfer->words - index, row = transfer->wrap[0];
  return row && row - index % row < left ? row - index % row : left;
}

MOCK_INTERNAL uint64_t shim_transfer_span(const shim_transfer_t* transfer) {
  // The highest word is the last one, or the last of a whole row or of a whole plane.
  const uint32_t units[] = {1, transfer->wrap[0], transfer->wrap[0] * transfer->wrap[1]};
  uint64_t end = transfer->address;
  for (int i = 0; i < 3; ++i) {
    if (units[i] == 0 || units[i] > transfer->words) continue;
    const uint64_t last = shim_word_address(transfer, transfer->words / units[i] * units[i] - 1);
    if (last + 4 > end) end = last + 4;
  }
  return end - transfer->address;
}
