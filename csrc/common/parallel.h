// The one threading primitive. No OpenMP runtime is linked: a fit has none, and torch's wheels each bring their own.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "common/pool.h"

namespace fitmesh {

// GOMP_parallel, by which GCC starts a parallel region: work(data) runs on that many threads, with flags of 0.
using Team = void (*)(void (*work)(void*), void* data, unsigned threads, unsigned flags);
// For a call from torch, its OpenMP threads. They spin after each of its own ops, so a pool would have to fight them.
inline thread_local Team callers_team = nullptr;

inline thread_local int own_number = 0;

// Within parallel_for's body: a number below `threads` that no other running body has.
inline int thread_number() { return own_number; }

// Calls body(begin, end) on chunks of [0, count). Chunk borders depend on `grain` alone, so sums that are
// kept per chunk do not depend on the thread count. `body` must not throw.
template <class Body>
void parallel_for(int64_t count, int64_t grain, int threads, const Body& body) {
  const int64_t chunks = (count + grain - 1) / grain;
  if (threads <= 1 || chunks <= 1) {
    for (int64_t begin = 0; begin < count; begin += grain) body(begin, std::min(count, begin + grain));
    return;
  }
  std::atomic<int> joined{0};
  std::atomic<int64_t> next{0};
  auto work = [&] {
    const int outer = own_number;
    own_number = joined++;
    for (int64_t chunk; (chunk = next++) < chunks;) body(chunk * grain, std::min(count, (chunk + 1) * grain));
    own_number = outer;
  };
  if (callers_team) callers_team([](void* data) { (*static_cast<decltype(work)*>(data))(); }, &work, threads, 0);
  else Pool::run(static_cast<int>(std::min<int64_t>(threads, chunks)), std::ref(work));
}

}  // namespace fitmesh
