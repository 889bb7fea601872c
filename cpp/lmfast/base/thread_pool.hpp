// A small persistent pool. OpenMP is avoided because its GNU runtime hangs after fork.
#pragma once

#include <chrono>
#include <functional>

#include "lmfast/base/types.hpp"

namespace lmfast {

// How the calling thread wants its work run.
struct Execution {
  int threads = 0;  // 0 is one for each CPU that this thread may run on
  // Called on this thread between tasks, about 20 times a second. It cancels by throwing.
  void (*poll)() = nullptr;
  std::chrono::steady_clock::time_point last_poll = std::chrono::steady_clock::now();

  [[nodiscard]] int thread_count() const;
};

Execution& execution();

// Calls execution().poll if it is due. On the pool's threads, it throws once any task has.
void poll_for_cancellation();

// Runs task(0), …, task(count − 1), started in that order, on the caller and the pool.
// The first exception stops further tasks from starting and is rethrown here.
void parallel_for(Index count, const std::function<void(Index)>& task);

}  // namespace lmfast
