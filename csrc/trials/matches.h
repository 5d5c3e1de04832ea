// Samples, their trees, and the nearest spots of one surface to the points of another.
#pragma once

#include "fit/pairs.h"
#include "fit/search.h"
#include "trials/graph.h"

namespace fitmesh::fit {

// From `sample_arrays` in registration/trials/samples.py
struct SampleArrays : Record {
  Input<float, 3> points, normals;
  Input<float> areas, rejected;
  Input<int32_t> numbers, elements;  // The elements are in the order of the tree,
  int corners, rows;                 // and have this many corners each. The tree has this many rows of boxes.

  template <class Visit>
  void fields(const Visit& visit) {
    visit("points", points), visit("normals", normals), visit("areas", areas), visit("rejected", rejected);
    visit("numbers", numbers), visit("elements", elements), visit("corners", corners), visit("rows", rows);
  }

  void check() const {
    if (corners != 1 && corners != 3) throw std::invalid_argument("an element has 1 or 3 corners");
    normals.exactly(points.size), areas.exactly(points.size), rejected.exactly(points.size), numbers.exactly(points.size);
    if (const Tree made = tree(nullptr, nullptr, nullptr); rows < made.first[made.levels]) throw std::invalid_argument("the tree has too few rows");
  }

  FITMESH_HD int32_t size() const { return int32_t(points.size); }

  FITMESH_HD Tree tree(Node* nodes) const { return tree(points.all(), normals.all(), nodes); }

  FITMESH_HD Tree tree(const Vec3* at, const Vec3* facing, Node* nodes) const {
    return {reinterpret_cast<const float*>(at), reinterpret_cast<const float*>(facing), elements.data,
            reinterpret_cast<float*>(nodes), rows, elements.size / corners, corners};
  }
};

template <class Team>
FITMESH_HD void refit(const Team& team, const Tree& tree) {
  for (int level = 0; level < tree.levels; ++level) team.each(int32_t(tree.size(level)), Refit{tree, level});
}

// A graph's map of each node.
struct Posed {
  const SkinArrays& skin;
  Affine* maps;

  FITMESH_HD Posed(const SkinArrays& arrays, Room& room) : skin(arrays), maps(room.take<Affine>(arrays.nodes.size)) {}

  template <class Team>
  FITMESH_HD void set(const Team& team, const Pose* poses) const {
    team.each(int32_t(skin.nodes.size), NodeMaps{skin.posed(poses), maps});
  }

  FITMESH_HD Skinning skinning(const int32_t* vertices, Vec3* points, Vec3* normals) const {
    return {skin.posed(nullptr), maps, vertices, skin.normals.all(), points, normals};
  }
};

// Samples of the source, where the graph has carried them. Their tree is for `refit` to set.
struct Carried {
  const SampleArrays& rest;
  Vec3 *points, *normals;
  Tree tree;

  FITMESH_HD Carried(const SampleArrays& samples, Room& room)
      : rest(samples), points(room.take<Vec3>(samples.size())), normals(room.take<Vec3>(samples.size())),
        tree(samples.tree(points, normals, room.take<Node>(samples.rows))) {}

  template <class Team>
  FITMESH_HD void move(const Team& team, const Posed& posed) const {
    team.each(rest.size(), posed.skinning(rest.numbers.data, points, normals));
  }
};

// `Nearest` in registration/correspondences.py, of which this is the native twin.
struct Matches {
  const int32_t* order;
  int32_t count, *found, *corners;
  Vec3 *barycentric, *spots, *normals;
  float *distances, *cosines;
  bool* rejected;

  FITMESH_HD Matches(const SampleArrays& asking, Room& room) : order(asking.corners == 1 ? asking.elements.data : nullptr), count(asking.size()) {
    found = room.take<int32_t>(count), corners = room.take<int32_t>(3 * count);
    barycentric = room.take<Vec3>(count), spots = room.take<Vec3>(count), normals = room.take<Vec3>(count);
    distances = room.take<float>(count), cosines = room.take<float>(count), rejected = room.take<bool>(count);
  }

  // Unless `is_first`, the search starts from the last one's hits. `marks` are 1 on the borders of what the tree holds.
  template <class Team>
  FITMESH_HD void find(const Team& team, const Vec3* points, const Vec3* directions, const Tree& tree, const float* marks,
                       float normal_weight, bool is_first) const {
    if (is_first) team.each(count, [&](int32_t k) { found[k] = -1; });
    team.search(count, Nearest{tree, points, directions, &normal_weight, false, found, barycentric, spots, normals}, order);
    team.each(count, Measures{tree.corners, tree.elements, found, marks, reinterpret_cast<const float*>(barycentric), points, directions,
                              spots, normals, corners, distances, cosines, rejected});
  }
};

}  // namespace fitmesh::fit
