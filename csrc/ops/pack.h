// A SIMD number. It uses the compiler's vector types and no intrinsics, so one source serves SSE2, AVX2, AVX-512
// and NEON. With two registers a pack, one computes while the other waits for a square root.
#pragma once

#include <utility>

#include "ops/algebra.h"

namespace fitmesh {

template <class T, int Bytes, int Registers>
struct Pack {
  using Scalar = T;
  typedef T Register __attribute__((vector_size(Bytes)));
  Register part[Registers];

#define FITMESH_FOR_PARTS(expression)                              \
  Pack result;                                                     \
  for (int i = 0; i < Registers; ++i) result.part[i] = expression; \
  return result

  Pack() = default;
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

// Lanes of a and b in turn, from their lower (Half = 0) or upper halves.
template <int Half, class Register, size_t... Lane>
FITMESH_HD Register zip(const Register& a, const Register& b, std::index_sequence<Lane...>) {
  constexpr size_t kLanes = sizeof...(Lane);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...});
#endif
}

template <class Register, size_t Lanes>
FITMESH_HD void transpose(Register (&rows)[Lanes]) {
  for (size_t round = 1; round < Lanes; round *= 2) {
    Register zipped[Lanes];
    for (size_t i = 0; i < Lanes / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + Lanes / 2], std::make_index_sequence<Lanes>());
      zipped[2 * i + 1] = zip<1>(rows[i], rows[i + Lanes / 2], std::make_index_sequence<Lanes>());
    }
    for (size_t i = 0; i < Lanes; ++i) rows[i] = zipped[i];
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
    for (int k = 0; k < kLanes; ++k) rows[k] = IntoPacks ? *reinterpret_cast<Unaligned*>(arrays[k] + i) : packs[i + k].part[0];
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

}  // namespace fitmesh
