// The as-rigid-as-possible energy of each vertex. docs/ops/rigidity.md derives it; fitmesh/ops/rigidity.py calls it.
#pragma once

#include "ops/adjacency.h"
#include "ops/closest_rotation.h"

namespace fitmesh {

// The rest shape and the edges of every neighbourhood, common to the batch.
template <class Real>
struct Cells {
  using T = ScalarOf<Real>;
  const Vec3<T>* rest;
  const T* weights;
  const int32_t* offsets;
  const Pair* ends;
  const int32_t* owners;
  const int32_t* touch_offsets;
  const int32_t* touches;  // For each vertex, its places in `ends`: 2 * edge + side

  FITMESH_HD Vec3<Real> rest_edge(int32_t head, int32_t tail) const {
    return spread_out(rest[head]) - spread_out(rest[tail]);
  }
  FITMESH_HD static Vec3<Real> spread_out(const Vec3<T>& v) { return {Real(v.x), Real(v.y), Real(v.z)}; }

  FITMESH_HD Mat3<Real> covariance(const Vec3<Real>* x, int64_t vertex) const {
    Mat3<Real> sum{};
    for (int32_t edge = offsets[vertex]; edge < offsets[vertex + 1]; ++edge) {
      const Pair end = ends[edge];
      const Vec3<Real> moved = x[end.first] - x[end.second];
      sum = sum + outer(moved * Real(weights[edge]), rest_edge(end.first, end.second));
    }
    return sum;
  }
};

// Covariance, rotation and deviation of a tile of neighbourhoods, in one pass.
template <class Real>
struct Rigidity {
  const Vec3<Real>* xyz;
  Cells<Real> cells;
  Real* energies;
  Mat3<Real>* rotations;

  // Summed from the residuals: the shorter formula with the covariance's trace cancels near a rigid motion.
  FITMESH_HD Real deviation(const Vec3<Real>* x, int64_t vertex, const Mat3<Real>& rotation) const {
    const Mat3<Real> columns = transposed(rotation);
    Real sum(0);
    for (int32_t edge = cells.offsets[vertex]; edge < cells.offsets[vertex + 1]; ++edge) {
      const Pair end = cells.ends[edge];
      const Vec3<Real> rest = cells.rest_edge(end.first, end.second);
      const Vec3<Real> residual = x[end.first] - x[end.second] - columns.x * rest.x - columns.y * rest.y - columns.z * rest.z;
      sum = sum + Real(cells.weights[edge]) * dot(residual, residual);
    }
    return sum;
  }

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    const Vec3<Real>* x = xyz + tile.first.mesh;
    Mat3<typename Tile::Wide> all{};
    for (int slot = 0; slot < tile.size; ++slot) tile.put(all, slot, cells.covariance(x, tile.first.vertex + slot));
    all = nearest_rotation(all);
    for (int slot = 0; slot < tile.size; ++slot) {
      Mat3<Real> rotation;
      tile.take(all, slot, rotation);
      rotations[tile.first.own + slot] = rotation;
      energies[tile.first.own + slot] = deviation(x, tile.first.vertex + slot, rotation);
    }
  }
};

// The gradient at one vertex of the moved shape, or of the rest shape. Each rotation minimises its own energy,
// so it counts as a constant.
template <class Real, bool ToRest>
struct RigidityGradient {
  const Vec3<Real>* xyz;
  const Mat3<Real>* rotations;
  const Real* grad_energies;
  Cells<Real> cells;
  Vec3<Real>* gradient;

  FITMESH_HD void operator()(Item item) const {
    const int32_t vertex = static_cast<int32_t>(item.vertex);
    const Vec3<Real>*x = xyz + item.mesh, here = x[vertex];
    Vec3<Real> sum{};
    for (int32_t k = cells.touch_offsets[vertex]; k < cells.touch_offsets[vertex + 1]; ++k) {
      const int32_t edge = cells.touches[k] >> 1, other = cells.ends[edge].first ^ cells.ends[edge].second ^ vertex;
      const int64_t owner = item.mesh + cells.owners[edge];
      const Vec3<Real> residual = here - x[other] - rotations[owner] * cells.rest_edge(vertex, other);
      const Real weight = Real(cells.weights[edge]) * grad_energies[owner];
      sum = sum + (ToRest ? residual * rotations[owner] : residual) * weight;
    }
    gradient[item.own] = sum * Real(ToRest ? -2 : 2);
  }
};

