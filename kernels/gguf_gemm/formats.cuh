// A dequantiser for each format. weights.py packs what they read.
//
// A chunk is 16 rows of weights by a k tile. Lane 4g + t has a piece of each of rows 2g and
// 2g + 1: the 32 weights from k = 32t on. A dequantiser gives a piece in octets of f16. Every level
// is exact in f16, so what is rounded is a group's scale and offset, and the weight itself.
#pragma once

#include <mkbench/bf16.cuh>
#include <mkbench/f16.cuh>

#include "staged.cuh"

namespace gguf {

using f16::fma2, f16::mul2, f16::sub2;

constexpr int kStripRows = 16;

// Given to octet() in place of a piece's scales, it leaves the levels as they are.
struct Unscaled {};

using mkbench::repeat_half;
__device__ __forceinline__ Unscaled repeat_half(Unscaled, bool) { return {}; }
__device__ __forceinline__ u32 mul2(u32 levels, Unscaled) { return levels; }
__device__ __forceinline__ u32 fma2(u32 levels, Unscaled, Unscaled) { return levels; }

// What the low and the high f16 of a piece's scales are. A weight is its level times its step.
enum class Scaling {
  step,             // the high one is not used
  step_and_offset,  // which is added
  two_steps,        // for the first two octets, and for the last two
};

// For each lane, the two pieces' words lie side by side, so that one load brings both.
template <int kWords, class Scales>
struct alignas(16) Pieces {
  using Scale = Scales;
  u32 words[kWords][32][2];
  Scales scales[32][2];
};

template <int kWords, class Scales, class Block>
struct PiecesOfBlocks : Pieces<kWords, Scales> {
  Block blocks[8][2];  // what a row's whole block shares
};

template <class Chunk>
struct Piece {
  static constexpr int kWords = sizeof(Chunk::words) / sizeof(Chunk::words[0]);
  const Chunk& chunk;
  u32 lane_id, row, words[kWords];
  typename Chunk::Scale scales = chunk.scales[lane_id][row];

  __device__ __forceinline__ Piece(const Chunk& chunk, u32 lane_id, u32 row)
      : chunk(chunk), lane_id(lane_id), row(row) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint2 both = *reinterpret_cast<const uint2*>(chunk.words[i][lane_id]);
      words[i] = row ? both.y : both.x;
    }
  }

  __device__ __forceinline__ auto block() const { return chunk.blocks[lane_id / 4][row]; }
};

// ---- Whole numbers become f16 as the low bits of a power of two, which is then taken away.
//
// An instruction takes one constant. Where it needs two, the other is held in a register, or ptxas
// would load it again for each use.

// Codes that are bytes, plus 128. With kEighths they count eighths.
template <bool kEighths = false>
struct Bytes {
  static constexpr u32 kPower = kEighths ? 0x58 : 0x64;  // the high byte of 128 or of 1024
  u32 power = materialise(kPower);

  __device__ __forceinline__ u32 pair(u32 bytes, int i) const {
    return sub2(prmt(bytes, power, i ? 0x4342 : 0x4140), both_halves(kPower << 8 | 128));
  }

  template <class Scale>
  __device__ __forceinline__ uint4 octet(u32 first, u32 second, Scale scale) const {
    return {mul2(pair(first, 0), scale), mul2(pair(first, 1), scale), mul2(pair(second, 0), scale),
            mul2(pair(second, 1), scale)};
  }
};

// Codes of kBits, plus half their range. The words' low halves hold the even weights' codes end to
// end, and the high halves the odd ones'. Each is moved to the top of an f16's fraction.
template <int kBits>
struct Fields {
  static constexpr int kFractionBits = 10, kAt = kFractionBits - kBits;
  static constexpr u32 kPower = 15 + kBits << kFractionBits;
  u32 power = materialise(both_halves(kPower));

  template <class Piece>
  __device__ __forceinline__ u32 pair(const Piece& piece, int i) const {
    const int first = i * kBits / 16, start = i * kBits % 16;
    u32 bits = start < kAt ? piece.words[first] << kAt - start : piece.words[first] >> start - kAt;
    if (start + kBits > 16) {
      const u32 low = both_halves((1 << kAt + 16 - start) - 1);
      bits = bits & low | piece.words[first + 1] << kAt + 16 - start & ~low;
    }
    return sub2(lop3_and_or(bits, both_halves((1 << kBits) - 1 << kAt), power),
                both_halves(kPower | 1 << kFractionBits - 1));
  }

