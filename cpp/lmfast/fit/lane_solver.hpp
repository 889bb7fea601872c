// Least squares for as many small problems at once as a packet has lanes. It says which of them its
// Cholesky factor solves as well as promised, and leaves the others to the full solver.
#pragma once

#include "lmfast/base/simd.hpp"
#include "lmfast/fit/many_fits.hpp"

namespace lmfast {

class LaneSolver {
 public:
  using Packets = std::vector<simd::Packet>;

  LaneSolver(bool intercept, const Vector& epsilons);

  // Columns of [1, X, y], and entries in a triangle of their Gram matrix.
  [[nodiscard]] Index cols() const { return size_ + 1; }
  [[nodiscard]] Index entries() const { return place(0, cols()); }
  static constexpr Index place(Index i, Index j) { return (j * (j + 1) / 2) + i; }

  // The problems: the upper triangle of the Gram matrix of columns less `shifts`, and the number of
  // rows of positive weight. solve() overwrites the first.
  Packets gram;
  Packets shifts;
  simd::Packet rows{};

  void solve();

  // Writes one lane's result as fit k, or returns false if it is not good enough.
  [[nodiscard]] bool record(int lane, Index k, const ManyFits& out) const {
    if (sound_[lane] == 0) return false;
    for (Index j = 0; j < size_; ++j) {
      out.params[(k * size_) + j] = coef_[j][lane];
      out.errors[(k * size_) + j] = errors_[j][lane];
    }
    out.status[k] = constants_[lane] == 0 ? Status::ok : Status::collinear;
    for (Index j = 1; constants_[lane] > 0 && j < size_; ++j) {
      if (constant_[j][lane] == 0) continue;
      out.errors[(k * size_) + j] = kNaN;
      if (shifts[j][lane] != 0) out.errors[k * size_] = kNaN;
    }
    return true;
  }

 private:
  simd::Packet pin_constant_columns();

  bool intercept_;
  Index size_;
  Vector epsilons_;  // by parameter
  Packets squares_;
  Packets coef_;
  Packets errors_;
  Packets constant_;  // 1 for a constant column
  simd::Packet constants_{};
  simd::Packet sound_{};
};

}  // namespace lmfast
