// What each sample adds to the score of a candidate: see registration/initialization/scoring.py.
#pragma once

#include "trials/contact.h"

namespace fitmesh::fit {

// From `_tearing` in registration/trials/misfits.py
struct Tearing : Record {
  Input<int32_t> own_cells, other_cells;  // Of each point of the two surfaces. Both are empty if this is not measured.
  Input<float> own, other;                // The distances between those cells.
  int own_count, other_count, stride;
  float scale, growth, slack, reach;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("own_cells", own_cells), visit("other_cells", other_cells), visit("own", own), visit("other", other);
    visit("own_count", own_count), visit("other_count", other_count), visit("stride", stride), visit("scale", scale);
    visit("growth", growth), visit("slack", slack), visit("reach", reach);
  }

  void check() const { own.exactly(own_count * own_count), other.exactly(other_count * other_count); }
};

class Score {
 public:
  // One sample's measures.
  struct Local {
    float weight;  // Its share of the overlap.
    float misfit, tear, unlike;
  };

  // From `misfits` there
  struct Job : Record {
    SkinArrays skin;
    Input<float, 22> poses;
    SampleArrays source, dense, target;  // The last is in the template's frame,
    SampleArrays surface;                // and this in its own, where `nodes` hold its tree.
    Input<float, 2, 6, kSlots> nodes;
    Input<float, 13> placement;  // As the start of a `Pose`.
    Input<float> source_chances, target_chances, means, at_rest;
    Input<int32_t> near;  // With `means`, the patch around each of the source's samples.
    Tearing tears, parted;
    Contact contact;
    float side, size, turn, width, plain, apart, doubled;
    bool is_one_sided;
    Output<float, 4> of_source, of_target;
    Output<int32_t> pulled, landed;  // The corners under the source's samples, and those of `dense` at the target's.
    Output<float, 3> barycentric;
    Output<bool> buried;

    template <class Visit>
    void fields(const Visit& visit) {
      visit("skin", skin), visit("poses", poses), visit("source", source), visit("dense", dense), visit("target", target);
      visit("surface", surface), visit("nodes", nodes), visit("placement", placement), visit("source_chances", source_chances);
      visit("target_chances", target_chances), visit("means", means), visit("at_rest", at_rest), visit("near", near);
      visit("tears", tears), visit("parted", parted), visit("side", side), visit("size", size), visit("turn", turn);
      visit("width", width), visit("plain", plain), visit("is_one_sided", is_one_sided), visit("of_source", of_source);
      visit("of_target", of_target), visit("pulled", pulled), visit("landed", landed), visit("barycentric", barycentric);
      visit("contact", contact), visit("apart", apart), visit("doubled", doubled), visit("buried", buried);
    }

    void check() const {
      const int64_t k = source.size(), m = target.size();
      skin.check(), source.check(), dense.check(), target.check(), surface.check(), tears.check(), parted.check();
      poses.exactly(skin.nodes.size), placement.exactly(1), source_chances.exactly(k), target_chances.exactly(m), at_rest.exactly(k);
      near.exactly(means.size), of_source.exactly(k), of_target.exactly(m), pulled.exactly(k * surface.corners), barycentric.exactly(k);
      landed.exactly(m * dense.corners), nodes.exactly(surface.rows), buried.exactly(k);
    }
  };

  FITMESH_HD Score(const Job& job, Room& room)
      : job_(job), posed_(job.skin, room), source_(job.source, room), dense_(job.dense, room), under_(job.source, room),
        forth_(job.source, room), back_(job.target, room),
        picks_(room.take<Pick>(job.source.size() + job.target.size())), homes_(room.take<int32_t>(job.tears.other_count)) {
    forth_.corners = job.pulled.data, forth_.barycentric = job.barycentric.all(), back_.corners = job.landed.data;
  }

