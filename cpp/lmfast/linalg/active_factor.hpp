// A Cholesky factor RᵀR = A[members, members] that gains or loses a member in O(size²). If A = CᵀC
// is given by C, it also keeps the Q of C[:, members] = Q·R, and loses only half as many digits.
#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

class ActiveFactor {
 public:
  ActiveFactor() = default;
  explicit ActiveFactor(Factor factor)
      : members_(std::move(factor.kept)), r_(std::move(factor.r)) {}

  [[nodiscard]] const Indices& members() const { return members_; }
  [[nodiscard]] Index size() const { return count_of(members_); }

  // R⁻ᵀ·v and R⁻¹·v
  [[nodiscard]] Vector forward(Vector v) const {
    substitute_forward(r_, v);
    return v;
  }
  [[nodiscard]] Vector backward(Vector v) const {
    substitute_backward(r_, v);
    return v;
  }

  [[nodiscard]] Vector solve(Vector b) const { return backward(forward(std::move(b))); }

  // Estimates the condition number, as Factor::inverse_norm() does.
  [[nodiscard]] double inverse_norm(const Vector& sizes) const {
    return estimate_inverse_norm(sizes, [&](Vector& v) { v = solve(std::move(v)); });
  }

  // A candidate column, split into its projection on the members and a remainder.
  struct Explained {
    Vector above;  // its entries of R above the diagonal
    double pivot;  // the square of its diagonal entry
    bool dependent;
    Vector rest;  // the remainder of its column of C
  };

  // Projects column j on the members, given A[members, j] and Aⱼⱼ.
  [[nodiscard]] Explained explain(Vector entries, double diagonal) const {
    Vector above = forward(std::move(entries));
    const double pivot = diagonal - above.squaredNorm();
    return {std::move(above), std::max(pivot, kMinPivot * diagonal), pivot <= kMinPivot * diagonal};
  }

  // Projects a column of C on the members, by Gram–Schmidt with reorthogonalisation.
  [[nodiscard]] Explained explain(Vector column) const {
    const double floor = square(1000 * kEpsilon) * column.squaredNorm();
    Vector above = Vector::Zero(size());
    for (Index k = 0; k < 2 * size(); ++k) {
      const double part = basis_[k % size()].dot(column);
      column -= part * basis_[k % size()];
      above[k % size()] += part;
    }
    const double pivot = column.squaredNorm();
    return {std::move(above), std::max(pivot, floor), pivot <= floor, std::move(column)};
  }

  void append(Index j, const Explained& column) {
    const Index last = size();
    if (last == r_.cols()) {
      Matrix larger((last * 3 / 2) + 8, (last * 3 / 2) + 8);
      larger.topLeftCorner(last, last) = r_;
      r_ = std::move(larger);
    }
    r_.col(last).head(last) = column.above;
    r_(last, last) = std::sqrt(column.pivot);
    if (column.rest.size() > 0) basis_.emplace_back(column.rest / r_(last, last));
    members_.push_back(j);
  }

  // Each later column moves left, and a Givens rotation clears its entry below the diagonal.
  void remove(Index place) {
    members_.erase(members_.begin() + place);
    Vector cosines(size());
    Vector sines(size());
    for (Index j = place; j < size(); ++j) {
      const auto source = r_.col(j + 1);
      auto column = r_.col(j);
      column.head(place) = source.head(place);
      double carried = source[place];
      for (Index i = place; i < j; ++i) {
        column[i] = (cosines[i] * carried) + (sines[i] * source[i + 1]);
        carried = (cosines[i] * source[i + 1]) - (sines[i] * carried);
      }
      column[j] = std::hypot(carried, source[j + 1]);
      cosines[j] = carried / column[j];
      sines[j] = source[j + 1] / column[j];
      if (basis_.empty()) continue;
      const Vector left = basis_[j];
      basis_[j] = (cosines[j] * left) + (sines[j] * basis_[j + 1]);
      basis_[j + 1] = (cosines[j] * basis_[j + 1]) - (sines[j] * left);
    }
    if (!basis_.empty()) basis_.pop_back();
  }

 private:
  Indices members_;
  Matrix r_;                   // in its top left corner
  std::vector<Vector> basis_;  // the columns of Q
};

}  // namespace lmfast
