// A quick stand-in for the search of a tree of points, for the millions of queries of rigid ICP. For each voxel of a
// grid and each of 24 directions of the normal, a table holds the best point, and the best of another leaf.
#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "fit/lanes.h"

namespace fitmesh::fit {

class Voxels {
 public:
  // Null where a grid is no help: for triangles, a few points, or points that are scattered over a wide space.
  static std::unique_ptr<Voxels> of(const Tree& tree) {
    if (tree.corners != 1 || tree.levels < 3 || tree.count > kNumber - kSlots) return nullptr;
    std::unique_ptr<Voxels> voxels(new Voxels(tree));
    return voxels->rows_.empty() ? nullptr : std::move(voxels);
  }

  // Each query's voxel, times 32, plus its direction.
  Numbers places(const Oriented& query) const {
    const auto along = [&](int d, const Row& value) {
      return truncated(least(most((value - low_[d]) * per_side_, Row{}), lasts_[d]));
    };
    const auto& [p, n] = query;
    const Numbers voxels = (along(0, p.x) * counts_[1] + along(1, p.y)) * counts_[2] + along(2, p.z);
    const Row x = n.x * n.x, y = n.y * n.y, z = n.z * n.z;
    const Numbers axes = z > most(x, y) ? Numbers{} + 16 : (y > x) & 8;
    return voxels << 5 | axes | ((n.x < 0) & 1) | ((n.y < 0) & 2) | ((n.z < 0) & 4);
  }

  // Where the table holds a place's entry. That begins to load.
  uint32_t located(uint32_t place) const {
    const uint32_t at = rows_[place >> 5] * kDirections + (place & 31);
    return __builtin_prefetch(&table_[at]), at;
  }

  const Row& roughly_nearest(uint32_t at) const { return points_[table_[at] & kNumber]; }

  // The point that `Nearest` would choose among those of the entry's two leaves.
  const Row& nearest(uint32_t at, Vec3 p, Vec3 n, float squared_weight) const {
    const uint32_t entry = table_[at];
    const auto keys = [&](int32_t leaf) {
      const Row cost = squares(leaf, 0, p) + squared_weight * squares(leaf, 3, n);
      return (Numbers(cost) & (INT32_MAX - kNumber)) | numbers(leaf);  // Costs are not negative, so they sort as integers do.
    };
    return points_[least_lane(lesser(keys((entry & kNumber) / kSlots), keys((entry >> 16) / kSlots))) & kNumber];
  }

 private:
  static constexpr int kDirections = 24;      // Each has a main axis and three signs.
  static constexpr int32_t kNumber = 0xffff;  // A key holds a point's number in these bits, and its cost above them.
  static constexpr float kSide = 0.5f;        // Of a voxel, as a share of the median leaf's diagonal.
  static constexpr float kBand = 2.25f;       // A leaf is offered to the voxels within this many sides of its points.
  static constexpr float kTurn = 1.4f;        // A unit of difference in normals is worth this many sides.
  static constexpr int kMargin = 4;           // Voxels around the points.
  static constexpr float kMost = 1e6f;        // Voxels in all.

  // Costs are in squared sides. Two such keys can be added.
  static Numbers keys_of(const Row& costs) { return truncated(least(256 * costs, splat(16000))) << 16; }

  // What it costs each of a leaf's points to face in each direction, with its number.
  struct Turns {
    Numbers keys[kSlots][3];

    Turns(const Tree& tree, int32_t leaf, float weight) {
      for (int s = 0; s < kSlots; ++s) {
        const Vec3 n = tree.normal(leaf * kSlots + s);
        for (int axis = 0; axis < 3; ++axis) {
          const auto size = [&](int d) { return d == axis ? 0.8389f : 0.3848f; };  // The mean of such directions.
          const Vec3s turn{size(0) * Row{1, -1, 1, -1, 1, -1, 1, -1} - n.x, size(1) * Row{1, 1, -1, -1, 1, 1, -1, -1} - n.y,
                           size(2) * Row{1, 1, 1, 1, -1, -1, -1, -1} - n.z};
          keys[s][axis] = keys_of(weight * weight * dot(turn, turn)) + (leaf * kSlots + s);
        }
      }
    }
  };

  // A row of the table while it is made.
  struct Bests {
    Numbers first[3], second[3];

    Bests() {
      for (int axis = 0; axis < 3; ++axis) first[axis] = second[axis] = Numbers{} + INT32_MAX;
    }

    void offer(const Turns& turns, const Numbers& distances) {
      for (int axis = 0; axis < 3; ++axis) {
        Numbers key = Numbers{} + INT32_MAX;
        for (int s = 0; s < kSlots; ++s) key = lesser(key, turns.keys[s][axis] + distances[s]);
        second[axis] = lesser(second[axis], key > first[axis] ? key : first[axis]), first[axis] = lesser(key, first[axis]);
      }
    }

    Numbers entries(int axis) const {
      return (first[axis] & kNumber) | ((second[axis] == INT32_MAX ? first[axis] : second[axis]) & kNumber) << 16;
    }
  };

