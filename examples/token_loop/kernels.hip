// The decoder's kernels. Each work-item computes one output value, which is simple and not fast.
// They build without ROCm, so this file spells out the little that it needs of HIP's headers.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

// blockIdx.x * blockDim.x + threadIdx.x
static __device__ unsigned work_item() {
  return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
         __builtin_amdgcn_workitem_id_x();
}

static __device__ float dot(const float* a, const float* b, unsigned n) {
  float sum = 0;
  for (unsigned i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

// Copies the row `token` of `table`.
extern "C" __global__ void embed(float* out, unsigned n, const float* table, unsigned token) {
  unsigned i = work_item();
  if (i < n) out[i] = table[token * n + i];
}

// Scales `in` to a mean square of 1, and then by `gain`.
extern "C" __global__ void rms_norm(float* out, unsigned n, const float* in, const float* gain) {
  unsigned i = work_item();
  if (i < n) out[i] = in[i] * gain[i] / __builtin_sqrtf(dot(in, in, n) / n + 1e-5f);
}

// out = matrix * in, or out += matrix * in. The matrix has `n` rows.
extern "C" __global__ void mat_vec(float* out, unsigned n, const float* in, const float* matrix,
                                   unsigned columns, unsigned add) {
  unsigned i = work_item();
  if (i < n) out[i] = (add ? out[i] : 0) + dot(matrix + i * columns, in, columns);
}

// `in` holds `n` gates and then `n` values.
extern "C" __global__ void swiglu(float* out, unsigned n, const float* in) {
  unsigned i = work_item();
  if (i < n) out[i] = in[i] / (1 + __builtin_expf(-in[i])) * in[n + i];
}

// `qkv` holds a query, a key and a value, and the last two have `n` values together. They go into
// the cache, which has such an entry for each layer of each position.
extern "C" __global__ void store_kv(float* cache, unsigned n, const float* qkv, unsigned position,
                                    unsigned layer, unsigned layers) {
  unsigned i = work_item();
  if (i < n) cache[(position * layers + layer) * n + i] = qkv[n / 2 + i];
}

// Averages the values up to `position`, weighted by how well their keys match the query.
extern "C" __global__ void attend(float* out, unsigned n, const float* qkv, const float* cache,
                                  unsigned position, unsigned layer, unsigned layers,
                                  unsigned head_width) {
  unsigned i = work_item();
  if (i >= n) return;
  unsigned head = i - i % head_width;
  // A softmax in one pass. The sums are kept relative to the highest score, so none overflows.
  float highest = -__builtin_inff(), total = 0, sum = 0;
  for (unsigned earlier = 0; earlier <= position; earlier++) {
    const float* key = cache + (earlier * layers + layer) * 2 * n;
    float score = dot(qkv + head, key + head, head_width) / __builtin_sqrtf(head_width);
    float next = __builtin_fmaxf(highest, score);
    float rescale = __builtin_expf(highest - next), weight = __builtin_expf(score - next);
    total = total * rescale + weight;
    sum = sum * rescale + weight * key[n + i];
    highest = next;
  }
  out[i] = sum / total;
}
