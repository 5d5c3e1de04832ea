// Blends one layer into RGB images: one image for each of its coats of colour. What is seen and how it is lit is
// worked out once for all coats.
#pragma once

#include <optional>

#include "visuals/shade.h"

namespace fitmesh::visuals {

constexpr float kSameSurface = 2;  // Samples of a pixel whose depths differ by fewer pixels are lit as one.

struct Canvas {
  uint8_t* images;  // (coats, height, width, 3)
  float* depth;     // (height * kSamples, width * kSamples)
  int width, height;
};

struct Coats {
  const Vec* colours;  // (count, the layer's points), 0 to 255
  size_t count;
  float opacity;
};

inline Samples rasterise(const Layer& layer, const Canvas& canvas) {
  Samples samples(canvas.width, canvas.height, canvas.depth);
  for (size_t face = 0; face < layer.face_count; ++face) {
    const int32_t* corner = layer.faces + 3 * face;
    samples.add_triangle(int32_t(face), layer.points[corner[0]], layer.points[corner[1]], layer.points[corner[2]]);
  }
  for (size_t point = 0; layer.face_count == 0 && point < layer.point_count; ++point) {
    samples.add_ball(int32_t(point), layer.points[point], layer.radius);
  }
  return samples;
}

inline void blend(uint8_t* pixel, const Spot* spots, int spot_count, const Vec* coat, float opacity) {
  Vec colour{float(pixel[0]), float(pixel[1]), float(pixel[2])};
  const Vec behind = colour;
  for (int k = 0; k < spot_count; ++k) {
    colour = colour + opacity * spots[k].samples / (kSamples * kSamples) * (spots[k].colour(coat) - behind);
  }
  const auto byte = [](float value) { return uint8_t(std::min(255.f, std::max(0.f, value + 0.5f))); };  // NaN gives 0.
  pixel[0] = byte(colour.x), pixel[1] = byte(colour.y), pixel[2] = byte(colour.z);
}

inline void paint(const Layer& layer, const Coats& coats, const Canvas& canvas) {
  const Samples samples = rasterise(layer, canvas);
  const std::vector<Vec> normals = unsigned_normals(layer);
  std::optional<Shadows> shadows;
  if (layer.face_count && coats.opacity == 1) shadows.emplace(samples, canvas.width, canvas.height);
  for (int y = 0; y < canvas.height; ++y) {
    for (int x = 0; x < canvas.width; ++x) {
      if (samples.pixel_is_empty(x, y)) continue;
      Spot spots[kSamples * kSamples];
      int count = 0;
      float spot_depth = 0;
      for (int sample = 0; sample < kSamples * kSamples; ++sample) {
        const int column = x * kSamples + sample % kSamples, row = y * kSamples + sample / kSamples;
        const int32_t item = samples.item(column, row);
        if (item == kNothing) continue;
        const Vec at{Samples::centre(column), Samples::centre(row), samples.depth(column, row)};
        if (count == 0 || std::abs(at.z - spot_depth) > kSameSurface) {
          Spot& spot = spots[count++];
          spot = layer.face_count ? triangle_spot(layer, normals, item, at) : ball_spot(layer, item, at);
          if (shadows) spot.light.gain *= shadows->light(x, y, at.z);
          spot_depth = at.z;
        }
        spots[count - 1].samples += 1;
      }
      for (size_t coat = 0; coat < coats.count; ++coat) {
        uint8_t* pixel = canvas.images + 3 * ((coat * canvas.height + y) * canvas.width + x);
        blend(pixel, spots, count, coats.colours + coat * layer.point_count, coats.opacity);
      }
    }
  }
}

}  // namespace fitmesh::visuals
