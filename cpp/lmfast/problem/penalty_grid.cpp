#include "lmfast/problem/penalty_grid.hpp"

namespace lmfast {

PenaltyGrid PenaltyGrid::from(Index first, double factor) const {
  PenaltyGrid rest = *this;
  rest.strengths_.erase(rest.strengths_.begin(), rest.strengths_.begin() + first);
  for (double& strength : rest.strengths_) strength *= factor;
  return rest;
}

// The grid normally ends at `ratio` times its start. If units differ so much that the smallest
// column would enter in its second half, or never, it ends at `ratio` times that column's entry.
void PenaltyGrid::choose_for_lasso(ZeroingPenalty zeroing, const Problem& problem) {
  const double ratio = problem.weights().positive_rows() > problem.x.cols ? 1e-4 : 1e-2;
  const bool units_differ = zeroing.in_least_units < std::sqrt(ratio) * zeroing.strength;
  space_out(zeroing.strength, (units_differ ? zeroing.in_least_units : zeroing.strength) * ratio);
}

void PenaltyGrid::choose_for_ridge(const WorkingPenalty& penalty, const Family& family) {
  const auto [least, greatest] = penalty.ridge_range(family.curvatures().minCoeff());
  // A ridge below 1e-14 of the greatest barely restrains separated classes, so the grid stops
  // there, provided that the column in the smallest units is by then almost unpenalised.
  const bool separable = family.classifier() != nullptr;
  space_out(greatest, separable ? std::clamp(1e-14 * greatest, least, 100 * least) : least);
}

void PenaltyGrid::space_out(double greatest, double least) {
  if (greatest == 0) std::tie(greatest, least) = std::pair(1.0, 1e-4);  // all give the same fit
  if (min_ratio_) least = greatest * *min_ratio_;
  if (!std::isfinite(greatest) || !(least > 0))
    throw InvalidInput(
        "the penalties would overflow float64; pass standardize=True, or raise l1_ratio");
  const double fall =
      (std::log(least) - std::log(greatest)) / static_cast<double>(std::max<Index>(count_ - 1, 1));
  for (Index k = 0; k < count_; ++k)
    strengths_.push_back(greatest * std::exp(fall * static_cast<double>(k)));
}

}  // namespace lmfast
