// The logistic function and its logarithm, exact in both tails: all come from e^−|z| ≤ 1.
#pragma once

#include "lmfast/base/elementary.hpp"

namespace lmfast {

class Sigmoid {
 public:
  using Packet = simd::Packet;

  static Packet odds_of(Packet z) { return simd::exp_nonpositive(-simd::abs(z)); }

  Sigmoid(Packet z, Packet odds) : z_(z), odds_(odds), likely_(1.0 / (1.0 + odds)) {}
  explicit Sigmoid(Packet z) : Sigmoid(z, odds_of(z)) {}

  [[nodiscard]] Packet event() const { return z_ < 0 ? odds_ * likely_ : likely_; }     // σ(z)
  [[nodiscard]] Packet no_event() const { return z_ < 0 ? likely_ : odds_ * likely_; }  // σ(−z)
  [[nodiscard]] Packet variance() const { return odds_ * likely_ * likely_; }

  // log(1 + e^±z) = max(±z, 0) + excess(), and excess() = log(1 + odds()).
  [[nodiscard]] Packet odds() const { return odds_; }
  [[nodiscard]] Packet excess() const { return simd::log1p(odds_); }
  [[nodiscard]] Packet log_event() const { return simd::min(z_, Packet{}) - excess(); }
  [[nodiscard]] Packet log_no_event() const { return simd::min(-z_, Packet{}) - excess(); }

 private:
  Packet z_;
  Packet odds_;  // of the less likely outcome
  Packet likely_;
};

}  // namespace lmfast
