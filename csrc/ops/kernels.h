// Every op's kernels, with the keywords by which Python passes their arguments. cpu.cpp and cuda.cu both bind this table.
#pragma once

#include "common/bind.h"
#include "ops/closest_rotation.h"
#include "ops/rigidity.h"
#include "ops/svd3.h"
#include "ops/vertex_normals.h"

namespace fitmesh {

template <class Device, class T>
void bind_ops(nb::module_& module) {
  bind(module, "svd3", svd3<Device, T>, "A", "U", "S", "Vh");
  bind(module, "svd3_backward", svd3_backward<Device, T>, "U", "S", "Vh", "grad_U", "grad_S", "grad_Vh", "grad_A");
  bind(module, "closest_rotation", closest_rotation<Device, T>, "A", "R");
  bind(module, "closest_rotation_backward", closest_rotation_backward<Device, T>, "A", "R", "grad_R", "grad_A");
  bind(module, "vertex_normals", vertex_normals<Device, T>, "xyz", "fans", "normals", "per_length");
  bind(module, "vertex_normals_backward", vertex_normals_backward<Device, T>, "xyz", "fans", "normals", "per_length",
       "grad_normals", "grad_sums", "grad_xyz");
  bind(module, "rigidity", rigidity<Device, T>, "x", "cells", "energies", "rotations");
  bind(module, "rigidity_total", rigidity_total<Device, T>, "x", "stencil", "rotations", "energies", "gradient");
  bind(module, "rigidity_backward", rigidity_backward<Device, T, false>, "x", "cells", "rotations", "grad_energies", "gradient");
  bind(module, "rigidity_rest_backward", rigidity_backward<Device, T, true>, "x", "cells", "rotations", "grad_energies",
       "gradient");
}

// The two precisions are overloads of one Python function.
template <class Device>
void bind_ops(nb::module_& module) {
  bind_ops<Device, float>(module), bind_ops<Device, double>(module);
}

}  // namespace fitmesh
