// The nearest of a few hundred descriptors, by brute force. The distances are compared as they leave the registers.
#pragma once

#include <cstring>

#include "fit/lanes.h"

namespace fitmesh::fit {

class Descriptors {
 public:
  // From a (width, count) matrix.
  Descriptors(const float* matrix, int count, int width)
      : count_(count), width_(width), packs_((count + kPack - 1) / kPack * 2), columns_(size_t(packs_) * (width + 1)) {
    for (int pack = 0; pack < packs_; ++pack) {
      const int size = std::clamp(count - pack * kSlots, 0, kSlots);
      Row *column = &columns_[pack * (width + 1)], squares{};
      for (int d = 0; d < width && size; ++d) {
        Row values{};
        if (size == kSlots) std::memcpy(&values, matrix + d * count + pack * kSlots, sizeof(values));
        else for (int lane = 0; lane < size; ++lane) values[lane] = matrix[d * count + pack * kSlots + lane];
        column[d] = -2 * values, squares += values * values;
      }
      column[width] = Numbers{0, 1, 2, 3, 4, 5, 6, 7} < size ? squares : splat(INFINITY);
    }
  }

  // Finds the nearest descriptor to each of the (count, width) queries, and if `kMutual` the nearest query to each
  // descriptor too. The first of equals wins.
  template <bool kMutual>
  void nearest(const float* queries, int count, int32_t* forth, int32_t* back = nullptr) const {
    std::vector<Best> of_packs(kMutual ? packs_ : 0);
    for (int first = 0; first < count; first += kQueries) {
      const float* query[kQueries];
      float squares[kQueries];
      Best best[kQueries];
      for (int q = 0; q < kQueries; ++q) {
        query[q] = queries + std::min(first + q, count - 1) * width_, squares[q] = kMutual ? squared_length(query[q]) : 0;
      }
      for (int pack = 0; pack < packs_; pack += 2) {
        const Row *one = &columns_[pack * (width_ + 1)], *other = one + width_ + 1;
        Row costs[kQueries][2];
        for (int q = 0; q < kQueries; ++q) costs[q][0] = one[width_], costs[q][1] = other[width_];
        for (int d = 0; d < width_; ++d) {
          for (int q = 0; q < kQueries; ++q) costs[q][0] += query[q][d] * one[d], costs[q][1] += query[q][d] * other[d];
        }
#pragma GCC unroll 8
        for (int k = 0; k < 2 * kQueries; ++k) {
          const int q = k % kQueries, half = k / kQueries;
          best[q].offer(costs[q][half], pack + half);
          if (kMutual) of_packs[pack + half].offer(costs[q][half] + squares[q], first + q);
        }
      }
      for (int q = 0; q < kQueries && first + q < count; ++q) forth[first + q] = best[q].of_all_lanes();
    }
    for (int i = 0; kMutual && i < count_; ++i) back[i] = of_packs[i / kSlots].number[i % kSlots];
  }

 private:
  static constexpr int kQueries = 4, kPack = 2 * kSlots;  // Eight sums at once keep the multipliers busy.

  struct Best {
    Row cost = splat(INFINITY);
    Numbers number{};

    void offer(const Row& costs, int32_t other) { number = costs < cost ? Numbers{} + other : number, cost = least(costs, cost); }

    int32_t of_all_lanes() const {
      const int32_t lowest = folded(Numbers(cost), [](const Numbers& a, const Numbers& b) { return Numbers(least(Row(a), Row(b))); });
      return least_lane(Numbers(cost) == lowest ? number * kSlots + Numbers{0, 1, 2, 3, 4, 5, 6, 7} : Numbers{} + INT32_MAX);
    }
  };

  int count_, width_, packs_;
  Rows columns_;  // For each pack of eight descriptors: their coordinates times -2, and their squared lengths.

  float squared_length(const float* row) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int d = 0; d < width_; ++d) sum += row[d] * row[d];
    return sum;
  }
};

}  // namespace fitmesh::fit
