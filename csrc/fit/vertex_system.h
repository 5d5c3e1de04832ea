// The step of all vertices at once: (s (M + L B L) + J^T W J) d = -g, by conjugate gradients. M and L are Laplacians, B is
// diagonal, and J holds the residuals. The product is never assembled, so a residual may couple any vertices. Every
// scalar of the iteration stays in the arrays' own memory, so a GPU is never waited for.
//
// The preconditioner has two levels, which are added: a 3x3 block for each vertex, and one for each node of a graph.
// Sliding along the target is what the vertices' blocks alone are slow to find, so a node moves its vertices only as far
// as their own data terms leave them free.
#pragma once

#include "fit/arap.h"
#include "fit/residuals.h"

namespace fitmesh::fit {

struct Columns {
  Padded x, y, z;

  FITMESH_HD static Columns of(const Sym3& m) {
    return {padded({m.xx, m.xy, m.xz}), padded({m.xy, m.yy, m.yz}), padded({m.xz, m.yz, m.zz})};
  }
  FITMESH_HD Padded operator*(Padded v) const { return v[0] * x + v[1] * y + v[2] * z; }
};

// (m + shift I)^-1, in double because m is nearly rank one.
FITMESH_HD Sym3 shifted_inverse(const Sym3& m, double shift) {
  const double xx = m.xx + shift, yy = m.yy + shift, zz = m.zz + shift, xy = m.xy, xz = m.xz, yz = m.yz;
  const double a = yy * zz - yz * yz, b = xz * yz - xy * zz, c = xy * yz - xz * yy;
  const double determinant = xx * a + xy * b + xz * c, s = determinant > 0 ? 1 / determinant : 0;
  return {float(s * a), float(s * (xx * zz - xz * xz)), float(s * (xx * yy - xy * xy)),
          float(s * b), float(s * c), float(s * (xy * xz - xx * yz))};
}

// Residuals with the flat places at which each vertex takes part: places[first[v]] to places[first[v + 1]].
struct Grouped : Residuals {
  const int32_t *first, *places;

  // The diagonal of J^T W J and the gradient, at one vertex.
  FITMESH_HD void add_to(Quadric& quadric, int64_t v) const {
    for (int32_t at = first[v]; at < first[v + 1]; ++at) {
      const int32_t k = places[at] / int32_t(width);
      const float coefficient = coefficients[places[at]];
      const Sym3 w = metric(k);
      quadric.add(w, coefficient * coefficient, coefficient * (w * offsets[k]));
    }
  }
};

// A graph's skinning, by vertex and by node, and the elastic matrix's diagonal for the moves of each.
struct Levels {
  int64_t count;  // Of the nodes.
  const int32_t *followed, *first, *members;
  const float *weights, *member_weights, *at_vertices, *at_nodes;
};

struct VertexSystem {
  struct Use {
    int32_t row;
    float coefficient;
  };
  struct Scalars {
    float stiffness, size, length, keep, own_size;
  };

  int64_t count;
  Elasticity elasticity;
  Levels levels;
  Grouped single, coupled;  // Residuals of one vertex, and of several.
  const bool* held;
  const Vec3* slope;  // Half the gradient of the elastic energy.
  Padded* step;       // On entry, the step before. Successive steps are alike, so it is the first direction.
  Scalars* scalars;
  Columns *own, *inverse, *node_inverse;
  Padded *residual, *direction, *product, *bent, *node_moves, *forces;
  Use* uses;

  // Empty ones follow each vertex's uses, so they can be read kUses at a time.
  static constexpr int kUses = 6;
  FITMESH_HD Use* uses_of(int64_t i) const { return uses + coupled.first[i] + kUses * i; }
};

struct Assemble : VertexSystem {
  FITMESH_HD Padded operator()(int64_t i) const {
    Quadric quadric{};
    single.add_to(quadric, i);
    own[i] = Columns::of(quadric.hessian);
    coupled.add_to(quadric, i);
    Use* use = uses_of(i);
    for (int32_t at = coupled.first[i]; at < coupled.first[i + 1]; ++at) {
      *use++ = {coupled.places[at] / int32_t(coupled.width), coupled.coefficients[coupled.places[at]]};
    }
    for (int k = 0; k < kUses; ++k) use[k] = {int32_t(coupled.count), 0};
    if (!i) forces[coupled.count] = Padded{};
    const float s = scalars->stiffness, elastic = s * levels.at_vertices[i];
    const Columns m = inverse[i] = Columns::of(held[i] ? Sym3{} : shifted_inverse(quadric.hessian, elastic));
    // The vertex follows a node by T = elastic * inverse, and its data terms resist that by T (block - elastic) T.
    const auto resistance = [&](Padded column) { return elastic * elastic * (column + -elastic * (m * column)); };
    const Padded x = resistance(m.x), y = resistance(m.y), z = resistance(m.z);
    product[i] = padded({x[0], y[1], z[2]}), bent[i] = padded({x[1], x[2], y[2]});  // These two are not yet in use.
    residual[i] = -1.f * padded(s * slope[i] + quadric.gradient), direction[i] = step[i], step[i] = Padded{};
    return residual[i] * direction[i];
  }
  FITMESH_HD void finish(Padded sum) const { scalars->size = total(sum); }
};

struct AssembleNodes : VertexSystem {
  static constexpr float kLumped = 2;  // A triangle's block is this many times the sum of its corners' own.

