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

// So that a direction of length 0 can be normalised too.
template <class Real>
FITMESH_HD Real off_zero(const Real& a) {
  return a + if_less(a, Real(0), Real(-Limits<Real>::negligible), Real(Limits<Real>::negligible));
}

template <class Real>
struct Angle {
  Real cosine, sine;

  // That of the direction (across, y), which is 0 if both are.
  FITMESH_HD static Angle of(const Real& across, const Real& y) {
    const Real x = off_zero(across), unit = inverse_root(x * x + y * y);
    return {x * unit, y * unit};
  }

  FITMESH_HD void turn(Vec3<Real>& p, Vec3<Real>& q) const {
    const Vec3<Real> turned = p * cosine + q * sine;
    q = q * cosine - p * sine;
    p = turned;
  }
};

// A rotation whose first row points along v, or along the x axis if v is 0. Its small entries keep all their digits.
template <class Real>
FITMESH_HD Mat3<Real> frame_along(const Vec3<Real>& v) {
  const Real x = off_zero(v.x), level = x * x + v.y * v.y;
  const Real per_level = inverse_root(level), per_length = inverse_root(level + v.z * v.z);
  const Real c = x * per_level, s = v.y * per_level;
  const Vec3<Real> along = Vec3<Real>{x, v.y, v.z} * per_length;
  return {along, {-s, c, Real(0)}, {-(c * along.z), -(s * along.z), c * along.x + s * along.y}};
}

// An eigenvector of transposed(a) a, for whichever outer eigenvalue lies further from the middle one. That one is well
// conditioned unless all three are nearly equal, and then any vector will do. `side` is below 0 if it is the smallest.
template <class Real>
FITMESH_HD Vec3<Real> isolated_axis(const Mat3<Real>& columns, Real& side) {
  const Real xx = dot(columns.x, columns.x), xy = xx - dot(columns.y, columns.y), xz = xx - dot(columns.z, columns.z);
  // The symmetric matrix less its mean eigenvalue, as its diagonal and the entries opposite those.
  const Real first = (xy + xz) * Real(1.0 / 3);
  Vec3<Real> on{first, first - xy, first - xz};
  Vec3<Real> off{dot(columns.y, columns.z), dot(columns.x, columns.z), dot(columns.x, columns.y)};
  const Real unit = inverse_root(dot(on, on) * Real(1.0 / 6) + dot(off, off) * Real(1.0 / 3) + Real(Limits<Real>::tiny));
  on = on * unit, off = off * unit;

  // At this scale the eigenvalues solve t^3 - 3 t = side. The cubic fit is within 1e-4 of the outermost.
  const Vec3<Real> squares{off.x * off.x, off.y * off.y, off.z * off.z};
  side = on.x * on.y * on.z + Real(2) * off.x * off.y * off.z - dot(on, squares);
  const Real det = magnitude(side);
  Real t = Real(1.732133) + det * (Real(0.16533) + det * (Real(-0.020346) + det * Real(0.00233)));
  for (int round = 0; round < (sizeof(ScalarOf<Real>) == 4 ? 1 : 2); ++round) {
    t = t - (t * (t * t - Real(3)) - det) / (Real(3) * (t * t) - Real(3));
  }
  t = if_less(side, Real(0), -t, t);

  // Each row of the adjugate is a multiple of the eigenvector. The one with the largest diagonal entry is the longest.
  on = on - Vec3<Real>{t, t, t};
  const Vec3<Real> diagonal = Vec3<Real>{on.y * on.z, on.x * on.z, on.x * on.y} - squares;
  const Vec3<Real> others{off.y * off.z - on.x * off.x, off.x * off.z - on.y * off.y, off.x * off.y - on.z * off.z};
  const Vec3<Real> row = if_less(diagonal.x, diagonal.y, Vec3<Real>{others.z, diagonal.y, others.x}, {diagonal.x, others.z, others.y});
  return if_less(larger(diagonal.x, diagonal.y), diagonal.z, Vec3<Real>{others.y, others.x, diagonal.z}, row);
}

// The Jacobi angle: it makes p and q orthogonal, and p the longer.
template <class Real>
FITMESH_HD Angle<Real> jacobi_angle(const Vec3<Real>& p, const Vec3<Real>& q) {
  const Real difference = dot(p, p) - dot(q, q), overlap = Real(2) * dot(p, q);
  const Real gap = magnitude(difference) + Real(Limits<Real>::negligible);
  const Real sum = gap + root(gap * gap + overlap * overlap), unit = inverse_root(sum * sum + overlap * overlap);
  return {if_less(difference, Real(0), overlap, sum) * unit, if_less(difference, Real(0), sum, overlap) * unit};
}

// Where side < 0, moves the first row to the end. That keeps the determinant.
template <class Real>
FITMESH_HD Mat3<Real> cycled(const Real& side, const Mat3<Real>& a) {
  return {if_less(side, Real(0), a.y, a.x), if_less(side, Real(0), a.z, a.y), if_less(side, Real(0), a.x, a.z)};
}

// Rounding stretches a unit vector. One Newton step takes that out of it, and out of a value that was measured with it.
template <class Real>
FITMESH_HD void renormalise(Vec3<Real>& v, Real& s) {
  const Real excess = (dot(v, v) - Real(1)) * Real(0.5);
  v = v - v * excess;
  s = s - s * excess;
}

// Only one axis comes from transposed(a) a. The rest comes from a itself, and so stays accurate at rank 2.
template <class Real>
FITMESH_OUT_OF_LINE SignedSvd<Real> signed_svd(const Mat3<Real>& a) {
  const Real scale = larger(largest_entry(a), Real(Limits<Real>::tiny));
  const Mat3<Real> given = transposed(a) * (Real(1) / scale);
  Real side;
  Mat3<Real> vt = frame_along(isolated_axis(given, side));
  // The columns of a V, a row each. The second row of a frame ends in 0.
  Mat3<Real> columns{vt.x * given, given.x * vt.y.x + given.y * vt.y.y, vt.z * given};
  const Angle<Real> right = jacobi_angle(columns.y, columns.z);
  right.turn(columns.y, columns.z), right.turn(vt.y, vt.z);
  columns = cycled(side, columns), vt = cycled(side, vt);

  // Normalising the columns would fail where one is 0. A QR gives an orthogonal U at any rank.
  Mat3<Real> ut = frame_along(columns.x);
  Angle<Real>::of(ut.y.x * columns.y.x + ut.y.y * columns.y.y, dot(ut.z, columns.y)).turn(ut.y, ut.z);
  Vec3<Real> s{dot(ut.x, columns.x), dot(ut.y, columns.y), dot(ut.z, columns.z)};
  renormalise(vt.x, s.x), renormalise(vt.y, s.y), renormalise(vt.z, s.z);
  renormalise(ut.x, s.x), renormalise(ut.y, s.y), renormalise(ut.z, s.z);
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
