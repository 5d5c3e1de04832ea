// The points of a tree near a query, by position alone. This spares a fit the import of scipy.spatial.
#pragma once

#include <algorithm>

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

struct KNearest {
  Tree tree;
  Vec3 query;
  int k;
  int32_t* found;  // Vertex numbers, the nearest first,
  float* squares;  // and their squared distances.

  void operator()() const {
    std::fill_n(found, k, 0), std::fill_n(squares, k, kFar);
    visit(tree.levels - 1, 0);
  }

  void visit(int level, int64_t index) const {
    float bound[kSlots];
    squared_gaps(tree.nodes[tree.first[level] + index], query, bound);
    for (int s = least_slot(bound); bound[s] < squares[k - 1]; s = least_slot(bound)) {
      if (level) {
        visit(level - 1, index * kSlots + s);
      } else {
        int at = k - 1;
        for (; at && squares[at - 1] > bound[s]; --at) squares[at] = squares[at - 1], found[at] = found[at - 1];
        squares[at] = bound[s], found[at] = tree.elements[index * kSlots + s];
      }
      bound[s] = kFar;
    }
  }
};

}  // namespace fitmesh::fit
