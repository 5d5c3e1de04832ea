// The pairs of one step in the product of space, normals and eigenfunctions, for fitmesh/registration/product_space.py.
#pragma once

#include "fit/nearest_rows.h"

namespace fitmesh::fit {

// A surface's cells.
struct SpectralCells {
  int count;
  const Vec3 *points, *normals;
  const float* functions;  // (count, stride)
  int stride;
};

class ProductSpace {
 public:
  static constexpr int kMostFunctions = 32;

  SpectralCells source, target;
  float normal_weight;
  int32_t *forth, *back;  // Each cell's partner on the other surface.

  void match_in_space() const { match(Matrix(source.count), Matrix(target.count), nullptr, 0); }

  // Fits an orthogonal functional map to the present pairs, and pairs anew. Each eigenfunction has a weight.
  void match_by_functions(const float* weights, int count) const {
    const Matrix here = functions(source, count), there = functions(target, count);
    Matrix partners(source.count);
    for (int i = 0; i < source.count; ++i) partners[i] = there[forth[i]];
    for (int j = 0; j < target.count; ++j) partners[back[j]].add(1, there[j]);
    match(here, product(there, orthogonal(transposed_product(partners, here, count))), weights, count);
  }

 private:
  struct Line {
    Row parts[kMostFunctions / kSlots];

    float operator[](int k) const { return reinterpret_cast<const float*>(parts)[k]; }
    void add(float factor, const Line& other) {
      for (int k = 0; k < kMostFunctions / kSlots; ++k) parts[k] += factor * other.parts[k];
    }
  };
  using Matrix = std::vector<Line>;

  static Matrix functions(const SpectralCells& cells, int count) {
    Matrix lines(cells.count);
    for (int i = 0; i < cells.count; ++i) std::copy_n(cells.functions + i * cells.stride, count, reinterpret_cast<float*>(&lines[i]));
    return lines;
  }

  template <class Entry>
  static Matrix product(size_t count, const Entry& left, const Matrix& right) {
    Matrix result(count);
    for (size_t i = 0; i < count; ++i) {
      Line sum{};
      for (size_t k = 0; k < right.size(); ++k) sum.add(left(i, k), right[k]);
      result[i] = sum;
    }
    return result;
  }

  static Matrix product(const Matrix& a, const Matrix& b) { return product(a.size(), [&](int i, int k) { return a[i][k]; }, b); }
  static Matrix transposed_product(const Matrix& a, const Matrix& b, int count) {
    return product(count, [&](int i, int k) { return a[k][i]; }, b);
  }

  // The polar factor, by the scaled Newton-Schulz iteration of Chen and Chow. `low` bounds the singular values that count.
  static Matrix orthogonal(Matrix x) {
    const int count = int(x.size());
    float squares = 1e-30f;
    for (int k = 0; k < count * count; ++k) squares += x[k / count][k % count] * x[k / count][k % count];
    for (float low = 1e-4f, unit = 1 / std::sqrt(squares); low < 0.9999f; unit = 1) {
      const float gain = std::sqrt(3 / (1 + low + low * low)), factor = gain * unit;
      const Matrix cubes = product(x, transposed_product(x, x, count));
      for (int i = 0; i < count; ++i) {
        Line next{};
        next.add(1.5f * factor, x[i]), next.add(-0.5f * factor * factor * factor, cubes[i]), x[i] = next;
      }
      low = gain * low * (3 - gain * gain * low * low) / 2;
    }
    return x;
  }

  void match(const Matrix& here, const Matrix& there, const float* weights, int count) const {
    const int width = 6 + count;
    const auto places = [&](const SpectralCells& cells, const Matrix& coordinates, int per_cell, int per_axis) {
      std::vector<float> all(cells.count * width);
      for (int i = 0; i < cells.count; ++i) {
        const Vec3 p = cells.points[i], n = normal_weight * cells.normals[i];
        const float place[6] = {p.x, p.y, p.z, n.x, n.y, n.z};
        for (int d = 0; d < 6; ++d) all[i * per_cell + d * per_axis] = place[d];
        for (int k = 0; k < count; ++k) all[i * per_cell + (6 + k) * per_axis] = weights[k] * coordinates[i][k];
      }
      return all;
    };
    const Descriptors descriptors(places(target, there, 1, target.count).data(), target.count, width);
    descriptors.nearest<true>(places(source, here, width, 1).data(), source.count, forth, back);
  }
};

}  // namespace fitmesh::fit
