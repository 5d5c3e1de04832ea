// What runs once, on any CPU: finding the instruction set, and building the lists that kernels gather over.
// fitmesh/ops/adjacency.py calls these and has checked that every index is below call.count.
#include <algorithm>
#include <vector>

#include "common/call.h"
#include "ops/adjacency.h"

namespace fitmesh {
namespace {

// A stable counting sort: order[offsets[v] : offsets[v + 1]] are the places where `keys` holds v.
void group(const Call& call) {
  Arguments arguments(call);
  const int64_t size = arguments.size_of_next<int32_t>();
  const int32_t* keys = arguments.next<int32_t>();
  int32_t* offsets = arguments.next<int32_t>(call.count + 1);
  int32_t* order = arguments.next<int32_t>(size);

  std::fill_n(offsets, call.count + 1, 0);
  for (int64_t i = 0; i < size; ++i) ++offsets[keys[i]];
  for (int64_t v = 0; v < call.count; ++v) offsets[v + 1] += offsets[v];
  for (int64_t i = size; i-- > 0;) order[--offsets[keys[i]]] = static_cast<int32_t>(i);
}

// The edges of the faces around each vertex: each spoke once and, with rims, the far side of each face.
// sides[corner][k] becomes the edge that, in that corner's neighbourhood, lies opposite corner k of its face.
template <bool WithRims>
void fan_edges(const Call& call) {
  Arguments arguments(call);
  const int64_t corner_count = arguments.size_of_next<int32_t>();
  const int32_t* faces = arguments.next<int32_t>();
  const int32_t* corner_offsets = arguments.next<int32_t>(call.count + 1);
  const int32_t* corners = arguments.next<int32_t>(corner_count);
  int32_t* offsets = arguments.next<int32_t>(call.count + 1);
  Pair* ends = arguments.next<Pair>(3 * corner_count);
  int32_t* sides = arguments.next<int32_t>(3 * corner_count);

  std::vector<int32_t> spoke_to(call.count, -1);  // The latest spoke that ends at each vertex
  int32_t edges = 0;
  for (int32_t vertex = 0; vertex < call.count; ++vertex) {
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
      const bool is_rim = WithRims && side[previous] >= 0 && side[next] >= 0 && face[next] != face[previous];
      side[own] = is_rim ? edges : -1;
      if (is_rim) ends[edges++] = {face[next], face[previous]};
    }
  }
  offsets[call.count] = edges;
}

// Chains the faces around each vertex into fans, and lists the wedges of those. The wedges from offsets[2 v] to
// offsets[2 v + 1] hold each face of vertex v once; with those up to offsets[2 v + 2], each corner of these faces.
void wedges(const Call& call) {
  Arguments arguments(call);
  const int64_t corner_count = arguments.size_of_next<Pair>();
  const Pair* rims = arguments.next<Pair>();
  const int32_t* rim_offsets = arguments.next<int32_t>(call.count + 1);
  int32_t* offsets = arguments.next<int32_t>(2 * call.count + 1);
  Wedge* list = arguments.next<Wedge>(3 * corner_count);

  std::vector<int32_t> rim_from(call.count, -1), fan;  // The latest rim that starts at each vertex
  std::vector<bool> used(corner_count);
  std::vector<Wedge> others;
  int32_t size = 0;
  for (int32_t vertex = 0; vertex < call.count; ++vertex) {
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
  offsets[2 * call.count] = size;
}

// The lists of `Stencil` in rigidity.h, in double precision. Each row begins with its own vertex. A call without room
// for the columns only counts them, into the offsets.
void stencil(const Call& call) {
  Arguments in(call);
  const Vec3<double>* rest = in.next<Vec3<double>>(call.count);
  const double* weights = in.next<double>();
  const int32_t* owned = in.next<int32_t>(call.count + 1);
  const Pair* ends = in.next<Pair>();
  const int32_t *owners = in.next<int32_t>(), *touch_offsets = in.next<int32_t>(call.count + 1), *touches = in.next<int32_t>();
  int32_t* offsets = in.next<int32_t>(call.count + 1);
  const int64_t room = in.size_of_next<int32_t>();
  int32_t* columns = in.next<int32_t>();
  Vec3<double>* covariances = in.next<Vec3<double>>(room);
  Pull<double>* pulls = in.next<Pull<double>>(room);

  std::vector<int32_t> latest(call.count, -1);
  int32_t size = 0;
  for (int32_t vertex = 0; vertex < call.count; ++vertex) {
    offsets[vertex] = size;
    const auto slot = [&](int32_t other) {
      if (latest[other] < offsets[vertex] && (latest[other] = size++) < room) columns[latest[other]] = other;
      return latest[other];
    };
    slot(vertex);
    for (int32_t edge = owned[vertex]; edge < owned[vertex + 1]; ++edge) {
      const int32_t head = slot(ends[edge].first), tail = slot(ends[edge].second);
      if (!room) continue;
      const Vec3<double> weighted = (rest[ends[edge].first] - rest[ends[edge].second]) * weights[edge];
      covariances[head] = covariances[head] + weighted, covariances[tail] = covariances[tail] - weighted;
    }
    for (int32_t k = touch_offsets[vertex]; k < touch_offsets[vertex + 1]; ++k) {
      const int32_t edge = touches[k] >> 1, other = ends[edge].first ^ ends[edge].second ^ vertex;
      const int32_t owner = slot(owners[edge]), far = slot(other);
      if (room) pulls[owner].rest = pulls[owner].rest + (rest[vertex] - rest[other]) * weights[edge], pulls[far].weight += weights[edge];
    }
  }
  offsets[call.count] = size;
}

}  // namespace
}  // namespace fitmesh

FITMESH_EXPORT const char* fitmesh_setup(const char* name, const fitmesh::Call* call) {
  return fitmesh::error_of([&] {
    if (name == std::string("group")) return fitmesh::group(*call);
    if (name == std::string("wedges")) return fitmesh::wedges(*call);
    if (name == std::string("stencil")) return fitmesh::stencil(*call);
    if (name == std::string("spokes")) return fitmesh::fan_edges<false>(*call);
    if (name == std::string("spokes_and_rims")) return fitmesh::fan_edges<true>(*call);
    throw std::invalid_argument("there is no list of that name");
  });
}

// The widest vectors, in bytes, that this CPU and its operating system support.
FITMESH_EXPORT int fitmesh_vector_bytes() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
  const bool avx512 =
      __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  return avx512 ? 64 : 32;
#else
  return 16;
#endif
}
