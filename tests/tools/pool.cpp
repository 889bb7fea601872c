// Stresses the thread pool and the ordered reduction, for ThreadSanitizer: `make sanitize`.
#include <atomic>
#include <iostream>
#include <thread>

#include "lmfast/base/reduce.hpp"

namespace {

using lmfast::Index;
using lmfast::RowRange;

struct Stop : std::exception {};

// The rows in the order of merging, from nested tasks. The task that has row `failing` throws.
lmfast::Indices merged_rows(Index rows, Index failing) {
  const auto list = [&](RowRange task) {
    lmfast::Indices some(task.count);
    lmfast::parallel_for(task.count, [&](Index i) {
      if (task.first + i == failing) throw Stop{};
      some[i] = task.first + i;
    });
    return some;
  };
  return lmfast::reduce(lmfast::Partition(rows, 1, 1e6), list, [](auto& total, const auto& next) {
    total.insert(total.end(), next.begin(), next.end());
  });
}

bool stops(const std::function<void()>& work) {
  try {
    work();
  } catch (const Stop&) {
    return true;
  }
  return false;
}

bool survives(int threads) {
  lmfast::execution() = {threads};
  for (Index rows = 1; rows < 300; ++rows) {
    if (merged_rows(rows, -1) != lmfast::first_indices(rows)) return false;
    if (!stops([&] { merged_rows(rows, rows / 2); })) return false;
    // Long enough for the helpers to fall asleep.
    if (rows % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  lmfast::execution() = {threads, [] { throw Stop{}; }};
  // The caller soon runs out of tasks, and must still stop a helper whose task would never end.
  const auto task = [caller = std::this_thread::get_id()](Index index) {
    if (std::this_thread::get_id() == caller && index == 0)
      return std::this_thread::sleep_for(std::chrono::milliseconds(10));
    while (true) lmfast::poll_for_cancellation();
  };
  return stops([&] { lmfast::parallel_for(2, task); }) &&
         stops([] { lmfast::parallel_for(Index{1} << 60, [](Index) {}); });
}

}  // namespace

int main() try {
  std::atomic<bool> sound = survives(4);
  {
    std::vector<std::jthread> callers;
    for (int threads = 1; threads <= 6; ++threads) {
      callers.emplace_back([&, threads] {
        if (!survives(threads)) sound = false;
      });
    }
  }
  std::cout << (sound ? "the pool is sound\n" : "the pool lost work or an exception\n");
  return sound ? 0 : 1;
} catch (...) {
  return 1;
}
