// Marks maths that is written once and compiled for both the CPU and CUDA.
#pragma once

#if defined(__CUDACC__)
#define FITMESH_HD __host__ __device__ __forceinline__
#else
#define FITMESH_HD inline __attribute__((always_inline))
#endif

// For a long routine with several callers: one copy on the CPU, and no unrolling, keep the build quick.
#if defined(__CUDACC__)
#define FITMESH_OUT_OF_LINE FITMESH_HD
#define FITMESH_KEEP_LOOP
#define FITMESH_UNROLL(count)
#define FITMESH_SIMD
#else
#define FITMESH_OUT_OF_LINE __attribute__((noinline))
#define FITMESH_PRAGMA(text) _Pragma(#text)
#define FITMESH_UNROLL(count) FITMESH_PRAGMA(GCC unroll count)
#define FITMESH_KEEP_LOOP FITMESH_UNROLL(1)
#define FITMESH_SIMD _Pragma("omp simd")
#endif

namespace fitmesh {

// Asks a CPU for the cache lines of `Count` elements, which may lie past their array's end. A GPU needs no such hint.
template <int Count = 1, class Element>
FITMESH_HD void prefetch([[maybe_unused]] const Element* first) {
#if !defined(__CUDACC__)
  const char* bytes = reinterpret_cast<const char*>(first);
  for (unsigned at = 0; at < Count * sizeof(Element); at += 64) __builtin_prefetch(bytes + at);
#endif
}

}  // namespace fitmesh
