#include "lmfast/fit/lane_solver.hpp"

#include "lmfast/method/refinement.hpp"

namespace lmfast {

using simd::Packet;

LaneSolver::LaneSolver(const LaneModel& model)
    : model_(model),
      size_(model.epsilons.size()),
      squares_(cols()),
      ridge_(size_),
      coef_(size_),
      errors_(size_),
      pinned_(size_) {
  gram.resize(entries());
  shifts.resize(cols());
}

void LaneSolver::add_ridge() {
  for (Index j = 0; j < model_.ridge.size(); ++j) {
    ridge_[j] = simd::broadcast(model_.ridge[j]);
    if (model_.standardize && j > 0) {
      const Packet squares = gram[place(j, j)];
      const Packet centred = squares - (gram[place(0, j)] * gram[place(0, j)] / gram[0]);
      sound_ = centred > 1e-4 * squares ? sound_ : Packet{};
      ridge_[j] *= centred / gram[0];
    }
    gram[place(j, j)] += ridge_[j];
  }
}

// A column that is constant in a window, as a rare dummy often is, has only zeros about its shift.
// A 1 on the diagonal gives it the coefficient 0, which is the least norm. Dropped columns are
// cleared, and then held at zero in the same way.
void LaneSolver::pin_columns() {
  const auto entry = [&](Index i, Index j) -> Packet& {
    return gram[place(std::min(i, j), std::max(i, j))];
  };
  for (const Index j : model_.dropped) {
    for (Index i = 0; i <= size_; ++i) entry(i, j) = Packet{};
    shifts[j] = Packet{};
  }
  pins_ = Packet{};
  for (Index j = Index{model_.intercept}; j < size_; ++j) {
    pinned_[j] = entry(j, j) == 0 ? simd::broadcast(1.0) : Packet{};
    pins_ += pinned_[j];
  }
  if (simd::sum(pins_) == 0) return;
  pins_ = Packet{};
  for (Index j = Index{model_.intercept}; j < size_; ++j) {
    // A square can underflow to 0 when products do not, so the whole column must be 0.
    for (Index i = 0; i <= size_; ++i) pinned_[j] = entry(i, j) == 0 ? pinned_[j] : Packet{};
    entry(j, j) += pinned_[j];
    pins_ += pinned_[j];
  }
}

void LaneSolver::solve() {
  sound_ = simd::broadcast(1.0);
  add_ridge();
  pin_columns();
  // The loops are so short that it pays to know their lengths when compiling.
  simd::with_size<kAnySize>(size_, [&]<int Size>() { factor<Size>(); });
  if (simd::sum(pins_) > 0) blank_and_shorten();
}

void LaneSolver::blank_and_shorten() {
  const Packet unknown = simd::broadcast(kNaN);
  for (Index j = 0; j < size_; ++j) {
    errors_[j] = pinned_[j] == 0 ? errors_[j] : unknown;
    errors_[0] = pinned_[j] * shifts[j] == 0 ? errors_[0] : unknown;
  }
  // A constant column among the involved ones changes which solution is the shortest.
  const Indices& involved = model_.involved;
  Packet constants = simd::broadcast(-static_cast<double>(model_.dropped.size()));
  for (Index i = 0; i < count_of(involved); ++i) {
    constants += pinned_[involved[i]];
    squares_[i] = coef_[involved[i]];
  }
  sound_ = constants == 0 ? sound_ : Packet{};
  for (Index i = 0; i < count_of(involved); ++i) {
    Packet sum{};
    for (Index k = 0; k < count_of(involved); ++k) sum += model_.shortening(i, k) * squares_[k];
    coef_[involved[i]] = sum;
    errors_[involved[i]] = unknown;
  }
}

// After factor(), the diagonal holds D⁻¹, and the columns above it those of −U⁻¹.
void LaneSolver::invert() {
  inverse_.resize(place(0, size_));
  for (Index j = 0; j < size_; ++j) {
    for (Index i = 0; i <= j; ++i) {
      Packet sum = i == j ? gram[place(j, j)] : -gram[place(i, j)] * gram[place(j, j)];
      for (Index k = j + 1; k < size_; ++k)
        sum += gram[place(i, k)] * gram[place(k, k)] * gram[place(j, k)];
      inverse_[place(i, j)] = pinned_[j] == 0 ? sum : Packet{};
    }
  }
}

void LaneSolver::influences(int lane, Matrix& out) const {
  for (Index j = 0; j < size_; ++j) {
    for (Index i = 0; i <= j; ++i) out(i, j) = out(j, i) = inverse_[place(i, j)][lane];
    out(size_, j) = 0;
    out(j, size_) = -gram[place(j, size_)][lane];
  }
  out(size_, size_) = 1;
}

// A = Uᵀ·D·U for a unit triangle U, whose last column solves for y. Then A⁻¹ = U⁻¹·D⁻¹·U⁻ᵀ.
template <int Size>
void LaneSolver::factor() {
  const Index size = Size < kAnySize ? Size : size_;
  const bool penalized = model_.ridge.size() > 0;
  Packet* __restrict a = gram.data();
  Packet* __restrict squares = squares_.data();
  Packet* __restrict coef = coef_.data();
  Packet* __restrict variances = errors_.data();
  const Packet total = model_.intercept ? a[0] : Packet{};
  auto sound = rows > (penalized ? 1 : static_cast<double>(size));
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
    looseness += 32 * square(model_.epsilons[j]) * (squares[j] + (total * shifts[j] * shifts[j])) *
                 variances[j];
    terms += squares[j] * coef[j] * coef[j];
    constant -= shifts[j] * coef[j];
  }
  Packet unexplained = sse;  // The last pivot includes the penalty.
  for (Index j = 0; penalized && j < size; ++j) unexplained -= ridge_[j] * coef[j] * coef[j];
  if (model_.intercept) {
    coef[0] += constant;
    variances[0] = reach;
  }
  const Packet freedom =
      penalized ? rows - (model_.intercept ? 1 : 0) : rows + pins_ - static_cast<double>(size);
  const Packet variance = sse / freedom;
  const Packet magnitude = simd::sqrt(squares[size]) + simd::sqrt(terms);
  for (Index j = 0; j < size; ++j) {
    variances[j] *= variance;
    sound &= (variances[j] > 1e-300) & (variances[j] < 1e300);
    variances[j] = simd::sqrt(variances[j]);
  }
  sound &= (looseness < kRankMargin) & (kGramError * condition < kPromisedError) &
           keeps_sse(magnitude, sse) &
           keeps_coefficients(magnitude, penalized ? condition * condition : condition,
                              unexplained / freedom);
  sound_ = sound ? sound_ : Packet{};
}

}  // namespace lmfast
