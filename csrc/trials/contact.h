// Skin that another part of the source presses on: the twin of registration/contact.py.
#pragma once

#include "trials/matches.h"

namespace fitmesh::fit {

// `CONTACT` there
struct Contact : Record {
  float turn, reach, opposed, growth, depth, gross, charged;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("turn", turn), visit("reach", reach), visit("opposed", opposed), visit("growth", growth), visit("depth", depth);
    visit("gross", gross), visit("charged", charged);
  }

  // Whether one of `others`, whose tree is set, presses on sample k of `own`.
  FITMESH_HD bool is_pressed(const Carried& own, int32_t k, const Carried& others) const {
    const Vec3 against = -1.f * own.normals[k];
    int32_t found = -1;
    Vec3 barycentric, spot, facing;
    Nearest{others.tree, own.points + k, &against, &turn, false, &found, &barycentric, &spot, &facing}(0);
    const int32_t other = others.tree.elements[found * others.tree.corners];
    const Vec3 now = spot - own.points[k], before = vectors(others.rest.points.data)[other] - vectors(own.rest.points.data)[k];
    const float gap = sqrtf(dot(now, now));
    return dot(facing, against) > opposed && gap < reach && sqrtf(dot(before, before)) > growth * gap + turn;
  }
};

}  // namespace fitmesh::fit
