// Binds a kernel with nanobind. Its arguments can only be given by keyword, and no array is converted or copied.
// nanobind's own ndarray reads a tensor through DLPack, which takes longer than a small kernel and refuses one that
// requires a gradient. So `Array` has a caster that asks the tensor itself, and still links no libtorch.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/array.h"
#if !defined(__CUDACC__)
#include "common/parallel.h"
#endif

namespace fitmesh {

namespace nb = nanobind;

#if defined(__CUDACC__)
constexpr bool kOnGpu = true;
#else
constexpr bool kOnGpu = false;
#endif

// A scalar type's name in torch, and its letters in Python's buffer protocol.
template <class Scalar>
struct Dtype;
template <>
struct Dtype<float> {
  static constexpr char name[] = "float32", letters[] = "f";
};
template <>
struct Dtype<double> {
  static constexpr char name[] = "float64", letters[] = "d";
};
template <>
struct Dtype<int32_t> {
  static constexpr char name[] = "int32", letters[] = "il";  // A long has 32 bits on Windows.
};
template <>
struct Dtype<bool> {
  static constexpr char name[] = "bool", letters[] = "?";
};

// Sets the array's size, if these dimensions end in its shape.
template <class Scalar, int... Shape, class Length>
bool read_shape(Array<Scalar, Shape...>& array, int64_t dimensions, const Length& length) {
  int64_t leading = dimensions - int64_t(sizeof...(Shape));
  if (leading < 0) return false;
  array.size = 1;
  for (int64_t d = 0; d < leading; ++d) array.size *= length(d);
  return ((length(leading++) == Shape) && ...);
}

template <class Scalar, int... Shape>
bool read_buffer(Array<Scalar, Shape...>& array, nb::handle given) {
  Py_buffer view;
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (std::is_const_v<Scalar> ? 0 : PyBUF_WRITABLE);
  if (PyObject_GetBuffer(given.ptr(), &view, flags)) throw nb::python_error();
  array.data = static_cast<Scalar*>(view.buf);
  const bool fits = view.itemsize == sizeof(Scalar) && std::strchr(Dtype<std::remove_const_t<Scalar>>::letters, view.format[0]) &&
                    read_shape(array, view.ndim, [&](int64_t d) { return view.shape[d]; });
  PyBuffer_Release(&view);
  return fits;
}

template <class Scalar, int... Shape>
bool read_tensor(Array<Scalar, Shape...>& array, nb::handle tensor) {
  const auto interned = [](const char* name) { return nb::handle(PyUnicode_InternFromString(name)); };
  static const nb::handle dtype = interned("dtype"), shape = interned("shape"), is_contiguous = interned("is_contiguous"),
                          is_cpu = interned("is_cpu"), data_ptr = interned("data_ptr");
  static PyObject* wanted = nullptr;  // Set apart from its declaration, since an import may let go of the GIL.
  if (!wanted) wanted = nb::getattr(nb::module_::import_("torch"), Dtype<std::remove_const_t<Scalar>>::name).release().ptr();

  if (nb::getattr(tensor, dtype).ptr() != wanted || !nb::cast<bool>(tensor.attr(is_contiguous)())) return false;
  if (!nb::cast<bool>(nb::getattr(tensor, is_cpu))) {
    if (!nb::cast<bool>(nb::getattr(tensor, "is_cuda"))) return false;
    array.device = nb::cast<int>(tensor.attr("get_device")());
  }
  array.data = reinterpret_cast<Scalar*>(nb::cast<uintptr_t>(tensor.attr(data_ptr)()));
  const auto lengths = nb::cast<nb::tuple>(nb::getattr(tensor, shape));
  return read_shape(array, lengths.size(), [&](int64_t d) { return nb::cast<int64_t>(lengths[d]); });
}

// Names an argument's arrays for later errors, and refuses those that are not on the launch's device.
template <class Scalar, int... Shape>
void admit(const char* name, Array<Scalar, Shape...>& array, int device) {
  array.name = name;
  if (array.device != device) throw std::invalid_argument(std::string(name) + " is not on the kernel's device");
}

template <class Argument>
void admit(const char*, Argument& argument, [[maybe_unused]] int device) {
  if constexpr (std::is_base_of_v<Record, Argument>) {
    argument.fields([&](const char* name, auto& array) { admit(name, array, device); });
  }
}

// Python calls the kernel with `names` as the keywords of its arguments, with those of `Launch`, and with a `Team`'s address.
template <class Device, class... Arguments, class... Names>
void bind(nb::module_& module, const char* name, void (*kernel)(Device, Arguments...), Names... names) {
  static_assert(sizeof...(Arguments) == sizeof...(Names), "each argument needs one name");
  const std::array<const char*, sizeof...(Names)> keywords{names...};
  const auto call = [kernel, keywords](Arguments... arguments, int threads, int device, int64_t stream,
                                       [[maybe_unused]] uintptr_t team) {
    if (kOnGpu == (device == kHost)) throw std::invalid_argument("these kernels were not built for that device");
    [[maybe_unused]] const char* const* keyword = keywords.data();
    (admit(*keyword++, arguments, device), ...);
#if !defined(__CUDACC__)
    callers_team = reinterpret_cast<Team>(team);
#endif
    kernel(Device{Launch{std::max(threads, 1), device, stream}}, arguments...);
  };
  module.def(name, call, nb::kw_only(), nb::arg(names)..., nb::arg("threads") = 1, nb::arg("device") = kHost,
             nb::arg("stream") = 0, nb::arg("team") = 0, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace fitmesh

namespace nanobind::detail {

template <class Scalar, int... Shape>
struct type_caster<fitmesh::Array<Scalar, Shape...>> {
  using Array = fitmesh::Array<Scalar, Shape...>;
  NB_TYPE_CASTER(Array, const_name<std::is_const_v<Scalar>>("Input[", "Output[") +
                            const_name(fitmesh::Dtype<std::remove_const_t<Scalar>>::name) +
                            (const_name(", (...") + ... + (const_name(", ") + const_name<size_t(Shape)>())) + const_name(")]"))

  bool from_python(handle given, uint32_t, cleanup_list*) noexcept {
    try {
      return PyObject_CheckBuffer(given.ptr()) ? fitmesh::read_buffer(value, given) : fitmesh::read_tensor(value, given);
    } catch (const std::exception&) {
      return false;
    }
  }
};

template <class Record>
struct type_caster<Record, enable_if_t<std::is_base_of_v<fitmesh::Record, Record>>> {
  NB_TYPE_CASTER(Record, const_name("Record"))

  bool from_python(handle given, uint32_t flags, cleanup_list* kept) noexcept {
    bool fits = true;
    value.fields([&](const char* name, auto& array) {
      make_caster<decltype(array)> caster;
      object field = getattr(given, name, handle());
      fits = fits && field.is_valid() && caster.from_python(field, flags, kept);
      array = caster.value;
      if (fits) kept->append(field.release().ptr());  // A property may have made it for this call alone.
    });
    return fits;
  }
};

}  // namespace nanobind::detail

// Opens the body of a module. One source builds several, so the build defines FITMESH_MODULE as its name.
#define FITMESH_KERNELS(module) FITMESH_NAMED_KERNELS(FITMESH_MODULE, module)
#define FITMESH_NAMED_KERNELS(name, module)                                                  \
  static void bind_kernels(nanobind::module_&);                                              \
  NB_MODULE(name, created) { nanobind::set_leak_warnings(false), bind_kernels(created); }    \
  static void bind_kernels(nanobind::module_& module)
