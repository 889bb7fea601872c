#include "lmfast/linalg/tridiagonal.hpp"

#include <Eigen/Householder>

#include "lmfast/base/thread_pool.hpp"

namespace lmfast {

// Reflecting both sides by I − τ·v·vᵀ subtracts v·wᵀ + w·vᵀ, for w = τ·A·v − ½·τ²·(vᵀAv)·v. Eigen's
// Tridiagonalization takes the same steps, but could not be interrupted between them.
Tridiagonal::Tridiagonal(Matrix a)
    : reflectors_(std::move(a)), taus_(Vector::Zero(reflectors_.cols())), off_diagonal_(taus_) {
  for (Index k = 0; k + 1 < reflectors_.cols(); ++k) {
    const Index size = reflectors_.cols() - k - 1;
    auto v = reflectors_.col(k).tail(size);
    auto rest = reflectors_.bottomRightCorner(size, size);
    v.makeHouseholderInPlace(taus_[k], off_diagonal_[k]);
    v[0] = 1;
    Vector w = taus_[k] * (rest.selfadjointView<Eigen::Lower>() * v);
    w -= (taus_[k] * v.dot(w) / 2) * v;
    rest.selfadjointView<Eigen::Lower>().rankUpdate(v, w, -1);
    poll_for_cancellation();
  }
}

Vector Tridiagonal::solve(Vector b, double shift) const {
  const Index size = b.size();
  const auto reflect = [&](Index k) {
    const auto v = reflectors_.col(k).tail(size - k - 1);
    b.tail(v.size()) -= (taus_[k] * v.dot(b.tail(v.size()))) * v;
  };
  for (Index k = 0; k + 1 < size; ++k) reflect(k);
  Vector pivots = reflectors_.diagonal().array() + shift;
  for (Index k = 1; k < size; ++k) {
    const double multiple = off_diagonal_[k - 1] / pivots[k - 1];
    pivots[k] -= multiple * off_diagonal_[k - 1];
    b[k] -= multiple * b[k - 1];
  }
  for (Index k = size - 1; k >= 0; --k)
    b[k] = (b[k] - (k + 1 < size ? off_diagonal_[k] * b[k + 1] : 0)) / pivots[k];
  for (Index k = size - 2; k >= 0; --k) reflect(k);
  return b;
}

}  // namespace lmfast
