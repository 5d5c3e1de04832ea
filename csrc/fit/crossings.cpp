// Where a mesh passes through itself. Each leaf of its search tree is tried against the leaves that it touches, with
// one triangle in each SIMD lane. In a tree of slivers most leaves touch, so each edge is followed through it instead.
#include <nanobind/stl/vector.h>

#include <array>
#include <cstring>
#include <vector>

#include "fit/arrays.h"
#include "fit/rays.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

using namespace fit;

// Whatever returns these is always inlined, since code with and without AVX returns them in different registers.
typedef float Lanes __attribute__((vector_size(4 * kSlots), may_alias));
typedef int32_t Numbers __attribute__((vector_size(4 * kSlots)));

// A copy, since NumPy does not align nodes for AVX, and Clang takes any reference to a vector to be aligned.
FITMESH_HD Lanes lanes(const float* slots) {
  Lanes values;
  std::memcpy(&values, slots, sizeof(values));
  return values;
}

FITMESH_HD Lanes lower(const Lanes& a, const Lanes& b) { return a < b ? a : b; }
FITMESH_HD Lanes higher(const Lanes& a, const Lanes& b) { return a > b ? a : b; }
uint32_t below(const Lanes& values, float limit) { return slots_below(reinterpret_cast<const float*>(&values), limit); }

// Of a triangle's heights above a plane.
struct Span {
  Lanes low = Lanes{} + kFar, high = Lanes{} - kFar;

  void add(const Lanes& height, const Numbers& skip) { low = skip ? low : lower(low, height), high = skip ? high : higher(high, height); }
  FITMESH_HD Lanes gap() const { return higher(low, -high); }  // It is negative where the plane passes through.
};

// A bit for each of a node's slots whose box touches this one.
uint32_t touching(const Node& node, const float* low, const float* high) {
  Lanes gaps[3];
  for (int d = 0; d < 3; ++d) gaps[d] = higher(lanes(node.low[d]) - high[d], low[d] - lanes(node.high[d]));
  return below(higher(gaps[0], higher(gaps[1], gaps[2])), kTouching);
}

using Crossing = std::array<int32_t, 3>;  // The ends of an edge, the lower first, and the element that it cuts.

// Adds the edge if it cuts the element and shares no vertex with it.
void add_cut(const Tree& tree, int32_t from, int32_t to, int64_t other, std::vector<Crossing>& found) {
  const int32_t *corner = tree.elements + 3 * other, a = std::min(from, to), b = std::max(from, to);
  const auto is_shared = [&](int32_t v) { return v == corner[0] || v == corner[1] || v == corner[2]; };
  const Vec3* x = tree.vertices;
  if (!is_shared(a) && !is_shared(b) && cuts(x[a], x[b], x[corner[0]], x[corner[1]], x[corner[2]], tree.normal(other))) {
    found.push_back({a, b, int32_t(other)});
  }
}

void add_cuts(const Tree& tree, int64_t element, int64_t other, std::vector<Crossing>& found) {
  const int32_t* own = tree.elements + 3 * element;
  for (int c = 0; c < 3; ++c) add_cut(tree, own[c], own[(c + 1) % 3], other, found);
}

class Leaf {
 public:
  Leaf(const Tree& tree, int64_t index) : tree_(tree), node_(tree.nodes[index]) {
    for (int s = 0; s < kSlots; ++s) {
      const int32_t* corner = tree.elements + 3 * std::min(index * kSlots + s, tree.count - 1);
      for (int c = 0; c < 3; ++c) {
        const Vec3 p = tree.vertices[corners_[c][s] = corner[c]];
        x_[c][s] = p.x, y_[c][s] = p.y, z_[c][s] = p.z;
      }
      for (int d = 0; d < 3; ++d) low_[d] = least(low_[d], node_.low[d][s]), high_[d] = most(high_[d], node_.high[d][s]);
    }
  }

  uint32_t touched(const Node& node) const { return touching(node, low_, high_); }

  // A bit for each of this leaf's triangles that may cross an element. Apart from the vertices that the two share,
  // each must reach the other's plane, and one must pass through it.
  uint32_t suspects(int64_t element) const {
    const Node& node = tree_.nodes[element / kSlots];
    const int slot = element % kSlots;
    const float low[3] = {node.low[0][slot], node.low[1][slot], node.low[2][slot]};
    const float high[3] = {node.high[0][slot], node.high[1][slot], node.high[2][slot]};
    const Vec3 normal = tree_.normal(element);
    const int32_t* corner = tree_.elements + 3 * element;
    Span here, there;
    for (int c = 0; c < 3; ++c) {
      const Vec3 p = tree_.vertices[corner[c]];
      const Lanes x = x_[c] - p.x, y = y_[c] - p.y, z = z_[c] - p.z;
      here.add(x * normal.x + y * normal.y + z * normal.z,
               (corners_[c] == corner[0]) | (corners_[c] == corner[1]) | (corners_[c] == corner[2]));
      there.add(x * lanes(node_.low[3]) + y * lanes(node_.low[4]) + z * lanes(node_.low[5]),
                (corners_[0] == corner[c]) | (corners_[1] == corner[c]) | (corners_[2] == corner[c]));
    }
    return touching(node_, low, high) & below(higher(here.gap(), there.gap()), kTouching) &
           below(lower(here.gap(), there.gap()), -kTouching / 2);
  }

