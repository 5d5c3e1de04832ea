// Nearest element (point or triangle) by position and normal, in a tree of six-dimensional boxes.
// The tree has no pointers: slot s of a level covers node s of the level below. A moved surface keeps its
// tree and only refits the boxes. Each functor does one item, for the CPU and CUDA launchers alike.
#pragma once

#include "fit/oriented.h"
#include "fit/slots.h"
#include "fit/vec3.h"

namespace fitmesh::fit {

constexpr int kMostLevels = 10; // 8^10 elements.
constexpr float kFar = 1e15f;   // Where empty slots lie; its square is still finite.
constexpr float kOver = 0.1f;   // A query lies over a triangle while its cost is below this share of a squared side.

struct Node {
  float low[6][kSlots], high[6][kSlots];
};
static_assert(sizeof(OrientedNode) == sizeof(Node), "both kinds share one array");

struct Tree {
  const Vec3* vertices;
  const Vec3* normals;      // Of the vertices. Triangles use their own instead.
  const int32_t* elements;  // (count, corners) vertex numbers, in tree order
  Node* nodes;
  OrientedNode* oriented = nullptr;  // One for each node, in a tree of slivers.
  int64_t count;
  int corners;  // 1 or 3
  int levels;
  int64_t first[kMostLevels + 1];  // Each level's first node; level 0 holds the elements.

  // If `nodes` has twice the rows that the tree needs, the second half holds the oriented boxes.
  FITMESH_HD Tree(const float* vertices, const float* normals, const int32_t* elements, float* nodes, int64_t rows, int64_t count, int corners)
      : vertices(vectors(vertices)), normals(vectors(normals)), elements(elements),
        nodes(reinterpret_cast<Node*>(nodes)), count(count), corners(corners), levels(0), first{} {
    int64_t size = count;
    do {
      size = (size + kSlots - 1) / kSlots;
      first[levels + 1] = first[levels] + size;
      ++levels;
    } while (size > 1);
    if (corners == 3 && rows == 2 * first[levels]) oriented = reinterpret_cast<OrientedNode*>(this->nodes + first[levels]);
  }

  FITMESH_HD int64_t size(int level) const { return first[level + 1] - first[level]; }
  FITMESH_HD int64_t items(int level) const { return level ? size(level - 1) : count; }  // What its slots cover

  FITMESH_HD Vec3 point(int64_t element) const { return lowest(element, 0); }  // In a tree of points.
  FITMESH_HD Vec3 normal(int64_t element) const { return lowest(element, 3); }

  FITMESH_HD Vec3 lowest(uint64_t element, int from) const {
    const Node& leaf = nodes[element / kSlots];
    return {leaf.low[from][element % kSlots], leaf.low[from + 1][element % kSlots], leaf.low[from + 2][element % kSlots]};
  }
};

// Sets the boxes of one node from the level below.
struct Refit {
  Tree tree;
  int level;

  FITMESH_HD void operator()(int64_t index) const {
    Node& node = tree.nodes[tree.first[level] + index];
    for (int slot = 0; slot < kSlots; ++slot) {
      const int64_t child = index * kSlots + slot;
      if (child >= tree.items(level)) {
        for (int d = 0; d < 6; ++d) node.low[d][slot] = kFar, node.high[d][slot] = -kFar;
      } else if (level) {
        around_node(node, slot, tree.nodes[tree.first[level - 1] + child]);
      } else {
        around_element(node, slot, tree.elements + child * tree.corners);
      }
      if (tree.oriented) tree.oriented[tree.first[level] + index].set(slot, oriented_around(child));
    }
  }

  FITMESH_HD OrientedBox oriented_around(int64_t child) const {
    if (child >= tree.items(level)) return {};
    if (level) {
      const int64_t left = tree.items(level - 1) - child * kSlots;
      return tree.oriented[tree.first[level - 1] + child].around(left < kSlots ? int(left) : kSlots);
    }
    const int32_t* corner = tree.elements + 3 * child;
    return OrientedBox::around(tree.vertices[corner[0]], tree.vertices[corner[1]], tree.vertices[corner[2]]);
  }

