// Fits a problem that has effects. Least squares is one fit to the within transformation. Any other
// family takes Newton's steps, each of which is such a fit under the rows' curvatures.
#pragma once

#include "lmfast/effects/within.hpp"
#include "lmfast/fit/report.hpp"

namespace lmfast {

class Effects : Uncopyable {
 public:
  Effects(Factors given, const Cells& cells, bool weighted)
      : factors(std::move(given)), solver(cells, weighted) {}

  const Factors factors;
  LevelSolver solver;
  // For one factor whose indicators were columns of X, this asks for the errors of its levels.
  bool keeps_terms = false;
};

// If the rows seem to be separated, the result says so, and has a direction that moves just those
// rows, each by more than kLeastMove. The caller must confirm it.
Fit fit_absorbed(const Problem& problem, const SolverOptions& options);
inline constexpr double kLeastMove = 1e-3;

// The same for any family but least squares, before it is reported.
Solution solve_absorbed(const Problem& problem, const NullModel& null,
                        const SolverOptions& options);

// The score of each row without its offset, whether or not the problem has effects.
RowValues fitted_scores(const Problem& problem, const Matrix& params);

}  // namespace lmfast
