// The timer's own kernels.

#include "clock.cuh"

// What a launch costs when it does nothing.
extern "C" __global__ void empty() {}

// Holds the stream while the host queues event, work and event behind it, so that the host's own
// time never falls between the two events.
extern "C" __global__ void gate(u64 duration) { spin(duration); }

// Draws data into L2 as clean lines. Volatile loads are kept although nothing uses them.
extern "C" __global__ void touch(const uint4* data, u64 count) {
  const u64 stride = (u64)gridDim.x * blockDim.x;
#pragma unroll 4
  for (u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride)
    asm volatile("{\n.reg .b32 a, b, c, d;\nld.volatile.global.v4.b32 {a, b, c, d}, [%0];\n}" ::"l"(
        data + i));
}

// The smallest step that the stamps' clock is seen to take.
extern "C" __global__ void tick(u64* smallest) {
  u64 least = ~0ull, before = nanoseconds();
  for (int steps = 0; steps < 32;) {
    const u64 now = nanoseconds();
    if (now == before) continue;
    least = min(least, now - before);
    before = now;
    ++steps;
  }
  *smallest = least;
}

// The longest that this kernel was kept off the GPU. Processes take turns of a few milliseconds,
// so a long gap means that another one has work.
extern "C" __global__ void longest_gap(u64* longest, u64 duration) {
  u64 most = 0, before = nanoseconds();
  for (const u64 end = before + duration; before < end;) {
    const u64 now = nanoseconds();
    most = max(most, now - before);
    before = now;
  }
  *longest = most;
}
