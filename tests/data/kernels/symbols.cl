// `table` could be replaced by another object's, so `cursor` is relocated by symbol.
__attribute__((visibility("default"))) __global unsigned table[4] = {10, 20, 30, 40};
__global unsigned* __global volatile cursor = &table[1];

__kernel void symbols(__global unsigned* output) { *output = *cursor; }
