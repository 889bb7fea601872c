// Factors of covariances within classes, singular ones included.
#pragma once

#include "lmfast/generative/class_gaussians.hpp"
#include "lmfast/inference/information.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/rank_revealing_factor.hpp"

namespace lmfast {

// Below, a covariance is `kept_share` of the rows' own, plus `ridge` on the diagonal.

// The inverse of a singular covariance as shrinkage falls to 0: the pseudo-inverse, and a huge
// multiple of the projection on the null space, along which nothing varies within classes.
// Combinations that are null only for want of rows are no evidence, and get no such multiple.
// The pseudo-inverse is then that of the standardised columns, so that units cannot matter.
class PooledInverse {
 public:
  PooledInverse(const ClassGaussians& classes, const Matrix& covariance, const Vector& ridge,
                double kept_share)
      : scale_(classes.scale),
        units_(scale_),
        size_(classes.totals.sum() / std::max(kept_share, kEpsilon)) {
    const Vector& epsilons = classes.epsilons;
    const Matrix stored = (classes.variances.array() > 0).select(classes.rounding.cwiseAbs2(), 0);
    const Vector noise = (stored * classes.totals / classes.totals.sum()).cwiseSqrt();
    RankRevealingFactor space;
    classes.with_residuals(-1, [&](const Design& rows, const Weights& weights) {
      space = analyze_columns(rows, weights, size_ * covariance, size_ * ridge,
                              {epsilons, noise.cwiseQuotient(epsilons)}, kCovarianceLimit);
    });
    factor_ = std::move(space.factor);
    if (space.dropped.empty()) return;

    // A single column has its own floor, so that it decides in any units. Combinations share one.
    const Eigen::Array<bool, Eigen::Dynamic, 1> single =
        covariance.diagonal().array() == 0 && classes.floors.array() > 0;
    column_gains_ = single.select(classes.floors.cwiseInverse(), 0);
    Indices combined = indices_where(
        space.null.cols(), [&](Index k) { return covariance.diagonal()[space.dropped[k]] != 0; });
    if (for_want_of_rows(classes, count_of(combined))) {
      combined.clear();
      const Eigen::ArrayXd deviations = covariance.diagonal().cwiseSqrt();
      units_ = (deviations > 0).select(deviations, 1);
    }
    null_ = {units_.asDiagonal() * space.null, units_.asDiagonal() * space.null_errors};
    combinations_ = null_.vectors(kAll, at(combined));
    projector_ = cholesky(combinations_.transpose() * combinations_);
    const Matrix differences = classes.differences(0);
    const Vector sizes =
        covariance.diagonal().cwiseSqrt() + differences.cwiseAbs().rowwise().maxCoeff();
    const Vector error =
        (1e-10 * sizes) +
        (4 * (classes.rounding.rowwise().maxCoeff() + epsilons.cwiseProduct(sizes)));
    position_noise_ = Matrix(space.null(kAll, at(combined))).cwiseAbs().transpose() * error;
    const Matrix projected = project(scale_.cwiseInverse().asDiagonal() * differences);
    if (!projected.isZero(0)) root_gain_ = 1 / (std::sqrt(kVarianceFloor) * projected.stableNorm());
  }

  [[nodiscard]] Index rank() const {
    return factor_.rank() + (column_gains_.array() > 0).count() + Index{root_gain_ > 0};
  }

  Matrix operator()(const Matrix& differences) const {
    const Vector to_units = scale_.cwiseQuotient(units_);
    Matrix slopes = to_units.asDiagonal() * differences;
    null_.shorten(slopes, 0);
    slopes = units_.asDiagonal() * factor_.solve_many(units_.asDiagonal() * slopes);
    null_.shorten(slopes, 0);
    slopes = size_ * to_units.asDiagonal() * slopes;
    if (null_.vectors.size() == 0) return slopes;
    slopes += scale_.asDiagonal() *
              Matrix(column_gains_.asDiagonal() * (scale_.asDiagonal() * differences));
    return slopes + (root_gain_ * Matrix(root_gain_ * project(differences)));
  }

 private:
  // n rows in K classes span at most n − K directions. Repeated rows, as a bootstrap sample has,
  // span fewer: that shows as many null directions and few distinct rows to spare.
  [[nodiscard]] bool for_want_of_rows(const ClassGaussians& classes, Index nulls) const {
    const Index rows = classes.weights.positive;
    const Index needed = factor_.rank() + classes.totals.size();
    if (rows < needed + nulls) return true;
    return nulls > classes.totals.size() && !classes.more_distinct_rows_than(2 * needed);
  }

  [[nodiscard]] Matrix project(const Matrix& differences) const {
    const Eigen::ArrayXXd positions = combinations_.transpose() * differences;
    const Matrix real = (positions.abs() > position_noise_.array().replicate(1, positions.cols()))
                            .select(positions, 0);
    return combinations_ * projector_.solve_many(real);
  }

  Vector scale_;
  Vector units_;  // the pseudo-inverse minimises the norm of the scaled slopes times these
  double size_;   // the factor is that of the covariance times this
  Factor factor_;
  NullSpace null_;
  Vector column_gains_;
  Matrix combinations_;
  Factor projector_;
  Vector position_noise_;
  double root_gain_ = 0;
};

// The triangular factor of class k's covariance, and the columns that the earlier ones explain.
struct ClassTriangle {
  ClassTriangle(const ClassGaussians& classes, Index k, const Matrix& covariance,
                const Vector& ridge, double kept_share)
      : r(Matrix::Zero(classes.cols(), classes.cols())) {
    const Vector deviations = covariance.diagonal().cwiseSqrt();
    const Vector budgets = (4 * classes.rounding.col(k)) +
                           (deviations.array() * ((4 * classes.epsilons.array()) + 1e-11)).matrix();
    const Factor factor =
        cholesky(covariance, (kMinPivot * covariance.diagonal()).cwiseMax(budgets.cwiseAbs2()));
    if (factor.rank() == (deviations.array() > 0).count() &&
        factor.inverse_norm(deviations) < kCovarianceLimit) {
      r(at(factor.kept), at(factor.kept)) = factor.r;
      return;
    }
    classes.with_residuals(k, [&](const Design& rows, const Weights& weights) {
      r = triangular_factor(rows, weights) * std::sqrt(kept_share / weights.total());
    });
    append_rows(r, Matrix(ridge.cwiseSqrt().asDiagonal()));
    for (Index j = 0; j < r.cols(); ++j) {
      if (deviations[j] > 0 && std::abs(r(j, j)) <= budgets[j]) explained.push_back(j);
    }
  }

  Matrix r;
  Indices explained;
};

}  // namespace lmfast
