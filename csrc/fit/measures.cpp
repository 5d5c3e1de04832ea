// The sizes of a mesh's edges and faces, and other work on tables of three columns, on which NumPy is slow.
#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "common/device.h"
#include "fit/arrays.h"

namespace fitmesh {
namespace {

// The faces of any file come here, so the numbers are checked.
const int32_t* checked(const In<int32_t>& numbers, size_t count) {
  const int32_t *first = numbers.data(), *last = first + numbers.size();
  uint32_t is_beyond = 0;
  for (const int32_t* at = first; at < last; ++at) is_beyond |= uint32_t(*at) >= uint32_t(count);
  if (is_beyond) throw std::out_of_range("There is no such vertex.");
  return first;
}

template <class T>
FITMESH_HD std::array<T, 3> side(const T* points, size_t from, size_t to) {
  const T *a = points + 3 * from, *b = points + 3 * to;
  return {b[0] - a[0], b[1] - a[1], b[2] - a[2]};
}

template <class T>
void spans(In<T> points, In<int32_t> pairs, Out<T> lengths) {
  const int32_t* pair = checked(pairs, points.shape(0));
  const T* from = points.data();
  for (T *length = lengths.data(), *last = length + lengths.size(); length < last; ++length, pair += 2) {
    const auto [x, y, z] = side(from, pair[0], pair[1]);
    *length = std::sqrt(x * x + y * y + z * z);
  }
}

template <class T>
void area_vectors(In<T> points, In<int32_t> faces, Out<T> vectors) {
  const int32_t* corner = checked(faces, points.shape(0));
  const T* from = points.data();
  for (T *vector = vectors.data(), *last = vector + vectors.size(); vector < last; vector += 3, corner += 3) {
    const auto u = side(from, corner[0], corner[1]), v = side(from, corner[0], corner[2]);
    for (int d = 0; d < 3; ++d) vector[d] = (u[(d + 1) % 3] * v[(d + 2) % 3] - u[(d + 2) % 3] * v[(d + 1) % 3]) / 2;
  }
}

// Each row is a weighted sum of rows of `field`. `weights` has three columns, and `corners` up to three.
void interpolated(In<float> field, In<int32_t> corners, In<float> weights, Out<float> rows) {
  const int32_t* corner = checked(corners, field.shape(0));
  const size_t width = corners.shape(1), columns = field.shape(1);
  const float *values = field.data(), *weight = weights.data();
  for (float *row = rows.data(), *last = row + rows.size(); row < last; row += columns, corner += width, weight += 3) {
    for (size_t d = 0; d < columns; ++d) {
      const auto part = [&](int c) { return weight[c] * values[corner[c] * columns + d]; };
      row[d] = width == 3 ? part(0) + part(1) + part(2) : part(0);
    }
  }
}

template <class From, class To>
void affine(In<From> points, In<double> matrix, In<double> shift, Out<To> moved) {
  double m[9], s[3];
  std::copy_n(matrix.data(), 9, m), std::copy_n(shift.data(), 3, s);
  const From* p = points.data();
  for (To *q = moved.data(), *last = q + moved.size(); q < last; q += 3, p += 3) {
    const double x = p[0], y = p[1], z = p[2];
    for (int d = 0; d < 3; ++d) q[d] = To(m[3 * d] * x + m[3 * d + 1] * y + m[3 * d + 2] * z + s[d]);
  }
}

template <class T>
void bind(nb::module_& module) {
  module.def("spans", &spans<T>, exact("points"), exact("pairs"), exact("lengths"), WithoutGil());
  module.def("area_vectors", &area_vectors<T>, exact("points"), exact("faces"), exact("vectors"), WithoutGil());
  module.def("affine", &affine<T, float>, exact("points"), exact("matrix"), exact("shift"), exact("moved"));
  module.def("affine", &affine<T, double>, exact("points"), exact("matrix"), exact("shift"), exact("moved"));
}

}  // namespace

void bind_measures(nb::module_& module) {
  bind<float>(module), bind<double>(module);
  module.def("interpolated", &interpolated, exact("field"), exact("corners"), exact("weights"), exact("rows"), WithoutGil());
}

}  // namespace fitmesh
