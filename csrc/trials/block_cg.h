// Conjugate gradients on a sparse symmetric matrix of 7x7 blocks, with a block row for each node of a graph.
// The preconditioner is symmetric block Gauss-Seidel, in Eisenstat's form, which costs no more than the product alone.
// Few iterations do, so a sparse Cholesky factorisation is slower.
#pragma once

#include "common/array.h"
#include "fit/blocks.h"
#include "trials/team.h"

namespace fitmesh::fit {

// `Pattern` in deformation/pattern.py
struct Pattern : Record {
  Input<int32_t> rank, colours, first, column, first_above, slots;
  Input<int32_t, 2> above;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("rank", rank), visit("colours", colours), visit("first", first), visit("column", column);
    visit("first_above", first_above), visit("above", above), visit("slots", slots);
  }

  void check(int64_t nodes) const {
    rank.exactly(nodes), first.exactly(nodes + 1), first_above.exactly(nodes + 1), slots.exactly(nodes * nodes);
    above.exactly(column.size - nodes);
  }

  // Needs row <= col.
  FITMESH_HD int32_t slot(int32_t row, int32_t col) const { return slots[row * rank.size + col]; }
};

// The matrix is L + D + U, of which `blocks` hold D and U.
struct BlockSystem {
  Pattern pattern;
  int32_t count;
  Block *blocks, *inverses;
  Row *residual, *solution, *scaled, *direction, *move, *product;  // `residual` holds the right-hand side at first.

  FITMESH_HD BlockSystem(const Pattern& given, Room& room) : pattern(given), count(int32_t(given.rank.size)) {
    blocks = room.take<Block>(pattern.column.size), inverses = room.take<Block>(count);
    residual = room.take<Row>(count), solution = room.take<Row>(count), scaled = room.take<Row>(count);
    direction = room.take<Row>(count), move = room.take<Row>(count), product = room.take<Row>(count);
  }

  FITMESH_HD Block& diagonal(int32_t r) const { return blocks[pattern.first[r]]; }

  // x becomes (D + L)^-1 x.
  template <class Team>
  FITMESH_HD void forwards(const Team& team, Row* x) const {
    for (int32_t colour = 0; colour + 1 < pattern.colours.size; ++colour) {
      team.each(pattern.colours[colour + 1] - pattern.colours[colour], [&](int32_t k) {
        const int32_t r = pattern.colours[colour] + k;
        Row rest = x[r];
        for (int32_t i = pattern.first_above[r]; i < pattern.first_above[r + 1]; ++i) {
          rest -= times(x + pattern.above[2 * i], blocks[pattern.above[2 * i + 1]]);
        }
        x[r] = rest * inverses[r];
      });
    }
  }

  // x becomes (D + U)^-1 b.
  template <class Team>
  FITMESH_HD void backwards(const Team& team, const Row* b, Row* x) const {
    for (int32_t colour = int32_t(pattern.colours.size) - 1; colour > 0; --colour) {
      team.each(pattern.colours[colour] - pattern.colours[colour - 1], [&](int32_t k) {
        const int32_t r = pattern.colours[colour] - 1 - k;
        Block sums{};
        for (int32_t i = pattern.first[r] + 1; i < pattern.first[r + 1]; ++i) {
          for (int a = 0; a < kUnknowns; ++a) sums.rows[a] += blocks[i].rows[a] * x[pattern.column[i]];
        }
        x[r] = (b[r] - totals(sums)) * inverses[r];
      });
    }
  }

  // Until the preconditioned residual has shrunk a hundredfold, and its square is below `negligible`. Without the latter,
  // a stiff term would leave the soft parts unsolved. Single precision allows only another hundredfold.
  template <class Team>
  FITMESH_HD void solve(const Team& team, float negligible) const {
    team.each(count, [&](int32_t r) { inverses[r] = inverted(diagonal(r)), solution[r] = direction[r] = move[r] = Row{}; });
    forwards(team, residual);
    float before = 0, enough = 0, length = 0;
    for (int32_t iteration = 0;; ++iteration) {
      const float size = total(sum(team, count, [&](int32_t r) {
        if (iteration) solution[r] += length * move[r], residual[r] -= length * product[r];
        return residual[r] * (scaled[r] = times(residual + r, diagonal(r)));
      }));
      const float keep = iteration ? size / before : 0;
      if (!iteration) enough = most(least(1e-4f * size, negligible), 1e-8f * size);
      if (!(size > enough) || iteration == kUnknowns * count) return;
      team.each(count, [&](int32_t r) { direction[r] = scaled[r] + keep * direction[r]; });
      backwards(team, direction, move);
      team.each(count, [&](int32_t r) { product[r] = direction[r] - times(move + r, diagonal(r)); });
      forwards(team, product);
      const float curvature = total(sum(team, count, [&](int32_t r) { return direction[r] * (product[r] += move[r]); }));
      if (!(curvature > 0)) return;
      length = size / curvature, before = size;
    }
  }
};

}  // namespace fitmesh::fit
