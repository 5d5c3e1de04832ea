// Three floats, on the CPU and in CUDA.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/device.h"

namespace fitmesh::fit {

struct Vec3 {
  float x, y, z;
};

FITMESH_HD Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
FITMESH_HD Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
FITMESH_HD Vec3 operator*(float s, Vec3 a) { return {s * a.x, s * a.y, s * a.z}; }
FITMESH_HD float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
FITMESH_HD Vec3 cross(Vec3 a, Vec3 b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
FITMESH_HD float least(float a, float b) { return a < b ? a : b; }
FITMESH_HD float most(float a, float b) { return a > b ? a : b; }

// Zero stays zero.
FITMESH_HD Vec3 unit(Vec3 a) { return (1 / sqrtf(most(dot(a, a), 1e-36f))) * a; }

// Three floats and a zero: one SIMD register on the CPU, and one load on a GPU.
#if defined(FITMESH_AS_CUDA)
template <int Count>
struct alignas(16) Lanes {
  float lanes[Count];

  FITMESH_HD float operator[](int lane) const { return lanes[lane]; }

  template <class Lane>
  FITMESH_HD static Lanes of(const Lane& lane) {
    Lanes made;
    FITMESH_UNROLL(8)
    for (int i = 0; i < Count; ++i) made.lanes[i] = lane(i);
    return made;
  }

  FITMESH_HD Lanes operator+(const Lanes& b) const { return of([&](int i) { return lanes[i] + b[i]; }); }
  FITMESH_HD Lanes operator-(const Lanes& b) const { return of([&](int i) { return lanes[i] - b[i]; }); }
  FITMESH_HD Lanes operator*(const Lanes& b) const { return of([&](int i) { return lanes[i] * b[i]; }); }
  FITMESH_HD friend Lanes operator*(float s, const Lanes& a) { return of([&](int i) { return s * a[i]; }); }
  FITMESH_HD Lanes& operator+=(const Lanes& b) { return *this = *this + b; }
  FITMESH_HD Lanes& operator-=(const Lanes& b) { return *this = *this - b; }
};
using Padded = Lanes<4>;
#else
typedef float Padded __attribute__((vector_size(16)));
#endif

FITMESH_HD Padded padded(Vec3 v) { return Padded{v.x, v.y, v.z, 0}; }
FITMESH_HD Vec3 unpadded(Padded v) { return {v[0], v[1], v[2]}; }
FITMESH_HD float total(Padded v) { return v[0] + v[1] + v[2]; }

// A symmetric 3x3 matrix.
struct Sym3 {
  float xx, yy, zz, xy, xz, yz;
};

FITMESH_HD Vec3 operator*(const Sym3& m, Vec3 a) {
  return {m.xx * a.x + m.xy * a.y + m.xz * a.z, m.xy * a.x + m.yy * a.y + m.yz * a.z,
          m.xz * a.x + m.yz * a.y + m.zz * a.z};
}

// An (N,3) array of floats as N vectors.
FITMESH_HD const Vec3* vectors(const float* data) { return reinterpret_cast<const Vec3*>(data); }
FITMESH_HD Vec3* vectors(float* data) { return reinterpret_cast<Vec3*>(data); }

}  // namespace fitmesh::fit
