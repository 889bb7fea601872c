// Fits for a falling sequence of penalties, and their cross-validation.
#pragma once

#include <functional>

#include "lmfast/data/splits.hpp"
#include "lmfast/model/columns/penalty.hpp"

namespace lmfast {

class PenaltyGrid {
 public:
  // A penalty of strength s has l1 = s·l1_ratio and l2 = s·(1 − l1_ratio). Either `strengths` are
  // given, in falling order, or the first fit chooses `count` of them.
  PenaltyGrid(double l1_ratio, std::vector<double> strengths, Index count = 0,
              std::optional<double> min_ratio = {});
  explicit PenaltyGrid(Penalty penalty) : ridge_(penalty.l1 == 0), penalties_{penalty} {}

  [[nodiscard]] bool ridge() const { return ridge_; }
  [[nodiscard]] bool chosen() const { return !penalties_.empty(); }
  [[nodiscard]] Index size() const { return chosen() ? count_of(penalties_) : count_; }
  [[nodiscard]] const std::vector<Penalty>& penalties() const { return penalties_; }
  [[nodiscard]] const std::vector<double>& strengths() const { return strengths_; }
  [[nodiscard]] PenaltyGrid from(Index first) const;
  [[nodiscard]] PenaltyGrid times(double factor) const;

  void choose_for_lasso(ZeroingPenalty zeroing, const ArrayView& x, const Weights& weights);
  void choose_for_ridge(std::pair<double, double> range);

  // Called after each fit, from any thread.
  std::function<void()> tick = [] {};

 private:
  void space_out(double greatest, double least);
  void adopt(std::vector<double> strengths);

  bool ridge_;
  double l1_ratio_ = 0;
  Index count_ = 0;
  std::optional<double> min_ratio_;
  std::vector<double> strengths_;
  std::vector<Penalty> penalties_;
};

template <class Fit>
struct Path {
  Path(std::vector<Fit> all, const Splits& splits, const Vector& part_weights)
      : fits(std::move(all)),
        held_out_losses(count_of(fits), splits.count()),
        held_out_weights(splits.count()) {
    for (Index split = 0; split < splits.count(); ++split) {
      held_out_weights[split] = Splits::total(splits.held_out, split, part_weights);
      if (held_out_weights[split] == 0 ||
          Splits::total(splits.training, split, part_weights) == 0) {
        throw InvalidInput("split " + std::to_string(split) +
                           " of cv has no training rows, or no held-out rows, of positive weight");
      }
    }
  }

  std::vector<Fit> fits;
  Matrix held_out_losses;  // penalties by splits; the weighted mean over each split's rows
  Vector held_out_weights;
  bool splits_converged = true;
};

// Calls run(split) for each, side by side if one is too small to keep the threads busy.
void for_each_split(const Splits& splits, Index values, const std::function<void(Index)>& run);

}  // namespace lmfast