  FITMESH_HD static void around_node(Node& node, int slot, const Node& child) {
    for (int d = 0; d < 6; ++d) {
      float low = child.low[d][0], high = child.high[d][0];
      for (int k = 1; k < kSlots; ++k) low = least(low, child.low[d][k]), high = most(high, child.high[d][k]);
      node.low[d][slot] = low, node.high[d][slot] = high;
    }
  }

  FITMESH_HD void around_element(Node& node, int slot, const int32_t* corner) const {
    const bool point = tree.corners == 1;
    const Vec3 a = tree.vertices[corner[0]];
    const Vec3 b = point ? a : tree.vertices[corner[1]], c = point ? a : tree.vertices[corner[2]];
    const Vec3 n = point ? tree.normals[corner[0]] : unit(cross(b - a, c - a));
    const float values[6][3] = {{a.x, b.x, c.x}, {a.y, b.y, c.y}, {a.z, b.z, c.z},
                                {n.x, n.x, n.x}, {n.y, n.y, n.y}, {n.z, n.z, n.z}};
    for (int d = 0; d < 6; ++d) {
      node.low[d][slot] = least(values[d][0], least(values[d][1], values[d][2]));
      node.high[d][slot] = most(values[d][0], most(values[d][1], values[d][2]));
    }
  }
};

FITMESH_HD float along(float distance, float length) { return least(most(distance / most(length, 1e-36f), 0), 1); }

// Barycentric weights of the spot of triangle abc that is closest to p. The triangle may be degenerate.
FITMESH_HD Vec3 closest_on_triangle(Vec3 p, Vec3 a, Vec3 b, Vec3 c) {
  const Vec3 ab = b - a, ac = c - a, bc = c - b, ap = p - a, n = cross(ab, ac);
  const float area = dot(n, n), v = dot(cross(ap, ac), n), w = dot(cross(ab, ap), n);
  const float s = along(dot(ap, ab), dot(ab, ab)), t = along(dot(ap, ac), dot(ac, ac));
  const float u = along(dot(p - b, bc), dot(bc, bc));
  const Vec3 off_ab = ap - s * ab, off_ac = ap - t * ac, off_bc = p - b - u * bc;
  const float to_ab = dot(off_ab, off_ab), to_ac = dot(off_ac, off_ac), to_bc = dot(off_bc, off_bc);
  // Choices between numbers, and no branch, let a loop of these vectorise.
  const bool is_inside = (least(v, w) >= 0) & (v + w <= area) & (area > 1e-10f * dot(ab, ab) * dot(ac, ac));
  const bool on_ab = to_ab <= least(to_ac, to_bc), on_ac = to_ac <= to_bc;
  const float y = is_inside ? v / area : on_ab ? s : on_ac ? 0 : 1 - u, z = is_inside ? w / area : on_ab ? 0 : on_ac ? t : u;
  return {is_inside | on_ab | on_ac ? most(1 - y - z, 0) : 0, y, z};
}

// For one query, the element with the least |p - q|^2 + normal_weight^2 |n - m|^2.
struct Nearest {
  Tree tree;
  const Vec3 *points, *directions;
  const float* normal_weight;  // One number, in the same memory as the arrays.
  bool either_side;  // The sign of the query's normal is unknown.
  int32_t* found;    // On entry, the element that an earlier search found for each query, or -1.
  Vec3 *weights, *spots, *spot_normals;

  struct Best {
    float cost;
    int64_t element;
    Vec3 weights, spot;
  };

  FITMESH_HD void operator()(int64_t i) const {
    Best best{1e29f, 0, {1, 0, 0}, tree.vertices[tree.elements[0]]};
    if (tree.corners == 1 && found[i] >= 0) best = at_point(found[i], points[i], directions[i]);
    if (tree.corners == 1 || found[i] < 0 || !still_over(found[i], points[i], directions[i], best)) {
      descend(points[i], directions[i], best);
      if (either_side) descend(points[i], -1.f * directions[i], best);
    }
    if (tree.corners == 1) best.spot = tree.point(best.element);
    found[i] = int32_t(best.element), weights[i] = best.weights, spots[i] = best.spot;
    spot_normals[i] = tree.normal(best.element);
  }

