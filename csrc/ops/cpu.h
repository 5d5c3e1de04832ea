// Runs the kernels on a CPU, on threads and SIMD packs. The build defines FITMESH_VECTOR_BYTES.
#pragma once

#include <vector>

#include "common/parallel.h"
#include "ops/pack.h"
#include "ops/workspace.h"

namespace fitmesh {

template <class T, int Registers = 2>
using WidePack = Pack<T, FITMESH_VECTOR_BYTES, Registers>;
// Gathers are bound by memory and batches are often of 8, so more than 32 bytes of meshes gain nothing.
template <class T>
using BatchPack = Pack<T, (FITMESH_VECTOR_BYTES < 32 ? FITMESH_VECTOR_BYTES : 32), 1>;

constexpr int64_t kRun = 128;           // Items at a time: a multiple of every tile, and small enough for the L1 cache
constexpr int64_t kTask = 512;          // The fewest items for a thread: over ten microseconds of work
constexpr int64_t kMeshesForLanes = 3;  // From here on, a mesh a lane pays for interleaving the arrays.

// The items begin : end of one mesh, or of one group of meshes.
struct Run {
  int64_t row, begin, end;
};

// Out of line and on a copy of the kernel, which no store can alias, so that the kernel has the registers to itself.
template <class Kernel>
FITMESH_OUT_OF_LINE void run_items(const Kernel kernel, const Item first, int64_t size) {
  for (int64_t i = 0; i < size; ++i) kernel(Item{first.mesh, first.vertex + i, first.own + i});
}

template <class Real, int Registers, class Kernel>
FITMESH_OUT_OF_LINE void run_tiles(const Kernel kernel, const Item first, int64_t size) {
  using Full = Tile<WidePack<ScalarOf<Real>, Registers>, Real, WidePack<ScalarOf<Real>, 1>>;
  for (int64_t i = 0; i < size; i += Full::capacity) {
    const int filled = static_cast<int>(std::min<int64_t>(Full::capacity, size - i));
    kernel(Full{{first.mesh, first.vertex + i, first.own + i}, filled});
  }
}

// The loops of a grid. Grid::open readies a run and says where its own elements lie; Grid::close sees it afterwards.
template <class Grid, class Real>
struct Loops {
  int64_t rows, length;
  int threads;

  template <class Body>
  void for_each_run(const Body& body) const {
    const int64_t runs = (length + kRun - 1) / kRun;
    // One stretch for each thread, so that the next loop finds most of what it gathers in that core's cache.
    const int64_t share = std::max(kTask / std::min(kRun, length), (rows * runs + threads - 1) / threads);
    parallel_for(rows * runs, share, threads, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        body(Run{i / runs, i % runs * kRun, std::min(length, (i % runs + 1) * kRun)});
      }
    });
  }

  template <class... Kernels>
  void for_each(const Kernels&... kernels) {
    for_each_first_item([&](Item first, int64_t size) { (run_items(kernels, first, size), ...); });
  }

  template <int Registers = 2, class Kernel>
  void for_each_tile(const Kernel& kernel) {
    for_each_first_item([&](Item first, int64_t size) { run_tiles<Real, Registers>(kernel, first, size); });
  }

 private:
  template <class Body>
  void for_each_first_item(const Body& body) {
    Grid& grid = static_cast<Grid&>(*this);
    for_each_run([&](Run run) {
      const int64_t own = grid.open(run);
      body(Item{run.row * length, run.begin, own}, run.end - run.begin);
      grid.close(run, own);
    });
    grid.end_loop();
  }
};

template <class T>
struct PlainGrid : ScalarGrid<T>, Loops<PlainGrid<T>, T> {
  PlainGrid(int64_t batch, int64_t count, int threads) : ScalarGrid<T>{batch, count}, Loops<PlainGrid, T>{batch, count, threads} {}
  int64_t open(Run run) const { return run.row * this->count + run.begin; }
  void close(Run, int64_t) const {}
  void end_loop() const {}
};

// One mesh of the batch in each lane, so that one index fetches a vertex of them all. What kernels gather from is
// interleaved whole; the rest passes through one run's buffer for each thread. Spare lanes repeat the last mesh.
template <class T>
class LaneGrid : public Loops<LaneGrid<T>, BatchPack<T>> {
 public:
  using Real = BatchPack<T>;
  int64_t batch, count;

  LaneGrid(int64_t batch, int64_t count, int threads)
      : Loops<LaneGrid, Real>{(batch + kLanes - 1) / kLanes, count, threads}, batch(batch), count(count) {}

  template <class Element>
  const Element* input(const T* array) { return reinterpret_cast<Element*>(buffered(inputs_, array, sizeof(Element))); }
  template <class Element>
  const Element* whole_input(const T* array) { return reinterpret_cast<Element*>(interleaved(array, sizeof(Element))); }
  template <class Element>
  Element* output(T* array) { return reinterpret_cast<Element*>(buffered(outputs_, array, sizeof(Element))); }
  template <class Element>
  Element* temporary(T* array) { return reinterpret_cast<Element*>(field_of(array, sizeof(Element), this->rows * count).packs); }

  int64_t open(Run run) const {
    const int64_t own = thread_number() * kRun;
    for (const Field& field : inputs_) copy<true>(field, run, own);
    return own;
  }
  void close(Run run, int64_t own) const {
    for (const Field& field : outputs_) copy<false>(field, run, own);
  }
  void end_loop() { inputs_.clear(), outputs_.clear(); }

 private:
  static constexpr int kLanes = sizeof(Real) / sizeof(T);

  struct Field {
    T* array;
    Real* packs;
    int64_t width;  // Numbers an item
  };
  std::vector<Field> inputs_, outputs_;
  Workspace workspace_;

  Field field_of(const T* array, int64_t item_bytes, int64_t items) {
    const int64_t width = item_bytes / sizeof(Real);
    return {const_cast<T*>(array), static_cast<Real*>(workspace_.take(items * item_bytes)), width};  // Only outputs are written.
  }

  Real* buffered(std::vector<Field>& fields, const T* array, int64_t item_bytes) {
    return fields.emplace_back(field_of(array, item_bytes, this->threads * kRun)).packs;
  }

  Real* interleaved(const T* array, int64_t item_bytes) {
    const Field field = field_of(array, item_bytes, this->rows * count);
    this->for_each_run([&](Run run) { copy<true>(field, run, run.row * count + run.begin); });
    return field.packs;
  }

  template <bool IntoPacks>
  FITMESH_OUT_OF_LINE void copy(const Field& field, Run run, int64_t place) const {
    T* meshes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      meshes[lane] = field.array + (std::min(run.row * kLanes + lane, batch - 1) * count + run.begin) * field.width;
    }
    interleave<IntoPacks>(meshes, field.packs + place * field.width, (run.end - run.begin) * field.width);
  }
};

struct Cpu : Launch {
  template <class T, class Op>
  void on_items(int64_t count, const Op& op) const { plainly<T>(1, count, op); }

  template <class T, class Op>
  void on_meshes(int64_t total, int64_t count, const Op& op) const {
    const int64_t batch = count ? total / count : 0;
    if (batch < kMeshesForLanes) return plainly<T>(batch, count, op);
    LaneGrid<T> grid(batch, count, threads);
    op(grid);
  }

  template <class T, class Op>
  void plainly(int64_t batch, int64_t count, const Op& op) const {
    PlainGrid<T> grid(batch, count, threads);
    if (count) op(grid);
  }
};

}  // namespace fitmesh
