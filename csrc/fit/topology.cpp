// What is connected to what: a mesh's edges, each point's neighbours, and connected pieces.
#include <algorithm>
#include <numeric>
#include <vector>

#include "fit/arrays.h"

namespace fitmesh {
namespace {

// Fills the first rows of the outputs, as fitmesh/geometry/edges.py describes them. Returns the number of edges.
int64_t edges(In<int32_t> faces, int64_t count, Out<int32_t> ends, Out<int32_t> uses, Out<int32_t> twins) {
  const int32_t* corner = faces.data();
  const auto next = [&](int64_t side) { return corner[side % 3 == 2 ? side - 2 : side + 1]; };
  const auto lower = [&](size_t side) { return std::min(corner[side], next(side)); };
  // A counting sort by the lower end. Each side is its higher end and its number, as one integer.
  std::vector<uint64_t> sides(faces.size());
  std::vector<int64_t> first(count + 1);
  for (size_t side = 0; side < sides.size(); ++side) ++first[lower(side)];
  std::partial_sum(first.begin(), first.end(), first.begin());
  for (size_t side = sides.size(); side--;) sides[--first[lower(side)]] = uint64_t(std::max(corner[side], next(side))) << 32 | side;
  int32_t *end = ends.data(), *use = uses.data(), *twin = twins.data();
  for (int32_t v = 0; v < count; ++v) {
    std::sort(sides.begin() + first[v], sides.begin() + first[v + 1]);
    for (int64_t at = first[v], stop = at; at < first[v + 1]; at = stop) {
      while (stop < first[v + 1] && sides[stop] >> 32 == sides[at] >> 32) ++stop;
      *end++ = v, *end++ = int32_t(sides[at] >> 32), *use++ = int32_t(stop - at);
      if (stop - at == 2) *twin++ = int32_t(sides[at]), *twin++ = int32_t(sides[at + 1]);
    }
  }
  return use - uses.data();
}

// Each point's neighbours as a CSR graph, with the number of the pair that each came from. Repeats stay.
void neighbours(In<int32_t> pairs, Out<int32_t> offsets, Out<int32_t> ends, Out<int32_t> numbers) {
  const int32_t* pair = pairs.data();
  int32_t* first = offsets.data();
  std::fill_n(first, offsets.size(), 0);
  for (size_t at = 0; at < pairs.size(); ++at) ++first[pair[at]];
  std::partial_sum(first, first + offsets.size(), first);
  for (size_t at = pairs.size(); at--;) {
    const int32_t place = --first[pair[at]];
    ends.data()[place] = pair[at ^ 1], numbers.data()[place] = int32_t(at / 2);
  }
}

// Numbers the connected pieces in the order of their first items, by union-find.
void components(In<int32_t> pairs, Out<int32_t> pieces) {
  int32_t *parent = pieces.data(), count = 0;
  std::iota(parent, parent + pieces.size(), 0);
  const auto root = [&](int32_t v) {
    while (parent[v] != v) v = parent[v] = parent[parent[v]];
    return v;
  };
  for (size_t at = 0; at < pairs.size(); at += 2) {
    const int32_t a = root(pairs.data()[at]), b = root(pairs.data()[at + 1]);
    parent[std::max(a, b)] = std::min(a, b);
  }
  for (int32_t v = 0; v < int32_t(pieces.size()); ++v) parent[v] = parent[v] == v ? count++ : parent[parent[v]];
}

}  // namespace

void bind_topology(nb::module_& module) {
  module.def("edges", &edges, exact("faces"), nb::arg("count"), exact("ends"), exact("uses"), exact("twins"), WithoutGil());
  module.def("neighbours", &neighbours, exact("pairs"), exact("offsets"), exact("ends"), exact("numbers"), WithoutGil());
  module.def("components", &components, exact("pairs"), exact("pieces"), WithoutGil());
}

}  // namespace fitmesh
