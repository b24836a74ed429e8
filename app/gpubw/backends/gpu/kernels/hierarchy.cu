// Bandwidth and latency against the size of the working set.

enum { THREADS = 1024, IN_FLIGHT = 4, LINE_VECTORS = 8 };

template <bool PAST_L1>
__device__ __forceinline__ words4 load(const words4* from) {
#ifndef __HIP_DEVICE_COMPILE__
  if (PAST_L1) return __ldcg(from);
#endif
  return *from;
}

// The buffer's lines are dealt into `slices` runs, and each block reads one run `passes` times.
// `total` gains the sum of all the words.
template <bool PAST_L1>
__device__ __forceinline__ void read(const words4* vectors, unsigned* total, index_t lines,
                                     unsigned slices, unsigned passes) {
  __shared__ unsigned block_sum;
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  const unsigned slice = blockIdx.x % slices;
  const index_t first_line = slice * lines / slices;
  const unsigned length = ((slice + 1) * lines / slices - first_line) * LINE_VECTORS;
  const words4* own = vectors + first_line * LINE_VECTORS;
  const unsigned step = THREADS % length;
  unsigned at = threadIdx.x % length, sum = 0;
  unsigned left = (length * passes + THREADS - 1 - threadIdx.x) / THREADS;
  for (; left >= IN_FLIGHT; left -= IN_FLIGHT) {
    words4 held[IN_FLIGHT];
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) {
      held[v] = load<PAST_L1>(own + at);
      at = min(at + step, at + step - length);  // Unsigned, so this wraps at the slice's end.
    }
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) sum += held[v].x + held[v].y + held[v].z + held[v].w;
  }
  for (; left > 0; --left, at = (at + step) % length) {
    const words4 last = load<PAST_L1>(own + at);
    sum += last.x + last.y + last.z + last.w;
  }
  atomicAdd(&block_sum, sum);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, block_sum);
}

extern "C" __global__ void __launch_bounds__(THREADS)
read_slices(const words4* vectors, unsigned* total, index_t lines, unsigned slices, unsigned passes) {
  read<false>(vectors, total, lines, slices, passes);
}

// An NVIDIA GPU's L1s together hold about as much as its L2, which they would hide.
extern "C" __global__ void __launch_bounds__(THREADS)
read_slices_past_l1(const words4* vectors, unsigned* total, index_t lines, unsigned slices,
                    unsigned passes) {
  read<true>(vectors, total, lines, slices, passes);
}

extern "C" __global__ void link_lines(char* base, index_t lines, index_t line_bytes,
                                      index_t multiplier, index_t increment) {
  for (index_t line = (index_t)blockIdx.x * blockDim.x + threadIdx.x; line < lines;
       line += (index_t)gridDim.x * blockDim.x)
    *(char**)(base + line * line_bytes) = base + (multiplier * line + increment) % lines * line_bytes;
}

// One thread. Each load needs the one before, and nothing else stands between them.
extern "C" __global__ void chase_links(void* const* at, void* const** reached, index_t steps) {
#pragma unroll 8
  for (unsigned left = steps; left > 0; --left) at = (void* const*)*at;
  *reached = at;
}
