// The normal equations of one step of a deformation graph. A node's unknowns are its turn, shift and log scale.
#pragma once

#include "trials/block_cg.h"

namespace fitmesh::fit {

// A point that moves with a node: its arm from there and a 1, times the weight by which it follows.
struct Lever {
  int32_t rank;
  Padded arm;

  FITMESH_HD static Lever of(int32_t rank, float weight, Padded arm) { return {rank, weight * (arm + Padded{0, 0, 0, 1})}; }
};

// Nodes are given by their ranks. A block belongs to the rank of its column.
struct Equations : BlockSystem {
  Row* diagonals;  // These join the blocks just before the solve.

  FITMESH_HD Equations(const Pattern& given, Room& room) : BlockSystem(given, room), diagonals(room.take<Row>(count)) {}

  template <class Team>
  FITMESH_HD void clear(const Team& team) const {
    team.each(int32_t(pattern.column.size), [&](int32_t i) { blocks[i] = Block{}; });
    team.each(count, [&](int32_t r) { residual[r] = diagonals[r] = Row{}; });
  }

  // Adds (J d)^T W (J d) + 2 g^T J d, for a point on `size` levers of rising rank.
  template <class Owns>
  FITMESH_HD void add_point(const Owns& owns, int size, const Lever* levers, const Sym3& w, Vec3 g) const {
    FITMESH_UNROLL(4)
    for (int k = 0; k < size; ++k) {
      const int32_t col = levers[k].rank;
      if (!owns(col)) continue;
      const Padded a = levers[k].arm;
      const Row both = {a[0], a[1], a[2], a[3], a[0], a[1], a[2], a[3]}, v = both * Row{1, 1, 1, 1, -1, -1, -1, 0};
      const Row j0 = {v[7], v[2], v[5], v[3], v[7], v[7], v[0], v[7]}, j1 = {v[6], v[7], v[0], v[7], v[3], v[7], v[1], v[7]};
      const Row j2 = {v[1], v[4], v[7], v[7], v[7], v[3], v[2], v[7]};
      const Row x = w.xx * j0 + w.xy * j1 + w.xz * j2, y = w.xy * j0 + w.yy * j1 + w.yz * j2, z = w.xz * j0 + w.yz * j1 + w.zz * j2;
      residual[col] -= g.x * j0 + g.y * j1 + g.z * j2;
      FITMESH_UNROLL(4)
      for (int i = 0; i <= k; ++i) {
        const float bx = levers[i].arm[0], by = levers[i].arm[1], bz = levers[i].arm[2], share = levers[i].arm[3];
        Row* out = blocks[i == k ? pattern.first[col] : pattern.slot(levers[i].rank, col)].rows;
        out[0] = out[0] + by * z - bz * y, out[1] = out[1] + bz * x - bx * z, out[2] = out[2] + bx * y - by * x;
        out[3] += share * x, out[4] += share * y, out[5] += share * z, out[6] = out[6] + bx * x + by * y + bz * z;
      }
    }
  }

  // Adds the sum over the unknowns of weights * (values + d[a] - d[b])^2.
  template <class Owns>
  FITMESH_HD void add_differences(const Owns& owns, int32_t a, int32_t b, const Row& values, const Row& weights) const {
    const int32_t col = a < b ? b : a;
    if (owns(a)) add_values(a, values, weights);
    if (owns(b)) add_values(b, -1.f * values, weights);
    if (owns(col)) add_diagonal(blocks[pattern.slot(a + b - col, col)], -1.f * weights);
  }

  // Adds that of weights * (values + d[rank])^2.
  FITMESH_HD void add_values(int32_t rank, const Row& values, const Row& weights) const {
    diagonals[rank] += weights, residual[rank] -= weights * values;
  }

  template <class Team>
  FITMESH_HD void solve(const Team& team, float negligible) const {
    team.each(count, [&](int32_t r) { add_diagonal(diagonal(r), diagonals[r]); });
    BlockSystem::solve(team, negligible);
  }

  FITMESH_HD static void add_diagonal(Block& block, const Row& values) {
    FITMESH_UNROLL(7)
    for (int a = 0; a < kUnknowns; ++a) block.rows[a] += values * unit_row(a);
  }
};

}  // namespace fitmesh::fit
