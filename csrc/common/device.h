// Marks maths that is written once and compiled for both the CPU and CUDA.
#pragma once

#if defined(__CUDACC__)
#define FITMESH_HD __host__ __device__ __forceinline__
#elif defined(_MSC_VER)
#define FITMESH_HD __forceinline
#else
#define FITMESH_HD inline __attribute__((always_inline))
#endif
