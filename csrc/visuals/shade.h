// Lights what raster.h found. Nothing here depends on the winding: both sides of a face are lit alike.
#pragma once

#include "visuals/raster.h"

namespace fitmesh::visuals {

constexpr float kCrease = 0.7f;        // Cosine. A face that leans further from a vertex's normal keeps its own.
constexpr float kShadowReach = 0.02f;  // How far a hollow's shadow spreads, as a share of the picture's side.

// A mesh, or balls of one radius where there are no faces.
struct Layer {
  const Vec* points;
  size_t point_count;
  const int32_t* faces;
  size_t face_count;
  float radius = 0;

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

// What light does to a colour.
struct Light {
  float gain, gloss;
  Vec on(Vec colour) const { return gain * colour + Vec{gloss, gloss, gloss}; }
};

// A key light from the upper left, a weak fill from the right and a soft highlight.
inline Light light_on(Vec normal) {
  const float key = std::max(0.f, dot(normal, {-0.42f, -0.56f, 0.71f}));
  const float fill = std::max(0.f, dot(normal, {0.80f, 0.10f, 0.59f}));
  float gloss = std::max(0.f, dot(normal, {-0.23f, -0.30f, 0.926f}));
  for (int squaring = 0; squaring < 5; ++squaring) gloss *= gloss;
  return {0.44f + 0.54f * key + 0.2f * fill, 26 * gloss};
}

// A lit spot on the layer: all that it takes to colour it in any coat.
struct Spot {
  int32_t corners[3];
  float weights[3];
  Light light;
  float samples;  // How many of the pixel's samples see it.

  Vec colour(const Vec* coat) const {
    return light.on(weights[0] * coat[corners[0]] + weights[1] * coat[corners[1]] + weights[2] * coat[corners[2]]);
  }
};

inline Spot triangle_spot(const Layer& layer, const std::vector<Vec>& normals, int32_t face, Vec at) {
  const int32_t* corner = layer.faces + 3 * size_t(face);
  const Vec a = layer.points[corner[0]] - at, b = layer.points[corner[1]] - at, c = layer.points[corner[2]] - at;
  const Vec scaled = cross(b - a, c - a), flat = along(unit(scaled), {0, 0, 1});
  const float wa = cross(b, c).z / scaled.z, wb = cross(c, a).z / scaled.z;
  Spot spot{{corner[0], corner[1], corner[2]}, {wa, wb, 1 - wa - wb}, {}, 0};
  Vec normal{0, 0, 0};
  for (int k = 0; k < 3; ++k) {
    const float cosine = dot(normals[corner[k]], flat);
    normal = normal + spot.weights[k] * (std::abs(cosine) > kCrease ? along(normals[corner[k]], flat) : flat);
  }
  spot.light = light_on(unit(normal));
  return spot;
}

inline Spot ball_spot(const Layer& layer, int32_t point, Vec at) {
  const Vec offset = at - layer.points[point];
  return {{point, point, point}, {1, 0, 0}, light_on(unit({offset.x, offset.y, layer.radius})), 0};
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

}  // namespace fitmesh::visuals
