// fitmesh._visuals: the rasteriser behind visuals/render.py.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "visuals/shade.h"

namespace nb = nanobind;
using namespace fitmesh::visuals;

template <class Scalar, class Shape>
using Array = nb::ndarray<Scalar, Shape, nb::c_contig, nb::device::cpu>;
using Rows = Array<const float, nb::shape<-1, 3>>;

static void paint_layer(Rows points, Rows colours, Array<const int32_t, nb::shape<-1, 3>> faces, float radius, float opacity,
                        Array<uint8_t, nb::shape<-1, -1, 3>> image, Array<float, nb::ndim<2>> depth) {
  const size_t count = points.shape(0);
  if (colours.shape(0) != count) throw nb::value_error("Each point needs a colour.");
  if (!(radius >= 0 && std::isfinite(radius))) throw nb::value_error("The radius must be a finite length.");
  if (depth.shape(0) != image.shape(0) * kSamples || depth.shape(1) != image.shape(1) * kSamples) {
    throw nb::value_error("The depth buffer must hold each sample of the image.");
  }
  if (std::any_of(faces.data(), faces.data() + faces.size(), [count](int32_t corner) { return size_t(corner) >= count; })) {
    throw nb::index_error("A face names a point that does not exist.");
  }
  const Layer layer{reinterpret_cast<const Vec*>(points.data()), reinterpret_cast<const Vec*>(colours.data()), count,
                    faces.data(), faces.shape(0), radius, opacity};
  nb::gil_scoped_release released;
  paint(layer, int(image.shape(1)), int(image.shape(0)), image.data(), depth.data());
}

NB_MODULE(_visuals, module) {
  module.attr("SAMPLES") = kSamples;
  module.def("paint", &paint_layer, nb::arg("points"), nb::arg("colours"), nb::arg("faces"), nb::arg("radius"),
             nb::arg("opacity"), nb::arg("image").noconvert(), nb::arg("depth").noconvert());
}