 private:
  const Tree& tree_;
  const Node& node_;
  Numbers corners_[3];
  Lanes x_[3], y_[3], z_[3];
  float low_[3] = {kFar, kFar, kFar}, high_[3] = {-kFar, -kFar, -kFar};
};

// Two leaves that both ask are tried against each other once.
void add_crossings(const Tree& tree, int64_t index, const std::vector<char>& asks, std::vector<Crossing>& found) {
  const Leaf leaf(tree, index);
  uint32_t waiting[kMostLevels * kSlots];  // As in `Nearest`.
  waiting[0] = tree.levels - 1;
  for (int depth = 1; depth--;) {
    const uint32_t level = waiting[depth] % 16, node = waiting[depth] / 16;
    if (!level && node < index && asks[node]) continue;
    for (uint32_t rest = leaf.touched(tree.nodes[tree.first[level] + node]); rest; rest &= rest - 1) {
      const uint32_t child = node * kSlots + lowest_bit(rest);
      if (level) {
        waiting[depth++] = child * 16 + level - 1;
        continue;
      }
      for (uint32_t lanes = leaf.suspects(child); lanes; lanes &= lanes - 1) {
        const int64_t element = index * kSlots + lowest_bit(lanes);
        add_cuts(tree, element, child, found), add_cuts(tree, child, element, found);
      }
    }
  }
}

// What all the triangles below a node have in common.
struct Subtree {
  std::array<int32_t, 3> shared;  // Vertices, or -1. A fan's triangles all touch at its hub, and no spoke cuts them.
  bool asks;                      // Whether any of them does.

  bool shares(int32_t v) const { return v == shared[0] || v == shared[1] || v == shared[2]; }
};

std::vector<Subtree> subtrees_of(const Tree& tree, const std::vector<char>& asks) {
  std::vector<Subtree> all(tree.first[tree.levels]);
  for (int level = 0; level < tree.levels; ++level) {
    for (int64_t item = 0; item < tree.items(level); ++item) {
      const int32_t* corner = tree.elements + 3 * item;
      const Subtree part = level ? all[tree.first[level - 1] + item] : Subtree{{corner[0], corner[1], corner[2]}, bool(asks[item / kSlots])};
      Subtree& whole = all[tree.first[level] + item / kSlots];
      if (item % kSlots == 0) whole = part;
      for (int32_t& v : whole.shared) v = part.shares(v) ? v : -1;
      whole.asks |= part.asks;
    }
  }
  return all;
}

void add_cuts_of_edges(const Tree& tree, int64_t leaf, const std::vector<Subtree>& subtrees, std::vector<Crossing>& found) {
  for (int64_t side = 3 * leaf * kSlots; side < 3 * std::min((leaf + 1) * kSlots, tree.count); ++side) {
    const int32_t a = tree.elements[side], b = tree.elements[side % 3 == 2 ? side - 2 : side + 1];
    const auto skips = [&](int64_t node) {
      return subtrees[node].shares(a) || subtrees[node].shares(b) || !(subtrees[node].asks || subtrees[leaf].asks);
    };
    follow(tree, tree.vertices[a], tree.vertices[b], skips, [&](int32_t other) { return add_cut(tree, a, b, other, found), false; });
  }
}

// The crossings of all triangles with a `wanted` vertex, and of some near those, as three numbers each.
std::vector<int32_t> crossings(In<float> vertices, In<float> normals, In<int32_t> elements, Out<float> nodes,
                               In<bool> wanted, int threads) {
  constexpr int64_t kGrain = 256;
  const Tree tree(vertices.data(), normals.data(), elements.data(), nodes.data(), nodes.shape(0), elements.shape(0), 3);
  std::vector<char> asks(tree.size(0));
  for (int64_t at = 0; at < 3 * tree.count; ++at) asks[at / (3 * kSlots)] |= wanted.data()[tree.elements[at]];
  std::vector<std::vector<Crossing>> parts(asks.size() / kGrain + 1);
  const std::vector<Subtree> subtrees = tree.oriented ? subtrees_of(tree, asks) : std::vector<Subtree>();
  for_each(asks.size(), kGrain, threads, [&](int64_t index) {
    if (tree.oriented) add_cuts_of_edges(tree, index, subtrees, parts[index / kGrain]);
    else if (asks[index]) add_crossings(tree, index, asks, parts[index / kGrain]);
  });
  std::vector<Crossing> all;
  for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());  // Both faces at an edge have found it.
  std::vector<int32_t> flat;
  for (const Crossing& crossing : all) flat.insert(flat.end(), crossing.begin(), crossing.end());
  return flat;
}

}  // namespace

void bind_crossings(nb::module_& module) {
  module.def("crossings", &crossings, exact("vertices"), exact("normals"), exact("elements"), exact("nodes"),
             exact("wanted"), nb::arg("threads"), WithoutGil());
}

}  // namespace fitmesh
