// What the small fits of one problem have in common, for LaneSolver.
#pragma once

#include "lmfast/problem/problem.hpp"

namespace lmfast {

// Each vector has an entry for each parameter.
struct LaneModel {
  // `column_epsilons` are those of X, as a fit to all its rows would judge them.
  LaneModel(const Problem& whole, const Vector& column_epsilons);

  bool intercept;
  Vector epsilons;
  Vector ridge;  // for the working weights; empty without a penalty
  bool standardize;

  // A dependency that every row obeys is the same in every fit, so it is found just once. Each fit
  // leaves out the `dropped` parameters, and `shortening` then takes the `involved` ones to the
  // solution of least norm.
  Indices dropped;
  Indices involved;
  Matrix shortening;

 private:
  void find_shared_dependencies(const Problem& whole);
};

}  // namespace lmfast
