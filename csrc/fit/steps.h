// How a step of Gauss-Newton changes a pose.
#pragma once

#include "fit/blocks.h"
#include "fit/skinning.h"

namespace fitmesh::fit {

// `step` holds the turn, the shift and the log scale.
FITMESH_HD void advance(Pose& pose, const Row& step) {
  const Vec3 turn = {step[0], step[1], step[2]}, axis = unit(turn);
  const float angle = sqrtf(dot(turn, turn)), sine = sinf(angle), cosine = cosf(angle);
  for (Vec3& v : pose.axes) v = cosine * v + sine * cross(axis, v) + ((1 - cosine) * dot(axis, v)) * axis;
  pose.centre = pose.centre + Vec3{step[3], step[4], step[5]};
  pose.scale *= expf(step[6]);
}

}  // namespace fitmesh::fit
