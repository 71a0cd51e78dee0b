// Writes or checks a table of rows (see rows.py). A row of the grid takes one entry, and its blocks
// share that entry's tiles.

#include "clock.cuh"

constexpr int TABLE_ENTRIES = 32;
constexpr u64 TILE_BYTES = 32 << 10;

struct Rows {
  unsigned char* start;
  u64 bytes, count, pitch;
  const unsigned char* contents;  // null if every byte is `fill`
  u64 turns;                      // how many contents the rows hold in turn
  union {
    u64 contents_pitch, fill;
  };
};

struct Table {
  Rows entries[TABLE_ENTRIES];
};

// Calls `visit` with each place and the value that belongs there, 16 bytes at once where aligned.
template <class Visit>
__device__ void for_each_place(const Rows& rows, Visit visit) {
  const u64 tiles_in_row = (rows.bytes + TILE_BYTES - 1) / TILE_BYTES;
  const unsigned char byte = rows.fill;
  const unsigned word = byte * 0x01010101u;
  for (u64 tile = blockIdx.x; tile < rows.count * tiles_in_row; tile += gridDim.x) {
    const u64 row = tile / tiles_in_row, offset = tile % tiles_in_row * TILE_BYTES;
    const unsigned bytes = min(TILE_BYTES, rows.bytes - offset);
    unsigned char* at = rows.start + row * rows.pitch + offset;
    const unsigned char* from =
        rows.contents ? rows.contents + row % rows.turns * rows.contents_pitch + offset : nullptr;
    const unsigned vectors = ((u64)at | (u64)from) % sizeof(uint4) ? 0 : bytes / sizeof(uint4);
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < vectors; i += blockDim.x)
      visit(((uint4*)at)[i], from ? ((const uint4*)from)[i] : make_uint4(word, word, word, word));
    for (unsigned i = vectors * sizeof(uint4) + threadIdx.x; i < bytes; i += blockDim.x)
      visit(at[i], from ? from[i] : byte);
  }
}

__device__ unsigned other_bits(unsigned char a, unsigned char b) { return a ^ b; }
__device__ unsigned other_bits(uint4 a, uint4 b) {
  return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
}

// NVRTC takes a generic lambda in a kernel's own body for host code, so these are structs.
struct Write {
  template <class T>
  __device__ void operator()(T& place, T value) const {
    place = value;
  }
};

struct Compare {
  unsigned& found;

  template <class T>
  __device__ void operator()(T place, T value) const {
    found |= other_bits(place, value);
  }
};

extern "C" __global__ void write_rows(const __grid_constant__ Table table) {
  for_each_place(table.entries[blockIdx.y], Write{});
}

// Leaves the check's own number in `failed` if a byte differs, so that no launch need clear it.
extern "C" __global__ void check_rows(const __grid_constant__ Table table, u64* failed,
                                      u64 number) {
  unsigned found = 0;
  for_each_place(table.entries[blockIdx.y], Compare{found});
  if (found) *failed = number;
}
