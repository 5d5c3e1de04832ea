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

// nearest_rotation without an SVD wherever it is well conditioned and its size is between 1e-6 and 1e6, as holds for nearly
// every neighbourhood of a mesh. With l the sum of the signed singular values and k = l^2 - |a|^2, the rotation is
// ((l^2 + |a|^2) a + 2 l cofactors - 2 a a^T a) / (k l - 2 det a), and l is the largest root of
// k^2 = 4 |cofactors|^2 + 8 l det a.
template <class Real>
FITMESH_HD Mat3<Real> quick_rotation(const Mat3<Real>& a) {
  const Mat3<Real> cofactors{cross(a.y, a.z), cross(a.z, a.x), cross(a.x, a.y)};
  const Real xx = dot(a.x, a.x), yy = dot(a.y, a.y), zz = dot(a.z, a.z), squares = xx + yy + zz;
  const Real det8 = Real(8) * dot(a.x, cofactors.x);
  const Real minors4 = Real(4) * (dot(cofactors.x, cofactors.x) + dot(cofactors.y, cofactors.y) + dot(cofactors.z, cofactors.z));
  Real l = root(squares + root(minors4)), step(0);  // Exact on a flat patch. Newton's method does the rest.
  for (int round = 0; round < (sizeof(ScalarOf<Real>) == 4 ? 4 : 6); ++round) {
    const Real k = l * l - squares;
    step = (k * k - (minors4 + l * det8)) / (k * (Real(4) * l) - det8);
    l = l - step;
  }
  const Real ll = l * l, gaps = (ll - squares) * (Real(4) * l) - det8, per_gaps = Real(8) / gaps;
  const Real half = (ll + squares) * Real(0.5), xy = dot(a.x, a.y), xz = dot(a.x, a.z), yz = dot(a.y, a.z);
  const Mat3<Real> quick = Mat3<Real>{cofactors.x * l + a.x * (half - xx) - a.y * xy - a.z * xz,
                                      cofactors.y * l + a.y * (half - yy) - a.x * xy - a.z * yz,
                                      cofactors.z * l + a.z * (half - zz) - a.x * xz - a.y * yz} * per_gaps;
  // Below 0 where Newton's method has converged, no power has left the range, and the division is safe. NaN is not.
  const Real margin = larger(Real(0.32) * l * ll - gaps, larger(Real(1e-12) - ll, ll - Real(1e12)));
  const Real doubt = if_less(step * step, ll * Real(Limits<Real>::epsilon / 32), margin, Real(1));
  return all_less(doubt, Real(0)) ? quick : mended(quick, doubt, a);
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
