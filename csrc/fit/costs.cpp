// The loops of the search for a start that run over all pairs of cells, samples or placed parts.
#include <cmath>
#include <numeric>
#include <vector>

#include "fit/arrays.h"
#include "fit/nearest_rows.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

float clipped(float value, float high) { return least(most(value, 0), high); }

// What it costs that two placed parts lie further apart than on the source, or nearer, or in one place. Nearer costs
// least, since a scan may fuse limbs. `rest` is (P,L) between each part and each placement's part. `along` and
// `shortest` are between the target's cells, before its `scale`. `middles` and `normals` are (3,L).
void part_distortions(In<int32_t> parts, In<int32_t> landed, In<float> rest, In<float> along, In<float> shortest, In<float> middles,
                      In<float> normals, float scale, float radius, float slack, float spacing, Out<float> costs) {
  const int64_t count = parts.size();
  const int32_t* cells = landed.data();
  std::vector<int32_t> order(count);  // Placements that landed on one cell share its distances.
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int32_t a, int32_t b) { return cells[a] < cells[b]; });
  std::vector<float> ways(2 * count);
  for_each(count, count + 1, 1, [&](int64_t rank) {
    const int64_t i = order[rank], row = cells[i] * along.shape(1);
    float *after = ways.data(), *bound = after + count;
    if (!rank || cells[i] != cells[order[rank - 1]]) {
      const float *one = along.data() + row, *other = shortest.data() + row, factor = scale;
      for (int64_t j = 0; j < count; ++j) after[j] = factor * one[cells[j]], bound[j] = factor * other[cells[j]];
    }
    const float *before = rest.data() + parts.data()[i] * count, *m = middles.data(), *n = normals.data();
    const Vec3 middle{m[i], m[count + i], m[2 * count + i]}, normal{n[i], n[count + i], n[2 * count + i]};
    const float per_part = 1.f / rest.shape(0), per_radius = 1 / radius, size = radius, factor = slack, gap = spacing;
    float* cost = costs.data() + i * count;
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) {
      const float x = m[j] - middle.x, y = m[count + j] - middle.y, z = m[2 * count + j] - middle.z, per = 1 / (size + before[j] / 2);
      const float longer = clipped((most(bound[j], std::sqrt(x * x + y * y + z * z)) - factor * before[j] - gap) * per, 0.5f);
      const float shorter = clipped((before[j] - factor * after[j] - gap) * per, 0.5f);
      const float shared = clipped((before[j] - 2 * after[j] - gap) * per_radius, 1) * most(1 - after[j] * per_radius, 0);
      const float facing = normal.x * n[j] + normal.y * n[count + j] + normal.z * n[2 * count + j];
      cost[j] = (10 * longer + 3 * shorter) * per_part + (facing > 0 ? shared : 0);
    }
  });
}

// Adds a gain where the two parts of a joint put its (K,3) points in one place, and a cost from the joint's `play` on.
// Part p has the motions from firsts[p] to firsts[p + 1].
void add_joints(In<float> motions, In<int32_t> firsts, In<int32_t> joints, In<float> points, In<float> plays, In<float> weights,
                Out<float> costs) {
  const int64_t count = costs.shape(0), size = points.shape(1), width = 3 * size;
  std::vector<Vec3> places(count * size);
  for_each(joints.shape(0), joints.shape(0) + 1, 1, [&](int64_t joint) {
    const int32_t *one = firsts.data() + joints.data()[2 * joint], *other = firsts.data() + joints.data()[2 * joint + 1];
    for (const int32_t* part : {one, other}) {
      for (int32_t i = part[0]; i < part[1]; ++i) {
        const float* motion = motions.data() + i * motions.shape(1);
        const Vec3 *axes = vectors(motion), *point = vectors(points.data()) + joint * size;
        for (int k = 0; k < size; ++k) {
          places[i * size + k] = motion[12] * (point[k].x * axes[0] + point[k].y * axes[1] + point[k].z * axes[2]) + axes[3];
        }
      }
    }
    const float unit = size * plays.data()[joint] * plays.data()[joint], *flat = reinterpret_cast<const float*>(places.data());
    for (int32_t i = one[0]; i < one[1]; ++i) {
      for (int32_t j = other[0]; j < other[1]; ++j) {
        float square = 0;
#pragma omp simd reduction(+ : square)
        for (int64_t d = 0; d < width; ++d) square += (flat[i * width + d] - flat[j * width + d]) * (flat[i * width + d] - flat[j * width + d]);
        const float cost = weights.data()[joint] * (square - unit) / (square + unit);
        costs.data()[i * count + j] += cost, costs.data()[j * count + i] += cost;
      }
    }
  });
}

