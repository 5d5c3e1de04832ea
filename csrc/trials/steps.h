// The parts of a trial that ICP in Python calls one at a time. They run on the CPU alone.
#pragma once

#include <vector>

#include "common/bind.h"
#include "trials/graph.h"
#include "trials/overlap.h"
#include "trials/product_space.h"

namespace fitmesh::fit {

// `Residuals` in deformation/interface.py
struct ResidualArrays : Record {
  Input<int32_t> corners;
  Input<float> coefficients, plane, point;
  Input<float, 3> offsets, normals;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("corners", corners), visit("coefficients", coefficients), visit("offsets", offsets), visit("normals", normals);
    visit("plane", plane), visit("point", point);
  }

  Residuals checked() const {
    const int64_t k = offsets.size, width = k ? corners.size / k : 1;
    return {k, width, corners.exactly(k * width), coefficients.exactly(k * width), offsets.all(), normals.exactly(k), plane.exactly(k), point.exactly(k)};
  }
};

// Shares each residual out among its vertices. That bounds its cost from above, and is exact where they move alike,
// as the corners of a triangle nearly do under a graph.
inline std::vector<Pull> lumped(const std::vector<Residuals>& terms, size_t vertices) {
  static thread_local std::vector<int32_t> places;  // Zero between calls, so a step need not visit every vertex.
  if (places.size() < vertices) places.resize(vertices);
  int32_t* place = places.data();
  std::vector<Pull> pulls;
  pulls.reserve(terms.empty() ? 0 : 2 * terms[0].count);
  for (const Residuals& term : terms) {
    for (int64_t k = 0; k < term.count; ++k) {
      if (!term.counts(k)) continue;
      const Sym3 w = term.metric(k);
      const float* coefficients = term.coefficients + k * term.width;
      float sum = 0;
      for (int c = 0; c < term.width; ++c) sum += std::abs(coefficients[c]);
      for (int c = 0; c < term.width; ++c) {
        const int32_t vertex = term.corners[k * term.width + c];
        if (!place[vertex]) pulls.push_back({vertex, {}}), place[vertex] = int32_t(pulls.size());
        pulls[place[vertex] - 1].quadric.add(w, sum * std::abs(coefficients[c]), coefficients[c] * (w * term.offsets[k]));
      }
    }
  }
  for (const Pull& pull : pulls) place[pull.vertex] = 0;
  return pulls;
}

template <class Launcher>
void step(Launcher, GraphArrays graph, Input<float, 22> poses, std::vector<ResidualArrays> residuals, float stiffness, float held,
          Output<float, 22> stepped) {
  graph.check(), poses.exactly(graph.areas.size), stepped.exactly(poses.size);
  std::vector<Residuals> terms;
  for (ResidualArrays& term : residuals) admit("residuals", term, kHost), terms.push_back(term.checked());
  Launcher::template alone<Graph>(graph, [&](const Graph& work, const auto& team) {
    const std::vector<Pull> pulls = lumped(terms, graph.skin.rest.size);
    work.step(team, poses.all(), int32_t(pulls.size()), pulls.data(), stiffness, held, 0, stepped.all());
  });
}

// `whole` gets the log scale and the squared strain. Each node gets its part of the mean gap, and its strain of size.
template <class Launcher>
void strains(Launcher, GraphArrays graph, Input<float, 22> poses, Output<float> whole, Output<float> gaps, Output<float> sizes) {
  graph.check(), poses.exactly(graph.areas.size), whole.exactly(2), gaps.exactly(poses.size), sizes.exactly(poses.size);
  Launcher::template alone<Graph>(graph, [&](const Graph& work, const auto& team) {
    const Strain strain = work.measure(team, poses.all());
    whole[0] = strain.log_scale, whole[1] = strain.square;
    for (int32_t node = 0; node < work.nodes; ++node) gaps[node] = 0, sizes[node] = work.resized(node, strain.log_scale);
    for (int32_t e = 0; e < work.link_count; ++e) {
      const float half = work.links[e].area * std::sqrt(work.links[e].metric.x * work.strains[e].squares.x) / 2;
      gaps[graph.ends[2 * e]] += half, gaps[graph.ends[2 * e + 1]] += half;
    }
  });
}

// `Votes` in registration/overlap.py
struct Votes : Record {
  Input<int32_t> asking, landed;
  Input<float> areas, close;
  Input<bool> rejected;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("asking", asking), visit("landed", landed), visit("areas", areas), visit("close", close), visit("rejected", rejected);
  }

  int32_t size() const {
    landed.exactly(asking.size), areas.exactly(asking.size), close.exactly(asking.size), rejected.exactly(asking.size);
    return int32_t(asking.size);
  }

  Vote operator()(int32_t k) const { return {asking[k], landed[k], areas[k], close[k], rejected[k]}; }
};

template <class Launcher>
void estimate(Launcher, OverlapArrays overlap, Votes own, Votes others) {
  overlap.check(), overlap.influence.exactly(overlap.seeds.size * overlap.rows());
  const int32_t own_count = own.size(), other_count = others.size();
  Launcher::template alone<Overlap>(overlap, [&](const Overlap& work, const auto& team) { work.estimate(team, own_count, own, other_count, others); });
}

template <class Launcher>
void spectral_pairs(Launcher, SpectralArrays cells, Input<float, 3> points, Input<float, 3> normals, int step, float scale) {
  cells.check(step + 1), points.exactly(cells.seeds.size), normals.exactly(points.size);
  Launcher::template alone<ProductSpaceDistance>(cells, [&](const ProductSpaceDistance& work, const auto& team) {
    work.match(team, points.all(), normals.all(), step, scale);
  });
}

template <class Launcher>
void bind_steps(nb::module_& module) {
  bind(module, "step", step<Launcher>, "graph", "poses", "residuals", "stiffness", "held", "stepped");
  bind(module, "strains", strains<Launcher>, "graph", "poses", "whole", "gaps", "sizes");
  bind(module, "estimate", estimate<Launcher>, "overlap", "own", "others");
  bind(module, "spectral_pairs", spectral_pairs<Launcher>, "cells", "points", "normals", "step", "scale");
}

}  // namespace fitmesh::fit
