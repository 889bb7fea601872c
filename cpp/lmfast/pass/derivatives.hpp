// The fused pass of iterative fits: scores, loss, gradient and curvature from one read of the data.
#pragma once

#include "lmfast/family/classifier.hpp"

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
  static auto members(auto& self) { return std::tie(self.totals, self.gradient, self.hessian); }
};

// The loss and the gradient are always in double precision.
Derivatives derivatives(const Design& design, const Loss& loss, const ConstMatrixRef& params,
                        Curvature curvature = Curvature::none,
                        Precision precision = Precision::float64);

// Returns the extra cost of curvature, counted in plain passes. `factoring` is in multiply-adds.
double curvature_cost(const Design& design, const Loss& loss, Curvature curvature,
                      Precision precision, double factoring);

struct RowDerivatives {
  LossTotals totals;
  Matrix by_score;
  Matrix roots;
};

RowDerivatives row_derivatives(const Design& design, const Loss& loss, const Matrix& params,
                               Curvature curvature);

// The loss of each of several models, whose parameters stand side by side.
Vector losses_at(const Design& design, const Loss& loss, const Matrix& params);

// Raises the intercept, which comes first, for as long as the family needs larger scores.
Matrix raised_into_domain(const Design& design, const Family& family, Matrix params);

// Pearson's χ² = Σ w·(y − μ)² / variance(μ) for a loss with one score, in working weights.
double pearson_statistic(const Design& design, const Loss& loss, const Matrix& params);

Matrix misses(const Design& design, const Classifier& family, const Matrix& params);

}  // namespace lmfast
