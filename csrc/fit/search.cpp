// CPU launchers of search.h, packets.h, rays.h and rigid_icp.h.
#include "fit/search.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "fit/arrays.h"
#include "fit/interleaved.h"
#include "fit/rays.h"
#include "fit/order.h"
#include "fit/packets.h"
#include "fit/rigid_icp.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

void tree_order(In<float> centres, Out<int32_t> order, int threads) {
  TreeOrder(centres.data(), int32_t(order.shape(0)), order.data(), threads);
}

Tree tree_of(In<float>& vertices, In<float>& normals, In<int32_t>& elements, Out<float>& nodes) {
  return Tree(vertices.data(), normals.data(), elements.data(), nodes.data(), nodes.shape(0), elements.shape(0), elements.shape(1));
}

void refit(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, int threads) {
  const Tree tree = tree_of(vertices, normals, elements, nodes);
  for (int level = 0; level < tree.levels; ++level) for_each(tree.size(level), 512, threads, Refit{tree, level});
}

void nearest(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, In<float> points,
             In<float> directions, float normal_weight, bool either_side, Out<int32_t> found, Out<float> weights,
             Out<float> spots, Out<float> spot_normals, int threads) {
  const Nearest search{tree_of(vertices, normals, elements, nodes), vectors(points.data()), vectors(directions.data()), &normal_weight,
                       either_side, found.data(), vectors(weights.data()), vectors(spots.data()), vectors(spot_normals.data())};
  const int64_t count = points.shape(0);
  if (search.tree.corners == 1 && search.tree.levels > 1) return for_each((count + kSlots - 1) / kSlots, 64, threads, NearestPoints{search, count});
  constexpr int kBatch = NearestTriangles::kBatch;
  if (search.tree.corners == 3) return for_each((count + kBatch - 1) / kBatch, 8, threads, NearestTriangles{search, count});
  for_each(count, 512, threads, search);
}

void hidden(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, In<float> rays, int stride,
            Out<bool> result, int threads) {
  const Tree tree = tree_of(vertices, normals, elements, nodes);
  find_hidden(tree, vectors(rays.data()), int(rays.shape(0)), stride, result.shape(0), result.data(), threads);
}

// A motion is a pose's rotation, place and scale.
constexpr int kMotion = 13;

Pose motion_at(const float* motions, int64_t number) {
  Pose pose;
  std::memcpy(&pose, motions + kMotion * number, kMotion * sizeof(float));
  return pose;
}

// The surface on which rigid ICP lays another.
class StillSurface {
 public:
  StillSurface(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes)
      : arrays_(vertices, normals, elements, nodes), tree_(tree_of(vertices, normals, elements, nodes)),
        voxels_(Voxels::of(tree_)) {}

  void rigid_icp(In<float> points, In<float> directions, In<float> areas, float far, float damping, bool rescale, int steps,
                 Out<float> motions, Out<float> misfits, int threads) const {
    const RigidIcp icp{tree_, voxels_.get(), int64_t(points.shape(0)), vectors(points.data()), vectors(directions.data()),
                       areas.data(), far, damping, rescale};
    for_each(misfits.shape(0), 16, threads, [&](int64_t h) {
      Pose pose = motion_at(motions.data(), h);
      misfits.data()[h] = icp(pose, steps);
      std::memcpy(motions.data() + kMotion * h, &pose, kMotion * sizeof(float));
    });
  }

 private:
  std::tuple<In<float>, In<float>, In<int32_t>, Out<float>> arrays_;  // These stay alive for the tree.
  Tree tree_;
  std::unique_ptr<Voxels> voxels_;
};

// Whether each motion puts up to 8 points further from where all earlier ones do than `apart` times its scale, on average.
void distinct_motions(In<float> motions, In<float> points, float apart, Out<bool> differs) {
  const size_t count = differs.shape(0), size = std::min<size_t>(points.shape(0), kSlots);
  Rows places(3 * count);
  run_widest([&] {
    for (size_t h = 0; h < count; ++h) {
      const Pose pose = motion_at(motions.data(), h);
      for (size_t k = 0; k < size; ++k) {
        const Vec3 p = pose.scale * pose.turn(vectors(points.data())[k]) + pose.centre;
        places[3 * h][k] = p.x, places[3 * h + 1][k] = p.y, places[3 * h + 2][k] = p.z;
      }
      bool is_near = false;
      for (size_t other = 0; other < h && !is_near; ++other) {
        const auto gap = [&](int d) { return places[3 * h + d] - places[3 * other + d]; };
        Row lengths = gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2);
        FITMESH_SIMD
        for (int k = 0; k < kSlots; ++k) lengths[k] = std::sqrt(lengths[k]);
        is_near = total(lengths) + lengths[7] < apart * pose.scale * size;
      }
      differs.data()[h] = !is_near;
    }
  });
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("tree_order", &tree_order, exact("centres"), exact("order"), nb::arg("threads"), WithoutGil());
  module.def("refit", &refit, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             nb::arg("threads"), WithoutGil());
  module.def("hidden", &hidden, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("rays"),
             nb::arg("stride"), exact("result"), nb::arg("threads"), WithoutGil());
  nb::class_<StillSurface>(module, "StillSurface")
      .def(nb::init<In<float>, In<float>, In<int32_t>, Out<float>>(), exact("vertices"), exact("normals"), exact("elements"), exact("nodes"))
      .def("rigid_icp", &StillSurface::rigid_icp, exact("points"), exact("directions"), exact("areas"), nb::arg("far"),
           nb::arg("damping"), nb::arg("rescale"), nb::arg("steps"), exact("motions"), exact("misfits"), nb::arg("threads"), WithoutGil());
  module.def("distinct_motions", &distinct_motions, exact("motions"), exact("points"), nb::arg("apart"), exact("differs"));
  module.def("nearest", &nearest, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             exact("points"), exact("directions"), nb::arg("normal_weight"), nb::arg("either_side"), exact("found"),
             exact("weights"), exact("spots"), exact("spot_normals"), nb::arg("threads"), WithoutGil());
}

}  // namespace fitmesh
