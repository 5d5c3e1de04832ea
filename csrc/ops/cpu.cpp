// Runs the kernels on a CPU, on threads and SIMD packs. It is compiled once for each instruction set.
#include <memory>
#include <vector>

#include "common/parallel.h"
#include "ops/kernels.h"
#include "ops/pack.h"

namespace fitmesh {

template <class T>
using WidePack = Pack<T, FITMESH_VECTOR_BYTES, 2>;
// Gathers are bound by memory and batches are often of 8, so more than 32 bytes of meshes gain nothing.
template <class T>
using BatchPack = Pack<T, (FITMESH_VECTOR_BYTES < 32 ? FITMESH_VECTOR_BYTES : 32), 1>;

constexpr int64_t kGrain = 512;       // Items a task: a multiple of every tile, and tens of microseconds of work.
constexpr int64_t kMeshesForLanes = 3;  // From here on, a mesh a lane pays for interleaving the arrays.

// The loops of a grid over `rows` meshes, or groups of meshes.
template <class Real>
struct Loops {
  int64_t rows, length;
  int threads;

  // Calls body(row, begin, end). A run never crosses from one row into the next.
  template <class Body>
  void for_each_run(const Body& body) const {
    const int64_t runs = (length + kGrain - 1) / kGrain;
    parallel_for(rows * runs, std::max<int64_t>(1, kGrain / length), threads, [&](int64_t first, int64_t last) {
      for (int64_t run = first; run < last; ++run) {
        body(run / runs, run % runs * kGrain, std::min(length, (run % runs + 1) * kGrain));
      }
    });
  }

  template <class Kernel>
  void for_each(const Kernel& kernel) const {
    for_each_run([&](int64_t row, int64_t begin, int64_t end) {
      const Kernel local = kernel;  // No store can alias a copy, so its pointers stay in registers.
      for (int64_t i = begin, base = row * length; i < end; ++i) local(base, i);
    });
  }

  template <class Kernel>
  void for_each_tile(const Kernel& kernel) const {
    using Run = Tile<WidePack<ScalarOf<Real>>, Real>;
    for_each_run([&](int64_t row, int64_t begin, int64_t end) {
      const Kernel local = kernel;
      for (int64_t i = begin; i < end; i += Run::capacity) {
        local(Run{row * length, i, static_cast<int>(std::min<int64_t>(Run::capacity, end - i))});
      }
    });
  }
};

template <class T>
struct PlainGrid : ScalarGrid<T>, Loops<T> {
  explicit PlainGrid(const Call& call)
      : ScalarGrid<T>(call), Loops<T>{call.batch, call.count, static_cast<int>(call.workers)} {}
};

// One mesh of the batch in each lane, so that one index fetches a vertex of them all. Arrays are interleaved into
// copies on the way in and taken apart by finish(). Spare lanes repeat the last mesh.
template <class T>
class LaneGrid : public Loops<BatchPack<T>> {
 public:
  using Real = BatchPack<T>;
  int64_t batch, count;
  Arguments arguments;

  explicit LaneGrid(const Call& call)
      : Loops<Real>{(call.batch + kLanes - 1) / kLanes, call.count, static_cast<int>(call.workers)},
        batch(call.batch), count(call.count), arguments(call) {}

  template <class Element>
  Element* input() {
    const Field& field = add_field(sizeof(Element) / sizeof(Real), false);
    this->for_each_run([&](int64_t row, int64_t begin, int64_t end) { copy<true>(field, row, begin, end); });
    return reinterpret_cast<Element*>(field.packs.get());
  }
  template <class Element>
  Element* output() { return reinterpret_cast<Element*>(add_field(sizeof(Element) / sizeof(Real), true).packs.get()); }
  template <class Element>
  Element* temporary() {
    return reinterpret_cast<Element*>(add_field(sizeof(Element) / sizeof(Real), false).packs.get());
  }

  void finish() {
    this->for_each_run([&](int64_t row, int64_t begin, int64_t end) {
      for (const Field& field : fields_) {
        if (field.is_output) copy<false>(field, row, begin, end);
      }
    });
  }

 private:
  static constexpr int kLanes = sizeof(Real) / sizeof(T);

  struct Field {
    T* array;
    int64_t width;  // Numbers an item
    bool is_output;
    std::unique_ptr<Real[]> packs;
  };
  std::vector<Field> fields_;

  const Field& add_field(int64_t width, bool is_output) {
    T* array = arguments.next<T>(batch * count * width);
    fields_.push_back({array, width, is_output, std::unique_ptr<Real[]>(new Real[this->rows * count * width])});
    return fields_.back();
  }

  template <bool IntoPacks>
  void copy(const Field& field, int64_t row, int64_t begin, int64_t end) const {
    T* meshes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      meshes[lane] = field.array + (std::min(row * kLanes + lane, batch - 1) * count + begin) * field.width;
    }
    Real* packs = field.packs.get() + (row * count + begin) * field.width;
    interleave<IntoPacks>(meshes, packs, (end - begin) * field.width);
  }
};

template <class T>
struct Cpu {
  const Call& call;

  template <class Op>
  void on_items(const Op& op) {
    PlainGrid<T> grid(call);
    if (call.batch * call.count > 0) op(grid);
  }
  template <class Op>
  void on_meshes(const Op& op) {
    if (call.batch < kMeshesForLanes || call.count == 0) return on_items(op);
    LaneGrid<T> grid(call);
    op(grid);
    grid.finish();
  }
};

}  // namespace fitmesh

FITMESH_ENTRY(fitmesh::run<fitmesh::Cpu>)
