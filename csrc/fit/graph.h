// An embedded deformation graph: each node turns, shifts, scales and stretches the surface around it.
#pragma once

#include "fit/block_cg.h"
#include "fit/residuals.h"
#include "fit/skinning.h"

namespace fitmesh::fit {

// A point that moves with a node: its arm from there and a 1, times the weight by which it follows.
struct Lever {
  int32_t rank;
  Padded arm;

  static Lever of(int32_t rank, float weight, Padded arm) { return {rank, weight * (arm + Padded{0, 0, 0, 1})}; }
};

// The normal equations of one step, in the pattern's numbering.
class Equations {
 public:
  explicit Equations(const Pattern& pattern)
      : pattern_(pattern), blocks_(zeros(pattern.column.size())), right_(pattern.rank.size()), diagonals_(pattern.rank.size()) {}

  int32_t rank(int32_t node) const { return pattern_.rank[node]; }

  // Adds (J d)^T W (J d) + 2 g^T J d, for a point on `count` levers of rising rank.
  void add_point(int count, const Lever* levers, const Sym3& w, Vec3 g) {
#pragma GCC unroll 4
    for (int k = 0; k < count; ++k) {
      const auto [col, a] = levers[k];
      const Row both = {a[0], a[1], a[2], a[3], a[0], a[1], a[2], a[3]}, v = both * Row{1, 1, 1, 1, -1, -1, -1, 0};
      const Row j0 = {v[7], v[2], v[5], v[3], v[7], v[7], v[0], v[7]}, j1 = {v[6], v[7], v[0], v[7], v[3], v[7], v[1], v[7]};
      const Row j2 = {v[1], v[4], v[7], v[7], v[7], v[3], v[2], v[7]};
      const Row x = w.xx * j0 + w.xy * j1 + w.xz * j2, y = w.xy * j0 + w.yy * j1 + w.yz * j2, z = w.xz * j0 + w.yz * j1 + w.zz * j2;
      right_[col] -= g.x * j0 + g.y * j1 + g.z * j2;
#pragma GCC unroll 4
      for (int i = 0; i <= k; ++i) {
        const float bx = levers[i].arm[0], by = levers[i].arm[1], bz = levers[i].arm[2], share = levers[i].arm[3];
        Row* out = blocks_[i == k ? pattern_.first[col] : pattern_.slot(levers[i].rank, col)].rows;
        out[0] = out[0] + by * z - bz * y, out[1] = out[1] + bz * x - bx * z, out[2] = out[2] + bx * y - by * x;
        out[3] += share * x, out[4] += share * y, out[5] += share * z, out[6] = out[6] + bx * x + by * y + bz * z;
      }
    }
  }

  // Adds the sum over the unknowns of weights * (values + d[a] - d[b])^2.
  void add_differences(int32_t a, int32_t b, const Row& values, const Row& weights) {
    add_values(a, values, weights), add_values(b, -values, weights);
    const auto [row, col] = std::minmax(pattern_.rank[a], pattern_.rank[b]);
    add_diagonal(blocks_[pattern_.slot(row, col)], -weights);
  }

  // Adds that of weights * (values + d[node])^2.
  void add_values(int32_t node, const Row& values, const Row& weights) {
    diagonals_[pattern_.rank[node]] += weights, right_[pattern_.rank[node]] -= weights * values;
  }

  void solve() {
    for (size_t r = 0; r < pattern_.rank.size(); ++r) add_diagonal(blocks_[pattern_.first[r]], diagonals_[r]);
    right_ = solved(pattern_, blocks_, std::move(right_));
  }

  const Row& solution(int32_t node) { return right_[pattern_.rank[node]]; }

 private:
  const Pattern& pattern_;
  Block* blocks_;
  Rows right_, diagonals_;

  // Kept between steps: fresh pages cost as much as the assembly.
  static Block* zeros(size_t count) {
    static thread_local std::vector<Block> blocks;
    blocks.assign(count, Block{});
    return blocks.data();
  }

  static void add_diagonal(Block& block, const Row& values) {
    static constexpr Block kIdentity{{{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}, {0, 0, 0, 0, 1}, {0, 0, 0, 0, 0, 1}, {0, 0, 0, 0, 0, 0, 1}}};
    for (int a = 0; a < kUnknowns; ++a) block.rows[a] += values * kIdentity.rows[a];
  }
};

// A node's pose, in the form that its many links and vertices read fastest.
struct Frame {
  Padded axes[3], columns[3];  // Of the rotation, and of the whole linear map.
  Padded rest, centre;
  float log_scale;

