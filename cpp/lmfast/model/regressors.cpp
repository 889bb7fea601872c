#include "lmfast/model/regressors.hpp"

#include "lmfast/pass/gram.hpp"

namespace lmfast {

Regressors::Regressors(const ArrayView& x, const Weights& weights, const RegressionOptions& options)
    : x_{x, {}}, weights_(weights), options_(options) {
  adopt(Standardizer::guess(x, weights, options.intercept));
}

void Regressors::adopt(Standardizer coordinates) {
  const Index cols = x_.values.cols;
  ridge_ = Vector::Zero(size());
  if (penalized()) {
    // A tiny column is scaled up only so far that its penalty stays in range.
    coordinates.scale = coordinates.scale.cwiseMin(0x1p40 * unit_scale(root_l2()));
    ridge_.tail(cols) = (root_l2() * coordinates.scale).cwiseAbs2();
  }
  rounding_ = {Vector::Zero(size()), Vector::Zero(size()), first_slope()};
  rounding_.epsilons.tail(cols) = x_.values.epsilons();
  rounding_.origin.tail(cols) = coordinates.shift.cwiseProduct(coordinates.scale);
  x_.coordinates = std::move(coordinates);
}

Vector Regressors::scales() const {
  Vector all = Vector::Ones(size());
  all.tail(x_.values.cols) = x_.coordinates.scale;
  return all;
}

Matrix Regressors::to_given(Matrix params) const {
  for (auto column : params.colwise()) {
    if (intercept()) column[0] -= rounding_.origin.dot(column);
    column.tail(x_.values.cols).array() *= x_.coordinates.scale.array();
  }
  return params;
}

Matrix Regressors::to_working(Matrix params) const {
  for (auto column : params.colwise()) {
    column.tail(x_.values.cols).array() /= x_.coordinates.scale.array();
    if (intercept()) column[0] += rounding_.origin.dot(column);
  }
  return params;
}

Matrix Regressors::gradient_as_given(const Matrix& gradient) const {
  return (gradient + (rounding_.origin * gradient.row(0))).array().colwise() / scales().array();
}

Matrix Regressors::settle_gram(Standardized* targets) {
  const auto take = [&] {
    Matrix moments = gram(DenseDesign(intercept(), x_, targets), weights_);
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
  if (!moments.allFinite())
    throw InvalidInput("the values in a column of X or y span more than float64 can hold");
  return moments;
}

bool Regressors::discount_far_rows(const Matrix& gram) {
  const double largest = (gram.diagonal().head(size()) - ridge_).lpNorm<Eigen::Infinity>();
  if (discounted_ || (!measured_ && largest < square(kFarOut) * weights_.total())) return false;
  Vector discounted = lmfast::discount_far_rows(x_.values, weights_, intercept());
  if (discounted.size() == 0) return false;
  discounted_ = std::make_shared<const Vector>(std::move(discounted));
  weights_ = weights_.part(discounted_->size(), ArrayView::of(*discounted_));
  adopt(Standardizer::guess(x_.values, weights_, intercept()));
  return true;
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

bool well_standardized(const Matrix& gram, bool intercept) {
  for (Index j = Index{intercept}; j < gram.cols(); ++j) {
    const double squares = gram(j, j);
    if (squares == 0 && gram.col(j).isZero(0)) continue;
    if (!(squares > 1e-60 && squares < 1e60)) return false;
    if (intercept && square(gram(0, j)) > 0.99 * gram(0, 0) * squares) return false;
  }
  return true;
}

}  // namespace lmfast
