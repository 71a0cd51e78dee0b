// Kernels that make a lane's surroundings as hostile as production may.

#include "clock.cuh"

// Leaves a pattern in all the shared memory that a block can have, for the next kernel to find.
// Each block takes a whole SM and lingers, so that no SM is passed over.
extern "C" __global__ void fill_shared(u64 words, u64 pattern, u64 linger_ns) {
  extern __shared__ unsigned shared[];
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x)
    static_cast<volatile unsigned*>(shared)[i] = pattern;
  spin(linger_ns);
}

struct Copy {
  const unsigned char* from;
  unsigned char* to;
  u64 bytes;
};

// The worst launch to follow with PDL: it lets its dependents start at once, and only much later
// does its work, which is these copies, in order.
extern "C" __global__ void late_producer(const Copy* copies, u64 count, u64 delay_ns) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  spin(delay_ns);
  for (u64 each = 0; each < count; ++each) {
    const Copy copy = copies[each];
    const bool aligned = ((u64)copy.from | (u64)copy.to) % sizeof(uint4) == 0;
    const u64 vectors = aligned ? copy.bytes / sizeof(uint4) : 0;
    for (u64 i = threadIdx.x; i < vectors; i += blockDim.x)
      ((uint4*)copy.to)[i] = ((const uint4*)copy.from)[i];
    for (u64 i = vectors * sizeof(uint4) + threadIdx.x; i < copy.bytes; i += blockDim.x)
      copy.to[i] = copy.from[i];
    __syncthreads();
  }
}