  Frame(const Pose& pose, Vec3 node) : rest(padded(node)), centre(padded(pose.centre)), log_scale(std::log(pose.scale)) {
    for (int d = 0; d < 3; ++d) axes[d] = padded(pose.axes[d]), columns[d] = padded(pose.scale * pose.turn(pose.stretch[d]));
  }

  // A point of the template as seen from the node, once that has moved.
  Padded arm(Padded point) const {
    const Padded offset = point - rest;
    return offset[0] * columns[0] + offset[1] * columns[1] + offset[2] * columns[2];
  }
};

// Neighbouring nodes should agree on a point between them, on their turn and on their scale.
struct LinkStrain {
  Padded arms[2], gap, turn;
  float growth;

  LinkStrain(const Frame& a, const Frame& b, Vec3 middle)
      : arms{a.arm(padded(middle)), b.arm(padded(middle))}, gap(arms[0] + a.centre - arms[1] - b.centre), growth(a.log_scale - b.log_scale) {
    const auto rolled = [](Padded v) { return Padded{v[1], v[2], v[0], v[3]}; };
    Padded crosses{}, dots{};
    for (int d = 0; d < 3; ++d) crosses += b.axes[d] * rolled(a.axes[d]) - rolled(b.axes[d]) * a.axes[d], dots += a.axes[d] * b.axes[d];
    // The axis times twice the sine of half the angle: the sine of the angle alone would vanish at a half turn.
    turn = (1 / std::sqrt(most(1 + total(dots), 1e-3f))) * rolled(crosses);
  }

  Vec3 squares() const { return {total(gap * gap), total(turn * turn), growth * growth}; }

  // `weights` are those of the gap, the turn and the growth.
  void add(Equations& equations, const int32_t* ends, Vec3 weights) const {
    const Lever both[2] = {Lever::of(equations.rank(ends[0]), 1, arms[0]), Lever::of(equations.rank(ends[1]), -1, arms[1])};
    const bool is_second = both[0].rank > both[1].rank;
    const Lever levers[2] = {both[is_second], both[!is_second]};
    equations.add_point(2, levers, {weights.x, weights.x, weights.x, 0, 0, 0}, weights.x * unpadded(gap));
    equations.add_differences(ends[0], ends[1], Row{turn[0], turn[1], turn[2], 0, 0, 0, growth},
                              weights.y * Row{1, 1, 1} + weights.z * Row{0, 0, 0, 0, 0, 0, 1});
  }
};

// Shares each residual out among its vertices. That bounds its cost from above, and is exact where they move alike,
// as the corners of a triangle nearly do under a graph.
inline std::vector<std::pair<int32_t, Quadric>> lumped(const std::vector<Residuals>& terms, size_t vertices) {
  static thread_local std::vector<int32_t> places;  // Zero between calls, so a step need not visit every vertex.
  if (places.size() < vertices) places.resize(vertices);
  int32_t* place = places.data();
  std::vector<std::pair<int32_t, Quadric>> quadrics;
  quadrics.reserve(terms.empty() ? 0 : 2 * terms[0].count);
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

inline void add_vertex(Equations& equations, const Skin& skin, const Frame* frames, int32_t vertex, const Quadric& quadric) {
  const int32_t* nodes = skin.followed + int64_t(vertex) * kFollowed;
  const float* weights = skin.weights + int64_t(vertex) * kFollowed;
  int32_t keys[kFollowed], count = 0;  // Each is a node's rank with its place in the last bits.
  for (int k = 0; k < kFollowed; ++k) {
    keys[k] = (weights[k] != 0 ? equations.rank(nodes[k]) : INT32_MAX / kFollowed) * kFollowed + k, count += weights[k] != 0;
  }
  static_assert(kFollowed == 4, "this network sorts four");
  const auto order = [&](int a, int b) {
    const int32_t low = std::min(keys[a], keys[b]);
    keys[b] += keys[a] - low, keys[a] = low;
  };
  order(0, 1), order(2, 3), order(0, 2), order(1, 3), order(1, 2);
  Lever levers[kFollowed];
#pragma GCC unroll 4
  for (int place = 0; place < kFollowed; ++place) {
    const int k = keys[place] & (kFollowed - 1);
    levers[place] = Lever::of(keys[place] >> 2, weights[k], frames[nodes[k]].arm(padded(skin.rest[vertex])));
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
