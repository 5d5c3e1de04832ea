// An embedded deformation graph: each node turns, shifts, scales and stretches the surface around it.
#pragma once

#include "fit/residuals.h"
#include "fit/skinning.h"
#include "trials/equations.h"

namespace fitmesh::fit {

// `DeformationGraph.skin` in deformation/graph.py
struct SkinArrays : Record {
  Input<float, 3> rest, normals, nodes;
  Input<int32_t, kFollowed> followed;
  Input<float, kFollowed> weights;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("rest", rest), visit("normals", normals), visit("nodes", nodes), visit("followed", followed), visit("weights", weights);
  }

  void check() const { normals.exactly(rest.size), followed.exactly(rest.size), weights.exactly(rest.size); }

  FITMESH_HD Skin posed(const Pose* poses) const { return {rest.all(), nodes.all(), followed.data, weights.data, poses}; }
};

// `DeformationGraph.arrays` there
struct GraphArrays : Record {
  SkinArrays skin;
  Pattern pattern;
  Input<int32_t, 2> ends;
  Input<float, 8> links, pooling;
  Input<float> areas, firmness;
  Input<float, 3, 3> rest_moments, inverse_moments;
  float size, yielding, shrinking, damping, allowance;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("skin", skin), visit("pattern", pattern), visit("ends", ends), visit("links", links), visit("pooling", pooling);
    visit("areas", areas), visit("firmness", firmness), visit("rest_moments", rest_moments), visit("inverse_moments", inverse_moments);
    visit("size", size), visit("yielding", yielding), visit("shrinking", shrinking), visit("damping", damping), visit("allowance", allowance);
  }

  void check() const {
    const int64_t j = skin.nodes.size;
    skin.check(), pattern.check(j), links.exactly(ends.size), pooling.exactly(j * ((j + 7) / 8)), areas.exactly(j), firmness.exactly(j);
    rest_moments.exactly(j), inverse_moments.exactly(j);
  }
};

// A link, as `DeformationGraph._link` lists its numbers.
struct Link {
  Vec3 middle, metric;  // The metric weighs the squares of the gap, the turn and the growth.
  float area, firmness;
};

// A node's pose, in the form that its many links and vertices read fastest.
struct Frame {
  Padded axes[3], columns[3];  // Of the rotation, and of the whole linear map.
  Padded rest, centre;
  float log_scale;

  FITMESH_HD Frame(const Pose& pose, Vec3 node) : rest(padded(node)), centre(padded(pose.centre)), log_scale(logf(pose.scale)) {
    for (int d = 0; d < 3; ++d) axes[d] = padded(pose.axes[d]), columns[d] = padded(pose.scale * pose.turn(pose.stretch[d]));
  }

  // A point of the template as seen from the node, once that has moved.
  FITMESH_HD Padded arm(Padded point) const {
    const Padded offset = point - rest;
    return offset[0] * columns[0] + offset[1] * columns[1] + offset[2] * columns[2];
  }
};

// Neighbouring nodes should agree on a point between them, on their turn and on their scale.
struct LinkStrain {
  Padded arms[2], gap, turn;
  Vec3 squares;
  float growth;

  FITMESH_HD LinkStrain(const Frame& a, const Frame& b, Vec3 middle)
      : arms{a.arm(padded(middle)), b.arm(padded(middle))}, gap(arms[0] + a.centre - arms[1] - b.centre), growth(a.log_scale - b.log_scale) {
    const auto rolled = [](Padded v) { return Padded{v[1], v[2], v[0], v[3]}; };
    Padded crosses{}, dots{};
    for (int d = 0; d < 3; ++d) crosses += b.axes[d] * rolled(a.axes[d]) - rolled(b.axes[d]) * a.axes[d], dots += a.axes[d] * b.axes[d];
    // The axis times twice the sine of half the angle: the sine of the angle alone would vanish at a half turn.
    turn = (1 / sqrtf(most(1 + total(dots), 1e-3f))) * rolled(crosses);
    squares = {total(gap * gap), total(turn * turn), growth * growth};
  }
};

