// Runs code with the widest vector instructions that this CPU has.
#pragma once

#include "common/parallel.h"

namespace fitmesh {

#if defined(__x86_64__) && !defined(__clang__)
// `flatten` inlines all that `body` calls, so all of it is compiled for AVX2. Clang inlines only one level, and
// would then return vectors between functions that disagree on their registers.
template <class Body>
__attribute__((target("avx2,fma"), flatten)) void run_avx2(const Body& body) {
  body();
}
#endif

template <class Body>
void run_widest(const Body& body) {
#if defined(__x86_64__) && !defined(__clang__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return run_avx2(body);
#endif
  body();
}

// Calls item(i) for each i in [0, count).
template <class Item>
void for_each(int64_t count, int64_t grain, int threads, const Item& shared) {
  parallel_for(count, grain, threads, [&](int64_t begin, int64_t end) {
    run_widest([&] {
      const Item item = shared;  // No store can change a copy, so its pointers stay in registers.
      for (int64_t i = begin; i < end; ++i) item(i);
    });
  });
}

}  // namespace fitmesh