  template <class Team>
  FITMESH_HD void operator()(const Team& team) const {
    Local *own = job_.of_source.all(), *other = job_.of_target.all();
    const Vec3 *points = job_.target.points.all(), *normals = job_.target.normals.all();
    posed_.set(team, job_.poses.all()), source_.move(team, posed_), dense_.move(team, posed_), refit(team, dense_.tree);
    pull_back(team);
    back_.find(team, points, normals, dense_.tree, job_.dense.rejected.data, job_.turn * job_.size, true);
    share_out(team, forth_.count, own, [&](int32_t k) {
      Local local = misfit(source_.points[k], source_.normals[k], under_.points[k], under_.normals[k], forth_.rejected[k],
                           job_.source.areas[k], job_.source_chances[k]);
      const bool is_within = dot(under_.points[k] - source_.points[k], under_.normals[k]) > 0;
      job_.buried[k] = is_within && local.misfit > job_.contact.gross && job_.contact.is_pressed(source_, k, dense_);
      if (job_.buried[k]) local.weight *= job_.contact.charged;
      // The back of a thin limb is in the same cell as its front, and its misfit would punish finding the limb.
      if (job_.is_one_sided) local.weight *= least(most(2 * dot(source_.normals[k], under_.normals[k]) - 0.5f, 1e-3f), 1);
      return local;
    });
    share_out(team, back_.count, other, [&](int32_t k) {
      return misfit(points[k], normals[k], back_.spots[k], back_.normals[k], back_.rejected[k], job_.target.areas[k], job_.target_chances[k]);
    });
    compare_curvatures(team, own), discredit_doubled(team, own);
    tear(team, job_.tears, job_.source, job_.surface, forth_, own), tear(team, job_.parted, job_.target, job_.dense, back_, other);
  }

 private:
  static constexpr int32_t kListed = 160;

  struct Pick {
    int32_t own, other;  // Its cell, and that of its partner.
    float share;
  };

  const Job& job_;
  Posed posed_;
  Carried source_, dense_, under_;  // The last is the target under each of the source's samples, with its smooth normal.
  Matches forth_, back_;
  Pick* picks_;
  int32_t* homes_;  // The source's cell on which each of the target's lands, or -1.

  // The twin of `Pullback.of`.
  template <class Team>
  FITMESH_HD void pull_back(const Team& team) const {
    const Vec3 *axes = vectors(job_.placement.data), *normals = job_.surface.normals.all();
    const Pose placement{{axes[0], axes[1], axes[2]}, axes[3], job_.placement[12], {}};
    const auto unturned = [&](Vec3 v) { return Vec3{dot(placement.axes[0], v), dot(placement.axes[1], v), dot(placement.axes[2], v)}; };
    team.each(forth_.count, [&](int32_t k) {
      under_.points[k] = (1 / placement.scale) * unturned(source_.points[k] - placement.centre);
      under_.normals[k] = job_.side * unturned(source_.normals[k]);
    });
    const Tree tree = job_.surface.tree(reinterpret_cast<Node*>(const_cast<float*>(job_.nodes.data)));
    forth_.find(team, under_.points, under_.normals, tree, job_.surface.rejected.data, job_.turn * job_.size / placement.scale, true);
    team.each(forth_.count, [&](int32_t k) {
      const int width = job_.surface.corners;
      Vec3 normal{};
      for (int c = 0; c < width; ++c) normal = normal + job_.barycentric[3 * k + c] * normals[forth_.corners[width * k + c]];
      under_.points[k] = placement.scale * placement.turn(forth_.spots[k]) + placement.centre;
      under_.normals[k] = job_.side * placement.turn(unit(normal));
    });
  }

  // In units of difference in normals.
  FITMESH_HD Local misfit(Vec3 point, Vec3 normal, Vec3 spot, Vec3 facing, bool is_rejected, float area, float chance) const {
    const Vec3 offset = (1 / (job_.turn * job_.size)) * (spot - point), turn = facing - normal;
    // Distance along the surface is only the spacing of the samples, unless it leads beyond a border.
    const float square = dot(offset, offset), counted = is_rejected ? square : dot(offset, facing) * dot(offset, facing);
    // The overlap's cells are coarse. On its rim, a point's own distance says which side it is on.
    return {area * posterior(chance, square) + 1e-20f, least(sqrtf(dot(turn, turn) + counted), 2), 0, 0};
  }

  template <class Team, class Item>
  FITMESH_HD void share_out(const Team& team, int32_t count, Local* locals, const Item& item) const {
    const float all = sum(team, count, [&](int32_t k) { return (locals[k] = item(k)).weight; });
    team.each(count, [&](int32_t k) { locals[k].weight /= all; });
  }

