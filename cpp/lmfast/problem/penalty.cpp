#include "lmfast/problem/penalty.hpp"

#include "lmfast/linalg/rank.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

MeasuredColumns::MeasuredColumns(const ArrayView& values, const Weights& weights, bool intercept,
                                 std::string_view name)
    : columns{values, Standardizer::guess(values, weights, intercept)} {
  const auto take = [&] {
    Matrix moments = column_moments(InputDesign(false, columns), weights) / weights.total();
    if (!intercept) moments.col(0) *= 0;
    return moments;
  };
  Matrix moments = take();
  bool sound = true;
  for (Index j = 0; j < values.cols; ++j)
    sound =
        sound && (moments.row(j).isZero(0) || well_standardized(1, moments(j, 0), moments(j, 1)));
  if (!sound) {
    if (!moments.allFinite()) require_finite(values, name);
    columns.coordinates = Standardizer::measure(values, weights, intercept);
    moments = take();
    if (!moments.allFinite()) refuse_overflow();
  }
  set_deviations(moments.col(0), moments.col(1));
}

MeasuredColumns::MeasuredColumns(Standardized standardized, const Matrix& gram, double total_weight,
                                 bool intercept)
    : columns(std::move(standardized)) {
  const Index cols = columns.values.cols;
  const Vector sums = intercept ? Vector(gram.col(0).segment(1, cols)) : Vector::Zero(cols);
  set_deviations(sums / total_weight,
                 gram.diagonal().segment(Index{intercept}, cols) / total_weight);
}

void MeasuredColumns::set_deviations(const Vector& means, const Vector& mean_squares) {
  const Vector norms = mean_squares.cwiseSqrt();
  const Vector origin = columns.coordinates.shift.cwiseProduct(columns.coordinates.scale);
  const Vector budgets =
      rounding_budget(columns.values.epsilons(), norms + origin.cwiseAbs(), norms);
  deviations = (mean_squares - means.cwiseAbs2()).cwiseMax(0).cwiseSqrt();
  spreads = deviations;
  for (Index j = 0; j < deviations.size(); ++j) {
    if (deviations[j] <= std::max(budgets[j], std::sqrt(kMinPivot) * norms[j])) deviations[j] = 0;
  }
}

Penalty measured_ridge(Penalty penalty, const MeasuredColumns& x) {
  if (!penalty.standardize) return penalty;
  const Vector& scale = x.columns.coordinates.scale;
  const Vector of_constants = x.columns.coordinates.shift.cwiseAbs().cwiseMax(scale.cwiseInverse());
  penalty.deviations =
      (x.deviations.array() > 0).select(x.deviations.cwiseQuotient(scale), of_constants);
  return penalty;
}

WorkingPenalty::WorkingPenalty(const Problem& problem, const MeasuredColumns& x,
                               double response_scale)
    : l1_(problem.penalty.l1), l2_(problem.penalty.l2) {
  const Penalty& penalty = problem.penalty;
  const double weight_scale = problem.weights().scale();
  const Index cols = x.deviations.size();
  const auto by_parameter = [&](const Vector& values, double for_intercept) {
    Vector all = Vector::Constant(problem.size(), for_intercept);
    all.tail(cols) = values;
    return all;
  };
  const Vector factors = penalty.factors.size() > 0 ? penalty.factors : Vector::Ones(cols);
  Vector units = penalty.standardize ? x.deviations : x.columns.coordinates.scale;
  if (penalty.deviations.size() > 0)
    units = penalty.deviations.cwiseProduct(x.columns.coordinates.scale);
  l1_units_ = by_parameter(factors.cwiseProduct(units) * weight_scale * response_scale, 0);
  ridge_roots_ = by_parameter(factors.cwiseSqrt().cwiseProduct(units) * std::sqrt(weight_scale), 0);
  deviations_ = by_parameter(x.deviations, 1);
  penalized_deviations_ = by_parameter(x.deviations.cwiseQuotient(units), 1);
  norm_units_ = by_parameter(x.columns.coordinates.scale, 0);
  if (!penalty.bounded()) return;
  // The scales are powers of two, so a parameter on its bound converts back exactly.
  const Vector factor = response_scale * x.columns.coordinates.scale.cwiseInverse();
  lower_ = by_parameter(penalty.lower.cwiseProduct(factor), -kInfinity);
  upper_ = by_parameter(penalty.upper.cwiseProduct(factor), kInfinity);
}

ElasticNet WorkingPenalty::operator()(double strength) const {
  const double l2 = std::isfinite(strength) ? strength * l2_ : 0;
  ElasticNet net{strength * l1_ * l1_units_, (std::sqrt(l2) * ridge_roots_).cwiseAbs2(), lower_,
                 upper_};
  for (Index j = 0; j < net.l1.size(); ++j) {
    if (l1_units_[j] == 0 || l1_ == 0) net.l1[j] = 0;
    if (deviations_[j] > 0 && std::isfinite(net.ridge[j]) && std::isfinite(net.l1[j])) continue;
    const double held = net.bounds(j).nearest(0);
    net.l1[j] = held == 0 ? kInfinity : 0;
    net.ridge[j] = 0;
    if (held != 0) net.lower[j] = net.upper[j] = held;
  }
  return net;
}

ZeroingPenalty WorkingPenalty::zeroing_l1(const Matrix& gradient) const {
  double l1 = 0;
  double standardized = 0;
  double least_deviation = std::numeric_limits<double>::max();
  for (Index j = 0; j < gradient.rows(); ++j) {
    if (l1_units_[j] == 0 || deviations_[j] == 0) continue;
    const bool rises = upper_.size() == 0 || upper_[j] > std::max(lower_[j], 0.0);
    const bool falls = lower_.size() == 0 || lower_[j] < std::min(upper_[j], 0.0);
    const double entry =
        std::max(rises ? -gradient.row(j).minCoeff() : 0, falls ? gradient.row(j).maxCoeff() : 0) /
        l1_units_[j];
    l1 = std::max(l1, entry);
    standardized = std::max(standardized, entry / penalized_deviations_[j]);
    least_deviation = std::min(least_deviation, penalized_deviations_[j]);
  }
  return {l1 * (1 + 1e-10) / l1_, standardized * least_deviation / l1_};
}

// A ridge equal to a column's own curvature halves its coefficient, were the column alone.
std::pair<double, double> WorkingPenalty::ridge_range(double curvature) const {
  double least = kInfinity;
  double total = 0;
  for (Index j = 0; j < deviations_.size(); ++j) {
    if (ridge_roots_[j] == 0 || deviations_[j] == 0) continue;
    const double halving = curvature * square(deviations_[j] / ridge_roots_[j]);
    least = std::min(least, halving);
    total += halving;
  }
  return {1e-5 * least, 100 * total};
}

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
  const bool separable = family.edges() != Edges::none;
  space_out(greatest, separable ? std::clamp(1e-14 * greatest, least, 100 * least) : least);
}

void PenaltyGrid::space_out(double greatest, double least) {
  if (greatest == 0) std::tie(greatest, least) = std::pair(1.0, 1e-4);  // all give the same fit
  if (min_ratio_) least = greatest * *min_ratio_;
  if (!std::isfinite(greatest) || !(least > 0))
    throw InvalidInput(
        "the penalties would overflow float64; pass standardize=True, or raise l1_ratio");
  least_ = least;
  const double fall =
      (std::log(least) - std::log(greatest)) / static_cast<double>(std::max<Index>(count_ - 1, 1));
  for (Index k = 0; k < count_; ++k)
    strengths_.push_back(greatest * std::exp(fall * static_cast<double>(k)));
}

}  // namespace lmfast
