// The loss as iterative methods see it. Least squares has its y centred and scaled, like a column,
// and any other family is its own loss.
#pragma once

#include "lmfast/family/gaussian.hpp"
#include "lmfast/method/solution.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/penalty.hpp"
#include "lmfast/solver/ties.hpp"

namespace lmfast {

class WorkingLoss {
 public:
  // The response of least squares is measured here, unless the caller has done so.
  explicit WorkingLoss(const Problem& problem, std::optional<MeasuredColumns> y = {})
      : problem_(problem) {
    if (!problem.family->is_least_squares()) return;
    const MeasuredColumns& response =
        y ? *y : y.emplace(problem.family->y(), problem.weights(), problem.intercept, "y");
    squares_.emplace(response.columns, 0, problem.weights());
    shift_ = response.columns.coordinates.shift[0];
    scale_ = response.columns.coordinates.scale[0];
    deviation_ = response.spreads[0];
  }

  [[nodiscard]] const Loss& loss() const {
    return squares_ ? static_cast<const Loss&>(*squares_) : *problem_.family;
  }
  [[nodiscard]] double response_scale() const { return scale_; }
  // The typical size of a score.
  [[nodiscard]] double unit() const { return deviation_ > 0 ? deviation_ : 1; }

  // Least squares promises nine digits. Without true Hessians, the error left is harder to judge.
  [[nodiscard]] double tolerance(const SolverOptions& options) const {
    return squares_ ? 1e-10 : options.tolerance * (loss().is_convex() ? 1 : 0.01);
  }

  // The `given` parameters in working coordinates; if they are empty, those of the null model.
  [[nodiscard]] Matrix start(const NullModel& null, Matrix given, const Standardizer& x) const {
    if (given.size() == 0) {
      given.setZero(problem_.size(), loss().width());
      if (problem_.intercept) given.row(0) = null.intercepts;
      return given;
    }
    if (problem_.intercept) given(0, 0) -= shift_;
    return x.to_working(given * scale_);
  }

  // Takes the parameters of a solution to the given units, and adds its sums of squares.
  [[nodiscard]] Solution finish(Solution found, const Standardizer& x) const {
    found.params = x.to_given(std::move(found.params)) / scale_;
    if (problem_.intercept) found.params(0, 0) += shift_;
    if (squares_) {
      const double total = problem_.weights().total() * square(deviation_);
      found.sums = {{2 * std::max(found.loss, 0.0), total, scale_, found.rank}};
    } else if (found.params.cols() > loss().width()) {
      found.by_class = std::move(found.params);
      found.params = found.by_class.rightCols(loss().width()).colwise() - found.by_class.col(0);
    }
    return found;
  }

 private:
  const Problem& problem_;
  std::optional<SquaredError> squares_;
  double shift_ = 0;
  double scale_ = 1;
  double deviation_ = 1;
};

// Sets params, rank and aliased from a minimiser over `variables`. It is defined in lasso.cpp.
void settle_ties(const Ties& ties, const Vector& point, const Indices& variables,
                 const WorkingPenalty& penalty, bool intercept, Solution& solution);

// A Gram matrix takes columns for dependent if they agree to six digits, as two timestamps can.
// This reads the rows to see whether these combinations of the design's columns, each of length
// about 1 when the columns are, leave more than the rounding of `x`.
inline bool leaves_more_than_rounding(const Design& design, const Weights& weights,
                                      const Matrix& combinations, const ArrayView& x) {
  const double rounding = std::max(1e-12, 16 * x.epsilons().maxCoeff());
  return images(design, weights, combinations).squares.sum() > square(rounding);
}

}  // namespace lmfast
