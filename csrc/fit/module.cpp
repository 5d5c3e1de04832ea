// fitmesh._fit: the hot loops of a fit. The Python callers own the arrays and have checked the indices.
#include "fit/arrays.h"

NB_MODULE(_fit, module) {
  fitmesh::bind_search(module);
  fitmesh::bind_geodesics(module);
  fitmesh::bind_solvers(module);
}
