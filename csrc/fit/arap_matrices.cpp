// Fills the matrices of arap.h from a list of neighbourhoods.
#include "fit/arap.h"
#include "fit/arrays.h"

#include <algorithm>
#include <vector>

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
  std::vector<int32_t> in_row(count);  // Where each column lies in the present row.
  for (int32_t i = 0; i < count; ++i) {
    for (int32_t at = first[i]; at < first[i + 1]; ++at) in_row[entries[at].column] = at;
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
      Vec3 &at_a = coefficient[in_row[a]], &at_b = coefficient[in_row[b]];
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

// The elastic energy of a unit move of each vertex, and of each node of a graph, which moves the vertices that follow it.
void elastic_diagonals(In<int32_t> offsets, In<int32_t> entries, In<float> bending, In<int32_t> followed, In<float> weights,
                       Out<float> at_vertices, Out<float> at_nodes) {
  const Elasticity elasticity{offsets.data(), reinterpret_cast<const Entry*>(entries.data()), bending.data()};
  std::vector<Entry> sums(at_nodes.size());  // Of one row, for each node.
  std::fill_n(at_nodes.data(), at_nodes.size(), 0);
  const int32_t* node = followed.data();
  const float* weight = weights.data();
  for (int32_t i = 0; i < int32_t(at_vertices.size()); ++i) {
    for (int c = 0; c < kFollowed; ++c) sums[node[i * kFollowed + c]] = {};
    float own = 0;
    for (const Entry& e : elasticity.row(i)) {
      own += e.laplacian * e.laplacian * elasticity.bending[e.column] + (e.column == i ? e.membrane : 0);
      for (int64_t at = e.column * kFollowed; at < (e.column + 1) * kFollowed; ++at) {
        sums[node[at]].membrane += weight[at] * e.membrane, sums[node[at]].laplacian += weight[at] * e.laplacian;
      }
    }
    at_vertices.data()[i] = own;
    for (int64_t at = i * kFollowed; at < (i + 1) * kFollowed; ++at) {
      const Entry& sum = sums[node[at]];
      const float bent = weight[at] > 0 ? elasticity.bending[i] * sum.laplacian * sum.laplacian : 0;
      // The last term stands for all of a node's energy where it carries a whole piece.
      at_nodes.data()[node[at]] += weight[at] * sum.membrane + bent + 1e-4f * weight[at] * own;
    }
  }
}

}  // namespace

void bind_arap(nb::module_& module) {
  module.def("arap_matrices", &arap_matrices, exact("points"), exact("areas"), exact("owned"), exact("ends"), exact("weights"),
             exact("offsets"), exact("entries"), exact("coefficients"), exact("transposed"), exact("sizes"), WithoutGil());
  module.def("elastic_diagonals", &elastic_diagonals, exact("offsets"), exact("entries"), exact("bending"), exact("followed"),
             exact("weights"), exact("at_vertices"), exact("at_nodes"), WithoutGil());
}

}  // namespace fitmesh
