// The CUDA launcher of kernels.h: one thread an item.
#define FITMESH_AS_CUDA

#include "common/launch.h"
#include "fit/kernels.h"

namespace fitmesh::fit {

constexpr int64_t kLanes = 512;  // A sum shrinks by this factor in each of its last two launches.

// Thread t adds up the items t, t + stride and so on, so that neighbouring threads read neighbouring memory.
template <class Item>
struct StridedSum {
  Item item;
  int64_t count, stride;
  Padded* sums;

  FITMESH_HD void operator()(int64_t thread) const {
    Padded sum{};
    for (int64_t i = thread; i < count; i += stride) sum += item(i);
    sums[thread] = sum;
  }
};

struct Stored {
  const Padded* values;
  FITMESH_HD Padded operator()(int64_t i) const { return values[i]; }
};

template <class Item>
struct LastSum {
  Item item;
  int64_t count;
  const Padded* sums;

  FITMESH_HD void operator()(int64_t) const {
    Padded sum{};
    for (int64_t i = 0; i < count; ++i) sum += sums[i];
    item.finish(sum);
  }
};

class Launcher {
 public:
  static constexpr int64_t kPartialSums = kLanes + kLanes * kLanes;

  explicit Launcher(Launch on) : on_(on) {}

  Launcher summing_in(Output<float, 4> partial_sums) const {
    Launcher launcher = *this;
    launcher.scratch_ = partial_sums.exactly(kPartialSums);
    return launcher;
  }

  template <class Item>
  void each(int64_t count, const Item& item, int64_t = 0) const {
    launch(on_, count, item);
  }

  template <class Item>
  void sum(int64_t count, const Item& item, int64_t = 0) const {
    const int64_t threads = count < kLanes * kLanes ? count : kLanes * kLanes, lanes = int64_t(std::sqrt(double(threads)));
    launch(on_, threads, StridedSum<Item>{item, count, threads, scratch_ + kLanes});
    launch(on_, lanes, StridedSum<Stored>{{scratch_ + kLanes}, threads, lanes, scratch_});
    launch(on_, 1, LastSum<Item>{item, lanes, scratch_});
  }

 private:
  Launch on_;
  Padded* scratch_ = nullptr;
};

}  // namespace fitmesh::fit

FITMESH_KERNELS(module) {
  fitmesh::bind(module, "probe", fitmesh::probe);
  fitmesh::fit::bind_fit<fitmesh::fit::Launcher>(module);
}
