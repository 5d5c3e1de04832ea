// A whole stage of non-rigid ICP on samples: the native twin of `nonrigid_icp` in registration/icp.py.
#pragma once

#include "trials/product_space.h"

namespace fitmesh::fit {

class Icp {
 public:
  // From `staged` in registration/trials/stages.py
  struct Job : Record {
    GraphArrays graph;
    OverlapArrays own, other;
    SurfaceArrays surface;
    PointArrays points;
    BorderArrays borders;
    SpectralArrays cells;
    Input<float, 3> schedule;
    int steps;  // From this many on, the stage ends once the surface is at rest.
    float at_rest, stragglers, least_share;
    Output<float, 22> poses;    // The start, and then those after each step.
    Output<float, 2> energies;  // Before each step: of the terms, and of the strain.
    Output<int32_t> ending;     // The steps that were taken, and whether the target needs new samples before any more.

    template <class Visit>
    void fields(const Visit& visit) {
      visit("graph", graph), visit("own", own), visit("other", other), visit("surface", surface), visit("points", points);
      visit("borders", borders), visit("cells", cells), visit("schedule", schedule), visit("steps", steps), visit("at_rest", at_rest);
      visit("stragglers", stragglers), visit("least_share", least_share), visit("poses", poses);
      visit("energies", energies), visit("ending", ending);
    }

    void check() const {
      graph.check(), own.check(), other.check(), points.check(), cells.check(schedule.size);
      surface.source.check(), surface.target.check(), borders.source.check(), borders.target.check();
      poses.exactly((schedule.size + 1) * graph.areas.size), energies.exactly(schedule.size), ending.exactly(2);
      if (surface.estimates && !(own.influence.size && other.influence.size)) throw std::invalid_argument("influence is empty");
    }
  };

  FITMESH_HD Icp(const Job& job, Room& room)
      : job_(job), graph_(job.graph, room), posed_(job.graph.skin, room), surface_(job.surface, job.own, job.other, room),
        points_(job.points, room), borders_(job.borders, room), cells_(job.cells, room), samples_(job.surface.source.size()),
        count_(samples_ + job.borders.source.size() + int32_t(3 * job.points.goals.size + job.cells.seeds.size)),
        pulls_(room.take<Pull>(count_)), before_(room.take<Vec3>(samples_)) {}

  template <class Team>
  FITMESH_HD void operator()(const Team& team) {
    const int32_t border = job_.borders.source.size(), cells = int32_t(job_.cells.seeds.size);
    Pose* poses = job_.poses.all();
    int32_t taken = 0;
    bool needs_samples = false;
    for (; taken < job_.schedule.size; ++taken, poses += graph_.nodes) {
      const float planned = job_.schedule[3 * taken], scale = job_.schedule[3 * taken + 1], stiff = job_.schedule[3 * taken + 2];
      posed_.set(team, poses), surface_.source.move(team, posed_);
      if (taken && taken >= job_.steps && is_at_rest(team, job_.schedule[3 * taken - 2])) break;
      if ((needs_samples = taken && surface_.back.overlap.share(team) < job_.least_share)) break;
      team.each(samples_, [&](int32_t k) { before_[k] = surface_.source.points[k]; });
      float data = points_.pull(team, posed_, scale, pulls_ + samples_ + border);
      if (border) data += borders_.pull(team, posed_, !taken, pulls_ + samples_);
      if (cells) data += cells_.pull(team, posed_, taken, scale, pulls_ + count_ - cells);
      if (samples_) surface_.match(team, planned, !taken), data += surface_.pull(team, scale, stiff, pulls_);
      const float held = surface_.forth.overlap.share(team);
      const Strain strain = graph_.step(team, poses, count_, pulls_, scale, held, kSlack, poses + graph_.nodes);
      team.each(2, [&](int32_t i) { job_.energies[2 * taken + i] = i ? scale * scale * strain.square : data; });
    }
    team.each(2, [&](int32_t i) { job_.ending[i] = i ? needs_samples : taken; });
  }

 private:
  static constexpr float kSlack = 0.015f;  // The later stages solve exactly, so a trial need not.

  const Job& job_;
  Graph graph_;
  Posed posed_;
  SurfaceDistance surface_;
  PointDistance points_;
  BorderDistance borders_;
  ProductSpaceDistance cells_;
  int32_t samples_, count_;
  Pull* pulls_;
  Vec3* before_;

  template <class Team>
  FITMESH_HD bool is_at_rest(const Team& team, float scale) const {
    const float limit = job_.at_rest * scale;
    return job_.stragglers * samples_ > sum(team, samples_, [&](int32_t k) {
      const Vec3 move = surface_.source.points[k] - before_[k];
      return int32_t(dot(move, move) > limit * limit);
    });
  }
};

}  // namespace fitmesh::fit
