// The per-vertex step: (L + W) d = -g by conjugate gradients, with L a scalar sparse matrix and W a 3x3 block
// a vertex. The graph stages have done the long-range work, so block-Jacobi preconditioning is enough.
#pragma once

#include <numeric>
#include <vector>

#include "fit/vec3.h"
#include "fit/widest.h"

namespace fitmesh::fit {

// (m + shift I)^-1, in double because m is nearly rank one.
inline Sym3 shifted_inverse(const Sym3& m, double shift) {
  const double xx = m.xx + shift, yy = m.yy + shift, zz = m.zz + shift, xy = m.xy, xz = m.xz, yz = m.yz;
  const double a = yy * zz - yz * yz, b = xz * yz - xy * zz, c = xy * yz - xz * yy;
  const double determinant = xx * a + xy * b + xz * c, s = determinant > 0 ? 1 / determinant : 0;
  return {float(s * a), float(s * (xx * zz - xz * xz)), float(s * (xx * yy - xy * xy)),
          float(s * b), float(s * c), float(s * (xy * xz - xx * yz))};
}

struct VertexSystem {
  int64_t count;
  const int32_t *offsets, *columns;
  const float *values, *diagonal;  // L, with its diagonal apart
  const Sym3* blocks;
  const bool* held;  // These vertices do not move.
  int threads;

  void solve(const Vec3* gradient, Vec3* step, int iterations) const {
    std::vector<Sym3> inverse(count);
    std::vector<Vec3> residual(count), direction(count), product(count);
    double size = sum([&](int64_t i) {
      inverse[i] = held[i] ? Sym3{} : shifted_inverse(blocks[i], diagonal[i]);
      step[i] = {}, residual[i] = -1.f * gradient[i], direction[i] = inverse[i] * residual[i];
      return dot(residual[i], direction[i]);
    });
    const double enough = 1e-5 * size;
    for (int iteration = 0; iteration < iterations && size > enough; ++iteration) {
      const double curvature = sum([&](int64_t i) {
        Vec3 row = diagonal[i] * direction[i] + blocks[i] * direction[i];
        for (int32_t e = offsets[i]; e < offsets[i + 1]; ++e) row = row + values[e] * direction[columns[e]];
        return dot(product[i] = row, direction[i]);
      });
      if (!(curvature > 0)) return;
      const float length = float(size / curvature);
      const double next = sum([&](int64_t i) {
        step[i] = step[i] + length * direction[i], residual[i] = residual[i] - length * product[i];
        return dot(residual[i], product[i] = inverse[i] * residual[i]);
      });
      const float keep = float(next / size);
      for_each(count, kGrain, threads, [&](int64_t i) { direction[i] = product[i] + keep * direction[i]; });
      size = next;
    }
  }

 private:
  static constexpr int64_t kGrain = 4096;

  template <class Term>
  double sum(const Term& term) const {
    std::vector<double> parts((count + kGrain - 1) / kGrain);
    parallel_for(count, kGrain, threads, [&](int64_t begin, int64_t end) {
      run_widest([&] {
        double part = 0;
        for (int64_t i = begin; i < end; ++i) part += term(i);
        parts[begin / kGrain] = part;
      });
    });
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }
};

}  // namespace fitmesh::fit
