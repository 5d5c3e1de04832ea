// Bindings of the deformation graph, the per-vertex system, and the assembly of matches that feeds both.
#include "fit/arrays.h"
#include "fit/graph.h"
#include "fit/vertex_system.h"

namespace fitmesh {
namespace {

using namespace fit;

constexpr float kLargestTurn = 0.6f;  // Radians a step; the linearisation fails beyond.

const Pose* poses_of(const float* data) { return reinterpret_cast<const Pose*>(data); }
const Sym3* blocks_of(const float* data) { return reinterpret_cast<const Sym3*>(data); }

// Adds each match's (plane n n^T + point I) to its corners, shared out by the barycentric weights.
// Returns the matches' energy.
double add_matches(In<int32_t> corners, In<float> weights, In<float> offsets, In<float> normals, In<float> plane,
                   In<float> point, Out<float> blocks, Out<float> gradient) {
  const int64_t per_match = corners.shape(1);
  Sym3* block = reinterpret_cast<Sym3*>(blocks.data());
  Vec3* slope = vectors(gradient.data());
  double energy = 0;
  for_each(corners.shape(0), corners.shape(0) + 1, 1, [&](int64_t m) {
    const Vec3 n = vectors(normals.data())[m], offset = vectors(offsets.data())[m], pn = plane.data()[m] * n;
    const float round = point.data()[m];
    const Vec3 pull = dot(n, offset) * pn + round * offset;
    energy += dot(pull, offset);
    for (int64_t c = 0; c < per_match; ++c) {
      const int32_t v = corners.data()[m * per_match + c];
      const float w = weights.data()[m * 3 + c];
      Sym3& b = block[v];
      b.xx += w * (pn.x * n.x + round), b.yy += w * (pn.y * n.y + round), b.zz += w * (pn.z * n.z + round);
      b.xy += w * pn.x * n.y, b.xz += w * pn.x * n.z, b.yz += w * pn.y * n.z;
      slope[v] = slope[v] + w * pull;
    }
  });
  return energy;
}

class Graph {
 public:
  Graph(In<float> rest, In<float> nodes, In<int32_t> followed, In<float> weights, In<int32_t> ends, In<float> middles)
      : floats_{rest, nodes, weights, middles}, indices_{followed, ends},
        skin_{vectors(rest.data()), vectors(nodes.data()), followed.data(), weights.data()},
        links_{ends.data(), vectors(nodes.data()), vectors(middles.data())},
        pattern_(int32_t(nodes.shape(0)), ends.data(), ends.shape(0)) {}

  void move(In<float> poses, In<int32_t> vertices, In<float> normals, Out<float> positions, Out<float> turned,
            int threads) const {
    for_each(vertices.shape(0), 4096, threads, [&](int64_t i) {
      const int32_t v = vertices.data()[i];
      skin_.move(poses_of(poses.data()), v, vectors(normals.data())[v], vectors(positions.data())[i],
                 vectors(turned.data())[i]);
    });
  }

  // Each link's squared gap, turn and growth.
  void strains(In<float> poses, Out<float> squares) const {
    for_each(squares.shape(0), squares.shape(0) + 1, 1, [&](int64_t link) {
      const Links::Strain s = links_.strain(poses_of(poses.data()), link);
      vectors(squares.data())[link] = {dot(s.gap, s.gap), dot(s.turn, s.turn), s.growth * s.growth};
    });
  }

  // `anchors` holds for each node the weights that damp its turn and shift and that pull its scale to `scale`.
  void step(Out<float> poses, In<int32_t> vertices, In<float> blocks, In<float> gradient, In<float> link_weights,
            In<float> anchors, float scale) const {
    Pose* pose = reinterpret_cast<Pose*>(poses.data());
    const int32_t nodes = int32_t(poses.shape(0));
    run_widest([&] {
      Equations equations(pattern_);
      for (size_t i = 0; i < vertices.shape(0); ++i) {
        const Sym3& w = blocks_of(blocks.data())[i];
        if (w.xx + w.yy + w.zz > 0) add_vertex(equations, skin_, pose, vertices.data()[i], w, vectors(gradient.data())[i]);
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
};

void solve_vertices(In<int32_t> offsets, In<int32_t> columns, In<float> values, In<float> diagonal, In<float> blocks,
                    In<bool> held, In<float> gradient, Out<float> step, int iterations, int threads) {
  VertexSystem{int64_t(step.shape(0)), offsets.data(), columns.data(), values.data(), diagonal.data(),
               blocks_of(blocks.data()), held.data(), threads}
      .solve(vectors(gradient.data()), vectors(step.data()), iterations);
}

}  // namespace

void bind_solvers(nb::module_& module) {
  module.def("add_matches", &add_matches, exact("corners"), exact("weights"), exact("offsets"), exact("normals"),
             exact("plane"), exact("point"), exact("blocks"), exact("gradient"), WithoutGil());
  module.def("solve_vertices", &solve_vertices, exact("offsets"), exact("columns"), exact("values"), exact("diagonal"),
             exact("blocks"), exact("held"), exact("gradient"), exact("step"), nb::arg("iterations"), nb::arg("threads"),
             WithoutGil());
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<In<float>, In<float>, In<int32_t>, In<float>, In<int32_t>, In<float>>(), exact("rest"),
           exact("nodes"), exact("followed"), exact("weights"), exact("ends"), exact("middles"))
      .def("move", &Graph::move, exact("poses"), exact("vertices"), exact("normals"), exact("positions"),
           exact("turned"), nb::arg("threads"), WithoutGil())
      .def("strains", &Graph::strains, exact("poses"), exact("squares"), WithoutGil())
      .def("step", &Graph::step, exact("poses"), exact("vertices"), exact("blocks"), exact("gradient"),
           exact("link_weights"), exact("anchors"), nb::arg("scale"), WithoutGil());
}

}  // namespace fitmesh
