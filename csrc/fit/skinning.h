// How the nodes of a deformation graph carry the vertices, on the CPU and in CUDA.
#pragma once

#include "fit/vec3.h"

namespace fitmesh::fit {

constexpr int kFollowed = 4;  // Nodes that a vertex follows.

struct Pose {
  Vec3 axes[3];  // The rotation's columns.
  Vec3 centre;
  float scale;
  Vec3 stretch[3];  // A symmetric matrix that acts before the rotation. A step holds it.

  FITMESH_HD Vec3 turn(Vec3 v) const { return v.x * axes[0] + v.y * axes[1] + v.z * axes[2]; }
  FITMESH_HD Vec3 carry(Vec3 v) const { return scale * turn(v.x * stretch[0] + v.y * stretch[1] + v.z * stretch[2]); }
};

// A node's map of points and that of normals, by columns.
struct Affine {
  Padded points[4], normals[3];
};

struct Skin {
  const Vec3 *rest, *nodes;
  const int32_t* followed;  // (N, kFollowed), distinct wherever the weight is not zero
  const float* weights;
  const Pose* poses;
};

struct NodeMaps : Skin {
  Affine* maps;

  FITMESH_HD void operator()(int64_t node) const {
    const Pose& pose = poses[node];
    const Vec3* s = pose.stretch;  // Normals take its cofactors.
    maps[node].points[3] = padded(pose.centre - pose.carry(nodes[node]));
    for (int d = 0; d < 3; ++d) {
      maps[node].points[d] = padded(pose.scale * pose.turn(s[d]));
      maps[node].normals[d] = padded(pose.turn(cross(s[(d + 1) % 3], s[(d + 2) % 3])));
    }
  }
};

struct Skinning : Skin {
  const Affine* maps;
  const int32_t* vertices;
  const Vec3* normals;
  Vec3 *positions, *turned;

  FITMESH_HD void operator()(int64_t i) const {
    const int64_t v = vertices[i];
    const Vec3 p = rest[v], n = normals[v];
    Padded position{}, normal{};
    for (int64_t at = v * kFollowed; at < (v + 1) * kFollowed; ++at) {
      const Affine& m = maps[followed[at]];
      position += weights[at] * (p.x * m.points[0] + p.y * m.points[1] + p.z * m.points[2] + m.points[3]);
      normal += weights[at] * (n.x * m.normals[0] + n.y * m.normals[1] + n.z * m.normals[2]);
    }
    positions[i] = unpadded(position), turned[i] = unit(unpadded(normal));
  }
};

}  // namespace fitmesh::fit
