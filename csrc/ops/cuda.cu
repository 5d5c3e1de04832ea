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
  Launch on;

  template <class... Kernels>
  void for_each(const Kernels&... kernels) {
    launch(on, this->batch * this->count, OnItem<Kernels...>{kernels..., this->count});
  }
  template <int Registers = 1, class Kernel>
  void for_each_tile(const Kernel& kernel) {
    launch(on, this->batch * this->count, OnTile<T, Kernel>{kernel, this->count});
  }
};

struct Cuda : Launch {
  template <class T, class Op>
  void on_items(int64_t count, const Op& op) const { on_meshes<T>(count, count, op); }

  template <class T, class Op>
  void on_meshes(int64_t total, int64_t count, const Op& op) const {
    CudaGrid<T> grid{{count ? total / count : 0, count}, *this};
    op(grid);
  }
};

}  // namespace fitmesh

FITMESH_KERNELS(module) {
  fitmesh::bind(module, "probe", fitmesh::probe);
  fitmesh::bind_ops<fitmesh::Cuda>(module);
}
