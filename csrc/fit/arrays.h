// Array arguments of the CPU bindings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace fitmesh {

namespace nb = nanobind;

template <class T>
using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <class T>
using Out = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

// Every array is declared with this: a conversion would silently write into a copy.
inline auto exact(const char* name) { return nb::arg(name).noconvert(); }

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_search(nb::module_& module);
void bind_rigid_icp(nb::module_& module);
void bind_crossings(nb::module_& module);
void bind_topology(nb::module_& module);
void bind_measures(nb::module_& module);
void bind_patches(nb::module_& module);
void bind_geodesics(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_costs(nb::module_& module);
void bind_arap(nb::module_& module);

}  // namespace fitmesh
