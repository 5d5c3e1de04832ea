// How Python reaches a kernel library. Each library exports one C function, so it links neither Python nor
// libtorch, and the CPU, CUDA and emulated builds of a kernel are all called the same way (fitmesh/ops/library.py).
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace fitmesh {

// One call of a kernel. The caller owns every array, and they are all contiguous.
struct Call {
  int64_t batch;        // The kernel runs on batch x count items.
  int64_t count;
  int64_t scalar_size;  // 4 for float, 8 for double
  int64_t workers;      // CPU threads, or the number of the CUDA device
  int64_t stream;       // A cudaStream_t
  int64_t array_count;

  struct Array {
    int64_t address;
    int64_t bytes;
  };
  const Array& array(int64_t i) const { return reinterpret_cast<const Array*>(this + 1)[i]; }  // They follow it.
};

// Hands out a call's arrays in order, and refuses one that is too short.
class Arguments {
 public:
  explicit Arguments(const Call& call) : call_(call) {}

  template <class Element>
  Element* next(int64_t at_least = 0) {
    if (size_of_next<Element>() < at_least) throw std::invalid_argument("an array is too short");
    return reinterpret_cast<Element*>(call_.array(taken_++).address);
  }

  template <class Element>
  int64_t size_of_next() const {
    if (taken_ >= call_.array_count) throw std::invalid_argument("an array is missing");
    return call_.array(taken_).bytes / static_cast<int64_t>(sizeof(Element));
  }

 private:
  const Call& call_;
  int64_t taken_ = 0;
};

// Null if `body` returns, else what it threw.
template <class Body>
const char* error_of(const Body& body) {
  static thread_local char message[256];
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof(message), "%s", error.what());
    return message;
  }
}

}  // namespace fitmesh

#if defined(_WIN32)
#define FITMESH_EXPORT extern "C" __declspec(dllexport)
#else
#define FITMESH_EXPORT extern "C" __attribute__((visibility("default")))
#endif

// Exports `void run(const std::string& kernel, const Call& call)` as the library's entry.
#define FITMESH_ENTRY(run)                                                            \
  FITMESH_EXPORT const char* fitmesh_run(const char* kernel, const fitmesh::Call* call) { \
    return fitmesh::error_of([&] { run(kernel, *call); });                            \
  }
