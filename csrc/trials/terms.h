// The terms of a trial. Each sets some pulls, and returns its energy. Their twins in Python have the same names.
#pragma once

#include "trials/contact.h"
#include "trials/overlap.h"

namespace fitmesh::fit {

// The kernels in the order of `KERNELS` in energies/interface.py.
FITMESH_HD float robust_weight(float ratio, int kernel) {
  return kernel == 0 ? 1 : kernel == 1 ? 1 / sqrtf(1 + ratio * ratio) : 1 / (1 + ratio * ratio);
}

// The residual `offset` costs plane (normal . offset)^2 + point |offset|^2.
struct Distance {
  Vec3 offset, normal;
  float plane, point;

  FITMESH_HD float energy() const { return plane * dot(normal, offset) * dot(normal, offset) + point * dot(offset, offset); }

  FITMESH_HD void pull(Quadric& quadric, float share = 1) const {
    const Sym3 w = metric_of(normal, plane, point);
    quadric.add(w, share, share * (w * offset));
  }
};

// From `_surface` in registration/trials/stages.py
struct SurfaceArrays : Record {
  SampleArrays source, target;  // Both are empty in a stage without correspondences.
  Input<float> firmness;        // Empty unless the template has stiff regions.
  Contact contact;
  float radius, certain, outlying, finest, area_ratio, plane, point, friction;
  int plane_kernel, point_kernel;
  bool estimates, is_near;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("source", source), visit("target", target), visit("firmness", firmness), visit("radius", radius), visit("certain", certain);
    visit("outlying", outlying), visit("finest", finest), visit("area_ratio", area_ratio), visit("plane", plane), visit("point", point);
    visit("friction", friction), visit("plane_kernel", plane_kernel), visit("point_kernel", point_kernel), visit("estimates", estimates);
    visit("contact", contact), visit("is_near", is_near);
  }
};

// With the matcher `OnSamples`. Its pulls are those of the source's samples.
struct SurfaceDistance {
  // The pairs that one surface asks for.
  struct Side {
    const SampleArrays& asking;
    Matches found;
    Overlap overlap;
    float *chances, *weights, *counted, usual = 0;
    Vec3* offsets;

    FITMESH_HD Side(const SampleArrays& samples, const OverlapArrays& arrays, Room& room)
        : asking(samples), found(samples, room), overlap(arrays, room), chances(room.take<float>(found.count)),
          weights(room.take<float>(found.count)), counted(room.take<float>(found.count)), offsets(room.take<Vec3>(found.count)) {}

    template <class Team>
    FITMESH_HD void read_chances(const Team& team, float certain) const {
      team.each(found.count, [&](int32_t k) { chances[k] = certain * overlap.given.at(asking.numbers[k]); });
    }

    // Of the pairs that are likelier than not to lie within the overlap.
    template <class Team>
    FITMESH_HD float median(const Team& team) const {
      const int32_t count = sum(team, found.count, [&](int32_t k) {
        const bool counts = !found.rejected[k] & (chances[k] > 0.5f);
        counted[k] = counts ? found.distances[k] : -1;
        return int32_t(counts);
      });
      return count ? ranked(team, found.count, counted, (count - 1) / 2) : 0;
    }
  };

  const SurfaceArrays& given;
  Carried source;
  Tree target_tree;
  Side forth, back;

  FITMESH_HD SurfaceDistance(const SurfaceArrays& arrays, const OverlapArrays& own, const OverlapArrays& other, Room& room)
      : given(arrays), source(given.source, room),
        target_tree(given.target.tree(room.take<Node>(given.target.rows))), forth(given.source, own, room),
        back(given.target, other, room) {}

  // From `source` as it lies. A unit of difference in normals is worth the distance `planned`.
  template <class Team>
  FITMESH_HD void match(const Team& team, float planned, bool is_first) {
    if (is_first) refit(team, target_tree), forth.read_chances(team, given.certain), back.read_chances(team, given.certain);
    refit(team, source.tree);
    const auto find = [&](Side& side, const Tree& from, const Tree& in, const SampleArrays& asked) {
      side.found.find(team, from.vertices, from.normals, in, asked.rejected.data, planned, is_first);
      side.usual = most(given.outlying * side.median(team), given.finest);
    };
    FITMESH_KEEP_LOOP
    for (int i = 0; i < 2; ++i) find(i ? back : forth, i ? target_tree : source.tree, i ? source.tree : target_tree, i ? given.source : given.target);
    if (given.estimates) estimate(team, most(least(forth.usual, back.usual), given.radius));
  }

