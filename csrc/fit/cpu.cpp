// The CPU launcher of kernels.h: chunks of items on the threads, with the widest vector instructions.
#include "fit/kernels.h"
#include "fit/widest.h"

namespace fitmesh::fit {

class Launcher {
 public:
  static constexpr int64_t kPartialSums = 1024;

  explicit Launcher(Launch on) : threads_(on.threads) {}

  Launcher summing_in(Output<float, 4> partial_sums) const {
    Launcher launcher = *this;
    launcher.scratch_ = partial_sums.exactly(kPartialSums);
    return launcher;
  }

  template <class Item>
  void each(int64_t count, const Item& item, int64_t grain = kGrain) const {
    for_each(count, grain, threads_, item);
  }

  // Partial sums belong to fixed chunks, so the total does not depend on the thread count.
  template <class Item>
  void sum(int64_t count, const Item& shared, int64_t least = kGrain) const {
    const int64_t grain = std::max(least, count / kPartialSums + 1);
    parallel_for(count, grain, threads_, [&](int64_t begin, int64_t end) {
      run_widest([&] {
        const Item item = shared;
        Padded part{};
        for (int64_t i = begin; i < end; ++i) part += item(i);
        scratch_[begin / grain] = part;
      });
    });
    Padded sum{};
    for (int64_t begin = 0; begin < count; begin += grain) sum += scratch_[begin / grain];
    shared.finish(sum);
  }

 private:
  static constexpr int64_t kGrain = 1024;
  int threads_;
  Padded* scratch_ = nullptr;
};

}  // namespace fitmesh::fit

FITMESH_KERNELS(module) { fitmesh::fit::bind_fit<fitmesh::fit::Launcher>(module); }
