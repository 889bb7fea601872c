#include "lmfast/method/lasso_in_lanes.hpp"

#include "lmfast/kernel/panel.hpp"
#include "lmfast/linalg/folded.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/method/refinement.hpp"

namespace lmfast {

LassoInLanes::LassoInLanes(const Problem& problem, const Matrix& moments)
    : moments_(moments),
      size_(problem.size()),
      cols_(problem.x.cols),
      means_(Vector::Zero(moments.cols() - Index{problem.intercept})) {
  if (problem.intercept) means_ = moments.row(0).tail(means_.size()) / moments(0, 0);
  const Factor all = cholesky(copy_of(moments.topLeftCorner(size_, size_)));
  if (all.rank() < size_) return;
  Vector squares = moments.diagonal().head(size_);
  condition_ = all.inverse_norm(squares.cwiseSqrt());
  if (problem.intercept) squares -= moments.col(0).head(size_).cwiseAbs2() / moments(0, 0);
  centred_condition_ = all.inverse_norm(squares.cwiseMax(0).cwiseSqrt());
}

// Centring takes the intercept out, and with it the correlation that it lends the other columns.
ElasticNets LassoInLanes::centred(const ElasticNet& unit) const {
  const Index first = size_ - cols_;
  const Vector sums = moments_(0, 0) * means_.head(cols_);
  const auto centre = [&](Index from, Index count) -> Matrix {
    return moments_.block(first, first + from, cols_, count) -
           sums.lazyProduct(means_.segment(from, count).transpose());
  };
  const Index targets = means_.size() - cols_;
  return {.gram = centre(0, cols_),
          .condition = centred_condition_,
          .unit = {unit.l1.tail(cols_), unit.ridge.tail(cols_)},
          .cross = centre(cols_, targets),
          .sizes = Vector::NullaryExpr(
              targets, [&](Index t) { return std::sqrt(diagonal_entry(moments_, size_ + t)); })};
}

Solutions LassoInLanes::path(const ElasticNet& unit, std::span<const double> strengths,
                             const Vector& start) const {
  if (!unit.l1.allFinite()) return {};
  const Index count = count_of(strengths);
  ElasticNets nets = centred(unit);
  nets.cross = nets.cross.replicate(1, count).eval();
  nets.sizes = nets.sizes.replicate(count, 1).eval();
  nets.strengths = Eigen::Map<const Vector>(strengths.data(), count);
  nets.points = start.tail(cols_).replicate(1, count);

  // Two groups of lanes are spread over the whole path. The rest start from between those
  // solutions.
  const Index step = ceil_div(count, 2 * kRowUnit);
  const auto is_spread = [&](Index k) { return (count - 1 - k) % step == 0; };
  if (!descend_in_lanes(nets, indices_where(count, is_spread))) return {};
  const Indices between = indices_where(count, std::not_fn(is_spread));
  for (const Index k : between) {
    const Index after = k + ((count - 1 - k) % step);
    const Index before = after >= step ? after - step : after;
    const double span = strengths[before] - strengths[after];
    const double share = span > 0 ? (strengths[k] - strengths[after]) / span : 0;
    nets.points.col(k) = (share * nets.points.col(before)) + ((1 - share) * nets.points.col(after));
  }
  if (!descend_in_lanes(nets, between)) return {};

  Solutions solutions;
  for (const auto slopes : nets.points.colwise()) {
    Matrix params = Matrix::Constant(size_, 1, means_[cols_] - means_.head(cols_).dot(slopes));
    params.bottomRows(cols_) = slopes;
    solutions.push_back({.params = std::move(params),
                         .solver = Solver::coordinate_descent,
                         .rank = size_ - (slopes.array() == 0).count()});
  }
  return solutions;
}

std::optional<Solution> LassoInLanes::targets(const ElasticNet& penalty, const Standardizer& x,
                                              const Standardizer& y) const {
  if (!penalty.l1.allFinite()) return std::nullopt;
  const Index count = y.scale.size();
  ElasticNets nets = centred(penalty);
  const Vector sizes = nets.sizes;
  nets.cross *= y.scale.cwiseInverse().asDiagonal();
  nets.sizes.array() /= y.scale.array();
  nets.strengths.setOnes(count);
  nets.points.setZero(cols_, count);
  if (!descend_in_lanes(nets, first_indices(count))) return std::nullopt;

  const Matrix pulls = product(nets.gram, nets.points) - (2 * nets.cross);
  Solution found{.params = Matrix(size_, count), .solver = Solver::coordinate_descent};
  for (Index t = 0; t < count; ++t) {
    const auto slopes = nets.points.col(t);
    const double scale = y.scale[t];
    const double mean = means_[cols_ + t];
    const double total = square(sizes[t]) - (moments_(0, 0) * square(mean));
    const double sse = total + (scale * slopes).dot(scale * pulls.col(t));
    if (!keeps_sse(sizes[t] * std::sqrt(1 + condition_), sse)) return std::nullopt;
    found.params(0, t) = y.shift[t] + (mean / scale) - means_.head(cols_).dot(slopes);
    found.params.col(t).tail(cols_) = slopes;
    found.sums.push_back({sse, total, scale, size_ - (slopes.array() == 0).count()});
    found.rank = std::max(found.rank, found.sums.back().rank);
  }
  found.params = x.to_given(std::move(found.params));
  return found;
}

}  // namespace lmfast
