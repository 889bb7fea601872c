// Splitting rows into tasks and merging what they find. The split and the order of merging depend
// on the shape alone, so every thread count gives the same bits.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "lmfast/base/system.hpp"
#include "lmfast/base/thread_pool.hpp"

namespace lmfast {

// The multiply-adds that allocating and merging a summary cost. A large one also faults in pages.
inline double merge_cost(Index values) {
  return static_cast<double>(values * (values < 16384 ? 8 : 48));
}

// Splits rows into tasks of whole blocks, each with enough work to repay its overhead.
class Partition {
 public:
  // `row_cost` and `task_cost` (setting up and merging one task) are in multiply-adds.
  Partition(Index rows, Index block_rows, double row_cost, double task_cost = 0) : rows_(rows) {
    constexpr double kMinWork = 2e5;  // about what it costs to hand work to another core
    constexpr double kMaxWork = 2e9;  // so that cancellation is noticed soon
    constexpr double kPlentyOfTasks = 128;
    const double work = std::max(1.0, static_cast<double>(rows) * row_cost);
    const double task_work =
        std::max({std::min(work / kPlentyOfTasks, kMaxWork), std::sqrt(work * kMinWork / 2),
                  std::min(20 * task_cost, std::max(work / 2, task_cost))});
    const Index tasks = std::max<Index>(1, static_cast<Index>(work / task_work) / 2 * 2);
    task_rows_ = round_up(std::max<Index>(1, ceil_div(rows, tasks)), block_rows);
  }

  [[nodiscard]] Index tasks() const { return ceil_div(rows_, task_rows_); }

  // Refuses a pass if there is no room for its summaries, and for the solve that is to follow.
  void require_room(Index summary_values) const {
    if (summary_values < 1 << 20) return;
    const Index alive = std::min<Index>(tasks(), execution().thread_count() + 1);
    require_workspace(static_cast<double>(summary_values) *
                      static_cast<double>(std::max<Index>(alive + 1, 5)));
  }

  [[nodiscard]] RowRange operator[](Index task) const {
    const Index first = task * task_rows_;
    return {first, std::min(task_rows_, rows_ - first)};
  }

 private:
  Index rows_;
  Index task_rows_;
};

template <class Visit>
void for_each_block(RowRange rows, Index block_rows, const Visit& visit) {
  for (Index first = rows.first; first < rows.end(); first += block_rows) {
    visit(RowRange{first, std::min(block_rows, rows.end() - first)});
  }
}

template <class Visit>
void for_each_task(const Partition& partition, const Visit& visit) {
  if (partition.tasks() == 1) return visit(partition[0]);
  parallel_for(partition.tasks(), [&](Index task) { visit(partition[task]); });
}

// Calls visit(index) for each index below `count`, at `cost` multiply-adds each.
void for_each_index(Index count, double cost, const auto& visit) {
  for_each_task(Partition(count, 1, cost), [&](RowRange part) {
    for (Index k = part.first; k < part.end(); ++k) visit(k);
  });
}

// Runs summarize(RowRange) for each task, and folds the results in order by merge(total, next).
// Tasks may run only a little ahead of the fold, so a few summaries per thread are alive at a time.
template <class Summarize, class Merge>
auto reduce(const Partition& partition, const Summarize& summarize, const Merge& merge) {
  using Summary = decltype(summarize(RowRange{}));
  if (partition.tasks() <= 1) return summarize(partition[0]);

  const Index slots = std::min(partition.tasks(), Index{2} * execution().thread_count());
  std::vector<std::optional<Summary>> waiting(slots);
  std::optional<Summary> total;
  Index merged = 0;
  bool failed = false;
  std::mutex mutex;
  std::condition_variable advanced;

  parallel_for(partition.tasks(), [&](Index task) {
    try {
      Summary summary = summarize(partition[task]);
      std::unique_lock lock(mutex);
      advanced.wait(lock, [&] { return failed || task < merged + slots; });
      if (failed) return;
      waiting[task % slots] = std::move(summary);
      while (auto next = std::exchange(waiting[merged % slots], std::nullopt)) {
        if (total) {
          merge(*total, *next);
        } else {
          total = std::move(next);
        }
        ++merged;
      }
      advanced.notify_all();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failed = true;
      advanced.notify_all();
      throw;
    }
  });
  return std::move(total).value();  // NOLINT(bugprone-unchecked-optional-access): every task ran
}

template <class Summarize>
auto reduce(const Partition& partition, const Summarize& summarize) {
  return reduce(partition, summarize, [](auto& total, const auto& next) { total += next; });
}

}  // namespace lmfast