  // Sets each sample's difference as a share of the contrast: 0 for the same features, and about 1 for unrelated ones.
  template <class Team>
  FITMESH_HD void compare_curvatures(const Team& team, Local* own) const {
    const int32_t count = forth_.count, size = int32_t(job_.near.size / count);
    const Padded means = sum(team, count, [&](int32_t k) {
      Padded arm{}, normal{}, squares{}, products{};
      for (int32_t i = k * size; i < (k + 1) * size; ++i) {
        const Padded p = padded(under_.points[job_.near[i]] - under_.points[k]), n = padded(under_.normals[job_.near[i]]);
        const Padded weighted = job_.means[i] * p;
        arm += weighted, normal += job_.means[i] * n, squares += weighted * p, products += weighted * n;
      }
      const float spread = most(total(squares - arm * arm), 0) / (job_.size * job_.size) + job_.width * job_.width / 10;
      own[k].unlike = tanhf(2 * job_.width * total(products - arm * normal) / (job_.size * spread));  // As `Patches.curvature`.
      return own[k].weight * Padded{job_.at_rest[k], own[k].unlike, 0, 0};
    });
    const float contrast = fabsf(means[1] - means[0]) + sum(team, count, [&](int32_t k) {
      return own[k].weight * (fabsf(job_.at_rest[k] - means[0]) + fabsf(own[k].unlike - means[1]));
    });
    team.each(count, [&](int32_t k) { own[k].unlike = (fabsf(own[k].unlike - job_.at_rest[k]) + job_.plain) / (contrast + job_.plain); });
  }

  // A limb that is folded onto itself, or lies in its twin, fits twice. Where a spot has a partner far away along the
  // source, a sample on it counts as unrelated to it.
  template <class Team>
  FITMESH_HD void discredit_doubled(const Team& team, Local* own) const {
    const Tearing& cells = job_.tears;
    team.each(cells.other_count, [&](int32_t c) { homes_[c] = -1; });
    team.scatter(back_.count, [&](int32_t k, const auto& owns) {
      const int32_t cell = cells.other_cells[job_.target.numbers[k]];
      if (owns(cell)) homes_[cell] = cells.own_cells[job_.dense.numbers[back_.corners[k * job_.dense.corners]]];
    });
    team.each(forth_.count, [&](int32_t k) {
      const int32_t home = homes_[cells.other_cells[job_.surface.numbers[forth_.corners[k * job_.surface.corners]]]];
      if (home < 0 || cells.own[cells.own_cells[job_.source.numbers[k]] * cells.own_count + home] <= job_.apart * cells.slack) return;
      own[k].misfit = most(own[k].misfit, job_.doubled), own[k].unlike = most(own[k].unlike, 1);
    });
  }

  // How much further a sample's neighbours lie from it along the other surface.
  template <class Team>
  FITMESH_HD void tear(const Team& team, const Tearing& given, const SampleArrays& asking, const SampleArrays& asked, const Matches& found,
                       Local* locals) const {
    if (!given.own_cells.size) return;
    const int32_t count = (found.count + given.stride - 1) / given.stride;
    const float all = sum(team, count, [&](int32_t i) {
      const int32_t k = i * given.stride;
      picks_[i] = {given.own_cells[asking.numbers[k]], given.other_cells[asked.numbers[found.corners[k * asked.corners]]], locals[k].weight};
      return picks_[i].share;
    });
    team.each(count, [&](int32_t i) {
      const float *near = given.own.data + picks_[i].own * given.own_count, *far = given.other.data + picks_[i].other * given.other_count;
      const Pick& next = picks_[i + 1 < count ? i + 1 : i];
      for (int32_t at = 0; at < given.own_count; at += 16) prefetch(given.own.data + next.own * given.own_count + at);
      for (int32_t at = 0; at < given.other_count; at += 16) prefetch(given.other.data + next.other * given.other_count + at);
      float excess = 0;
      for (int32_t first = 0; first < count; first += kListed) {
        int32_t within[kListed], size = 0;  // Few lie within reach, and listing them needs no branch.
        for (int32_t j = first; j < first + kListed && j < count; ++j) within[size] = j, size += near[picks_[j].own] < given.reach;
        for (int32_t at = 0; at < size; ++at) {
          const Pick& pick = picks_[within[at]];
          excess += pick.share * most(given.scale * far[pick.other] - given.growth * near[pick.own] - given.slack, 0);
        }
      }
      locals[i * given.stride].tear = picks_[i].share / all * (excess / all);
    });
  }
};

}  // namespace fitmesh::fit
