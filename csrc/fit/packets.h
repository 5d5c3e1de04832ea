// The search of search.h in a tree of points, for eight queries at once: one a SIMD lane. Consecutive queries lie close
// together, so they want the same few nodes, and share the cost of the branches that lead there.
#pragma once

#include <utility>

#include "fit/blocks.h"
#include "fit/search.h"

namespace fitmesh::fit {

typedef int32_t Numbers __attribute__((vector_size(32), aligned(32)));

inline Row splat(float value) { return Row{value, value, value, value, value, value, value, value}; }
inline Row least(const Row& a, const Row& b) { return a < b ? a : b; }
inline Row most(const Row& a, const Row& b) { return a > b ? a : b; }
inline const float* lanes(const Row& row) { return reinterpret_cast<const float*>(&row); }

// Combines all lanes by an operation for which their order does not matter.
template <class Operation>
int32_t folded(Numbers v, const Operation& operation) {
  v = operation(v, Numbers{v[4], v[5], v[6], v[7], v[0], v[1], v[2], v[3]});
  v = operation(v, Numbers{v[2], v[3], v[0], v[1], v[6], v[7], v[4], v[5]});
  return operation(v, Numbers{v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]})[0];
}

struct NearestPoints : Nearest {
  int64_t count;

  struct Packet {
    Row query[6], cost;
    Numbers element;
  };

  void operator()(int64_t number) const {
    const int64_t first = number * kSlots, size = std::min<int64_t>(kSlots, count - first);
    Packet packet;
    for (int lane = 0; lane < kSlots; ++lane) {
      const int64_t i = first + std::min<int64_t>(lane, size - 1);
      const Vec3 p = points[i], n = directions[i];
      const float query[6] = {p.x, p.y, p.z, n.x, n.y, n.z}, known = found[i] < 0 ? 1e29f : at_point(found[i], p, n).cost;
      for (int d = 0; d < 6; ++d) packet.query[d][lane] = query[d];
      packet.cost[lane] = dot(p, p) + dot(n, n) < kFar ? known : -1;  // A NaN would seem close to the empty slots.
      packet.element[lane] = std::max(found[i], 0);
    }
    for (int side = 0; side <= int(either_side); ++side) {
      packet = descended(packet);
      for (int d = 3; d < 6; ++d) packet.query[d] = -packet.query[d];
    }
    for (int lane = 0; lane < size; ++lane) {
      const int32_t element = found[first + lane] = packet.element[lane];
      weights[first + lane] = {1, 0, 0}, spots[first + lane] = tree.point(element);
      spot_normals[first + lane] = tree.normal(element);
    }
  }

  template <class Gap>
  Row costs(const Gap& gap) const {
    const Row x = gap(0), y = gap(1), z = gap(2), u = gap(3), v = gap(4), w = gap(5);
    return (x * x + y * y + z * z) + *normal_weight * *normal_weight * (u * u + v * v + w * w);
  }

  void try_leaf(int32_t leaf, Packet& packet) const {
    const Node& node = tree.nodes[leaf];
    for (int s = 0; s < kSlots; ++s) {
      const Row cost = costs([&](int d) { return packet.query[d] - node.low[d][s]; });
      packet.element = cost < packet.cost ? Numbers{} + (leaf * kSlots + s) : packet.element, packet.cost = least(cost, packet.cost);
    }
  }

  // Visits each node that any of the queries may gain from.
  Packet descended(Packet packet) const {
    Row bounds[kMostLevels][kSlots];  // Of the slots of each node on the way down,
    uint32_t waiting[kMostLevels];    // and a bit for each that is yet to be visited.
    const auto open = [&](int level) {
      Numbers bits{};
      for (int s = 0; s < kSlots; ++s) bits |= (bounds[level][s] < packet.cost) & (1 << s);
      return folded(bits, [](const Numbers& a, const Numbers& b) { return a | b; });
    };
    // The slot nearest to the middle query goes first, as it tightens the bounds for the others.
    const auto take = [&](int level) {
      int best = lowest_bit(waiting[level]);
      for (uint32_t rest = waiting[level]; (rest &= rest - 1);) {
        best = bounds[level][lowest_bit(rest)][kSlots / 2] < bounds[level][best][kSlots / 2] ? lowest_bit(rest) : best;
      }
      return waiting[level] ^= 1 << best, best;
    };
    for (int32_t level = tree.levels - 1, index = 0;;) {
      const Node& node = tree.nodes[tree.first[level] + index];
      for (int s = 0; s < kSlots; ++s) {
        bounds[level][s] = costs([&](int d) {
          return packet.query[d] - least(most(packet.query[d], splat(node.low[d][s])), splat(node.high[d][s]));
        });
      }
      waiting[level] = open(level);
      if (level == 1) {
        for (uint32_t rest = std::exchange(waiting[1], 0); rest; rest &= rest - 1) try_leaf(index * kSlots + lowest_bit(rest), packet);
      }
      while (!waiting[level]) {
        if (++level == tree.levels) return packet;
        index /= kSlots, waiting[level] &= open(level);
      }
      index = index * kSlots + take(level), --level;
    }
  }
};

}  // namespace fitmesh::fit
