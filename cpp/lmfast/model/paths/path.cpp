#include "lmfast/model/paths/path.hpp"

#include "lmfast/base/thread_pool.hpp"

namespace lmfast {

PenaltyGrid::PenaltyGrid(double l1_ratio, std::vector<double> strengths, Index count,
                         std::optional<double> min_ratio)
    : ridge_(l1_ratio == 0), l1_ratio_(l1_ratio), count_(count), min_ratio_(min_ratio) {
  adopt(std::move(strengths));
}

PenaltyGrid PenaltyGrid::from(Index first) const {
  PenaltyGrid rest = *this;
  rest.penalties_.erase(rest.penalties_.begin(), rest.penalties_.begin() + first);
  return rest;
}

PenaltyGrid PenaltyGrid::times(double factor) const {
  PenaltyGrid scaled = *this;
  for (Penalty& penalty : scaled.penalties_) penalty = {factor * penalty.l1, factor * penalty.l2};
  return scaled;
}

// Where units differ so much that the smallest column could enter only in the second half of the
// grid, or never, the grid runs as far past that column's start as it would past the first.
void PenaltyGrid::choose_for_lasso(ZeroingPenalty zeroing, const ArrayView& x,
                                   const Weights& weights) {
  const double ratio = weights.positive_rows() > x.cols ? 1e-4 : 1e-2;
  const bool blinded = zeroing.in_least_units < std::sqrt(ratio) * zeroing.l1;
  space_out(zeroing.l1 / l1_ratio_,
            (blinded ? zeroing.in_least_units : zeroing.l1) / l1_ratio_ * ratio);
}

void PenaltyGrid::choose_for_ridge(std::pair<double, double> range) {
  space_out(range.second, range.first);
}

void PenaltyGrid::space_out(double greatest, double least) {
  if (greatest == 0) std::tie(greatest, least) = std::pair(1.0, 1e-4);  // all give the same fit
  if (min_ratio_) least = greatest * *min_ratio_;
  if (!std::isfinite(greatest) || !(least > 0))
    throw InvalidInput(
        "the penalties would overflow float64; pass standardize=True, or raise l1_ratio");
  const double fall =
      (std::log(least) - std::log(greatest)) / static_cast<double>(std::max<Index>(count_ - 1, 1));
  std::vector<double> strengths(count_);
  for (Index k = 0; k < count_; ++k)
    strengths[k] = greatest * std::exp(fall * static_cast<double>(k));
  adopt(std::move(strengths));
}

void PenaltyGrid::adopt(std::vector<double> strengths) {
  strengths_ = std::move(strengths);
  for (const double strength : strengths_)
    penalties_.push_back({strength * l1_ratio_, strength * (1 - l1_ratio_)});
}

void for_each_split(const Splits& splits, Index values, const std::function<void(Index)>& run) {
  const auto named = [&](Index split) {
    try {
      run(split);
    } catch (const InvalidInput& error) {
      throw InvalidInput("in the training rows of split " + std::to_string(split) +
                         " of cv: " + error.what());
    }
  };
  if (values < 1 << 18 && splits.parts.remote == nullptr)
    return parallel_for(splits.count(), named);
  for (Index split = 0; split < splits.count(); ++split) named(split);
}

}  // namespace lmfast