// `step` holds the turn, the shift and the log scale.
FITMESH_HD void advance(Pose& pose, const Row& step) {
  const Vec3 turn = {step[0], step[1], step[2]}, axis = unit(turn);
  const float angle = sqrtf(dot(turn, turn)), sine = sinf(angle), cosine = cosf(angle);
  for (Vec3& v : pose.axes) v = cosine * v + sine * cross(axis, v) + ((1 - cosine) * dot(axis, v)) * axis;
  pose.centre = pose.centre + Vec3{step[3], step[4], step[5]};
  pose.scale *= expf(step[6]);
}

// What the terms ask of one vertex.
struct Pull {
  int32_t vertex;
  Quadric quadric;
};

struct Strain {
  float log_scale, square;  // Of the whole, and the mean squared strain.
};

struct Graph {
  static constexpr float kLargestTurn = 0.6f;  // Radians a step; the linearisation fails beyond.
  static constexpr float kNegligible = 2e-4f;  // A step may leave as much unsolved as this strain costs.

  const GraphArrays& given;
  int32_t nodes, link_count, rows;  // `rows` hold one number of each node.
  const Vec3* places;
  const Link* links;
  Frame* frames;
  LinkStrain* strains;
  Padded* unturned;
  Row* moments;
  Equations equations;

  FITMESH_HD Graph(const GraphArrays& arrays, Room& room)
      : given(arrays), nodes(int32_t(given.areas.size)), link_count(int32_t(given.ends.size)), rows((nodes + 7) / 8),
        places(given.skin.nodes.all()), links(given.links.all()), frames(room.take<Frame>(nodes)),
        strains(room.take<LinkStrain>(link_count)), unturned(room.take<Padded>(3 * nodes)), moments(room.take<Row>(9 * rows)),
        equations(given.pattern, room) {}

  // Also sets `frames` and `strains`.
  template <class Team>
  FITMESH_HD Strain measure(const Team& team, const Pose* poses) const {
    const Padded sums = sum(team, nodes, [&](int32_t node) {
      frames[node] = Frame(poses[node], places[node]);
      return given.areas[node] * Padded{frames[node].log_scale, 1, 0, 0};
    });
    const float mean = sums[0] / sums[1], linked = sum(team, link_count, [&](int32_t e) {
      strains[e] = LinkStrain(frames[given.ends[2 * e]], frames[given.ends[2 * e + 1]], links[e].middle);
      return links[e].area * dot(links[e].metric, strains[e].squares);
    });
    return {mean, linked + sum(team, nodes, [&](int32_t node) { return resized(node, mean); })};
  }

  // The part of the squared strain that a node's scale makes.
  FITMESH_HD float resized(int32_t node, float mean) const {
    const float strain = given.size * (frames[node].log_scale - mean);
    return given.areas[node] * strain * strain;
  }

