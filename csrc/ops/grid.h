// What an op sees of the device. An op is a function of a grid of batch x count items, which offers:
//
//   Real                    the number of one item: a scalar, or a pack with one mesh of the batch in each lane
//   for_each(kernels...)    calls each kernel with each Item. A later one may read what an earlier wrote for that item.
//   for_each_tile(kernel)   calls the kernel with Tiles: runs of items that fill the widest SIMD pack
//
// It takes the call's arrays in order:
//
//   read, write    an element for each item, for the next loop alone. A kernel uses only its own, array[item.own].
//   gather         the same, but a kernel may read that of any vertex v of its mesh, array[item.mesh + v].
//   scratch        like gather, for one loop to write and the next to read
//   shared         common to the whole batch, such as a list of neighbours
#pragma once

#include <type_traits>

#include "common/call.h"
#include "ops/algebra.h"

namespace fitmesh {

// How far ahead a loop that waits for memory prefetches.
constexpr int kItemsAhead = 32;

struct Item {
  int64_t mesh, vertex, own;
};

template <class Element, class Grid>
const Element* gather(Grid& grid) { return grid.template whole_input<Element>(); }
template <class Element, class Grid>
const Element* read(Grid& grid) { return grid.template input<Element>(); }
template <class Element, class Grid>
Element* write(Grid& grid) { return grid.template output<Element>(); }
template <class Element, class Grid>
Element* scratch(Grid& grid) { return grid.template temporary<Element>(); }
template <class Element, class Grid>
const Element* shared(Grid& grid, int64_t at_least = 0) { return grid.arguments.template next<Element>(at_least); }

// The part of a grid that uses the call's arrays as they are.
template <class T>
struct ScalarGrid {
  using Real = T;
  int64_t batch, count;
  Arguments arguments;

  explicit ScalarGrid(const Call& call) : batch(call.batch), count(call.count), arguments(call) {}
  template <class Element>
  Element* input() { return arguments.next<Element>(batch * count); }
  template <class Element>
  Element* whole_input() { return input<Element>(); }
  template <class Element>
  Element* output() { return input<Element>(); }
  template <class Element>
  Element* temporary() { return input<Element>(); }
};

// Up to `capacity` consecutive items, side by side in the lanes of one Wide number. On a GPU it is one item.
template <class WideReal, class Real>
struct Tile {
  using Wide = WideReal;
  static constexpr int capacity = sizeof(Wide) / sizeof(Real);
  Item first;
  int size;

  template <template <class> class Shape>
  FITMESH_HD static void put(Shape<Wide>& all, int slot, const Shape<Real>& one) {
    for (unsigned k = 0; k < sizeof(one) / sizeof(Real); ++k) {
      reinterpret_cast<Real*>(&all)[k * capacity + slot] = reinterpret_cast<const Real*>(&one)[k];
    }
  }
  template <template <class> class Shape>
  FITMESH_HD static void take(const Shape<Wide>& all, int slot, Shape<Real>& one) {
    for (unsigned k = 0; k < sizeof(one) / sizeof(Real); ++k) {
      reinterpret_cast<Real*>(&one)[k] = reinterpret_cast<const Real*>(&all)[k * capacity + slot];
    }
  }

  // Between `Count` triples and three planes. Compilers shuffle whole registers for a stride of 3, but not for one of 9.
  // Doing it twice serves a matrix.
  template <bool IntoPlanes, int Count>
  FITMESH_HD static void transpose(const Real* __restrict from, Real* __restrict to) {
    FITMESH_KEEP_LOOP
    for (int i = 0; i < Count; ++i) {
      for (int k = 0; k < 3; ++k) to[IntoPlanes ? k * Count + i : 3 * i + k] = from[IntoPlanes ? 3 * i + k : k * Count + i];
    }
  }

  // Moves a whole tile of vectors or matrices at once. Returns whether this is one.
  template <bool IntoPlanes, class From, class To>
  FITMESH_HD bool moved_whole(const From* from, To* to) const {
    constexpr int width = sizeof(std::conditional_t<IntoPlanes, From, To>) / sizeof(Real);
    if constexpr (capacity > 1 && std::is_floating_point_v<Real> && (width == 3 || width == 9)) {
      if (size < capacity) return false;
      // The next tile arrives while this one is worked on, which takes too long for the CPU to foresee it.
      if constexpr (IntoPlanes) prefetch<capacity>(from + capacity);
      else prefetch<capacity>(to + capacity);
      constexpr int count = width * capacity / 3;
      Real between[3 * count];
      transpose<IntoPlanes, count>(reinterpret_cast<const Real*>(from), width == 3 ? reinterpret_cast<Real*>(to) : between);
      if (width == 9) transpose<IntoPlanes, count>(between, reinterpret_cast<Real*>(to));
      return true;
    }
    return false;
  }

  // Spare slots repeat the last item.
  template <template <class> class Shape>
  FITMESH_HD Shape<Wide> load(const Shape<Real>* array) const {
    Shape<Wide> all;
    if (moved_whole<true>(array + first.own, &all)) return all;
    for (int slot = 0; slot < capacity; ++slot) put(all, slot, array[first.own + (slot < size ? slot : size - 1)]);
    return all;
  }
  template <template <class> class Shape>
  FITMESH_HD void store(Shape<Real>* array, const Shape<Wide>& all) const {
    if (moved_whole<false>(&all, array + first.own)) return;
    for (int slot = 0; slot < size; ++slot) take(all, slot, array[first.own + slot]);
  }
};

}  // namespace fitmesh
