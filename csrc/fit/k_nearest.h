// The k nearest points of a tree, by position alone. It spares an easy fit the import of scipy.spatial.
#pragma once

#include <algorithm>

#include "fit/search.h"

namespace fitmesh::fit {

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
    const Node& node = tree.nodes[tree.first[level] + index];
    float bound[kSlots];
    FITMESH_SIMD
    for (int s = 0; s < kSlots; ++s) {
      const auto gap = [&](int d, float at) { return at - least(node.high[d][s], most(node.low[d][s], at)); };
      const Vec3 offset{gap(0, query.x), gap(1, query.y), gap(2, query.z)};
      bound[s] = dot(offset, offset);
    }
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
