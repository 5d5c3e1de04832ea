// The search of search.h in a tree of points, for eight queries at once: one a SIMD lane. Consecutive queries lie close
// together, so they want the same few nodes, and share the cost of the branches that lead there.
#pragma once

#include "fit/blocks.h"
#include "fit/search.h"

namespace fitmesh::fit {

typedef int32_t Numbers __attribute__((vector_size(32), aligned(32)));

inline Row splat(float value) { return Row{value, value, value, value, value, value, value, value}; }
inline Row least(const Row& a, const Row& b) { return a < b ? a : b; }
inline Row most(const Row& a, const Row& b) { return a > b ? a : b; }
inline const float* lanes(const Row& row) { return reinterpret_cast<const float*>(&row); }

// Combines all lanes by an operation for which their order does not matter.
template <class Lanes, class Operation>
auto folded(Lanes v, const Operation& operation) {
  v = operation(v, Lanes{v[4], v[5], v[6], v[7], v[0], v[1], v[2], v[3]});
  v = operation(v, Lanes{v[2], v[3], v[0], v[1], v[6], v[7], v[4], v[5]});
  return operation(v, Lanes{v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]})[0];
}

inline float lowest(const Row& v) { return folded(v, [](const Row& a, const Row& b) { return least(a, b); }); }
inline float highest(const Row& v) { return folded(v, [](const Row& a, const Row& b) { return most(a, b); }); }

struct NearestPoints : Nearest {
  int64_t count;
  const int32_t* order = nullptr;  // Of the queries, if they lie closer together in another one.

  struct Packet {
    Row query[6], cost;
    Numbers element;
  };

  void operator()(int64_t number) const {
    int64_t asking[kSlots];
    for (int lane = 0; lane < kSlots; ++lane) {
      const int64_t i = std::min(number * kSlots + lane, count - 1);
      asking[lane] = order ? order[i] : i;
    }
    const auto gathered = [&](auto row, const auto& at) {
      return decltype(row){at(asking[0]), at(asking[1]), at(asking[2]), at(asking[3]), at(asking[4]), at(asking[5]), at(asking[6]), at(asking[7])};
    };
    const auto last = [&](int64_t i) { return std::max(found[i], 0); };  // It bounds the search from its start.
    Packet packet;
    Row size{};
    FITMESH_UNROLL(6)
    for (int d = 0; d < 6; ++d) {
      packet.query[d] = gathered(Row{}, [&](int64_t i) { return reinterpret_cast<const float*>((d < 3 ? points : directions) + i)[d % 3]; });
      size += packet.query[d] * packet.query[d];
    }
    for (Row& row : packet.query) row = size < kFar ? row : Row{};  // A NaN would spoil the box of all eight.
    packet.element = gathered(Numbers{}, last);
    packet.cost = costs([&](int d) {
      return packet.query[d] - gathered(Row{}, [&](int64_t i) { return tree.nodes[uint32_t(last(i)) / kSlots].low[d][uint32_t(last(i)) % kSlots]; });
    });
    for (int side = 0; side <= int(either_side); ++side) {
      packet = descended(packet);
      for (int d = 3; d < 6; ++d) packet.query[d] = -packet.query[d];
    }
    for (int lane = 0; lane < kSlots; ++lane) {
      const int64_t i = asking[lane];
      found[i] = packet.element[lane], weights[i] = {1, 0, 0}, spots[i] = tree.point(packet.element[lane]);
      spot_normals[i] = tree.normal(packet.element[lane]);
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

  bool may_gain(const Node& node, int s, const Packet& packet) const {
    const Row gains = costs([&](int d) {
      return packet.query[d] - least(most(packet.query[d], splat(node.low[d][s])), splat(node.high[d][s]));
    }) - packet.cost;
    return slots_below(lanes(gains), 0);
  }

  // Visits each node that any of the queries may gain from. The box of all eight rules out most slots at once.
  Packet descended(Packet packet) const {
    Row low[3], high[3], gaps[kMostLevels];  // From that box to each slot on the way down that is yet to be visited.
    for (int d = 0; d < 3; ++d) low[d] = splat(lowest(packet.query[d])), high[d] = splat(highest(packet.query[d]));
    float limit = highest(packet.cost);
    for (int32_t level = tree.levels - 1, index = 0;;) {
      const Node& node = tree.nodes[tree.first[level] + index];
      gaps[level] = Row{};
      for (int d = 0; d < 3; ++d) {
        const Row gap = most(most(loaded(node.low[d]) - high[d], low[d] - loaded(node.high[d])), Row{});
        gaps[level] += gap * gap;
      }
      if (level == 1) {
        uint32_t open = 0;
        for (uint32_t rest = slots_below(lanes(gaps[1]), limit); rest; rest &= rest - 1) {
          open |= may_gain(node, lowest_bit(rest), packet) << lowest_bit(rest);
        }
        for (; open; open &= open - 1) try_leaf(index * kSlots + lowest_bit(open), packet);
        limit = highest(packet.cost), ++level, index /= kSlots;
      }
      for (;;) {  // The nearest slot goes first, as it tightens the bounds for the others.
        if (level == tree.levels) return packet;
        const int s = least_slot(lanes(gaps[level]));
        if (!(gaps[level][s] < limit)) {
          ++level, index /= kSlots;
          continue;
        }
        gaps[level] = Numbers{0, 1, 2, 3, 4, 5, 6, 7} == s ? splat(INFINITY) : gaps[level];
        if (!may_gain(tree.nodes[tree.first[level] + index], s, packet)) continue;
        index = index * kSlots + s, --level;
        break;
      }
    }
  }
};

}  // namespace fitmesh::fit
