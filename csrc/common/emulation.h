// Just enough of CUDA to run a __global__ function on the host, which tests its maths and indexing without a GPU.
// Threads run one after another, so only a kernel that runs its block's threads by itself may use shared memory.
#pragma once

#define __global__
#define __shared__
#define __launch_bounds__(...)

namespace fitmesh {

struct Dimension {
  unsigned x;
};
inline thread_local Dimension blockIdx, blockDim, threadIdx;

// Runs backwards, so that a kernel that relies on the order of its threads fails here as it would on a GPU.
template <class Thread>
void emulate_grid(unsigned blocks, unsigned block_size, const Thread& thread) {
  blockDim.x = block_size;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (threadIdx.x = block_size; threadIdx.x-- > 0;) thread();
  }
}

}  // namespace fitmesh
