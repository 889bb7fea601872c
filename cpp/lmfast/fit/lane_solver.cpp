#include "lmfast/fit/lane_solver.hpp"

#include "lmfast/method/normal_equations.hpp"

namespace lmfast {

using simd::Packet;

LaneSolver::LaneSolver(bool intercept, const Vector& epsilons)
    : intercept_(intercept),
      size_(Index{intercept} + epsilons.size()),
      epsilons_(Vector::Zero(size_)),
      squares_(cols()),
      coef_(size_),
      errors_(size_),
      constant_(size_) {
  gram.resize(entries());
  shifts.resize(cols());
  epsilons_.tail(epsilons.size()) = epsilons;
}

// A column that is constant in a window, as a rare dummy often is, has only zeros about its shift.
// A 1 on the diagonal gives it the coefficient 0, which is the least norm. Returns their number.
Packet LaneSolver::pin_constant_columns() {
  Packet count{};
  for (Index j = 1; intercept_ && j < size_; ++j) {
    constant_[j] = gram[place(j, j)] == 0 ? simd::broadcast(1.0) : Packet{};
    count += constant_[j];
  }
  if (simd::sum(count) == 0) return count;
  count = Packet{};
  for (Index j = 1; j < size_; ++j) {
    // A square can underflow to 0 when products do not, so the whole column must be 0.
    for (Index i = 0; i <= size_; ++i)
      constant_[j] = gram[place(std::min(i, j), std::max(i, j))] == 0 ? constant_[j] : Packet{};
    gram[place(j, j)] += constant_[j];
    count += constant_[j];
  }
  return count;
}

// A = Uᵀ·D·U for a unit triangle U, whose last column solves for y. Then A⁻¹ = U⁻¹·D⁻¹·U⁻ᵀ.
void LaneSolver::solve() {
  const Index size = size_;
  constants_ = pin_constant_columns();
  Packet* __restrict a = gram.data();
  Packet* __restrict squares = squares_.data();
  Packet* __restrict coef = coef_.data();
  Packet* __restrict variances = errors_.data();
  const Packet total = intercept_ ? a[0] : Packet{};
  auto sound = rows > static_cast<double>(size);
  for (Index j = 0; j <= size; ++j) {
    squares[j] = a[place(j, j)];
    sound &= (squares[j] > 1e-200) & (squares[j] < 1e200);
  }

  // The diagonal comes to hold D⁻¹, and the rest U. `coef` holds row k of D·U meanwhile.
  for (Index k = 0; k < size; ++k) {
    sound &= a[place(k, k)] > kMinPivot * squares[k];
    const Packet inverse = a[place(k, k)] = 1.0 / a[place(k, k)];
    for (Index j = k + 1; j <= size; ++j) {
      Packet* column = a + place(0, j);
      coef[j - 1] = -column[k];
      const Packet factor = column[k] *= inverse;
      for (Index i = k + 1; i <= j; ++i)
        column[i] = simd::multiply_add(coef[i - 1], factor, column[i]);
    }
  }
  const Packet sse = a[place(size, size)];

  // Each column becomes that of −U⁻¹, which for the last is the coefficients. `reach` is the
  // variance of the intercept of the unshifted data.
  Packet reach = a[0];
  for (Index j = 0; j <= size; ++j) {
    Packet* column = a + place(0, j);
    for (Index k = 1; k < j; ++k) {
      const Packet factor = -column[k];
      for (Index i = 0; i < k; ++i)
        column[i] = simd::multiply_add(a[place(i, k)], factor, column[i]);
    }
    if (j == size) break;
    Packet origin = shifts[j];
    variances[j] = column[j];
    for (Index i = 0; i < j; ++i) {
      variances[i] = simd::multiply_add(column[i] * column[j], column[i], variances[i]);
      origin += i > 0 ? -shifts[i] * column[i] : column[i];
    }
    if (j > 0) reach += origin * column[j] * origin;
  }

  // The trace of the equilibrated inverse bounds the condition number, and likewise the rank rule.
  Packet condition{};
  Packet looseness{};
  Packet terms{};
  Packet constant = shifts[size];
  for (Index j = 0; j < size; ++j) {
    coef[j] = a[place(j, size)];
    condition += squares[j] * variances[j];
    looseness +=
        32 * square(epsilons_[j]) * (squares[j] + (total * shifts[j] * shifts[j])) * variances[j];
    terms += squares[j] * coef[j] * coef[j];
    constant -= shifts[j] * coef[j];
  }
  if (intercept_) {
    coef[0] += constant;
    variances[0] = reach;
  }
  const Packet variance = sse / (rows + constants_ - static_cast<double>(size));
  const Packet magnitude = simd::sqrt(squares[size]) + simd::sqrt(terms);
  for (Index j = 0; j < size; ++j) {
    variances[j] *= variance;
    sound &= (variances[j] > 1e-300) & (variances[j] < 1e300);
    variances[j] = simd::sqrt(variances[j]);
  }
  sound &= (looseness < kRankMargin) & (kGramError * condition < kPromisedError) &
           keeps_sse(magnitude, sse) & keeps_coefficients(magnitude, condition, variance);
  sound_ = sound ? simd::broadcast(1.0) : Packet{};
}

}  // namespace lmfast
