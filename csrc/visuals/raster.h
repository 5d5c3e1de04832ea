// Finds what is nearest to the viewer at each sample of a picture. Orthographic: x is right, y is down and z is
// towards the viewer, all in pixels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace fitmesh::visuals {

struct Vec {
  float x, y, z;
};
inline Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec operator*(float s, Vec a) { return {s * a.x, s * a.y, s * a.z}; }
inline float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec cross(Vec a, Vec b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
inline Vec unit(Vec a) { return (1 / std::sqrt(dot(a, a) + 1e-30f)) * a; }

constexpr int kSamples = 2;      // Along each side of a pixel, for smooth edges.
constexpr int kLanes = 4;        // Samples tested at once; a picture must be that wide.
constexpr float kSlack = 1e-4f;  // Of a corner's weight. Closes the cracks that rounding would leave between faces.
constexpr int32_t kNothing = -1;

class Samples {
 public:
  // `depth` is the caller's and outlives one layer, so that an earlier layer hides what lies behind it.
  Samples(int width, int height, float* depth)
      : width_(width * kSamples),
        height_(height * kSamples),
        depth_(depth),
        item_(size_t(width_) * height_, kNothing) {}

  // The triangle or point of this layer that is seen at a sample.
  int32_t item(int column, int row) const { return item_[size_t(row) * width_ + column]; }
  float depth(int column, int row) const { return depth_[size_t(row) * width_ + column]; }
  bool pixel_is_empty(int x, int y) const {
    int32_t all = kNothing;  // It has every bit set.
    for (int k = 0; k < kSamples * kSamples; ++k) all &= item(x * kSamples + k % kSamples, y * kSamples + k / kSamples);
    return all == kNothing;
  }
  static float centre(int sample) { return (sample + 0.5f) / kSamples; }

  void add_triangle(int32_t item, Vec a, Vec b, Vec c) {
    const float area = cross(b - a, c - a).z;
    if (area == 0 || !std::isfinite(area)) return;
    if (area < 0) std::swap(b, c);
    const float per_area = 1 / std::abs(area);
    const Span columns = span(std::min({a.x, b.x, c.x}), std::max({a.x, b.x, c.x}), width_);
    const Span rows = span(std::min({a.y, b.y, c.y}), std::max({a.y, b.y, c.y}), height_);
    // The corners' weights and the depth are linear in the column, so a row costs one multiply-add for each.
    const float a_step = (b.y - c.y) * per_area / kSamples, b_step = (c.y - a.y) * per_area / kSamples;
    const float a_rise = a.z - c.z, b_rise = b.z - c.z;
    const Vec slope{a_step, b_step, a_step * a_rise + b_step * b_rise};
    for (int row = rows.begin; row < rows.end; ++row) {
      const Span crossed = columns.end - columns.begin > 4 * kLanes ? crossing(a, b, c, centre(row)) : columns;
      for (int begin = crossed.begin; begin < crossed.end; begin += kLanes) {
        const int first = std::min(begin, width_ - kLanes);
        const Vec at{centre(first), centre(row), 0};
        const float wa = cross(b - at, c - at).z * per_area, wb = cross(c - at, a - at).z * per_area;
        const size_t sample = size_t(row) * width_ + first;
        test_lanes(depth_ + sample, item_.data() + sample, item, {wa, wb, c.z + wa * a_rise + wb * b_rise}, slope);
      }
    }
  }

  void add_ball(int32_t item, Vec at, float radius) {
    if (!std::isfinite(at.x + at.y)) return;
    const Span columns = span(at.x - radius, at.x + radius, width_), rows = span(at.y - radius, at.y + radius, height_);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int column = columns.begin; column < columns.end; ++column) {
        const float dx = centre(column) - at.x, dy = centre(row) - at.y, rise = radius * radius - dx * dx - dy * dy;
        const size_t sample = size_t(row) * width_ + column;
        if (rise >= 0 && at.z + std::sqrt(rise) > depth_[sample])
          depth_[sample] = at.z + std::sqrt(rise), item_[sample] = item;
      }
    }
  }

 private:
  struct Span {
    int begin, end;
  };

  // The samples whose centres lie between two pixel coordinates.
  static Span span(float low, float high, int count) {
    const auto first_after = [count](float at) { return int(std::clamp(at * kSamples + 0.5f, 0.f, float(count))); };
    return {first_after(low - 1e-3f), first_after(high)};
  }

  // Where a row crosses a triangle. Without this, each long sliver of a CAD mesh would cost its whole box.
  Span crossing(Vec a, Vec b, Vec c, float y) const {
    float low = INFINITY, high = -INFINITY;
    for (const auto& [from, to] : {std::pair{a, b}, std::pair{b, c}, std::pair{c, a}}) {
      const float share = (y - from.y) / (to.y - from.y), x = from.x + share * (to.x - from.x);
      if (share >= 0 && share <= 1) low = std::min(low, x), high = std::max(high, x);
    }
    return span(low - 0.5f, high + 0.5f, width_);
  }

  // `first` holds two corners' weights and the depth at the first sample. Without branches this becomes vector code.
  static void test_lanes(float* depths, int32_t* items, int32_t item, Vec first, Vec slope) {
    const float u = first.x, v = first.y, z = first.z, du = slope.x, dv = slope.y, dz = slope.z;
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      const float wa = u + lane * du, wb = v + lane * dv, depth = z + lane * dz, before = depths[lane];
      const int32_t other = items[lane];
      const bool seen = (wa >= -kSlack) & (wb >= -kSlack) & (wa + wb <= 1 + kSlack) & (depth > before);
      const float kept = seen ? depth : before;
      depths[lane] = kept;
      items[lane] = other ^ ((other ^ item) & -int32_t(seen));
    }
  }

  int width_, height_;
  float* depth_;
  std::vector<int32_t> item_;
};

}  // namespace fitmesh::visuals
