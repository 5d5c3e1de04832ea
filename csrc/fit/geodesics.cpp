// Shortest paths over the edges of a surface, given as a symmetric CSR graph, in which an edge may repeat.
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "common/device.h"
#include "fit/arrays.h"
#include "fit/widest.h"

namespace fitmesh {
namespace {

constexpr float kUnreached = std::numeric_limits<float>::infinity();
constexpr size_t kAhead = 4;  // A front is scattered in memory, so what it needs is fetched this many vertices early.

// A distance and a vertex as one integer that sorts by distance, since distances are not negative.
uint64_t pack(float distance, int32_t vertex) {
  uint32_t bits;
  std::memcpy(&bits, &distance, 4);
  return uint64_t(bits) << 32 | uint32_t(vertex);
}

// Dijkstra with buckets half as wide as the mean edge in place of a heap (delta-stepping). A vertex may be lowered more than
// once within its bucket, which costs less than keeping a heap in order.
class Front {
 public:
  Front(const In<int32_t>& offsets, const In<int32_t>& ends, const In<float>& lengths)
      : offsets_(offsets.data()), ends_(ends.data()), lengths_(lengths.data()), buckets_(1),
        per_length_(float(2 * lengths.size() / (std::accumulate(lengths_, lengths_ + lengths.size(), 0.0) + 1e-30))) {
    int32_t degree = 0;  // Edges may repeat, so it can exceed the number of vertices.
    for (size_t v = 1; v < offsets.size(); ++v) degree = std::max(degree, offsets_[v] - offsets_[v - 1]);
    lowering_.resize(degree + 1);
  }

  // Lowers `distance` from `seed` on, and stops where it cannot. Calls lowered(v) at least once for each such vertex.
  template <class Lowered>
  void spread(int32_t seed, float* distance, const Lowered& lowered) {
    buckets_[0].push_back(pack(distance[seed] = 0, seed));
    for (size_t now = 0, last = 0; now <= last; buckets_[now++].clear()) {
      for (size_t at = 0; at < buckets_[now].size(); ++at) {
        const int32_t v = int32_t(buckets_[now][at]);
        if (at + 2 * kAhead < buckets_[now].size()) prefetch(offsets_ + int32_t(buckets_[now][at + 2 * kAhead]));
        if (at + kAhead < buckets_[now].size()) {
          const int32_t coming = offsets_[int32_t(buckets_[now][at + kAhead])];
          for (int e : {coming, coming + 11}) prefetch(ends_ + e), prefetch(lengths_ + e);
        }
        const float here = distance[v];
        if (buckets_[now][at] != pack(here, v)) continue;
        lowered(v);
        // Which edges lower their ends is hard to predict, so they are listed without a branch.
        int32_t *edge = lowering_.data(), *stop = edge;
        for (int32_t e = offsets_[v]; e < offsets_[v + 1]; ++e) *stop = e, stop += here + lengths_[e] < distance[ends_[e]];
        for (; edge < stop; ++edge) {
          const int32_t e = *edge;
          const float further = here + lengths_[e];
          if (further >= distance[ends_[e]]) continue;  // A repeat of this edge came first.
          const size_t bucket = size_t(further * per_length_);
          if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
          buckets_[bucket].push_back(pack(distance[ends_[e]] = further, ends_[e]));
          last = std::max(last, bucket);
        }
      }
    }
  }