// The neighbourhoods' sums, gathered for each pair of vertices beforehand, and a walk through each neighbourhood.
template <class Real>
struct Stencil {
  using T = ScalarOf<Real>;
  const Vec3<T>* covariances;
  const Pull<T>* pulls;
  const int32_t *offsets, *columns;
  const Stop<T>* stops;
  const int32_t *stop_offsets, *visited;
  int64_t size;  // Of `columns`

  // The columns, shifted to those that are worth prefetching during this vertex. Neighbours may lie anywhere.
  FITMESH_HD const int32_t* ahead_of(int64_t vertex) const {
    constexpr int64_t kAhead = 3 * kItemsAhead;
    return offsets[vertex + 1] + kAhead <= size ? columns + kAhead : columns;
  }
};

// The first two columns of a rotation. Their cross product is quicker than fetching the third.
template <class Real>
struct Axes {
  Vec3<Real> x, y;
};

// The two passes that give the total energy and its gradient at once. The rotations never leave the lanes.
template <class Real>
struct BestRotations {
  const Vec3<Real>* xyz;
  Stencil<Real> stencil;
  Real* energies;
  Axes<Real>* rotations;

  FITMESH_HD Mat3<Real> covariance(const Vec3<Real>* x, int64_t vertex) const {
    const Vec3<Real> here = x[vertex];
    Mat3<Real> sum{};
    const int32_t* coming = stencil.ahead_of(vertex);
    for (int64_t k = stencil.offsets[vertex] + 1; k < stencil.offsets[vertex + 1]; ++k) {
      prefetch(x + coming[k]);
      sum = sum + outer(x[stencil.columns[k]] - here, Cells<Real>::spread_out(stencil.covariances[k]));
    }
    return sum;
  }

  // A rim's residual is the difference of those of the spokes to its ends, which saves turning it.
  FITMESH_HD Real deviation(const Vec3<Real>* x, int64_t vertex, const Mat3<Real>& rotation) const {
    const Mat3<Real> columns = transposed(rotation);
    Vec3<Real> before{};
    Real sum(0);
    for (int64_t k = stencil.stop_offsets[vertex]; k < stencil.stop_offsets[vertex + 1]; ++k) {
      const Vec3<Real> rest = Cells<Real>::spread_out(stencil.stops[k].rest);
      const Vec3<Real> spoke = x[stencil.visited[k]] - x[vertex] - columns.x * rest.x - columns.y * rest.y - columns.z * rest.z;
      const Vec3<Real> rim = spoke - before;
      sum = sum + (Real(stencil.stops[k].spoke) * dot(spoke, spoke) + Real(stencil.stops[k].rim) * dot(rim, rim));
      before = spoke;
    }
    return sum;
  }

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    const Vec3<Real>* x = xyz + tile.first.mesh;
    Mat3<typename Tile::Wide> all;
    for (int slot = 0; slot < Tile::capacity; ++slot) {
      tile.put(all, slot, covariance(x, tile.first.vertex + (slot < tile.size ? slot : 0)));
    }
    all = quick_rotation(all);
    for (int slot = 0; slot < tile.size; ++slot) {
      Mat3<Real> rotation;
      tile.take(all, slot, rotation);
      Axes<Real>* kept = rotations + tile.first.mesh + tile.first.vertex + slot;
      prefetch(kept + kItemsAhead);
      *kept = {transposed(rotation).x, transposed(rotation).y};
      energies[tile.first.own + slot] = deviation(x, tile.first.vertex + slot, rotation);
    }
  }
};

template <class Real>
struct TotalGradient {
  BestRotations<Real> found;
  Vec3<Real>* gradient;

