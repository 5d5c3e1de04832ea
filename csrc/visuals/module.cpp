// fitmesh._visuals: the rasteriser behind visuals/render.py.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "visuals/shade.h"

namespace nb = nanobind;
using namespace fitmesh::visuals;

template <class Scalar, class Shape>
using Array = nb::ndarray<Scalar, Shape, nb::c_contig, nb::device::cpu>;
template <class Scalar>
using Rows = Array<Scalar, nb::shape<-1, 3>>;

static Layer checked_layer(Rows<const float> points, const float* colours, size_t colour_count,
                           Rows<const int32_t> faces) {
  const size_t count = points.shape(0);
  if (colour_count != count) throw nb::value_error("Each point needs a colour.");
  if (std::any_of(faces.data(), faces.data() + faces.size(),
                  [count](int32_t corner) { return size_t(corner) >= count; })) {
    throw nb::index_error("A face names a point that does not exist.");
  }
  return {reinterpret_cast<const Vec*>(points.data()), reinterpret_cast<const Vec*>(colours), count, faces.data(),
          faces.shape(0)};
}

static void paint_layer(Rows<const float> points, Rows<const float> colours, Rows<const int32_t> faces, float radius,
                        float opacity, Array<uint8_t, nb::shape<-1, -1, 3>> image, Array<float, nb::ndim<2>> depth) {
  Layer layer = checked_layer(points, colours.data(), colours.shape(0), faces);
  if (!(radius >= 0 && std::isfinite(radius))) throw nb::value_error("The radius must be a finite length.");
  if (depth.shape(0) != image.shape(0) * kSamples || depth.shape(1) != image.shape(1) * kSamples) {
    throw nb::value_error("The depth buffer must hold each sample of the image.");
  }
  if (depth.shape(1) < kLanes) throw nb::value_error("The image is too narrow.");
  layer.radius = radius, layer.opacity = opacity;
  nb::gil_scoped_release released;
  paint(layer, int(image.shape(1)), int(image.shape(0)), image.data(), depth.data());
}

static void light_vertices(Rows<const float> points, Rows<float> colours, Rows<const int32_t> faces) {
  const std::vector<Vec> normals = unsigned_normals(checked_layer(points, colours.data(), colours.shape(0), faces));
  Vec* colour = reinterpret_cast<Vec*>(colours.data());
  for (size_t k = 0; k < normals.size(); ++k) colour[k] = lit(colour[k], along(normals[k], {0, 0, 1}));
}

NB_MODULE(_visuals, module) {
  module.attr("SAMPLES") = kSamples;
  module.def("paint", &paint_layer, nb::arg("points"), nb::arg("colours"), nb::arg("faces"), nb::arg("radius"),
             nb::arg("opacity"), nb::arg("image").noconvert(), nb::arg("depth").noconvert());
  module.def("light_vertices", &light_vertices, nb::arg("points"), nb::arg("colours").noconvert(), nb::arg("faces"));
}