  FITMESH_HD void operator()(int64_t j) const {
    Padded diagonal{}, others{};
    for (int32_t at = levels.first[j]; at < levels.first[j + 1]; ++at) {
      const float w = kLumped * levels.member_weights[at] * levels.member_weights[at];
      diagonal += w * product[levels.members[at]], others += w * bent[levels.members[at]];
    }
    const Sym3 data{diagonal[0], diagonal[1], diagonal[2], others[0], others[1], others[2]};
    node_inverse[j] = Columns::of(shifted_inverse(data, scalars->stiffness * levels.at_nodes[j]));
  }
};

// The first half of the product with the direction, for residual i and for vertex i.
struct Spread : VertexSystem {
  FITMESH_HD void operator()(int64_t i) const {
    if (i < coupled.count) {
      const int32_t* corner = coupled.corners + i * coupled.width;
      const float* coefficient = coupled.coefficients + i * coupled.width;
      const Padded normal = padded(coupled.normals[i]);
      Padded move = coefficient[0] * direction[corner[0]] + coefficient[1] * direction[corner[1]] +
                    coefficient[2] * direction[corner[2]];
      for (int c = 3; c < coupled.width; ++c) move += coefficient[c] * direction[corner[c]];
      forces[i] = coupled.plane[i] * total(normal * move) * normal + coupled.point[i] * move;
    }
    if (i < count) {
      Padded stretch{}, bend{};
      for (const Entry *e = elasticity.row(i).first, *last = elasticity.row(i).last; e < last; e += kStride) {
        const Padded d[] = {direction[e[0].column], direction[e[1].column], direction[e[2].column], direction[e[3].column]};
        stretch += (e[0].membrane * d[0] + e[1].membrane * d[1]) + (e[2].membrane * d[2] + e[3].membrane * d[3]);
        bend += (e[0].laplacian * d[0] + e[1].laplacian * d[1]) + (e[2].laplacian * d[2] + e[3].laplacian * d[3]);
      }
      product[i] = stretch, bent[i] = elasticity.bending[i] * bend;
    }
  }
};

struct Gather : VertexSystem {
  FITMESH_HD Padded operator()(int64_t i) const {
    Padded elastic = product[i], data = own[i] * direction[i];
    for (const Entry *e = elasticity.row(i).first, *last = elasticity.row(i).last; e < last; e += kStride) {
      const auto term = [&](int k) { return e[k].laplacian * bent[e[k].column]; };
      elastic += (term(0) + term(1)) + (term(2) + term(3));
    }
    const Use *use = uses_of(i), *last = use + (coupled.first[i + 1] - coupled.first[i]);
    do {
      const auto term = [&](int k) { return use[k].coefficient * forces[use[k].row]; };
      data += ((term(0) + term(1)) + (term(2) + term(3))) + (term(4) + term(5));
    } while ((use += kUses) < last);
    return (product[i] = scalars->stiffness * elastic + data) * direction[i];
  }
  FITMESH_HD void finish(Padded sum) const { scalars->length = total(sum) > 0 ? scalars->size / total(sum) : 0; }
};

struct Advance : VertexSystem {
  FITMESH_HD Padded operator()(int64_t i) const {
    const float length = scalars->length;
    const Padded left = residual[i] + -length * product[i], scaled = inverse[i] * left;
    step[i] += length * direction[i], residual[i] = left, bent[i] = scalars->stiffness * levels.at_vertices[i] * scaled;
    return left * scaled;
  }
  FITMESH_HD void finish(Padded sum) const { scalars->own_size = total(sum); }
};

struct Restrict : VertexSystem {
  bool restart;

  FITMESH_HD Padded operator()(int64_t j) const {
    Padded sum{};
    for (int32_t at = levels.first[j]; at < levels.first[j + 1]; ++at) sum += levels.member_weights[at] * bent[levels.members[at]];
    return (node_moves[j] = node_inverse[j] * sum) * sum;
  }
  FITMESH_HD void finish(Padded sum) const {
    const float size = scalars->own_size + total(sum);
    scalars->keep = !restart && scalars->size > 0 ? size / scalars->size : 0, scalars->size = size;
  }
};

struct Turn : VertexSystem {
  FITMESH_HD void operator()(int64_t i) const {
    Padded move{};
    for (int64_t at = i * kFollowed; at < (i + 1) * kFollowed; ++at) move += levels.weights[at] * node_moves[levels.followed[at]];
    direction[i] = inverse[i] * (residual[i] + scalars->stiffness * levels.at_vertices[i] * move) + scalars->keep * direction[i];
  }
};

template <class Launcher>
void conjugate_gradients(const Launcher& launcher, const VertexSystem& system, int64_t iterations) {
  launcher.sum(system.count, Assemble{system}), launcher.each(system.levels.count, AssembleNodes{system}, 64);
  for (int64_t iteration = 0; iteration <= iterations; ++iteration) {
    if (iteration) launcher.sum(system.levels.count, Restrict{system, iteration == 1}, 64), launcher.each(system.count, Turn{system});
    launcher.each(system.count > system.coupled.count ? system.count : system.coupled.count, Spread{system});
    launcher.sum(system.count, Gather{system});
    launcher.sum(system.count, Advance{system});
  }
}

}  // namespace fitmesh::fit
