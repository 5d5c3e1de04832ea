// Loads built kernel libraries as Python does, and checks them and the thread pool: check ops.baseline.so [others]
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "common/call.h"
#include "common/parallel.h"

#if defined(_WIN32)
#include <windows.h>
static void* symbol(const char* file, const char* name) { return (void*)GetProcAddress(LoadLibraryA(file), name); }
#else
#include <dlfcn.h>
static void* symbol(const char* file, const char* name) { return dlsym(dlopen(file, RTLD_NOW), name); }
#endif

using Entry = const char* (*)(const char*, const int64_t*);
using Numbers = std::vector<int32_t>;

static void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("FAILED: %s\n", what);
  std::exit(1);
}

template <class T, class... Arrays>
static void run(Entry entry, const char* kernel, int64_t batch, int64_t count, Arrays&... arrays) {
  std::vector<int64_t> call{batch, count, sizeof(T), 3, 0, sizeof...(arrays)};
  (call.insert(call.end(), {int64_t(arrays.data()), int64_t(arrays.size() * sizeof(arrays[0]))}), ...);
  const char* error = entry(kernel, call.data());
  expect(!error, error);
}

template <class T>
static std::vector<T> noise(size_t count) {
  static std::mt19937 random;
  std::vector<T> values(count);
  for (T& value : values) value = T(random() / 2147483648.0 - 1);
  return values;
}

template <class T>
static void check_svd(Entry entry, double tolerance) {
  constexpr int kCount = 5003;
  std::vector<T> a = noise<T>(9 * kCount), u(a.size()), s(3 * kCount), vh(a.size());
  run<T>(entry, "svd3", 1, kCount, a, u, s, vh);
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
static void check_rigidity(Entry entry, int batch, double tolerance) {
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
  run<T>(entry, "rigidity", batch, kCount, x, rest, weights, offsets, ends, owners, touch_offsets, touches, energies,
         turns);
  run<T>(entry, "rigidity_backward", batch, kCount, x, turns, ones, rest, weights, offsets, ends, owners, touch_offsets,
         touches, gradient);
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

int main(int count, char** files) {
  expect(count > 1, "the baseline library is named");
  check_threads();
  const auto widest = reinterpret_cast<int (*)()>(symbol(files[1], "fitmesh_vector_bytes"));
  expect(widest, "the baseline library loads");
  for (int level = 1; level < count && (8 << level) <= widest(); ++level) {
    const auto entry = reinterpret_cast<Entry>(symbol(files[level], "fitmesh_run"));
    expect(entry, "the library loads");
    check_svd<float>(entry, 1e-5);
    check_svd<double>(entry, 1e-13);
    for (int batch : {1, 9}) check_rigidity<float>(entry, batch, 1e-6), check_rigidity<double>(entry, batch, 1e-13);
    expect(entry("none", std::vector<int64_t>(6).data()), "an unknown kernel is an error");
    std::printf("%s passed\n", files[level]);
  }
}
