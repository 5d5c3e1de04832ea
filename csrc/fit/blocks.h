// A sparse symmetric matrix of 7x7 blocks, one block row a graph node. A row of a block is one SIMD register.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace fitmesh::fit {

constexpr int kUnknowns = 7;  // Of a node: turn, shift and log scale.
typedef float Row __attribute__((vector_size(32), aligned(32)));

struct Block {
  Row rows[kUnknowns];
};

inline float total(const Row& v) { return (v[0] + v[4]) + (v[1] + v[5]) + ((v[2] + v[6]) + v[3]); }

// The total of each row.
inline Row totals(const Block& m) {
  const auto pairs = [](const Row& a, const Row& b) {
    return Row{a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]} + Row{a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
  };
  const Row *r = m.rows, a = pairs(pairs(r[0], r[1]), pairs(r[2], r[3])), b = pairs(pairs(r[4], r[5]), pairs(r[6], Row{}));
  return Row{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]} + Row{a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
}

inline Row operator*(const Row& v, const Block& m) {
  const Row* r = m.rows;
  return (v[0] * r[0] + v[1] * r[1] + v[2] * r[2] + v[3] * r[3]) + (v[4] * r[4] + v[5] * r[5] + v[6] * r[6]);
}

// By Gauss-Jordan elimination. Rounding can push a pivot of a nearly singular block below zero; that unknown is held.
inline Block inverted(const Block& symmetric) {
  Block left = symmetric, right{};
  for (int a = 0; a < kUnknowns; ++a) right.rows[a][a] = 1;
  for (int a = 0; a < kUnknowns; ++a) {
    const float pivot = left.rows[a][a], inverse = pivot > 1e-6f * symmetric.rows[a][a] && pivot > 0 ? 1 / pivot : 0;
    left.rows[a] *= inverse, right.rows[a] *= inverse;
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

// Where the blocks of the upper triangle lie. Nodes are renumbered by `rank`, breadth first, so that one sweep of
// Gauss-Seidel carries a change along a whole limb.
class Pattern {
 public:
  std::vector<int32_t> rank, first, column;  // Row r holds first[r] to first[r + 1], its diagonal first.

  Pattern(int32_t nodes, const int32_t* edges, int64_t edge_count)
      : rank(nodes, -1), first(1, 0), size_(nodes), offset_(size_t(nodes) * nodes) {
    std::vector<std::vector<int32_t>> around(nodes);
    for (int64_t e = 0; e < 2 * edge_count; ++e) around[edges[e]].push_back(edges[e ^ 1]);
    std::vector<int32_t> order;
    const auto reach = [&](int32_t v) {
      if (rank[v] < 0) rank[v] = int32_t(order.size()), order.push_back(v);
    };
    for (int32_t r = 0, root = 0; r < nodes; ++r) {
      while (r == int32_t(order.size())) reach(root++);
      column.push_back(r);
      for (int32_t other : around[order[r]]) {
        reach(other);
        if (rank[other] > r) column.push_back(rank[other]);
      }
      first.push_back(int32_t(column.size()));
      for (int32_t at = first[r]; at < first[r + 1]; ++at) offset_[size_t(r) * nodes + column[at]] = at - first[r];
    }
  }

  // Needs row <= col, both ranks.
  int32_t slot(int32_t row, int32_t col) const { return first[row] + offset_[size_t(row) * size_ + col]; }

 private:
  int32_t size_;
  std::vector<uint16_t> offset_;
};

}  // namespace fitmesh::fit
