// Kernels for data that crosses a link. Blocks stride over the buffer, so any grid covers it.

enum { IN_FLIGHT = 4 };

__device__ __forceinline__ index_t thread_number() {
  return (index_t)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ index_t thread_count() { return (index_t)gridDim.x * blockDim.x; }

// Its ends start on a 16-byte boundary.
struct Way {
  unsigned* target;
  const unsigned* source;
};

template <int VECTORS, int WAYS>
__device__ __forceinline__ void move_vectors(const Way (&ways)[WAYS], index_t i, index_t stride) {
  words4 held[VECTORS * WAYS];
#pragma unroll
  for (int v = 0; v < VECTORS * WAYS; ++v)
    held[v] = ((const words4*)ways[v % WAYS].source)[i + v / WAYS * stride];
#pragma unroll
  for (int v = 0; v < VECTORS * WAYS; ++v)
    ((words4*)ways[v % WAYS].target)[i + v / WAYS * stride] = held[v];
}

template <int WAYS>
__device__ __forceinline__ void move(const Way (&ways)[WAYS], index_t words) {
  enum { VECTORS = IN_FLIGHT / WAYS };
  const index_t vectors = words / 4, stride = thread_count();
  index_t i = thread_number();
  for (; i + (VECTORS - 1) * stride < vectors; i += VECTORS * stride)
    move_vectors<VECTORS>(ways, i, stride);
  for (; i < vectors; i += stride) move_vectors<1>(ways, i, stride);
  const index_t last_few = 4 * vectors + thread_number();
#pragma unroll
  for (int w = 0; w < WAYS; ++w)
    if (last_few < words) ways[w].target[last_few] = ways[w].source[last_few];
}

extern "C" __global__ void move_words(unsigned* target, const unsigned* source, index_t words) {
  const Way ways[] = {{target, source}};
  move(ways, words);
}

// Left to themselves, writes to the host crowd out the requests of the reads from it.
extern "C" __global__ void exchange_words(unsigned* target, const unsigned* source,
                                          unsigned* other_target, const unsigned* other_source,
                                          index_t words) {
  const Way ways[] = {{target, source}, {other_target, other_source}};
  move(ways, words);
}

extern "C" __global__ void add_to_constant(float* x, index_t n, float constant) {
  for (index_t i = thread_number(); i < n; i += thread_count()) x[i] = constant + x[i];
}

extern "C" __global__ void subtract_from_constant(float* x, index_t n, float constant) {
  for (index_t i = thread_number(); i < n; i += thread_count()) x[i] = constant - x[i];
}
