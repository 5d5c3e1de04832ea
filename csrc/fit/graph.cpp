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

// A link, as `DeformationGraph._link` lists its numbers.
struct Link {
  Vec3 middle, metric;  // The metric weighs the squares of the gap, the turn and the growth.
  float area, firmness;
};

class Graph {
 public:
  // `areas` and `firmness` are the nodes', and the last three are fields of `Material`.
  Graph(In<float> rest, In<float> nodes, In<int32_t> followed, In<float> weights, In<int32_t> ends, In<float> links, In<float> areas,
        In<float> firmness, float size, float yielding, float damping)
      : floats_{rest, nodes, weights, links, areas, firmness}, indices_{followed, ends},
        skin_{vectors(rest.data()), vectors(nodes.data()), followed.data(), weights.data(), nullptr},
        nodes_(int32_t(nodes.shape(0))), link_count_(int32_t(ends.shape(0))), ends_(ends.data()),
        links_(reinterpret_cast<const Link*>(links.data())), areas_(areas.data()), firmness_(firmness.data()), size_(size),
        yielding_(yielding), damping_(damping), pattern_(nodes_, ends.data(), link_count_) {}

  void move(In<float> poses, In<int32_t> vertices, In<float> normals, Out<float> positions, Out<float> turned,
            int threads) const {
    std::vector<Affine> maps(poses.shape(0));
    const Skin skin = posed(poses.data());
    for_each(maps.size(), maps.size(), 1, NodeMaps{skin, maps.data()});
    for_each(vertices.shape(0), 4096, threads,
             Skinning{skin, maps.data(), vertices.data(), vectors(normals.data()), vectors(positions.data()), vectors(turned.data())});
  }

  // The scale of the whole and the squared strain. Also gives each node's part of the mean gap, and its strain of size.
  std::tuple<double, double> strains(In<float> poses, Out<float> gaps, Out<float> sizes) const {
    double mean = 0, area = 0, sum = 0;
    run_widest([&] {
      const std::vector<Frame> frames = frames_of(poses_of(poses.data()));
      for (int32_t node = 0; node < nodes_; ++node) mean += double(areas_[node]) * frames[node].log_scale, area += areas_[node];
      mean /= area;
      for (int32_t node = 0; node < nodes_; ++node) {
        const float strain = size_ * float(frames[node].log_scale - mean);
        sum += sizes.data()[node] = areas_[node] * strain * strain, gaps.data()[node] = 0;
      }
      for (int32_t e = 0; e < link_count_; ++e) {
        const Link& link = links_[e];
        const Vec3 squares = strain_of(frames, e).squares();
        const float half = link.area * std::sqrt(link.metric.x * squares.x) / 2;
        sum += link.area * dot(link.metric, squares), gaps.data()[ends_[2 * e]] += half, gaps.data()[ends_[2 * e + 1]] += half;
      }
    });
    return {std::exp(mean), sum};
  }

  // For each node, the sum over its links of (moved link, turned and scaled back) times (rest link)^T, by direction.
  void moments(In<float> poses, Out<float> sums) const {
    const Pose* pose = poses_of(poses.data());
    std::vector<Padded> unturned(3 * nodes_);  // The sums before they are turned back.
    run_widest([&] {
      for (int32_t e = 0; e < link_count_; ++e) {
        const int32_t a = ends_[2 * e], b = ends_[2 * e + 1];
        const Padded rest = padded(links_[e].area * links_[e].metric.x * (skin_.nodes[b] - skin_.nodes[a]));
        const Padded moved = padded(pose[b].centre - pose[a].centre);
        for (int d = 0; d < 3; ++d) unturned[3 * a + d] += moved[d] * rest, unturned[3 * b + d] += moved[d] * rest;
      }
      for (int32_t row = 0; row < 3 * nodes_; ++row) {
        const Vec3 axis = (1 / pose[row / 3].scale) * pose[row / 3].axes[row % 3];
        const Padded* sum = &unturned[row - row % 3];
        vectors(sums.data())[row] = unpadded(axis.x * sum[0] + axis.y * sum[1] + axis.z * sum[2]);
      }
    });
  }

