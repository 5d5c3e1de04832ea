// The rotation nearest to a 3x3 matrix. docs/ops/closest_rotation.md derives it; fitmesh/ops/closest_rotation.py
// calls it.
#pragma once

#include "ops/svd3.h"

namespace fitmesh {

template <class Real>
FITMESH_HD Mat3<Real> nearest_rotation(const Mat3<Real>& a) {
  const SignedSvd<Real> svd = signed_svd(a);
  return transposed(svd.ut) * svd.vt;
}

// Lane by lane, so that a result does not depend on what else is in the batch.
template <class Real>
FITMESH_OUT_OF_LINE Mat3<Real> mended(Mat3<Real> quick, const Real doubt, const Mat3<Real> a) {
  const Mat3<Real> sure = nearest_rotation(a);
  for (int k = 0; k < 9; ++k) {
    Real& entry = reinterpret_cast<Real*>(&quick)[k];
    entry = if_less(doubt, Real(0), entry, reinterpret_cast<const Real*>(&sure)[k]);
  }
  return quick;
}

// nearest_rotation without an SVD wherever it is well conditioned, as it is for nearly every neighbourhood of a mesh.
// With l the sum of the signed singular values and k that of their products in pairs, the rotation is
// ((k + |a|^2) a + l cofactors - a a^T a) / (k l - det a), and l is the largest root of k^2 = |cofactors|^2 + 2 l det a.
template <class Real>
FITMESH_HD Mat3<Real> quick_rotation(const Mat3<Real>& given) {
  const Real size = largest_entry(given);
  const Mat3<Real> a = given * (Real(1) / larger(size, Real(Limits<Real>::tiny)));
  const Mat3<Real> cofactors{cross(a.y, a.z), cross(a.z, a.x), cross(a.x, a.y)};
  const Real det = dot(a.x, cofactors.x), squares = dot(a.x, a.x) + dot(a.y, a.y) + dot(a.z, a.z);
  const Real minors = dot(cofactors.x, cofactors.x) + dot(cofactors.y, cofactors.y) + dot(cofactors.z, cofactors.z);
  Real l = root(squares + Real(2) * root(minors)), step(0);  // Exact on a flat patch. Newton's method does the rest.
  for (int round = 0; round < (sizeof(ScalarOf<Real>) == 4 ? 4 : 6); ++round) {
    const Real k = (l * l - squares) * Real(0.5);
    step = ((k * k - minors) * Real(0.5) - l * det) / (k * l - det);
    l = l - step;
  }
  const Real k = (l * l - squares) * Real(0.5), gaps = k * l - det;
  const Mat3<Real> quick = (a * (k + squares) + cofactors * l + a * transposed(a) * a * Real(-1)) * (Real(1) / gaps);
  // Below 0 where Newton's method has converged and the division is safe. NaN is not.
  const Real doubt = if_less(step * step, Real(Limits<Real>::epsilon / 8), Real(0.04) * l * l * l - gaps, Real(1));
  return all_less(doubt, Real(0)) ? quick : mended(quick, doubt, given);
}

template <class T>
struct ClosestRotation {
  const Mat3<T>* a;
  Mat3<T>* rotation;

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const { tile.store(rotation, nearest_rotation(tile.load(a))); }
};

template <class T>
struct ClosestRotationBackward {
  const Mat3<T>* a;
  const Mat3<T>* rotation;
  const Mat3<T>* grad_rotation;
  Mat3<T>* grad_a;

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    using Real = typename Tile::Wide;
    const Mat3<Real> r = tile.load(rotation), stretch = transposed(r) * tile.load(a);
    const Real trace = stretch.x.x + stretch.y.y + stretch.z.z;
    const Real per_trace = if_less(trace, Real(Limits<T>::tiny), Real(0), Real(1) / trace);
    // The eigenvalues of k are the sums of two signed singular values, over the sum of all three.
    const Mat3<Real> k = Mat3<Real>::identity() + (stretch + transposed(stretch)) * (per_trace * Real(-0.5));
    const Mat3<Real> adjugate{cross(k.y, k.z), cross(k.z, k.x), cross(k.x, k.y)};
    const Real determinant = dot(k.x, adjugate.x), noise(16 * Limits<T>::epsilon);  // NOISE in algebra.py

    // Where k is singular the rotation is not unique, and k itself stands in for its pseudo-inverse.
    const Vec3<Real> torque = twist(transposed(r) * tile.load(grad_rotation));
    const Vec3<Real> spin = (adjugate * torque * if_less(noise, determinant, Real(1) / determinant, Real(0)) +
                             k * torque * if_less(noise, determinant, Real(0), Real(1))) * per_trace;
    tile.store(grad_a, Mat3<Real>{cross(r.x, spin), cross(r.y, spin), cross(r.z, spin)});
  }
};

template <class Device, class T>
void closest_rotation(Device device, Input<T, 3, 3> a, Output<T, 3, 3> rotation) {
  device.template on_items<T>(a.size, [&](auto& grid) {
    grid.for_each_tile(ClosestRotation<T>{read<Mat3<T>>(grid, a), write<Mat3<T>>(grid, rotation)});
  });
}

template <class Device, class T>
void closest_rotation_backward(Device device, Input<T, 3, 3> a, Input<T, 3, 3> rotation, Input<T, 3, 3> grad_rotation,
                               Output<T, 3, 3> grad_a) {
  device.template on_items<T>(a.size, [&](auto& grid) {
    grid.for_each_tile(ClosestRotationBackward<T>{read<Mat3<T>>(grid, a), read<Mat3<T>>(grid, rotation),
                                                  read<Mat3<T>>(grid, grad_rotation), write<Mat3<T>>(grid, grad_a)});
  });
}

}  // namespace fitmesh
