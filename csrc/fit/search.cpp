// CPU launchers of search.h, packets.h, rays.h and k_nearest.h, and the order that makes a good tree.
#include "fit/search.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "fit/arrays.h"
#include "fit/rays.h"
#include "fit/k_nearest.h"
#include "fit/packets.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

struct Item {
  float centre[3];
  int32_t number;
};

// A total order, so that the result depends on the places alone, and not on their numbers or the standard library.
struct Along {
  int axis;

  bool operator()(const Item& a, const Item& b) const {
    if (a.centre[axis] != b.centre[axis]) return a.centre[axis] < b.centre[axis];
    return std::tie(a.centre[0], a.centre[1], a.centre[2], a.number) < std::tie(b.centre[0], b.centre[1], b.centre[2], b.number);
  }
};

Along longest_side(const Item* items, int64_t count) {
  Padded low = padded({kFar, kFar, kFar}), high = -low;
  for (int64_t i = 0; i < count; ++i) {
    const Padded centre = padded({items[i].centre[0], items[i].centre[1], items[i].centre[2]});
    low = centre < low ? centre : low, high = centre > high ? centre : high;
  }
  int axis = 0;
  for (int d = 1; d < 3; ++d) axis = high[d] - low[d] > high[axis] - low[axis] ? d : axis;
  return {axis};
}

// Halves the items along their longest side, at a border between subtrees, and then each half.
void arrange(Item* items, int64_t count, int threads) {
  if (count <= kSlots) return std::sort(items, items + count, longest_side(items, count));
  int64_t span = kSlots;
  while (span * kSlots < count) span *= kSlots;
  const int64_t cut = ((count + span - 1) / span + 1) / 2 * span;
  std::nth_element(items, items + cut, items + count, longest_side(items, count));
  parallel_for(2, 1, threads, [&](int64_t half, int64_t) { arrange(items + half * cut, half ? count - cut : cut, 1); });
}

void tree_order(In<float> centres, Out<int32_t> order, int threads) {
  std::vector<Item> items(order.shape(0));
  const Vec3* centre = vectors(centres.data());
  for (size_t i = 0; i < items.size(); ++i) items[i] = {{centre[i].x, centre[i].y, centre[i].z}, int32_t(i)};
  arrange(items.data(), items.size(), threads);
  for (size_t i = 0; i < items.size(); ++i) order.data()[i] = items[i].number;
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
  for_each(count, 512, threads, search);
}

void hidden(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, In<float> rays, int stride,
            Out<bool> result, int threads) {
  const Tree tree = tree_of(vertices, normals, elements, nodes);
  for_each(result.shape(0), 512, threads, [&](int64_t v) {
    result.data()[v] = is_hidden(tree, int32_t(v * stride), vectors(rays.data()), int(rays.shape(0)));
  });
}

void k_nearest(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, Out<int32_t> found, Out<float> squares) {
  const Tree tree = tree_of(vertices, normals, elements, nodes);
  const int k = int(found.shape(1));
  for (int64_t i = 0; i < tree.count; ++i) KNearest{tree, tree.vertices[i], k, found.data() + k * i, squares.data() + k * i}();
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("tree_order", &tree_order, exact("centres"), exact("order"), nb::arg("threads"), WithoutGil());
  module.def("refit", &refit, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             nb::arg("threads"), WithoutGil());
  module.def("hidden", &hidden, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("rays"),
             nb::arg("stride"), exact("result"), nb::arg("threads"), WithoutGil());
  module.def("k_nearest", &k_nearest, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("found"),
             exact("squares"), WithoutGil());
  module.def("nearest", &nearest, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             exact("points"), exact("directions"), nb::arg("normal_weight"), nb::arg("either_side"), exact("found"),
             exact("weights"), exact("spots"), exact("spot_normals"), nb::arg("threads"), WithoutGil());
}

}  // namespace fitmesh
