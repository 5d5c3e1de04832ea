// What a step of ICP works out for each correspondence, on the CPU and in CUDA.
#pragma once

#include "fit/vec3.h"

namespace fitmesh::fit {

// The measures of each query's nearest spot.
struct Measures {
  int width;
  const int32_t *elements, *found;
  const float *marks, *barycentric;  // A mark is 1 at each vertex of a border.
  const Vec3 *points, *directions, *spots, *normals;
  int32_t* corners;
  float *distances, *cosines;
  bool* rejected;

  FITMESH_HD void operator()(int64_t k) const {
    float mark = 0;
    for (int c = 0; c < width; ++c) {
      mark += barycentric[3 * k + c] * marks[corners[k * width + c] = elements[int64_t(found[k]) * width + c]];
    }
    const Vec3 offset = spots[k] - points[k];
    distances[k] = sqrtf(dot(offset, offset)), cosines[k] = dot(normals[k], directions[k]), rejected[k] = mark > 0.99f;
  }
};

// How likely a pair is true, given the square of its distance in usual distances. Where a partner is certain, it always is.
FITMESH_HD float posterior(float chance, float square) { return chance / (chance + (1 - chance) * (1 + square)); }

// Each pair's weight, and its offset from the target to the source.
struct Weights {
  struct Settings {
    float usual, factor;
    float radius;  // Distances are to a disc around each sample, so that the samples' spacing pulls nothing sideways.
  };

  Settings settings;
  const float *areas, *chances, *distances, *cosines;
  const bool* rejected;
  const Vec3 *on_source, *on_target, *normals;
  float* weights;
  Vec3* offsets;

  FITMESH_HD void operator()(int64_t k) const {
    const Settings& s = settings;
    const float ratio = distances[k] / s.usual, facing = most(cosines[k], 0);
    weights[k] = rejected[k] ? 0 : s.factor * areas[k] * facing * facing * posterior(chances[k], ratio * ratio);
    const Vec3 offset = on_source[k] - on_target[k], along = offset - dot(offset, normals[k]) * normals[k];
    offsets[k] = s.radius > 0 ? offset - (s.radius / most(sqrtf(dot(along, along)), s.radius)) * along : offset;
  }
};

// The smooth surface that a mesh's vertices and normals imply, between its vertices (as in Phong tessellation).
struct CurvedFaces {
  const Vec3 *vertices, *vertex_normals;
  const int32_t* corners;
  const Vec3* barycentric;
  const float* weights;
  const Vec3 *offsets, *normals, *target_normals;
  float* share;  // Of the bulge, which the target shows too.

  struct Bulge {
    float height, mean;  // Above the spot, and above its triangle on average.
    Vec3 normal;         // Of about unit length.
  };

  FITMESH_HD Bulge bulge(int64_t k) const {
    const int32_t* corner = corners + 3 * k;
    const Vec3 a = vertices[corner[0]], b = vertices[corner[1]], c = vertices[corner[2]], w = barycentric[k];
    const Vec3 p = vertex_normals[corner[0]], q = vertex_normals[corner[1]], r = vertex_normals[corner[2]];
    const float ab = dot(a - b, p - q) / 2, bc = dot(b - c, q - r) / 2, ca = dot(c - a, r - p) / 2;
    return {ab * w.x * w.y + bc * w.y * w.z + ca * w.z * w.x, (ab + bc + ca) / 12, w.x * p + w.y * q + w.z * r};
  }
};

// Regresses the pairs' distances on the bulge.
struct BulgeShare : CurvedFaces {
  FITMESH_HD Padded operator()(int64_t k) const {
    const Bulge b = bulge(k);
    return weights[k] * (b.height - b.mean) * padded({-dot(offsets[k], normals[k]), b.height, 0});
  }
  FITMESH_HD void finish(Padded sum) const { *share = least(most(sum[0] / (sum[1] + 1e-30f), 0), 1); }
};

struct OnBulges : CurvedFaces {
  Vec3 *new_offsets, *new_normals, *new_target_normals;

  FITMESH_HD void operator()(int64_t k) const {
    const Bulge b = bulge(k);
    const Vec3 flat = normals[k], theirs = target_normals[k], bend = b.normal - flat;
    // The target's normal is that of a face or of a vertex. One of a vertex is compared with the source's smooth normal.
    const float facing = dot(theirs, flat), smooth = dot(theirs, b.normal);
    const float side = smooth * smooth > facing * facing * dot(b.normal, b.normal) ? facing / (fabsf(facing) + 1e-12f) : 0;
    new_offsets[k] = offsets[k] + *share * b.height * flat, new_normals[k] = unit(flat + *share * bend);
    new_target_normals[k] = unit(theirs - side * (1 - *share) * bend);
  }
};

// The residual of fitmesh/energies/normals.py.
struct NormalResiduals {
  const Vec3* vertices;
  const int32_t* corners;
  const Vec3 *normals, *target_normals;
  Vec3 *coefficients, *offsets;

  FITMESH_HD void operator()(int64_t k) const {
    const Vec3 p = vertices[corners[3 * k]], q = vertices[corners[3 * k + 1]], r = vertices[corners[3 * k + 2]];
    const Vec3 a = r - q, b = p - r, c = q - p, across = cross(target_normals[k], normals[k]), doubled = cross(a, b);
    // Adding a share of the squared sides to the doubled area keeps a sliver's coefficients bounded.
    const float area = sqrtf(dot(doubled, doubled)) + 0.01f * (dot(a, a) + dot(b, b) + dot(c, c)) + 1e-20f;
    const Vec3 along = (1 / area) * unit(across);
    coefficients[k] = {dot(a, along), dot(b, along), dot(c, along)};
    offsets[k] = sqrtf(dot(across, across)) * target_normals[k];
  }
};

}  // namespace fitmesh::fit
