// A SIMD number. It uses the compiler's vector types, so one source serves SSE2, AVX2, AVX-512 and NEON.
// With two registers a pack, one computes while the other waits for a square root.
#pragma once

#include <utility>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include "ops/grid.h"

namespace fitmesh {

template <class T, int Bytes, int Registers>
struct Pack {
  using Scalar = T;
  typedef T Register __attribute__((vector_size(Bytes)));
  typedef std::conditional_t<sizeof(T) == 4, int32_t, int64_t> Bits __attribute__((vector_size(Bytes)));
  Register part[Registers];

#define FITMESH_FOR_PARTS(expression)                              \
  Pack result;                                                     \
  for (int i = 0; i < Registers; ++i) result.part[i] = expression; \
  return result

  Pack() = default;
  // Without these, GCC keeps vectors and matrices of packs in memory, and copies them byte by byte.
  FITMESH_HD Pack(const Pack& other) { *this = other; }
  FITMESH_HD Pack& operator=(const Pack& other) {
    for (int i = 0; i < Registers; ++i) part[i] = other.part[i];
    return *this;
  }
  FITMESH_HD Pack(T value) {
    for (int i = 0; i < Registers; ++i) part[i] = value - Register{};
  }

  FITMESH_HD friend Pack operator-(const Pack& a) { FITMESH_FOR_PARTS(-a.part[i]); }
  FITMESH_HD friend Pack operator+(const Pack& a, const Pack& b) { FITMESH_FOR_PARTS(a.part[i] + b.part[i]); }
  FITMESH_HD friend Pack operator-(const Pack& a, const Pack& b) { FITMESH_FOR_PARTS(a.part[i] - b.part[i]); }
  FITMESH_HD friend Pack operator*(const Pack& a, const Pack& b) { FITMESH_FOR_PARTS(a.part[i] * b.part[i]); }
  FITMESH_HD friend Pack operator/(const Pack& a, const Pack& b) { FITMESH_FOR_PARTS(a.part[i] / b.part[i]); }
  FITMESH_HD friend Pack if_less(const Pack& a, const Pack& b, const Pack& yes, const Pack& no) {
    FITMESH_FOR_PARTS(a.part[i] < b.part[i] ? yes.part[i] : no.part[i]);
  }
  FITMESH_HD friend Pack magnitude(const Pack& a) { FITMESH_FOR_PARTS(Register(Bits(a.part[i]) & ~Bits(-Register{}))); }
  FITMESH_HD friend bool all_less(const Pack& a, const Pack& b) {
    auto holds = a.part[0] < b.part[0];
    for (int i = 1; i < Registers; ++i) holds &= a.part[i] < b.part[i];
    uint64_t words[Bytes / 8], all = ~uint64_t(0);
    std::memcpy(words, &holds, Bytes);
    for (uint64_t word : words) all &= word;
    return all == ~uint64_t(0);
  }
  FITMESH_HD friend Pack root(const Pack& a) {
    Pack result = a;
    for (int i = 0; i < Registers; ++i) {
      T lanes[Bytes / sizeof(T)];
      std::memcpy(lanes, &a.part[i], Bytes);
      for (T& lane : lanes) lane = root(lane);  // Compiles to one instruction.
      std::memcpy(&result.part[i], lanes, Bytes);
    }
    return result;
  }

#undef FITMESH_FOR_PARTS
};

constexpr int zip_source(int lane, int lanes, int step, int span, int half) {
  return lane / step % 2 * lanes + lane / span * span + half * span / 2 + lane % span / (2 * step) * step + lane % step;
}

// Takes Step lanes of a and of b in turn, from the lower (Half = 0) or upper half of each Span lanes.
template <size_t Step, size_t Span, size_t Half, class Register, size_t... Lane>
FITMESH_HD Register zip(const Register& a, const Register& b, std::index_sequence<Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, zip_source(Lane, sizeof...(Lane), Step, Span, Half)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){zip_source(Lane, sizeof...(Lane), Step, Span, Half)...});
#endif
}

// Shuffles across 16 bytes are slow, so this transposes squares of that width first, and then swaps the squares.
template <class Register, size_t Lanes>
FITMESH_HD void transpose(Register (&rows)[Lanes]) {
  static_assert(sizeof(Register) <= 32, "one or two squares a side");
  constexpr size_t kSide = Lanes * 16 / sizeof(Register);
  constexpr auto lanes = std::make_index_sequence<Lanes>();
  for (size_t round = 1; round < kSide; round *= 2) {
    Register zipped[Lanes];
    for (size_t i = 0; i < Lanes; i += 2) {
      const size_t first = i / kSide * kSide + i % kSide / 2;
      zipped[i] = zip<1, kSide, 0>(rows[first], rows[first + kSide / 2], lanes);
      zipped[i + 1] = zip<1, kSide, 1>(rows[first], rows[first + kSide / 2], lanes);
    }
    for (size_t i = 0; i < Lanes; ++i) rows[i] = zipped[i];
  }
  if constexpr (Lanes > kSide) {
    for (size_t i = 0; i < kSide; ++i) {
      const Register lower = zip<kSide, Lanes, 0>(rows[i], rows[i + kSide], lanes);
      rows[i + kSide] = zip<kSide, Lanes, 1>(rows[i], rows[i + kSide], lanes);
      rows[i] = lower;
    }
  }
}

// Copies `length` numbers of each array into its lane of as many packs, or back.
template <bool IntoPacks, class T, int Bytes>
FITMESH_HD void interleave(T* const* arrays, Pack<T, Bytes, 1>* packs, int64_t length) {
  constexpr int kLanes = Bytes / sizeof(T);
  typedef T Unaligned __attribute__((vector_size(Bytes), aligned(sizeof(T))));
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    typename Pack<T, Bytes, 1>::Register rows[kLanes];
    for (int k = 0; k < kLanes; ++k) {
      prefetch(arrays[k] + i + 3 * kItemsAhead);
      if (IntoPacks) rows[k] = *reinterpret_cast<Unaligned*>(arrays[k] + i);
      else rows[k] = packs[i + k].part[0];
    }
    transpose(rows);
    for (int k = 0; k < kLanes; ++k) {
      if (IntoPacks) packs[i + k].part[0] = rows[k];
      else *reinterpret_cast<Unaligned*>(arrays[k] + i) = rows[k];
    }
  }
  for (; i < length; ++i) {
    for (int k = 0; k < kLanes; ++k) {
      if (IntoPacks) packs[i].part[0][k] = arrays[k][i];
      else arrays[k][i] = packs[i].part[0][k];
    }
  }
}

#ifdef __AVX512F__
// Intel's divider is slow at this width. The estimate has 14 bits, and one Newton step doubles them.
template <int Registers>
FITMESH_HD Pack<float, 64, Registers> inverse_root(const Pack<float, 64, Registers>& a) {
  Pack<float, 64, Registers> y;
  for (int i = 0; i < Registers; ++i) y.part[i] = _mm512_rsqrt14_ps(a.part[i]);
  return y + y * 0.5f * (1.f - a * y * y);
}
#endif

}  // namespace fitmesh
