// Types for kernels that treat memory as plain words.

typedef unsigned long long index_t;

// HIP's own uint4 is a class, and arrays of it end up in scratch memory.
#ifdef __HIP_DEVICE_COMPILE__
typedef unsigned words4 __attribute__((ext_vector_type(4)));
#else
typedef uint4 words4;
#endif
