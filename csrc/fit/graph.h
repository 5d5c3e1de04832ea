// An embedded deformation graph: each node turns, shifts, scales and stretches the surface around it.
#pragma once

#include "fit/block_cholesky.h"
#include "fit/residuals.h"

namespace fitmesh::fit {

constexpr int kFollowed = 4;  // Nodes that a vertex follows.

struct Pose {
  Vec3 axes[3];  // The rotation's columns.
  Vec3 centre;
  float scale;
  Vec3 stretch[3];  // A symmetric matrix that acts before the rotation. A step holds it.

  Vec3 turn(Vec3 v) const { return v.x * axes[0] + v.y * axes[1] + v.z * axes[2]; }
  Vec3 carry(Vec3 v) const { return scale * turn(v.x * stretch[0] + v.y * stretch[1] + v.z * stretch[2]); }
};

struct Skin {
  const Vec3 *rest, *nodes;
  const int32_t* followed;  // (N, kFollowed), distinct wherever the weight is not zero
  const float* weights;

  // The vertex as seen from one of its nodes, once that has moved.
  Vec3 arm(const Pose* poses, int32_t vertex, int32_t node) const {
    return poses[node].carry(rest[vertex] - nodes[node]);
  }

  // A node's affine map, by columns. The first half of a row serves points and the second normals.
  struct Affine {
    Row columns[4];
  };

  Affine affine(const Pose* poses, int32_t node) const {
    const Pose& pose = poses[node];
    const Vec3 shift = pose.centre - pose.carry(nodes[node]);
    Affine map{{{}, {}, {}, {shift.x, shift.y, shift.z}}};
    for (int d = 0; d < 3; ++d) {
      const Vec3* s = pose.stretch;  // Normals take its cofactors.
      const Vec3 n = pose.turn(cross(s[(d + 1) % 3], s[(d + 2) % 3])), p = pose.scale * pose.turn(s[d]);
      map.columns[d] = Row{p.x, p.y, p.z, 0, n.x, n.y, n.z, 0};
    }
    return map;
  }

  void move(const Affine* maps, int32_t vertex, Vec3 n, Vec3& position, Vec3& turned) const {
    Affine blend{};
    for (int64_t at = int64_t(vertex) * kFollowed; at < int64_t(vertex + 1) * kFollowed; ++at) {
      for (int d = 0; d < 4; ++d) blend.columns[d] += weights[at] * maps[followed[at]].columns[d];
    }
    const Vec3 p = rest[vertex];
    const Row *c = blend.columns, both = c[0] * Row{p.x, p.x, p.x, 0, n.x, n.x, n.x, 0} + c[3] +
                                         c[1] * Row{p.y, p.y, p.y, 0, n.y, n.y, n.y, 0} +
                                         c[2] * Row{p.z, p.z, p.z, 0, n.z, n.z, n.z, 0};
    position = {both[0], both[1], both[2]}, turned = unit({both[4], both[5], both[6]});
  }
};

// How a point moves with one node's unknowns: a row for each of x, y and z.
struct Jacobian {
  Row rows[3];

  static Jacobian of_point(Vec3 arm, float w) {
    return {{w * Row{0, arm.z, -arm.y, 1, 0, 0, arm.x, 0}, w * Row{-arm.z, 0, arm.x, 0, 1, 0, arm.y, 0},
             w * Row{arm.y, -arm.x, 0, 0, 0, 1, arm.z, 0}}};
  }
};

// The normal equations of one step, in the pattern's numbering.
class Equations {
 public:
  explicit Equations(const Pattern& pattern) : pattern_(pattern), blocks_(storage()), right_(pattern.rank.size()) {
    blocks_.assign(pattern.column.size(), Block{});
  }

  // Adds (J d)^T W (J d) + 2 g^T J d, for a point that depends on `count` nodes.
  void add_point(int count, const int32_t* nodes, const Jacobian* jacobians, const Sym3& w, Vec3 g) {
    for (int k = 0; k < count; ++k) {
      const Row* j = jacobians[k].rows;
      const Row x = w.xx * j[0] + w.xy * j[1] + w.xz * j[2], y = w.xy * j[0] + w.yy * j[1] + w.yz * j[2];
      const Row z = w.xz * j[0] + w.yz * j[1] + w.zz * j[2];
      const int32_t col = pattern_.rank[nodes[k]];
      right_[col] -= g.x * j[0] + g.y * j[1] + g.z * j[2];
      for (int i = 0; i < count; ++i) {
        const int32_t row = pattern_.rank[nodes[i]];
        if (row > col) continue;
        Row* out = blocks_[pattern_.slot(row, col)].rows;
        const float* left = reinterpret_cast<const float*>(jacobians[i].rows);
        for (int a = 0; a < kUnknowns; ++a) out[a] += left[a] * x + left[8 + a] * y + left[16 + a] * z;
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

  void solve() { solve_in_place(pattern_, blocks_.data(), right_); }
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
    const Jacobian jacobians[2] = {Jacobian::of_point(s.arms[0], 1), Jacobian::of_point(s.arms[1], -1)};
    equations.add_point(2, pair, jacobians, {weights.x, weights.x, weights.x, 0, 0, 0}, weights.x * s.gap);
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

inline void add_vertex(Equations& equations, const Skin& skin, const Pose* poses, int32_t vertex, const Sym3& w, Vec3 g) {
  int32_t nodes[kFollowed];
  Jacobian jacobians[kFollowed];
  int count = 0;
  for (int64_t at = int64_t(vertex) * kFollowed; at < int64_t(vertex + 1) * kFollowed; ++at) {
    if (skin.weights[at] == 0) continue;
    nodes[count] = skin.followed[at];
    jacobians[count++] = Jacobian::of_point(skin.arm(poses, vertex, skin.followed[at]), skin.weights[at]);
  }
  equations.add_point(count, nodes, jacobians, w, g);
}

inline void advance(Pose& pose, const Row& step) {
  const Vec3 turn = {step[0], step[1], step[2]}, axis = unit(turn);
  const float angle = std::sqrt(dot(turn, turn)), sine = std::sin(angle), cosine = std::cos(angle);
  for (Vec3& v : pose.axes) v = cosine * v + sine * cross(axis, v) + ((1 - cosine) * dot(axis, v)) * axis;
  pose.centre = pose.centre + Vec3{step[3], step[4], step[5]};
  pose.scale *= std::exp(step[6]);
}

}  // namespace fitmesh::fit