  // Sets each node's stretch by least squares, from pooled moments now and at rest, and the inverse of the latter.
  void stretch(Out<float> poses, In<float> moved, In<float> rest, In<float> inverse, float allowance) const {
    for (int32_t node = 0; node < nodes_; ++node) {
      const Vec3 *now = vectors(moved.data()) + 3 * node, *before = vectors(rest.data()) + 3 * node;
      const Vec3* undo = vectors(inverse.data()) + 3 * node;
      const auto trace = [](const Vec3* m) { return m[0].x + m[1].y + m[2].z + 1e-20f; };
      Vec3 c[3];
      for (int d = 0; d < 3; ++d) {
        const Vec3 row = now[d] - (trace(now) / trace(before)) * before[d];  // Even growth is left to the nodes' scales.
        c[d] = row.x * undo[0] + row.y * undo[1] + row.z * undo[2];
      }
      const Vec3 along{c[0].x, c[1].y, c[2].z}, shear = 0.5f * Vec3{c[1].z + c[2].y, c[0].z + c[2].x, c[0].y + c[1].x};
      // With a Frobenius norm below 1, no node can turn inside out.
      const float share = allowance / std::sqrt(most(dot(along, along) + 2 * dot(shear, shear), 1));
      const Vec3 a = Vec3{1, 1, 1} + share * along, s = share * shear;
      Vec3* stretch = reinterpret_cast<Pose*>(poses.data())[node].stretch;
      stretch[0] = {a.x, s.z, s.y}, stretch[1] = {s.z, a.y, s.x}, stretch[2] = {s.y, s.x, a.z};
    }
  }

  // One Gauss-Newton step, which pulls the nodes' scales to `scale`.
  void step(Out<float> poses, const Terms& terms, float stiffness, float scale) const {
    Pose* pose = reinterpret_cast<Pose*>(poses.data());
    run_widest([&] {
      const std::vector<Frame> frames = frames_of(pose);
      Equations equations(pattern_);
      for (const auto& [vertex, quadric] : lumped(residuals_of(terms), floats_[0].shape(0))) {
        add_vertex(equations, skin_, frames.data(), vertex, quadric);
      }
      for (int32_t e = 0; e < link_count_; ++e) {
        const LinkStrain strain = strain_of(frames, e);
        const float firmness = links_[e].firmness / (1 + strain.squares().y / (yielding_ * yielding_));
        strain.add(equations, ends_ + 2 * e, stiffness * stiffness * firmness * links_[e].metric);
      }
      for (int32_t node = 0; node < nodes_; ++node) {
        const float turn = damping_ / nodes_, size = stiffness * stiffness * size_ * size_ * firmness_[node];
        equations.add_values(node, Row{0, 0, 0, 0, 0, 0, frames[node].log_scale - std::log(scale)},
                             areas_[node] * Row{turn, turn, turn, damping_, damping_, damping_, size});
      }
      equations.solve();
      float largest = 0, total = 0;
      for (int32_t node = 0; node < nodes_; ++node) {
        const Row& d = equations.solution(node);
        largest = most(largest, d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 4 * d[6] * d[6]);
        for (int a = 0; a < kUnknowns; ++a) total += d[a];
      }
      if (!std::isfinite(total)) return;
      const float share = least(1, kLargestTurn / std::sqrt(largest));
      for (int32_t node = 0; node < nodes_; ++node) advance(pose[node], share * equations.solution(node));
    });
  }

 private:
  In<float> floats_[6];  // These keep the arrays alive.
  In<int32_t> indices_[2];
  Skin skin_;
  int32_t nodes_, link_count_;
  const int32_t* ends_;
  const Link* links_;
  const float *areas_, *firmness_;
  float size_, yielding_, damping_;
  Pattern pattern_;

  std::vector<Frame> frames_of(const Pose* poses) const {
    std::vector<Frame> frames;
    frames.reserve(nodes_);
    for (int32_t node = 0; node < nodes_; ++node) frames.emplace_back(poses[node], skin_.nodes[node]);
    return frames;
  }

  LinkStrain strain_of(const std::vector<Frame>& frames, int32_t link) const {
    return {frames[ends_[2 * link]], frames[ends_[2 * link + 1]], links_[link].middle};
  }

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
      .def(nb::init<In<float>, In<float>, In<int32_t>, In<float>, In<int32_t>, In<float>, In<float>, In<float>, float, float, float>(),
           exact("rest"), exact("nodes"), exact("followed"), exact("weights"), exact("ends"), exact("links"), exact("areas"),
           exact("firmness"), nb::arg("size"), nb::arg("yielding"), nb::arg("damping"))
      .def("move", &Graph::move, exact("poses"), exact("vertices"), exact("normals"), exact("positions"),
           exact("turned"), nb::arg("threads"), WithoutGil())
      .def("strains", &Graph::strains, exact("poses"), exact("gaps"), exact("sizes"), WithoutGil())
      .def("moments", &Graph::moments, exact("poses"), exact("sums"))
      .def("stretch", &Graph::stretch, exact("poses"), exact("moved"), exact("rest"), exact("inverse"), nb::arg("allowance"))
      .def("step", &Graph::step, exact("poses"), exact("terms"), nb::arg("stiffness"), nb::arg("scale"), WithoutGil());
}

}  // namespace fitmesh
