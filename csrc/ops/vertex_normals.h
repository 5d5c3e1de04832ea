// Area-weighted vertex normals. docs/ops/vertex_normals.md derives them; fitmesh/ops/vertex_normals.py calls them.
#pragma once

#include "ops/adjacency.h"
#include "ops/grid.h"

namespace fitmesh {

// The faces around each vertex, as setup.cpp lists them. Neighbouring faces share an edge, which saves half the work.
struct Fans {
  const int32_t* offsets;
  const Wedge* wedges;
  int64_t count;
};

// The sum of the normals of a vertex's faces; 0 if it is only rounding noise, which has no direction.
template <class Real>
struct SummedNormal {
  const Vec3<Real>* xyz;
  Fans fans;
  Vec3<Real>* sums;

  FITMESH_HD void operator()(Item item) const {
    const Vec3<Real>*x = xyz + item.mesh, centre = x[item.vertex];
    Vec3<Real> sum{};
    Real spread(0);
    if (const int64_t later = vertex_ahead(item.vertex, fans.count)) {
      for (int32_t k = fans.offsets[2 * later]; k < fans.offsets[2 * later + 1]; ++k) {
        prefetch(x + fans.wedges[k].middle), prefetch(x + fans.wedges[k].after);
      }
    }
    for (int32_t k = fans.offsets[2 * item.vertex]; k < fans.offsets[2 * item.vertex + 1]; ++k) {
      const Wedge wedge = fans.wedges[k];
      const Vec3<Real> spoke = x[wedge.middle] - centre;
      sum = sum + cross(spoke, x[wedge.after] - x[wedge.before]);  // The normals of both its faces
      spread = spread + dot(spoke, spoke);
    }
    const Real noise = spread * Real(4 * Limits<Real>::epsilon);  // FLAT in vertex_normals.py
    sums[item.own] = sum * if_less(largest_entry(sum), noise, Real(0), Real(1));
  }
};

// Normalises the sums in place. It is a kernel of its own, because on a CPU its divisions would stall the gathering.
template <class Real>
struct UnitNormal {
  Vec3<Real>* normals;
  Real* per_lengths;  // 1 over the length of each sum. Like the normal, it is 0 where the sum is.

  FITMESH_HD void operator()(Item item) const {
    const Vec3<Real> sum = normals[item.own];
    const Real size = largest_entry(sum), per_size = if_less(size, Real(Limits<Real>::tiny), Real(0), Real(1) / size);
    const Vec3<Real> scaled = sum * per_size;  // Its square cannot underflow.
    const Real per_scaled_length = inverse_root(larger(Real(0.5), dot(scaled, scaled)));
    normals[item.own] = scaled * per_scaled_length;
    per_lengths[item.own] = per_size * per_scaled_length;
  }
};

// From the gradient of each unit normal to that of its summed normal.
template <class Real>
struct SummedNormalGradient {
  const Vec3<Real>* normals;
  const Real* per_lengths;
  const Vec3<Real>* grad_normals;
  Vec3<Real>* grad_sums;

  FITMESH_HD void operator()(Item item) const {
    const Vec3<Real> normal = normals[item.own], grad = grad_normals[item.own];
    prefetch(grad_sums + item.mesh + item.vertex + kItemsAhead);
    grad_sums[item.mesh + item.vertex] = (grad - normal * dot(normal, grad)) * per_lengths[item.own];
  }
};

// From there through each face's normal to its corner at this vertex, with the terms grouped by neighbour.
template <class Real>
struct CornerGradient {
  const Vec3<Real>* xyz;
  const Vec3<Real>* grad_sums;
  Fans fans;
  Vec3<Real>* grad_xyz;

  FITMESH_HD void operator()(Item item) const {
    const Vec3<Real>*x = xyz + item.mesh, *grad = grad_sums + item.mesh;
    if (const int64_t later = vertex_ahead(item.vertex, fans.count)) {
      for (int32_t k = fans.offsets[2 * later]; k < fans.offsets[2 * later + 2]; ++k) {
        prefetch(x + fans.wedges[k].middle), prefetch(grad + fans.wedges[k].middle);
      }
    }
    Vec3<Real> sum{};
    for (int32_t k = fans.offsets[2 * item.vertex]; k < fans.offsets[2 * item.vertex + 2]; ++k) {
      const Wedge wedge = fans.wedges[k];
      sum = sum + cross(x[wedge.before] - x[wedge.after], grad[wedge.middle]);
    }
    grad_xyz[item.own] = sum;
  }
};

// `Fans` in adjacency.py
struct FanArrays : Record {
  Input<int32_t> offsets;
  Input<int32_t, 3> wedges;

  template <class Visit>
  void fields(const Visit& visit) { visit("offsets", offsets), visit("wedges", wedges); }

  int64_t count() const { return offsets.size / 2; }
  Fans checked() const { return {offsets.exactly(2 * count() + 1), wedges.all(), count()}; }
};

template <class Device, class T>
void vertex_normals(Device device, Input<T, 3> xyz, FanArrays fans, Output<T, 3> normals, Output<T> per_lengths) {
  device.template on_meshes<T>(xyz.size, fans.count(), [&](auto& grid) {
    using Real = RealOf<decltype(grid)>;
    const SummedNormal<Real> sum{gather<Vec3<Real>>(grid, xyz), fans.checked(), write<Vec3<Real>>(grid, normals)};
    grid.for_each(sum, UnitNormal<Real>{sum.sums, write<Real>(grid, per_lengths)});
  });
}

template <class Device, class T>
void vertex_normals_backward(Device device, Input<T, 3> xyz, FanArrays fans, Input<T, 3> normals, Input<T> per_lengths,
                             Input<T, 3> grad_normals, Output<T, 3> grad_sums, Output<T, 3> grad_xyz) {
  device.template on_meshes<T>(xyz.size, fans.count(), [&](auto& grid) {
    using Real = RealOf<decltype(grid)>;
    const Vec3<Real>* x = gather<Vec3<Real>>(grid, xyz);
    const SummedNormalGradient<Real> first{read<Vec3<Real>>(grid, normals), read<Real>(grid, per_lengths),
                                           read<Vec3<Real>>(grid, grad_normals), scratch<Vec3<Real>>(grid, grad_sums)};
    grid.for_each(first);
    grid.for_each(CornerGradient<Real>{x, first.grad_sums, fans.checked(), write<Vec3<Real>>(grid, grad_xyz)});
  });
}

}  // namespace fitmesh
