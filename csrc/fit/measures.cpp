// The sizes of a mesh's edges and faces. NumPy would copy the corners first.
#include <array>
#include <cmath>
#include <stdexcept>

#include "fit/arrays.h"

namespace fitmesh {
namespace {

// The faces of any file come here, so the numbers are checked.
template <class T>
std::array<T, 3> side(const In<T>& points, uint32_t from, uint32_t to) {
  if (from >= points.shape(0) || to >= points.shape(0)) throw std::out_of_range("There is no such vertex.");
  const T *a = points.data() + 3 * size_t(from), *b = points.data() + 3 * size_t(to);
  return {b[0] - a[0], b[1] - a[1], b[2] - a[2]};
}

template <class T>
void spans(In<T> points, In<int32_t> pairs, Out<T> lengths) {
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto [x, y, z] = side(points, pairs.data()[2 * i], pairs.data()[2 * i + 1]);
    lengths.data()[i] = std::sqrt(x * x + y * y + z * z);
  }
}

template <class T>
void area_vectors(In<T> points, In<int32_t> faces, Out<T> vectors) {
  for (size_t at = 0; at < faces.size(); at += 3) {
    const int32_t* corner = faces.data() + at;
    const auto u = side(points, corner[0], corner[1]), v = side(points, corner[0], corner[2]);
    for (int d = 0; d < 3; ++d) vectors.data()[at + d] = (u[(d + 1) % 3] * v[(d + 2) % 3] - u[(d + 2) % 3] * v[(d + 1) % 3]) / 2;
  }
}

template <class T>
void bind(nb::module_& module) {
  module.def("spans", &spans<T>, exact("points"), exact("pairs"), exact("lengths"), WithoutGil());
  module.def("area_vectors", &area_vectors<T>, exact("points"), exact("faces"), exact("vectors"), WithoutGil());
}

}  // namespace

void bind_measures(nb::module_& module) { bind<float>(module), bind<double>(module); }

}  // namespace fitmesh
