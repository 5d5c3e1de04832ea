// Lights what raster.h found. Nothing here depends on the winding: both sides of a face are lit alike.
#pragma once

#include "visuals/raster.h"

namespace fitmesh::visuals {

constexpr float kCrease = 0.7f;        // Cosine. A face that leans further from a vertex's normal keeps its own.
constexpr float kShadowReach = 0.02f;  // How far a hollow's shadow spreads, as a share of the picture's side.

// A mesh, or balls of one radius where there are no faces.
struct Layer {
  const Vec* points;
  const Vec* colours;  // 0 to 255
  size_t point_count;
  const int32_t* faces;
  size_t face_count;
  float radius = 0, opacity = 1;

  Vec face_normal(size_t face) const {
    const int32_t* corner = faces + 3 * face;
    return cross(points[corner[1]] - points[corner[0]], points[corner[2]] - points[corner[0]]);
  }
};

inline Vec along(Vec normal, Vec guide) { return std::copysign(1.f, dot(normal, guide)) * normal; }

// Vertex normals, up to their sign.
inline std::vector<Vec> unsigned_normals(const Layer& layer) {
  std::vector<Vec> sums(layer.point_count, Vec{0, 0, 0});
  for (size_t face = 0; face < layer.face_count; ++face) {
    const Vec normal = layer.face_normal(face);
    for (int k = 0; k < 3; ++k) {
      Vec& sum = sums[layer.faces[3 * face + k]];
      sum = sum + along(normal, sum);
    }
  }
  for (Vec& sum : sums) sum = unit(sum);
  return sums;
}

// A key light from the upper left, a weak fill from the right and a soft highlight.
inline Vec lit(Vec colour, Vec normal) {
  const float key = std::max(0.f, dot(normal, {-0.42f, -0.56f, 0.71f}));
  const float fill = std::max(0.f, dot(normal, {0.80f, 0.10f, 0.59f}));
  float gloss = std::max(0.f, dot(normal, {-0.23f, -0.30f, 0.926f}));
  for (int squaring = 0; squaring < 5; ++squaring) gloss *= gloss;
  return (0.44f + 0.54f * key + 0.2f * fill) * colour + gloss * Vec{26, 26, 26};
}

inline Vec triangle_colour(const Layer& layer, const std::vector<Vec>& normals, int32_t face, Vec at) {
  const int32_t* corner = layer.faces + 3 * size_t(face);
  const Vec scaled = layer.face_normal(face), flat = along(unit(scaled), {0, 0, 1});
  Vec colour{0, 0, 0}, normal{0, 0, 0};
  for (int k = 0; k < 3; ++k) {
    const float weight =
        cross(layer.points[corner[(k + 1) % 3]] - at, layer.points[corner[(k + 2) % 3]] - at).z / scaled.z;
    const Vec smooth = along(normals[corner[k]], flat);
    colour = colour + weight * layer.colours[corner[k]];
    normal = normal + weight * (dot(smooth, flat) > kCrease ? smooth : flat);
  }
  return lit(colour, unit(normal));
}

inline Vec ball_colour(const Layer& layer, int32_t point, Vec at) {
  const Vec offset = at - layer.points[point];
  return lit(layer.colours[point], unit({offset.x, offset.y, layer.radius}));
}

// Darkens what lies deeper than its surroundings, which makes hollows and overlaps read.
class Shadows {
 public:
  Shadows(const Samples& samples, int width, int height)
      : width_(width),
        height_(height),
        reach_(1 + int(kShadowReach * std::min(width, height))),
        sums_(size_t(width + 1) * (height + 1)) {
    for (int y = 0; y < height; ++y) {
      Sum row;
      for (int x = 0; x < width; ++x) {
        if (samples.item(x * kSamples, y * kSamples) != kNothing) {
          row.depth += samples.depth(x * kSamples, y * kSamples), row.count += 1;
        }
        sums_[index(x + 1, y + 1)] = {row.depth + sums_[index(x + 1, y)].depth,
                                      row.count + sums_[index(x + 1, y)].count};
      }
    }
  }

  float light(int x, int y, float depth) const {
    const int left = std::max(x - reach_, 0), right = std::min(x + reach_ + 1, width_);
    const int top = std::max(y - reach_, 0), bottom = std::min(y + reach_ + 1, height_);
    const Sum &a = sums_[index(right, bottom)], &b = sums_[index(left, bottom)], &c = sums_[index(right, top)],
              &d = sums_[index(left, top)];
    const float count = float(a.count - b.count - c.count + d.count);
    const float sunk = std::max(0.f, float(a.depth - b.depth - c.depth + d.depth) - count * depth) / (count + 1);
    return 1 - 0.36f * sunk / (sunk + 0.7f * reach_);
  }

 private:
  struct Sum {  // Over all pixels above and to the left.
    double depth = 0, count = 0;
  };
  size_t index(int x, int y) const { return size_t(y) * (width_ + 1) + x; }

  int width_, height_, reach_;
  std::vector<Sum> sums_;
};

// Blends one layer into an RGB image.
inline void paint(const Layer& layer, int width, int height, uint8_t* image, float* depth) {
  Samples samples(width, height, depth);
  for (size_t face = 0; face < layer.face_count; ++face) {
    const int32_t* corner = layer.faces + 3 * face;
    samples.add_triangle(int32_t(face), layer.points[corner[0]], layer.points[corner[1]], layer.points[corner[2]]);
  }
  if (layer.face_count == 0) {
    for (size_t point = 0; point < layer.point_count; ++point)
      samples.add_ball(int32_t(point), layer.points[point], layer.radius);
  }
  const std::vector<Vec> normals = unsigned_normals(layer);
  const Shadows shadows(samples, width, height);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      Vec sum{0, 0, 0}, colour{0, 0, 0};
      float covered = 0, shaded_depth = -INFINITY;
      for (int sample = 0; sample < kSamples * kSamples; ++sample) {
        const int column = x * kSamples + sample % kSamples, row = y * kSamples + sample / kSamples;
        const int32_t item = samples.item(column, row);
        if (item == kNothing) continue;
        const Vec at{Samples::centre(column), Samples::centre(row), samples.depth(column, row)};
        if (std::abs(at.z - shaded_depth) > 1) {  // Samples of one smooth surface share a colour.
          colour = layer.face_count ? triangle_colour(layer, normals, item, at) : ball_colour(layer, item, at);
          colour = shadows.light(x, y, at.z) * colour, shaded_depth = at.z;
        }
        sum = sum + colour, covered += 1;
      }
      if (covered == 0) continue;
      const float share = layer.opacity / (kSamples * kSamples), channels[3] = {sum.x, sum.y, sum.z};
      uint8_t* pixel = image + 3 * (size_t(y) * width + x);
      for (int k = 0; k < 3; ++k) {
        const float blended = pixel[k] * (1 - share * covered) + share * channels[k] + 0.5f;
        pixel[k] = uint8_t(blended > 0 ? std::min(blended, 255.f) : 0.f);
      }
    }
  }
}

}  // namespace fitmesh::visuals
