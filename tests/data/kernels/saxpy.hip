// A HIP kernel with variables. It builds without ROCm, so it spells out what HIP's headers define.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))

__constant__ float offsets[4] = {1, 2, 3, 4};
__device__ unsigned launches;

// y[i] = a * x[i] + y[i] + offsets[i % 4], and `launches` counts the launches.
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i == 0) launches += 1;
  if (i < n) y[i] += a * x[i] + offsets[i % 4];
}
