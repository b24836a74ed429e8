// Kernels for data that crosses a link. Blocks stride over the buffer, so any grid covers it.

typedef unsigned long long index_t;

enum { IN_FLIGHT = 4 };

__device__ __forceinline__ index_t thread_number() {
  return (index_t)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ index_t thread_count() { return (index_t)gridDim.x * blockDim.x; }

// Both buffers start on a 16-byte boundary.
extern "C" __global__ void move_words(unsigned* target, const unsigned* source, index_t words) {
  uint4* to = (uint4*)target;
  const uint4* from = (const uint4*)source;
  const index_t vectors = words / 4, stride = thread_count();
  index_t i = thread_number();
  for (; i + (IN_FLIGHT - 1) * stride < vectors; i += IN_FLIGHT * stride) {
    uint4 held[IN_FLIGHT];
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) held[v] = from[i + v * stride];
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) to[i + v * stride] = held[v];
  }
  for (; i < vectors; i += stride) to[i] = from[i];
  const index_t last_few = 4 * vectors + thread_number();
  if (last_few < words) target[last_few] = source[last_few];
}

extern "C" __global__ void add_to_constant(float* x, index_t n, float constant) {
  for (index_t i = thread_number(); i < n; i += thread_count()) x[i] = constant + x[i];
}

extern "C" __global__ void subtract_from_constant(float* x, index_t n, float constant) {
  for (index_t i = thread_number(); i < n; i += thread_count()) x[i] = constant - x[i];
}