  FITMESH_HD void operator()(Item item) const {
    const Stencil<Real>& stencil = found.stencil;
    const Vec3<Real>*x = found.xyz + item.mesh, here = x[item.vertex];
    const Axes<Real>* rotations = found.rotations + item.mesh;
    Vec3<Real> moved{}, first{}, second{};
    const int32_t* coming = stencil.ahead_of(item.vertex);
    for (int64_t k = stencil.offsets[item.vertex]; k < stencil.offsets[item.vertex + 1]; ++k) {
      prefetch(x + coming[k]), prefetch(rotations + coming[k]);
      const Axes<Real>& columns = rotations[stencil.columns[k]];
      const Vec3<Real> rest = Cells<Real>::spread_out(stencil.pulls[k].rest);
      moved = moved + (here - x[stencil.columns[k]]) * Real(stencil.pulls[k].weight);
      first = first + columns.x * rest.x + columns.y * rest.y, second = second + cross(columns.x, columns.y) * rest.z;
    }
    gradient[item.own] = (moved - first - second) * Real(2);
  }
};

// `Cells` in rigidity.py
template <class T>
struct CellArrays : Record {
  Input<T, 3> rest;
  Input<T> weights;
  Input<int32_t, 2> ends;
  Input<int32_t> offsets, owners, touch_offsets, touches;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("rest", rest), visit("weights", weights), visit("offsets", offsets), visit("ends", ends), visit("owners", owners);
    visit("touch_offsets", touch_offsets), visit("touches", touches);
  }

  template <class Real>
  Cells<Real> checked() const {
    const int64_t count = rest.size, edges = weights.size;
    return {rest.all(), weights.all(), offsets.exactly(count + 1), ends.exactly(edges), owners.exactly(edges),
            touch_offsets.exactly(count + 1), touches.exactly(2 * edges)};
  }
};

// `Stencil` in rigidity.py
template <class T>
struct StencilArrays : Record {
  Input<T, 3> covariances;
  Input<T, 4> pulls;
  Input<int32_t> offsets, columns;
  Input<T, 5> stops;
  Input<int32_t> stop_offsets, visited;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("covariances", covariances), visit("pulls", pulls), visit("offsets", offsets), visit("columns", columns);
    visit("stops", stops), visit("stop_offsets", stop_offsets), visit("visited", visited);
  }

  template <class Real>
  Stencil<Real> checked(int64_t count) const {
    return {covariances.exactly(columns.size), pulls.exactly(columns.size), offsets.exactly(count + 1), columns.all(),
            stops.exactly(visited.size), stop_offsets.exactly(count + 1), visited.all(), columns.size};
  }
};

template <class Device, class T>
void rigidity(Device device, Input<T, 3> x, CellArrays<T> cells, Output<T> energies, Output<T, 3, 3> rotations) {
  device.template on_meshes<T>(x.size, cells.rest.size, [&](auto& grid) {
    using Real = RealOf<decltype(grid)>;
    grid.for_each_tile(Rigidity<Real>{gather<Vec3<Real>>(grid, x), cells.template checked<Real>(), write<Real>(grid, energies),
                                      write<Mat3<Real>>(grid, rotations)});
  });
}

template <class Device, class T>
void rigidity_total(Device device, Input<T, 3> x, StencilArrays<T> stencil, Output<T, 2, 3> rotations, Output<T> energies,
                    Output<T, 3> gradient) {
  device.template on_meshes<T>(x.size, stencil.offsets.size - 1, [&](auto& grid) {
    using Real = RealOf<decltype(grid)>;
    const BestRotations<Real> first{gather<Vec3<Real>>(grid, x), stencil.template checked<Real>(grid.count),
                                    write<Real>(grid, energies), scratch<Axes<Real>>(grid, rotations)};
    grid.for_each_tile(first);
    grid.for_each(TotalGradient<Real>{first, write<Vec3<Real>>(grid, gradient)});
  });
}

template <class Device, class T, bool ToRest>
void rigidity_backward(Device device, Input<T, 3> x, CellArrays<T> cells, Input<T, 3, 3> rotations, Input<T> grad_energies,
                       Output<T, 3> gradient) {
  device.template on_meshes<T>(x.size, cells.rest.size, [&](auto& grid) {
    using Real = RealOf<decltype(grid)>;
    grid.for_each(RigidityGradient<Real, ToRest>{gather<Vec3<Real>>(grid, x), gather<Mat3<Real>>(grid, rotations),
                                                 gather<Real>(grid, grad_energies), cells.template checked<Real>(),
                                                 write<Vec3<Real>>(grid, gradient)});
  });
}

}  // namespace fitmesh
