// The order that makes a good tree: halves along the longest side, and so on within each half. The points are sorted
// along each axis once, and a split keeps those three orders, so no branch depends on a comparison.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>
#include <vector>

#include "common/parallel.h"
#include "fit/slots.h"

namespace fitmesh::fit {

class TreeOrder {
 public:
  // Ties go by the other coordinates, so the result depends on the places alone, and not on their numbers.
  TreeOrder(const float* points, int32_t count, int32_t* order, int threads) : points_(points), order_(order), spare_(count), is_high_(count) {
    std::iota(order, order + count, 0);
    std::vector<int32_t>& by_x = lists_[0] = sorted(order, count, 0);
    const auto place = [&](int32_t v) { return std::make_tuple(at(v, 0), at(v, 1), at(v, 2), v); };
    for (auto first = by_x.begin(), last = first; first < by_x.end(); first = last) {
      while (++last < by_x.end() && at(*last, 0) == at(*first, 0)) continue;
      if (last - first > 1) std::sort(first, last, [&](int32_t a, int32_t b) { return place(a) < place(b); });
    }
    parallel_for(2, 1, threads, [&](int64_t d, int64_t) { lists_[d + 1] = sorted(by_x.data(), count, int(d + 1)); });
    if (count) arrange(0, count, threads);
  }

 private:
  // The coordinate as an integer of the same order.
  uint32_t at(int32_t v, int axis) const {
    const float value = coordinate(v, axis) + 0.f;  // This makes a zero positive.
    uint32_t bits;
    std::memcpy(&bits, &value, 4);
    return bits ^ (-(bits >> 31) | 1u << 31);
  }

  float coordinate(int32_t v, int axis) const { return points_[3 * int64_t(v) + axis]; }

  // A stable radix sort, by one byte at a time.
  std::vector<int32_t> sorted(const int32_t* numbers, int32_t count, int axis) const {
    std::vector<uint64_t> from(count), to(count);
    int32_t places[4][257] = {};
    for (int32_t i = 0; i < count; ++i) {
      const uint32_t key = at(numbers[i], axis);
      from[i] = uint64_t(numbers[i]) << 32 | key;
      for (int byte = 0; byte < 4; ++byte) ++places[byte][uint8_t(key >> 8 * byte) + 1];
    }
    for (int byte = 0; byte < 4; ++byte, from.swap(to)) {
      std::partial_sum(places[byte], places[byte] + 256, places[byte]);
      for (const uint64_t item : from) to[places[byte][uint8_t(item >> 8 * byte)]++] = item;
    }
    std::vector<int32_t> list(count);
    std::transform(from.begin(), from.end(), list.begin(), [](uint64_t item) { return int32_t(item >> 32); });
    return list;
  }

  // The cuts lie at borders between subtrees.
  void arrange(int64_t first, int64_t count, int threads) {
    const auto side = [&](int d) { return coordinate(lists_[d][first + count - 1], d) - coordinate(lists_[d][first], d); };
    const float x = side(0), y = side(1), z = side(2);
    const int axis = z > std::max(x, y) ? 2 : y > x;
    const int32_t* along = lists_[axis].data() + first;
    if (count <= kSlots) return void(std::copy_n(along, count, order_ + first));
    int64_t span = kSlots;
    while (span * kSlots < count) span *= kSlots;
    const int64_t cut = ((count + span - 1) / span + 1) / 2 * span;
    uint8_t* is_high = is_high_.data();
    for (int64_t i = 0; i < count; ++i) is_high[along[i]] = i >= cut;
    for (const int other : {(axis + 1) % 3, (axis + 2) % 3}) {
      int32_t *list = lists_[other].data() + first, *low = list, *spare = spare_.data() + first, *high = spare;
      for (int64_t i = 0; i < count; ++i) {
        const int32_t v = list[i], goes_up = is_high[v];
        *low = *high = v, low += 1 - goes_up, high += goes_up;
      }
      std::copy(spare, high, low);
    }
    parallel_for(2, 1, threads, [&](int64_t half, int64_t) { arrange(first + half * cut, half ? count - cut : cut, 1); });
  }

  const float* points_;
  int32_t* order_;
  std::vector<int32_t> lists_[3], spare_;
  std::vector<uint8_t> is_high_;
};

}  // namespace fitmesh::fit
