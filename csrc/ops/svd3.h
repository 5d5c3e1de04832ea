// The SVD of 3x3 matrices. docs/ops/svd3.md derives it; fitmesh/ops/svd3.py calls it.
#pragma once

#include "ops/grid.h"

namespace fitmesh {

// a = transposed(ut) diag(s) vt. Both are rotations, so s.z carries the sign of the determinant.
template <class Real>
struct SignedSvd {
  Mat3<Real> ut;
  Vec3<Real> s;
  Mat3<Real> vt;
};

template <class Real>
FITMESH_HD void turn(Vec3<Real>& p, Vec3<Real>& q, const Real& cosine, const Real& sine) {
  const Vec3<Real> turned = p * cosine + q * sine;
  q = q * cosine - p * sine;
  p = turned;
}

// One Jacobi step: turns two columns of A V by the exact angle that makes them orthogonal, and V's columns alike.
template <class Real>
FITMESH_HD void orthogonalise(Vec3<Real>& p, Vec3<Real>& q, Vec3<Real>& vp, Vec3<Real>& vq) {
  const Real difference = dot(p, p) - dot(q, q), overlap = dot(p, q) * (sign(difference) * Real(2));
  const Real gap = magnitude(difference) + Real(Limits<Real>::epsilon * Limits<Real>::epsilon);
  const Real cosine = gap + root(gap * gap + overlap * overlap);
  const Real unit = inverse_root(cosine * cosine + overlap * overlap);
  turn(p, q, cosine * unit, overlap * unit);
  turn(vp, vq, cosine * unit, overlap * unit);
}

// Swaps p and q where a < b. One of them is negated, which keeps the determinant.
template <class Real>
FITMESH_HD void swap_if_less(const Real& a, const Real& b, Vec3<Real>& p, Vec3<Real>& q) {
  const Vec3<Real> first{if_less(a, b, q.x, p.x), if_less(a, b, q.y, p.y), if_less(a, b, q.z, p.z)};
  q = {if_less(a, b, -p.x, q.x), if_less(a, b, -p.y, q.y), if_less(a, b, -p.z, q.z)};
  p = first;
}

template <class Real>
FITMESH_HD void longer_first(Vec3<Real>& p, Vec3<Real>& q, Vec3<Real>& vp, Vec3<Real>& vq) {
  const Real a = dot(p, p), b = dot(q, q);
  swap_if_less(a, b, p, q);
  swap_if_less(a, b, vp, vq);
}

// One Givens step: turns two rows so that their entry `below` becomes 0, and the rows of ut alike.
template <class Real>
FITMESH_HD void eliminate(Real pivot, Real below, Vec3<Real>& p, Vec3<Real>& q, Vec3<Real>& up, Vec3<Real>& uq) {
  pivot = pivot + sign(pivot) * Real(Limits<Real>::epsilon * Limits<Real>::epsilon);
  const Real unit = inverse_root(pivot * pivot + below * below);
  turn(p, q, pivot * unit, below * unit);
  turn(up, uq, pivot * unit, below * unit);
}

// Rounding stretches a column of V and that of A V alike. One Newton step takes it out of both.
template <class Real>
FITMESH_HD void renormalise(Vec3<Real>& v, Real& s) {
  const Real excess = (dot(v, v) - Real(1)) * Real(0.5);
  v = v - v * excess;
  s = s - s * excess;
}

// One-sided Jacobi, which never forms transposed(a) a and so stays accurate at rank 2.
template <class Real>
FITMESH_OUT_OF_LINE SignedSvd<Real> signed_svd(const Mat3<Real>& a) {
  constexpr int kSweeps = 4;  // Convergence is cubic: a fifth changes nothing above rounding, even in float64.
  const Real size = larger(larger(largest_entry(a.x), largest_entry(a.y)), largest_entry(a.z));
  const Real scale = larger(size, Real(Limits<Real>::tiny));
  Mat3<Real> columns = transposed(a) * (Real(1) / scale), vt = Mat3<Real>::identity(), ut = vt;
  FITMESH_KEEP_LOOP
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    orthogonalise(columns.x, columns.y, vt.x, vt.y);
    orthogonalise(columns.x, columns.z, vt.x, vt.z);
    orthogonalise(columns.y, columns.z, vt.y, vt.z);
  }
  longer_first(columns.x, columns.y, vt.x, vt.y);
  longer_first(columns.x, columns.z, vt.x, vt.z);
  longer_first(columns.y, columns.z, vt.y, vt.z);

