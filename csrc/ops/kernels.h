// Every kernel, by name. cpu.cpp and cuda.cu both run this one table.
#pragma once

#include "ops/closest_rotation.h"
#include "ops/rigidity.h"
#include "ops/svd3.h"
#include "ops/vertex_normals.h"

namespace fitmesh {

// on_items is for independent items. on_meshes is for kernels that look at a vertex's neighbours.
template <class Device>
void run_kernel(const std::string& name, Device device) {
  if (name == "svd3") return device.on_items([](auto& grid) { svd3(grid); });
  if (name == "svd3_backward") return device.on_items([](auto& grid) { svd3_backward(grid); });
  if (name == "closest_rotation") return device.on_items([](auto& grid) { closest_rotation(grid); });
  if (name == "closest_rotation_backward") return device.on_items([](auto& grid) { closest_rotation_backward(grid); });
  if (name == "vertex_normals") return device.on_meshes([](auto& grid) { vertex_normals(grid); });
  if (name == "vertex_normals_backward") return device.on_meshes([](auto& grid) { vertex_normals_backward(grid); });
  if (name == "rigidity") return device.on_meshes([](auto& grid) { rigidity(grid); });
  if (name == "rigidity_total") return device.on_meshes([](auto& grid) { rigidity_total(grid); });
  if (name == "rigidity_backward") return device.on_meshes([](auto& grid) { rigidity_backward<false>(grid); });
  if (name == "rigidity_rest_backward") return device.on_meshes([](auto& grid) { rigidity_backward<true>(grid); });
  throw std::invalid_argument("there is no kernel of that name");
}

template <template <class> class Device>
void run(const std::string& name, const Call& call) {
  if (call.scalar_size == sizeof(float)) return run_kernel(name, Device<float>{call});
  run_kernel(name, Device<double>{call});
}

}  // namespace fitmesh
