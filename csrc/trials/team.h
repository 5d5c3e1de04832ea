// A trial is written once, for a team of threads: one thread of a CPU, or one block of a GPU.
//
// Every thread of a team runs the same code, and holds the same numbers. Memory that changes is read and written only
// within the items of these loops, each of which ends when all of its items have:
//
//   each(count, f)             calls f(i), in any order.
//   reduce(count, zero, f, op) gives every thread the f(i) combined by op, in a fixed order.
//   scatter(count, f)          calls f(i, owns) in rising order. It may change what belongs to a key only if owns(key).
//   search(count, f, order)    is `each` for a `Nearest`, whose queries lie close together in that order, if one is given.
//
// So nothing needs an atomic, and a result never depends on timing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/device.h"

namespace fitmesh::fit {

template <class Team, class Item>
FITMESH_HD auto sum(const Team& team, int32_t count, const Item& item) {
  using Value = decltype(item(0));
  return team.reduce(count, Value{}, item, [](const Value& a, const Value& b) { return a + b; });
}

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
