// The STREAM kernels, for NVRTC and hiprtc alike: C++11, no includes, no warp shuffles.
// The loader puts the definitions of `real` and SCALAR in front of this file.

typedef unsigned long long index_t;

enum { A = 1, B = 2, C = 4 };

#define OPERATION(name, read_arrays, written_array, formula)                 \
  struct name {                                                              \
    enum { reads = read_arrays, writes = written_array };                    \
    static __device__ real of(real a, real b, real c) { return formula; }    \
  };

OPERATION(Copy,    A,         C, a)
OPERATION(Mul,     C,         B, (real)SCALAR * c)
OPERATION(Add,     A | B,     C, a + b)
OPERATION(Triad,   B | C,     A, b + (real)SCALAR * c)
OPERATION(Nstream, A | B | C, A, a + (b + (real)SCALAR * c))

// ---- 16-byte accesses, whatever the precision ----

#ifdef __HIP_DEVICE_COMPILE__
typedef float bits128 __attribute__((ext_vector_type(4)));
#define LOAD_NONTEMPORAL(from) __builtin_nontemporal_load(from)
#define STORE_NONTEMPORAL(to, value) __builtin_nontemporal_store(value, to)
#else
typedef float4 bits128;
#define LOAD_NONTEMPORAL(from) __ldcs(from)
#define STORE_NONTEMPORAL(to, value) __stcs(to, value)
#endif

enum { LANES = 16 / sizeof(real), MAX_THREADS = 1024 };

union Vector {
  bits128 bits;
  real lane[LANES];
};

template <bool NONTEMPORAL>
__device__ __forceinline__ Vector load(const real* from) {
  Vector vector;
  vector.bits = NONTEMPORAL ? LOAD_NONTEMPORAL((const bits128*)from) : *(const bits128*)from;
  return vector;
}

template <bool NONTEMPORAL>
__device__ __forceinline__ void store(real* to, Vector vector) {
  if (NONTEMPORAL) STORE_NONTEMPORAL((bits128*)to, vector.bits);
  else *(bits128*)to = vector.bits;
}

// ---- Kernels that write an array ----
//
// A block owns one whole tile and checks no bounds; what is left after the last whole tile goes to
// launches of its own. The bounded variant is the exception: its tiles divide no usual size, and a
// launch for the rest would cost more than its check. No launch covers more than 2^31 elements, so
// a 32-bit index is enough.
//
// These kernels are so short that the instructions ahead of the first load show in the rate. On
// Hopper, writing blockIdx.x * blockDim.x for blockDim.x * blockIdx.x selects slower ones and
// costs the reference Copy 3%.

template <class Op>
__device__ __forceinline__ real* destination(real* a, real* b, real* c) {
  return (int)Op::writes == A ? a : (int)Op::writes == B ? b : c;
}

// The reference shape, and the tail of every other: one element for each thread.
template <class Op>
__device__ __forceinline__ void map_element(real* a, real* b, real* c) {
  const int i = blockDim.x * blockIdx.x + threadIdx.x;
  destination<Op>(a, b, c)[i] = Op::of(Op::reads & A ? a[i] : 0, Op::reads & B ? b[i] : 0,
                                       Op::reads & C ? c[i] : 0);
}

template <class Op, int VECTORS, bool NONTEMPORAL>
__device__ __forceinline__ void map(real* a, real* b, real* c) {
  if (VECTORS == 0) return map_element<Op>(a, b, c);
  const int first = blockDim.x * VECTORS * blockIdx.x + threadIdx.x;
  // All loads come before the first store, so that they are in flight together.
  Vector result[VECTORS ? VECTORS : 1];
#pragma unroll
  for (int v = 0; v < VECTORS; ++v) {
    const index_t i = (index_t)(first + v * blockDim.x) * LANES;
    Vector x = {}, y = {}, z = {};
    if (Op::reads & A) x = load<NONTEMPORAL>(a + i);
    if (Op::reads & B) y = load<NONTEMPORAL>(b + i);
    if (Op::reads & C) z = load<NONTEMPORAL>(c + i);
#pragma unroll
    for (int l = 0; l < LANES; ++l) result[v].lane[l] = Op::of(x.lane[l], y.lane[l], z.lane[l]);
  }
#pragma unroll
  for (int v = 0; v < VECTORS; ++v)
    store<NONTEMPORAL>(destination<Op>(a, b, c) + (index_t)(first + v * blockDim.x) * LANES,
                       result[v]);
}

