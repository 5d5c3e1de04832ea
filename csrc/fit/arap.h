// The local step of the fit's rigidity, which fitmesh/energies/arap.py defines. The rotations come from the op, between
// `Covariances` and the rest.
#pragma once

#include "fit/skinning.h"

namespace fitmesh::fit {

// One entry of the two Laplacians, which share a symmetric CSR pattern with the covariances' coefficients. Empty entries
// pad each row to a multiple of kStride, so that the solver's loops nearly always run equally long.
struct Entry {
  int32_t column;
  float membrane, laplacian;
};

constexpr int kStride = 4;

struct Elasticity {
  const int32_t* offsets;
  const Entry* entries;
  const float* bending;

  struct Range {
    const Entry *first, *last;
    FITMESH_HD const Entry* begin() const { return first; }
    FITMESH_HD const Entry* end() const { return last; }
  };

  FITMESH_HD Range row(int64_t i) const { return {entries + offsets[i], entries + offsets[i + 1]}; }
};

// By rows, as PyTorch keeps it.
struct Matrix {
  Vec3 x, y, z;

  FITMESH_HD void add(float s, const Matrix& m) { x = x + s * m.x, y = y + s * m.y, z = z + s * m.z; }
};

FITMESH_HD Vec3 operator*(const Matrix& m, Vec3 v) { return {dot(m.x, v), dot(m.y, v), dot(m.z, v)}; }
FITMESH_HD Vec3 operator*(Vec3 v, const Matrix& m) { return v.x * m.x + v.y * m.y + v.z * m.z; }
FITMESH_HD Matrix operator*(const Matrix& a, const Matrix& b) { return {a.x * b, a.y * b, a.z * b}; }
FITMESH_HD Matrix transposed(const Matrix& m) { return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}}; }
FITMESH_HD float dot(const Matrix& a, const Matrix& b) { return dot(a.x, b.x) + dot(a.y, b.y) + dot(a.z, b.z); }

// Each vertex's weighted covariance of moved and rest edges, and its Laplacian coordinates.
struct Covariances : Elasticity {
  const Vec3 *x, *coefficients;
  Matrix* covariances;
  Vec3* coordinates;

  FITMESH_HD void operator()(int64_t i) const {
    Padded rows[3] = {}, coordinate{};
    for (int32_t at = offsets[i]; at < offsets[i + 1]; ++at) {
      const Padded edge = padded(x[entries[at].column] - x[i]), c = padded(coefficients[at]);
      rows[0] += edge[0] * c, rows[1] += edge[1] * c, rows[2] += edge[2] * c, coordinate += entries[at].laplacian * edge;
    }
    covariances[i] = {unpadded(rows[0]), unpadded(rows[1]), unpadded(rows[2])}, coordinates[i] = unpadded(coordinate);
  }
};

// Sums the covariances, with their rotations taken out, over one run of a wide area's vertices.
struct Pooling {
  const int32_t *runs, *vertices;
  const float* weights;
  const Matrix *rotations, *covariances;
  Matrix* sums;

  FITMESH_HD void operator()(int64_t run) const {
    Matrix sum{};
    for (int32_t at = runs[run]; at < runs[run + 1]; ++at) {
      sum.add(weights[at], transposed(rotations[vertices[at]]) * covariances[vertices[at]]);
    }
    sums[run] = sum;
  }
};

// Turns each rotation R into R S, and the Laplacian coordinates into their weighted misses. Sums the energy.
struct Strains : Elasticity {
  const Vec3* x;
  const int32_t* followed;
  const float* weights;
  const Matrix *stretches, *covariances, *rest_covariances;
  const Vec3* rest_coordinates;
  Matrix* transforms;
  Vec3* coordinates;
  float* energy;

  FITMESH_HD Padded operator()(int64_t i) const {
    Matrix stretch{};
    for (int64_t at = i * kFollowed; at < (i + 1) * kFollowed; ++at) stretch.add(weights[at], stretches[followed[at]]);
    const Matrix t = transforms[i] = transforms[i] * stretch;
    const Vec3 kink = coordinates[i] - t * rest_coordinates[i];
    coordinates[i] = bending[i] * kink;
    float membrane = dot(t * rest_covariances[i], t) - 2 * dot(t, covariances[i]);
    for (const Entry& e : row(i)) membrane -= 0.5f * e.membrane * dot(x[e.column] - x[i], x[e.column] - x[i]);
    return padded({membrane, bending[i] * dot(kink, kink), 0});
  }
  FITMESH_HD void finish(Padded sum) const { *energy = most(sum[0], 0) + sum[1]; }
};

// Half of the energy's gradient.
struct Slopes : Elasticity {
  const Vec3 *x, *transposed_coefficients;
  const Matrix* transforms;
  const Vec3* kinks;
  Vec3* slopes;

  FITMESH_HD void operator()(int64_t i) const {
    Vec3 sum{};
    for (int32_t at = offsets[i]; at < offsets[i + 1]; ++at) {
      const Entry& e = entries[at];
      sum = sum + e.membrane * (x[e.column] - x[i]) + e.laplacian * kinks[e.column] -
            transforms[e.column] * transposed_coefficients[at];
    }
    slopes[i] = sum;
  }
};

}  // namespace fitmesh::fit
