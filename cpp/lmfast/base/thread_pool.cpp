#include "lmfast/base/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "lmfast/base/system.hpp"

namespace lmfast {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a sleeping thread takes as long as a small pass, so threads stay awake between passes.
constexpr auto kStayAwake = std::chrono::microseconds(300);
constexpr auto kPollInterval = std::chrono::milliseconds(50);

struct Abandoned : std::exception {};

class Job {
 public:
  Job(Index count, const std::function<void(Index)>& task) : count_(count), task_(task) {}

  // The job that this pool thread is working on, if any.
  static inline thread_local const Job* helped = nullptr;

  [[nodiscard]] bool failed() const { return failed_; }

  void work() noexcept {
    attempt([&] {
      for (Index index = next_++; index < count_; index = next_++) {
        task_(index);
        poll_for_cancellation();
      }
    });
  }

  template <class Action>
  void attempt(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      next_ = count_;
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  Index count_;
  const std::function<void(Index)>& task_;
  std::atomic<Index> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

class Pool {
 public:
  // Works on `job` with up to `helpers` more threads, or alone if another caller holds the pool.
  // The caller never waits for a helper that has not yet started.
  void run(Job& job, int helpers) {
    if (taken_.exchange(true)) {
      job.work();
      return;
    }
    offer(&job, helpers);
    job.work();
    offer(nullptr, 0);
    while (!await(finished_, [&] { return working_ == 0; }, kPollInterval)) {
      if (!job.failed()) job.attempt(poll_for_cancellation);
    }
    taken_ = false;
  }

 private:
  void offer(Job* job, int seats) {
    const std::scoped_lock lock(mutex_);
    try {
      for (; threads_ < seats; ++threads_) {
        require_workspace(kSmallWorkspace);
        std::thread([this] { serve(); }).detach();
      }
    } catch (const std::exception&) {
      seats = threads_;  // The system allows no more threads; results do not depend on them.
    }
    job_ = job;
    seats_ = seats;
    for (int seat = 0; seat < seats; ++seat) offered_.notify_one();
  }

  [[noreturn]] void serve() {
    // Touch the thread-locals up front: they are allocated at first use, where a failure is fatal.
    [[maybe_unused]] const volatile int touched = execution().threads + std::uncaught_exceptions();
    while (true) {
      std::unique_lock lock = await(offered_, [&] { return seats_ > 0; }, std::chrono::hours(1));
      if (!lock) continue;
      --seats_;
      ++working_;
      Job* job = job_;
      lock.unlock();
      Job::helped = job;
      job->work();
      Job::helped = nullptr;
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  // Spins, then sleeps, until `ready`. The lock is then held, unless patience ran out first.
  template <class Ready>
  std::unique_lock<std::mutex> await(std::condition_variable& signal, const Ready& ready,
                                     Clock::duration patience) {
    std::unique_lock lock(mutex_, std::defer_lock);
    for (const auto deadline = Clock::now() + kStayAwake; Clock::now() < deadline;) {
      if (ready() && lock.try_lock()) {
        if (ready()) return lock;
        lock.unlock();
      }
      std::this_thread::yield();
    }
    lock.lock();
    if (!signal.wait_for(lock, patience, ready)) lock.unlock();
    return lock;
  }

  std::atomic<bool> taken_ = false;
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  Job* job_ = nullptr;
  int threads_ = 0;
  std::atomic<int> seats_ = 0;
  std::atomic<int> working_ = 0;
};

// Never destroyed: its threads outlive main(), and a forked child has none of them to join.
Pool& shared_pool() {
  static Pool* pool = [] {
    after_fork([] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

int Execution::thread_count() const { return threads > 0 ? threads : available_cpus(); }

Execution& execution() {
  thread_local Execution settings;
  return settings;
}

void poll_for_cancellation() {
  if (Job::helped != nullptr && Job::helped->failed()) throw Abandoned{};
  Execution& settings = execution();
  if (settings.poll == nullptr || Clock::now() < settings.last_poll + kPollInterval) return;
  settings.poll();
  settings.last_poll = Clock::now();
}

void parallel_for(Index count, const std::function<void(Index)>& task) {
  Job job(count, task);
  const auto threads = static_cast<int>(std::min<Index>(execution().thread_count(), count));
  if (threads > 1) {
    shared_pool().run(job, threads - 1);
  } else {
    job.work();
  }
  job.rethrow();
}

}  // namespace lmfast
