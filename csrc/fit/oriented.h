// Oriented boxes, for a tree of long, thin triangles. The upright box of a sliver is nearly empty and overlaps those of
// most others, so that every search would visit them all.
#pragma once

#include "fit/slots.h"
#include "fit/vec3.h"

namespace fitmesh::fit {

struct OrientedBox {
  Vec3 axes[3];  // Along, across and normal
  float low[3], high[3];

  // An empty box along this direction, as flat as it can be to this normal. Either may be zero.
  FITMESH_HD static OrientedBox facing(Vec3 along, Vec3 normal) {
    const Vec3 u = dot(along, along) > 1e-30f ? unit(along) : Vec3{1, 0, 0};
    Vec3 v = cross(unit(normal), u);
    if (!(dot(v, v) > 0.1f)) v = cross(fabsf(u.x) < 0.5f ? Vec3{1, 0, 0} : Vec3{0, 1, 0}, u);
    return {{u, unit(v), cross(u, unit(v))}, {1e15f, 1e15f, 1e15f}, {-1e15f, -1e15f, -1e15f}};
  }

  FITMESH_HD static OrientedBox around(Vec3 a, Vec3 b, Vec3 c) {
    const Vec3 ab = b - a, ac = c - a, bc = c - b, longer = dot(ab, ab) > dot(ac, ac) ? ab : ac;
    OrientedBox box = facing(dot(bc, bc) > dot(longer, longer) ? bc : longer, cross(ab, ac));
    box.add(a), box.add(b), box.add(c);
    return box;
  }

  FITMESH_HD void add(Vec3 p) {
    for (int d = 0; d < 3; ++d) low[d] = least(low[d], dot(axes[d], p)), high[d] = most(high[d], dot(axes[d], p));
  }

  FITMESH_HD void add(const OrientedBox& other) {
    for (int d = 0; d < 3; ++d) {
      float from = 0, to = 0;
      for (int e = 0; e < 3; ++e) {
        const float cosine = dot(axes[d], other.axes[e]), one = cosine * other.low[e], two = cosine * other.high[e];
        from += least(one, two), to += most(one, two);
      }
      low[d] = least(low[d], from), high[d] = most(high[d], to);
    }
  }
};

// The oriented box of each of a node's slots.
struct OrientedNode {
  float axes[2][3][kSlots], low[3][kSlots], high[3][kSlots];

  FITMESH_HD OrientedBox box(int s) const {
    const Vec3 u{axes[0][0][s], axes[0][1][s], axes[0][2][s]}, v{axes[1][0][s], axes[1][1][s], axes[1][2][s]};
    return {{u, v, cross(u, v)}, {low[0][s], low[1][s], low[2][s]}, {high[0][s], high[1][s], high[2][s]}};
  }

  FITMESH_HD void set(int s, const OrientedBox& box) {
    for (int d = 0; d < 2; ++d) axes[d][0][s] = box.axes[d].x, axes[d][1][s] = box.axes[d].y, axes[d][2][s] = box.axes[d].z;
    for (int d = 0; d < 3; ++d) low[d][s] = box.low[d], high[d][s] = box.high[d];
  }

  // A box around the first `count`, along their mean direction.
  FITMESH_HD OrientedBox around(int count) const {
    Vec3 along{}, normal{};
    for (int s = 0; s < count; ++s) {
      const OrientedBox part = box(s);
      const float length = part.high[0] - part.low[0];
      along = along + (dot(along, part.axes[0]) < 0 ? -length : length) * part.axes[0];
      normal = normal + (dot(normal, part.axes[2]) < 0 ? -length : length) * part.axes[2];
    }
    OrientedBox whole = OrientedBox::facing(along, normal);
    for (int s = 0; s < count; ++s) whole.add(box(s));
    return whole;
  }

  // A point or a step in each slot's axes.
  FITMESH_HD void project(Vec3 p, float (&local)[3][kSlots]) const {
    FITMESH_SIMD
    for (int s = 0; s < kSlots; ++s) {
      const float ux = axes[0][0][s], uy = axes[0][1][s], uz = axes[0][2][s];
      const float vx = axes[1][0][s], vy = axes[1][1][s], vz = axes[1][2][s];
      local[0][s] = ux * p.x + uy * p.y + uz * p.z, local[1][s] = vx * p.x + vy * p.y + vz * p.z;
      local[2][s] = (uy * vz - uz * vy) * p.x + (uz * vx - ux * vz) * p.y + (ux * vy - uy * vx) * p.z;
    }
  }

  // Raises each slot's bound to `turn` plus the squared distance to its box.
  FITMESH_HD void tighten(Vec3 p, const float* turn, float* bound) const {
    float local[3][kSlots];
    project(p, local);
    FITMESH_SIMD
    for (int s = 0; s < kSlots; ++s) {
      const auto squared = [&](int d) {
        const float gap = local[d][s] - least(high[d][s], most(low[d][s], local[d][s]));
        return gap * gap;
      };
      bound[s] = most(squared(0) + squared(1) + squared(2) + turn[s], bound[s]);
    }
  }

  // A bit for each slot whose box the segment touches.
  FITMESH_HD uint32_t touched(Vec3 from, Vec3 to) const {
    constexpr float kMargin = 1e-6f;  // Covers the rounding of the projections.
    float start[3][kSlots], step[3][kSlots], enter[kSlots] = {}, leave[kSlots];
    project(from, start), project(to - from, step);
    for (int s = 0; s < kSlots; ++s) leave[s] = 1;
    for (int d = 0; d < 3; ++d) {
      FITMESH_SIMD
      for (int s = 0; s < kSlots; ++s) {
        const float rate = 1 / (fabsf(step[d][s]) < 1e-12f ? 1e-12f : step[d][s]);
        const float one = (low[d][s] - kMargin - start[d][s]) * rate, two = (high[d][s] + kMargin - start[d][s]) * rate;
        enter[s] = most(enter[s], least(one, two)), leave[s] = least(leave[s], most(one, two));
      }
    }
    for (int s = 0; s < kSlots; ++s) enter[s] -= leave[s];
    return slots_below(enter, kMargin);
  }
};

}  // namespace fitmesh::fit
