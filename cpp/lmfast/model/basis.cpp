#include "lmfast/model/basis.hpp"

#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

constexpr double kWhitenBeyond = 1e6;  // a condition number

}  // namespace

Basis::Basis(Regressors& x, bool thorough)
    : x_(x),
      masked_(x.columns()),
      standardized_(x.intercept(), masked_),
      ridge_{x.ridge(), {}},
      pins_(Vector::Zero(x.size())),
      rank_(x.size()) {
  sampled_ = !thorough && accept_sample(x);
  if (!sampled_) analyze_all(x);
}

void Basis::adopt_scales(Regressors& x, Matrix& gram, double total_weight) {
  x.rescale_by(gram, total_weight);
  masked_ = x.columns();
  ridge_.diagonal = x.ridge();
}

bool Basis::accept_sample(Regressors& x) {
  const SampledDesign sample(standardized_, (x_.size() * 5 / 4) + 256);
  if (3 * sample.rows() > standardized_.rows()) return false;
  const Matrix sampled_weights = sample.gather(x_.weights().values());
  const Weights weights = x_.weights().part(sample.rows(), ArrayView::of(sampled_weights));
  // Single precision cannot make a singular matrix look better than 1e6.
  const bool narrow = x_.size() > 256;
  Matrix moments = gram(sample, weights, narrow ? Precision::float32 : Precision::float64);
  moments.diagonal() += x_.ridge() * (weights.total() / x_.weights().total());
  if (!well_standardized(moments, x_.intercept())) return false;
  const std::optional<ColumnSpace> space = factor_gram(moments, x_.rounding(), weights.total());
  if (!space || !space->full_rank() || space->condition > (narrow ? 1e4 : kWhitenBeyond))
    return false;
  adopt_scales(x, moments, weights.total());
  note_conditioning(moments, space->condition, sample.rows());
  squares_ *= x_.weights().total() / weights.total();
  return true;
}

void Basis::analyze_all(Regressors& x) {
  Matrix moments = x.settle_gram();
  adopt_scales(x, moments, x.weights().total());
  ColumnSpace space = analyze_columns(standardized_, x.weights(), moments, x.ridge(), x.rounding());
  note_conditioning(moments, space.condition, 0);
  rank_ = space.factor.rank();
  null_ = null_space_as_given(space, x);
  for (const Index j : space.dropped) {
    masked_.coordinates.scale[j - x.first_slope()] = 0;
    pins_[j] = 1;
    ridge_.diagonal[j] = 1;
  }
  if (space.condition > kWhitenBeyond) whiten(space.factor);
  dependence_ = std::move(space);
}

// Sampling m rows of p columns alone shrinks the least eigenvalue by (1 − √(p/m))².
void Basis::note_conditioning(const Matrix& gram, double condition, Index sampled_rows) {
  const double share =
      sampled_rows > 0 ? static_cast<double>(x_.size()) / static_cast<double>(sampled_rows) : 0;
  nearly_uncorrelated_ = condition * square(1 - std::sqrt(share)) < 4;
  squares_ = gram.diagonal();
}

// Z·R⁻¹ has orthogonal columns, and the first is still the ones.
void Basis::whiten(const Factor& factor) {
  const double norm = std::sqrt(x_.weights().total());
  whitening_ = Matrix::Zero(x_.size(), rank_);
  whitening_(at(factor.kept), kAll) = Matrix(factor.inverse() * norm);
  unwhitening_ = Matrix::Zero(rank_, x_.size());
  unwhitening_(kAll, at(factor.kept)) = factor.r / norm;
  whitened_.emplace(standardized_, whitening_);
  ridge_ = {Vector::Zero(rank_), {}};
  if (x_.penalized())
    ridge_.dense = whitening_.transpose() * Matrix(x_.ridge().asDiagonal() * whitening_);
  squares_ = Vector::Constant(rank_, x_.weights().total());
}

Matrix Basis::to_standardized(const Matrix& params) const {
  return whitened_ ? Matrix(whitening_ * params) : params;
}

Matrix Basis::to_given(const Matrix& params) const {
  Matrix given = x_.to_given(to_standardized(params));
  null_.shorten(given, x_.first_slope());
  return given;
}

Matrix Basis::from_given(const Matrix& params) const {
  Matrix working = x_.to_working(params);
  if (!dependence_.dropped.empty()) {
    working -= dependence_.null * Matrix(working(at(dependence_.dropped), kAll));
  }
  return whitened_ ? Matrix(unwhitening_ * working) : working;
}

}  // namespace lmfast
