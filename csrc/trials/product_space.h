// Pairs of cells in the product of space, normals and eigenfunctions: see registration/product_space.py.
#pragma once

#include "trials/terms.h"

namespace fitmesh::fit {

constexpr int kFunctions = 32;

// `ProductSpaceDistance.arrays` there
struct SpectralArrays : Record {
  Input<int32_t> seeds;             // Of the source's cells. A stage without this term has none.
  Input<float, 3> points, normals;  // Of the target's cells.
  Input<float, kFunctions> own, other;
  Input<int32_t> counts;             // Of the eigenfunctions in each step,
  Input<float, kFunctions> spreads;  // and their weights, in scales.
  float outlying;
  Output<int32_t> forth, back;  // Each cell's partner on the other surface.

  template <class Visit>
  void fields(const Visit& visit) {
    visit("seeds", seeds), visit("points", points), visit("normals", normals), visit("own", own), visit("other", other);
    visit("counts", counts), visit("spreads", spreads), visit("outlying", outlying), visit("forth", forth), visit("back", back);
  }

  void check(int64_t steps) const {
    normals.exactly(points.size), own.exactly(seeds.size), other.exactly(points.size), spreads.exactly(counts.size);
    forth.exactly(seeds.size), back.exactly(points.size);
    if (seeds.size && steps > counts.size) throw std::invalid_argument("counts has too few steps");
  }
};

// Its pulls are those of the source's cells.
class ProductSpaceDistance {
 public:
  FITMESH_HD ProductSpaceDistance(const SpectralArrays& arrays, Room& room)
      : given_(arrays), own_(int32_t(arrays.seeds.size)), other_(int32_t(arrays.points.size)), points_(room.take<Vec3>(own_)),
        normals_(room.take<Vec3>(own_)), partners_(room.take<Line>(own_)), map_(room.take<Line>(kFunctions)),
        gram_(room.take<Line>(kFunctions)), rows_(room.take<float>(own_ * kWidest)), columns_(room.take<float>(other_ * kWidest)),
        misses_(room.take<float>(own_ + other_)) {}

  // Fits an orthogonal functional map to the last step's pairs, and pairs anew. The first step begins with pairs in space.
  template <class Team>
  FITMESH_HD void match(const Team& team, const Vec3* points, const Vec3* normals, int step, float scale) const {
    FITMESH_KEEP_LOOP
    for (int pass = step > 0; pass < 2; ++pass) {
      const int count = pass * (given_.counts[step] < kFunctions ? given_.counts[step] : kFunctions);
      const float* spread = given_.spreads.data + step * kFunctions;
      const auto describe = [&](Vec3 p, Vec3 n, const Line& functions, float* out, int stride) {
        const float place[6] = {p.x, p.y, p.z, scale * n.x, scale * n.y, scale * n.z};
        for (int d = 0; d < 6; ++d) out[d * stride] = place[d];
        for (int k = 0; k < count; ++k) out[(6 + k) * stride] = scale * spread[k] * functions[k];
      };
      if (count) align(team, count);
      team.each(own_, [&](int32_t i) { describe(points[i], normals[i], Line::of(given_.own, i), rows_ + i * (6 + count), 1); });
      team.each(other_, [&](int32_t j) {
        const Line mapped = combined(count, map_, [&](int k) { return given_.other[j * kFunctions + k]; });
        describe(vectors(given_.points.data)[j], vectors(given_.normals.data)[j], mapped, columns_ + j, other_);
      });
      team.pair(MutualNearest{rows_, columns_, own_, other_, 6 + count, given_.forth.data, given_.back.data});
    }
  }

