// Kernels gather over lists that are built, and checked, once (setup.cpp). That needs no atomics, so sums keep
// their order and results do not depend on the threads.
#pragma once

#include <cstdint>

#include "ops/algebra.h"

namespace fitmesh {

struct Pair {
  int32_t first, second;
};

// A neighbour of a vertex, between the neighbours before and after it in winding order. Where a fan of faces ends,
// the neighbour stands in for the missing one.
struct Wedge {
  int32_t before, middle, after;
};

// A stop on a walk through a neighbourhood, which passes each of its edges once.
template <class T>
struct Stop {
  Vec3<T> rest;  // From the neighbourhood's own vertex to this one
  T spoke;       // The weight of the edge between those two
  T rim;         // That of the edge from the stop before, or 0 where the walk jumps
};

// What another vertex adds to the gradient of the total rigidity at this one.
template <class T>
struct Pull {
  Vec3<T> rest;  // The weighted rest edges that lead here in its neighbourhood.
  T weight;      // That of all edges between the two, whoever owns them.
};

}  // namespace fitmesh
