// A kernel's arguments. bind.h fills them from Python, and has checked each array's type, trailing shape and device.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "common/device.h"

namespace fitmesh {

constexpr int kHost = -1;

// Where a kernel runs.
struct Launch {
  int threads = 1;     // On a CPU
  int device = kHost;  // Or the number of a CUDA device
  int64_t stream = 0;  // A cudaStream_t
};

// A contiguous array of shape (..., Shape...), which the caller owns. Its leading dimensions count its elements.
template <class Scalar, int... Shape>
struct Array {
  static constexpr int64_t width = (Shape * ... * 1);

  Scalar* data = nullptr;
  int64_t size = 0;
  int device = kHost;
  const char* name = "an array";

  // Converts to a pointer to any struct of one element's size, such as Vec3 for the shape (..., 3).
  struct Elements {
    Scalar* data;

    template <class Element>
    FITMESH_HD operator Element*() const {
      static_assert(sizeof(Element) == width * sizeof(Scalar), "the array's trailing shape is not that of this struct");
      return reinterpret_cast<Element*>(data);  // This does not compile if it would write to an input.
    }
  };

  FITMESH_HD Elements all() const { return {data}; }
  FITMESH_HD Scalar& operator[](int64_t flat) const { return data[flat]; }

  Elements exactly(int64_t count) const {
    if (size == count) return all();
    throw std::invalid_argument(std::string(name) + " has " + std::to_string(size) + " elements, not " + std::to_string(count));
  }
};

template <class Scalar, int... Shape>
using Input = Array<const Scalar, Shape...>;
template <class Scalar, int... Shape>
using Output = Array<Scalar, Shape...>;

// The base of a struct of arrays that belong together. Its fields(visit) calls visit(name, field) for each, and Python
// passes an object with attributes of those names. A field may also be a number, or another record.
struct Record {};

}  // namespace fitmesh
