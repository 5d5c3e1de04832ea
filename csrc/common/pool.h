// Our own threads. Each module has a pool, which starts them when they are first wanted.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace fitmesh {

class Pool {
 public:
  // Calls `work` here, and on up to threads - 1 others that are free. Several threads may call this at once.
  static void run(int threads, const std::function<void()>& work) {
    Pool& pool = *instance();
    Job job{work, threads - 1};
    Lock lock = pool.locked();
    for (; pool.size_ < job.wanted; ++pool.size_) std::thread([&pool] { pool.serve(); }).detach();
    pool.open_.push_back(&job);
    pool.has_work_ = true;
    lock.unlock();
    pool.opened_.notify_all();
    work();
    lock = pool.locked();
    pool.close(&job);
    lock.unlock();
    pool.locked_when(pool.ended_, [&] { return job.running == 0; });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  // A solver's loops are shorter than it takes to wake a thread, so a thread waits this long before it sleeps.
  static constexpr std::chrono::microseconds kSpin{100};

  struct Job {
    const std::function<void()>& work;
    int wanted;
    std::atomic<int> running{0};
  };

  // It is never destroyed, since joining threads while a library unloads deadlocks on Windows.
  static Pool*& instance() {
    static Pool* pool = [] {
#if !defined(_WIN32)
      pthread_atfork(nullptr, nullptr, [] { instance() = new Pool; });  // A child has none of the threads.
#endif
      return new Pool;
    }();
    return pool;
  }

  // The mutex is only ever held for a moment, so trying again is faster than sleeping.
  Lock locked() {
    for (int attempt = 0; attempt < 1000; ++attempt) {
      if (mutex_.try_lock()) return Lock(mutex_, std::adopt_lock);
    }
    return Lock(mutex_);
  }

  template <class Ready>
  Lock locked_when(std::condition_variable& signal, const Ready& ready) {
    const auto end = std::chrono::steady_clock::now() + kSpin;
    while (!ready() && std::chrono::steady_clock::now() < end) continue;
    Lock lock = locked();
    signal.wait(lock, ready);
    return lock;
  }

  void close(Job* job) {
    open_.erase(std::remove(open_.begin(), open_.end(), job), open_.end());
    has_work_ = !open_.empty();
  }

  void serve() {
    for (;;) {
      Lock lock = locked_when(opened_, [&] { return has_work_.load(); });
      Job& job = *open_.front();
      ++job.running;
      if (--job.wanted == 0) close(&job);
      lock.unlock();
      job.work();
      lock = locked();
      if (--job.running == 0) ended_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable opened_, ended_;
  std::vector<Job*> open_;
  std::atomic<bool> has_work_{false};
  int size_ = 0;
};

}  // namespace fitmesh
