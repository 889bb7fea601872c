// The fused pass behind covariances: the exact Hessian, and the "meat" Σ gᵢ·gᵢᵀ of the rows' or the
// clusters' contributions gᵢ to the gradient.
#pragma once

#include "lmfast/data/clusters.hpp"
#include "lmfast/family/loss.hpp"

namespace lmfast {

struct MeatRecipe {
  const Clusters* clusters = nullptr;
  // Each row's contribution is divided by (1 − leverage) to this power. Leverages need `root`,
  // where H⁻¹ = root·rootᵀ.
  double leverage_power = 0;
  const Matrix* root = nullptr;
  bool triangular = false;  // give R from a QR of the contributions, where RᵀR is the meat
  // Rows this near each other may be correlated. Those without weight are not counted.
  Index lags = 0;
  const Weights* weights = nullptr;

  static auto members(auto& self) {
    return std::tie(self.clusters, self.leverage_power, self.root, self.triangular, self.lags,
                    self.weights);
  }
};

struct Meat {
  Matrix sum;
  bool triangular = false;  // as it is with lags or few clusters, even if that was not asked for
  Index clusters = 0;
};

struct SandwichSums {
  LossTotals totals;
  Matrix hessian;
  Meat meat;
};

// Derivatives are with respect to the coefficients of Z·whitening, or of Z if `whitening` is empty.
SandwichSums sandwich(const Design& design, const Loss& loss, const Matrix& params,
                      const Matrix& whitening, Curvature curvature,
                      const MeatRecipe* meat = nullptr);

Matrix block_diagonal(const Matrix& block, Index count);

}  // namespace lmfast
