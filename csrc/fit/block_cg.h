// Conjugate gradients on the matrix of blocks.h. The preconditioner is symmetric block Gauss-Seidel, in Eisenstat's form,
// which costs no more than the product alone. Few iterations do, so a sparse Cholesky factorisation is slower.
#pragma once

#include "fit/blocks.h"

namespace fitmesh::fit {

// The factor by which the residual must shrink. At ten times this, a stiff term leaves the soft parts unsolved.
constexpr float kTolerance = 1e-4f;

// The matrix is L + D + U, of which `blocks` hold D and U.
class GaussSeidel {
 public:
  GaussSeidel(const Pattern& pattern, const Block* blocks)
      : first_(pattern.first.data()), column_(pattern.column.data()), blocks_(blocks), inverses_(pattern.rank.size()) {
    for (size_t r = 0; r < inverses_.size(); ++r) inverses_[r] = inverted(diagonal(r));
  }

  const Block& diagonal(size_t r) const { return blocks_[first_[r]]; }

  // x becomes (D + L)^-1 x.
  void forwards(Rows& x) const {
    for (size_t r = 0; r < inverses_.size(); ++r) {
      const Row solved = x[r] = x[r] * inverses_[r];
      for (int32_t i = first_[r] + 1; i < first_[r + 1]; ++i) x[column_[i]] -= solved * blocks_[i];
    }
  }

  // x becomes (D + U)^-1 b.
  void backwards(const Rows& b, Rows& x) const {
    for (size_t r = inverses_.size(); r-- > 0;) {
      Block sums{};
      for (int32_t i = first_[r] + 1; i < first_[r + 1]; ++i) {
        for (int a = 0; a < kUnknowns; ++a) sums.rows[a] += blocks_[i].rows[a] * x[column_[i]];
      }
      x[r] = (b[r] - totals(sums)) * inverses_[r];
    }
  }

 private:
  const int32_t *first_, *column_;
  const Block* blocks_;
  std::vector<Block> inverses_;
};

// The solution for the right-hand side that `residual` holds on entry.
inline Rows solved(const Pattern& pattern, const Block* blocks, Rows residual) {
  const size_t count = pattern.rank.size();
  const GaussSeidel sweeps(pattern, blocks);
  Rows x(count), direction(count), move(count), product(count), scaled(count);
  sweeps.forwards(residual);
  float before = 0, enough = 0;
  for (size_t iteration = 0; iteration < kUnknowns * count; ++iteration) {
    Row sizes{}, curvatures{};
    for (size_t r = 0; r < count; ++r) sizes += residual[r] * (scaled[r] = residual[r] * sweeps.diagonal(r));
    const float size = total(sizes), keep = iteration ? size / before : 0;
    if (!iteration) enough = kTolerance * kTolerance * size;
    if (!(size > enough)) break;
    for (size_t r = 0; r < count; ++r) direction[r] = scaled[r] + keep * direction[r];
    sweeps.backwards(direction, move);
    for (size_t r = 0; r < count; ++r) product[r] = direction[r] - move[r] * sweeps.diagonal(r);
    sweeps.forwards(product);
    for (size_t r = 0; r < count; ++r) curvatures += direction[r] * (product[r] += move[r]);
    if (!(total(curvatures) > 0)) break;
    const float length = size / total(curvatures);
    for (size_t r = 0; r < count; ++r) x[r] += length * move[r], residual[r] -= length * product[r];
    before = size;
  }
  return x;
}

}  // namespace fitmesh::fit
