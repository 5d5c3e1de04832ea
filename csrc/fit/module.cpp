// fitmesh._fit: the hot loops of a fit. The Python callers own the arrays and have checked the indices.
#include "fit/arrays.h"

NB_MODULE(_fit, module) {
  // Python need not free what a global still holds when it exits, and nanobind would report that as a leak.
  nanobind::set_leak_warnings(false);
  fitmesh::bind_search(module);
  fitmesh::bind_rigid_icp(module);
  fitmesh::bind_crossings(module);
  fitmesh::bind_topology(module);
  fitmesh::bind_measures(module);
  fitmesh::bind_patches(module);
  fitmesh::bind_geodesics(module);
  fitmesh::bind_graph(module);
  fitmesh::bind_costs(module);
  fitmesh::bind_arap(module);
}
