#include "lmfast/linalg/tridiagonal.hpp"

#include "lmfast/base/thread_pool.hpp"

namespace lmfast {

// Reflecting both sides by I − v·vᵀ subtracts v·wᵀ + w·vᵀ, for w = A·v − ½·(vᵀAv)·v.
Tridiagonal::Tridiagonal(Matrix a) : reflectors_(std::move(a)), off_diagonal_(reflectors_.cols()) {
  for (Index k = 0; k + 1 < reflectors_.cols(); ++k) {
    const Index size = reflectors_.cols() - k - 1;
    auto v = reflectors_.col(k).tail(size);
    auto rest = reflectors_.bottomRightCorner(size, size);
    const double norm = std::copysign(v.norm(), v[0]);
    off_diagonal_[k] = -norm;
    if (norm == 0) continue;
    v[0] += norm;
    v /= std::sqrt(norm * v[0]);
    Vector w = Vector::Zero(size);
    for (Index j = 0; j < size; ++j) {
      w[j] += rest.col(j).tail(size - j).dot(v.tail(size - j));
      w.tail(size - j - 1) += v[j] * rest.col(j).tail(size - j - 1);
    }
    w -= (v.dot(w) / 2) * v;
    for (Index j = 0; j < size; ++j)
      rest.col(j).tail(size - j) -= (w[j] * v.tail(size - j)) + (v[j] * w.tail(size - j));
    poll_for_cancellation();
  }
}

void Tridiagonal::reflect(Index k, Vector& x) const {
  const Index size = x.size() - k - 1;
  const auto v = reflectors_.col(k).tail(size);
  x.tail(size) -= v.dot(x.tail(size)) * v;
}

Vector Tridiagonal::solve(Vector b, double shift) const {
  const Index size = b.size();
  for (Index k = 0; k + 1 < size; ++k) reflect(k, b);
  Vector pivots = reflectors_.diagonal().array() + shift;
  for (Index k = 1; k < size; ++k) {
    const double multiple = off_diagonal_[k - 1] / pivots[k - 1];
    pivots[k] -= multiple * off_diagonal_[k - 1];
    b[k] -= multiple * b[k - 1];
  }
  for (Index k = size - 1; k >= 0; --k)
    b[k] = (b[k] - (k + 1 < size ? off_diagonal_[k] * b[k + 1] : 0)) / pivots[k];
  for (Index k = size - 2; k >= 0; --k) reflect(k, b);
  return b;
}

}  // namespace lmfast