  Tree tree_;
  Rows points_;  // With their normals.
  Row lasts_[3];
  float low_[3], per_side_;
  int counts_[3];
  std::vector<uint32_t> rows_, table_;  // Each voxel's row of the table. Those far from the surface share one.

  static Numbers numbers(int32_t leaf) { return Numbers{0, 1, 2, 3, 4, 5, 6, 7} + leaf * kSlots; }

  // The squared distances from a leaf's points, or from coordinate 3 on from their normals.
  Row squares(int32_t leaf, int first, Vec3 to) const {
    const auto gap = [&](int d, float value) {
      Row row;
      std::memcpy(&row, tree_.nodes[leaf].low[first + d], sizeof(row));
      return row - value;
    };
    const Vec3s offset{gap(0, to.x), gap(1, to.y), gap(2, to.z)};
    return dot(offset, offset);
  }

  const Node& around(int32_t leaf) const { return tree_.nodes[tree_.first[1] + leaf / kSlots]; }

  explicit Voxels(const Tree& tree) : tree_(tree), points_(tree.size(0) * kSlots) {
    float low[3] = {kFar, kFar, kFar}, high[3] = {-kFar, -kFar, -kFar}, count = 1;
    std::vector<float> diagonals(tree.size(0));
    for (size_t leaf = 0; leaf < diagonals.size(); ++leaf) {
      for (int d = 0; d < 3; ++d) {
        const float from = around(leaf).low[d][leaf % kSlots], to = around(leaf).high[d][leaf % kSlots];
        low[d] = least(from, low[d]), high[d] = most(to, high[d]), diagonals[leaf] += most((to - from) * (to - from), 0);
      }
    }
    std::nth_element(diagonals.begin(), diagonals.begin() + diagonals.size() / 2, diagonals.end());
    per_side_ = 1 / (kSide * std::sqrt(diagonals[diagonals.size() / 2]));
    for (int d = 0; d < 3; ++d) count *= high[d] = std::floor(std::abs(high[d] - low[d]) * per_side_) + 2 * kMargin + 1;
    if (!(count < kMost)) return;
    for (int d = 0; d < 3; ++d) counts_[d] = int(high[d]), lasts_[d] = splat(high[d] - 1), low_[d] = low[d] - kMargin / per_side_;
    for (int64_t i = 0; i < tree.count; ++i) points_[i] = Oriented::row(tree.point(i), tree.normal(i));
    int level = 0;
    while (*std::max_element(counts_, counts_ + 3) > 1 << level) ++level;
    rows_ = {0}, table_.resize(kDirections);
    while (level--) fill(level);
  }

  // Halves the voxels to 2^level times their final side, and gives those near the surface rows of their own. The rest
  // keep the coarser voxel's.
  void fill(int level) {
    const auto count = [&](int d, int coarser = 0) { return ((counts_[d] - 1) >> (level + coarser)) + 1; };
    const int nx = count(0), ny = count(1), nz = count(2);
    std::vector<uint32_t> rows(nx * ny * nz);
    for (int line = 0; line < nx * ny; ++line) {
      const uint32_t* parents = &rows_[(line / ny / 2 * count(1, 1) + line % ny / 2) * count(2, 1)];
      for (int z = 0; z < nz; ++z) rows[line * nz + z] = parents[z / 2];
    }
    const uint32_t first = uint32_t(table_.size() / kDirections);
    const float side = (1 << level) / per_side_, per_square = 1 / (side * side);
    std::vector<Bests> bests;
    bests.reserve(4 * tree_.count >> level);
    for (int32_t leaf = 0; leaf < tree_.size(0); leaf += 1 << level) {
      const Turns turns(tree_, leaf, kTurn / (1 << level));
      int from[3], to[3];
      for (int d = 0; d < 3; ++d) {
        from[d] = int(most((around(leaf).low[d][leaf % kSlots] - low_[d]) / side - kBand + 0.5f, 0));
        to[d] = int(least((around(leaf).high[d][leaf % kSlots] - low_[d]) / side + kBand + 0.5f, count(d)));
      }
      for (int x = from[0]; x < to[0]; ++x) {
        for (int y = from[1]; y < to[1]; ++y) {
          for (int z = from[2]; z < to[2]; ++z) {
            const Vec3 centre{low_[0] + (x + 0.5f) * side, low_[1] + (y + 0.5f) * side, low_[2] + (z + 0.5f) * side};
            const Row distances = per_square * squares(leaf, 0, centre);
            if (!slots_below(lanes(distances), kBand * kBand)) continue;
            uint32_t& row = rows[(x * ny + y) * nz + z];
            if (row < first) row = first + uint32_t(bests.size()), bests.emplace_back();
            bests[row - first].offer(turns, keys_of(distances));
          }
        }
      }
    }
    rows_ = std::move(rows), table_.resize((first + bests.size()) * kDirections);
    for (size_t k = 0; k < 3 * bests.size(); ++k) {
      const Numbers entries = bests[k / 3].entries(k % 3);
      std::memcpy(&table_[first * kDirections + k * kSlots], &entries, sizeof(entries));
    }
  }
};

}  // namespace fitmesh::fit