  // Normalising the columns would fail where one is 0. A QR gives an orthogonal U at any rank.
  Mat3<Real> r = transposed(columns);
  eliminate(r.x.x, r.y.x, r.x, r.y, ut.x, ut.y);
  eliminate(r.x.x, r.z.x, r.x, r.z, ut.x, ut.z);
  eliminate(r.y.y, r.z.y, r.y, r.z, ut.y, ut.z);
  Vec3<Real> s{r.x.x, r.y.y, r.z.z};
  renormalise(vt.x, s.x);
  renormalise(vt.y, s.y);
  renormalise(vt.z, s.z);
  return {ut, s * scale, vt};
}

// Gives a pair of singular vectors the signs that every device and the twin agree on, and makes their value positive.
template <class Real>
FITMESH_HD void settle_signs(Vec3<Real>& u, Real& s, Vec3<Real>& v) {
  const Real flip = sign(dot(v, Vec3<Real>{Real(1), Real(0.5413), Real(0.2871)}));  // SIGN_AXIS in svd3.py
  v = v * flip;
  u = u * (flip * sign(s));
  s = magnitude(s);
}

template <class T>
struct Svd3 {
  const Mat3<T>* a;
  Mat3<T>* u;
  Vec3<T>* s;
  Mat3<T>* vh;

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    auto svd = signed_svd(tile.load(a));
    settle_signs(svd.ut.x, svd.s.x, svd.vt.x);
    settle_signs(svd.ut.y, svd.s.y, svd.vt.y);
    settle_signs(svd.ut.z, svd.s.z, svd.vt.z);
    svd.s.y = smaller(svd.s.x, svd.s.y);  // Rounding can misorder equal values.
    svd.s.z = smaller(svd.s.y, svd.s.z);
    tile.store(u, transposed(svd.ut));
    tile.store(s, svd.s);
    tile.store(vh, svd.vt);
  }
};

template <class T>
struct Svd3Backward {
  const Mat3<T>* u;
  const Vec3<T>* s;
  const Mat3<T>* vh;
  const Mat3<T>* grad_u;
  const Vec3<T>* grad_s;
  const Mat3<T>* grad_vh;
  Mat3<T>* grad_a;

  // The entries (i,j) and (j,i) of transposed(U) grad_a V, from entry (i,j) of both twists, for i > j.
  template <class Real>
  FITMESH_HD static void couple(Real left, Real right, Real si, Real sj, Real noise, Real& ij, Real& ji) {
    const Real together = if_less(noise, sj - si, (left + right) / (sj - si), Real(0)) * Real(0.5);
    const Real apart = if_less(noise, sj + si, (left - right) / (sj + si), Real(0)) * Real(0.5);
    ij = together + apart;
    ji = together - apart;
  }

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    using Real = typename Tile::Wide;
    const Mat3<Real> left = tile.load(u), right = tile.load(vh);
    const Vec3<Real> values = tile.load(s), diagonal = tile.load(grad_s);
    const Vec3<Real> p = twist(transposed(left) * tile.load(grad_u));
    const Vec3<Real> q = twist(right * transposed(tile.load(grad_vh)));
    const Real noise = values.x * Real(16 * Limits<T>::epsilon) + Real(Limits<T>::tiny);  // NOISE in algebra.py
    Mat3<Real> inner;
    inner.x.x = diagonal.x, inner.y.y = diagonal.y, inner.z.z = diagonal.z;
    couple(p.x, q.x, values.z, values.y, noise, inner.z.y, inner.y.z);
    couple(-p.y, -q.y, values.z, values.x, noise, inner.z.x, inner.x.z);
    couple(p.z, q.z, values.y, values.x, noise, inner.y.x, inner.x.y);
    tile.store(grad_a, left * inner * right);
  }
};

template <class Device, class T>
void svd3(Device device, Input<T, 3, 3> a, Output<T, 3, 3> u, Output<T, 3> s, Output<T, 3, 3> vh) {
  device.template on_items<T>(a.size, [&](auto& grid) {
    grid.for_each_tile(Svd3<T>{read<Mat3<T>>(grid, a), write<Mat3<T>>(grid, u), write<Vec3<T>>(grid, s), write<Mat3<T>>(grid, vh)});
  });
}

template <class Device, class T>
void svd3_backward(Device device, Input<T, 3, 3> u, Input<T, 3> s, Input<T, 3, 3> vh, Input<T, 3, 3> grad_u, Input<T, 3> grad_s,
                   Input<T, 3, 3> grad_vh, Output<T, 3, 3> grad_a) {
  device.template on_items<T>(u.size, [&](auto& grid) {
    grid.for_each_tile(Svd3Backward<T>{read<Mat3<T>>(grid, u), read<Vec3<T>>(grid, s), read<Mat3<T>>(grid, vh),
                                       read<Mat3<T>>(grid, grad_u), read<Vec3<T>>(grid, grad_s), read<Mat3<T>>(grid, grad_vh),
                                       write<Mat3<T>>(grid, grad_a)});
  });
}

}  // namespace fitmesh
