#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

// Solves with one factor again and again, for several right-hand sides each time. It keeps the
// reversed copy of the factor that Factor::solve_many() would make for each call.
class RepeatedSolver {
 public:
  explicit RepeatedSolver(Factor factor);

  Matrix operator()(const ConstMatrixRef& b) const;

 private:
  Factor factor_;
  Matrix reversed_;
};

}  // namespace lmfast