  template <class Piece, class Scale>
  __device__ __forceinline__ uint4 octet(const Piece& piece, int i, Scale scale) const {
    return {scale(pair(piece, 4 * i)), scale(pair(piece, 4 * i + 1)), scale(pair(piece, 4 * i + 2)),
            scale(pair(piece, 4 * i + 3))};
  }
};

// ---- The formats.

template <class Layout, Scaling Kind = Scaling::step>
struct Dequantiser {
  using Chunk = Layout;
  static constexpr Scaling kScaling = Kind;
  static constexpr int kTableWords = 0;  // in shared memory, which table_words() gives by fours

  // Reads what a piece needs for each of its octets.
  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const { return piece.scales; }
};

// The whole block calls this, for a format that has a table. That must lie on 16 bytes.
template <int kThreads, class Format>
__device__ __forceinline__ void fill_table(const Format& format, u32* table, const u32* grid) {
  for (int four = threadIdx.x; four < Format::kTableWords / 4; four += kThreads)
    reinterpret_cast<uint4*>(table)[four] = format.table_words(4 * four, grid);
}

// d * code
struct Q8_0 : Dequantiser<Pieces<8, u16>> {
  Bytes<> codes;

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales d, int i, const u32*) const {
    return codes.octet(piece.words[2 * i], piece.words[2 * i + 1], repeat_half(d, false));
  }
};

// d * (code - half its range)
template <int kBits>
struct Centred : Dequantiser<Pieces<kBits, u16>> {
  using Chunk = Pieces<kBits, u16>;
  Fields<kBits> codes;

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales d, int i, const u32*) const {
    return codes.octet(piece, i, [&](u32 levels) { return mul2(levels, repeat_half(d, false)); });
  }
};

struct Q4_0 : Centred<4> {};
struct Q5_0 : Centred<5> {};

// d * scale * code - dmin * min. Measured from the middle code, the two terms seldom cancel.
template <int kBits>
struct WithMins : Dequantiser<PiecesOfBlocks<kBits, uchar2, ushort2>, Scaling::step_and_offset> {
  using Chunk = PiecesOfBlocks<kBits, uchar2, ushort2>;  // scale and min; d and dmin
  static constexpr int kMiddle = 1 << kBits - 1;
  Fields<kBits> codes;

  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const {
    const float step = f16_to_float(piece.block().x) * piece.scales.x;
    return pack_f16x2(step, kMiddle * step - f16_to_float(piece.block().y) * piece.scales.y);
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales both, int i, const u32*) const {
    const auto step = repeat_half(both, false), middle = repeat_half(both, true);
    return codes.octet(piece, i, [&](u32 levels) { return fma2(levels, step, middle); });
  }
};

struct Q4_K : WithMins<4> {};
struct Q5_K : WithMins<5> {};

// d * scale * (code - 32), with a scale for each 16.
struct Q6_K : Dequantiser<PiecesOfBlocks<6, u16, u16>, Scaling::two_steps> {
  Fields<6> codes;
  Bytes<> bytes;

  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const {
    return mul2(bytes.pair(piece.scales, 0), repeat_half(piece.block(), false));
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales steps, int i,
                                         const u32*) const {
    const auto step = repeat_half(steps, i >= 2);
    return codes.octet(piece, i, [&](u32 levels) { return mul2(levels, step); });
  }
};

// d * scale * one of 16 levels, of which the first 8 are negative.
struct IQ4_XS : Dequantiser<PiecesOfBlocks<4, unsigned char, u16>> {
  static constexpr u64 kNegative = 0x0a16'2331'4153'687f, kPositive = 0x7159'4535'2619'0d01;
  u32 negative = materialise(u32(kNegative)), positive = materialise(u32(kPositive));
  Bytes<> bytes;

  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const {
    return mul2(bytes.pair(piece.scales, 0), piece.block());
  }

  // Four levels, plus 128. A code with its top bit set picks a magnitude's sign, which is zero.
  __device__ __forceinline__ u32 levels(u32 codes, u32 flipped) const {
    return 0x80808080 + prmt(positive, kPositive >> 32, flipped) -
           prmt(negative, kNegative >> 32, codes);
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales step, int i, const u32*) const {
    const u32 codes = piece.words[i], flipped = codes ^ 0x88888888;
    return bytes.octet(levels(codes, flipped), levels(codes >> 16, flipped >> 16),
                       repeat_half(step, false));
  }
};

