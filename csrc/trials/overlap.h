// Which parts of a surface have a partner on the other: see registration/overlap.py.
#pragma once

#include "common/array.h"
#include "fit/vec3.h"
#include "trials/team.h"

namespace fitmesh::fit {

// `OverlapArrays` in registration/overlap.py
struct OverlapArrays : Record {
  Input<int32_t> owners, seeds, pieces;  // `pieces` is empty unless they may be clutter.
  Input<float> areas, influence, priors;
  Output<float> chances, belonging;
  float belongs;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("owners", owners), visit("seeds", seeds), visit("pieces", pieces), visit("areas", areas), visit("influence", influence);
    visit("priors", priors), visit("chances", chances), visit("belonging", belonging), visit("belongs", belongs);
  }

  void check() const {
    areas.exactly(seeds.size), chances.exactly(seeds.size), priors.exactly(owners.size), pieces.exactly(pieces.size ? owners.size : 0);
    influence.exactly(influence.size ? seeds.size * seeds.size : 0);
  }

  FITMESH_HD float belonging_at(int32_t point) const { return belonging[pieces.size ? pieces[point] : 0]; }
  FITMESH_HD float at(int32_t point) const { return chances[owners[point]] * belonging_at(point) * priors[point]; }
};

// One sample's, as `Votes` in registration/overlap.py lists them.
struct Vote {
  int32_t asking, landed;
  float area, close;
  bool is_rejected;
};

struct Overlap {
  static constexpr int kChunk = 16;  // Cells that one item sums up: a cache line of `influence`.

  const OverlapArrays& given;
  int32_t cells;
  double* votes;  // Those for having a partner in each cell, and then those against.
  Padded* by_piece;

  FITMESH_HD Overlap(const OverlapArrays& arrays, Room& room)
      : given(arrays), cells(int32_t(arrays.seeds.size)), votes(room.take<double>(2 * cells)), by_piece(room.take<Padded>(arrays.belonging.size)) {}

  // Of the surface's area.
  template <class Team>
  FITMESH_HD float share(const Team& team) const {
    return sum(team, cells, [&](int32_t c) { return given.areas[c] * given.chances[c] * given.belonging_at(given.seeds[c]); });
  }

  // own(k) gives the votes of this surface's samples, and others(k) those of the other's.
  template <class Team, class Own, class Others>
  FITMESH_HD void estimate(const Team& team, int32_t own_count, const Own& own, int32_t other_count, const Others& others) const {
    if (given.pieces.size) weigh_pieces(team, own_count, own);
    if (!sum(team, own_count, [&](int32_t k) { return int32_t(own(k).is_rejected); })) {
      return team.each(cells, [&](int32_t c) { given.chances[c] = 1; });
    }
    team.each(2 * cells, [&](int32_t c) { votes[c] = 0; });
    team.scatter(other_count, [&](int32_t k, const auto& owns) {
      const Vote vote = others(k);
      if (!vote.is_rejected && owns(given.owners[vote.landed])) votes[given.owners[vote.landed]] += vote.area * vote.close;
    });
    team.scatter(own_count, [&](int32_t k, const auto& owns) {
      const Vote vote = own(k);
      if (vote.is_rejected && owns(given.owners[vote.asking])) votes[cells + given.owners[vote.asking]] += vote.area * (1 - vote.close);
    });
    if (cells < kChunk) return team.each(cells, [&](int32_t c) { spread<1>(c, c); });
    team.each((cells + kChunk - 1) / kChunk, [&](int32_t chunk) {
      spread<kChunk>((chunk + 1) * kChunk < cells ? chunk * kChunk : cells - kChunk, chunk * kChunk);
    });
  }

 private:
  // A vote in cell a counts as influence[a][b]^4 in cell b. This sums `Width` cells from `first`, and sets those from `from`.
  template <int Width>
  FITMESH_HD void spread(int32_t first, int32_t from) const {
    double sums[2][Width] = {};
    for (int side = 0; side < 2; ++side) {
      for (int32_t a = 0; a < cells; ++a) {
        const double vote = votes[side * cells + a];
        if (vote == 0) continue;
        const float* row = given.influence.data + a * cells + first;
        FITMESH_SIMD
        for (int c = 0; c < Width; ++c) {
          const double square = double(row[c]) * row[c];
          sums[side][c] += vote * square * square;
        }
      }
    }
    for (int c = from - first; c < Width; ++c) given.chances[first + c] = float(1 - sums[1][c] / (sums[0][c] + sums[1][c] + 1e-300));
  }

  template <class Team, class Own>
  FITMESH_HD void weigh_pieces(const Team& team, int32_t count, const Own& own) const {
    const int32_t pieces = int32_t(given.belonging.size);
    team.each(pieces, [&](int32_t p) { by_piece[p] = Padded{}; });
    team.scatter(count, [&](int32_t k, const auto& owns) {
      const Vote vote = own(k);
      if (owns(given.pieces[vote.asking])) by_piece[given.pieces[vote.asking]] += vote.area * Padded{vote.close, 1, 0, 0};
    });
    const float near = sum(team, pieces, [&](int32_t p) { return by_piece[p][0]; });
    team.each(pieces, [&](int32_t p) {
      given.belonging[p] = least((by_piece[p][0] + 1e-9f) / (given.belongs * least(by_piece[p][1], near) + 1e-9f), 1);
    });
  }
};

}  // namespace fitmesh::fit
