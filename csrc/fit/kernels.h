// The kernels whose work grows with the mesh. cpu.cpp and cuda.cu differ only in their launcher, which has
// each(count, f, grain) to call f(i), where a CPU thread takes `grain` items at a time, and, given room by summing_in,
// sum(count, f, grain) to call f.finish with the sum of all f(i), added in a fixed order.
#pragma once

#include "common/bind.h"
#include "fit/pairs.h"
#include "fit/search.h"
#include "fit/vertex_system.h"

namespace fitmesh::fit {

// `TreeArrays` in geometry/device_search.py
struct TreeArrays : Record {
  Input<float, 3> vertices, normals;
  Input<int32_t> elements;
  Output<float, 2, 6, kSlots> nodes;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("vertices", vertices), visit("normals", normals), visit("elements", elements), visit("nodes", nodes);
  }

  Tree checked(int corners) const {
    if (corners != 1 && corners != 3) throw std::invalid_argument("an element has 1 or 3 corners");
    const Tree tree(vertices.data, normals.exactly(vertices.size).data, elements.data, nodes.data, nodes.size, elements.size / corners,
                    corners);
    if (!tree.oriented) nodes.exactly(tree.first[tree.levels]);
    return tree;
  }
};

// `Elasticity` in energies/arap.py
struct ElasticityArrays : Record {
  Input<int32_t> offsets;
  Input<int32_t, 3> entries;
  Input<float> bending;

  template <class Visit>
  void fields(const Visit& visit) { visit("offsets", offsets), visit("entries", entries), visit("bending", bending); }

  Elasticity checked(int64_t n) const { return {offsets.exactly(n + 1), entries.all(), bending.exactly(n)}; }
};

// `Grouped` in solvers/local_global.py
struct GroupedArrays : Record {
  Input<int32_t> corners, first, places;
  Input<float> coefficients, plane, point;
  Input<float, 3> offsets, normals;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("corners", corners), visit("coefficients", coefficients), visit("offsets", offsets), visit("normals", normals);
    visit("plane", plane), visit("point", point), visit("first", first), visit("places", places);
  }

  Grouped checked(int64_t n) const {
    const int64_t k = offsets.size, width = k ? corners.size / k : 1;
    return {{k, width, corners.exactly(k * width), coefficients.exactly(k * width), offsets.all(), normals.exactly(k),
             plane.exactly(k), point.exactly(k)},
            first.exactly(n + 1),
            places.exactly(k * width)};
  }
};

// `Levels` in solvers/local_global.py
struct LevelArrays : Record {
  Input<int32_t> followed, first, members;
  Input<float> weights, member_weights, at_vertices, at_nodes;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("followed", followed), visit("weights", weights), visit("first", first), visit("members", members);
    visit("member_weights", member_weights), visit("at_vertices", at_vertices), visit("at_nodes", at_nodes);
  }

  Levels checked(int64_t n) const {
    return {at_nodes.size, followed.exactly(n * kFollowed), first.exactly(at_nodes.size + 1), members.all(),
            weights.exactly(n * kFollowed), member_weights.exactly(members.size), at_vertices.exactly(n), at_nodes.all()};
  }
};

template <class Launcher>
void refit(Launcher launcher, TreeArrays arrays, int corners) {
  const Tree tree = arrays.checked(corners);
  for (int level = 0; level < tree.levels; ++level) launcher.each(tree.size(level), Refit{tree, level});
}

template <class Launcher>
void nearest(Launcher launcher, TreeArrays tree, int corners, Input<float, 3> points, Input<float, 3> directions,
             Input<float> normal_weight, bool either_side, Output<int32_t> found, Output<float, 3> weights, Output<float, 3> spots,
             Output<float, 3> spot_normals) {
  const int64_t k = points.size;
  launcher.each(k, Nearest{tree.checked(corners), points.all(), directions.exactly(k), normal_weight.exactly(1), either_side,
                           found.exactly(k), weights.exactly(k), spots.exactly(k), spot_normals.exactly(k)});
}

template <class Launcher>
void skin(Launcher launcher, Input<float, 3> rest, Input<float, 3> normals, Input<float, 3> nodes, Input<int32_t, kFollowed> followed,
          Input<float, kFollowed> weights, Input<float, 22> poses, Input<int32_t> vertices, Output<float, 7, 4> maps,
          Output<float, 3> positions, Output<float, 3> turned) {
  const int64_t n = rest.size, j = nodes.size, k = vertices.size;
  const Skin posed{rest.all(), nodes.all(), followed.exactly(n).data, weights.exactly(n).data, poses.exactly(j)};
  const Skinning skinning{posed, maps.exactly(j), vertices.all(), normals.exactly(n), positions.exactly(k), turned.exactly(k)};
  launcher.each(j, NodeMaps{posed, maps.all()}), launcher.each(k, skinning);
}

