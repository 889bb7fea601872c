// The fused pass of iterative fits: scores, loss, gradient and Hessian from one read of the data.
#pragma once

#include "lmfast/loss/loss.hpp"

namespace lmfast {

struct Derivatives {
  LossTotals totals;
  Matrix gradient;  // shaped like the parameters
  Matrix hessian;   // by the parameters in column order; empty unless asked for

  void operator+=(const Derivatives& other) {
    totals += other.totals;
    gradient += other.gradient;
    hessian += other.hessian;
  }
};

// The loss and the gradient are always in double precision.
Derivatives derivatives(const Design& design, const Loss& loss, const ConstMatrixRef& params,
                        std::optional<Precision> hessian = std::nullopt);

}  // namespace lmfast
