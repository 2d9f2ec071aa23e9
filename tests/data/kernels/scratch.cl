#include "work_item.h"

// output[i] = i + input[i] % 64, by way of a private array that cannot live in registers.
__kernel void scratch(__global const unsigned* input, __global unsigned* output, unsigned n) {
  unsigned i = global_id();
  if (i >= n) return;
  volatile unsigned steps[64];
#pragma nounroll
  for (unsigned step = 0; step < 64; step++) steps[step] = i + step;
  output[i] = steps[input[i] % 64];
}