  // One Gauss-Newton step from `poses` to `next`. `held` is the share of the source that has partners. The step may also
  // leave as much unsolved as the share `slack` of the strain costs.
  template <class Team>
  FITMESH_HD Strain step(const Team& team, const Pose* poses, int32_t count, const Pull* pulls, float stiffness, float held, float slack,
                         Pose* next) const {
    const Strain strain = measure(team, poses);
    // Shrinking the whole shortens every gap and misfit. Anchoring the scale this much higher cancels that pull.
    // A part without partners would only grow by it, step after step.
    const float drawn = least(strain.square, given.shrinking * given.shrinking) / (given.size * given.size);
    const float log_scale = strain.log_scale + held * held * held * held * drawn, weight = stiffness * stiffness;
    equations.clear(team);
    team.scatter(count, [&](int32_t k, const auto& owns) { add_pull(owns, pulls[k]); });
    team.scatter(link_count, [&](int32_t e, const auto& owns) { add_link(owns, e, weight); });
    team.each(nodes, [&](int32_t node) {
      const float shift = given.damping, turn = shift / nodes, size = weight * given.size * given.size * given.firmness[node];
      equations.add_values(rank(node), Row{0, 0, 0, 0, 0, 0, frames[node].log_scale - log_scale},
                           given.areas[node] * Row{turn, turn, turn, shift, shift, shift, size});
    });
    equations.solve(team, weight * most(kNegligible * kNegligible, slack * slack * strain.square));
    const auto size_of = [&](int32_t r) {
      const Row& d = equations.solution[r];
      return fabsf(total(d)) < INFINITY ? d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 4 * d[6] * d[6] : INFINITY;
    };
    const float share = least(1, kLargestTurn / sqrtf(team.reduce(nodes, 0.f, size_of, [](float a, float b) { return most(a, b); })));
    team.each(nodes, [&](int32_t node) {
      next[node] = poses[node];
      if (share > 0) advance(next[node], share * equations.solution[rank(node)]);
    });
    stretch(team, next);
    return strain;
  }

 private:
  FITMESH_HD int32_t rank(int32_t node) const { return equations.pattern.rank[node]; }

  template <class Owns>
  FITMESH_HD void add_pull(const Owns& owns, const Pull& pull) const {
    const Quadric& quadric = pull.quadric;
    if (!(quadric.hessian.xx + quadric.hessian.yy + quadric.hessian.zz > 0)) return;
    const int32_t* followed = given.skin.followed.data + int64_t(pull.vertex) * kFollowed;
    const float* weights = given.skin.weights.data + int64_t(pull.vertex) * kFollowed;
    int32_t keys[kFollowed], size = 0;  // Each is a node's rank with its place in the last bits.
    bool is_wanted = false;
    FITMESH_UNROLL(4)
    for (int k = 0; k < kFollowed; ++k) {
      keys[k] = (weights[k] != 0 ? rank(followed[k]) : INT32_MAX / kFollowed) * kFollowed + k, size += weights[k] != 0;
      is_wanted = is_wanted || owns(keys[k] >> 2);
    }
    if (!is_wanted) return;
    static_assert(kFollowed == 4, "this network sorts four");
    const auto order = [&](int a, int b) {
      const int32_t low = keys[a] < keys[b] ? keys[a] : keys[b];
      keys[b] += keys[a] - low, keys[a] = low;
    };
    order(0, 1), order(2, 3), order(0, 2), order(1, 3), order(1, 2);
    const Padded rest = padded(given.skin.posed(nullptr).rest[pull.vertex]);
    Lever levers[kFollowed];
    FITMESH_UNROLL(4)
    for (int place = 0; place < kFollowed; ++place) {
      const int k = keys[place] & (kFollowed - 1);
      levers[place] = Lever::of(keys[place] >> 2, weights[k], frames[followed[k]].arm(rest));
    }
    if (size == kFollowed) return equations.add_point(owns, kFollowed, levers, quadric.hessian, quadric.gradient);
    equations.add_point(owns, size, levers, quadric.hessian, quadric.gradient);
  }

  template <class Owns>
  FITMESH_HD void add_link(const Owns& owns, int32_t e, float weight) const {
    const int32_t a = rank(given.ends[2 * e]), b = rank(given.ends[2 * e + 1]);
    if (!owns(a) && !owns(b)) return;
    const LinkStrain& s = strains[e];
    const Vec3 w = (weight * links[e].firmness / (1 + s.squares.y / (given.yielding * given.yielding))) * links[e].metric;
    const Lever both[2] = {Lever::of(a, 1, s.arms[0]), Lever::of(b, -1, s.arms[1])}, levers[2] = {both[a > b], both[a < b]};
    equations.add_point(owns, 2, levers, {w.x, w.x, w.x, 0, 0, 0}, w.x * unpadded(s.gap));
    equations.add_differences(owns, a, b, Row{s.turn[0], s.turn[1], s.turn[2], 0, 0, 0, s.growth},
                              w.y * Row{1, 1, 1} + w.z * unit_row(6));
  }

