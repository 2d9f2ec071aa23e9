#include "work_item.h"

enum { MEAN = 0, FIRST = 1 };

// Reduces the points of each voxel to one, with one work-item for each voxel.
//
// `attributes` holds `channels` floats for each point, and points are sorted by voxel. Voxel v owns
// points starts[v] up to starts[v + 1], so `starts` has voxel_count + 1 entries. `output` gets
// `channels` floats for each voxel; those of an empty voxel are 0.
__kernel void voxel_reduce(__global const float* attributes, __global const unsigned* starts,
                           __global float* output, unsigned voxel_count, unsigned channels,
                           unsigned mode) {
  unsigned voxel = global_id();
  if (voxel >= voxel_count) return;
  unsigned begin = starts[voxel];
  unsigned end = starts[voxel + 1];
  if (mode == FIRST && end > begin) end = begin + 1;
  for (unsigned channel = 0; channel < channels; channel++) {
    float sum = 0;
    for (unsigned point = begin; point < end; point++) {
      sum += attributes[(unsigned long)point * channels + channel];
    }
    output[(unsigned long)voxel * channels + channel] = end > begin ? sum / (end - begin) : 0;
  }
}
