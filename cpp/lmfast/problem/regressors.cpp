#include "lmfast/problem/regressors.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

Regressors::Regressors(Standardized x, const Weights& weights, bool intercept,
                       const Penalty& penalty)
    : x_{x.values, {}},
      weights_(weights),
      intercept_(intercept),
      l2_(penalty.l2),
      ridge_units_(penalty.ridge_units()) {
  rounding_ = {Vector::Zero(size()), Vector::Zero(size()), first_slope()};
  rounding_.epsilons.tail(x_.values.cols) = x_.values.epsilons();
  adopt(std::move(x.coordinates));
}

void Regressors::adopt(Standardizer coordinates) {
  const Index cols = x_.values.cols;
  ridge_ = Vector::Zero(size());
  if (penalized()) {
    // A tiny column is scaled up only so far that its penalty stays in range.
    const Vector roots = penalty_roots();
    for (Index j = 0; j < cols; ++j) {
      if (roots[j] > 0)
        coordinates.scale[j] = std::min(coordinates.scale[j], 0x1p40 * unit_scale(roots[j]));
    }
    ridge_.tail(cols) = roots.cwiseProduct(coordinates.scale).cwiseAbs2();
  }
  rounding_.origin.tail(cols) = coordinates.shift.cwiseProduct(coordinates.scale);
  x_.coordinates = std::move(coordinates);
}

Vector Regressors::scales() const {
  Vector all = Vector::Ones(size());
  all.tail(x_.values.cols) = x_.coordinates.scale;
  return all;
}

Vector Regressors::penalty_roots() const {
  const double root = std::sqrt(l2_) * std::sqrt(weights_.scale());
  if (ridge_units_.size() > 0) return root * ridge_units_;
  return Vector::Constant(x_.values.cols, root);
}

// An unpenalised column gets a tiny unit, so it only breaks ties between equal penalties.
Vector Regressors::norm_units() const {
  const auto units = ridge_units_.array();
  if (units.size() == 0 || !(units > 0).any()) return {};
  Vector all = Vector::Ones(size());
  all.tail(units.size()) = units.max(1e-30 * (units > 0).select(units, kInfinity).minCoeff());
  return all;
}

Matrix Regressors::gradient_as_given(const Matrix& gradient) const {
  return (gradient + (rounding_.origin * gradient.row(0))).array().colwise() / scales().array();
}

Matrix Regressors::settle_gram(Standardized* targets) {
  const auto take = [&] {
    Matrix moments = linear_moments(intercept(), x_, targets, weights_);
    moments.diagonal().head(size()) += ridge_;
    return moments;
  };
  Matrix moments = take();
  if (well_standardized(moments, intercept())) return moments;

  if (!moments.allFinite()) {
    require_finite(x_.values, "X");
    if (targets != nullptr) require_finite(targets->values, "y");
  }
  measured_ = true;
  adopt(Standardizer::measure(x_.values, weights_, intercept()));
  if (targets != nullptr)
    targets->coordinates = Standardizer::measure(targets->values, weights_, intercept());
  moments = take();
  if (!moments.allFinite()) refuse_overflow();
  return moments;
}

bool Regressors::downweight_far_rows(const ConstMatrixRef& gram) {
  const double largest = (gram.diagonal().head(size()) - ridge_).lpNorm<Eigen::Infinity>();
  if (downweighted_ || (!measured_ && largest < square(kFarOut) * weights_.total())) return false;
  downweighted_ = lmfast::downweight_far_rows(x_.values, weights_, intercept());
  if (!downweighted_) return false;
  weights_ = **downweighted_;
  adopt(Standardizer::guess(x_.values, weights_, intercept()));
  return true;
}

bool Regressors::reconsider_rounding(const ConstMatrixRef& gram, double total_weight,
                                     double condition) {
  if (judged_ || !rounding_.in_doubt(x_.values, weights_, gram, total_weight, condition))
    return false;
  judged_ = true;
  return rounding_.judge(x_.values, weights_, gram, total_weight);
}

void Regressors::rescale_by(Matrix& gram, double total_weight) {
  const double row_weight = weights_.mean();
  Vector factors = Vector::Ones(size());
  for (Index j = first_slope(); j < size(); ++j) {
    if (gram(j, j) > row_weight / 16 && gram(j, j) < 256 * total_weight) continue;
    // The sum of squares comes from one row, or from all, or from some number between.
    factors[j] = unit_scale(std::sqrt(gram(j, j) / std::sqrt(row_weight * total_weight)));
  }
  if (factors.isOnes(0)) return;
  gram.array() *= (factors * factors.transpose()).array();
  ridge_.array() *= factors.array().square();
  rounding_.origin.array() *= factors.array();
  x_.coordinates.scale.array() *= factors.tail(x_.values.cols).array();
}

Vector judged_epsilons(const ArrayView& x, const Weights& weights, bool intercept) {
  const Vector by_value = epsilons_by_value(x, weights);
  const bool widened = (by_value.array() > x.epsilons().array()).any();
  if (!widened) return by_value.cwiseMax(kEpsilon);
  Regressors columns(x, weights, intercept);
  columns.reconsider_rounding(columns.settle_gram(), weights.total(), kInfinity);
  return columns.rounding().epsilons.tail(x.cols);
}

}  // namespace lmfast
