// What an op sees of the device. device.on_items(count, op) serves independent items, and device.on_meshes(total, count,
// op) serves meshes of `count` vertices that look at their neighbours. Each calls op with a grid, which offers:
//
//   Real                    the number of one item: a scalar, or a pack with one mesh of the batch in each lane
//   for_each(kernels...)    calls each kernel with each Item. A later one may read what an earlier wrote for that item.
//   for_each_tile(kernel)   calls the kernel with Tiles: runs of items that fill two of the widest SIMD registers,
//                           or R of them with for_each_tile<R>
//
// These lay an array out for the grid, and refuse it unless it has an element for each item:
//
//   read, write    for the next loop alone. A kernel uses only its own, array[item.own].
//   gather         the same, but a kernel may read that of any vertex v of its mesh, array[item.mesh + v].
//   scratch        like gather, for one loop to write and the next to read
//
// What the whole batch shares, such as a list of neighbours, goes to the kernel as it is.
#pragma once

#include <type_traits>

#include "common/array.h"
#include "ops/algebra.h"

namespace fitmesh {

// How far ahead a loop that waits for memory prefetches.
constexpr int kItemsAhead = 32;

struct Item {
  int64_t mesh, vertex, own;
};

template <class Grid>
using RealOf = typename std::remove_reference_t<Grid>::Real;

template <class Element, class Grid, class Scalar, int... Shape>
Scalar* numbers_of(const Grid& grid, const Array<Scalar, Shape...>& array) {
  static_assert(sizeof(Element) == (Shape * ... * 1) * sizeof(RealOf<Grid>), "the array's trailing shape is not that of this struct");
  return array.exactly(grid.batch * grid.count).data;
}

template <class Element, class Grid, class Given>
const Element* gather(Grid& grid, const Given& array) { return grid.template whole_input<Element>(numbers_of<Element>(grid, array)); }
template <class Element, class Grid, class Given>
const Element* read(Grid& grid, const Given& array) { return grid.template input<Element>(numbers_of<Element>(grid, array)); }
template <class Element, class Grid, class Given>
Element* write(Grid& grid, const Given& array) { return grid.template output<Element>(numbers_of<Element>(grid, array)); }
template <class Element, class Grid, class Given>
Element* scratch(Grid& grid, const Given& array) { return grid.template temporary<Element>(numbers_of<Element>(grid, array)); }

// The part of a grid that uses the arrays as they are.
template <class T>
struct ScalarGrid {
  using Real = T;
  int64_t batch, count;

  template <class Element>
  const Element* input(const T* array) { return reinterpret_cast<const Element*>(array); }
  template <class Element>
  const Element* whole_input(const T* array) { return input<Element>(array); }
  template <class Element>
  Element* output(T* array) { return reinterpret_cast<Element*>(array); }
  template <class Element>
  Element* temporary(T* array) { return output<Element>(array); }
};

// Up to `capacity` consecutive items, side by side in the lanes of one Wide number. On a GPU it is one item.
template <class WideReal, class Real, class NarrowReal = Real>
struct Tile {
  using Wide = WideReal;
  using Narrow = NarrowReal;  // One of the registers of a Wide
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