// ---- Dot: a sum for each block, then sum_partials. Blocks stride over the tiles. ----

// Sums across threads are in double, so a sum of small integers is exact in both precisions.
// blockDim.x must be a power of two.
__device__ __forceinline__ void store_block_sum(double sum, double* sums) {
  __shared__ double tree[MAX_THREADS];
  tree[threadIdx.x] = sum;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tree[threadIdx.x] += tree[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = tree[0];
}

template <int VECTORS, bool NONTEMPORAL>
__device__ __forceinline__ void dot(const real* a, const real* b, double* partials, index_t n) {
  real sum = 0;
  index_t whole_tiles_end = 0;
  if (VECTORS > 0) {
    const unsigned row = blockDim.x * LANES;
    const index_t tile = row * VECTORS;
    whole_tiles_end = n & ~(tile - 1);
    for (index_t i = blockIdx.x * tile + threadIdx.x * LANES; i < whole_tiles_end;
         i += gridDim.x * tile) {
#pragma unroll
      for (int v = 0; v < VECTORS; ++v) {
        const Vector x = load<NONTEMPORAL>(a + i + v * row);
        const Vector y = load<NONTEMPORAL>(b + i + v * row);
#pragma unroll
        for (int l = 0; l < LANES; ++l) sum += x.lane[l] * y.lane[l];
      }
    }
  }
  // One load of each array in flight is part of the reference shape.
#pragma unroll 1
  for (index_t i = whole_tiles_end + (index_t)blockIdx.x * blockDim.x + threadIdx.x; i < n;
       i += (index_t)gridDim.x * blockDim.x)
    sum += a[i] * b[i];
  store_block_sum(sum, partials);
}

#define KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS)

// It clears what it reads, so that a Dot which did not run cannot pass on the previous one's sums.
KERNEL sum_partials(double* partials, double* sums, index_t n) {
  double sum = 0;
  for (index_t i = (index_t)blockIdx.x * blockDim.x + threadIdx.x; i < n;
       i += (index_t)gridDim.x * blockDim.x) {
    sum += partials[i];
    partials[i] = 0;
  }
  store_block_sum(sum, sums);
}

// ---- Entry points, named <kernel>_<variant>. VECTORS is 0 for the reference shape. ----

#define MAP_KERNEL(name, Op, VECTORS, NONTEMPORAL) \
  KERNEL name(real* a, real* b, real* c) { map<Op, VECTORS, NONTEMPORAL>(a, b, c); }

#define VARIANT(variant, VECTORS, NONTEMPORAL)                                        \
  MAP_KERNEL(copy_##variant, Copy, VECTORS, NONTEMPORAL)                              \
  MAP_KERNEL(mul_##variant, Mul, VECTORS, NONTEMPORAL)                                \
  MAP_KERNEL(add_##variant, Add, VECTORS, NONTEMPORAL)                                \
  MAP_KERNEL(triad_##variant, Triad, VECTORS, NONTEMPORAL)                            \
  MAP_KERNEL(nstream_##variant, Nstream, VECTORS, NONTEMPORAL)                        \
  KERNEL dot_##variant(const real* a, const real* b, double* partials, index_t n) {   \
    dot<VECTORS, NONTEMPORAL>(a, b, partials, n);                                     \
  }

VARIANT(reference, 0, false)
VARIANT(x1, 1, false)
VARIANT(x2, 2, false)
VARIANT(x4, 4, false)
VARIANT(x1_nt, 1, true)
VARIANT(x2_nt, 2, true)
VARIANT(x4_nt, 4, true)

#define BOUNDED_KERNEL(name, Op)                                       \
  KERNEL name(real* a, real* b, real* c, index_t n) {                  \
    if (blockDim.x * blockIdx.x + threadIdx.x < (unsigned)(n / LANES)) \
      map<Op, 1, false>(a, b, c);                                      \
  }

BOUNDED_KERNEL(copy_x1_bounded, Copy)
BOUNDED_KERNEL(mul_x1_bounded, Mul)
BOUNDED_KERNEL(add_x1_bounded, Add)
BOUNDED_KERNEL(triad_x1_bounded, Triad)
BOUNDED_KERNEL(nstream_x1_bounded, Nstream)
