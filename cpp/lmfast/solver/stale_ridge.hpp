// Along an elastic-net path the ridge changes at each step. A factor that was made with a slightly
// different one still serves, with corrections, until those would have paid for a new factor.
#pragma once

#include <utility>

#include "lmfast/linalg/active_factor.hpp"

namespace lmfast {

class StaleRidge {
 public:
  // A new factor has been made with this ridge.
  void reset(const Vector& ridge) {
    factored_ = ridge;
    corrections_ = 0;
  }

  void note_member(Index j, double ridge) { factored_[j] = ridge; }

  // How each member's ridge has changed since it joined the factor.
  [[nodiscard]] Vector changes(const ActiveFactor& factor, const Vector& ridge) const {
    return ridge(at(factor.members())) - factored_(at(factor.members()));
  }

  // Here and below, `norms` are those of the members' columns.
  [[nodiscard]] bool can_serve(const ActiveFactor& factor, const Vector& ridge,
                               const Vector& norms) {
    constexpr double kMaxContraction = 0.05;
    const Eigen::ArrayXd change = changes(factor, ridge).cwiseAbs();
    if (std::abs(factor.size() - size_when_estimated_) > factor.size() / 10) {
      sensitivity_ = factor.inverse_norm((change > 0).select(norms, 0));
      size_when_estimated_ = factor.size();
    }
    const double contraction = sensitivity_ * (change / norms.array().square()).maxCoeff();
    return contraction < kMaxContraction &&
           (contraction < 1e-3 || corrections_ < factor.size() / 15);
  }

  // Solves (F + Δ)·x = b by the series F⁻¹·Σ (−Δ·F⁻¹)ᵏ, where the factor is that of F and the ridge
  // has changed by Δ since. Returns an empty vector if the terms do not soon fall below `enough`.
  Vector solve(const ActiveFactor& factor, const Vector& ridge, const Vector& norms,
               const Vector& b, double enough) {
    const Vector change = changes(factor, ridge);
    Vector x = factor.solve(b);
    Vector term = x;
    for (double size = norms.cwiseProduct(term).norm(), rate = 1; size * rate > enough;
         ++corrections_) {
      term = factor.solve(-change.cwiseProduct(term));
      const double before = std::exchange(size, norms.cwiseProduct(term).norm());
      rate = size / before;
      if (!(rate < 0.5)) return {};
      x += term;
    }
    return x;
  }

 private:
  Vector factored_;        // the ridge that each member had when it joined the factor
  Index corrections_ = 0;  // solves that the stale ridge has cost since the factor was made
  // The condition number of the members that have a ridge, as it was at a recent size of the
  // factor.
  double sensitivity_ = kInfinity;
  Index size_when_estimated_ = 0;
};

}  // namespace lmfast
