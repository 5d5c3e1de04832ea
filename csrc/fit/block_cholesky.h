// Sparse Cholesky over 7x7 blocks, one block row a graph node. A row of a block is one SIMD register.
// General sparse solvers took over ten times as long on these systems, which a fit solves hundreds of times.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <vector>

namespace fitmesh::fit {

constexpr int kUnknowns = 7;  // Of a node: turn, shift and log scale.
typedef float Row __attribute__((vector_size(32), aligned(32)));

struct Block {
  Row rows[kUnknowns];
};

// One row a node. A plain std::vector<Row> would lose the alignment.
class Rows {
 public:
  explicit Rows(size_t count) : rows_(count) {}
  Row& operator[](size_t i) { return rows_[i].row; }

 private:
  struct Aligned {
    Row row;
  };
  std::vector<Aligned> rows_;
};

// Where the blocks of the upper factor lie. Nodes are renumbered by `rank`, so that little fills in.
class Pattern {
 public:
  std::vector<int32_t> rank, first, column;  // Row r holds first[r] to first[r + 1], its diagonal first.

  Pattern(int32_t nodes, const int32_t* edges, int64_t edge_count) : rank(nodes, -1), first(1, 0), size_(nodes) {
    std::vector<std::vector<int32_t>> around(nodes);
    for (int64_t e = 0; e < 2 * edge_count; ++e) around[edges[e]].push_back(edges[e ^ 1]);
    for (auto& list : around) std::sort(list.begin(), list.end());
    const std::vector<int32_t> order = eliminate_by_least_degree(around);
    offset_.resize(size_t(nodes) * nodes);
    for (int32_t r = 0; r < nodes; ++r) {
      column.push_back(r);
      for (int32_t other : around[order[r]]) column.push_back(rank[other]);
      std::sort(column.begin() + first[r], column.end());
      first.push_back(int32_t(column.size()));
      for (int32_t at = first[r]; at < first[r + 1]; ++at) offset_[size_t(r) * nodes + column[at]] = at - first[r];
    }
  }

  // Needs row <= col, both ranks.
  int32_t slot(int32_t row, int32_t col) const { return first[row] + offset_[size_t(row) * size_ + col]; }

 private:
  int32_t size_;
  std::vector<uint16_t> offset_;

  // Leaves in `around` each node's neighbours at the time that it was eliminated.
  std::vector<int32_t> eliminate_by_least_degree(std::vector<std::vector<int32_t>>& around) {
    std::vector<int32_t> order, merged, degree(size_);
    for (int32_t v = 0; v < size_; ++v) degree[v] = int32_t(around[v].size());
    while (int32_t(order.size()) < size_) {
      const int32_t next = int32_t(std::min_element(degree.begin(), degree.end()) - degree.begin());
      rank[next] = int32_t(order.size()), degree[next] = size_;
      order.push_back(next);
      for (int32_t v : around[next]) {
        merged.clear();
        std::set_union(around[v].begin(), around[v].end(), around[next].begin(), around[next].end(),
                       std::back_inserter(merged));
        merged.erase(std::remove_if(merged.begin(), merged.end(), [&](int32_t u) { return u == v || u == next; }),
                     merged.end());
        around[v].swap(merged);
        degree[v] = int32_t(around[v].size());
      }
    }
    return order;
  }
};

// Overwrites the upper triangle of A with U, where A = U^T U, and `x` with the solution of A x = x.
inline void solve_in_place(const Pattern& pattern, Block* blocks, Rows& x) {
  const int32_t size = int32_t(pattern.rank.size());
  Rows inverse_pivots(size);
  for (int32_t r = 0; r < size; ++r) {
    const int32_t begin = pattern.first[r], end = pattern.first[r + 1];
    Row *diagonal = blocks[begin].rows, &inverse = inverse_pivots[r];
    const Row original = {diagonal[0][0], diagonal[1][1], diagonal[2][2], diagonal[3][3],
                          diagonal[4][4], diagonal[5][5], diagonal[6][6]};
    for (int a = 0; a < kUnknowns; ++a) {
      // Rounding can push a pivot of a nearly singular system below zero; that unknown is then held.
      inverse[a] = diagonal[a][a] > 1e-6f * original[a] && original[a] > 0 ? 1 / std::sqrt(diagonal[a][a]) : 0;
      diagonal[a] *= inverse[a], x[r][a] *= inverse[a];
      for (int b = a + 1; b < kUnknowns; ++b) diagonal[b] -= diagonal[a][b] * diagonal[a], x[r][b] -= diagonal[a][b] * x[r][a];
    }
    for (int32_t i = begin + 1; i < end; ++i) {
      Row* rows = blocks[i].rows;
      for (int a = 0; a < kUnknowns; ++a) {
        for (int b = 0; b < a; ++b) rows[a] -= diagonal[b][a] * rows[b];
        rows[a] *= inverse[a];
        x[pattern.column[i]] -= x[r][a] * rows[a];
      }
    }
    for (int32_t k = begin + 1; k < end; ++k) {
      const Block right = blocks[k];
      for (int32_t i = begin + 1; i <= k; ++i) {
        const float* left = reinterpret_cast<const float*>(blocks[i].rows);
        Row* out = blocks[pattern.slot(pattern.column[i], pattern.column[k])].rows;
        for (int a = 0; a < kUnknowns; ++a) {
          Row sum = out[a];
          for (int b = 0; b < kUnknowns; ++b) sum -= left[8 * b + a] * right.rows[b];
          out[a] = sum;
        }
      }
    }
  }
  for (int32_t r = size - 1; r >= 0; --r) {
    const int32_t begin = pattern.first[r], end = pattern.first[r + 1];
    for (int a = kUnknowns - 1; a >= 0; --a) {
      Row sum{};
      for (int32_t i = begin + 1; i < end; ++i) sum += blocks[i].rows[a] * x[pattern.column[i]];
      float value = x[r][a];
      for (int b = 0; b < kUnknowns; ++b) value -= sum[b] + (b > a ? blocks[begin].rows[a][b] * x[r][b] : 0);
      x[r][a] = value * inverse_pivots[r][a];
    }
  }
}

}  // namespace fitmesh::fit