  // `stiff` is the factor of the pairs that lie in stiff regions.
  template <class Team>
  FITMESH_HD float pull(const Team& team, float scale, float stiff, Pull* pulls) const {
    const float point = given.point + given.friction * scale * scale;
    const auto distance = [&](const Side& side, int32_t k, int32_t sample, float factor) {
      const float ratio = side.found.distances[k] / side.usual;
      const bool is_stiff = given.firmness.size && given.firmness[given.source.numbers[sample]] > 1;
      const float weight = side.weights[k] * factor * (is_stiff ? stiff : 1);
      return Distance{side.offsets[k], side.found.normals[k], weight * given.plane * robust_weight(ratio, given.plane_kernel),
                      weight * point * robust_weight(ratio, given.point_kernel)};
    };
    weigh(team, forth, 1, source.points, forth.found.spots), weigh(team, back, given.area_ratio, back.found.spots, target_tree.vertices);
    const float energy = sum(team, forth.found.count, [&](int32_t k) {
      const Distance own = distance(forth, k, k, is_buried(k) ? 0 : 1 - given.source.rejected[k]);
      pulls[k] = {given.source.numbers[k], {}}, own.pull(pulls[k].quadric);
      return own.energy();
    });
    const int width = given.source.corners;  // A small or coarse source is searched as triangles.
    team.scatter(back.found.count, [&](int32_t k, const auto& owns) {
      for (int c = 0; c < width; ++c) {
        const int32_t* corners = back.found.corners + k * width;
        if (!owns(corners[c])) continue;
        const Distance other = distance(back, k, corners[0], 1);
        other.pull(pulls[corners[c]].quadric, reinterpret_cast<const float*>(back.found.barycentric + k)[c]);
        if (!c) back.counted[k] = other.energy();
      }
    });
    return energy + sum(team, back.found.count, [&](int32_t k) { return back.counted[k]; });
  }

 private:
  FITMESH_HD bool is_buried(int32_t k) const {
    const Contact& contact = given.contact;
    if (!(forth.weights[k] > 0 && -dot(forth.offsets[k], forth.found.normals[k]) > contact.depth * forth.usual)) return false;
    return contact.is_pressed(source, k, source) || (given.is_near && contact.meets(source, k, source, forth.found.spots[k], forth.found.normals[k]));
  }

  template <class Team>
  FITMESH_HD void weigh(const Team& team, const Side& side, float factor, const Vec3* on_source, const Vec3* on_target) const {
    const Matches& m = side.found;
    team.each(m.count, Weights{{side.usual, factor, given.radius}, side.asking.areas.data, side.chances, m.distances, m.cosines, m.rejected,
                               on_source, on_target, m.normals, side.weights, side.offsets});
  }

  template <class Team>
  FITMESH_HD void estimate(const Team& team, float usual) const {
    const auto votes = [&](const Side& side, const Side& other) {
      return [&side, &other, factor = &side == &back ? given.area_ratio : 1](int32_t k) {
        return Vote{side.asking.numbers[k], other.asking.numbers[side.found.corners[k * other.asking.corners]], factor * side.asking.areas[k], side.counted[k],
                    side.found.rejected[k]};
      };
    };
    for (int i = 0; i < 2; ++i) {
      const Side& side = i ? back : forth;
      team.each(side.found.count, [&](int32_t k) {
        const float ratio = side.found.distances[k] / usual;
        side.counted[k] = expf(-least(ratio * ratio, 50));
      });
    }
    FITMESH_KEEP_LOOP
    for (int i = 0; i < 2; ++i) {
      const Side &side = i ? back : forth, &other = i ? forth : back;
      side.overlap.estimate(team, side.found.count, votes(side, other), other.found.count, votes(other, side));
      side.read_chances(team, given.certain);
    }
  }
};

// From `_points` there
struct PointArrays : Record {
  Input<int32_t, 3> corners;
  Input<float, 3> barycentric, goals;
  Input<float> weights;
  Input<int32_t> stops, kernels;  // Of each term's run of rows.
  float within;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("corners", corners), visit("barycentric", barycentric), visit("goals", goals), visit("weights", weights);
    visit("stops", stops), visit("kernels", kernels), visit("within", within);
  }

  void check() const {
    barycentric.exactly(corners.size), goals.exactly(corners.size), weights.exactly(corners.size), kernels.exactly(stops.size);
  }
};

