// What is connected to what: a mesh's edges, each point's neighbours, and connected pieces.
#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "fit/arrays.h"

namespace fitmesh {
namespace {

// An insertion sort without a branch on the keys, for the few that a vertex usually has.
void sort_few(uint64_t* first, uint64_t* last) {
  if (last - first > 16) return std::sort(first, last);
  for (uint64_t* next = first; next < last; ++next) {
    uint64_t key = *next;
    for (uint64_t* at = first; at < next; ++at) {
      const uint64_t swap = (*at ^ key) & -uint64_t(key < *at);
      *at ^= swap, key ^= swap;
    }
    *next = key;
  }
}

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
    sort_few(sides.data() + first[v], sides.data() + first[v + 1]);
    for (int64_t at = first[v], stop = at; at < first[v + 1]; at = stop) {
      while (stop < first[v + 1] && sides[stop] >> 32 == sides[at] >> 32) ++stop;
      *end++ = v, *end++ = int32_t(sides[at] >> 32), *use++ = int32_t(stop - at);
      if (stop - at == 2) *twin++ = int32_t(sides[at]), *twin++ = int32_t(sides[at + 1]);
    }
  }
  return use - uses.data();
}

// Turns each face to begin at its lowest corner, sorts them, and keeps one of those with the same corners. Returns how many.
int64_t sorted_faces(In<int32_t> faces, int64_t count, Out<int32_t> sorted) {
  using Face = std::array<int32_t, 3>;
  const Face *begin = reinterpret_cast<const Face*>(faces.data()), *end = begin + faces.shape(0);
  Face* out = reinterpret_cast<Face*>(sorted.data());
  const auto lowest = [](const Face& f) { return std::min(f[0], std::min(f[1], f[2])); };
  std::vector<int64_t> first(count + 1);
  for (const Face* f = begin; f < end; ++f) ++first[lowest(*f)];
  std::partial_sum(first.begin(), first.end(), first.begin());
  // The middle corner, the highest, and whether those are swapped, as one integer.
  std::vector<uint64_t> keys(end - begin);
  for (const Face* f = begin; f < end; ++f) {
    const int own = (*f)[0] == lowest(*f) ? 0 : 1 + ((*f)[1] != lowest(*f));
    const uint64_t a = (*f)[(own + 1) % 3], b = (*f)[(own + 2) % 3];
    keys[--first[lowest(*f)]] = std::min(a, b) << 33 | std::max(a, b) << 1 | (a > b);
  }
  for (int32_t v = 0; v < count; ++v) {
    sort_few(keys.data() + first[v], keys.data() + first[v + 1]);
    for (int64_t at = first[v]; at < first[v + 1]; ++at) {
      const int32_t ends[2] = {int32_t(keys[at] >> 33), int32_t(keys[at] >> 1)};
      if (at == first[v] || keys[at] / 2 != keys[at - 1] / 2) *out++ = {v, ends[keys[at] & 1], ends[~keys[at] & 1]};
    }
  }
  return out - reinterpret_cast<Face*>(sorted.data());
}

// Each point's neighbours as a CSR graph, with the number of the pair that each came from. Repeats stay.
void neighbours(In<int32_t> pairs, Out<int32_t> offsets, Out<int32_t> ends, Out<int32_t> numbers) {
  const int32_t* pair = pairs.data();
  int32_t* first = offsets.data();
  std::fill_n(first, offsets.size(), 0);
  for (size_t at = 0, size = pairs.size(); at < size; ++at) ++first[pair[at]];
  std::partial_sum(first, first + offsets.size(), first);
  for (size_t at = pairs.size(); at--;) {
    const int32_t place = --first[pair[at]];
    ends.data()[place] = pair[at ^ 1], numbers.data()[place] = int32_t(at / 2);
  }
}

// Union-find, in which a root is its set's first item.
struct Sets {
  int32_t* parent;

  int32_t root(int32_t v) const {
    while (parent[v] != v) v = parent[v] = parent[parent[v]];
    return v;
  }

  // Whether they were apart.
  bool join(const int32_t* pair) const {
    const int32_t a = root(pair[0]), b = root(pair[1]);
    return parent[std::max(a, b)] = std::min(a, b), a != b;
  }
};

// Numbers the connected pieces in the order of their first items.
void components(In<int32_t> pairs, Out<int32_t> pieces) {
  int32_t *parent = pieces.data(), size = int32_t(pieces.size()), count = 0;
  std::iota(parent, parent + size, 0);
  for (const int32_t *pair = pairs.data(), *last = pair + pairs.size(); pair < last; pair += 2) Sets{parent}.join(pair);
  for (int32_t v = 0; v < size; ++v) parent[v] = parent[v] == v ? count++ : parent[parent[v]];
}

// Which pairs close no loop with earlier ones (Kruskal).
void spanning(In<int32_t> pairs, int64_t count, Out<bool> spans) {
  std::vector<int32_t> parent(count);
  std::iota(parent.begin(), parent.end(), 0);
  for (size_t at = 0, size = spans.size(); at < size; ++at) spans.data()[at] = Sets{parent.data()}.join(pairs.data() + 2 * at);
}

}  // namespace

void bind_topology(nb::module_& module) {
  module.def("edges", &edges, exact("faces"), nb::arg("count"), exact("ends"), exact("uses"), exact("twins"), WithoutGil());
  module.def("sorted_faces", &sorted_faces, exact("faces"), nb::arg("count"), exact("sorted"), WithoutGil());
  module.def("neighbours", &neighbours, exact("pairs"), exact("offsets"), exact("ends"), exact("numbers"), WithoutGil());
  module.def("spanning", &spanning, exact("pairs"), nb::arg("count"), exact("spans"), WithoutGil());
  module.def("components", &components, exact("pairs"), exact("pieces"), WithoutGil());
}

}  // namespace fitmesh
