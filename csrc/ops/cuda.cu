// Runs the kernels on a GPU: one thread an item, on scalars.
#include "common/launch.h"
#include "ops/kernels.h"

namespace fitmesh {

template <class Kernel>
struct OnItem {
  Kernel kernel;
  int64_t count;
  FITMESH_HD void operator()(int64_t i) const { kernel(i - i % count, i % count); }
};

template <class T, class Kernel>
struct OnTile {
  Kernel kernel;
  int64_t count;
  FITMESH_HD void operator()(int64_t i) const { kernel(Tile<T, T>{i - i % count, i % count, 1}); }
};

template <class T>
struct CudaGrid : ScalarGrid<T> {
  const Call& call;

  explicit CudaGrid(const Call& call) : ScalarGrid<T>(call), call(call) {}
  template <class Kernel>
  void for_each(const Kernel& kernel) { launch(call, call.batch * call.count, OnItem<Kernel>{kernel, call.count}); }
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
