#include "work_item.h"

// The pointer needs a relocation, and both need a writable image.
__attribute__((visibility("hidden"))) __global unsigned table[4] = {10, 20, 30, 40};
__global unsigned* __global volatile cursor = &table[1];

// output[i] = 20, 30, 40, 20, ...
__kernel void lookup(__global unsigned* output, unsigned n) {
  unsigned i = global_id();
  if (i < n) output[i] = cursor[i % 3];
}