  // Sets the stretch that each node is allowed, fitted by least squares to the links in a wide area. A node's moments are
  // the sum over its links of (moved link, turned and scaled back) times (rest link)^T.
  template <class Team>
  FITMESH_HD void stretch(const Team& team, Pose* poses) const {
    team.each(3 * nodes, [&](int32_t i) { unturned[i] = Padded{}; });
    team.scatter(link_count, [&](int32_t e, const auto& owns) {
      const int32_t a = given.ends[2 * e], b = given.ends[2 * e + 1];
      for (int end = 0; end < 2; ++end) {
        if (!owns(end ? b : a)) continue;
        const Padded rest = links[e].area * links[e].metric.x * (frames[b].rest - frames[a].rest);
        const Padded moved = padded(poses[b].centre - poses[a].centre);
        for (int d = 0; d < 3; ++d) unturned[3 * (end ? b : a) + d] += moved[d] * rest;
      }
    });
    team.each(8 * rows, [&](int32_t node) {
      for (int d = 0; d < 3; ++d) {
        Padded row{};
        if (node < nodes) {
          const Vec3 axis = (1 / poses[node].scale) * poses[node].axes[d];
          row = axis.x * unturned[3 * node] + axis.y * unturned[3 * node + 1] + axis.z * unturned[3 * node + 2];
        }
        for (int c = 0; c < 3; ++c) reinterpret_cast<float*>(moments + node / 8 * 9 + 3 * d + c)[node % 8] = row[c];
      }
    });
    team.each(nodes, [&](int32_t node) {
      Row sums[9] = {};
      for (int32_t r = 0; r < rows; ++r) {
        const Row weights = loaded(given.pooling.data + 8 * (int64_t(node) * rows + r));
        FITMESH_UNROLL(9)
        for (int i = 0; i < 9; ++i) sums[i] += weights * moments[9 * r + i];
      }
      const auto pooled = [&](int i) { return whole(sums[i]); };
      const Vec3 now[3] = {{pooled(0), pooled(1), pooled(2)}, {pooled(3), pooled(4), pooled(5)}, {pooled(6), pooled(7), pooled(8)}};
      allow(poses[node].stretch, now, vectors(given.rest_moments.data) + 3 * node, vectors(given.inverse_moments.data) + 3 * node);
    });
  }

  // From the pooled moments now and at rest, and the inverse of the latter.
  FITMESH_HD void allow(Vec3* stretch, const Vec3* now, const Vec3* before, const Vec3* undo) const {
    const auto trace = [](const Vec3* m) { return m[0].x + m[1].y + m[2].z + 1e-20f; };
    Vec3 c[3];
    for (int d = 0; d < 3; ++d) {
      const Vec3 row = now[d] - (trace(now) / trace(before)) * before[d];  // Even growth is left to the nodes' scales.
      c[d] = row.x * undo[0] + row.y * undo[1] + row.z * undo[2];
    }
    const Vec3 along{c[0].x, c[1].y, c[2].z}, shear = 0.5f * Vec3{c[1].z + c[2].y, c[0].z + c[2].x, c[0].y + c[1].x};
    // With a Frobenius norm below 1, no node can turn inside out.
    const float share = given.allowance / sqrtf(most(dot(along, along) + 2 * dot(shear, shear), 1));
    const Vec3 a = Vec3{1, 1, 1} + share * along, s = share * shear;
    stretch[0] = {a.x, s.z, s.y}, stretch[1] = {s.z, a.y, s.x}, stretch[2] = {s.y, s.x, a.z};
  }
};

}  // namespace fitmesh::fit
