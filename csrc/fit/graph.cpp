// What making and posing a deformation graph need. Its steps are in trials/graph.h.
#include <vector>

#include "fit/arrays.h"
#include "fit/skinning.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

// Goes through the nodes breadth first, and gives each the first colour that none of its neighbours has.
void colours(In<int32_t> links, Out<int32_t> found) {
  const int32_t nodes = int32_t(found.size()), *ends = links.data();
  int32_t* colour = found.data();
  std::vector<std::vector<int32_t>> around(nodes);
  for (size_t e = 0; e < links.size(); ++e) around[ends[e]].push_back(ends[e ^ 1]);
  std::vector<int32_t> order;
  std::vector<bool> is_reached(nodes);
  const auto reach = [&](int32_t node) {
    if (!is_reached[node]) is_reached[node] = true, order.push_back(node);
  };
  std::fill_n(colour, nodes, nodes);
  std::vector<int32_t> barred(nodes + 1, -1);  // The last node to have a neighbour of each colour.
  for (int32_t at = 0, root = 0; at < nodes; ++at) {
    while (at == int32_t(order.size())) reach(root++);
    const int32_t node = order[at];
    for (int32_t other : around[node]) reach(other), barred[colour[other]] = node;
    colour[node] = 0;
    while (barred[colour[node]] == node) ++colour[node];
  }
}

// For each two nodes, sums the values of the vertices that follow both, by area and shared weight. `rows` says where:
// it is zero on entry, and gets a row of `sums` from 1 on for each such pair, the lower node first.
void overlaps(In<int32_t> followed, In<float> weights, In<float> areas, In<float> values, Out<int32_t> rows, Out<double> sums) {
  const size_t nodes = rows.shape(0), width = values.shape(1);
  int32_t taken = 0;
  for (size_t v = 0; v < areas.size(); ++v) {
    const int32_t* node = followed.data() + kFollowed * v;
    const float *weight = weights.data() + kFollowed * v, *value = values.data() + width * v;
    for (int a = 0; a < kFollowed; ++a) {
      for (int b = 0; b < a; ++b) {
        const double overlap = double(std::sqrt(weight[a] * weight[b])) * areas.data()[v];
        if (!(overlap > 0) || node[a] == node[b]) continue;  // Both ends of a tie may follow one node.
        int32_t& row = rows.data()[std::min(node[a], node[b]) * nodes + std::max(node[a], node[b])];
        double* sum = sums.data() + width * (row = row ? row : ++taken);
        for (size_t d = 0; d < width; ++d) sum[d] += overlap * value[d];
      }
    }
  }
}

// For each node, the means of p, q, p.p, q.q and q p^T, over vertices at p with goals at q. A vertex counts by its weight,
// and less the further its own node is, beyond `radius`.
void local_moments(In<float> rest, In<int32_t> followed, In<float> geodesics, In<int32_t> vertices, In<float> goals, In<float> weights,
                   float radius, Out<double> means) {
  constexpr int kMoments = 17, kWidth = 20;  // With the weight, in whole SIMD registers.
  const size_t nodes = means.shape(0);
  std::vector<double> own(nodes * kWidth);
  run_widest([&] {
    for (size_t k = 0; k < vertices.size(); ++k) {
      const int64_t vertex = vertices.data()[k];
      const float *p = rest.data() + 3 * vertex, *q = goals.data() + 3 * k;
      double *sum = &own[kWidth * followed.data()[kFollowed * vertex]], weight = weights.data()[k];
      for (int a = 0; a < 3; ++a) {
        sum[a] += weight * p[a], sum[3 + a] += weight * q[a], sum[6] += weight * p[a] * p[a], sum[7] += weight * q[a] * q[a];
        for (int b = 0; b < 3; ++b) sum[8 + 3 * a + b] += weight * q[a] * p[b];
      }
      sum[kMoments] += weight;
    }
    for (size_t node = 0; node < nodes; ++node) {
      double sum[kWidth] = {};
      for (size_t other = 0; other < nodes; ++other) {
        const double far = least(geodesics.data()[node * nodes + other], 1e6f) / radius, near = 1 / (1 + far * far);  // Pieces may be unlinked.
        FITMESH_SIMD
        for (int m = 0; m < kWidth; ++m) sum[m] += near * near * near * own[kWidth * other + m];
      }
      for (int m = 0; m < kMoments; ++m) means.data()[kMoments * node + m] = sum[m] / sum[kMoments];
    }
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  module.def("overlaps", &overlaps, exact("followed"), exact("weights"), exact("areas"), exact("values"), exact("rows"),
             exact("sums"), WithoutGil());
  module.def("local_moments", &local_moments, exact("rest"), exact("followed"), exact("geodesics"), exact("vertices"), exact("goals"),
             exact("weights"), nb::arg("radius"), exact("means"), WithoutGil());
  module.def("colours", &colours, exact("links"), exact("found"));
}

}  // namespace fitmesh
