// Bindings of the deformation graph.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "fit/arrays.h"
#include "fit/graph.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

constexpr float kLargestTurn = 0.6f;  // Radians a step; the linearisation fails beyond.

const Pose* poses_of(const float* data) { return reinterpret_cast<const Pose*>(data); }

// Each term's corners, coefficients, offsets, normals, and plane and point weights.
using Terms = std::vector<std::tuple<In<int32_t>, In<float>, In<float>, In<float>, In<float>, In<float>>>;

std::vector<Residuals> residuals_of(const Terms& terms) {
  std::vector<Residuals> all;
  for (const auto& [corners, coefficients, offsets, normals, plane, point] : terms) {
    all.push_back({int64_t(corners.shape(0)), int64_t(corners.shape(1)), corners.data(), coefficients.data(),
                   vectors(offsets.data()), vectors(normals.data()), plane.data(), point.data()});
  }
  return all;
}

class Graph {
 public:
  Graph(In<float> rest, In<float> nodes, In<int32_t> followed, In<float> weights, In<int32_t> ends, In<float> middles)
      : floats_{rest, nodes, weights, middles}, indices_{followed, ends},
        skin_{vectors(rest.data()), vectors(nodes.data()), followed.data(), weights.data(), nullptr},
        links_{ends.data(), vectors(nodes.data()), vectors(middles.data())},
        pattern_(int32_t(nodes.shape(0)), ends.data(), ends.shape(0)) {}

  void move(In<float> poses, In<int32_t> vertices, In<float> normals, Out<float> positions, Out<float> turned,
            int threads) const {
    std::vector<Affine> maps(poses.shape(0));
    const Skin skin = posed(poses.data());
    for_each(maps.size(), maps.size(), 1, NodeMaps{skin, maps.data()});
    for_each(vertices.shape(0), 4096, threads,
             Skinning{skin, maps.data(), vertices.data(), vectors(normals.data()), vectors(positions.data()), vectors(turned.data())});
  }

  // Each link's squared gap, turn and growth.
  void strains(In<float> poses, Out<float> squares) const {
    for_each(squares.shape(0), squares.shape(0) + 1, 1, [&](int64_t link) {
      const Links::Strain s = links_.strain(poses_of(poses.data()), link);
      vectors(squares.data())[link] = {dot(s.gap, s.gap), dot(s.turn, s.turn), s.growth * s.growth};
    });
  }

  // For each node, the sum over its links of (moved link, turned and scaled back) times (rest link)^T, by direction.
  void moments(In<float> poses, In<float> link_weights, Out<float> sums) const {
    const Pose* pose = poses_of(poses.data());
    Vec3* sum = vectors(sums.data());
    std::fill_n(sum, 3 * poses.shape(0), Vec3{});
    for (size_t e = 0; e < link_weights.shape(0); ++e) {
      const int32_t* ends = links_.ends + 2 * e;
      const Vec3 rest = links_.nodes[ends[1]] - links_.nodes[ends[0]], moved = pose[ends[1]].centre - pose[ends[0]].centre;
      for (int32_t node : {ends[0], ends[1]}) {
        const Vec3 weighted = (link_weights.data()[e] / pose[node].scale) * rest;
        for (int d = 0; d < 3; ++d) sum[3 * node + d] = sum[3 * node + d] + dot(pose[node].axes[d], moved) * weighted;
      }
    }
  }

  // `anchors` holds for each node the weights that damp its turn and shift and that pull its scale to `scale`.
  void step(Out<float> poses, const Terms& terms, In<float> link_weights, In<float> anchors, float scale) const {
    Pose* pose = reinterpret_cast<Pose*>(poses.data());
    const int32_t nodes = int32_t(poses.shape(0));
    run_widest([&] {
      const Skin skin = posed(poses.data());
      Equations equations(pattern_);
      for (const auto& [vertex, quadric] : lumped(residuals_of(terms), floats_[0].shape(0))) {
        add_vertex(equations, skin, vertex, quadric);
      }
      for (size_t e = 0; e < link_weights.shape(0); ++e) links_.add(equations, pose, e, vectors(link_weights.data())[e]);
      for (int32_t node = 0; node < nodes; ++node) {
        const Vec3 anchor = vectors(anchors.data())[node];
        for (int d = 0; d < 3; ++d) equations.add_value(node, d, 0, anchor.x), equations.add_value(node, 3 + d, 0, anchor.y);
        equations.add_value(node, 6, std::log(pose[node].scale / scale), anchor.z);
      }
      equations.solve();
      float largest = 0, total = 0;
      for (int32_t node = 0; node < nodes; ++node) {
        const Row& d = equations.solution(node);
        largest = most(largest, d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 4 * d[6] * d[6]);
        for (int a = 0; a < kUnknowns; ++a) total += d[a];
      }
      if (!std::isfinite(total)) return;
      const float share = least(1, kLargestTurn / std::sqrt(largest));
      for (int32_t node = 0; node < nodes; ++node) advance(pose[node], share * equations.solution(node));
    });
  }

 private:
  In<float> floats_[4];  // These keep the arrays alive.
  In<int32_t> indices_[2];
  Skin skin_;
  Links links_;
  Pattern pattern_;

  Skin posed(const float* poses) const { return {skin_.rest, skin_.nodes, skin_.followed, skin_.weights, poses_of(poses)}; }
};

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
        if (!(overlap > 0)) continue;
        int32_t& row = rows.data()[std::min(node[a], node[b]) * nodes + std::max(node[a], node[b])];
        double* sum = sums.data() + width * (row = row ? row : ++taken);
        for (size_t d = 0; d < width; ++d) sum[d] += overlap * value[d];
      }
    }
  }
}

}  // namespace

void bind_graph(nb::module_& module) {
  module.def("overlaps", &overlaps, exact("followed"), exact("weights"), exact("areas"), exact("values"), exact("rows"),
             exact("sums"), WithoutGil());
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<In<float>, In<float>, In<int32_t>, In<float>, In<int32_t>, In<float>>(), exact("rest"),
           exact("nodes"), exact("followed"), exact("weights"), exact("ends"), exact("middles"))
      .def("move", &Graph::move, exact("poses"), exact("vertices"), exact("normals"), exact("positions"),
           exact("turned"), nb::arg("threads"), WithoutGil())
      .def("strains", &Graph::strains, exact("poses"), exact("squares"), WithoutGil())
      .def("moments", &Graph::moments, exact("poses"), exact("link_weights"), exact("sums"), WithoutGil())
      .def("step", &Graph::step, exact("poses"), exact("terms"), exact("link_weights"), exact("anchors"),
           nb::arg("scale"), WithoutGil());
}

}  // namespace fitmesh
