// A quick stand-in for the search of a tree of points, for the millions of queries of rigid ICP. Each voxel of a grid
// lists the leaves nearest to it, and a query takes the best of their points. A better one further off is missed, but
// its pair would have had little weight.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <vector>

#include "fit/k_nearest.h"
#include "fit/packets.h"

namespace fitmesh::fit {

class Voxels {
 public:
  // Null where a grid is no help: for triangles, a few points, or points that are scattered over a wide space.
  static std::unique_ptr<Voxels> of(const Tree& tree) {
    if (tree.corners != 1 || tree.size(0) <= kLeaves || tree.size(0) > UINT16_MAX) return nullptr;
    std::unique_ptr<Voxels> voxels(new Voxels(tree));
    return voxels->lists_ ? std::move(voxels) : nullptr;
  }

  // The number of the voxel that holds this point, or is nearest to it.
  int32_t at(Vec3 p) const {
    const auto along = [&](int d, float value) { return int(least(most((value - low_[d]) * per_side_, 0), last_[d])); };
    return (along(0, p.x) * counts_[1] + along(1, p.y)) * counts_[2] + along(2, p.z);
  }

  void prepare(int32_t voxel) const { prefetch(&lists_[2 * voxel]); }

  // The element that `Nearest` would choose among those of the voxel.
  int32_t nearest(int32_t voxel, Vec3 p, Vec3 n, float normal_weight) const {
    uint64_t words[2] = {lists_[2 * voxel].load(std::memory_order_relaxed), lists_[2 * voxel + 1].load(std::memory_order_relaxed)};
    if (!words[0] || !words[1]) list(voxel, words);
    const auto leaf = [&](int k) { return int32_t(words[k / 4] >> k % 4 * 16 & UINT16_MAX); };
    // Costs are not negative, so they sort as integers do. Their last bits give way to the candidate's number.
    Numbers best = Numbers{} + INT32_MAX;
    for (int k = 0; k < kLeaves; ++k) {
      const Node& node = tree_.nodes[leaf(k)];
      const auto squared = [&](int d, float value) {
        Row row;
        std::memcpy(&row, node.low[d], sizeof(row));
        return (row - value) * (row - value);
      };
      const Row turn = squared(3, n.x) + squared(4, n.y) + squared(5, n.z);
      const Row cost = squared(0, p.x) + squared(1, p.y) + squared(2, p.z) + normal_weight * normal_weight * turn;
      const Numbers keys = (Numbers(cost) & (INT32_MAX & -kLeaves * kSlots)) | (Numbers{0, 1, 2, 3, 4, 5, 6, 7} + k * kSlots);
      best = keys < best ? keys : best;
    }
    const int candidate = folded(best, [](const Numbers& a, const Numbers& b) { return a < b ? a : b; }) & (kLeaves * kSlots - 1);
    return std::min(leaf(candidate / kSlots) * kSlots + candidate % kSlots, int32_t(tree_.count - 1));
  }

 private:
  static constexpr int kLeaves = 8;     // In a list.
  static constexpr int kMargin = 4;     // Voxels around the points.
  static constexpr float kSide = 0.5f;  // Of a voxel, as a share of the median leaf's diagonal.
  static constexpr float kMost = 1e6f;  // Voxels in all.

  Tree tree_;
  float low_[3], last_[3], side_, per_side_;
  int counts_[3];
  // Two words a voxel, of four leaves each, and zero until a query comes. Threads that race write the same.
  std::unique_ptr<std::atomic<uint64_t>[]> lists_;

  explicit Voxels(const Tree& tree) : tree_(tree) {
    float low[3] = {kFar, kFar, kFar}, high[3] = {-kFar, -kFar, -kFar}, count = 1;
    std::vector<float> squares(tree.size(0));
    for (size_t leaf = 0; leaf < squares.size(); ++leaf) {
      const Node& node = tree.nodes[tree.first[1] + leaf / kSlots];
      for (int d = 0; d < 3; ++d) {
        const float from = node.low[d][leaf % kSlots], to = node.high[d][leaf % kSlots];
        low[d] = least(from, low[d]), high[d] = most(to, high[d]), squares[leaf] += most((to - from) * (to - from), 0);
      }
    }
    std::nth_element(squares.begin(), squares.begin() + squares.size() / 2, squares.end());
    side_ = kSide * std::sqrt(squares[squares.size() / 2]), per_side_ = 1 / side_;
    for (int d = 0; d < 3; ++d) {
      low_[d] = low[d] - kMargin * side_, last_[d] = std::floor(std::abs(high[d] - low[d]) * per_side_) + 2 * kMargin;
      count *= last_[d] + 1;
    }
    if (!(count < kMost)) return;
    for (int d = 0; d < 3; ++d) counts_[d] = int(last_[d]) + 1;
    lists_.reset(new std::atomic<uint64_t>[2 * size_t(count)]());
  }

  void list(int32_t voxel, uint64_t* words) const {
    const auto centre = [&](int d, int32_t step) { return low_[d] + (step % counts_[d] + 0.5f) * side_; };
    const Vec3 query{centre(0, voxel / counts_[2] / counts_[1]), centre(1, voxel / counts_[2]), centre(2, voxel)};
    int32_t leaves[kLeaves];
    float squares[kLeaves];
    KNearest{tree_, query, kLeaves, leaves, squares, 1}();
    words[0] = words[1] = 0;
    for (int k = 0; k < kLeaves; ++k) words[k / 4] |= uint64_t(leaves[k]) << k % 4 * 16;
    for (int word = 0; word < 2; ++word) lists_[2 * voxel + word].store(words[word], std::memory_order_relaxed);
  }
};

}  // namespace fitmesh::fit