  template <class Team>
  FITMESH_HD float pull(const Team& team, const Posed& posed, int step, float scale, Pull* pulls) const {
    const int32_t count = own_ + other_;
    const auto cell = [&](int32_t k) { return k < own_ ? k : given_.back[k - own_]; };
    const auto offset = [&](int32_t k) { return points_[cell(k)] - vectors(given_.points.data)[k < own_ ? given_.forth[k] : k - own_]; };
    team.each(own_, posed.skinning(given_.seeds.data, points_, normals_));
    match(team, points_, normals_, step, scale);
    team.each(count, [&](int32_t k) { misses_[k] = sqrtf(dot(offset(k), offset(k))); });
    const float usual = given_.outlying * ranked(team, count, misses_, count / 2) + 1e-12f;
    const auto distance = [&](int32_t k) { return Distance{offset(k), {}, 0, robust_weight(misses_[k] / usual, 1) * 2 / count}; };
    team.each(own_, [&](int32_t i) { pulls[i] = {given_.seeds[i], {}}; });
    team.scatter(count, [&](int32_t k, const auto& owns) {
      if (owns(cell(k))) distance(k).pull(pulls[cell(k)].quadric);
    });
    return sum(team, count, [&](int32_t k) { return distance(k).energy(); });
  }

 private:
  static constexpr int kWidest = 6 + kFunctions, kParts = kFunctions / 8;

  // A number for each eigenfunction.
  struct Line {
    Row parts[kParts];

    FITMESH_HD static Line of(const Input<float, kFunctions>& table, int32_t row) {
      const float* at = table.data + row * kFunctions;
      return {{loaded(at), loaded(at + 8), loaded(at + 16), loaded(at + 24)}};
    }

    FITMESH_HD float operator[](int k) const { return reinterpret_cast<const float*>(parts)[k]; }

    FITMESH_HD void add(float factor, const Line& other) {
      for (int k = 0; k < kParts; ++k) parts[k] += factor * other.parts[k];
    }
  };

  const SpectralArrays& given_;
  int32_t own_, other_;
  Vec3 *points_, *normals_;
  Line *partners_, *map_, *gram_;
  float *rows_, *columns_, *misses_;

  template <class Factor>
  FITMESH_HD static Line combined(int count, const Line* lines, const Factor& factor) {
    Line total{};
    for (int k = 0; k < count; ++k) total.add(factor(k), lines[k]);
    return total;
  }

  // Sets the map from the target's first eigenfunctions to the source's, by Procrustes analysis of the pairs.
  template <class Team>
  FITMESH_HD void align(const Team& team, int count) const {
    team.each(own_, [&](int32_t i) { partners_[i] = Line::of(given_.other, given_.forth[i]); });
    team.scatter(other_, [&](int32_t j, const auto& owns) {
      if (owns(given_.back[j])) partners_[given_.back[j]].add(1, Line::of(given_.other, j));
    });
    const float squares = 1e-30f + sum(team, count, [&](int32_t k) {
      Line products{};
      for (int32_t i = 0; i < own_; ++i) products.add(partners_[i][k], Line::of(given_.own, i));
      float *row = reinterpret_cast<float*>((map_[k] = products).parts), square = 0;
      for (int d = 0; d < kFunctions; ++d) row[d] *= d < count, square += row[d] * row[d];
      return square;
    });
    // The polar factor, by the scaled Newton-Schulz iteration of Chen and Chow. `low` bounds the singular values that count.
    for (float low = 1e-4f, unit = 1 / sqrtf(squares); low < 0.9999f; unit = 1) {
      const float gain = sqrtf(3 / (1 + low + low * low)), factor = gain * unit;
      team.each(count, [&](int32_t i) { gram_[i] = combined(count, map_, [&](int k) { return map_[k][i]; }); });
      team.each(count, [&](int32_t i) {
        Line next{};
        next.add(-0.5f * factor * factor * factor, combined(count, gram_, [&](int k) { return map_[i][k]; }));
        next.add(1.5f * factor, map_[i]), map_[i] = next;
      });
      low = gain * low * (3 - gain * gain * low * low) / 2;
    }
  }
};

}  // namespace fitmesh::fit
