#pragma once

#include <memory>

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/product.hpp"
#include "lmfast/linalg/tridiagonal.hpp"
#include "lmfast/solver/quadratic.hpp"

namespace lmfast {

// (A + l2·D)⁻¹ for every l2. The unpenalised parameters are eliminated, and the rest are scaled so
// that D is the identity.
class RidgeInverses {
 public:
  RidgeInverses(const Matrix& moments, const ElasticNet& unit) : ridge_(unit.ridge) {
    for (Index j = 0; j < ridge_.size(); ++j) {
      if (unit.l1[j] == 0) (ridge_[j] > 0 ? penalized_ : free_).push_back(j);
    }
    std::ranges::sort(penalized_, {},
                      [&](Index j) { return std::pair(-moments(j, j) / ridge_[j], j); });
    free_factor_ = cholesky(moments(at(free_), at(free_)));
    const Matrix cross = moments(at(free_), at(penalized_));
    explained_ = free_factor_.solve_many(cross);
    scales_ = Vector(ridge_(at(penalized_))).cwiseSqrt().cwiseInverse();
    Matrix rest = moments(at(penalized_), at(penalized_));
    rest -= cross.transpose() * explained_;
    rest_ = std::make_unique<Tridiagonal>(scales_.asDiagonal() * rest * scales_.asDiagonal());
  }

  [[nodiscard]] bool identified() const { return free_factor_.rank() == count_of(free_); }

  [[nodiscard]] Vector solve(const Vector& b, double l2) const {
    const Vector for_free = b(at(free_));
    const Vector reduced = Vector(b(at(penalized_))) - (explained_.transpose() * for_free);
    const Vector slopes = scales_.cwiseProduct(rest_->solve(scales_.cwiseProduct(reduced), l2));
    Vector x = Vector::Zero(b.size());
    x(at(penalized_)) = slopes;
    x(at(free_)) = Vector(free_factor_.solve(for_free) - (explained_ * slopes));
    return x;
  }

  // The inverse is that of the unpenalised block plus B·(T + l2·I)⁻¹·Bᵀ, for B = basis() and T =
  // tridiagonal().
  [[nodiscard]] const Tridiagonal& tridiagonal() const { return *rest_; }
  [[nodiscard]] Matrix basis() const {
    const Matrix slopes = scales_.asDiagonal() * rest_->q();
    Matrix all = Matrix::Zero(ridge_.size(), slopes.cols());
    all(at(penalized_), kAll) = slopes;
    all(at(free_), kAll) = -product(explained_, slopes);
    return all;
  }

 private:
  Vector ridge_;
  Indices free_;
  Indices penalized_;
  Factor free_factor_;
  Matrix explained_;  // the penalised columns' regression on the free ones
  Vector scales_;
  std::unique_ptr<Tridiagonal> rest_;
};

}  // namespace lmfast
