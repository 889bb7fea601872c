// Fits for a falling sequence of penalties, and their cross-validation.
#pragma once

#include "lmfast/data/splits.hpp"
#include "lmfast/fit/report.hpp"
#include "lmfast/problem/penalty.hpp"

namespace lmfast {

struct Path {
  // If the unpenalised columns alone separate the classes, there is just one fit, which says so.
  std::vector<Fit> fits;
  // The held-out rows' weighted mean loss (squared error for least squares), penalties by splits.
  Matrix held_out_losses;
  Vector held_out_weights;
  bool splits_converged = true;
};

// Fits the problem with its penalty times each strength of the grid.
Path fit_path(const Problem& problem, PenaltyGrid& grid, const Splits& splits = {});

}  // namespace lmfast