template <class Launcher>
void measures(Launcher launcher, int width, Input<int32_t> elements, Input<int32_t> found, Input<float> marks,
              Input<float, 3> barycentric, Input<float, 3> points, Input<float, 3> directions, Input<float, 3> spots,
              Input<float, 3> normals, Output<int32_t> corners, Output<float> distances, Output<float> cosines, Output<bool> rejected) {
  const int64_t k = found.size;
  launcher.each(k, Measures{width, elements.all(), found.all(), marks.all(), barycentric.exactly(k).data, points.exactly(k),
                            directions.exactly(k), spots.exactly(k), normals.exactly(k), corners.exactly(k * width),
                            distances.exactly(k), cosines.exactly(k), rejected.exactly(k)}, k + 1);
}

template <class Launcher>
void weights(Launcher launcher, float usual, float factor, float radius, Input<float> areas, Input<float> chances,
             Input<float> distances, Input<float> cosines, Input<bool> rejected, Input<float, 3> on_source, Input<float, 3> on_target,
             Input<float, 3> normals, Output<float> found, Output<float, 3> offsets) {
  const int64_t k = areas.size;
  launcher.each(k, Weights{{usual, factor, radius}, areas.all(), chances.exactly(k), distances.exactly(k), cosines.exactly(k),
                           rejected.exactly(k), on_source.exactly(k), on_target.exactly(k), normals.exactly(k), found.exactly(k),
                           offsets.exactly(k)}, k + 1);
}

template <class Launcher>
void curved_faces(Launcher launcher, Input<float, 3> vertices, Input<float, 3> vertex_normals, Input<int32_t, 3> corners,
                  Input<float, 3> barycentric, Input<float> weights, Input<float, 3> offsets, Input<float, 3> normals,
                  Input<float, 3> target_normals, Output<float, 4> partial_sums, Output<float> share, Output<float, 3> new_offsets,
                  Output<float, 3> new_normals, Output<float, 3> new_target_normals) {
  const int64_t k = corners.size;
  const CurvedFaces faces{vertices.all(), vertex_normals.exactly(vertices.size), corners.data, barycentric.exactly(k),
                          weights.exactly(k), offsets.exactly(k), normals.exactly(k), target_normals.exactly(k), share.exactly(1)};
  const OnBulges move{faces, new_offsets.exactly(k), new_normals.exactly(k), new_target_normals.exactly(k)};
  launcher.summing_in(partial_sums).sum(k, BulgeShare{faces}), launcher.each(k, move);
}

template <class Launcher>
void normal_residuals(Launcher launcher, Input<float, 3> vertices, Input<int32_t, 3> corners, Input<float, 3> normals,
                      Input<float, 3> target_normals, Output<float, 3> coefficients, Output<float, 3> offsets) {
  const int64_t k = corners.size;
  launcher.each(k, NormalResiduals{vertices.all(), corners.data, normals.exactly(k), target_normals.exactly(k),
                                   coefficients.exactly(k), offsets.exactly(k)});
}

template <class Launcher>
void covariances(Launcher launcher, ElasticityArrays elasticity, Input<float, 3> x, Input<float, 3> coefficients,
                 Output<float, 3, 3> found, Output<float, 3> coordinates) {
  const int64_t n = x.size;
  launcher.each(n, Covariances{elasticity.checked(n), x.all(), coefficients.exactly(elasticity.entries.size), found.exactly(n),
                               coordinates.exactly(n)});
}

template <class Launcher>
void pooling(Launcher launcher, Input<int32_t> runs, Input<int32_t> vertices, Input<float> weights, Input<float, 3, 3> rotations,
             Input<float, 3, 3> covariances, Output<float, 3, 3> sums) {
  launcher.each(sums.size, Pooling{runs.exactly(sums.size + 1), vertices.all(), weights.exactly(vertices.size), rotations.all(),
                                   covariances.exactly(rotations.size), sums.all()}, 8);
}

