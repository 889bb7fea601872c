// Fetches the next block from memory while kernels work on this one, so that a pass takes the
// longer of its memory time and its arithmetic time instead of their sum.
#pragma once

#include <span>

#include "lmfast/kernel/panel.hpp"

namespace lmfast {

// Prefetches one address per turn of a kernel's loop: a burst would overflow the miss buffers.
struct Trickle {
  const std::byte* address;
  Index step;

  void next() {
    __builtin_prefetch(address, 0, 2);
    address += step;
  }
};

struct ColumnMemory {
  const std::byte* start;
  Index item_bytes;
};

class Lookahead {
 public:
  Lookahead() = default;

  // Covers `runs` stretches of `run_bytes` each, which lie `stride` bytes apart.
  Lookahead(const std::byte* start, Index run_bytes, Index runs, Index stride)
      : run_(start), run_bytes_(run_bytes), runs_left_(runs), stride_(stride) {}

  // Covers the same range of rows in each of several separately stored columns.
  Lookahead(std::span<const ColumnMemory> columns, RowRange rows)
      : runs_left_(count_of(columns)), column_(columns.data()), rows_(rows) {
    if (runs_left_ > 0) take_column();
  }

  // Paces the prefetching so that it lasts for `work` multiply-adds.
  void spread_over(Index work) {
    bytes_per_work_ = static_cast<double>(std::max(run_bytes_, 8 * rows_.count) * runs_left_) /
                      static_cast<double>(work);
  }

  // Returns the prefetches, all within one run, for a loop of `work` multiply-adds in `iterations`.
  Trickle share(Index work, Index iterations) {
    if (runs_left_ == 0) return {reinterpret_cast<const std::byte*>(this), 0};
    credit_ += static_cast<Index>(static_cast<double>(work) * bytes_per_work_) + 1;
    const Index rest = run_bytes_ - done_;
    const Index wanted = std::max<Index>(3 * credit_ > 2 * rest ? rest : credit_, 0);
    const Trickle trickle{run_ + done_, std::min(ceil_div(wanted, iterations), kCacheLine)};
    const Index bytes = std::min(trickle.step * iterations, rest);
    credit_ -= bytes;
    done_ += bytes;
    if (done_ == run_bytes_) next_run();
    return trickle;
  }

  // One that fetches nothing, and so never changes.
  static Lookahead& none() {
    static Lookahead idle;
    return idle;
  }

  void fetch_all() {
    for (; runs_left_ > 0; next_run()) {
      for (; done_ < run_bytes_; done_ += kCacheLine) __builtin_prefetch(run_ + done_, 0, 2);
    }
  }

 private:
  void next_run() {
    run_ += stride_;
    done_ = 0;
    --runs_left_;
    if (column_ != nullptr && runs_left_ > 0) take_column();
  }

  void take_column() {
    run_ = column_->start + (rows_.first * column_->item_bytes);
    run_bytes_ = rows_.count * column_->item_bytes;
    ++column_;
  }

  const std::byte* run_ = nullptr;
  Index run_bytes_ = 0;
  Index runs_left_ = 0;
  Index stride_ = 0;
  const ColumnMemory* column_ = nullptr;  // the next column, if they are stored separately
  RowRange rows_;
  Index done_ = 0;  // bytes of the present run
  Index credit_ = 0;
  double bytes_per_work_ = 0;
};

}  // namespace lmfast
