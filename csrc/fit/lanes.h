// Eight vectors at once: one a SIMD lane.
#pragma once

#include "fit/packets.h"

namespace fitmesh::fit {

struct Vec3s {
  Row x, y, z;
};

inline Vec3s operator+(const Vec3s& a, const Vec3s& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec3s operator-(const Vec3s& a, const Vec3s& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec3s operator*(const Row& s, const Vec3s& a) { return {s * a.x, s * a.y, s * a.z}; }
inline Vec3s operator*(float s, const Vec3s& a) { return {s * a.x, s * a.y, s * a.z}; }
inline Row dot(const Vec3s& a, const Vec3s& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec3s cross(const Vec3s& a, const Vec3s& b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
inline Vec3 in_lane(const Vec3s& a, int lane) { return {lanes(a.x)[lane], lanes(a.y)[lane], lanes(a.z)[lane]}; }

inline Numbers lesser(const Numbers& a, const Numbers& b) { return a < b ? a : b; }
inline int32_t least_lane(const Numbers& v) { return folded(v, [](const Numbers& a, const Numbers& b) { return lesser(a, b); }); }
inline Numbers truncated(const Row& v) { return __builtin_convertvector(v, Numbers); }

template <int... kLanes>
Row shuffled(const Row& a, const Row& b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kLanes...);
#else
  return __builtin_shuffle(a, b, Numbers{kLanes...});
#endif
}

// A point and its normal.
struct Oriented {
  Vec3s point, normal;

  // Transposes eight rows, of which each holds a point, a gap, its normal and a gap.
  static Oriented of(const Row* const* rows) {
    const auto low = [](const Row& a, const Row& b) { return shuffled<0, 8, 1, 9, 4, 12, 5, 13>(a, b); };
    const auto high = [](const Row& a, const Row& b) { return shuffled<2, 10, 3, 11, 6, 14, 7, 15>(a, b); };
    const auto front = [](const Row& a, const Row& b) { return shuffled<0, 1, 2, 3, 8, 9, 10, 11>(a, b); };
    const auto rear = [](const Row& a, const Row& b) { return shuffled<4, 5, 6, 7, 12, 13, 14, 15>(a, b); };
    const auto four = [&](const Row* const* r) {
      const Row even = low(*r[0], *r[2]), odd = low(*r[1], *r[3]);
      return Vec3s{low(even, odd), high(even, odd), low(high(*r[0], *r[2]), high(*r[1], *r[3]))};
    };
    const Vec3s a = four(rows), b = four(rows + 4);
    return {{front(a.x, b.x), front(a.y, b.y), front(a.z, b.z)}, {rear(a.x, b.x), rear(a.y, b.y), rear(a.z, b.z)}};
  }

  static Row row(Vec3 point, Vec3 normal) { return Row{point.x, point.y, point.z, 0, normal.x, normal.y, normal.z, 0}; }
};

}  // namespace fitmesh::fit
