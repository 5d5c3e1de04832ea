// 7x7 blocks of a matrix. On a CPU, a row of a block is one SIMD register.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "fit/vec3.h"

namespace fitmesh::fit {

constexpr int kUnknowns = 7;  // Of a node: turn, shift and log scale.
#if defined(FITMESH_AS_CUDA)
using Row = Lanes<8>;
#else
typedef float Row __attribute__((vector_size(32), aligned(32)));
#endif

struct Block {
  Row rows[kUnknowns];
};

FITMESH_HD Row loaded(const float* v) { return Row{v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]}; }
FITMESH_HD Row unit_row(int a) { return Row{float(a == 0), float(a == 1), float(a == 2), float(a == 3), float(a == 4), float(a == 5), float(a == 6)}; }

// Of the seven unknowns.
FITMESH_HD float total(const Row& v) { return (v[0] + v[4]) + (v[1] + v[5]) + ((v[2] + v[6]) + v[3]); }

FITMESH_HD float whole(const Row& v) { return total(v) + v[7]; }

// The total of each row.
FITMESH_HD Row totals(const Block& m) {
  const auto pairs = [](const Row& a, const Row& b) {
    return Row{a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]} + Row{a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
  };
  const Row *r = m.rows, a = pairs(pairs(r[0], r[1]), pairs(r[2], r[3])), b = pairs(pairs(r[4], r[5]), pairs(r[6], Row{}));
  return Row{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]} + Row{a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
}

FITMESH_HD Row operator*(const Row& v, const Block& m) {
  const Row* r = m.rows;
  return (v[0] * r[0] + v[1] * r[1] + v[2] * r[2] + v[3] * r[3]) + (v[4] * r[4] + v[5] * r[5] + v[6] * r[6]);
}

// The same for a row in memory, whose numbers a CPU loads more quickly than it shuffles them.
FITMESH_HD Row times(const Row* row, const Block& m) {
  const float* v = reinterpret_cast<const float*>(row);
  const Row* r = m.rows;
  return (v[0] * r[0] + v[1] * r[1] + v[2] * r[2] + v[3] * r[3]) + (v[4] * r[4] + v[5] * r[5] + v[6] * r[6]);
}

// By Gauss-Jordan elimination. Rounding can push a pivot of a nearly singular block below zero; that unknown is held.
FITMESH_HD Block inverted(const Block& symmetric) {
  Block left = symmetric, right{};
  FITMESH_UNROLL(7)
  for (int a = 0; a < kUnknowns; ++a) right.rows[a] = unit_row(a);
  FITMESH_UNROLL(7)
  for (int a = 0; a < kUnknowns; ++a) {
    const float pivot = left.rows[a][a], inverse = pivot > 1e-6f * symmetric.rows[a][a] && pivot > 0 ? 1 / pivot : 0;
    left.rows[a] = inverse * left.rows[a], right.rows[a] = inverse * right.rows[a];
    FITMESH_UNROLL(7)
    for (int b = 0; b < kUnknowns; ++b) {
      const float factor = b == a ? 0 : left.rows[b][a];
      left.rows[b] -= factor * left.rows[a], right.rows[b] -= factor * right.rows[a];
    }
  }
  return right;
}

// One row a node. A plain std::vector<Row> would lose the alignment.
class Rows {
 public:
  explicit Rows(size_t count) : rows_(count) {}
  Row& operator[](size_t i) { return rows_[i].row; }
  const Row& operator[](size_t i) const { return rows_[i].row; }

 private:
  struct Aligned {
    Row row;
  };
  std::vector<Aligned> rows_;
};

}  // namespace fitmesh::fit
