// The fused pass of iterative fits: scores, loss, gradient and curvature from one read of the data.
#pragma once

#include "lmfast/loss/smooth_loss.hpp"

namespace lmfast {

struct Derivatives {
  LossTotals totals;
  Matrix gradient;  // shaped like the parameters
  Matrix hessian;   // for Curvature::by_class, each class's block, side by side

  void operator+=(const Derivatives& other) {
    totals += other.totals;
    gradient += other.gradient;
    hessian += other.hessian;
  }
};

// The loss and the gradient are always in double precision.
Derivatives derivatives(const Design& design, const SmoothLoss& loss, const ConstMatrixRef& params,
                        Curvature curvature = Curvature::none,
                        Precision precision = Precision::float64);

}  // namespace lmfast
