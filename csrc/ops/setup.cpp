// What runs once, on any CPU: finding the instruction set, and building the lists that kernels gather over.
// fitmesh/ops/adjacency.py calls these and has checked that every index is that of a vertex.
#include <algorithm>
#include <vector>

#include "common/bind.h"
#include "ops/rigidity.h"

namespace fitmesh {
namespace {

// A stable counting sort: order[offsets[v] : offsets[v + 1]] are the places where `keys` holds v.
void group(Launch, Input<int32_t> numbers, Output<int32_t> first, Output<int32_t> places) {
  const int64_t size = numbers.size, count = first.size - 1;
  const int32_t* keys = numbers.all();
  int32_t *offsets = first.all(), *order = places.exactly(size);

  std::fill_n(offsets, count + 1, 0);
  for (int64_t i = 0; i < size; ++i) ++offsets[keys[i]];
  for (int64_t v = 0; v < count; ++v) offsets[v + 1] += offsets[v];
  for (int64_t i = size; i-- > 0;) order[--offsets[keys[i]]] = static_cast<int32_t>(i);
}

// The edges of the faces around each vertex: each spoke once and, with rims, the far side of each face.
// sides[corner][k] becomes the edge that, in that corner's neighbourhood, lies opposite corner k of its face.
void fan_edges(Launch, Input<int32_t, 3> triangles, Input<int32_t> first_corners, Input<int32_t> places, bool with_rims,
               Output<int32_t> first_edges, Output<int32_t, 2> edge_ends, Output<int32_t, 3, 3> face_sides) {
  const int64_t count = first_corners.size - 1;
  const int32_t *faces = triangles.data, *corner_offsets = first_corners.all(), *corners = places.exactly(3 * triangles.size);
  int32_t *offsets = first_edges.exactly(count + 1), *sides = face_sides.exactly(triangles.size).data;
  Pair* ends = edge_ends.exactly(9 * triangles.size);

  std::vector<int32_t> spoke_to(count, -1);  // The latest spoke that ends at each vertex
  int32_t edges = 0;
  for (int32_t vertex = 0; vertex < count; ++vertex) {
    offsets[vertex] = edges;
    const auto spoke = [&](int32_t other) {
      if (other == vertex) return -1;
      if (spoke_to[other] < offsets[vertex]) ends[spoke_to[other] = edges++] = {vertex, other};
      return spoke_to[other];
    };
    for (int32_t k = corner_offsets[vertex]; k < corner_offsets[vertex + 1]; ++k) {
      const int32_t corner = corners[k], own = corner % 3, next = (own + 1) % 3, previous = (own + 2) % 3;
      const int32_t* face = faces + (corner - own);
      int32_t* side = sides + 3 * static_cast<int64_t>(corner);
      side[previous] = spoke(face[next]);
      side[next] = spoke(face[previous]);
      const bool is_rim = with_rims && side[previous] >= 0 && side[next] >= 0 && face[next] != face[previous];
      side[own] = is_rim ? edges : -1;
      if (is_rim) ends[edges++] = {face[next], face[previous]};
    }
  }
  offsets[count] = edges;
}

// Chains the faces around each vertex into fans, and lists the wedges of those. The wedges from offsets[2 v] to
// offsets[2 v + 1] hold each face of vertex v once; with those up to offsets[2 v + 2], each corner of these faces.
void wedges(Launch, Input<int32_t, 2> far_sides, Input<int32_t> first_rims, Output<int32_t> first_wedges, Output<int32_t, 3> found) {
  const int64_t corner_count = far_sides.size, count = first_rims.size - 1;
  const Pair* rims = far_sides.all();
  const int32_t* rim_offsets = first_rims.all();
  int32_t* offsets = first_wedges.exactly(2 * count + 1);
  Wedge* list = found.exactly(3 * corner_count);

  std::vector<int32_t> rim_from(count, -1), fan;  // The latest rim that starts at each vertex
  std::vector<bool> used(corner_count);
  std::vector<Wedge> others;
  int32_t size = 0;
  for (int32_t vertex = 0; vertex < count; ++vertex) {
    const int32_t begin = rim_offsets[vertex], end = rim_offsets[vertex + 1];
    for (int32_t k = begin; k < end; ++k) rim_from[rims[k].first] = k;
    offsets[2 * vertex] = size;
    others.clear();
    for (int32_t start = begin; start < end; ++start) {
      if (used[start]) continue;
      fan.assign(1, rims[start].first);
      for (int32_t k = start; k >= begin && !used[k]; k = rim_from[rims[k].second]) {
        used[k] = true;
        fan.push_back(rims[k].second);
      }
      const size_t last = fan.size() - 1;
      const bool closed = fan[0] == fan[last], seamless = closed && last % 2 == 0;  // Faces pair up all round.
      for (size_t i = 0; i < (seamless ? last : last + 1); ++i) {
        const Wedge wedge{fan[i > 0 ? i - 1 : seamless ? last - 1 : 0], fan[i], fan[std::min(i + 1, last)]};
        if (i % 2) list[size++] = wedge;
        else others.push_back(wedge);
      }
      if (!closed) others.push_back({fan[0], vertex, fan[last]});  // In a closed fan, the vertex's own terms cancel.
    }
    offsets[2 * vertex + 1] = size;
    for (const Wedge& wedge : others) list[size++] = wedge;
  }
  offsets[2 * count] = size;
}

// The pulls of `Stencil` in rigidity.h, in double precision. A call without room for the columns only counts them, into
// the offsets.
void pulls(Launch, CellArrays<double> cells, Output<int32_t> first, Output<int32_t> others, Output<double, 4> terms) {
  const int64_t count = cells.rest.size, room = others.size;
  const Cells<double> checked = cells.checked<double>();
  const Vec3<double>* rest = checked.rest;
  const double* weights = checked.weights;
  const Pair* ends = checked.ends;
  int32_t *offsets = first.exactly(count + 1), *columns = others.all();
  Pull<double>* pulls = terms.exactly(room);

  std::vector<int32_t> latest(count, -1);
  int32_t size = 0;
  for (int32_t vertex = 0; vertex < count; ++vertex) {
    offsets[vertex] = size;
    const auto slot = [&](int32_t other) {
      if (latest[other] < offsets[vertex] && (latest[other] = size++) < room) columns[latest[other]] = other;
      return latest[other];
    };
    for (int32_t k = checked.touch_offsets[vertex]; k < checked.touch_offsets[vertex + 1]; ++k) {
      const int32_t edge = checked.touches[k] >> 1, other = ends[edge].first ^ ends[edge].second ^ vertex;
      const int32_t owner = slot(checked.owners[edge]), far = slot(other);
      if (room) pulls[owner].rest = pulls[owner].rest + (rest[vertex] - rest[other]) * weights[edge], pulls[far].weight += weights[edge];
    }
  }
  offsets[count] = size;
}

// They are scaled so that a rigid motion gives a covariance of size 1, in any unit of length. Its rotation stays the same.
void set_covariances(Stop<double>* walk, int32_t length) {
  double spread = 0;
  for (int32_t k = 0; k < length; ++k) {
    Stop<double>&stop = walk[k], &before = walk[(k ? k : length) - 1];
    const Vec3<double> rim = stop.rest - before.rest;
    stop.covariance = stop.covariance - stop.rest * stop.spoke - rim * stop.rim;
    before.covariance = before.covariance + rim * stop.rim;
    spread += stop.spoke * dot(stop.rest, stop.rest) + stop.rim * dot(rim, rim);
  }
  for (int32_t k = 0; k < length && spread > DBL_MIN; ++k) walk[k].covariance = walk[k].covariance * (1 / spread);
}

// The walks of `Stencil` in rigidity.h. Each follows the rims, and ends with the spokes that no rim touched. Its first
// stop comes after its last. A call without room for the stops only counts them, into the offsets.
void walks(Launch, CellArrays<double> cells, Output<int32_t> first, Output<int32_t> vertices, Output<double, 8> found) {
  const int64_t count = cells.rest.size, room = vertices.size;
  const Cells<double> checked = cells.checked<double>();
  const Pair* ends = checked.ends;
  int32_t *offsets = first.exactly(count + 1), *visited = vertices.all();
  Stop<double>* stops = found.exactly(room);

  std::vector<int32_t> rim_from(count, -1), latest(count, -1);  // The latest rim that starts, and stop, at each vertex
  std::vector<bool> used(cells.weights.size);
  int32_t size = 0;
  for (int32_t vertex = 0; vertex < count; ++vertex) {
    const int32_t begin = checked.offsets[vertex], end = checked.offsets[vertex + 1];
    offsets[vertex] = size;
    const auto is_spoke = [&](int32_t edge) { return ends[edge].first == vertex || ends[edge].second == vertex; };
    const auto stop_at = [&](int32_t other, double rim) {
      if (size < room) visited[size] = other, stops[size] = {{}, checked.rest[other] - checked.rest[vertex], 0, rim};
      latest[other] = size++;
    };
    for (int32_t edge = begin; edge < end; ++edge) {
      if (!is_spoke(edge)) rim_from[ends[edge].first] = edge;
    }
    int32_t closing = -1;  // A rim that leads back to the first stop. It needs no stop of its own if the walk ends there.
    const auto go_on = [&] {
      if (closing >= 0) stop_at(ends[closing].second, checked.weights[closing]);
      closing = -1;
    };
    for (int32_t start = begin; start < end; ++start) {
      if (used[start] || is_spoke(start)) continue;
      go_on();
      stop_at(ends[start].first, 0);
      for (int32_t edge = start; edge >= begin && !used[edge]; edge = rim_from[ends[edge].second]) {
        used[edge] = true;
        go_on();
        if (latest[ends[edge].second] == offsets[vertex]) closing = edge;
        else stop_at(ends[edge].second, checked.weights[edge]);
      }
    }
    for (int32_t edge = begin; edge < end; ++edge) {
      if (!is_spoke(edge)) continue;
      const int32_t other = ends[edge].first ^ ends[edge].second ^ vertex;
      if (latest[other] < offsets[vertex]) go_on(), stop_at(other, 0);
      if (latest[other] < room) stops[latest[other]].spoke += checked.weights[edge];
    }
    if (size > room) continue;
    if (closing >= 0) stops[offsets[vertex]].rim = checked.weights[closing];
    set_covariances(stops + offsets[vertex], size - offsets[vertex]);
  }
  offsets[count] = size;
}

// The widest vectors, in bytes, that this CPU and its operating system support.
int vector_bytes() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
  const bool avx512 =
      __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  return avx512 ? 64 : 32;
#else
  return 16;
#endif
}

}  // namespace
}  // namespace fitmesh

FITMESH_KERNELS(module) {
  using namespace fitmesh;
  bind(module, "group", group, "numbers", "offsets", "places");
  bind(module, "fan_edges", fan_edges, "faces", "corner_offsets", "corners", "with_rims", "offsets", "ends", "sides");
  bind(module, "wedges", wedges, "rims", "rim_offsets", "offsets", "wedges");
  bind(module, "pulls", pulls, "cells", "offsets", "columns", "pulls");
  bind(module, "walks", walks, "cells", "offsets", "visited", "stops");
  module.def("vector_bytes", vector_bytes);
}