// One labelling from each start, as solvers/labelling.py describes. Node p has the labels from firsts[p] to firsts[p + 1].
void labellings(In<int32_t> firsts, In<float> unary, In<float> pairwise, In<int32_t> starts, Out<int32_t> labels, Out<float> energies) {
  const int32_t count = int32_t(unary.size()), nodes = int32_t(labels.shape(1)), *first = firsts.data();
  for_each(starts.size(), starts.size() + 1, 1, [&](int64_t row) {
    std::vector<float> costs(unary.data(), unary.data() + count);  // Of each label, given those of the other nodes.
    float* cost = costs.data();
    int32_t* label = labels.data() + row * nodes;
    std::fill_n(label, nodes, -1);
    const auto add = [&](int32_t node, float sign) {
      if (label[node] < 0) return;
      const float* links = pairwise.data() + int64_t(label[node]) * count;
      for (int32_t j = 0; j < first[node]; ++j) cost[j] += sign * links[j];
      for (int32_t j = first[node + 1]; j < count; ++j) cost[j] += sign * links[j];
    };
    const auto lowest = [&](int32_t node) {
      float value = 0;
#pragma omp simd reduction(min : value)
      for (int32_t j = first[node]; j < first[node + 1]; ++j) value = least(cost[j], value);
      return value;
    };
    const auto cheapest = [&](int32_t node) {
      const float value = lowest(node);
      return value < 0 ? int32_t(std::find(cost + first[node], cost + first[node + 1], value) - cost) : -1;
    };
    for (int32_t pick = starts.data()[row], node = int32_t(std::upper_bound(first, first + nodes, pick) - first) - 1; pick >= 0;) {
      label[node] = pick, add(node, 1);
      float best = 0;
      for (int32_t other = 0; other < nodes; ++other) {
        if (const float value = label[other] < 0 ? lowest(other) : 0; value < best) best = value, node = other;
      }
      pick = best < 0 ? cheapest(node) : -1;
    }
    for (int32_t turn = 0; turn < 2 * nodes; ++turn) {
      const int32_t node = turn % nodes, pick = cheapest(node);
      if (pick != label[node]) add(node, -1), label[node] = pick, add(node, 1);
    }
    float& energy = energies.data()[row] = 0;
    for (int32_t node = 0; node < nodes; ++node) energy += label[node] < 0 ? 0 : cost[label[node]] + unary.data()[label[node]];
  });
}

// The queries are (Q,D), and the descriptors (D,N).
void nearest_rows(In<float> queries, In<float> descriptors, Out<int32_t> found) {
  run_widest([&] {
    Descriptors(descriptors.data(), descriptors.shape(1), descriptors.shape(0)).nearest<false>(queries.data(), found.size(), found.data());
  });
}

}  // namespace

void bind_costs(nb::module_& module) {
  module.def("part_distortions", &part_distortions, exact("parts"), exact("landed"), exact("rest"), exact("along"), exact("shortest"),
             exact("middles"), exact("normals"), nb::arg("scale"), nb::arg("radius"), nb::arg("slack"), nb::arg("spacing"), exact("costs"),
             WithoutGil());
  module.def("add_joints", &add_joints, exact("motions"), exact("firsts"), exact("joints"), exact("points"), exact("plays"),
             exact("weights"), exact("costs"), WithoutGil());
  module.def("labellings", &labellings, exact("firsts"), exact("unary"), exact("pairwise"), exact("starts"), exact("labels"),
             exact("energies"), WithoutGil());
  module.def("nearest_rows", &nearest_rows, exact("queries"), exact("descriptors"), exact("found"), WithoutGil());
}

}  // namespace fitmesh
