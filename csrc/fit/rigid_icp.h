// Rigid ICP from eight starts at once, one a SIMD lane, for fitmesh/geometry/rigid_icp.py.
#pragma once

#include <tuple>

#include "fit/voxels.h"

namespace fitmesh::fit {

// A point of the moving surface, and the share of it that it stands for.
struct Probe {
  Vec3 point, normal;
  float area;
};

struct Motions {
  Vec3s axes[3], shift;  // The axes are the rotation's columns.
  Row scale;

  Vec3s turned(Vec3 v) const { return v.x * axes[0] + v.y * axes[1] + v.z * axes[2]; }
  Vec3s operator()(Vec3 p) const { return scale * turned(p) + shift; }
};

class RigidIcp {
 public:
  struct Settings {
    Tree still;
    const Voxels* voxels;  // Null where the tree itself is searched.
    float far;             // At a scale of 1, the distance beyond which a point is off the surface.
    float damping;
    bool rescale;
    bool is_rough;  // Whether the voxels' own points will do.
  };

  RigidIcp(const Settings& settings, const std::vector<Probe>& probes) : settings_(settings), probes_(probes), pairs_(probes.size()) {
    for (const Probe& probe : probes) middle_ = middle_ + (1.f / probes.size()) * probe.point;
    for (const Probe& probe : probes) radius_ += dot(probe.point - middle_, probe.point - middle_) / probes.size();
    radius_ = std::sqrt(radius_);
  }

  // Takes damped Gauss-Newton steps on the point-to-plane distances in the first `count` lanes, and returns the misfits.
  Row operator()(Motions& motions, int count, int steps) {
    Numbers moves = Numbers{0, 1, 2, 3, 4, 5, 6, 7} < count;
    Row misfits = splat(2);
    for (bool is_first = true;; is_first = false, --steps) {
      const Row reach = settings_.far * motions.scale, per_square = 1 / (reach * reach), before = misfits;
      if (settings_.voxels) match_by_voxels(motions, reach * reach, count);
      else match_exactly(motions, reach, moves, is_first);
      misfits = Row{};
      for (size_t k = 0; k < pairs_.size(); ++k) {
        Pair& pair = pairs_[k];
        const Vec3s offset = pair.found.point - pair.query.point, turn = pair.found.normal - pair.query.normal;
        const Row miss = dot(offset, offset) * per_square + dot(turn, turn);
        pair.weight = probes_[k].area / (1 + miss), misfits += pair.weight * miss;
      }
      if (!settings_.voxels) moves &= misfits < kSettled * before;  // The voxels' misfits are too noisy to tell.
      if (!steps || !least_lane(moves)) return misfits;
      step(motions, moves);
    }
  }

 private:
  static constexpr float kSettled = 0.99f;  // A motion has settled once a step leaves this share of its misfit.
  static constexpr float kNear = 10;        // Triangles are sought within this many reaches. Further ones cost much and weigh little.

  struct Pair {
    Oriented query, found;
    Row weight;
    Numbers elements;  // Of the tree, or places in the voxels' table.
  };

  const Settings settings_;
  const std::vector<Probe>& probes_;
  std::vector<Pair> pairs_;
  Vec3 middle_{};
  float radius_ = 1e-24f;

  // Each loop is short, so that the processor overlaps the reads of several queries.
  void match_by_voxels(const Motions motions, const Row squared_weights, int count) {
    const Voxels& voxels = *settings_.voxels;
    for (size_t k = 0; k < pairs_.size(); ++k) {
      const Oriented query{motions(probes_[k].point), motions.turned(probes_[k].normal)};
      pairs_[k].query = query, pairs_[k].elements = voxels.places(query);
    }
    for (Pair& pair : pairs_) {
      uint32_t* entries = reinterpret_cast<uint32_t*>(&pair.elements);
#pragma GCC unroll 1
      for (int lane = 0; lane < kSlots; ++lane) entries[lane] = voxels.located(entries[lane]);
    }
    for (Pair& pair : pairs_) {
      const Row* rows[kSlots];
      for (int lane = 0; lane < kSlots; ++lane) rows[lane] = &voxels.roughly_nearest(pair.elements[lane]);
      for (int lane = 0; lane < count && !settings_.is_rough; ++lane) {
        const auto& [points, normals] = pair.query;
        rows[lane] = &voxels.nearest(pair.elements[lane], in_lane(points, lane), in_lane(normals, lane), lanes(squared_weights)[lane]);
      }
      pair.found = Oriented::of(rows);
    }
  }