// `rotations` and `coordinates` are overwritten, as `Strains` says.
template <class Launcher>
void slopes(Launcher launcher, ElasticityArrays elasticity, Input<float, 3> x, Input<int32_t> followed, Input<float> weights,
            Input<float, 3, 3> stretches, Input<float, 3, 3> covariances, Input<float, 3, 3> rest_covariances,
            Input<float, 3> rest_coordinates, Input<float, 3> transposed, Output<float, 3, 3> rotations,
            Output<float, 3> coordinates, Output<float, 4> partial_sums, Output<float> energy, Output<float, 3> found) {
  const int64_t n = x.size;
  const Elasticity matrices = elasticity.checked(n);
  const Strains strains{matrices, x.all(), followed.exactly(n * kFollowed), weights.exactly(n * kFollowed), stretches.all(),
                        covariances.exactly(n), rest_covariances.exactly(n), rest_coordinates.exactly(n), rotations.exactly(n),
                        coordinates.exactly(n), energy.exactly(1)};
  const Slopes gradient{matrices, strains.x, transposed.exactly(elasticity.entries.size), strains.transforms, strains.coordinates,
                        found.exactly(n)};
  launcher.summing_in(partial_sums).sum(n, strains), launcher.each(n, gradient);
}

// `blocks` is room for two matrices of each vertex and one of each node, and `vectors` for four vectors and one.
template <class Launcher>
void solve(Launcher launcher, ElasticityArrays elasticity, LevelArrays levels, GroupedArrays single, GroupedArrays coupled,
           Input<bool> held, Input<float, 3> slope, int iterations, Output<float, 5> scalars, Output<float, 3, 4> blocks,
           Output<float, 4> vectors, Output<float, 4> forces, Output<float, 2> uses, Output<float, 4> partial_sums, Output<float, 4> step) {
  const int64_t n = held.size, j = levels.at_nodes.size;
  const Grouped joint = coupled.checked(n);
  if (joint.count && joint.width < 3) throw std::invalid_argument("coupled residuals need 3 corners");
  Columns* block = blocks.exactly(2 * n + j);
  Padded* vector = vectors.exactly(4 * n + j);
  const VertexSystem system{n, elasticity.checked(n), levels.checked(n), single.checked(n), joint, held.all(), slope.exactly(n),
                            step.exactly(n), scalars.exactly(1), block, block + n, block + 2 * n,
                            vector, vector + n, vector + 2 * n, vector + 3 * n, vector + 4 * n,
                            forces.exactly(joint.count + 1), uses.exactly(joint.count * joint.width + VertexSystem::kUses * n)};
  conjugate_gradients(launcher.summing_in(partial_sums), system, iterations);
}

template <class Launcher>
void bind_fit(nb::module_& module) {
  module.attr("PARTIAL_SUMS") = int64_t(Launcher::kPartialSums);
  bind(module, "refit", refit<Launcher>, "tree", "corners");
  bind(module, "nearest", nearest<Launcher>, "tree", "corners", "points", "directions", "normal_weight", "either_side", "found",
       "weights", "spots", "spot_normals");
  bind(module, "skin", skin<Launcher>, "rest", "normals", "nodes", "followed", "weights", "poses", "vertices", "maps", "positions",
       "turned");
  bind(module, "measures", measures<Launcher>, "width", "elements", "found", "marks", "barycentric", "points", "directions", "spots",
       "normals", "corners", "distances", "cosines", "rejected");
  bind(module, "weights", weights<Launcher>, "usual", "factor", "radius", "areas", "chances", "distances", "cosines", "rejected",
       "on_source", "on_target", "normals", "weights", "offsets");
  bind(module, "curved_faces", curved_faces<Launcher>, "vertices", "vertex_normals", "corners", "barycentric", "weights", "offsets",
       "normals", "target_normals", "partial_sums", "share", "new_offsets", "new_normals", "new_target_normals");
  bind(module, "normal_residuals", normal_residuals<Launcher>, "vertices", "corners", "normals", "target_normals", "coefficients",
       "offsets");
  bind(module, "covariances", covariances<Launcher>, "elasticity", "x", "coefficients", "covariances", "coordinates");
  bind(module, "pooling", pooling<Launcher>, "runs", "vertices", "weights", "rotations", "covariances", "sums");
  bind(module, "slopes", slopes<Launcher>, "elasticity", "x", "followed", "weights", "stretches", "covariances", "rest_covariances",
       "rest_coordinates", "transposed", "rotations", "coordinates", "partial_sums", "energy", "slopes");
  bind(module, "solve", solve<Launcher>, "elasticity", "levels", "single", "coupled", "held", "slope", "iterations", "scalars",
       "blocks", "vectors", "forces", "uses", "partial_sums", "step");
}

}  // namespace fitmesh::fit
