// Launches a functor as a CUDA kernel. Without nvcc, the same __global__ function runs through emulation.h.
#pragma once

#include "common/array.h"
#include "common/device.h"

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#else
#include "common/emulation.h"
#endif

namespace fitmesh {

constexpr int kBlockSize = 128;  // Small blocks keep a GPU full although an SVD needs many registers.

template <class Kernel>
__global__ void __launch_bounds__(kBlockSize) for_each_thread(int64_t count, Kernel kernel) {
  const int64_t item = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (item < count) kernel(item);
}

// Runs kernel(i) for each i in [0, count), on the given device and stream. It does not wait for the GPU.
template <class Kernel>
void launch([[maybe_unused]] const Launch& on, int64_t count, const Kernel& kernel) {
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>((count + kBlockSize - 1) / kBlockSize);
#if defined(__CUDACC__)
  cudaError_t status = cudaSetDevice(on.device);
  if (status == cudaSuccess) {
    for_each_thread<<<blocks, kBlockSize, 0, reinterpret_cast<cudaStream_t>(on.stream)>>>(count, kernel);
    status = cudaGetLastError();
  }
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
#else
  emulate_grid(blocks, kBlockSize, [&] { for_each_thread(count, kernel); });
#endif
}

struct DoNothing {
  FITMESH_HD void operator()(int64_t) const {}
};

// Throws if this build cannot launch on the device, because the driver is too old, say.
inline void probe(Launch on) { launch(on, 1, DoNothing{}); }

}  // namespace fitmesh
