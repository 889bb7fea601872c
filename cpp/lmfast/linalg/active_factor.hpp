// A Cholesky factor RᵀR = A[members, members] that gains or loses a member in O(size²).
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

  // `above` is forward(A[members, j]), and `pivot` is Aⱼⱼ − ‖above‖².
  void append(Index j, const Vector& above, double pivot) {
    const Index last = size();
    if (last == r_.cols()) {
      Matrix larger((last * 3 / 2) + 8, (last * 3 / 2) + 8);
      larger.topLeftCorner(last, last) = r_;
      r_ = std::move(larger);
    }
    r_.col(last).head(last) = above;
    r_(last, last) = std::sqrt(pivot);
    members_.push_back(j);
  }

  // Each later column moves left, and a rotation clears the entry that it brings below the
  // diagonal.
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
    }
  }

 private:
  Indices members_;
  Matrix r_;  // in its top left corner
};

}  // namespace lmfast
