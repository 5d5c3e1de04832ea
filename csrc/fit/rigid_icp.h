// Rigid ICP from one start, for fitmesh/geometry/rigid_icp.py.
#pragma once

#include "fit/graph.h"
#include "fit/search.h"

namespace fitmesh::fit {

struct RigidIcp {
  Tree still;
  int64_t count;
  const Vec3 *points, *normals;
  const float* areas;
  float far;  // At a scale of 1, the distance beyond which a point is off the surface.
  float damping;
  bool rescale;

  // Takes damped Gauss-Newton steps on the point-to-plane distances, and returns the misfit that is left.
  float operator()(Pose& motion, int steps) const {
    std::vector<int32_t> found(count, -1);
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
      for (int64_t k = 0; k < count; ++k) {
        const Vec3 p = motion.scale * motion.turn(points[k]) + motion.centre, n = motion.turn(normals[k]);
        Vec3 weights, spot, plane;
        Nearest{still, &p, &n, &reach, false, &found[k], &weights, &spot, &plane}(0);
        const Vec3 offset = spot - p, arm = (1 / size) * (p - centre), torque = cross(arm, plane);
        const float miss = dot(offset, offset) / (reach * reach) + dot(plane - n, plane - n), weight = areas[k] / (1 + miss);
        const Row row = {torque.x, torque.y, torque.z, plane.x, plane.y, plane.z, rescale * dot(spot - centre, plane) / size};
        for (int a = 0; a < kUnknowns; ++a) hessian.rows[a] += weight * row[a] * row;
        right += weight * dot(offset, plane) * row, misfit += weight * miss, sum += weight;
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
