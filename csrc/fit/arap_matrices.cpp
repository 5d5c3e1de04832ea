// Fills the matrices of arap.h from a list of neighbourhoods.
#include "fit/arap.h"
#include "fit/arrays.h"

#include <algorithm>

namespace fitmesh {
namespace {

using namespace fit;

// `entries` come with their sorted columns, and all else is zero. `sizes` gets each neighbourhood's weighted sum of squares.
void arap_matrices(In<float> points, In<float> areas, In<int32_t> owned, In<int32_t> ends, In<double> weights, In<int32_t> offsets,
                   Out<int32_t> packed, Out<float> coefficients, Out<float> transposed, Out<double> sizes) {
  const Vec3* x = vectors(points.data());
  Entry* entries = reinterpret_cast<Entry*>(packed.data());
  Vec3* coefficient = vectors(coefficients.data());
  const int32_t *first = offsets.data(), *end = ends.data(), count = int32_t(points.shape(0));
  const auto slot = [&](int32_t row, int32_t column) {
    int32_t at = first[row];
    for (int32_t left = first[row + 1] - at; left > 1; left -= left / 2) at += entries[at + left / 2].column <= column ? left / 2 : 0;
    return at;
  };
  for (int32_t i = 0; i < count; ++i) {
    double size = 0;
    for (int64_t e = owned.data()[i]; e < owned.data()[i + 1]; ++e) {
      const Vec3 edge = x[end[2 * e]] - x[end[2 * e + 1]];
      size += weights.data()[e] * dot(edge, edge);
    }
    const double factor = areas.data()[i] / (sizes.data()[i] = std::max(size, 1e-20));
    for (int64_t e = owned.data()[i]; e < owned.data()[i + 1]; ++e) {
      const int32_t a = end[2 * e], b = end[2 * e + 1];
      const float weight = float(weights.data()[e]), scaled = float(weights.data()[e] * factor);
      const Vec3 pull = scaled * (x[a] - x[b]);
      Vec3 &at_a = coefficient[slot(i, a)], &at_b = coefficient[slot(i, b)];
      at_a = at_a + pull, at_b = at_b - pull;
      Entry& upper = entries[slot(std::min(a, b), std::max(a, b))];
      upper.membrane -= scaled, upper.laplacian -= weight;
    }
  }
  for (int32_t i = 0; i < count; ++i) {
    Entry sum{i, 0, 0};
    for (int32_t at = first[i]; at < first[i + 1]; ++at) {
      const int32_t column = entries[at].column, mirror = slot(column, i);
      if (column < i) entries[at] = {column, entries[mirror].membrane, entries[mirror].laplacian};
      vectors(transposed.data())[at] = coefficient[column == i ? at : mirror];
      if (column != i) sum.membrane -= entries[at].membrane, sum.laplacian -= entries[at].laplacian;
    }
    entries[slot(i, i)] = sum;
  }
}

}  // namespace

void bind_arap(nb::module_& module) {
  module.def("arap_matrices", &arap_matrices, exact("points"), exact("areas"), exact("owned"), exact("ends"), exact("weights"),
             exact("offsets"), exact("entries"), exact("coefficients"), exact("transposed"), exact("sizes"), WithoutGil());
}

}  // namespace fitmesh
