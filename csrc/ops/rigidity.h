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

// A walk through each neighbourhood, and the terms of the gradient, summed for each pair of vertices beforehand.
template <class T>
struct Stencil {
  const Stop<T>* stops;
  const int32_t *stop_offsets, *visited;
  const Pull<T>* pulls;
  const int32_t *offsets, *columns;
  int64_t count;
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
  Stencil<ScalarOf<Real>> stencil;
  Real* energies;
  Axes<Real>* axes;

  // Transposed, so that the rows of its rotation are the axes.
  FITMESH_HD Mat3<Real> covariance(const Vec3<Real>* x, int64_t vertex) const {
    const Vec3<Real> here = x[vertex];
    Mat3<Real> sum{};
    for_range<kUsualValence>(stencil.stop_offsets[vertex], stencil.stop_offsets[vertex + 1], [&](int64_t k) FITMESH_INLINED {
      sum = sum + outer(Cells<Real>::spread_out(stencil.stops[k].covariance), here - x[stencil.visited[k]]);
    });
    return sum;
  }

  // A rim's residual is the difference of those of the spokes to its ends, which saves turning it.
  FITMESH_HD Real deviation(const Vec3<Real>* x, int64_t vertex, const Mat3<Real>& columns) const {
    const int64_t begin = stencil.stop_offsets[vertex], last = stencil.stop_offsets[vertex + 1] - 1;
    if (last < begin) return Real(0);
    const Vec3<Real> here = x[vertex];
    const auto residual = [&](int64_t k) FITMESH_INLINED {
      const Vec3<Real> rest = Cells<Real>::spread_out(stencil.stops[k].rest);
      return here - x[stencil.visited[k]] + columns.x * rest.x + columns.y * rest.y + columns.z * rest.z;
    };
    const Vec3<Real> closing = residual(last);
    Vec3<Real> before = closing;
    Real spokes(0), rims(0);
    const auto add = [&](int64_t k, const Vec3<Real>& spoke) FITMESH_INLINED {
      const Vec3<Real> rim = spoke - before;
      spokes = spokes + Real(stencil.stops[k].spoke) * dot(spoke, spoke), rims = rims + Real(stencil.stops[k].rim) * dot(rim, rim);
      before = spoke;
    };
    for_range<kUsualValence - 1>(begin, last, [&](int64_t k) FITMESH_INLINED { add(k, residual(k)); });
    add(last, closing);
    return spokes + rims;
  }

  template <class Tile>
  FITMESH_HD void operator()(const Tile& tile) const {
    const Vec3<Real>* x = xyz + tile.first.mesh;
    Mat3<typename Tile::Wide> all;
    FITMESH_KEEP_LOOP
    for (int slot = 0; slot < Tile::capacity; ++slot) {
      tile.put(all, slot, covariance(x, tile.first.vertex + (slot < tile.size ? slot : 0)));
    }
    make_rotations<typename Tile::Narrow>(all);
    FITMESH_KEEP_LOOP
    for (int slot = 0; slot < tile.size; ++slot) {
      Mat3<Real> columns;
      tile.take(all, slot, columns);
      const int64_t vertex = tile.first.vertex + slot;
      if (const int64_t later = vertex_ahead(vertex, stencil.count)) {
        for (int64_t k = stencil.stop_offsets[later]; k < stencil.stop_offsets[later + 1]; ++k) prefetch(x + stencil.visited[k]);
      }
      prefetch(axes + tile.first.mesh + vertex + kItemsAhead);
      axes[tile.first.mesh + vertex] = {columns.x, columns.y};
      energies[tile.first.own + slot] = deviation(x, vertex, columns);
    }
  }
};

template <class Real>
struct TotalGradient {
  BestRotations<Real> found;
  Vec3<Real>* gradient;

  FITMESH_HD void operator()(Item item) const {
    const auto& stencil = found.stencil;
    const Vec3<Real>*x = found.xyz + item.mesh, here = x[item.vertex];
    const Axes<Real>* axes = found.axes + item.mesh;
    if (const int64_t later = vertex_ahead(item.vertex, stencil.count)) {
      for (int64_t k = stencil.offsets[later]; k < stencil.offsets[later + 1]; ++k) {
        prefetch(x + stencil.columns[k]), prefetch(axes + stencil.columns[k]);
      }
    }
    Vec3<Real> first{}, second{};  // Two sums, so that one need not wait for the other
    for_range<kUsualValence + 1>(stencil.offsets[item.vertex], stencil.offsets[item.vertex + 1], [&](int64_t k) FITMESH_INLINED {
      const Axes<Real>& columns = axes[stencil.columns[k]];
      const Vec3<Real> rest = Cells<Real>::spread_out(stencil.pulls[k].rest);
      first = first + (here - x[stencil.columns[k]]) * Real(stencil.pulls[k].weight) - columns.x * rest.x;
      second = second + columns.y * rest.y + cross(columns.x, columns.y) * rest.z;
    });
    gradient[item.own] = (first - second) * Real(2);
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
  Input<T, 8> stops;
  Input<T, 4> pulls;
  Input<int32_t> stop_offsets, visited, offsets, columns;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("stops", stops), visit("stop_offsets", stop_offsets), visit("visited", visited);
    visit("pulls", pulls), visit("offsets", offsets), visit("columns", columns);
  }

  Stencil<T> checked(int64_t count) const {
    return {stops.exactly(visited.size), stop_offsets.exactly(count + 1), visited.all(),
            pulls.exactly(columns.size), offsets.exactly(count + 1), columns.all(), count};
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
    const BestRotations<Real> first{gather<Vec3<Real>>(grid, x), stencil.checked(grid.count),
                                    write<Real>(grid, energies), scratch<Axes<Real>>(grid, rotations)};
    grid.template for_each_tile<4>(first);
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
