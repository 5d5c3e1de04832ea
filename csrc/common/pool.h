// Threads for builds without OpenMP. On macOS and Windows, a second OpenMP runtime beside torch's ends the process.
#pragma once

#include <algorithm>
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
  static inline thread_local int number = 0;  // Of this thread within its job. The caller's is 0.

  // Calls `work` here, and on up to threads - 1 others that are free. Several threads may call this at once.
  static void run(int threads, const std::function<void()>& work) {
    Pool& pool = *instance();
    Job job{work, threads - 1};
    std::unique_lock<std::mutex> lock(pool.mutex_);
    for (; pool.size_ < job.wanted; ++pool.size_) std::thread([&pool] { pool.serve(); }).detach();
    pool.open_.push_back(&job);
    lock.unlock();
    pool.opened_.notify_all();
    work();
    lock.lock();
    pool.close(&job);
    pool.ended_.wait(lock, [&] { return job.running == 0; });
  }

 private:
  struct Job {
    const std::function<void()>& work;
    int wanted, joined = 0, running = 0;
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

  void close(Job* job) { open_.erase(std::remove(open_.begin(), open_.end(), job), open_.end()); }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      opened_.wait(lock, [&] { return !open_.empty(); });
      Job& job = *open_.front();
      number = ++job.joined;
      ++job.running;
      if (job.joined == job.wanted) close(&job);
      lock.unlock();
      job.work();
      lock.lock();
      if (--job.running == 0) ended_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable opened_, ended_;
  std::vector<Job*> open_;
  int size_ = 0;
};

}  // namespace fitmesh
