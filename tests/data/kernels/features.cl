// Kernels that each ask one unusual thing of a loader.
#include "work_item.h"

__kernel void no_arguments(void) {}

__attribute__((reqd_work_group_size(8, 4, 2))) __kernel void fixed_workgroup(__global int* out) {
  *out = 1;
}

__kernel void shared_memory(__global int* out, __local int* extra, char small, long wide) {
  __local volatile int own[5];
  own[global_id() % 5] = small;
  extra[0] = own[0];
  *out = extra[1] + wide;
}

// Reads the hostcall buffer's address, as printf does.
__kernel void hostcall(__global long* out) {
  *out = ((__constant long*)__builtin_amdgcn_implicitarg_ptr())[10];
}

#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

// The compiler cannot bound the stack of a function that it does not know.
__kernel void indirect_call(long function) { ((void (*)(void))function)(); }
