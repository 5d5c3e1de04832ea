// An embedded deformation graph: each node turns, shifts, scales and stretches the surface around it.
#pragma once

#include "fit/block_cg.h"
#include "fit/residuals.h"
#include "fit/skinning.h"

namespace fitmesh::fit {

// A point that moves with a node, by this weight.
struct Lever {
  int32_t rank;
  float weight;
  Vec3 arm;
};

// The normal equations of one step, in the pattern's numbering.
class Equations {
 public:
  explicit Equations(const Pattern& pattern) : pattern_(pattern), blocks_(storage()), right_(pattern.rank.size()) {
    blocks_.assign(pattern.column.size(), Block{});
  }

  int32_t rank(int32_t node) const { return pattern_.rank[node]; }

  // Adds (J d)^T W (J d) + 2 g^T J d, for a point on `count` levers of rising rank.
  void add_point(int count, const Lever* levers, const Sym3& w, Vec3 g) {
    for (int k = 0; k < count; ++k) {
      const auto [col, weight, a] = levers[k];
      const Row j0 = weight * Row{0, a.z, -a.y, 1, 0, 0, a.x, 0}, j1 = weight * Row{-a.z, 0, a.x, 0, 1, 0, a.y, 0};
      const Row j2 = weight * Row{a.y, -a.x, 0, 0, 0, 1, a.z, 0};
      const Row wx = w.xx * j0 + w.xy * j1 + w.xz * j2, wy = w.xy * j0 + w.yy * j1 + w.yz * j2;
      const Row wz = w.xz * j0 + w.yz * j1 + w.zz * j2;
      right_[col] -= g.x * j0 + g.y * j1 + g.z * j2;
      for (int i = 0; i <= k; ++i) {
        const auto [row, share, b] = levers[i];
        const Row x = share * wx, y = share * wy, z = share * wz;
        Row* out = blocks_[pattern_.slot(row, col)].rows;
        out[0] += b.y * z - b.z * y, out[1] += b.z * x - b.x * z, out[2] += b.x * y - b.y * x;
        out[3] += x, out[4] += y, out[5] += z, out[6] += b.x * x + b.y * y + b.z * z;
      }
    }
  }

  // Adds weight * (value + d[a][unknown] - d[b][unknown])^2.
  void add_difference(int32_t a, int32_t b, int unknown, float value, float weight) {
    add_value(a, unknown, value, weight), add_value(b, unknown, -value, weight);
    const auto [row, col] = std::minmax(pattern_.rank[a], pattern_.rank[b]);
    blocks_[pattern_.slot(row, col)].rows[unknown][unknown] -= weight;
  }

  // Adds weight * (value + d[node][unknown])^2.
  void add_value(int32_t node, int unknown, float value, float weight) {
    const int32_t row = pattern_.rank[node];
    blocks_[pattern_.first[row]].rows[unknown][unknown] += weight;
    right_[row][unknown] -= weight * value;
  }

  void solve() { right_ = solved(pattern_, blocks_.data(), std::move(right_)); }
  const Row& solution(int32_t node) { return right_[pattern_.rank[node]]; }

 private:
  const Pattern& pattern_;
  std::vector<Block>& blocks_;
  Rows right_;

  // Kept between steps: fresh pages cost as much as the assembly.
  static std::vector<Block>& storage() {
    static thread_local std::vector<Block> blocks;
    return blocks;
  }
};

// Neighbouring nodes should agree on a point between them, on their turn and on their scale.
struct Links {
  const int32_t* ends;  // (E,2)
  const Vec3 *nodes, *middles;

  struct Strain {
    Vec3 arms[2], gap, turn;
    float growth;
  };

  Strain strain(const Pose* poses, int64_t link) const {
    const Pose &a = poses[ends[2 * link]], &b = poses[ends[2 * link + 1]];
    const Vec3 arm_a = a.carry(middles[link] - nodes[ends[2 * link]]);
    const Vec3 arm_b = b.carry(middles[link] - nodes[ends[2 * link + 1]]);
    // The axis times twice the sine of half the angle: the sine of the angle alone would vanish at a half turn.
    const Vec3 sine = 0.5f * (cross(b.axes[0], a.axes[0]) + cross(b.axes[1], a.axes[1]) + cross(b.axes[2], a.axes[2]));
    const float trace = dot(a.axes[0], b.axes[0]) + dot(a.axes[1], b.axes[1]) + dot(a.axes[2], b.axes[2]);
    return {{arm_a, arm_b}, arm_a + a.centre - arm_b - b.centre, (2 / std::sqrt(most(1 + trace, 1e-3f))) * sine,
            std::log(a.scale / b.scale)};
  }

