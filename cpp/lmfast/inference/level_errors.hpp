// The errors of a fit in which one factor of X was eliminated. Nothing here has an entry for each
// pair of levels, unless that is what was asked for.
#pragma once

#include "lmfast/data/factors.hpp"
#include "lmfast/inference/covariance.hpp"

namespace lmfast {

// It answers the questions of covariance.hpp, for a covariance that has `levels`.
class LevelErrors {
 public:
  explicit LevelErrors(const Covariance& covariance);

  [[nodiscard]] Vector standard_errors() const;
  [[nodiscard]] Matrix matrix() const { return matrix(first_indices(size_), true); }
  [[nodiscard]] Vector score_errors(const ArrayView& x) const;
  [[nodiscard]] Vector unit_leverages(const ArrayView& x) const;
  [[nodiscard]] double wald(const Matrix& contrasts, const Vector& gaps) const;

  // Changes to all the parameters that move no score, and the errors of their entries.
  [[nodiscard]] std::pair<Matrix, Matrix> null_vectors() const;
  [[nodiscard]] Eigen::ArrayXX<bool> involved() const { return null_vectors().first.array() != 0; }

 private:
  // Each of these is a combination of the slopes, plus the μ of one level, less that of another.
  struct Combinations {
    Matrix slopes;  // a column for each, in working coordinates
    Indices added;
    Indices subtracted;
  };

  [[nodiscard]] Combinations of_parameters(const Indices& parameters) const;
  [[nodiscard]] Combinations of_rows(const ArrayView& x, RowRange rows) const;
  [[nodiscard]] Matrix null_bounds(const Combinations& wanted) const;
  [[nodiscard]] Eigen::ArrayX<bool> unknown(const Combinations& wanted) const;
  [[nodiscard]] Matrix cross_of(const Combinations& wanted) const;
  [[nodiscard]] Matrix sandwiched(const Matrix& white) const;
  [[nodiscard]] Vector errors(const Combinations& wanted, const Vector& with_first) const;
  [[nodiscard]] Matrix among_levels(const Indices& places, Index count) const;
  [[nodiscard]] Matrix matrix(const Indices& parameters, bool blanked) const;
  [[nodiscard]] Vector by_row(const ArrayView& x, const auto& find) const;

  const Covariance& covariance_;
  const LevelCovariance& levels_;
  Index indicators_;  // the factor's columns in X
  Index size_;        // the number of parameters
};

}  // namespace lmfast
