/* Packs NVFP4 weights on the host, for the exported W4A8 GEMM. Its README.md has the layout. */
#ifndef MKBENCH_W4A8_PACK_H
#define MKBENCH_W4A8_PACK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Gives bits 20 to 27 of the fp32 |scale| * 2^119, for an e4m3 scale. */
static inline uint32_t w4a8_stored_scale(uint8_t scale) {
  const uint32_t exponent = scale >> 3 & 15, mantissa = scale & 7;
  const float size = exponent ? (float)((8 + mantissa) << (exponent - 1)) : (float)mantissa;
  const float biased = size * 0x1p110f; /* `size` counts steps of 2^-9 */
  uint32_t bits;
  memcpy(&bits, &biased, sizeof bits);
  return bits >> 20 & 0xff;
}

/* Spreads eight codes over a word. */
static inline uint32_t w4a8_stored_word(const uint8_t* codes, uint8_t scale) {
  static const int places[4] = {6, 7, 8, 15}, rotations[4] = {-6, -2, 4, 0};
  uint32_t word = 0;
  for (int pair = 0; pair < 4 && (scale & 0x7f); ++pair) {
    const uint32_t byte = codes[pair] ^ (scale & 0x80 ? 0x88 : 0);
    for (int bit = 0; bit < 8; ++bit) {
      const int rotation = pair == 3 && bit % 4 == 0 ? 8 : rotations[pair];
      word |= (byte >> bit & 1) << (bit / 4 * 16 + places[bit % 4] + rotation) % 32;
    }
  }
  return word;
}

/* codes are [n][k / 2] bytes with the low nibble first, and scales are [n][k / 16] e4m3, of which
 * none may be NaN. k is a multiple of 128. packed must have the shape's bytes.packed. */
static inline void w4a8_pack(const uint8_t* codes, const uint8_t* scales, size_t n, size_t k,
                             uint32_t* packed) {
  const size_t chunk_words = 288, blocks = k / 128;
  memset(packed, 0, (n + 15) / 16 * blocks * chunk_words * sizeof *packed);
  for (size_t row = 0; row < n; ++row)
    for (size_t at = 0; at < k; at += 8) {
      uint32_t* chunk = packed + (row / 16 * blocks + at / 128) * chunk_words;
      const size_t h = row % 2, lane = row % 16 / 2 * 4 + at % 64 / 16, half = at % 128 / 64;
      const uint8_t scale = scales[(row * k + at) / 16];
      const uint64_t placed = (uint64_t)w4a8_stored_scale(scale) << (4 + 16 * half + 8 * h);
      chunk[(32 * h + lane) * 4 + 2 * half + at % 16 / 8] =
          w4a8_stored_word(codes + (row * k + at) / 2, scale);
      chunk[256 + lane] |= (uint32_t)(placed | placed >> 32);
    }
}

#endif