 private:
  const int32_t *offsets_, *ends_;
  const float* lengths_;
  std::vector<std::vector<uint64_t>> buckets_;
  std::vector<int32_t> lowering_;
  float per_length_;
};

// Each pick is the vertex farthest from those before it. Also gives each vertex's nearest pick, and how far that is.
void farthest_points(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, int32_t first, Out<int32_t> picks,
                     Out<int32_t> owners, Out<float> distances) {
  constexpr int64_t kBlock = 128;  // The farthest vertex is kept per block, so that a pick rescans little.
  const int64_t count = owners.shape(0), blocks = (count + kBlock - 1) / kBlock;
  float* distance = distances.data();
  std::fill_n(distance, count, kUnreached);
  std::vector<uint64_t> farthest(blocks, 0);  // 0 marks a block that changed.
  Front front(offsets, ends, lengths);
  uint64_t next = pack(kUnreached, first);
  for (size_t pick = 0; pick < picks.shape(0); ++pick) {
    const int32_t seed = picks.data()[pick] = int32_t(next);
    front.spread(seed, distance, [&](int32_t v) {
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
    float* row = distances.data() + s * count;
    std::fill(row, row + count, kUnreached);
    Front(offsets, ends, lengths).spread(seeds.data()[s], row, [](int32_t) {});
  });
}

// Eliminates the vertices from the last to the first, and then substitutes back, as a sparse factorisation does. Rows
// vectorise, so on a few hundred vertices that beats a Dijkstra from each.
void all_distances(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, Out<float> distances) {
  const int64_t count = distances.shape(0);
  float* d = distances.data();
  std::fill(d, d + count * count, kUnreached);
  for (int64_t v = 0; v < count; ++v) {
    for (int32_t e = offsets.data()[v]; e < offsets.data()[v + 1]; ++e) {
      float& direct = d[v * count + ends.data()[e]];
      direct = std::min(direct, lengths.data()[e]);
    }
    d[v * count + v] = 0;
  }
  const auto relax = [](float* row, int64_t size, float first, const float* via) {
    if (first == kUnreached) return;
#pragma omp simd
    for (int64_t j = 0; j < size; ++j) row[j] = first + via[j] < row[j] ? first + via[j] : row[j];
  };
  std::vector<float> links(count);
  run_widest([&] {
    for (int64_t k = count - 1; k >= 0; --k) {
      for (int64_t i = 0; i < k; ++i) relax(d + i * count, i, d[k * count + i], d + k * count);
    }
    for (int64_t k = 0; k < count; ++k) {
      std::copy_n(d + k * count, k, links.begin());
      for (int64_t i = k - 1; i >= 0; --i) {
        // Most links are longer than a way through another, and lead nowhere new.
        if (links[i] <= d[k * count + i]) relax(d + k * count, k, links[i], d + i * count);
      }
      for (int64_t i = 0; i < k; ++i) d[i * count + k] = d[k * count + i];
    }
  });
}

// Adds the seeds from `first` on to each vertex's k nearest. Seed by seed, a front runs as far as it still gets
// among the k nearest; seeds in farthest-point order make the later fronts short. Places that no seed has taken
// yet hold an upper bound, which keeps the first fronts short too.
void nearest_seeds(In<int32_t> offsets, In<int32_t> ends, In<float> lengths, In<int32_t> seeds, int32_t first,
                   Out<int32_t> labels, Out<float> distances) {
  const int64_t count = labels.shape(0), k = labels.shape(1);
  std::vector<float> to_beat(count);
  for (int64_t v = 0; v < count; ++v) to_beat[v] = distances.data()[v * k + k - 1];
  std::vector<int32_t> reached;
  Front front(offsets, ends, lengths);
  for (size_t s = first; s < seeds.shape(0); ++s) {
    front.spread(seeds.data()[s], to_beat.data(), [&](int32_t v) {
      reached.push_back(v);
      prefetch(labels.data() + v * k), prefetch(distances.data() + v * k);
    });
    for (int32_t v : reached) {
      int32_t* label = labels.data() + v * k;
      float* distance = distances.data() + v * k;
      if (to_beat[v] == distance[k - 1]) continue;  // It was reached twice, and is done.
      int64_t at = k - 1;
      for (; at && distance[at - 1] > to_beat[v]; --at) label[at] = label[at - 1], distance[at] = distance[at - 1];
      label[at] = int32_t(s), distance[at] = to_beat[v];
      to_beat[v] = distance[k - 1];
    }
    reached.clear();
  }
}

}  // namespace

void bind_geodesics(nb::module_& module) {
  module.def("farthest_points", &farthest_points, exact("offsets"), exact("ends"), exact("lengths"), nb::arg("first"),
             exact("picks"), exact("owners"), exact("distances"), WithoutGil());
  module.def("distances_from", &distances_from, exact("offsets"), exact("ends"), exact("lengths"), exact("seeds"),
             exact("distances"), nb::arg("threads"), WithoutGil());
  module.def("all_distances", &all_distances, exact("offsets"), exact("ends"), exact("lengths"), exact("distances"),
             WithoutGil());
  module.def("nearest_seeds", &nearest_seeds, exact("offsets"), exact("ends"), exact("lengths"), exact("seeds"),
             nb::arg("first"), exact("labels"), exact("distances"), WithoutGil());
}

}  // namespace fitmesh
