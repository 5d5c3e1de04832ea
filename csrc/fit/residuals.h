// Linearised terms, as fitmesh/deformation/interface.py defines them. Both solvers read this form.
#pragma once

#include "fit/vec3.h"

namespace fitmesh::fit {

// The W for which r^T W r is plane (n . r)^2 + point |r|^2.
FITMESH_HD Sym3 metric_of(Vec3 n, float plane, float point) {
  const Vec3 m = plane * n;
  return {m.x * n.x + point, m.y * n.y + point, m.z * n.z + point, m.x * n.y, m.x * n.z, m.y * n.z};
}

// Residual k is offsets[k] plus a weighted sum of the steps of `width` vertices.
struct Residuals {
  int64_t count, width;
  const int32_t* corners;
  const float* coefficients;
  const Vec3 *offsets, *normals;
  const float *plane, *point;

  FITMESH_HD bool counts(int64_t k) const { return plane[k] + point[k] > 0; }

  FITMESH_HD Sym3 metric(int64_t k) const { return metric_of(normals[k], plane[k], point[k]); }
};

// A step d of one vertex costs d^T hessian d + 2 gradient . d.
struct Quadric {
  Sym3 hessian;
  Vec3 gradient;

  FITMESH_HD void add(const Sym3& w, float curvature, Vec3 slope) {
    hessian.xx += curvature * w.xx, hessian.yy += curvature * w.yy, hessian.zz += curvature * w.zz;
    hessian.xy += curvature * w.xy, hessian.xz += curvature * w.xz, hessian.yz += curvature * w.yz;
    gradient = gradient + slope;
  }
};

}  // namespace fitmesh::fit
