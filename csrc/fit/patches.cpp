// Each point's nearest others, and the weighted means over them that fitmesh/geometry/patches.py describes.
#include <cstring>
#include <stdexcept>

#include "fit/arrays.h"
#include "fit/packets.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

// The k nearest of each of one leaf's points, which take a SIMD lane each.
struct Neighbours {
  static constexpr int kMost = 32;
  const Tree& tree;
  int k;
  Row query[3], squares[kMost];
  Numbers found[kMost];

  Neighbours(const Tree& tree, int64_t leaf, int k) : tree(tree), k(k) {
    for (int s = 0; s < kSlots; ++s) {
      const Vec3 p = tree.point(std::min(leaf * kSlots + s, tree.count - 1));
      query[0][s] = p.x, query[1][s] = p.y, query[2][s] = p.z;
    }
    for (int at = 0; at < k; ++at) squares[at] = Row{} + kFar, found[at] = Numbers{};
    // Outwards from the leaf, and depth first in each subtree.
    uint32_t waiting[kMostLevels * kSlots];  // As in `Nearest`.
    try_leaf(uint32_t(leaf));
    for (uint32_t level = 1, own = uint32_t(leaf); int(level) < tree.levels; ++level, own /= kSlots) {
      int depth = 0;
      for (uint32_t other = kSlots - 1; other; --other) waiting[depth++] = (own ^ other) * 16 + level - 1;
      while (depth--) {
        const uint32_t below = waiting[depth] % 16, index = waiting[depth] / 16;
        if (!may_gain(tree.nodes[tree.first[below + 1] + index / kSlots], index % kSlots)) continue;
        if (!below) try_leaf(index);
        for (int s = 0; below && s < kSlots; ++s) waiting[depth++] = (index * kSlots + s) * 16 + below - 1;
      }
    }
  }

  bool gains(const Row& square) const {
    const Row gain = square - squares[k - 1];
    return slots_below(reinterpret_cast<const float*>(&gain), 0);
  }

  bool may_gain(const Node& node, int slot) const {
    Row square{};
    for (int d = 0; d < 3; ++d) {
      const Row under = node.low[d][slot] - query[d], over = query[d] - node.high[d][slot], gap = under > over ? under : over;
      square += gap > 0 ? gap * gap : Row{};
    }
    return gains(square);
  }

  void try_leaf(uint32_t leaf) {
    const Node& node = tree.nodes[leaf];
    for (int s = 0; s < kSlots; ++s) {
      const Row x = query[0] - node.low[0][s], y = query[1] - node.low[1][s], z = query[2] - node.low[2][s];
      const Row square = x * x + y * y + z * z;
      if (!gains(square)) continue;
      const Numbers number = Numbers{} + tree.elements[leaf * kSlots + s];
      Numbers is_nearer = square < squares[k - 1];
      for (int at = k - 1; at; --at) {
        const Numbers shifts = square < squares[at - 1];
        found[at] = shifts ? found[at - 1] : is_nearer ? number : found[at];
        squares[at] = shifts ? squares[at - 1] : is_nearer ? square : squares[at], is_nearer = shifts;
      }
      found[0] = is_nearer ? number : found[0], squares[0] = is_nearer ? square : squares[0];
    }
  }
};

void k_nearest(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, Out<int32_t> found, Out<float> distances,
               int threads) {
  const Tree tree(vertices.data(), normals.data(), elements.data(), nodes.data(), nodes.shape(0), elements.shape(0), 1);
  const int k = int(found.shape(1));
  if (k > Neighbours::kMost) throw std::invalid_argument("too many neighbours");
  for_each(tree.size(0), 64, threads, [&, numbers = found.data(), gaps = distances.data()](int64_t leaf) {
    const Neighbours near(tree, leaf, k);
    for (int s = 0; s < kSlots && leaf * kSlots + s < tree.count; ++s) {
      const int64_t row = int64_t(tree.elements[leaf * kSlots + s]) * k;
      for (int at = 0; at < k; ++at) numbers[row + at] = near.found[at][s], gaps[row + at] = std::sqrt(near.squares[at][s]);
    }
  });
}

// Calls finish(i, sum of term(j, weight)) for each patch i of points j.
template <class Add, class Finish>
void over_patches(const In<int32_t>& near, const In<float>& weights, const Add& add, const Finish& finish) {
  const int64_t k = near.shape(1);
  for_each(near.shape(0), 1 << 20, 1, [=, near = near.data(), weights = weights.data()](int64_t i) {
    Padded sums[3] = {};
    for (int64_t at = i * k; at < (i + 1) * k; ++at) add(i, near[at], weights[at], sums);
    finish(i, sums);
  });
}

void blurred(In<int32_t> near, In<float> weights, In<float> values, Out<float> means) {
  over_patches(
      near, weights, [x = vectors(values.data())](int64_t, int32_t j, float w, Padded* sums) { sums[0] += w * padded(x[j]); },
      [means = vectors(means.data())](int64_t i, const Padded* sums) { means[i] = unpadded(sums[0]); });
}

// Each patch's variance of the points, and their covariance with the normals.
void spreads(In<int32_t> near, In<float> weights, In<float> points, In<float> normals, Out<float> variances, Out<float> covariances) {
  const Vec3 *x = vectors(points.data()), *n = vectors(normals.data());
  over_patches(
      near, weights,
      [=](int64_t i, int32_t j, float w, Padded* sums) {
        const Vec3 arm = x[j] - x[i];
        sums[0] += w * Padded{arm.x, arm.y, arm.z, dot(arm, arm)}, sums[1] += w * Padded{n[j].x, n[j].y, n[j].z, dot(arm, n[j])};
      },
      [variance = variances.data(), covariance = covariances.data()](int64_t i, const Padded* sums) {
        variance[i] = most(sums[0][3] - total(sums[0] * sums[0]), 0), covariance[i] = sums[1][3] - total(sums[0] * sums[1]);
      });
}

// Each patch's covariance of the values with the points, along the surface.
void slopes(In<int32_t> near, In<float> weights, In<float> points, In<float> normals, In<float> values, Out<float> found) {
  const Vec3 *x = vectors(points.data()), *n = vectors(normals.data());
  over_patches(
      near, weights,
      [x, value = values.data()](int64_t i, int32_t j, float w, Padded* sums) {
        const Vec3 arm = x[j] - x[i];
        const Padded weighted = w * Padded{arm.x, arm.y, arm.z, 1};
        sums[0] += weighted, sums[1] += (value[j] - value[i]) * weighted;
      },
      [n, found = vectors(found.data())](int64_t i, const Padded* sums) {
        const Vec3 slope = unpadded(sums[1] - sums[1][3] * sums[0]);
        found[i] = slope - dot(slope, n[i]) * n[i];
      });
}

}  // namespace

void bind_patches(nb::module_& module) {
  module.def("k_nearest", &k_nearest, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("found"),
             exact("distances"), nb::arg("threads"), WithoutGil());
  module.def("blurred", &blurred, exact("near"), exact("weights"), exact("values"), exact("means"), WithoutGil());
  module.def("spreads", &spreads, exact("near"), exact("weights"), exact("points"), exact("normals"), exact("variances"),
             exact("covariances"), WithoutGil());
  module.def("slopes", &slopes, exact("near"), exact("weights"), exact("points"), exact("normals"), exact("values"), exact("found"),
             WithoutGil());
}

}  // namespace fitmesh
