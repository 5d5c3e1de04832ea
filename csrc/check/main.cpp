// Checks the ops' kernels at one instruction set, and the thread pool.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "common/parallel.h"
#include "ops/cpu.h"
#include "ops/rigidity.h"
#include "ops/svd3.h"

using Numbers = std::vector<int32_t>;

static const fitmesh::Cpu kCpu{{3}};

static void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("FAILED: %s\n", what);
  std::exit(1);
}

// A vector as an array of whatever trailing shape the kernel asks for.
template <class T>
struct Flat {
  std::vector<T>& values;

  template <class Scalar, int... Shape>
  operator fitmesh::Array<Scalar, Shape...>() const { return {values.data(), int64_t(values.size()) / (Shape * ... * 1)}; }
};

template <class T>
static Flat<T> flat(std::vector<T>& values) { return {values}; }

template <class T>
static std::vector<T> noise(size_t count) {
  static std::mt19937 random;
  std::vector<T> values(count);
  for (T& value : values) value = T(random() / 2147483648.0 - 1);
  return values;
}

template <class T>
static void check_svd(double tolerance) {
  constexpr int kCount = 5003;
  std::vector<T> a = noise<T>(9 * kCount), u(a.size()), s(3 * kCount), vh(a.size());
  fitmesh::svd3<fitmesh::Cpu, T>(kCpu, flat(a), flat(u), flat(s), flat(vh));
  for (int i = 0; i < 9 * kCount; ++i) {
    const int m = i / 9, row = i / 3 % 3, column = i % 3;
    double product = 0, overlap = 0;
    for (int k = 0; k < 3; ++k) {
      product += u[9 * m + 3 * row + k] * s[3 * m + k] * vh[9 * m + 3 * k + column];
      overlap += u[9 * m + 3 * row + k] * u[9 * m + 3 * column + k];
    }
    expect(std::abs(product - a[i]) < tolerance, "U S Vh is the matrix");
    expect(std::abs(overlap - (row == column)) < tolerance, "U is orthogonal");
  }
}

// Each vertex is joined to the next four. Turned and doubled, an edge's residual is as long as the edge was.
template <class T>
static void check_rigidity(int batch, double tolerance) {
  constexpr int kCount = 1501, kDegree = 4;
  std::vector<T> rest = noise<T>(3 * kCount), weights(kDegree * kCount, 1), x;
  Numbers offsets{0}, ends, owners, touch_offsets{0}, touches;
  for (int v = 0; v < kCount; ++v) {
    for (int k = 0; k < kDegree; ++k) {
      ends.insert(ends.end(), {v, (v + k + 1) % kCount});
      owners.push_back(v);
      touches.insert(touches.end(), {2 * (v * kDegree + k), 2 * ((v + kCount - k - 1) % kCount * kDegree + k) + 1});
    }
    offsets.push_back(owners.size());
    touch_offsets.push_back(touches.size());
  }
  for (int i = 0; i < batch * 3 * kCount; ++i) x.push_back(2 * rest[i / 3 % kCount * 3 + (i + 1) % 3]);
  std::vector<T> energies(batch * kCount), turns(9 * energies.size()), ones(energies.size(), 1), gradient(x.size());
  const fitmesh::CellArrays<T> cells{{}, flat(rest), flat(weights), flat(ends), flat(offsets), flat(owners), flat(touch_offsets), flat(touches)};
  fitmesh::rigidity<fitmesh::Cpu, T>(kCpu, flat(x), cells, flat(energies), flat(turns));
  fitmesh::rigidity_backward<fitmesh::Cpu, T, false>(kCpu, flat(x), cells, flat(turns), flat(ones), flat(gradient));
  for (int v = 0; v < batch * kCount; ++v) {
    double energy = 0, force = 0;
    for (int k = 1; k <= kDegree; ++k) {
      const int here = 3 * (v % kCount), next = 3 * ((v + k) % kCount), last = 3 * ((v + kCount - k) % kCount);
      for (int axis = 0; axis < 3; ++axis) energy += std::pow(rest[here + axis] - rest[next + axis], 2);
      force += 2 * x[here] - x[next] - x[last];
    }
    expect(std::abs(energies[v] - energy) < 100 * tolerance, "the energy of a doubled shape");
    expect(std::abs(gradient[3 * v] - force) < 1000 * tolerance, "its gradient");
  }
}

static void check_threads() {
  std::atomic<bool> helped{false};
  const auto loops = [&] {
    for (int round = 0; round < 50; ++round) {
      std::vector<int> visits(1000);
      std::atomic<int> busy[4] = {};
      fitmesh::parallel_for(1000, 7, 4, [&](int64_t begin, int64_t end) {
        const int number = fitmesh::thread_number();
        expect(number < 4 && busy[number]++ == 0, "no two running bodies share a number");
        if (number) helped = true;
        std::this_thread::yield();
        for (int64_t i = begin; i < end; ++i) ++visits[i];
        --busy[number];
      });
      for (int count : visits) expect(count == 1, "each item is visited once");
    }
  };
  std::thread other(loops);
  loops();
  other.join();
  expect(helped, "other threads take part");
}

int main() {
  check_threads();
  check_svd<float>(1e-5), check_svd<double>(1e-13);
  for (int batch : {1, 9}) check_rigidity<float>(batch, 1e-6), check_rigidity<double>(batch, 1e-13);
  std::printf("Vectors of %d bytes passed\n", FITMESH_VECTOR_BYTES);
}
