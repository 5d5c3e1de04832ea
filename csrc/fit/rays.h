// Segments against the triangles of a search tree, which tell what can be seen from outside, and where slivers cross.
#pragma once

#include <vector>

#include "fit/search.h"
#include "fit/widest.h"

namespace fitmesh::fit {

constexpr float kTouching = 2e-7f;  // An end this near a triangle's plane only touches it. Rounding moves it as far.

inline bool cuts(Vec3 from, Vec3 to, Vec3 a, Vec3 b, Vec3 c, Vec3 normal) {
  const float before = dot(from - a, normal), after = dot(to - a, normal);
  if (least(before, after) > -kTouching || most(before, after) < kTouching) return false;
  const Vec3 p = from + (before / (before - after)) * (to - from);
  return dot(cross(a - p, b - p), normal) >= 0 && dot(cross(b - p, c - p), normal) >= 0 &&
         dot(cross(c - p, a - p), normal) >= 0;
}

// Calls ends(element) on the elements whose boxes the segment touches, until one call is true, and returns whether one was.
// It leaves out each subtree for which skips(node) holds.
template <class Skips, class Ends>
bool follow(const Tree& tree, Vec3 from, Vec3 to, const Skips& skips, const Ends& ends) {
  const auto inverse = [](float step) { return 1 / (std::fabs(step) < 1e-12f ? 1e-12f : step); };
  const float start[3] = {from.x, from.y, from.z};
  const float rate[3] = {inverse(to.x - from.x), inverse(to.y - from.y), inverse(to.z - from.z)};
  uint32_t waiting[kMostLevels * kSlots];  // As in `Nearest`.
  waiting[0] = tree.levels - 1;
  for (int depth = 1; depth--;) {
    const uint32_t level = waiting[depth] % 16, index = waiting[depth] / 16;
    if (skips(tree.first[level] + index)) continue;
    const Node& node = tree.nodes[tree.first[level] + index];
    const float *in[3], *out[3];
    for (int d = 0; d < 3; ++d) in[d] = rate[d] > 0 ? node.low[d] : node.high[d], out[d] = rate[d] > 0 ? node.high[d] : node.low[d];
    float gap[kSlots];  // From leaving the box to entering it, as a share of the segment.
    FITMESH_SIMD
    for (int s = 0; s < kSlots; ++s) {
      const auto at = [&](const float* const* side, int d) { return (side[d][s] - start[d]) * rate[d]; };
      gap[s] = most(most(at(in, 0), at(in, 1)), most(at(in, 2), 0)) - least(least(at(out, 0), at(out, 1)), least(at(out, 2), 1));
    }
    uint32_t rest = slots_below(gap, 1e-6f);
    if (rest && tree.oriented) rest &= tree.oriented[tree.first[level] + index].touched(from, to);
    for (; rest; rest &= rest - 1) {
      const int32_t child = index * kSlots + lowest_bit(rest);
      if (level) waiting[depth++] = uint32_t(child) * 16 + level - 1;
      else if (ends(child)) return true;
    }
  }
  return false;
}

// Whether the segment from a vertex cuts a triangle other than that vertex's own.
inline bool is_blocked(const Tree& tree, int32_t vertex, Vec3 to) {
  const Vec3* v = tree.vertices;
  return follow(tree, v[vertex], to, [](int64_t) { return false; }, [&](int32_t element) {
    const int32_t* corner = tree.elements + 3 * int64_t(element);
    const bool is_own = (corner[0] == vertex) | (corner[1] == vertex) | (corner[2] == vertex);
    return !is_own && cuts(v[vertex], to, v[corner[0]], v[corner[1]], v[corner[2]], tree.normal(element));
  });
}

// How many of the rays from a vertex are blocked before a second one escapes. Their third axis is the vertex's normal.
inline int blocked_rays(const Tree& tree, int32_t vertex, const Vec3* rays, int count) {
  const Vec3 p = tree.vertices[vertex], n = tree.normals[vertex];
  const Vec3 u = unit(cross(n, std::fabs(n.x) < 0.5f ? Vec3{1, 0, 0} : Vec3{0, 1, 0})), v = cross(n, u);
  int blocked = 0;
  for (int r = 0; r < count && r - blocked < 2; ++r) blocked += is_blocked(tree, vertex, p + rays[r].x * u + rays[r].y * v + rays[r].z * n);
  return blocked;
}

// Whether at most one ray escapes, for `size` vertices that are `stride` apart. If that is all of them, only a few cast
// their rays at first, and then the neighbours of each that has a blocked one: a hidden place is connected, and its
// surroundings are partly blocked.
inline void find_hidden(const Tree& tree, const Vec3* rays, int count, int stride, int64_t size, bool* hidden, int threads) {
  constexpr int kFirst = 5;  // One in so many. Runs of a spatial order have powers of two as lengths.
  std::vector<int8_t> blocked(size, -1);
  std::vector<int32_t> casting;
  for (int32_t v = 0; v < size; v += stride == 1 ? kFirst : 1) casting.push_back(v);
  while (!casting.empty()) {
    for_each(casting.size(), 128, threads, [&](int64_t at) { blocked[casting[at]] = blocked_rays(tree, casting[at] * stride, rays, count); });
    casting.clear();
    for (const int32_t* corner = tree.elements; stride == 1 && corner < tree.elements + 3 * tree.count; corner += 3) {
      const int a = blocked[corner[0]], b = blocked[corner[1]], c = blocked[corner[2]];
      if (!(((a | b | c) < 0) & ((a > 0) | (b > 0) | (c > 0)))) continue;
      for (int k = 0; k < 3; ++k) {
        if (blocked[corner[k]] < 0) blocked[corner[k]] = 0, casting.push_back(corner[k]);
      }
    }
  }
  for (int64_t v = 0; v < size; ++v) hidden[v] = blocked[v] >= count - 1;
}

}  // namespace fitmesh::fit
