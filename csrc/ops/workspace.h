#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace fitmesh {

// Working memory that outlives a call, because touching fresh pages costs more than the normals do.
class Workspace {
 public:
  ~Workspace() {
    size_t total = 0;
    for (const Block& block : blocks()) total += block.bytes;
    if (total > kKeptBytes) blocks().clear();
  }

  void* take(size_t bytes) {
    if (taken_ == blocks().size()) blocks().emplace_back();
    Block& block = blocks()[taken_++];
    if (block.bytes < bytes) block = {std::unique_ptr<Line[]>(new Line[bytes / sizeof(Line) + 1]), bytes};
    return block.lines.get();
  }

 private:
  static constexpr size_t kKeptBytes = 64 << 20;  // For each calling thread

  struct alignas(64) Line {
    char bytes[64];
  };
  struct Block {
    std::unique_ptr<Line[]> lines;
    size_t bytes;
  };
  static std::vector<Block>& blocks() {
    static thread_local std::vector<Block> kept;
    return kept;
  }
  size_t taken_ = 0;
};

}  // namespace fitmesh
