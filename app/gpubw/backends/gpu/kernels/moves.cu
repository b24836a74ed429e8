// Simultaneous transfers: each block adds up its task's sources, writes the sum to every
// destination, and times itself. The loader defines THREADS, UNROLL, MAX_PLACES and
// WRITE_ONLY_WORD in front of this file.

typedef unsigned long long index_t;

// Addresses come from a table, so the compiler has to be told that they are of global memory.
#ifdef __HIP_DEVICE_COMPILE__
typedef float Vector __attribute__((ext_vector_type(4)));
#define GLOBAL __attribute__((address_space(1)))
#define ASSUME_GLOBAL(pointer)
#else
typedef float4 Vector;
#define GLOBAL
#define ASSUME_GLOBAL(pointer) __builtin_assume(__isGlobal(pointer))
#endif

struct Task {
  index_t sources, destinations;
  // In vectors from the buffers' addresses, which are aligned. A thread begins at
  // first + (its wave) * wave_gap + (its lane), makes UNROLL accesses `gap` apart, and moves on
  // by `step`, until `end`.
  index_t first, end, lanes, wave_gap, gap, step;
  // Single words: `head` of them before the addresses, and `tail` of them from word `tail_at`.
  index_t head, tail, tail_at;
  index_t buffers[2 * MAX_PLACES];
};

struct Record {
  index_t started, ended, checksum;
};

// One clock for the whole GPU, at a fixed rate.
__device__ __forceinline__ index_t now() {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_s_sendmsg_rtnl(0x83);
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_s_memrealtime();
#else
  index_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  return nanoseconds;
#endif
}

__device__ __forceinline__ void set(float& x) { x = __uint_as_float(WRITE_ONLY_WORD); }
__device__ __forceinline__ void set(Vector& v) {
  v.x = v.y = v.z = v.w = __uint_as_float(WRITE_ONLY_WORD);
}

__device__ __forceinline__ void add(float& x, float y) { x += y; }
__device__ __forceinline__ void add(Vector& v, Vector w) {
  v.x += w.x, v.y += w.y, v.z += w.z, v.w += w.w;
}

__device__ __forceinline__ unsigned bits(float x) { return __float_as_uint(x); }
__device__ __forceinline__ unsigned bits(Vector v) {
  return bits(v.x) + bits(v.y) + bits(v.z) + bits(v.w);
}

template <class T>
__device__ __forceinline__ GLOBAL T* at(index_t address, long long i) {
  GLOBAL T* pointer = (GLOBAL T*)address + i;
  ASSUME_GLOBAL(pointer);
  return pointer;
}

// All of a source's loads come before the first use, so that they are in flight together.
// SOURCES and DESTINATIONS are the counts, or -1 for any. Returns a read-only move's checksum.
template <class T, int COUNT, int SOURCES, int DESTINATIONS>
__device__ __forceinline__ unsigned move(const Task& task, long long i, index_t gap) {
  const int sources = SOURCES < 0 ? (int)task.sources : SOURCES;
  const int destinations = DESTINATIONS < 0 ? (int)task.destinations : DESTINATIONS;
  T sum[COUNT];
#pragma unroll
  for (int n = 0; n < COUNT; ++n) {
    if (sources == 0) set(sum[n]);
    else sum[n] = *at<T>(task.buffers[0], i + n * gap);
  }
#pragma unroll 1
  for (int source = 1; source < sources; ++source) {
#pragma unroll
    for (int n = 0; n < COUNT; ++n) add(sum[n], *at<T>(task.buffers[source], i + n * gap));
  }
#pragma unroll 1
  for (int destination = 0; destination < destinations; ++destination) {
    const index_t address = task.buffers[sources + destination];
#pragma unroll
    for (int n = 0; n < COUNT; ++n) *at<T>(address, i + n * gap) = sum[n];
  }
  unsigned checksum = 0;
  if (destinations == 0) {
#pragma unroll
    for (int n = 0; n < COUNT; ++n) checksum += bits(sum[n]);
  }
  return checksum;
}

template <int SOURCES, int DESTINATIONS>
__device__ __forceinline__ unsigned move_vectors(const Task& task, index_t i) {
  const index_t gap = task.gap, step = task.step, end = task.end;
  unsigned checksum = 0;
#pragma unroll 1
  for (; i + (UNROLL - 1) * gap < end; i += step)
    checksum += move<Vector, UNROLL, SOURCES, DESTINATIONS>(task, i, gap);
#pragma unroll 1
  for (; i < end; i += gap) checksum += move<Vector, 1, SOURCES, DESTINATIONS>(task, i, 0);
  return checksum;
}

extern "C" __global__ void __launch_bounds__(THREADS) run_tasks(const index_t* tasks,
                                                                Record* records) {
  enum { TASK_WORDS = sizeof(Task) / sizeof(index_t) };
  __shared__ Task task;
  __shared__ unsigned total;
  const unsigned thread = threadIdx.x;
  if (thread < TASK_WORDS) ((index_t*)&task)[thread] = tasks[blockIdx.x * TASK_WORDS + thread];
  index_t started = 0;
  if (thread == 0) total = 0, started = now();
  __syncthreads();

  const unsigned lanes = task.lanes;
  const index_t first = task.first + thread / lanes * task.wave_gap + thread % lanes;
  const bool is_copy = task.sources == 1 && task.destinations == 1;
  unsigned checksum = is_copy ? move_vectors<1, 1>(task, first) : move_vectors<-1, -1>(task, first);
  if (thread < task.head) checksum += move<float, 1, -1, -1>(task, -1ll - thread, 0);
  if (thread < task.tail) checksum += move<float, 1, -1, -1>(task, task.tail_at + thread, 0);
  if (task.destinations == 0) atomicAdd(&total, checksum);

  // After the barrier, one thread's fence covers the writes of the whole block.
  __syncthreads();
  if (thread == 0) {
    __threadfence_system();
    const Record record = {started, now(), total};
    records[blockIdx.x] = record;
  }
}
