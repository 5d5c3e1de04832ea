// Successive halving of the starts of rigid_icp.h.
#include "fit/rigid_icp.h"

#include <nanobind/stl/tuple.h>

#include <array>

#include "fit/arrays.h"
#include "fit/within.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

using Motion = std::array<float, 13>;  // One lane of `Motions`.

// The points, normals and areas of a surface, and their spatial order.
using Moving = std::tuple<In<float>, In<float>, In<float>, In<int32_t>>;

// `spread_evenly` in geometry/samples.py
std::vector<Probe> spread_evenly(const Moving& moving, int count) {
  const auto& [points, normals, areas, order] = moving;
  const size_t size = order.size();
  double total = 0, sum = 0;
  for (size_t k = 0; k < size; ++k) total += areas.data()[order.data()[k]];
  std::vector<Probe> probes;
  for (size_t k = 0, taken = 0; k < size; ++k) {
    const int32_t i = order.data()[k], before = int32_t(taken);
    for (sum += areas.data()[i]; int(taken) < count && (taken + 0.5) * total <= sum * count;) ++taken;
    if (int32_t(taken) > before) probes.push_back({vectors(points.data())[i], vectors(normals.data())[i], float(taken - before) / count});
  }
  return probes;
}

// Moves the best `kept` motions and their misfits to the front, in order, and returns how many there are. It passes over
// any that puts up to 8 marks nearer to where a better one does than `apart` times its scale, on average.
int keep_best(Motion* motions, float* misfits, int count, int kept, const std::vector<Probe>& marks, float apart) {
  std::vector<uint64_t> keys(count);  // Misfits are not negative, so they sort as integers do, and a NaN comes last.
  for (int h = 0; h < count; ++h) {
    uint32_t bits;
    std::memcpy(&bits, misfits + h, sizeof(bits));
    keys[h] = uint64_t(bits) << 32 | h;
  }
  if (!apart && kept < count) std::nth_element(keys.begin(), keys.begin() + kept, keys.end()), keys.resize(kept);
  std::sort(keys.begin(), keys.end());
  std::vector<std::pair<Motion, float>> best;
  std::vector<Vec3s> places;
  best.reserve(keys.size());
  run_widest([&] {
    for (size_t rank = 0; rank < keys.size() && int(best.size()) < kept; ++rank) {
      const Motion& motion = motions[uint32_t(keys[rank])];
      Vec3s own{};
      for (size_t k = 0; apart && k < marks.size(); ++k) {
        const Vec3 *axes = vectors(motion.data()), mark = motion[12] * marks[k].point;
        const Vec3 p = mark.x * axes[0] + mark.y * axes[1] + mark.z * axes[2] + axes[3];
        own.x[k] = p.x, own.y[k] = p.y, own.z[k] = p.z;
      }
      const auto is_near = [&](const Vec3s& other) {
        Row lengths = dot(own - other, own - other);
        FITMESH_SIMD
        for (int k = 0; k < kSlots; ++k) lengths[k] = std::sqrt(lengths[k]);
        return total(lengths) + lengths[7] < apart * motion[12] * marks.size();
      };
      if (std::none_of(places.begin(), places.end(), is_near)) best.emplace_back(motion, misfits[uint32_t(keys[rank])]);
      if (apart) places.push_back(own);
    }
  });
  for (size_t h = 0; h < best.size(); ++h) std::tie(motions[h], misfits[h]) = best[h];
  return int(best.size());
}

int distinct_motions(const Moving& moving, float apart, Out<float> motions, Out<float> misfits) {
  const int count = int(misfits.size());
  return keep_best(reinterpret_cast<Motion*>(motions.data()), misfits.data(), count, count, spread_evenly(moving, kSlots), apart);
}

