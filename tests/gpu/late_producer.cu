// Lets the next launch start at once, and writes that launch's activations only much later.
__global__ void late_producer(const unsigned short* from, unsigned short* to, int count) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (int i = 0; i < 200; ++i) __nanosleep(1000);
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
}
