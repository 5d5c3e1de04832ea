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
  Launcher(const Call& call, Arguments& in) : call_(call), scratch_(in.next<Padded>(kLanes + kLanes * kLanes)) {}

  template <class Item>
  void each(int64_t count, const Item& item, int64_t = 0) const {
    launch(call_, count, item);
  }

  template <class Item>
  void sum(int64_t count, const Item& item) const {
    const int64_t threads = count < kLanes * kLanes ? count : kLanes * kLanes, lanes = int64_t(std::sqrt(double(threads)));
    launch(call_, threads, StridedSum<Item>{item, count, threads, scratch_ + kLanes});
    launch(call_, lanes, StridedSum<Stored>{{scratch_ + kLanes}, threads, lanes, scratch_});
    launch(call_, 1, LastSum<Item>{item, lanes, scratch_});
  }

 private:
  const Call& call_;
  Padded* scratch_;
};

}  // namespace fitmesh::fit

FITMESH_ENTRY(fitmesh::fit::run_kernel<fitmesh::fit::Launcher>)
