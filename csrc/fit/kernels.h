// The kernels whose work grows with the mesh, by name. cpu.cpp and cuda.cu differ only in their launcher, which has
// each(count, f, grain) to call f(i), where a CPU thread takes `grain` items at a time, and
// sum(count, f) to call f.finish with the sum of all f(i), added in a fixed order.
// The first array of a call is the launcher's scratch. The call's count is that of the vertices, unless said otherwise.
#pragma once

#include "common/call.h"
#include "fit/pairs.h"
#include "fit/search.h"
#include "fit/vertex_system.h"

namespace fitmesh::fit {

// The count is that of the tree's elements.
inline Tree tree_of(Arguments& in, int64_t count) {
  const float* vertices = in.next<float>();
  const float* normals = in.next<float>();
  const int corners = int(in.size_of_next<int32_t>() / count);
  Tree tree(vertices, normals, in.next<int32_t>(), nullptr, count, corners);
  tree.nodes = in.next<Node>(tree.first[tree.levels]);
  return tree;
}

inline Elasticity elasticity_of(Arguments& in, int64_t n) { return {in.next<int32_t>(n + 1), in.next<Entry>(n), in.next<float>(n)}; }

inline Grouped grouped_of(Arguments& in, int64_t n) {
  const int64_t k = in.size_of_next<Vec3>();
  const Vec3* offsets = in.next<Vec3>();
  const int64_t width = k ? in.size_of_next<int32_t>() / k : 1;
  return {{k, width, in.next<int32_t>(), in.next<float>(k * width), offsets, in.next<Vec3>(k), in.next<float>(k), in.next<float>(k)},
          in.next<int32_t>(n + 1), in.next<int32_t>(k * width)};
}

template <class Launcher>
void run_kernel(const std::string& kernel, const Call& call) {
  Arguments in(call);
  const Launcher launcher(call, in);
  const int64_t n = call.count;
  if (kernel == "refit") {
    const Tree tree = tree_of(in, n);
    for (int level = 0; level < tree.levels; ++level) launcher.each(tree.size(level), Refit{tree, level});
  } else if (kernel == "nearest" || kernel == "nearest_either_side") {
    const Tree tree = tree_of(in, n);
    const int64_t k = in.size_of_next<Vec3>();
    launcher.each(k, Nearest{tree, in.next<Vec3>(k), in.next<Vec3>(k), in.next<float>(1), kernel != "nearest",
                             in.next<int32_t>(k), in.next<Vec3>(k), in.next<Vec3>(k), in.next<Vec3>(k)});
  } else if (kernel == "skin") {  // The batch is the number of nodes.
    const int64_t j = call.batch;
    const Skin skin{in.next<Vec3>(n), in.next<Vec3>(j), in.next<int32_t>(n * kFollowed), in.next<float>(n * kFollowed), in.next<Pose>(j)};
    Affine* maps = in.next<Affine>(j);
    const int64_t k = in.size_of_next<int32_t>();
    const Skinning skinning{skin, maps, in.next<int32_t>(), in.next<Vec3>(n), in.next<Vec3>(k), in.next<Vec3>(k)};
    launcher.each(j, NodeMaps{skin, maps}), launcher.each(k, skinning);
  } else if (kernel == "measures") {  // The count is that of the pairs, here and in the next three. The batch is their width.
    launcher.each(n, Measures{int(call.batch), in.next<int32_t>(), in.next<int32_t>(n), in.next<float>(), in.next<float>(3 * n),
                              in.next<Vec3>(n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<int32_t>(n * call.batch),
                              in.next<float>(n), in.next<float>(n), in.next<bool>(n)}, n + 1);
  } else if (kernel == "weights") {
    launcher.each(n, Weights{in.next<Weights::Settings>(1), in.next<float>(n), in.next<float>(n), in.next<float>(n), in.next<float>(n),
                             in.next<bool>(n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<float>(n),
                             in.next<Vec3>(n)}, n + 1);
  } else if (kernel == "curved_faces") {
    const CurvedFaces faces{in.next<Vec3>(), in.next<Vec3>(), in.next<int32_t>(3 * n), in.next<Vec3>(n), in.next<float>(n),
                            in.next<Vec3>(n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<float>(1)};
    const OnBulges move{faces, in.next<Vec3>(n), in.next<Vec3>(n), in.next<Vec3>(n)};
    launcher.sum(n, BulgeShare{faces}), launcher.each(n, move);
  } else if (kernel == "normal_residuals") {
    launcher.each(n, NormalResiduals{in.next<Vec3>(), in.next<int32_t>(3 * n), in.next<Vec3>(n), in.next<Vec3>(n),
                                     in.next<Vec3>(n), in.next<Vec3>(n)});
  } else if (kernel == "covariances") {
    launcher.each(n, Covariances{elasticity_of(in, n), in.next<Vec3>(n), in.next<Vec3>(n), in.next<Matrix>(n), in.next<Vec3>(n)});
  } else if (kernel == "pooling") {  // The batch is the number of runs.
    launcher.each(call.batch, Pooling{in.next<int32_t>(call.batch + 1), in.next<int32_t>(), in.next<float>(), in.next<Matrix>(n),
                                      in.next<Matrix>(n), in.next<Matrix>(call.batch)}, 8);
  } else if (kernel == "slopes") {
    const Strains strains{elasticity_of(in, n), in.next<Vec3>(n), in.next<int32_t>(n * kFollowed), in.next<float>(n * kFollowed),
                          in.next<Matrix>(), in.next<Matrix>(n), in.next<Matrix>(n), in.next<Vec3>(n), in.next<Matrix>(n),
                          in.next<Vec3>(n), in.next<float>(1)};
    const Slopes slopes{strains, strains.x, in.next<Vec3>(n), strains.transforms, strains.coordinates, in.next<Vec3>(n)};
    launcher.sum(n, strains), launcher.each(n, slopes);
  } else if (kernel == "solve") {  // The batch is the number of iterations.
    VertexSystem system{n, elasticity_of(in, n), grouped_of(in, n), grouped_of(in, n), in.next<bool>(n), in.next<Vec3>(n),
                        in.next<Padded>(n), in.next<VertexSystem::Scalars>(1), in.next<Columns>(n), in.next<Columns>(n),
                        in.next<Padded>(n), in.next<Padded>(n), in.next<Padded>(n), in.next<Padded>(n), nullptr, nullptr};
    if (system.coupled.count && system.coupled.width < 3) throw std::invalid_argument("coupled residuals need 3 corners");
    system.forces = in.next<Padded>(system.coupled.count + 1);
    system.uses = in.next<VertexSystem::Use>(system.coupled.count * system.coupled.width + VertexSystem::kUses * n);
    solve(launcher, system, call.batch);
  } else {
    throw std::invalid_argument("no such kernel");
  }
}

}  // namespace fitmesh::fit
