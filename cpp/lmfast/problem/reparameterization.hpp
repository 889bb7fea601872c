// The coordinates that an iterative fit runs in: standardised columns, less the dependent ones, and
// whitened if they are too ill-conditioned for a Hessian to resolve.
#pragma once

#include "lmfast/problem/rank_revealing_factor.hpp"
#include "lmfast/problem/ridge.hpp"

namespace lmfast {

class Reparameterization {
 public:
  // A sample of rows that has full rank proves that all rows have, so most fits never pay for a
  // Gram matrix. `thorough` takes it regardless, which also finds values that are not finite.
  Reparameterization(Regressors& x, bool thorough);

  [[nodiscard]] const Design& design() const {
    if (copy_) return copy_->design();
    return whitened_ ? static_cast<const Design&>(*whitened_) : standardized_;
  }
  [[nodiscard]] const Regressors& regressors() const { return x_; }
  [[nodiscard]] const Ridge& ridge() const { return ridge_; }
  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] Indices aliased() const {
    return rank_ < x_.size() ? null_.involved(x_.first_slope()) : Indices{};
  }

  // The factor of the standardised columns. If a sample was enough, it is empty and has full rank.
  [[nodiscard]] const RankRevealingFactor& space() const { return space_; }

  // Whether the columns' variances alone make a good preconditioner.
  [[nodiscard]] bool nearly_uncorrelated() const { return nearly_uncorrelated_; }

  // Whether a sample of rows was enough to prove full rank.
  [[nodiscard]] bool sampled() const { return sampled_; }

  // About Σ w·z² for each column of design().
  [[nodiscard]] const Vector& squares() const { return squares_; }

  // The columns before whitening. Dropped ones are zero, and held at zero by pins().
  [[nodiscard]] const Design& standardized() const { return standardized_; }
  [[nodiscard]] const Vector& pins() const { return pins_; }

  // A bound on the rounding that whitening leaves in each column of design(), or empty.
  [[nodiscard]] Vector whitening_noise() const {
    return 4 * kEpsilon * whitening_.cwiseAbs().colwise().sum();
  }

  // These convert parameters and keep their scores. to_given() picks those of least norm.
  [[nodiscard]] Matrix to_standardized(const Matrix& params) const;
  [[nodiscard]] Matrix to_given(const Matrix& params) const;
  [[nodiscard]] Matrix from_given(const Matrix& params) const;

 private:
  bool accept_sample(Regressors& x);
  void adopt_coordinates();
  void analyze_all(Regressors& x);
  void note_conditioning(const Matrix& gram, double condition, Index sampled_rows);
  [[nodiscard]] Matrix penalty_root() const;
  void whiten(const Factor& factor);

  const Regressors& x_;
  Standardized masked_;
  InputDesign standardized_;
  Matrix whitening_;  // standardised parameters = whitening_ · parameters
  Matrix unwhitening_;
  std::optional<TransformedDesign> whitened_;
  std::optional<PackedCopy> copy_;  // of either, if it is small
  Ridge ridge_;
  Vector pins_;
  Vector squares_;
  Index rank_;
  bool sampled_ = false;
  bool nearly_uncorrelated_ = false;
  RankRevealingFactor space_;
  NullSpace null_;
};

}  // namespace lmfast
