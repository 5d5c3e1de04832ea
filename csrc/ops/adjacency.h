// Kernels gather over lists that are built, and checked, once (setup.cpp). That needs no atomics, so sums keep
// their order and results do not depend on the threads.
#pragma once

#include <cstdint>

#include "ops/algebra.h"

// Marks a lambda in a kernel. GCC would otherwise call it, and pass its packs through memory.
#if defined(__CUDACC__)
#define FITMESH_INLINED
#else
#define FITMESH_INLINED __attribute__((always_inline))
#endif

namespace fitmesh {

constexpr int kUsualValence = 6;  // Of a triangle mesh's vertices

// The vertex whose neighbours are worth prefetching during this one, since they may lie anywhere; or 0. A mesh that stays
// in the cache is quicker without.
FITMESH_HD int64_t vertex_ahead(int64_t vertex, int64_t count) {
  constexpr int64_t kAhead = 16, kCachedVertices = 20'000;
  return count > kCachedVertices && vertex + kAhead < count ? vertex + kAhead : 0;
}

// Calls body(k) for k in begin : end. A range of the usual length is unrolled, which keeps more in a CPU's registers.
template <int Usual, class Body>
FITMESH_HD void for_range(int64_t begin, int64_t end, const Body& body) {
#if !defined(__CUDACC__)
  if (end - begin == Usual) {
#pragma GCC unroll 8
    for (int k = 0; k < Usual; ++k) body(begin + k);
    return;
  }
#endif
  for (int64_t k = begin; k < end; ++k) body(k);
}

struct Pair {
  int32_t first, second;
};

// A neighbour of a vertex, between the neighbours before and after it in winding order. Where a fan of faces ends,
// the neighbour stands in for the missing one.
struct Wedge {
  int32_t before, middle, after;
};

// A stop on a round walk through a neighbourhood, which passes each of its edges once.
template <class T>
struct Stop {
  Vec3<T> covariance;  // What the edge from here to the neighbourhood's own vertex is multiplied by in its scaled covariance
  Vec3<T> rest;        // From that vertex to this one
  T spoke;             // The weight of the edge between those two
  T rim;               // That of the edge from the stop before, or 0 where the walk jumps
};

// What another vertex adds to the gradient of the total rigidity at this one.
template <class T>
struct Pull {
  Vec3<T> rest;  // The weighted rest edges that lead here in its neighbourhood.
  T weight;      // That of all edges between the two, whoever owns them.
};

}  // namespace fitmesh
