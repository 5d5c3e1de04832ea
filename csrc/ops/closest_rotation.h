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

template <class Grid, class T = typename Grid::Real>
void closest_rotation(Grid& grid) {
  grid.for_each_tile(ClosestRotation<T>{read<Mat3<T>>(grid), write<Mat3<T>>(grid)});
}

template <class Grid, class T = typename Grid::Real>
void closest_rotation_backward(Grid& grid) {
  grid.for_each_tile(
      ClosestRotationBackward<T>{read<Mat3<T>>(grid), read<Mat3<T>>(grid), read<Mat3<T>>(grid), write<Mat3<T>>(grid)});
}

}  // namespace fitmesh
