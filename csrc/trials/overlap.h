// Which parts of a surface have a partner on the other: see registration/overlap.py.
#pragma once

#include "common/array.h"
#include "fit/blocks.h"
#include "trials/team.h"

namespace fitmesh::fit {

// From `Overlap.arrays` in registration/overlap.py
struct OverlapArrays : Record {
  Input<int32_t> owners, seeds, pieces;  // `pieces` is empty unless they may be clutter.
  Input<float> areas, priors;
  Input<float, 8> influence;  // Empty where nothing is estimated.
  Output<float> chances, belonging;
  float belongs;
  Input<int32_t> other_owners;  // Of the other surface's points. This and the cells' distances are empty unless that is open.
  Input<float> distances;
  int other_cells;
  float apart;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("owners", owners), visit("seeds", seeds), visit("pieces", pieces), visit("areas", areas), visit("influence", influence);
    visit("priors", priors), visit("chances", chances), visit("belonging", belonging), visit("belongs", belongs);
    visit("other_owners", other_owners), visit("distances", distances), visit("other_cells", other_cells), visit("apart", apart);
  }

  void check() const {
    areas.exactly(seeds.size), chances.exactly(seeds.size), priors.exactly(owners.size), pieces.exactly(pieces.size ? owners.size : 0);
    influence.exactly(influence.size ? seeds.size * rows() : 0), distances.exactly(other_owners.size ? seeds.size * seeds.size : 0);
  }

  FITMESH_HD int32_t rows() const { return int32_t(seeds.size + 7) / 8; }  // So many hold a number for each cell.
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
  static constexpr float kVote = 1e18f;  // Keeps the product of a weak vote and a weak influence within range.

  const OverlapArrays& given;
  int32_t cells, rows;
  Row* votes;  // Those for having a partner in each cell, and then those against.
  Padded* by_piece;
  int32_t* homes;  // The cell on which each of the other surface's cells lands, or -1.

  FITMESH_HD Overlap(const OverlapArrays& arrays, Room& room)
      : given(arrays), cells(int32_t(arrays.seeds.size)), rows(arrays.rows()), votes(room.take<Row>(2 * rows)),
        by_piece(room.take<Padded>(arrays.belonging.size)), homes(room.take<int32_t>(arrays.other_cells)) {}

  // Of the surface's area.
  template <class Team>
  FITMESH_HD float share(const Team& team) const {
    return sum(team, cells, [&](int32_t c) { return given.areas[c] * given.chances[c] * given.belonging_at(given.seeds[c]); });
  }

  // own(k) gives the votes of this surface's samples, and others(k) those of the other's.
  template <class Team, class Own, class Others>
  FITMESH_HD void estimate(const Team& team, int32_t own_count, const Own& own, int32_t other_count, const Others& others) const {
    if (given.pieces.size) weigh_pieces(team, own_count, own);
    team.each(given.other_cells, [&](int32_t c) { homes[c] = -1; });
    team.scatter(given.other_owners.size ? other_count : 0, [&](int32_t k, const auto& owns) {
      const Vote vote = others(k);
      if (owns(given.other_owners[vote.asking])) homes[given.other_owners[vote.asking]] = given.owners[vote.landed];
    });
    if (!sum(team, own_count, [&](int32_t k) { return int32_t(is_against(own(k))); })) {
      return team.each(cells, [&](int32_t c) { given.chances[c] = 1; });
    }
    float *in_favour = reinterpret_cast<float*>(votes), *against = in_favour + 8 * rows;
    team.each(2 * rows, [&](int32_t r) { votes[r] = Row{}; });
    team.scatter(other_count, [&](int32_t k, const auto& owns) {
      const Vote vote = others(k);
      if (!vote.is_rejected && owns(given.owners[vote.landed])) in_favour[given.owners[vote.landed]] += kVote * vote.area * vote.close;
    });
    team.scatter(own_count, [&](int32_t k, const auto& owns) {
      const Vote vote = own(k);
      if (owns(given.owners[vote.asking]) && is_against(vote)) against[given.owners[vote.asking]] += kVote * vote.area * (1 - vote.close);
    });
    team.each(cells, [&](int32_t cell) {
      Row sums[2] = {};
      for (int32_t r = 0; r < rows; ++r) {
        const Row influence = loaded(given.influence.data + 8 * (cell * rows + r));
        sums[0] += influence * votes[r], sums[1] += influence * votes[rows + r];
      }
      given.chances[cell] = 1 - whole(sums[1]) / (whole(sums[0] + sums[1]) + 1e-30f);
    });
  }

 private:
  // It lies beyond a border. Or it is out already, and its nearest point has a partner far away along this surface.
  // That alone would let go of an arm that a scan has fused to the body.
  FITMESH_HD bool is_against(const Vote& vote) const {
    if (vote.is_rejected || !given.other_owners.size) return vote.is_rejected;
    const int32_t cell = given.owners[vote.asking], home = homes[given.other_owners[vote.landed]];
    return given.chances[cell] < 0.5f && home >= 0 && given.distances[cell * cells + home] > given.apart;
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
