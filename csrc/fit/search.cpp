// Bindings of the trees, and of the searches in them.
#include "fit/search.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "fit/arrays.h"
#include "fit/cpu_search.h"
#include "fit/order.h"
#include "fit/rays.h"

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
  search_on_cpu(search, points.shape(0), threads);
}

void hidden(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes, In<float> rays, int stride,
            Out<bool> result, int threads) {
  const Tree tree = tree_of(vertices, normals, elements, nodes);
  find_hidden(tree, vectors(rays.data()), int(rays.shape(0)), stride, result.shape(0), result.data(), threads);
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("tree_order", &tree_order, exact("centres"), exact("order"), nb::arg("threads"), WithoutGil());
  module.def("refit", &refit, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             nb::arg("threads"), WithoutGil());
  module.def("hidden", &hidden, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"), exact("rays"),
             nb::arg("stride"), exact("result"), nb::arg("threads"), WithoutGil());
  module.def("nearest", &nearest, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             exact("points"), exact("directions"), nb::arg("normal_weight"), nb::arg("either_side"), exact("found"),
             exact("weights"), exact("spots"), exact("spot_normals"), nb::arg("threads"), WithoutGil());
}

}  // namespace fitmesh
