// The falling strengths by which a path multiplies its problem's penalty.
#pragma once

#include <functional>

#include "lmfast/problem/penalty.hpp"

namespace lmfast {

class PenaltyGrid {
 public:
  // Either `strengths` are given, or the first method chooses `count` of them.
  explicit PenaltyGrid(std::vector<double> strengths = {1}, Index count = 0,
                       std::optional<double> min_ratio = {})
      : strengths_(std::move(strengths)), count_(count), min_ratio_(min_ratio) {}

  [[nodiscard]] bool chosen() const { return !strengths_.empty(); }
  [[nodiscard]] Index size() const { return chosen() ? count_of(strengths_) : count_; }
  [[nodiscard]] const std::vector<double>& strengths() const { return strengths_; }

  [[nodiscard]] PenaltyGrid from(Index first, double factor = 1) const;

  void choose_for_lasso(ZeroingPenalty zeroing, const Problem& problem);
  void choose_for_ridge(const WorkingPenalty& penalty, const Family& family);

  // Called after each fit, from any thread.
  std::function<void()> tick = [] {};

 private:
  void space_out(double greatest, double least);

  std::vector<double> strengths_;
  Index count_;
  std::optional<double> min_ratio_;
};

}  // namespace lmfast
