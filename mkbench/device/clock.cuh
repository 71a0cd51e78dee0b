// The GPU's wall clock, for the harness's own kernels.
#pragma once

using u64 = unsigned long long;

__device__ inline u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ inline void spin(u64 duration) {
  const u64 end = nanoseconds() + duration;
  while (nanoseconds() < end) {
  }
}
