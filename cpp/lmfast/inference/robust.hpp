// The sandwich estimators: HC0 (White, 1980), HC1 to HC3 (MacKinnon and White, 1985), clusters in
// one way or two (Cameron, Gelbach and Miller, 2011), and that of Newey and West (1987).
#pragma once

#include <deque>

#include "lmfast/inference/information.hpp"
#include "lmfast/problem/options.hpp"

namespace lmfast {

// The rule of Newey and West (1994) for their estimator.
inline Index default_lags(Index rows) {
  return static_cast<Index>(4 * std::pow(static_cast<double>(rows) / 100, 2.0 / 9));
}

// The factor by which a small sample's meat is raised. `clusters` is 0 if there are none.
double small_sample_factor(const CovarianceOptions& options, Index rows, Index rank,
                           Index clusters);

// S and T such that S·Sᵀ − T·Tᵀ = rootᵀ·meat·root. T is empty but for two-way clusters.
struct MeatRoots {
  Matrix added;
  Matrix overlap;
  Index clusters = 0;  // the fewer, if there are two ways
  Indices singular;    // the ways whose meat is singular, where no clusters count as one way
};

class RobustErrors : Uncopyable {
 public:
  RobustErrors(const CovarianceOptions& options, const Weights& weights, Index rank);

  // The recipe to run within the Hessian's pass, or null if leverages must wait for that Hessian.
  [[nodiscard]] const MeatRecipe* fused() const {
    return recipe_.leverage_power > 0 ? nullptr : &recipe_;
  }

  [[nodiscard]] MeatRoots meat_roots(const Design& design, const Loss& loss, const Matrix& params,
                                     const Information& information) const;

  // The lone directions (lone_directions.hpp) of these ways, side by side.
  [[nodiscard]] Matrix lone(const Design& design, const Indices& ways) const;

 private:
  const CovarianceOptions& options_;
  const Weights& weights_;
  Index rank_;
  std::deque<Clusters> clusters_;  // each way, and after two their intersection
  MeatRecipe recipe_;
};

}  // namespace lmfast
