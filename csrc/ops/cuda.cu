// Runs the kernels on a GPU: one thread an item, on scalars.
#include "common/launch.h"
#include "ops/kernels.h"

namespace fitmesh {

FITMESH_HD Item item_at(int64_t i, int64_t count) { return {i - i % count, i % count, i}; }

template <class... Kernels>
struct OnItem : Kernels... {
  int64_t count;
  FITMESH_HD void operator()(int64_t i) const { (Kernels::operator()(item_at(i, count)), ...); }
};

template <class T, class Kernel>
struct OnTile {
  Kernel kernel;
  int64_t count;
  FITMESH_HD void operator()(int64_t i) const { kernel(Tile<T, T>{item_at(i, count), 1}); }
};

template <class T>
struct CudaGrid : ScalarGrid<T> {
  const Call& call;

  explicit CudaGrid(const Call& call) : ScalarGrid<T>(call), call(call) {}
  template <class... Kernels>
  void for_each(const Kernels&... kernels) {
    launch(call, call.batch * call.count, OnItem<Kernels...>{kernels..., call.count});
  }
  template <class Kernel>
  void for_each_tile(const Kernel& kernel) {
    launch(call, call.batch * call.count, OnTile<T, Kernel>{kernel, call.count});
  }
};

template <class T>
struct Cuda {
  const Call& call;

  template <class Op>
  void on_items(const Op& op) {
    CudaGrid<T> grid(call);
    op(grid);
  }
  template <class Op>
  void on_meshes(const Op& op) { on_items(op); }
};

}  // namespace fitmesh

FITMESH_ENTRY(fitmesh::run<fitmesh::Cuda>)
