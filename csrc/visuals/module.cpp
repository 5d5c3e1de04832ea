// fitmesh._visuals: the rasteriser behind visuals/render.py. In NumPy the depth test alone, before any shading, took
// over ten times as long as all of this.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "visuals/paint.h"

namespace nb = nanobind;
using namespace fitmesh::visuals;

template <class Scalar, class Shape>
using Array = nb::ndarray<Scalar, Shape, nb::c_contig, nb::device::cpu>;
template <class Scalar>
using Rows = Array<Scalar, nb::shape<-1, 3>>;

static Layer checked_layer(Rows<const float> points, Rows<const int32_t> faces, size_t colour_count) {
  const size_t count = points.shape(0);
  if (colour_count != count) throw nb::value_error("Each point needs a colour.");
  if (std::any_of(faces.data(), faces.data() + faces.size(), [count](int32_t at) { return size_t(at) >= count; })) {
    throw nb::index_error("A face names a point that does not exist.");
  }
  return {reinterpret_cast<const Vec*>(points.data()), count, faces.data(), faces.shape(0)};
}

static void paint_layer(Rows<const float> points, Rows<const int32_t> faces,
                        Array<const float, nb::shape<-1, -1, 3>> coats, float radius, float opacity,
                        Array<uint8_t, nb::shape<-1, -1, -1, 3>> images, Array<float, nb::ndim<2>> depth) {
  Layer layer = checked_layer(points, faces, coats.shape(1));
  if (!(radius >= 0 && std::isfinite(radius))) throw nb::value_error("The radius must be a finite length.");
  if (coats.shape(0) > images.shape(0)) throw nb::value_error("Each coat needs an image.");
  if (depth.shape(0) != images.shape(1) * kSamples || depth.shape(1) != images.shape(2) * kSamples) {
    throw nb::value_error("The depth buffer must hold each sample of an image.");
  }
  if (depth.shape(1) < kLanes) throw nb::value_error("The images are too narrow.");
  layer.radius = radius;
  nb::gil_scoped_release released;
  paint(layer, {reinterpret_cast<const Vec*>(coats.data()), coats.shape(0), opacity},
        {images.data(), depth.data(), int(images.shape(2)), int(images.shape(1))});
}

static void light_vertices(Rows<const float> points, Rows<const int32_t> faces, Rows<float> colours) {
  const std::vector<Vec> normals = unsigned_normals(checked_layer(points, faces, colours.shape(0)));
  Vec* colour = reinterpret_cast<Vec*>(colours.data());
  for (size_t k = 0; k < normals.size(); ++k) colour[k] = light_on(along(normals[k], {0, 0, 1})).on(colour[k]);
}

NB_MODULE(_visuals, module) {
  module.attr("SAMPLES") = kSamples;
  module.def("paint", &paint_layer, nb::arg("points"), nb::arg("faces"), nb::arg("coats"), nb::arg("radius"),
             nb::arg("opacity"), nb::arg("images").noconvert(), nb::arg("depth").noconvert());
  module.def("light_vertices", &light_vertices, nb::arg("points"), nb::arg("faces"), nb::arg("colours").noconvert());
}
