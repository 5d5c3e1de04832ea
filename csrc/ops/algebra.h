// Vectors and matrices of any Real: a scalar on a GPU, a SIMD pack (pack.h) on a CPU.
// A pack cannot branch, so every choice goes through if_less.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "common/device.h"

namespace fitmesh {

template <class Real>
struct Limits : Limits<typename Real::Scalar> {};
template <>
struct Limits<float> {
  using Scalar = float;
  static constexpr float epsilon = FLT_EPSILON, tiny = FLT_MIN;
  static constexpr float negligible = 0x1p-60f;  // Its square is still above tiny.
};
template <>
struct Limits<double> {
  using Scalar = double;
  static constexpr double epsilon = DBL_EPSILON, tiny = DBL_MIN;
  static constexpr double negligible = 0x1p-500;
};
template <class Real>
using ScalarOf = typename Limits<Real>::Scalar;

FITMESH_HD float if_less(float a, float b, float yes, float no) { return a < b ? yes : no; }
FITMESH_HD double if_less(double a, double b, double yes, double no) { return a < b ? yes : no; }
FITMESH_HD bool all_less(float a, float b) { return a < b; }
FITMESH_HD bool all_less(double a, double b) { return a < b; }
FITMESH_HD float root(float a) { return ::sqrtf(a); }
FITMESH_HD double root(double a) { return ::sqrt(a); }
FITMESH_HD float magnitude(float a) { return ::fabsf(a); }
FITMESH_HD double magnitude(double a) { return ::fabs(a); }

// Of a positive number that is not denormal. A pack may be an ulp or two off, for speed.
template <class Real>
FITMESH_HD Real inverse_root(const Real& a) { return Real(1) / root(a); }

template <class Real>
FITMESH_HD Real larger(const Real& a, const Real& b) { return if_less(b, a, a, b); }
template <class Real>
FITMESH_HD Real smaller(const Real& a, const Real& b) { return if_less(a, b, a, b); }
template <class Real>
FITMESH_HD Real sign(const Real& a) { return if_less(a, Real(0), Real(-1), Real(1)); }

template <class Real>
struct Vec3 {
  Real x, y, z;

  FITMESH_HD friend Vec3 operator+(const Vec3& a, const Vec3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  FITMESH_HD friend Vec3 operator-(const Vec3& a, const Vec3& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
  FITMESH_HD friend Vec3 operator*(const Vec3& a, const Real& k) { return {a.x * k, a.y * k, a.z * k}; }
  FITMESH_HD friend Real dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
  FITMESH_HD friend Vec3 cross(const Vec3& a, const Vec3& b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
  }
  FITMESH_HD friend Vec3 if_less(const Real& a, const Real& b, const Vec3& yes, const Vec3& no) {
    return {if_less(a, b, yes.x, no.x), if_less(a, b, yes.y, no.y), if_less(a, b, yes.z, no.z)};
  }
  FITMESH_HD friend Real largest_entry(const Vec3& a) {
    return larger(larger(magnitude(a.x), magnitude(a.y)), magnitude(a.z));
  }
};

// Three rows, laid out as a (3,3) tensor is.
template <class Real>
struct Mat3 {
  using Row = Vec3<Real>;
  Row x, y, z;

  FITMESH_HD static Mat3 identity() {
    return {{Real(1), Real(0), Real(0)}, {Real(0), Real(1), Real(0)}, {Real(0), Real(0), Real(1)}};
  }
  FITMESH_HD friend Mat3 operator+(const Mat3& a, const Mat3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  FITMESH_HD friend Mat3 operator*(const Mat3& a, const Real& k) { return {a.x * k, a.y * k, a.z * k}; }
  FITMESH_HD friend Row operator*(const Mat3& a, const Row& v) { return {dot(a.x, v), dot(a.y, v), dot(a.z, v)}; }
  FITMESH_HD friend Row operator*(const Row& v, const Mat3& a) { return a.x * v.x + a.y * v.y + a.z * v.z; }
  FITMESH_HD friend Mat3 operator*(const Mat3& a, const Mat3& b) { return {a.x * b, a.y * b, a.z * b}; }
  FITMESH_HD friend Real largest_entry(const Mat3& a) {
    return larger(larger(largest_entry(a.x), largest_entry(a.y)), largest_entry(a.z));
  }
  FITMESH_HD friend Mat3 transposed(const Mat3& a) {
    return {{a.x.x, a.y.x, a.z.x}, {a.x.y, a.y.y, a.z.y}, {a.x.z, a.y.z, a.z.z}};
  }
};

template <class Real>
FITMESH_HD Mat3<Real> outer(const Vec3<Real>& a, const Vec3<Real>& b) { return {b * a.x, b * a.y, b * a.z}; }

// The entries (2,1), (0,2) and (1,0) of a - transposed(a).
template <class Real>
FITMESH_HD Vec3<Real> twist(const Mat3<Real>& a) { return {a.z.y - a.y.z, a.x.z - a.z.x, a.y.x - a.x.y}; }

}  // namespace fitmesh