  FITMESH_HD void descend(Vec3 p, Vec3 n, Best& best) const {
    float waiting_bounds[kMostLevels * kSlots];
    uint32_t waiting[kMostLevels * kSlots];  // Each is a node's number within its level, times 16, plus that level.
    const float query[6] = {p.x, p.y, p.z, n.x, n.y, n.z}, squared_weight = *normal_weight * *normal_weight;
    if (!(dot(p, p) + dot(n, n) < kFar)) return;  // A NaN would seem close to the empty slots.
    for (uint32_t depth = 0, level = tree.levels - 1, index = 0;;) {
      float turn[kSlots], bound[kSlots];
      bounds(tree.nodes[tree.first[level] + index], query, squared_weight, turn, bound);
      if (tree.oriented) tree.oriented[tree.first[level] + index].tighten(p, turn, bound);
      // The nearest slot goes first, as it tightens the bound for the others.
      const uint32_t nearest = least_slot(bound), children = index * kSlots, open = slots_below(bound, best.cost);
      if (open && level) {
        for (uint32_t rest = open & ~(1u << nearest); rest; rest &= rest - 1) {
          waiting_bounds[depth] = bound[lowest_bit(rest)], waiting[depth++] = (children + lowest_bit(rest)) * 16 + level - 1;
        }
        --level, index = children + nearest;
        continue;
      }
      if (open && tree.corners == 1) {
        best.cost = bound[nearest], best.element = children + nearest;
      } else if (open) {
        try_triangle(children + nearest, p, turn[nearest], best);
        for (uint32_t rest = slots_below(bound, best.cost) & ~(1u << nearest); rest; rest &= rest - 1) {
          const int s = lowest_bit(rest);
          if (bound[s] < best.cost) try_triangle(children + s, p, turn[s], best);
        }
      }
      do {
        if (!depth) return;
      } while (waiting_bounds[--depth] >= best.cost);
      level = waiting[depth] % 16, index = waiting[depth] / 16;
    }
  }

  // The point that this query found last time bounds the search from its start.
  FITMESH_HD Best at_point(int32_t element, Vec3 p, Vec3 n) const {
    const Vec3 spot = tree.point(element), turn = n - tree.normal(element);
    return {dot(p - spot, p - spot) + *normal_weight * *normal_weight * dot(turn, turn), element, {1, 0, 0}, spot};
  }

  // Tries the triangle that this query found last time. If the query still lies right over it, that ends the search.
  FITMESH_HD bool still_over(int32_t element, Vec3 p, Vec3 n, Best& best) const {
    try_triangle(element, p, turn_to(element, n), best);
    return is_over(element, best.weights, best.cost);
  }

  FITMESH_HD float turn_to(int32_t element, Vec3 n) const {
    const Vec3 own = tree.normal(element), turn = (either_side && dot(own, n) < 0 ? -1.f : 1.f) * n - own;
    return *normal_weight * *normal_weight * dot(turn, turn);
  }

  // A sliver's length says nothing of how near the next surface lies.
  FITMESH_HD bool is_over(int64_t element, Vec3 w, float cost) const {
    const Vec3 side = tree.vertices[tree.elements[3 * element]] - tree.vertices[tree.elements[3 * element + 1]];
    return !tree.oriented & (least(w.x, least(w.y, w.z)) > 0) & (cost < kOver * dot(side, side));
  }

  FITMESH_HD void bounds(const Node& node, const float* query, float squared_weight, float* turn, float* bound) const {
    FITMESH_SIMD
    for (int s = 0; s < kSlots; ++s) {
      const auto squared = [&](int d) {
        const float gap = query[d] - least(node.high[d][s], most(node.low[d][s], query[d]));
        return gap * gap;
      };
      turn[s] = squared_weight * (squared(3) + squared(4) + squared(5));
      bound[s] = squared(0) + squared(1) + squared(2) + turn[s];
    }
  }

  FITMESH_HD void try_triangle(int64_t element, Vec3 p, float turn, Best& best) const {
    const int32_t* corner = tree.elements + 3 * element;
    const Vec3 a = tree.vertices[corner[0]], b = tree.vertices[corner[1]], c = tree.vertices[corner[2]];
    const Vec3 w = closest_on_triangle(p, a, b, c), spot = a + w.y * (b - a) + w.z * (c - a);
    const float cost = dot(p - spot, p - spot) + turn;
    if (cost < best.cost) best = {cost, element, w, spot};
  }
};

}  // namespace fitmesh::fit
