// The within transformation: X and y less their least-squares fits by the effects. A regression on
// what is left has the slopes and the residuals of one with every indicator (Frisch and Waugh,
// 1933; Lovell, 1963).
#pragma once

#include "lmfast/effects/level_solver.hpp"

namespace lmfast {

// Columns in working coordinates, and their root mean squares there.
struct SizedColumns {
  Standardized columns;
  Vector spreads;
};

class Within : Uncopyable {
 public:
  // It keeps references to the first two.
  Within(const Factors& factors, LevelSolver& solver, SizedColumns x);

  // Transforms X and y under these weights, which the solver must have been given. The relative
  // error is `tolerance`, or that of rounding wherever the rank could depend on it. Each call
  // starts from the last one's fits to X.
  void transform(const SizedColumns& y, const Weights& weights, double tolerance);

  // Has the next call start from y ≈ X·slopes + effects, for one y with no shift or scale.
  void expect(const Vector& slopes, const Vector& effects);

  // These are in the given units. A column of X that the effects explain is 0, and the epsilons of
  // the others allow for the rounding of all that was taken from them.
  [[nodiscard]] ArrayView x() const;
  [[nodiscard]] ArrayView y() const { return values_.view().middle_columns(cols(), targets_); }

  // The effects that go with these slopes: a row for each target, and a column for each level.
  [[nodiscard]] Matrix effects(const Matrix& slopes) const;

  // The fits to X by the effects, in the same form.
  [[nodiscard]] Matrix x_effects() const;

  // How far each column of X may be from exact, as a root mean square.
  [[nodiscard]] const Vector& errors() const { return errors_; }

 private:
  [[nodiscard]] Index cols() const { return x_.columns.values.cols; }
  [[nodiscard]] Matrix in_given_units(const Matrix& combinations) const;

  const Factors& factors_;
  LevelSolver& solver_;
  SizedColumns x_;
  Index targets_ = 0;
  Standardizer coordinates_;  // of X and then y
  Matrix fits_;  // a column for each level and a spare one, in working coordinates and whole Quads
  RowValues values_;
  Vector epsilons_;
  Vector errors_;
};

// X·slopes plus each row's effects, where `params` lists the slopes and then the effects.
Matrix scores_with_effects(const ArrayView& x, const Factors& factors, const Matrix& params);

}  // namespace lmfast
