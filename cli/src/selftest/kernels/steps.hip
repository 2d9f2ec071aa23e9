// The self-test's kernels. Each turns input[i] into output[i], in workgroups of 64, and has no
// bounds check: a work-item that should not have run leaves a mark.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

static __device__ unsigned item() {
  return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
}

// The two builds differ only in this kernel's name and constant, so their code has one layout.
extern "C" __global__ void STEP(const unsigned* input, unsigned* output) {
  output[item()] = input[item()] * 3 + item() + CONSTANT;
}

// An array with a variable index cannot live in registers. Every wave fills its own at once, so
// scratch slots that overlap give wrong results.
extern "C" __global__ void through_scratch(const unsigned* input, unsigned* output) {
  volatile unsigned values[64];
#pragma nounroll
  for (unsigned at = 0; at < 64; at++) values[at] = item() * 64 + at;
  output[item()] = values[input[item()] % 64];
}

// Reverses each workgroup's values. They lie far apart, so that too little shared memory shows.
extern "C" __global__ void through_shared(const unsigned* input, unsigned* output) {
  __shared__ unsigned values[64 * 16];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  values[lane * 16] = input[item()];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  output[item()] = values[(63 - lane) * 16];
}
