// Penalised least squares that reads X once, for the Gram matrix of each cross-validation part.
// Sums of those are the moments of all the rows, and of every training and held-out set.
#pragma once

#include <mutex>

#include "lmfast/data/splits.hpp"
#include "lmfast/method/solution.hpp"
#include "lmfast/problem/penalty.hpp"

namespace lmfast {

class GramPath {
 public:
  GramPath(const Problem& problem, const Splits& splits);

  // A problem with several targets is solved one at a time. This takes the moments of one of them.
  GramPath(const GramPath& all, const Problem& own, Index target);

  // Solves for the strengths in order, and stops at the first that would have under nine digits.
  Solutions solve(PenaltyGrid& grid) const;

  // Solves a lasso for all its targets at once, if its columns allow that.
  [[nodiscard]] std::optional<Solution> solve_all_targets() const;

  // Returns one split's held-out mean squared error for each strength, and may stop early too.
  [[nodiscard]] Vector validate(PenaltyGrid grid, Index split, const Vector& part_weights) const;

 private:
  [[nodiscard]] InputDesign design() const { return {x_.intercept(), x_.columns(), &y_}; }
  [[nodiscard]] Matrix merged(const std::function<double(Index part)>& count) const;
  Solutions solve(const Matrix& moments, double total_weight, PenaltyGrid& grid,
                  double limit) const;
  [[nodiscard]] bool hides_a_direction() const;
  [[nodiscard]] Matrix residual_directions(const Solutions& solutions) const;

  const Problem& problem_;
  Regressors x_;
  Standardized y_;
  Splits splits_;
  Matrix parts_;  // the Gram matrix of each part, side by side
  Matrix moments_;

  // hides_a_direction() takes a pass, so all the splits and targets share its answer.
  struct Verdict {
    std::once_flag reached;
    bool hidden = false;
  };
  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();
};

}  // namespace lmfast
