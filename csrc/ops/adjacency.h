// Kernels gather over lists that are built, and checked, once (setup.cpp). That needs no atomics, so sums keep
// their order and results do not depend on the threads.
#pragma once

#include <cstdint>

namespace fitmesh {

struct Pair {
  int32_t first, second;
};

}  // namespace fitmesh
