// Skin that another part of the source presses on: the twin of registration/contact.py.
#pragma once

#include "trials/matches.h"

namespace fitmesh::fit {

// `CONTACT` there
struct Contact : Record {
  float turn, reach, cosine, growth, depth, gross, charged;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("turn", turn), visit("reach", reach), visit("cosine", cosine), visit("growth", growth), visit("depth", depth);
    visit("gross", gross), visit("charged", charged);
  }

  // Whether one of `others`, whose tree is set, presses on sample k of `own`.
  FITMESH_HD bool is_pressed(const Carried& own, int32_t k, const Carried& others) const {
    return meets(own, k, others, own.points[k], -1.f * own.normals[k]);
  }

  // Whether the nearest of `others` to this place and direction belongs to another part, which has come up to sample k.
  FITMESH_HD bool meets(const Carried& own, int32_t k, const Carried& others, Vec3 place, Vec3 direction) const {
    int32_t found = -1;
    Vec3 barycentric, spot, facing;
    Nearest{others.tree, &place, &direction, &turn, false, &found, &barycentric, &spot, &facing}(0);
    const int32_t other = others.tree.elements[found * others.tree.corners];
    const Vec3 now = spot - own.points[k], before = vectors(others.rest.points.data)[other] - vectors(own.rest.points.data)[k];
    const float gap = sqrtf(dot(now, now));
    return dot(facing, direction) > cosine && gap < reach && sqrtf(dot(before, before)) > growth * gap + turn;
  }
};

}  // namespace fitmesh::fit
