// Rigid ICP from one start, for fitmesh/geometry/rigid_icp.py.
#pragma once

#include "fit/steps.h"
#include "fit/voxels.h"

namespace fitmesh::fit {

struct RigidIcp {
  Tree still;
  const Voxels* voxels;  // Null where the tree itself is searched.
  int64_t count;
  const Vec3 *points, *normals;
  const float* areas;
  float far;  // At a scale of 1, the distance beyond which a point is off the surface.
  float damping;
  bool rescale;

  struct Pair {
    Vec3 point, normal, spot, plane;
    int32_t found;
  };

  // Each loop is short, so that the processor overlaps several queries.
  void match(const Pose motion, float reach, Pair* pairs) const {
    for (int64_t k = 0; k < count; ++k) {
      Pair& pair = pairs[k];
      pair.point = motion.scale * motion.turn(points[k]) + motion.centre, pair.normal = motion.turn(normals[k]);
      if (voxels) voxels->prepare(pair.found = voxels->at(pair.point));
    }
    Vec3 weights;
    if (!voxels) {
      for (Pair* p = pairs; p < pairs + count; ++p) Nearest{still, &p->point, &p->normal, &reach, false, &p->found, &weights, &p->spot, &p->plane}(0);
      return;
    }
    for (Pair* p = pairs; p < pairs + count; ++p) p->found = voxels->nearest(p->found, p->point, p->normal, reach);
    for (Pair* p = pairs; p < pairs + count; ++p) p->spot = still.point(p->found), p->plane = still.normal(p->found);
  }

  // Takes damped Gauss-Newton steps on the point-to-plane distances, and returns the misfit that is left.
  float operator()(Pose& motion, int steps) const {
    static thread_local std::vector<Pair> kept;
    kept.assign(count, {{}, {}, {}, {}, -1});
    Pair* pairs = kept.data();
    Vec3 middle{};
    float radius = 1e-24f;
    for (int64_t k = 0; k < count; ++k) middle = middle + (1.f / count) * points[k];
    for (int64_t k = 0; k < count; ++k) radius += dot(points[k] - middle, points[k] - middle) / count;
    for (;; --steps) {
      const float reach = far * motion.scale, size = std::sqrt(radius) * motion.scale;
      const Vec3 centre = motion.scale * motion.turn(middle) + motion.centre;
      Block hessian{};
      Row right{};
      float misfit = 0, sum = 0;
      match(motion, reach, pairs);
      for (int64_t k = 0; k < count; ++k) {
        const auto& [p, n, spot, plane, found] = pairs[k];
        const Vec3 offset = spot - p, arm = (1 / size) * (p - centre), torque = cross(arm, plane);
        const float miss = dot(offset, offset) * (1 / (reach * reach)) + dot(plane - n, plane - n), weight = areas[k] / (1 + miss);
        misfit += weight * miss, sum += weight;
        if (!steps) continue;
        const Row row = {torque.x, torque.y, torque.z, plane.x, plane.y, plane.z, dot(spot - centre, plane) * (rescale / size)};
        const Row weighted = weight * row;
        for (int a = 0; a < kUnknowns; ++a) hessian.rows[a] += row[a] * weighted;
        right += dot(offset, plane) * weighted;
      }
      if (!steps || !(sum > 0)) return misfit;
      for (int a = 0; a < kUnknowns; ++a) hessian.rows[a][a] += damping * sum;
      const float per = 1 / size;
      motion.centre = centre;
      advance(motion, right * inverted(hessian) * Row{per, per, per, 1, 1, 1, per});
      motion.centre = motion.centre - motion.scale * motion.turn(middle);
    }
  }
};

}  // namespace fitmesh::fit
