// The points of a tree near a query, by position alone. This spares a fit the import of scipy.spatial.
#pragma once

#include <utility>

#include "fit/search.h"

namespace fitmesh::fit {

inline void squared_gaps(const Node& node, Vec3 query, float* squares) {
  FITMESH_SIMD
  for (int s = 0; s < kSlots; ++s) {
    const auto gap = [&](int d, float at) { return at - least(node.high[d][s], most(node.low[d][s], at)); };
    const Vec3 offset{gap(0, query.x), gap(1, query.y), gap(2, query.z)};
    squares[s] = dot(offset, offset);
  }
}

// Calls `body` with the number of each vertex within this radius.
template <class Body>
void for_points_within(const Tree& tree, Vec3 query, float radius, const Body& body) {
  std::pair<int, int64_t> waiting[kMostLevels * kSlots] = {{tree.levels - 1, 0}};
  for (int depth = 1; depth;) {
    const auto [level, index] = waiting[--depth];
    float squares[kSlots];
    squared_gaps(tree.nodes[tree.first[level] + index], query, squares);
    for (uint32_t rest = slots_below(squares, radius * radius + 1e-30f); rest; rest &= rest - 1) {
      const int64_t child = index * kSlots + lowest_bit(rest);
      if (level) waiting[depth++] = {level - 1, child};
      else body(tree.elements[child]);
    }
  }
}

}  // namespace fitmesh::fit
