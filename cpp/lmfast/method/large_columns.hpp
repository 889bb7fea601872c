// The few columns of a wide sparse design that can be large and nearly dependent, as two timestamps
// are. No diagonal preconditioner copes with those, so they are treated exactly.
#pragma once

#include "lmfast/problem/regressors.hpp"

namespace lmfast {

// Where such columns cancel, their rounding would blur every score. A ridge does not change when
// the coefficients are rotated, so those columns are rotated, once, to ones that do not cancel.
class LargeColumns : Uncopyable {
 public:
  explicit LargeColumns(const Regressors& x);

  // The indices of their parameters, in rising order, with the intercept among them.
  [[nodiscard]] const Indices& indices() const { return indices_; }

  // The whole design after the rotation, and its ridge.
  [[nodiscard]] const Standardized& columns() const { return columns_; }
  [[nodiscard]] const Vector& ridge() const { return ridge_; }

  // These convert parameters for x to those for columns(), and back.
  [[nodiscard]] Matrix rotate(Matrix params) const;
  [[nodiscard]] Matrix unrotate(Matrix params) const;

 private:
  void replace_columns(Index first_slope);

  Indices indices_;
  Standardized columns_;
  Vector ridge_;

  Indices rotated_;
  Matrix forward_;
  Matrix backward_;
  Matrix values_;  // of the rotated columns
  SparseStorage others_;
  std::optional<Table> table_;
};

}  // namespace lmfast
