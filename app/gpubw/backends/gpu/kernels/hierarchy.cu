// Bandwidth and latency against the size of the working set.

typedef unsigned long long index_t;

enum { TILE_THREADS = 256, TILES_PER_STEP = 4, IN_FLIGHT = 4 };

// A tile is 4 KiB. Each block reads `rounds` times 16 consecutive tiles, from where the block before
// it leaves off, wrapping at the end of the buffer. `total` gains the sum of all the words.
extern "C" __global__ void __launch_bounds__(TILE_THREADS * TILES_PER_STEP)
read_tiles(const uint4* vectors, unsigned* total, unsigned tiles, unsigned rounds) {
  __shared__ unsigned block_sum;
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  const uint4* own = vectors + threadIdx.x % TILE_THREADS;
  const unsigned step = TILES_PER_STEP % tiles;
  const unsigned first = blockIdx.x * rounds * IN_FLIGHT * TILES_PER_STEP;
  unsigned tile = (first + threadIdx.x / TILE_THREADS) % tiles, sum = 0;
  for (; rounds > 0; --rounds) {
    uint4 held[IN_FLIGHT];
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) {
      held[v] = own[(index_t)tile * TILE_THREADS];
      tile += step;
      if (tile >= tiles) tile -= tiles;
    }
#pragma unroll
    for (int v = 0; v < IN_FLIGHT; ++v) sum += held[v].x + held[v].y + held[v].z + held[v].w;
  }
  atomicAdd(&block_sum, sum);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, block_sum);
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
