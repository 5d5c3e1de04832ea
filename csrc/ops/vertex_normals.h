// Area-weighted vertex normals. docs/ops/vertex_normals.md derives them; fitmesh/ops/vertex_normals.py calls them.
#pragma once

#include "ops/adjacency.h"
#include "ops/grid.h"

namespace fitmesh {

// The faces around each vertex, each as its two other vertices in winding order.
struct Fans {
  const int32_t* offsets;
  const Pair* rims;
};

template <class Real>
struct Normal {
  Vec3<Real> unit;
  Real per_length;  // 1 over the length of the summed normal. Both are 0 where the vertex has no normal.
};

template <class Real>
FITMESH_HD Normal<Real> normal_at(const Fans& fans, const Vec3<Real>* xyz, int64_t vertex) {
  const Vec3<Real> centre = xyz[vertex];
  Vec3<Real> sum{};
  Real spread(0);
  for (int32_t k = fans.offsets[vertex]; k < fans.offsets[vertex + 1]; ++k) {
    const Vec3<Real> next = xyz[fans.rims[k].first] - centre, previous = xyz[fans.rims[k].second] - centre;
    sum = sum + cross(next, previous);
    spread = spread + dot(next, next);
  }
  // A sum that is only rounding noise has no direction. Scaling first keeps its square from underflowing.
  const Real size = largest_entry(sum);
  const Real noise = spread * Real(4 * Limits<Real>::epsilon) + Real(Limits<Real>::tiny);  // FLAT in vertex_normals.py
  const Real per_size = if_less(size, noise, Real(0), Real(1) / size);
  const Vec3<Real> scaled = sum * per_size;
  const Real per_scaled_length = Real(1) / root(larger(Real(0.5), dot(scaled, scaled)));
  return {scaled * per_scaled_length, per_size * per_scaled_length};
}

template <class Real>
struct VertexNormals {
  const Vec3<Real>* xyz;
  Fans fans;
  Vec3<Real>* normals;

  FITMESH_HD void operator()(int64_t base, int64_t vertex) const {
    normals[base + vertex] = normal_at(fans, xyz + base, vertex).unit;
  }
};

// From the gradient of each unit normal to that of its summed normal.
template <class Real>
struct SummedNormalGradient {
  const Vec3<Real>* xyz;
  const Vec3<Real>* grad_normals;
  Fans fans;
  Vec3<Real>* grad_sums;

  FITMESH_HD void operator()(int64_t base, int64_t vertex) const {
    const Normal<Real> normal = normal_at(fans, xyz + base, vertex);
    const Vec3<Real> grad = grad_normals[base + vertex];
    grad_sums[base + vertex] = (grad - normal.unit * dot(normal.unit, grad)) * normal.per_length;
  }
};

// From there to each face's normal, and on to the face's corner at this vertex.
template <class Real>
struct CornerGradient {
  const Vec3<Real>* xyz;
  const Vec3<Real>* grad_sums;
  Fans fans;
  Vec3<Real>* grad_xyz;

  FITMESH_HD void operator()(int64_t base, int64_t vertex) const {
    const Vec3<Real>*x = xyz + base, *grad = grad_sums + base, own = grad[vertex];
    Vec3<Real> sum{};
    for (int32_t k = fans.offsets[vertex]; k < fans.offsets[vertex + 1]; ++k) {
      const Pair rim = fans.rims[k];
      sum = sum + cross(x[rim.first] - x[rim.second], own + grad[rim.first] + grad[rim.second]);
    }
    grad_xyz[base + vertex] = sum;
  }
};

template <class Grid>
Fans read_fans(Grid& grid) { return {shared<int32_t>(grid, grid.count + 1), shared<Pair>(grid)}; }

template <class Grid, class Real = typename Grid::Real>
void vertex_normals(Grid& grid) {
  grid.for_each(VertexNormals<Real>{read<Vec3<Real>>(grid), read_fans(grid), write<Vec3<Real>>(grid)});
}

template <class Grid, class Real = typename Grid::Real>
void vertex_normals_backward(Grid& grid) {
  const Vec3<Real>* xyz = read<Vec3<Real>>(grid);
  const Vec3<Real>* grad_normals = read<Vec3<Real>>(grid);
  const Fans fans = read_fans(grid);
  Vec3<Real>* grad_sums = scratch<Vec3<Real>>(grid);
  grid.for_each(SummedNormalGradient<Real>{xyz, grad_normals, fans, grad_sums});
  grid.for_each(CornerGradient<Real>{xyz, grad_sums, fans, write<Vec3<Real>>(grid)});
}

}  // namespace fitmesh