  void match_exactly(const Motions& motions, const Row& reach, const Numbers& moves, bool is_first) {
    for (size_t k = 0; k < pairs_.size(); ++k) {
      auto& [query, found, weight, elements] = pairs_[k];
      query = {motions(probes_[k].point), motions.turned(probes_[k].normal)};
      for (int lane = 0; lane < kSlots; ++lane) {
        if (!moves[lane]) continue;
        if (is_first) elements[lane] = -1;
        const auto [spot, plane, element] = nearest(in_lane(query.point, lane), in_lane(query.normal, lane), reach[lane], elements[lane]);
        found.point.x[lane] = spot.x, found.point.y[lane] = spot.y, found.point.z[lane] = spot.z, elements[lane] = element;
        found.normal.x[lane] = plane.x, found.normal.y[lane] = plane.y, found.normal.z[lane] = plane.z;
      }
    }
  }

  // The spot, its normal and its element, given the last step's. A point that no triangle is near gets a remote partner.
  std::tuple<Vec3, Vec3, int32_t> nearest(Vec3 p, Vec3 n, float reach, int32_t last) const {
    const Tree& tree = settings_.still;
    const Nearest search{tree, nullptr, nullptr, &reach, false, nullptr, nullptr, nullptr, nullptr};
    Nearest::Best best{tree.corners == 3 ? kNear * kNear * reach * reach : 1e29f, -1, {}, {}};
    if (tree.corners == 1 || last < 0 || !search.still_over(last, p, n, best)) search.descend(p, n, best);
    if (best.element < 0) return {p + Vec3{1000 * reach, 0, 0}, {}, -1};
    return {tree.corners == 3 ? best.spot : tree.point(best.element), tree.normal(best.element), int32_t(best.element)};
  }

  // The unknowns are a turn about the middle, a shift and the logarithm of the scale, all as lengths.
  void step(Motions& motions, const Numbers& moves) const {
    const Vec3s centre = motions(middle_);
    const Row per_size = 1 / (radius_ * motions.scale), resizing = float(settings_.rescale) * per_size;
    Row system[kUnknowns][kUnknowns + 1] = {}, sum = splat(1e-20f);  // The upper triangle, and the right side.
    for (const Pair& pair : pairs_) {
      const auto& [spot, plane] = pair.found;
      const Vec3s torque = per_size * cross(pair.query.point - centre, plane);
      const Row row[] = {torque.x, torque.y, torque.z, plane.x, plane.y, plane.z, resizing * dot(spot - centre, plane),
                         dot(spot - pair.query.point, plane)};
#pragma GCC unroll 7
      for (int a = 0; a < kUnknowns; ++a) {
#pragma GCC unroll 8
        for (int b = a; b <= kUnknowns; ++b) system[a][b] += pair.weight * row[a] * row[b];
      }
      sum += pair.weight;
    }
    for (int a = 0; a < kUnknowns; ++a) {  // Gaussian elimination
      system[a][a] = 1 / (system[a][a] + settings_.damping * sum);
      for (int b = a + 1; b < kUnknowns; ++b) {
        for (int c = b; c <= kUnknowns; ++c) system[b][c] -= system[a][b] * system[a][a] * system[a][c];
      }
    }
    Row x[kUnknowns];
    for (int a = kUnknowns; a--;) {
      for (int b = a + 1; b < kUnknowns; ++b) system[a][kUnknowns] -= system[a][b] * x[b];
      x[a] = moves ? system[a][kUnknowns] * system[a][a] : Row{};
    }
    // Cayley's formula and a short series need no function that lanes lack.
    const Vec3s half = 0.5f * per_size * Vec3s{x[0], x[1], x[2]};
    for (Vec3s& axis : motions.axes) axis = axis + 2 / (1 + dot(half, half)) * cross(half, axis + cross(half, axis));
    motions.scale *= 1 + x[6] * per_size * (1 + 0.5f * x[6] * per_size);
    motions.shift = centre + Vec3s{x[3], x[4], x[5]} - motions.scale * motions.turned(middle_);
  }
};

}  // namespace fitmesh::fit
