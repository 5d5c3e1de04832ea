// Launches a functor as a CUDA kernel. Without nvcc, the same __global__ function runs through emulation.h.
#pragma once

#include <cstring>
#include <new>

#include "common/array.h"
#include "common/device.h"

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#else
#include "common/emulation.h"
#endif

namespace fitmesh {

constexpr int kBlockSize = 128;  // Small blocks keep a GPU full although an SVD needs many registers.

#if defined(__CUDACC__)
// Python sees a full GPU as a MemoryError.
inline void checked(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else the next launch would report it again.
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw std::runtime_error(cudaGetErrorString(status));
}
#endif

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
  checked(cudaSetDevice(on.device));
  for_each_thread<<<blocks, kBlockSize, 0, reinterpret_cast<cudaStream_t>(on.stream)>>>(count, kernel);
  checked(cudaGetLastError());
#else
  emulate_grid(blocks, kBlockSize, [&] { for_each_thread(count, kernel); });
#endif
}

// The same for a kernel whose threads wait for each other. The emulation calls it once for each block.
template <class Argument>
void launch_blocks([[maybe_unused]] const Launch& on, size_t blocks, [[maybe_unused]] int threads, void (*kernel)(Argument), Argument argument) {
#if defined(__CUDACC__)
  void* arguments[] = {&argument};
  checked(cudaSetDevice(on.device));
  checked(cudaLaunchKernel(kernel, dim3(unsigned(blocks)), dim3(threads), arguments, 0, reinterpret_cast<cudaStream_t>(on.stream)));
#else
  emulate_grid(unsigned(blocks), 1, [&] { kernel(argument); });
#endif
}

// Bytes on the launch's device. `copy` goes either way, after what the stream was given before, and waits until it is done.
struct DeviceMemory {
  char* base = nullptr;

  DeviceMemory(const DeviceMemory&) = delete;
#if defined(__CUDACC__)
  cudaStream_t stream;

  DeviceMemory(const Launch& on, size_t bytes) : stream(reinterpret_cast<cudaStream_t>(on.stream)) {
    checked(cudaSetDevice(on.device)), checked(cudaMalloc(&base, bytes));
  }
  ~DeviceMemory() { cudaFree(base); }

  void copy(char* to, const char* from, size_t bytes) const {
    checked(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)), checked(cudaStreamSynchronize(stream));
  }
#else
  // These bytes are NaNs, so that reading what was never written shows.
  DeviceMemory(const Launch&, size_t bytes) : base(new char[bytes]) { std::memset(base, 0xFF, bytes); }
  ~DeviceMemory() { delete[] base; }

  void copy(char* to, const char* from, size_t bytes) const { std::memcpy(to, from, bytes); }
#endif
};

struct DoNothing {
  FITMESH_HD void operator()(int64_t) const {}
};

// Throws if this build cannot launch on the device, because the driver is too old, say.
inline void probe(Launch on) { launch(on, 1, DoNothing{}); }

}  // namespace fitmesh
