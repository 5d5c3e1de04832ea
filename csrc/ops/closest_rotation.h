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

template <class Real>
FITMESH_HD Real squares_of(const Mat3<Real>& a) { return dot(a.x, a.x) + dot(a.y, a.y) + dot(a.z, a.z); }

template <class Real>
struct Invariants {
  Real squares, minors4, det8;  // |a|^2, 4 |cofactors|^2 and 8 det a
};

// With l the sum of the signed singular values and k = l^2 - |a|^2, the rotation nearest to a is
// ((l^2 + |a|^2) a + 2 l cofactors - 2 a a^T a) / (k l - 2 det a), and l is the largest root of
// k^2 = 4 |cofactors|^2 + 8 l det a. So it is (half a + l cofactors - a a^T a) scale, wherever doubt is below 0.
template <class Real>
struct Polar {
  Real l, half, scale, doubt;
};

template <class Real>
FITMESH_HD Polar<Real> polar_of(const Invariants<Real>& of) {
  Real l = root(of.squares + root(of.minors4)), step(0);  // Exact on a flat patch. Newton's method does the rest.
  for (int round = 0; round < (sizeof(ScalarOf<Real>) == 4 ? 4 : 6); ++round) {
    const Real k = l * l - of.squares;
    step = (k * k - (of.minors4 + l * of.det8)) / (k * (Real(4) * l) - of.det8);
    l = l - step;
  }
  const Real ll = l * l, gaps = (ll - of.squares) * (Real(4) * l) - of.det8;
  // Below 0 where Newton's method has converged, no power has left the range, and the division is safe. NaN is not.
  const Real margin = larger(Real(0.32) * l * ll - gaps, larger(Real(1e-12) - ll, ll - Real(1e12)));
  const Real doubt = if_less(step * step, ll * Real(Limits<Real>::epsilon / 32), margin, Real(1));
  return {l, (ll + of.squares) * Real(0.5), Real(8) / gaps, doubt};
}

// Replaces each matrix by its nearest_rotation, without an SVD wherever it is well conditioned and its size is between 1e-6
// and 1e6, as holds for nearly every neighbourhood of a mesh. The matrices go one register, a Real, at a time, so that they
// do not spill. Newton's method runs on all registers side by side, so that one computes while another waits for a division.
template <class Real, class Wide>
FITMESH_HD void make_rotations(Mat3<Wide>& all) {
  using Parts = Tile<Wide, Real>;
  Invariants<Wide> invariants;
  Mat3<Wide> all_cofactors;
  FITMESH_KEEP_LOOP
  for (int part = 0; part < Parts::capacity; ++part) {
    Mat3<Real> a;
    Parts::take(all, part, a);
    const Mat3<Real> cofactors{cross(a.y, a.z), cross(a.z, a.x), cross(a.x, a.y)};
    Parts::put(all_cofactors, part, cofactors);
    Parts::put(invariants, part, Invariants<Real>{squares_of(a), Real(4) * squares_of(cofactors), Real(8) * dot(a.x, cofactors.x)});
  }
  const Polar<Wide> polars = polar_of(invariants);
  FITMESH_KEEP_LOOP
  for (int part = 0; part < Parts::capacity; ++part) {
    Mat3<Real> a, cofactors;
    Polar<Real> p;
    Parts::take(all, part, a), Parts::take(all_cofactors, part, cofactors), Parts::take(polars, part, p);
    const Real xy = dot(a.x, a.y);
    const Vec3<Real> x = (cofactors.x * p.l + a.x * (p.half - dot(a.x, a.x)) - a.y * xy - a.z * dot(a.x, a.z)) * p.scale;
    const Vec3<Real> y = (cofactors.y * p.l + a.y * (p.half - dot(a.y, a.y)) - a.x * xy - a.z * dot(a.y, a.z)) * p.scale;
    const Mat3<Real> quick{x, y, cross(x, y)};
    if (all_less(p.doubt, Real(0))) Parts::put(all, part, quick);
    else Parts::put(all, part, mended(quick, p.doubt, a));
  }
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