// The same in 12 instructions for each octet, not 21, where 32 KiB can be spared. The table has the
// pair of levels for each byte of codes, once in every bank.
struct IQ4_XS_ByTable : IQ4_XS {
  static constexpr int kTableWords = 256 * 32;

  __device__ __forceinline__ uint4 table_words(u32 first, const u32*) const {
    const u32 both = bytes.pair(levels(first / 32, first / 32 ^ 0x8888), 0);
    return {both, both, both, both};
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales step, int i,
                                         const u32* table) const {
    // One octet of eight is still worked out, which relieves shared memory and uses the idle ALUs.
    if (i == 0 && piece.row == 0) return IQ4_XS::octet(piece, step, i, table);
    const u32 own = shared_address(table + piece.lane_id);
    const auto pair = [&](int byte) {
      const u32 address = __dp4a(piece.words[i], u32(sizeof(u32[32])) << 8 * byte, own);
      return mul2(*static_cast<const u32*>(__cvta_shared_to_generic(address)),
                  repeat_half(step, false));
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }
};

// 2^(d - 127) * an E2M1 number, which as an f16 has nothing but its high byte. Nibble j of a word
// has the magnitude of weight j. The odd nibbles have the first four signs, and the even the rest.
struct MXFP4 : Dequantiser<Pieces<4, unsigned char>> {
  static constexpr u64 kMagnitudes = 0x4644'4240'3e3c'3800;
  u32 small = materialise(u32(kMagnitudes));

  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const {
    const float power = __uint_as_float(u32(piece.scales) << 23);
    return pack_f16x2(power, power);
  }

  template <class Scale>
  __device__ __forceinline__ uint2 four(u32 magnitudes, u32 signs, Scale d) const {
    const u32 bytes = lop3_and_or(signs, 0x80808080, prmt(small, kMagnitudes >> 32, magnitudes));
    return {mul2(prmt(bytes, 0, 0x1404), d), mul2(prmt(bytes, 0, 0x3424), d)};
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales d, int i, const u32*) const {
    const u32 codes = piece.words[i], magnitudes = codes & 0x77777777;
    const uint2 first = four(magnitudes, codes, d), rest = four(magnitudes >> 16, codes << 4, d);
    return {first.x, first.y, rest.x, rest.y};
  }
};

// d * (2 scale + 1) * a row of the grid / 8, with a sign for each weight and a scale for each 16.
// Word 0 has the four rows' low bytes. Nibble j of word 1 has the signs of weight j of each octet.
// A piece's own scales are those two, and then the rows' top bits.
struct IQ2_S : Dequantiser<PiecesOfBlocks<2, u16, u16>, Scaling::two_steps> {
  static constexpr int kTableWords =
      1024;  // the grid's rows: a nibble of 0, 1 or 2 for each weight
  static constexpr u32 kMagnitudes = 43 << 16 | 25 << 8 | 8, kZeros = 0x808080;
  u32 positive = materialise(kZeros + kMagnitudes);
  Bytes<true> eighths;

  static __device__ __forceinline__ uint4 table_words(int row, const u32* grid) {
    return {grid[row], grid[row + 1], grid[row + 2], grid[row + 3]};
  }

  __device__ __forceinline__ u32 scales(Piece<Chunk> piece) const {
    constexpr u32 kPower = both_halves(Bytes<>::kPower << 8);
    const u32 doubled = piece.scales % 256 * (2 + (2 << 12));  // a nibble in each half
    const u32 odd = sub2(lop3_and_or(doubled, both_halves(30), kPower | both_halves(1)), kPower);
    return mul2(odd, repeat_half(piece.block(), false));
  }

  template <class Scales>
  __device__ __forceinline__ uint4 octet(Piece<Chunk> piece, Scales steps, int i,
                                         const u32* grid) const {
    const u32 low = prmt(piece.words[0], 0, 0x4440 + i);
    const u32 ranks = grid[lop3_and_or(piece.scales >> 2 * i, 0x300, low)];
    const u32 codes =
        lop3_and_or(i < 2 ? piece.words[1] << 2 - i : piece.words[1] >> i - 2, 0x44444444, ranks);
    const auto levels = [&](u32 four) { return prmt(positive, kZeros - kMagnitudes, four); };
    return eighths.octet(levels(codes), levels(codes >> 16), repeat_half(steps, i >= 2));
  }
};

}  // namespace gguf
