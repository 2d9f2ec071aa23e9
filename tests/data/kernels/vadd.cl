#include "work_item.h"

__kernel void vadd(__global const float* a, __global const float* b, __global float* c,
                   unsigned n) {
  unsigned i = global_id();
  if (i < n) c[i] = a[i] + b[i];
}
