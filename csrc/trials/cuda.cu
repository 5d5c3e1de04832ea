// The CUDA launcher of kernels.h: one block a trial. A batch's arrays go to the GPU in one copy, and come back in one.
#define FITMESH_AS_CUDA

#include <map>

#include "common/launch.h"
#include "trials/kernels.h"

namespace fitmesh::fit {

// The team of team.h that is a block. Its emulation is smaller, since each thread of a scatter goes through all items.
struct ThreadBlock {
  static constexpr int kSize = kOnGpu ? 256 : 8, kWarp = kOnGpu ? 32 : 4, kWarps = kSize / kWarp;

  Row* shared;  // Room for one value of each thread.

  // Calls body(thread) on all threads, and waits for them.
  template <class Body>
  FITMESH_HD static void together(const Body& body) {
#if defined(__CUDA_ARCH__)
    body(int(threadIdx.x));
    __syncthreads();
#else
    for (int thread = kSize; thread-- > 0;) body(thread);
#endif
  }

  template <class Item>
  FITMESH_HD void each(int32_t count, const Item& item) const {
    together([&](int thread) {
      for (int32_t i = thread; i < count; i += kSize) item(i);
    });
  }

  template <class Value, class Item, class Operation>
  FITMESH_HD Value reduce(int32_t count, Value zero, const Item& item, const Operation& operation) const {
    static_assert(sizeof(Value) <= sizeof(Row), "a value must fit its room");
    Value *values = reinterpret_cast<Value*>(shared), result = zero;
    together([&](int thread) {
      Value value = zero;
      for (int32_t i = thread; i < count; i += kSize) value = operation(value, item(i));
      values[thread] = value;
    });
    for (int half = kSize / 2; half; half /= 2) each(half, [&](int32_t i) { values[i] = operation(values[i], values[i + half]); });
    together([&](int) { result = values[0]; });
    return result;
  }

  // Consecutive keys go to different warps, as the threads of one warp would take turns.
  template <class Item>
  FITMESH_HD void scatter(int32_t count, const Item& item) const {
    together([&](int thread) {
      const uint32_t own = thread % kWarp * kWarps + thread / kWarp;
      for (int32_t i = 0; i < count; ++i) item(i, [own](int32_t key) { return uint32_t(key) % kSize == own; });
    });
  }

  FITMESH_HD void search(int32_t count, const Nearest& search, const int32_t* order) const {
    each(count, [&](int32_t i) { search(order ? order[i] : i); });
  }

  FITMESH_HD void pair(const MutualNearest& nearest) const { each(nearest.row_count + nearest.column_count, nearest); }
};

template <class Job>
struct Trial {
  Job job;
  char* room;
};

template <class Work>
__global__ void __launch_bounds__(ThreadBlock::kSize, 1) for_each_trial(const Trial<typename Work::Job>* trials) {
  __shared__ Row shared[ThreadBlock::kSize];
  Room room{trials[blockIdx.x].room};
  Work(trials[blockIdx.x].job, room)(ThreadBlock{shared});
}

// Where a batch's arrays lie in one block of memory. An array that several jobs read lies there once.
class Layout {
 public:
  explicit Layout(size_t first) : size_(first) {}

  size_t size() const { return size_; }

  // Gives a place to each of a record's inputs, or to each of its outputs.
  template <class Job>
  void add(Job& job, bool outputs) {
    arrays_of(job, [&](auto& array, Span span, bool is_output) {
      if (is_output == outputs && offsets_.emplace(span, size_).second) size_ += aligned(span.second);
    });
  }

  // Copies a record's arrays into `staged`, and points it at their places from `base`.
  template <class Job>
  void stage(Job& job, char* staged, char* base) {
    arrays_of(job, [&](auto& array, Span span, bool) {
      if (copied_.emplace(span, true).second) std::copy_n(span.first, span.second, staged + offsets_[span]);
      array.data = reinterpret_cast<decltype(array.data)>(base + offsets_[span]);
    });
  }

  template <class Job>
  void fetch(Job& job, const char* staged) {
    arrays_of(job, [&](auto&, Span span, bool is_output) {
      if (is_output) std::copy_n(staged + offsets_[span], span.second, const_cast<char*>(span.first));
    });
  }

  static size_t aligned(size_t bytes) { return (bytes + Room::kAlignment - 1) / Room::kAlignment * Room::kAlignment; }

 private:
  using Span = std::pair<const char*, size_t>;
  size_t size_;
  std::map<Span, size_t> offsets_;
  std::map<Span, bool> copied_;

  template <class Scalar, int... Shape, class Visit>
  static void arrays_of(Array<Scalar, Shape...>& array, const Visit& visit) {
    visit(array, Span{reinterpret_cast<const char*>(array.data), array.size * array.width * sizeof(Scalar)}, !std::is_const_v<Scalar>);
  }

  template <class Field, class Visit>
  static void arrays_of([[maybe_unused]] Field& field, [[maybe_unused]] const Visit& visit) {
    if constexpr (std::is_base_of_v<Record, Field>) field.fields([&](const char*, auto& inner) { arrays_of(inner, visit); });
  }
};

struct Launcher {
  Launch on;

  // The GPU's memory holds the trials, the inputs, the outputs and each trial's room, in that order.
  template <class Work>
  void run(std::vector<typename Work::Job>& jobs) const {
    using Staged = Trial<typename Work::Job>;
    if (jobs.empty()) return;
    Layout layout(Layout::aligned(jobs.size() * sizeof(Staged)));
    for (auto& job : jobs) layout.add(job, false);
    const size_t outputs = layout.size();
    for (auto& job : jobs) layout.add(job, true);
    std::vector<size_t> rooms{layout.size()};
    for (const auto& job : jobs) rooms.push_back(rooms.back() + room_for<Work>(job));

    const DeviceMemory memory(on, rooms.back());
    std::vector<char> staged(layout.size());
    for (size_t i = 0; i < jobs.size(); ++i) {
      Staged trial{jobs[i], memory.base + rooms[i]};
      layout.stage(trial.job, staged.data(), memory.base);
      std::memcpy(staged.data() + i * sizeof(Staged), &trial, sizeof(Staged));
    }
    memory.copy(memory.base, staged.data(), staged.size());
    launch_blocks(on, jobs.size(), ThreadBlock::kSize, for_each_trial<Work>, reinterpret_cast<const Staged*>(memory.base));
    memory.copy(staged.data() + outputs, memory.base + outputs, staged.size() - outputs);
    for (auto& job : jobs) layout.fetch(job, staged.data());
  }
};

}  // namespace fitmesh::fit

FITMESH_KERNELS(module) {
  fitmesh::bind(module, "probe", fitmesh::probe);
  fitmesh::fit::bind_trials<fitmesh::fit::Launcher>(module);
}
