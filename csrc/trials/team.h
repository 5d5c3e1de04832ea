// A trial is written once, for a team of threads: one thread of a CPU, or one block of a GPU.
//
// Every thread of a team runs the same code, and holds the same numbers. Memory that changes is read and written only
// within the items of these loops, each of which ends when all of its items have:
//
//   each(count, f)             calls f(i), in any order.
//   reduce(count, zero, f, op) gives every thread the f(i) combined by op, in a fixed order.
//   scatter(count, f)          calls f(i, owns) in rising order. It may change what belongs to a key only if owns(key).
//   search(count, f, order)    is `each` for a `Nearest`, whose queries lie close together in that order, if one is given.
//   pair(nearest)              is `each` over the rows and then the columns of a `MutualNearest`.
//
// So nothing needs an atomic, and a result never depends on timing.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "common/device.h"

namespace fitmesh::fit {

template <class Team, class Item>
FITMESH_HD auto sum(const Team& team, int32_t count, const Item& item) {
  using Value = decltype(item(0));
  return team.reduce(count, Value{}, item, [](const Value& a, const Value& b) { return a + b; });
}

// For each of some descriptors the nearest of some others, and the other way round. The first of equals wins.
struct MutualNearest {
  const float *rows, *columns;  // (row_count, width) and (width, column_count)
  int32_t row_count, column_count, width, *forth, *back;

  FITMESH_HD void operator()(int32_t item) const {
    const bool is_row = item < row_count;
    int32_t found = 0;
    float best = INFINITY;
    for (int32_t other = 0; other < (is_row ? column_count : row_count); ++other) {
      const float *row = rows + (is_row ? item : other) * width, *column = columns + (is_row ? other : item - row_count);
      float cost = 0;
      for (int d = 0; d < width; ++d) cost += (row[d] - column[d * column_count]) * (row[d] - column[d * column_count]);
      if (cost < best) best = cost, found = other;
    }
    (is_row ? forth[item] : back[item - row_count]) = found;
  }
};

// A trial's working memory. With a null base it only counts the bytes.
struct Room {
  static constexpr size_t kAlignment = 64;
  char* base = nullptr;
  size_t used = 0;

  template <class Element>
  FITMESH_HD Element* take(int64_t count) {
    const size_t at = used;
    used += (count * sizeof(Element) + kAlignment - 1) / kAlignment * kAlignment;
    return base ? reinterpret_cast<Element*>(base + at) : nullptr;
  }
};

// The value that has `rank` lesser ones, among those that are not negative. These sort as their bits do, so each pass
// settles a bit by counting, which needs neither a branch nor an exchange.
template <class Team>
FITMESH_HD float ranked(const Team& team, int32_t count, const float* values, int32_t rank) {
  const uint32_t* bits = reinterpret_cast<const uint32_t*>(values);
  union {
    uint32_t bits;
    float value;
  } found{0};
  for (uint32_t bit = 1u << 30; bit; bit >>= 1) {
    const uint32_t limit = found.bits | bit;
    if (sum(team, count, [&](int32_t i) { return int32_t(bits[i] < limit); }) <= rank) found.bits = limit;
  }
  return found.value;
}

}  // namespace fitmesh::fit
