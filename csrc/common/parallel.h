// The one threading primitive. On Linux, OpenMP shares torch's thread pool.
#pragma once

#include <algorithm>
#include <cstdint>

#if defined(_OPENMP)
#include <omp.h>
#else
#include <atomic>

#include "common/pool.h"
#endif

namespace fitmesh {

// Within parallel_for's body: a number below `threads` that no other running body has.
inline int thread_number() {
#if defined(_OPENMP)
  return omp_get_thread_num();
#else
  return Pool::number;
#endif
}

// Calls body(begin, end) on chunks of [0, count). Chunk borders depend on `grain` alone, so sums that are
// kept per chunk do not depend on the thread count. `body` must not throw.
template <class Body>
void parallel_for(int64_t count, int64_t grain, int threads, const Body& body) {
  const int64_t chunks = (count + grain - 1) / grain;
  if (threads <= 1 || chunks <= 1) {
    for (int64_t begin = 0; begin < count; begin += grain) body(begin, std::min(count, begin + grain));
    return;
  }
#if defined(_OPENMP)
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t chunk = 0; chunk < chunks; ++chunk) body(chunk * grain, std::min(count, (chunk + 1) * grain));
#else
  std::atomic<int64_t> next{0};
  Pool::run(static_cast<int>(std::min<int64_t>(threads, chunks)), [&] {
    for (int64_t chunk; (chunk = next++) < chunks;) body(chunk * grain, std::min(count, (chunk + 1) * grain));
  });
#endif
}

}  // namespace fitmesh
