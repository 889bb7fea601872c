// Fetches the next block from memory while kernels work on this one, so that a pass takes the
// longer of its memory time and its arithmetic time instead of their sum.
#pragma once

#include "lmfast/kernel/panel.hpp"

namespace lmfast {

class Lookahead {
 public:
  Lookahead() = default;

  // `runs` stretches of `run_bytes`, `stride` bytes apart.
  Lookahead(const std::byte* start, Index run_bytes, Index runs, Index stride)
      : run_(start),
        stride_(stride),
        run_lines_(ceil_div(run_bytes, kCacheLine)),
        lines_left_(run_lines_ * runs) {}

  // Spreads the lines over `work` multiply-adds.
  void spread_over(Index work) { rate_ = (lines_left_ * kOne / std::max<Index>(work, 1)) + 1; }

  // Kernels call this between tiles, with the multiply-adds just done.
  void advance(Index work) {
    credit_ += work * rate_;
    fetch(std::min(credit_ / kOne, lines_left_));
    credit_ %= kOne;
  }

  void fetch_all() { fetch(lines_left_); }

 private:
  void fetch(Index lines) {
    lines_left_ -= lines;
    while (lines > 0) {
      const Index end = std::min(line_ + lines, run_lines_);
      lines -= end - line_;
      for (Index line = line_; line < end; ++line) __builtin_prefetch(run_ + (line * kCacheLine), 0, 2);
      line_ = end;
      if (line_ == run_lines_) {
        line_ = 0;
        run_ += stride_;
      }
    }
  }

  static constexpr Index kOne = Index{1} << 20;  // rate_ and credit_ are in fixed point
  const std::byte* run_ = nullptr;
  Index stride_ = 0;
  Index run_lines_ = 0;
  Index lines_left_ = 0;
  Index line_ = 0;
  Index rate_ = 0;
  Index credit_ = 0;
};

}  // namespace lmfast
