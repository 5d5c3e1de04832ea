// Linearised terms, as fitmesh/deformation/interface.py defines them. Both solvers read this form.
#pragma once

#include "fit/vec3.h"

namespace fitmesh::fit {

// Residual k is offsets[k] plus a weighted sum of the steps of `width` vertices.
struct Residuals {
  int64_t count, width;
  const int32_t* corners;
  const float* coefficients;
  const Vec3 *offsets, *normals;
  const float *plane, *point;

  FITMESH_HD bool counts(int64_t k) const { return plane[k] + point[k] > 0; }

  // The W for which the residual r costs r^T W r.
  FITMESH_HD Sym3 metric(int64_t k) const {
    const Vec3 n = normals[k], m = plane[k] * n;
    return {m.x * n.x + point[k], m.y * n.y + point[k], m.z * n.z + point[k], m.x * n.y, m.x * n.z, m.y * n.z};
  }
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