  // `weights` are those of the gap, the turn and the growth.
  void add(Equations& equations, const Pose* poses, int64_t link, Vec3 weights) const {
    const Strain s = strain(poses, link);
    const int32_t* pair = ends + 2 * link;
    const Lever both[2] = {{equations.rank(pair[0]), 1, s.arms[0]}, {equations.rank(pair[1]), -1, s.arms[1]}};
    const bool is_second = both[0].rank > both[1].rank;
    const Lever levers[2] = {both[is_second], both[!is_second]};
    equations.add_point(2, levers, {weights.x, weights.x, weights.x, 0, 0, 0}, weights.x * s.gap);
    equations.add_difference(pair[0], pair[1], 0, s.turn.x, weights.y);
    equations.add_difference(pair[0], pair[1], 1, s.turn.y, weights.y);
    equations.add_difference(pair[0], pair[1], 2, s.turn.z, weights.y);
    equations.add_difference(pair[0], pair[1], 6, s.growth, weights.z);
  }
};

// Shares each residual out among its vertices. That bounds its cost from above, and is exact where they move alike,
// as the corners of a triangle nearly do under a graph.
inline std::vector<std::pair<int32_t, Quadric>> lumped(const std::vector<Residuals>& terms, size_t vertices) {
  static thread_local std::vector<int32_t> places;  // Zero between calls, so a step need not visit every vertex.
  if (places.size() < vertices) places.resize(vertices);
  int32_t* place = places.data();
  std::vector<std::pair<int32_t, Quadric>> quadrics;
  for (const Residuals& term : terms) {
    for (int64_t k = 0; k < term.count; ++k) {
      if (!term.counts(k)) continue;
      const Sym3 w = term.metric(k);
      const float* coefficients = term.coefficients + k * term.width;
      float sum = 0;
      for (int c = 0; c < term.width; ++c) sum += std::abs(coefficients[c]);
      for (int c = 0; c < term.width; ++c) {
        const int32_t vertex = term.corners[k * term.width + c];
        if (!place[vertex]) quadrics.push_back({vertex, {}}), place[vertex] = int32_t(quadrics.size());
        quadrics[place[vertex] - 1].second.add(w, sum * std::abs(coefficients[c]), coefficients[c] * (w * term.offsets[k]));
      }
    }
  }
  for (const auto& entry : quadrics) place[entry.first] = 0;
  return quadrics;
}

inline void add_vertex(Equations& equations, const Skin& skin, int32_t vertex, const Quadric& quadric) {
  const int32_t* nodes = skin.followed + int64_t(vertex) * kFollowed;
  const float* weights = skin.weights + int64_t(vertex) * kFollowed;
  int32_t ranks[kFollowed], count = 0;
  for (int k = 0; k < kFollowed; ++k) ranks[k] = weights[k] != 0 ? equations.rank(nodes[k]) : INT32_MAX - k, count += weights[k] != 0;
  Lever levers[kFollowed];
  for (int k = 0; k < kFollowed; ++k) {
    int place = 0;  // Counting sorts without a branch.
    for (int32_t other : ranks) place += other < ranks[k];
    levers[place] = {ranks[k], weights[k], skin.arm(vertex, nodes[k])};
  }
  if (count == kFollowed) return equations.add_point(kFollowed, levers, quadric.hessian, quadric.gradient);
  equations.add_point(count, levers, quadric.hessian, quadric.gradient);
}

inline void advance(Pose& pose, const Row& step) {
  const Vec3 turn = {step[0], step[1], step[2]}, axis = unit(turn);
  const float angle = std::sqrt(dot(turn, turn)), sine = std::sin(angle), cosine = std::cos(angle);
  for (Vec3& v : pose.axes) v = cosine * v + sine * cross(axis, v) + ((1 - cosine) * dot(axis, v)) * axis;
  pose.centre = pose.centre + Vec3{step[3], step[4], step[5]};
  pose.scale *= std::exp(step[6]);
}

}  // namespace fitmesh::fit
