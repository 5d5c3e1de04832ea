// Choosing among the eight children of a tree node.
#pragma once

#include <cstdint>

#include "common/device.h"

#if defined(__SSE2__) && !defined(__CUDACC__)
#include <emmintrin.h>
#define FITMESH_SSE
#endif

namespace fitmesh::fit {

constexpr int kSlots = 8;  // Children of a node: one a SIMD lane.

FITMESH_HD int lowest_bit(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __ffs(bits) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

// A bit for each slot whose value is below the limit.
FITMESH_HD uint32_t slots_below(const float* values, float limit) {
#if defined(FITMESH_SSE)
  const __m128 limits = _mm_set1_ps(limit);
  return _mm_movemask_ps(_mm_cmplt_ps(_mm_loadu_ps(values), limits)) |
         _mm_movemask_ps(_mm_cmplt_ps(_mm_loadu_ps(values + 4), limits)) << 4;
#else
  uint32_t bits = 0;
  for (int s = 0; s < kSlots; ++s) bits |= uint32_t(values[s] < limit) << s;
  return bits;
#endif
}

// The first slot with the least value.
FITMESH_HD int least_slot(const float* values) {
#if defined(FITMESH_SSE)
  const __m128 low = _mm_loadu_ps(values), high = _mm_loadu_ps(values + 4);
  __m128 least = _mm_min_ps(low, high);
  least = _mm_min_ps(least, _mm_shuffle_ps(least, least, _MM_SHUFFLE(1, 0, 3, 2)));
  least = _mm_min_ps(least, _mm_shuffle_ps(least, least, _MM_SHUFFLE(2, 3, 0, 1)));
  // No comparison with a NaN holds, so the last slot stands by.
  return lowest_bit(_mm_movemask_ps(_mm_cmpeq_ps(low, least)) | _mm_movemask_ps(_mm_cmpeq_ps(high, least)) << 4 | 0x80);
#else
  int slot = 0;
  for (int s = 1; s < kSlots; ++s) slot = values[s] < values[slot] ? s : slot;
  return slot;
#endif
}

}  // namespace fitmesh::fit