// Sums the normals of the points near each spot that face its way, by their areas.
void near_normals(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, In<int32_t> spots, In<float> areas,
                  float radius, Out<float> sums) {
  const Tree tree(vertices.data(), normals.data(), elements.data(), nodes.data(), nodes.shape(0), elements.shape(0), 1);
  for_each(spots.size(), spots.size() + 1, 1, [&](int64_t k) {
    const Vec3 p = tree.vertices[spots.data()[k]], n = tree.normals[spots.data()[k]];
    Vec3 sum{};
    for_points_within(tree, p, radius, [&](int32_t i) {
      sum = sum + (dot(n, tree.normals[i]) > 0 ? areas.data()[i] + 1e-9f : 0) * tree.normals[i];
    });
    vectors(sums.data())[k] = sum;
  });
}

// The surface on which rigid ICP lays another.
class StillSurface {
 public:
  StillSurface(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes)
      : arrays_(vertices, normals, elements, nodes),
        tree_(vertices.data(), normals.data(), elements.data(), nodes.data(), nodes.shape(0), elements.shape(0), elements.shape(1)) {
    const nb::gil_scoped_release release;
    run_widest([&] { voxels_ = Voxels::of(tree_); });
  }

  // Each round is (probes, steps, kept). The motions that are left come first, and this returns their number.
  int screen(const Moving& moving, float far, float apart, float damping, bool rescale, In<int32_t> rounds, Out<float> poses,
             Out<float> misfits, int threads) const {
    Motion* motions = reinterpret_cast<Motion*>(poses.data());
    const std::vector<Probe> marks = spread_evenly(moving, kSlots);
    int count = int(misfits.size());
    for (const int32_t *round = rounds.data(), *end = round + rounds.size(); round < end; round += 3) {
      const std::vector<Probe> probes = spread_evenly(moving, round[0]);
      const int steps = round[1], grain = (kQueries / (round[0] * (steps + 1) * kSlots) + 1) * kSlots;
      const RigidIcp::Settings settings{tree_, voxels_.get(), far, damping, rescale, !steps && round + 3 < end};
      parallel_for(count, grain, threads, [&](int64_t begin, int64_t last) {
        run_widest([&] { run(RigidIcp(settings, probes), steps, motions + begin, misfits.data() + begin, int(last - begin)); });
      });
      count = keep_best(motions, misfits.data(), count, round[2], marks, steps ? apart : 0);
    }
    return count;
  }

 private:
  static constexpr int kQueries = 20000;  // A thread takes about this many at a time.

  std::tuple<In<float>, In<float>, In<int32_t>, Out<float>> arrays_;  // These stay alive for the tree.
  Tree tree_;
  std::unique_ptr<Voxels> voxels_;

  static void run(RigidIcp icp, int steps, Motion* motions, float* misfits, int count) {
    for (; count > 0; count -= kSlots, motions += kSlots, misfits += kSlots) {
      const int size = std::min(count, kSlots);
      float columns[13][kSlots];
      Motions packet;
      for (int lane = 0; lane < kSlots; ++lane) {
        for (int k = 0; k < 13; ++k) columns[k][lane] = motions[std::min(lane, size - 1)][k];
      }
      std::memcpy(&packet, columns, sizeof(packet));
      const Row left = icp(packet, size, steps);
      std::memcpy(columns, &packet, sizeof(packet)), std::copy_n(lanes(left), size, misfits);
      for (int lane = 0; steps && lane < size; ++lane) {
        for (int k = 0; k < 13; ++k) motions[lane][k] = columns[k][lane];
      }
    }
  }
};

}  // namespace

void bind_rigid_icp(nb::module_& module) {
  nb::class_<StillSurface>(module, "StillSurface")
      .def(nb::init<In<float>, In<float>, In<int32_t>, Out<float>>(), exact("vertices"), exact("normals"), exact("elements"), exact("nodes"))
      .def("screen", &StillSurface::screen, exact("moving"), nb::arg("far"), nb::arg("apart"), nb::arg("damping"), nb::arg("rescale"),
           exact("rounds"), exact("motions"), exact("misfits"), nb::arg("threads"), WithoutGil());
  module.def("near_normals", &near_normals, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("spots"),
             exact("areas"), nb::arg("radius"), exact("sums"), WithoutGil());
  module.def("distinct_motions", &distinct_motions, exact("moving"), nb::arg("apart"), exact("motions"), exact("misfits"));
}

}  // namespace fitmesh
