#include "lmfast/problem/reparameterization.hpp"

#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

constexpr double kWhitenBeyond = 1e6;  // a condition number

}  // namespace

Reparameterization::Reparameterization(Regressors& x, bool thorough)
    : x_(x),
      masked_(x.columns()),
      standardized_(x.intercept(), masked_),
      ridge_{x.ridge(), {}},
      pins_(Vector::Zero(x.size())),
      rank_(x.size()) {
  sampled_ = !thorough && standardized_.source() == nullptr && accept_sample(x);
  if (!sampled_) analyze_all(x);
  if (repays_copying(design(), whitened_.has_value())) copy_.emplace(design());
}

void Reparameterization::adopt_coordinates() {
  masked_ = x_.columns();
  ridge_.diagonal = x_.ridge();
}

bool Reparameterization::accept_sample(Regressors& x) {
  const SampledDesign sample(standardized_, (x_.size() * 5 / 4) + 256);
  if (kMinRowsPerSampledRow * sample.rows() > standardized_.rows()) return false;
  const Matrix sampled_weights = sample.gather(x_.weights().values());
  const Weights weights = x_.weights().part(sample.rows(), ArrayView::of(sampled_weights));
  // Single precision cannot make a singular matrix look better than 1e6.
  const bool narrow = x_.size() > kMaxFloat64Sample;
  Matrix moments = gram(sample, weights, narrow ? Precision::float32 : Precision::float64);
  moments.diagonal() += x_.ridge() * (weights.total() / x_.weights().total());
  const bool far_out = moments.diagonal().maxCoeff() > square(kFarOut) * weights.total();
  if (far_out || !well_standardized(moments, x_.intercept())) return false;
  const std::optional<RankRevealingFactor> space =
      factor_gram(moments, x_.rounding(), weights.total());
  if (!space || !space->full_rank() || space->condition > (narrow ? 1e4 : kWhitenBeyond) ||
      x.reconsider_rounding(moments, weights.total(), space->condition))
    return false;
  x.rescale_by(moments, weights.total());
  adopt_coordinates();
  note_conditioning(moments, space->condition, sample.rows());
  squares_ *= x_.weights().total() / weights.total();
  return true;
}

void Reparameterization::analyze_all(Regressors& x) {
  Matrix moments = x.settle_gram();
  Regressors downweighted = x;
  const bool far_rows = downweighted.downweight_far_rows(moments);
  x.rescale_by(moments, x.weights().total());
  RankRevealingFactor space = analyze_columns(x, moments);
  if (far_rows) {  // Far rows soon lose their curvature, so they must not shape the coordinates.
    Matrix downweighted_moments = downweighted.settle_gram();
    downweighted.rescale_by(downweighted_moments, downweighted.weights().total());
    RankRevealingFactor downweighted_space = analyze_columns(downweighted, downweighted_moments);
    if (downweighted_space.factor.rank() >= space.factor.rank()) {
      x = std::move(downweighted);
      moments = std::move(downweighted_moments);
      space = std::move(downweighted_space);
    }
  }
  adopt_coordinates();
  note_conditioning(moments, space.condition, 0);
  rank_ = space.factor.rank();
  if (x.penalized() && space.condition > kWhitenBeyond) {
    // Where only the ridge would hold a direction, rounding would move it. Penalised coefficients
    // have the least norm for their scores anyway, so solve the dependencies as without a ridge.
    space = analyze_columns(standardized_, x.weights(), gram(standardized_, x.weights()),
                            Vector::Zero(x.size()), x.rounding());
    null_ = null_space_as_given(space, x);
    const Matrix root = penalty_root();
    append_rows(space.factor.r, root(kAll, at(space.factor.kept)));
    whiten(space.factor);
    const Matrix whitened_root = product(root, whitening_);
    ridge_.dense = product(whitened_root.transpose(), whitened_root);
  } else {
    null_ = null_space_as_given(space, x);
    if (space.condition > kWhitenBeyond) whiten(space.factor);
  }
  for (const Index j : space.dropped) {
    masked_.coordinates.scale[j - x.first_slope()] = 0;
    pins_[j] = 1;
    if (!whitened_) ridge_.diagonal[j] = 1;
  }
  space_ = std::move(space);
}

// Returns S such that ½·‖S·θ‖² is the least penalty that gives the scores of standardised θ.
Matrix Reparameterization::penalty_root() const {
  Matrix shortest = x_.to_given(Matrix::Identity(x_.size(), x_.size()));
  null_.shorten(shortest, x_.first_slope());
  return x_.penalty_roots().asDiagonal() * shortest.bottomRows(x_.size() - x_.first_slope());
}

// Sampling m rows of p columns shrinks the least eigenvalue by (1 − √(p/m))² (Marchenko–Pastur).
void Reparameterization::note_conditioning(const Matrix& gram, double condition,
                                           Index sampled_rows) {
  const double share =
      sampled_rows > 0 ? static_cast<double>(x_.size()) / static_cast<double>(sampled_rows) : 0;
  nearly_uncorrelated_ = condition * square(1 - std::sqrt(share)) < 4;
  squares_ = gram.diagonal();
}

// The first whitened column is still the ones.
void Reparameterization::whiten(const Factor& factor) {
  const auto [transform, result] =
      whiten_weak_columns(factor, std::sqrt(x_.weights().total()), kWhitenBeyond / 10);
  squares_ = result.r.colwise().squaredNorm();
  whitening_ = Matrix::Zero(x_.size(), factor.rank());
  whitening_(at(factor.kept), kAll) = transform;
  unwhitening_ = Matrix::Zero(factor.rank(), x_.size());
  for (Index j = 0; j < factor.rank(); ++j) {
    Vector column = factor.r.col(j).head(j + 1);
    substitute_backward(result.r, column);
    unwhitening_.col(factor.kept[j]).head(j + 1) = column;
    poll_for_cancellation();
  }
  whitened_.emplace(standardized_, whitening_);
  ridge_ = {Vector::Zero(factor.rank()), {}};
}

Matrix Reparameterization::to_standardized(const Matrix& params) const {
  return whitened_ ? product(whitening_, params) : params;
}

Matrix Reparameterization::to_given(const Matrix& params) const {
  Matrix given = x_.to_given(to_standardized(params));
  null_.shorten(given, x_.first_slope());
  return given;
}

Matrix Reparameterization::from_given(const Matrix& params) const {
  Matrix working = x_.to_working(params);
  if (!space_.dropped.empty()) {
    working -= space_.null * Matrix(working(at(space_.dropped), kAll));
  }
  return whitened_ ? Matrix(unwhitening_ * working) : working;
}

}  // namespace lmfast
