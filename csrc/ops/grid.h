// What an op sees of the device. An op is a function of a grid of batch x count items, which offers:
//
//   Real                    the number of one item: a scalar, or a pack with one mesh of the batch in each lane
//   read, write, scratch    the call's next array, as one element for each item
//   shared                  the call's next array, common to the whole batch
//   for_each(kernel)        calls kernel(base, i) for item i of each mesh; its elements are at base + i
//   for_each_tile(kernel)   calls kernel(tile) for runs of items that fill the widest SIMD pack
#pragma once

#include "common/call.h"
#include "ops/algebra.h"

namespace fitmesh {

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
  Element* output() { return input<Element>(); }
  template <class Element>
  Element* temporary() { return input<Element>(); }
};

// Up to `capacity` consecutive items, side by side in the lanes of one Wide number. On a GPU it is one item.
template <class WideReal, class Real>
struct Tile {
  using Wide = WideReal;
  static constexpr int capacity = sizeof(Wide) / sizeof(Real);
  int64_t base, first;
  int size;

  template <template <class> class Shape>
  FITMESH_HD static void put(Shape<Wide>& all, int slot, const Shape<Real>& one) {
    for (unsigned k = 0; k < sizeof(one) / sizeof(Real); ++k) {
      std::memcpy(bytes(all) + k * sizeof(Wide) + slot * sizeof(Real), bytes(one) + k * sizeof(Real), sizeof(Real));
    }
  }
  template <template <class> class Shape>
  FITMESH_HD static void take(const Shape<Wide>& all, int slot, Shape<Real>& one) {
    for (unsigned k = 0; k < sizeof(one) / sizeof(Real); ++k) {
      std::memcpy(bytes(one) + k * sizeof(Real), bytes(all) + k * sizeof(Wide) + slot * sizeof(Real), sizeof(Real));
    }
  }

  // Spare slots repeat the last item.
  template <template <class> class Shape>
  FITMESH_HD Shape<Wide> load(const Shape<Real>* array) const {
    Shape<Wide> all;
    for (int slot = 0; slot < capacity; ++slot) put(all, slot, array[base + first + (slot < size ? slot : size - 1)]);
    return all;
  }
  template <template <class> class Shape>
  FITMESH_HD void store(Shape<Real>* array, const Shape<Wide>& all) const {
    for (int slot = 0; slot < size; ++slot) take(all, slot, array[base + first + slot]);
  }

 private:
  template <class Any>
  FITMESH_HD static char* bytes(Any& value) { return reinterpret_cast<char*>(&value); }
  template <class Any>
  FITMESH_HD static const char* bytes(const Any& value) { return reinterpret_cast<const char*>(&value); }
};

}  // namespace fitmesh
