// The search of search.h in a tree of triangles, for a batch of queries that take their steps in turn. One query alone
// waits for each node's load, and for branches that cannot be predicted. Here no step depends on the one before, none
// branches, and the triangles are tried eight at a time.
#pragma once

#include <algorithm>

#include "fit/search.h"

namespace fitmesh::fit {

struct NearestTriangles : Nearest {
  static constexpr int kBatch = 64, kLevels = 8;  // A deeper tree is searched query by query.
  int64_t count;

  // A key is a bound's bits with the slot in the lowest three, so the least key names the nearest slot.
  typedef int32_t Keys __attribute__((vector_size(32), aligned(32), may_alias));
  static constexpr int32_t kVisited = 0x7f000000;

  struct Walk {
    Keys waiting[kLevels];                 // For each level, the slots of the node that the walk is in,
    alignas(32) int32_t nearest[kLevels];  // the least of those,
    uint32_t path[kLevels];                // and that node.
    float turn[kSlots], query[6], cost;
    uint32_t element, level;
    Vec3 weights;
  };

  // A list grows without a branch: an item is always written, and counted if it is wanted.
  struct Try {
    Walk* walk;
    uint32_t element;
    float turn;
  };

  void operator()(int64_t batch) const {
    const int64_t first = batch * kBatch;
    const int size = int(std::min<int64_t>(kBatch, count - first));
    if (tree.levels > kLevels) {
      for (int q = 0; q < size; ++q) Nearest::operator()(first + q);
      return;
    }
    Walk walks[kBatch];
    Try tries[kBatch];
    int known = 0, open = 0;
    for (int q = 0; q < size; ++q) {
      const Vec3 p = points[first + q], n = directions[first + q];
      Walk& walk = walks[q];
      walk.query[0] = p.x, walk.query[1] = p.y, walk.query[2] = p.z, walk.query[3] = n.x, walk.query[4] = n.y, walk.query[5] = n.z;
      walk.cost = 1e29f, walk.element = 0, walk.weights = {1, 0, 0};
      if (found[first + q] >= 0) tries[known++] = {&walk, uint32_t(found[first + q]), turn_to(found[first + q], n)};
    }
    try_triangles(tries, known);
    Walk* searching[kBatch];
    for (int q = 0; q < size; ++q) {
      const Vec3 p = points[first + q], n = directions[first + q];
      searching[open] = walks + q;  // A NaN would seem close to the empty slots.
      open += (dot(p, p) + dot(n, n) < kFar) & !is_over(walks[q].element, walks[q].weights, walks[q].cost);
    }
    descend(searching, open);
    if (either_side) {
      for (int q = 0; q < size; ++q) {
        for (int d = 3; d < 6; ++d) walks[q].query[d] *= -1;
      }
      descend(searching, open);
    }
    for (int q = 0; q < size; ++q) {
      const int32_t* corner = tree.elements + 3 * int64_t(found[first + q] = walks[q].element);
      const Vec3 a = tree.vertices[corner[0]], w = weights[first + q] = walks[q].weights;
      spots[first + q] = a + w.y * (tree.vertices[corner[1]] - a) + w.z * (tree.vertices[corner[2]] - a);
      spot_normals[first + q] = tree.normal(walks[q].element);
    }
  }

  // In each round, every walk takes the nearest slot of its lowest level that may still gain: a node, or a triangle.
  void descend(Walk* const* walks, int size) const {
    Walk *active[kBatch], *entering[kBatch];
    Try tries[kBatch];
    const uint32_t root = tree.levels - 1;
    for (int q = 0; q < size; ++q) {
      Walk& walk = *(active[q] = entering[q] = walks[q]);
      *reinterpret_cast<Keys*>(walk.nearest) = Keys{} + kVisited, walk.level = root, walk.path[root] = 0;
    }
    for (int enterings = size; size;) {
      for (int at = 0; at < enterings; ++at) enter(*entering[at]);
      int kept = 0, tried = enterings = 0;
      for (int at = 0; at < size; ++at) {
        Walk& walk = *active[at];
        const uint32_t open = slots_below(reinterpret_cast<const float*>(walk.nearest), walk.cost);
        const uint32_t level = lowest_bit(open | 1 << root), slot = walk.nearest[level] % 8u, child = walk.path[level] * kSlots + slot;
        wait(walk, level, walk.waiting[level] == walk.nearest[level] ? Keys{} + kVisited : walk.waiting[level]);
        walk.path[walk.level = level - (level > 0)] = level ? child : child / kSlots;
        active[kept] = entering[enterings] = &walk, tries[tried] = {&walk, child, walk.turn[slot]};
        kept += open != 0, tried += open & 1, enterings += (open != 0) & ~open;
      }
      size = kept;
      try_triangles(tries, tried);
    }
  }

  static void wait(Walk& walk, uint32_t level, const Keys& keys) {
    Keys v = walk.waiting[level] = keys;
    const auto lower = [&](const Keys& other) { v = v < other ? v : other; };
    lower(Keys{v[4], v[5], v[6], v[7], v[0], v[1], v[2], v[3]});
    lower(Keys{v[2], v[3], v[0], v[1], v[6], v[7], v[4], v[5]});
    lower(Keys{v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]});
    walk.nearest[level] = v[0];
  }

  void enter(Walk& walk) const {
    const int64_t number = tree.first[walk.level] + walk.path[walk.level];
    alignas(32) float bound[kSlots];
    bounds(tree.nodes[number], walk.query, *normal_weight * *normal_weight, walk.turn, bound);
    if (tree.oriented) tree.oriented[number].tighten({walk.query[0], walk.query[1], walk.query[2]}, walk.turn, bound);
    wait(walk, walk.level, (*reinterpret_cast<const Keys*>(bound) & ~7) | Keys{0, 1, 2, 3, 4, 5, 6, 7});
  }

  void try_triangles(const Try* tries, int size) const {
    const int padded = (size + kSlots - 1) / kSlots * kSlots;
    float arms[3][3][kBatch], costs[kBatch], shares[3][kBatch];
    for (int t = 0; t < padded; ++t) {
      const Try& one = tries[std::min(t, size - 1)];
      for (int c = 0; c < 3; ++c) {
        const Vec3 corner = tree.vertices[tree.elements[3 * int64_t(one.element) + c]];
        const float* p = one.walk->query;
        arms[c][0][t] = corner.x - p[0], arms[c][1][t] = corner.y - p[1], arms[c][2][t] = corner.z - p[2];
      }
    }
    for (int t = 0; t < padded; ++t) {
      const auto arm = [&](int c) { return Vec3{arms[c][0][t], arms[c][1][t], arms[c][2][t]}; };
      const Vec3 a = arm(0), b = arm(1), c = arm(2), w = closest_on_triangle({}, a, b, c), gap = a + w.y * (b - a) + w.z * (c - a);
      costs[t] = dot(gap, gap), shares[0][t] = w.x, shares[1][t] = w.y, shares[2][t] = w.z;
    }
    int better[kBatch], betters = 0;
    for (int t = 0; t < size; ++t) better[betters] = t, betters += (costs[t] += tries[t].turn) < tries[t].walk->cost;
    for (int at = 0; at < betters; ++at) {
      const int t = better[at];
      Walk& walk = *tries[t].walk;
      walk.cost = costs[t], walk.element = tries[t].element, walk.weights = {shares[0][t], shares[1][t], shares[2][t]};
    }
  }
};

}  // namespace fitmesh::fit
