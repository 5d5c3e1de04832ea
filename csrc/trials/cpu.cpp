// The CPU launcher of kernels.h: one thread a trial, with the widest vector instructions.
#include "fit/cpu_search.h"
#include "fit/nearest_rows.h"
#include "trials/kernels.h"
#include "trials/steps.h"

namespace fitmesh::fit {

// The team of team.h that is one thread.
struct Alone {
  // No store can change a copy of the item, so its pointers stay in registers.
  template <class Item>
  FITMESH_HD void each(int32_t count, const Item item) const {
    for (int32_t i = 0; i < count; ++i) item(i);
  }

  template <class Value, class Item, class Operation>
  FITMESH_HD Value reduce(int32_t count, Value value, const Item item, const Operation& operation) const {
    for (int32_t i = 0; i < count; ++i) value = operation(value, item(i));
    return value;
  }

  template <class Item>
  FITMESH_HD void scatter(int32_t count, const Item item) const {
    for (int32_t i = 0; i < count; ++i) item(i, [](int32_t) { return true; });
  }

  void search(int32_t count, const Nearest& search, const int32_t* order) const { search_on_cpu(search, count, 1, order); }

  // Each distance serves both ways.
  FITMESH_OUT_OF_LINE void pair(const MutualNearest& n) const {
    run_widest([&] { Descriptors(n.columns, n.column_count, n.width).nearest<true>(n.rows, n.row_count, n.forth, n.back); });
  }
};

struct Launcher {
  Launch on;

  // Calls body(work, team) on this thread. Its room is kept between calls, since fresh pages cost as much as a step.
  template <class Work, class Job, class Body>
  static void alone(const Job& job, const Body& body) {
    std::vector<char>& bytes = kept();
    bytes.resize(std::max(bytes.size(), room_for<Work>(job) + Room::kAlignment));
    run_widest([&] {
      Room room{bytes.data() + -reinterpret_cast<uintptr_t>(bytes.data()) % Room::kAlignment};
      Work work(job, room);
      body(work, Alone{});
    });
  }

  template <class Work>
  void run(const std::vector<typename Work::Job>& jobs) const {
    parallel_for(jobs.size(), 1, on.threads, [&](int64_t i, int64_t) { alone<Work>(jobs[i], [](Work& work, Alone team) { work(team); }); });
  }

  static std::vector<char>& kept() {
    static thread_local std::vector<char> bytes;
    return bytes;
  }
};

}  // namespace fitmesh::fit

FITMESH_KERNELS(module) {
  fitmesh::fit::bind_trials<fitmesh::fit::Launcher>(module);
  fitmesh::fit::bind_steps<fitmesh::fit::Launcher>(module);
}
