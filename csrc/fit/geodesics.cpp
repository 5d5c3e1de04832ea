// Shortest paths over the edges of a surface, given as a symmetric CSR graph.
#include <cstring>
#include <limits>
#include <queue>
#include <vector>

#include "common/parallel.h"
#include "fit/arrays.h"

namespace fitmesh {
namespace {

constexpr float kUnreached = std::numeric_limits<float>::infinity();

struct Edges {
  const int32_t *offsets, *ends;
  const float* lengths;
};

// A distance and a vertex as one integer that sorts by distance, since distances are not negative.
uint64_t pack(float distance, int32_t vertex) {
  uint32_t bits;
  std::memcpy(&bits, &distance, 4);
  return uint64_t(bits) << 32 | uint32_t(vertex);
}

using Queue = std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>>;

// Dijkstra from `seed` that lowers `distance`, and stops where it cannot. Calls lowered(v) for each such vertex.
template <class Lowered>
void spread(Edges edges, int32_t seed, float* distance, Queue& queue, const Lowered& lowered) {
  distance[seed] = 0;
  queue.push(pack(0, seed));
  while (!queue.empty()) {
    const uint64_t top = queue.top();
    queue.pop();
    const int32_t v = int32_t(top);
    if (top != pack(distance[v], v)) continue;
    lowered(v);
    for (int32_t e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
      const float further = distance[v] + edges.lengths[e];
      if (further < distance[edges.ends[e]]) queue.push(pack(distance[edges.ends[e]] = further, edges.ends[e]));
    }
  }
}

// Each pick is the vertex farthest from those before it. Also gives each vertex's nearest pick.
void farthest_points(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, int32_t first, Out<int32_t> picks,
                     Out<int32_t> owners) {
  constexpr int64_t kBlock = 128;  // The farthest vertex is kept per block, so that a pick rescans little.
  const int64_t count = owners.shape(0), blocks = (count + kBlock - 1) / kBlock;
  std::vector<float> distance(count, kUnreached);
  std::vector<uint64_t> farthest(blocks, 0);  // 0 marks a block that changed.
  Queue queue;
  uint64_t next = pack(kUnreached, first);
  for (size_t pick = 0; pick < picks.shape(0); ++pick) {
    const int32_t seed = picks.data()[pick] = int32_t(next);
    spread({offsets.data(), ends.data(), lengths.data()}, seed, distance.data(), queue, [&](int32_t v) {
      owners.data()[v] = int32_t(pick);
      farthest[v / kBlock] = 0;
    });
    next = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      if (!farthest[block]) {
        for (int64_t v = block * kBlock; v < std::min(count, (block + 1) * kBlock); ++v) {
          farthest[block] = std::max(farthest[block], pack(distance[v], int32_t(v)));
        }
      }
      next = std::max(next, farthest[block]);
    }
  }
}

void distances_from(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, In<int32_t> seeds, Out<float> distances,
                    int threads) {
  const int64_t count = distances.shape(1);
  parallel_for(seeds.shape(0), 1, threads, [&](int64_t s, int64_t) {
    Queue queue;
    float* row = distances.data() + s * count;
    std::fill(row, row + count, kUnreached);
    spread({offsets.data(), ends.data(), lengths.data()}, seeds.data()[s], row, queue, [](int32_t) {});
  });
}

// Adds the seeds from `first` on to each vertex's k nearest. Seed by seed, a front runs as far as it still gets
// among the k nearest; seeds in farthest-point order make the later fronts short.
void nearest_seeds(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, In<int32_t> seeds, int32_t first,
                   Out<int32_t> labels, Out<float> distances) {
  const int64_t count = labels.shape(0), k = labels.shape(1);
  std::vector<float> to_beat(count);
  for (int64_t v = 0; v < count; ++v) to_beat[v] = distances.data()[v * k + k - 1];
  std::vector<int32_t> reached;
  Queue queue;
  for (size_t s = first; s < seeds.shape(0); ++s) {
    spread({offsets.data(), ends.data(), lengths.data()}, seeds.data()[s], to_beat.data(), queue, [&](int32_t v) {
      int32_t* label = labels.data() + v * k;
      float* distance = distances.data() + v * k;
      int64_t at = k - 1;
      for (; at && distance[at - 1] > to_beat[v]; --at) label[at] = label[at - 1], distance[at] = distance[at - 1];
      label[at] = int32_t(s), distance[at] = to_beat[v];
      reached.push_back(v);
    });
    for (int32_t v : reached) to_beat[v] = distances.data()[v * k + k - 1];
    reached.clear();
  }
}

}  // namespace

void bind_geodesics(nb::module_& module) {
  module.def("farthest_points", &farthest_points, exact("offsets"), exact("ends"), exact("lengths"), nb::arg("first"),
             exact("picks"), exact("owners"), WithoutGil());
  module.def("distances_from", &distances_from, exact("offsets"), exact("ends"), exact("lengths"), exact("seeds"),
             exact("distances"), nb::arg("threads"), WithoutGil());
  module.def("nearest_seeds", &nearest_seeds, exact("offsets"), exact("ends"), exact("lengths"), exact("seeds"),
             nb::arg("first"), exact("labels"), exact("distances"), WithoutGil());
}

}  // namespace fitmesh