// For all of a stage's point constraints. Each has three pulls.
struct PointDistance {
  const PointArrays& given;
  Vec3* offsets;
  float* misses;

  FITMESH_HD PointDistance(const PointArrays& arrays, Room& room)
      : given(arrays), offsets(room.take<Vec3>(arrays.goals.size)), misses(room.take<float>(arrays.goals.size)) {}

  template <class Team>
  FITMESH_HD float pull(const Team& team, const Posed& posed, float scale, Pull* pulls) const {
    team.each(int32_t(given.goals.size), [&](int32_t k) {
      Vec3 offset = -1.f * vectors(given.goals.data)[k], place, normal;
      for (int32_t i = 3 * k; i < 3 * k + 3; ++i) {
        if (given.barycentric[i] == 0) continue;
        posed.skinning(given.corners.data + i, &place, &normal)(0), offset = offset + given.barycentric[i] * place;
      }
      offsets[k] = offset, misses[k] = sqrtf(dot(offset, offset));
    });
    float energy = 0;
    for (int32_t term = 0, first = 0; term < given.stops.size; first = given.stops[term++]) {
      const int32_t count = given.stops[term] - first;
      const float usual = most(given.within, ranked(team, count, misses + first, (count - 1) / 2) + ranked(team, count, misses + first, count / 2));
      energy += sum(team, count, [&](int32_t row) {
        const int32_t k = first + row;
        const Distance distance{offsets[k], {}, 0, scale * scale * given.weights[k] * robust_weight(misses[k] / usual, given.kernels[term])};
        for (int32_t i = 3 * k; i < 3 * k + 3; ++i) pulls[i] = {given.corners[i], {}}, distance.pull(pulls[i].quadric, given.barycentric[i]);
        return distance.energy();
      });
    }
    return energy;
  }
};

// From `_borders` there
struct BorderArrays : Record {
  SampleArrays source, target;  // Both are empty where no borders are shared.
  float weight, along, usual;

  template <class Visit>
  void fields(const Visit& visit) {
    visit("source", source), visit("target", target), visit("weight", weight), visit("along", along), visit("usual", usual);
  }
};

// Its pulls are those of the vertices of the source's border.
struct BorderDistance {
  const BorderArrays& given;
  Carried source;
  Tree target_tree;
  Matches forth, back;

  FITMESH_HD BorderDistance(const BorderArrays& arrays, Room& room)
      : given(arrays), source(given.source, room),
        target_tree(given.target.tree(room.take<Node>(given.target.rows))), forth(given.source, room),
        back(given.target, room) {}

  template <class Team>
  FITMESH_HD float pull(const Team& team, const Posed& posed, bool is_first, Pull* pulls) const {
    const Vec3 *goals = target_tree.vertices, *across = target_tree.normals;
    if (is_first) refit(team, target_tree);
    source.move(team, posed), refit(team, source.tree);
    forth.find(team, source.points, source.normals, target_tree, given.target.rejected.data, 0, true);
    back.find(team, goals, across, source.tree, given.source.rejected.data, 0, true);
    const auto distance = [&](Vec3 offset, Vec3 normal, float area) {
      const float weight = given.weight * area / (1 + dot(offset, offset) / (given.usual * given.usual));
      return Distance{offset, normal, weight, given.along * weight};
    };
    const auto of_target = [&](int32_t k) { return distance(back.spots[k] - goals[k], across[k], given.target.areas[k]); };
    const float energy = sum(team, forth.count, [&](int32_t k) {
      const Distance own = distance(source.points[k] - forth.spots[k], across[forth.corners[3 * k]], given.source.areas[k]);
      pulls[k] = {given.source.numbers[k], {}}, own.pull(pulls[k].quadric);
      return own.energy();
    });
    team.scatter(3 * back.count, [&](int32_t i, const auto& owns) {
      if (owns(back.corners[i])) of_target(i / 3).pull(pulls[back.corners[i]].quadric, reinterpret_cast<const float*>(back.barycentric)[i]);
    });
    return energy + sum(team, back.count, [&](int32_t k) { return of_target(k).energy(); });
  }
};

}  // namespace fitmesh::fit
